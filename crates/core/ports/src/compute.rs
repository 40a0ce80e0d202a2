//! The port for compute providers.

use std::time::Duration;
use tfleet_types::HostId;

use async_trait::async_trait;
use tfleet_api_types::LaunchData;
use tfleet_types::{Digest, JobShape, LaunchError, Machine, MachineId, PoolName, RunnerId};

use crate::{BlobKey, Unavailable};

/// Launches and terminates the machines that agents run on.
#[async_trait]
pub trait Compute: Send + Sync {
    /// Launches a machine and starts an agent with `data`. Repeating `key` returns the same
    /// machine.
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError>;

    /// The machines that are not known to be terminated. The list may be out of date.
    async fn list(&self) -> Result<Vec<Machine>, Unavailable>;

    /// Requests the termination of `machines`. Call again for any that the result does not list.
    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable>;

    /// Like `terminate`, but skips any grace period that the provider gives agents.
    async fn kill(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        self.terminate(machines).await
    }

    /// Set if only this host can see the machines, and other servers share the store.
    fn host(&self) -> Option<&HostId> {
        None
    }

    /// Maintains what the provider launches from, such as images. Housekeeping calls this. Returns
    /// each pool that was checked, with a warning for the operator if there is one.
    async fn maintain(&self) -> Vec<(PoolName, Option<String>)> {
        Vec::new()
    }
}

/// Verifies a provider's signed proof of which machine is calling.
pub trait Attestor: Send + Sync {
    /// The machine that `proof` identifies, or `None` if the proof is not genuine.
    fn machine(&self, proof: &str) -> Option<MachineId>;
}

/// Unpacks providers where the sandboxes on the server's own machine can read them.
#[async_trait]
pub trait Unpacker: Send + Sync {
    /// Returns once the zip is unpacked, or sooner if that is slow or fails.
    async fn unpack(&self, zip: &BlobKey, digest: &Digest);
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
    /// The job can be retried, so the provider may use reclaimable capacity, such as spot
    /// instances.
    pub interruptible: bool,
    /// How long after launch the machine must shut down, whatever it is doing.
    pub max_life: Option<Duration>,
    /// The shape that the job asks for, within the pool's policy.
    pub asked: JobShape,
}
