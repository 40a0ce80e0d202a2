use std::time::Duration;

use async_trait::async_trait;
use tfleet_api_types::LaunchData;
use tfleet_types::{JobShape, LaunchError, Machine, MachineId, PoolName, RunnerId};

use crate::Unavailable;

/// Makes and ends the machines that agents run on.
#[async_trait]
pub trait Compute: Send + Sync {
    /// Starts an agent with `data`. A replay of `key` gives the same machine.
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError>;

    /// The machines that are not known to be terminated. It may lag.
    async fn list(&self) -> Result<Vec<Machine>, Unavailable>;

    /// Asks for these to end. Ask again for those that are not in the answer.
    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable>;

    /// As `terminate`, but with no time for their agents to stop, where the provider gives any.
    async fn kill(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        self.terminate(machines).await
    }

    /// Keeps up what the provider launches from, such as images. Housekeeping calls it. For each pool
    /// that it looked at, the answer has what an operator should know, if anything.
    async fn maintain(&self) -> Vec<(PoolName, Option<String>)> {
        Vec::new()
    }
}

/// Checks a provider's signed word of which machine is calling.
pub trait Attestor: Send + Sync {
    /// None unless `proof` is genuine.
    fn machine(&self, proof: &str) -> Option<MachineId>;
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Terminated {
    /// Confirmed dead.
    pub dead: Vec<MachineId>,
    /// The provider knows of no such machine: it is long dead, or too new to be found.
    pub unknown: Vec<MachineId>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaunchKey {
    pub runner: RunnerId,
    pub attempt: u32,
}

impl std::fmt::Display for LaunchKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.runner, self.attempt)
    }
}

/// What kind of machine is wanted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shape {
    pub pool: PoolName,
    /// Its job could be retried, so the provider may use capacity that can be taken back.
    pub interruptible: bool,
    /// How long after its launch the machine is to end, whatever it is doing.
    pub max_life: Option<Duration>,
    /// What its job asks for, within the pool's policy.
    pub asked: JobShape,
}
