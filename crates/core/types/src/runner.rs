use serde::{Deserialize, Serialize};

use crate::{
    Digest, Job, JobRef, JobShape, MachineId, ProviderName, RunnerId, RunnerName, RunnerRef, Tags,
    TeamName, Timestamp, TokenId, Workspace,
};

/// Whether a pool starts jobs. Those that it has started go on in any mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PoolMode {
    Open,
    /// It starts none, and keeps its warm runners.
    Paused,
    /// It starts none, and ends each runner once that is idle.
    Draining,
}

impl PoolMode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Paused => "paused",
            Self::Draining => "draining",
        }
    }
}

/// One machine, from before its launch until its termination is confirmed. While the record
/// exists it holds a place in its pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Runner {
    pub at: RunnerRef,
    pub provider: ProviderName,
    pub created_at: Timestamp,
    /// When we give up on its agent calling in.
    pub boot_by: Timestamp,
    /// The earliest that its machine may end itself.
    pub ends_at: Option<Timestamp>,
    pub launch: Launch,
    pub machine: Option<MachineId>,
    pub registration: Option<Registration>,
    pub work: Work,
    /// Set if it enrolled itself, and was not launched.
    pub external: Option<External>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct External {
    pub name: RunnerName,
    /// The key that it came with, and what that is good for.
    pub key: TokenId,
    pub team: TeamName,
    pub tags: Tags,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Part of the launch key. It rises only when the last key surely made no machine.
    pub attempt: u32,
    /// Whether the provider may take the machine back. It is fixed, so a replay is identical.
    pub interruptible: bool,
    /// What the job that it was launched for asked of it.
    #[serde(default)]
    pub shape: JobShape,
    /// What its pool's machines were like. One from before a change is given no job.
    pub settings: Option<Digest>,
    pub failures: u32,
    /// When to launch again, if there is still no machine.
    pub retry_at: Timestamp,
    /// A call is under way or its answer was lost.
    pub unconfirmed: bool,
    pub last_error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    /// The hash of the nonce that the agent traded its launch token with.
    pub nonce: Digest,
    pub last_seen: Timestamp,
    #[serde(default)]
    pub build: crate::AgentVersion,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "work", rename_all = "snake_case")]
pub enum Work {
    Idle {
        since: Timestamp,
    },
    Busy {
        job: JobRef,
    },
    /// It takes no more jobs and is to be terminated. `job` is what it may still be running.
    Ending {
        reason: String,
        job: Option<JobRef>,
        /// It gets no time to stop by itself.
        #[serde(default)]
        kill: bool,
    },
}

impl Runner {
    pub fn is_idle(&self) -> bool {
        matches!(self.work, Work::Idle { .. })
    }

    pub fn is_ending(&self) -> bool {
        matches!(self.work, Work::Ending { .. })
    }

    pub fn job(&self) -> Option<&JobRef> {
        match &self.work {
            Work::Idle { .. } => None,
            Work::Busy { job } => Some(job),
            Work::Ending { job, .. } => job.as_ref(),
        }
    }

    pub fn end(&mut self, reason: impl Into<String>) {
        if !self.is_ending() {
            self.work =
                Work::Ending { reason: reason.into(), job: self.job().cloned(), kill: false };
        }
    }

    pub fn kill(&mut self, reason: &str) {
        self.work = Work::Ending { reason: reason.into(), job: self.job().cloned(), kill: true };
    }

    pub fn is_to_be_killed(&self) -> bool {
        matches!(self.work, Work::Ending { kill: true, .. })
    }

    pub fn end_if_idle(&mut self, reason: &str) {
        if self.is_idle() {
            self.end(reason);
        }
    }

    pub fn launch_is_due(&self, now: Timestamp) -> bool {
        self.machine.is_none()
            && !self.is_ending()
            && self.launch.retry_at <= now
            && now < self.boot_by
    }
}

/// A machine as its provider lists it.
#[derive(Debug, Clone, PartialEq)]
pub struct Machine {
    pub id: MachineId,
    /// Absent where the provider has no tags.
    pub runner: Option<RunnerId>,
    pub started_at: Timestamp,
    /// Its agent will not be heard from again. Only a confirmed termination counts as death, though.
    pub stopped: bool,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum LaunchError {
    /// Nothing was made; another type, subnet or pool may do.
    #[error("no capacity: {0}")]
    NoCapacity(String),
    #[error("throttled: {0}")]
    Throttled(String),
    /// Nothing was made, and trying again will not help.
    #[error("{0}")]
    Invalid(String),
    /// The machine may exist. Replay the same key; never fall back.
    #[error("unconfirmed: {0}")]
    Unconfirmed(String),
}

impl Runner {
    /// Whether its machine may be changing `workspace` still. Any other job of an ending runner is
    /// fenced, so nothing hangs on its death.
    pub fn may_be_applying(&self, job: &Job, workspace: &Workspace) -> bool {
        job.permit.is_some()
            && job.runner.as_ref() == Some(&self.at)
            && workspace.is_held_by(&job.id)
    }
}
