//! The runner record, and the machines that runners are launched on.

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Job, JobRef, JobShape, MachineId, ProviderName, RunnerId, RunnerName, RunnerRef, Tags,
    TeamName, Timestamp, TokenId, Workspace,
};

/// Whether a pool starts new jobs. Running jobs continue in every mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PoolMode {
    Open,
    /// The pool starts no jobs, and keeps its warm runners.
    Paused,
    /// The pool starts no jobs, and ends each runner once the runner is idle.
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

/// The record of one machine, from before its launch until its termination is confirmed. The record
/// takes up a place in its pool for as long as it exists.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Runner {
    pub at: RunnerRef,
    pub provider: ProviderName,
    pub created_at: Timestamp,
    /// The deadline for the machine's agent to register.
    pub boot_by: Timestamp,
    /// The earliest time at which the machine may shut itself down.
    pub ends_at: Option<Timestamp>,
    pub launch: Launch,
    pub machine: Option<MachineId>,
    pub registration: Option<Registration>,
    pub work: Work,
    /// Set if the runner enrolled itself instead of being launched.
    pub external: Option<External>,
    /// Set if only one of several servers can see the machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<RunnerHost>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunnerHost {
    pub id: crate::HostId,
    /// When that server last showed that it is there.
    pub seen_at: Timestamp,
}

/// The identity of a runner that enrolled itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct External {
    pub name: RunnerName,
    /// The runner key that the machine enrolled with. `team` and `tags` are that key's scope.
    pub key: TokenId,
    pub team: TeamName,
    pub tags: Tags,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Part of the launch key. It rises only when the last attempt certainly created no machine.
    pub attempt: u32,
    /// Whether the provider may reclaim the machine. Stored so that a repeated launch is identical.
    pub interruptible: bool,
    /// The shape requested by the job that the runner was launched for.
    #[serde(default)]
    pub shape: JobShape,
    /// A hash of the pool's launch settings. A runner with outdated settings is given no job.
    pub settings: Option<Digest>,
    pub failures: u32,
    /// When to launch again, if there is still no machine.
    pub retry_at: Timestamp,
    /// A launch call is in progress, or its response was lost.
    pub unconfirmed: bool,
    pub last_error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    /// The hash of the nonce that the agent sent when it exchanged its launch token.
    pub nonce: Digest,
    pub last_seen: Timestamp,
    #[serde(default)]
    pub build: crate::AgentVersion,
}

/// What a runner is doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "work", rename_all = "snake_case")]
pub enum Work {
    Idle {
        since: Timestamp,
    },
    Busy {
        job: JobRef,
    },
    /// The runner takes no more jobs and is to be terminated. It may still be running `job`.
    Ending {
        reason: String,
        job: Option<JobRef>,
        /// Terminate the machine without a grace period.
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
    /// The machine's agent will not call again. Still, only a confirmed termination counts as dead.
    pub stopped: bool,
    /// Why the machine has not started its agent, if the provider knows.
    pub obstacle: Option<String>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum LaunchError {
    /// No machine was created. Another instance type, subnet or pool may work.
    #[error("no capacity: {0}")]
    NoCapacity(String),
    #[error("throttled: {0}")]
    Throttled(String),
    /// No machine was created, and trying again will not help.
    #[error("{0}")]
    Invalid(String),
    /// The machine may exist. Retry with the same launch key, and never fall back.
    #[error("unconfirmed: {0}")]
    Unconfirmed(String),
}

impl Runner {
    /// Whether the machine may still be changing `workspace`. Any other job on an ending runner is
    /// fenced off, so nothing needs to wait for the machine's death.
    pub fn may_be_applying(&self, job: &Job, workspace: &Workspace) -> bool {
        job.permit.is_some()
            && job.runner.as_ref() == Some(&self.at)
            && workspace.is_held_by(&job.id)
    }
}
