//! How features join the control plane, and what it does for them.

use std::sync::Arc;

use async_trait::async_trait;
use tfleet_decisions::JobSnapshot;
use tfleet_ports::Unavailable;
use tfleet_types::{Event, GitLogin, Job, VariableInput, Workspace};

pub use crate::storage::db::{Entry, Features, Record, Stored};
use crate::{Control, Result};

pub type Db = crate::storage::db::Db<Features>;
pub type Tx = crate::storage::db::Tx<Features>;

/// What features add to the control plane, which knows none of them by name.
#[derive(Clone, Default)]
pub struct Extensions {
    pub subscribers: Vec<Arc<dyn Subscriber>>,
    pub apply_gates: Vec<Arc<dyn ApplyGate>>,
    pub features: Vec<Arc<dyn Feature>>,
}

/// Reacts to changes of status.
#[async_trait]
pub trait Subscriber: Send + Sync {
    /// Stored with undelivered events, so it must never change.
    fn name(&self) -> &'static str;

    /// After an error the event is offered again later.
    async fn handle(&self, event: &Event) -> Result<(), Unavailable>;
}

/// May refuse a job leave to apply.
#[async_trait]
pub trait ApplyGate: Send + Sync {
    /// What it adds to `tx` is committed with the leave, or not at all.
    async fn check(&self, snapshot: &JobSnapshot<'_>, db: &Db, tx: &mut Tx) -> Result<()>;

    /// May refuse to let `workspace` be renamed, deleted, bound or unbound, which would get round
    /// `check`.
    async fn check_changeable(&self, _workspace: &Workspace, _: &Db) -> Result<()> {
        Ok(())
    }
}

/// Starts jobs of its own.
#[async_trait]
pub trait Feature: Send + Sync {
    /// Does what is due, after each pass of the reporter.
    async fn work(&self, _: &Control) -> Result<()> {
        Ok(())
    }

    /// Whether it may run the workspace's last apply again, whose files and variables then stay.
    async fn repeats(&self, _: &Control, _: &Workspace) -> Result<bool> {
        Ok(false)
    }

    /// Whether a person must approve each change there, which rules out correcting its drift.
    async fn wants_approval(&self, _: &Control, _: &Workspace) -> Result<bool> {
        Ok(false)
    }

    /// What a job fetches its source with.
    async fn git_login(&self, _: &Control, _job: &Job) -> Result<Option<GitLogin>> {
        Ok(None)
    }

    /// Variables that the feature keeps for a job, which get no place in the job's record.
    async fn extra_variables(&self, _: &Control, _job: &Job) -> Result<Vec<VariableInput>> {
        Ok(Vec::new())
    }
}

impl Control {
    /// Whether any feature wants a person to approve each change of `workspace`.
    pub async fn needs_approval(&self, workspace: &Workspace) -> Result<bool> {
        for feature in &self.extensions.features {
            if feature.wants_approval(self, workspace).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) async fn git_login(&self, job: &Job) -> Result<Option<GitLogin>> {
        for feature in &self.extensions.features {
            if let Some(login) = feature.git_login(self, job).await? {
                return Ok(Some(login));
            }
        }
        Ok(None)
    }
}
