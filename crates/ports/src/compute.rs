use async_trait::async_trait;
use tfleet_model::wire::LaunchData;
use tfleet_model::{LaunchError, Machine, MachineId, PoolName, RunnerId};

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

    /// Asks for these to end, and returns those that are confirmed dead. Ask again for the rest.
    async fn terminate(&self, machines: &[MachineId]) -> Result<Vec<MachineId>, Unavailable>;
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaunchKey {
    pub runner: RunnerId,
    pub attempt: u32,
}

/// What kind of machine is wanted.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub pool: PoolName,
    /// Its job could be retried, so the provider may use capacity that can be taken back.
    pub interruptible: bool,
}
