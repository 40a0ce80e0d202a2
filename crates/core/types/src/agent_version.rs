//! The check that an agent and the server speak the same protocol.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Problem, limits};

/// Raise this when an assignment gains something that is unsafe for an older agent to ignore, such
/// as hooks.
const PROTOCOL: u32 = 5;

/// The tfleet version and protocol number of a runner's agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AgentVersion {
    pub version: String,
    pub protocol: u32,
}

impl AgentVersion {
    pub fn ours() -> Self {
        Self { version: env!("CARGO_PKG_VERSION").into(), protocol: PROTOCOL }
    }

    /// Refuses a runner that could misread its jobs.
    pub fn check(&self) -> Result<(), Problem> {
        limits::check("the agent's version", self.version.len() as u64, 100)?;
        let Self { version, protocol } = self;
        if *protocol == PROTOCOL {
            return Ok(());
        }
        let ours = Self::ours().version;
        Err(Problem::conflict(format!(
            "the runner has tfleet {version:?}, with protocol {protocol}, and the server has \
             {ours}, with protocol {PROTOCOL}"
        ))
        .hint(format!("put tfleet {ours} on the runner, or in its image")))
    }
}
