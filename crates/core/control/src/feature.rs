//! The traits through which features, such as pull requests, extend the control plane.

use crate::Summaries;
use std::sync::Arc;
use tfleet_decisions::PolicyVersion;
use tfleet_types::BreakGlass;
use tfleet_types::Verdict;
use tfleet_types::Violation;

use async_trait::async_trait;
use tfleet_decisions::JobSnapshot;
use tfleet_ports::Unavailable;
use tfleet_types::{Event, GitLogin, Job, VariableInput, Workspace};

pub use crate::storage::db::{Entry, Features, Record, Stored};
use crate::{Control, Result};

pub type Db = crate::storage::db::Db<Features>;
pub type Tx = crate::storage::db::Tx<Features>;

/// The hooks that features register. The control plane knows no feature by name.
#[derive(Clone, Default)]
pub struct Extensions {
    pub subscribers: Vec<Arc<dyn Subscriber>>,
    pub apply_gates: Vec<Arc<dyn ApplyGate>>,
    pub features: Vec<Arc<dyn Feature>>,
    pub policies: Option<Arc<dyn Policies>>,
}

/// The policies that cover a workspace. With a job, those of the job's root count too.
#[async_trait]
pub trait Policies: Send + Sync {
    /// `None` if there are none.
    async fn version(
        &self,
        _: &Control,
        _: &Workspace,
        _: Option<&Job>,
    ) -> Result<Option<PolicyVersion>>;

    /// Evaluates them on the job's plan.
    async fn evaluate(
        &self,
        _: &Control,
        _: &Workspace,
        _: &Job,
    ) -> Result<Option<(Verdict, Vec<Violation>)>>;
}

/// Receives an event each time a job's status changes.
#[async_trait]
pub trait Subscriber: Send + Sync {
    /// The name is stored with undelivered events, so it must never change.
    fn name(&self) -> &'static str;

    /// If this fails, the event is delivered again later.
    async fn handle(&self, event: &Event) -> Result<(), Unavailable>;

    /// False for one that counts or logs. It gets each event at most once, though two servers may take it up.
    fn is_idempotent(&self) -> bool {
        true
    }
}

/// A check that may refuse a job its apply permit.
#[async_trait]
pub trait ApplyGate: Send + Sync {
    /// Writes added to `tx` are committed atomically with the permit.
    async fn check(&self, snapshot: &JobSnapshot<'_>, db: &Db, tx: &mut Tx) -> Result<()>;

    /// May refuse to let a workspace be renamed, deleted, bound or unbound, since such a change
    /// could bypass `check`.
    async fn check_changeable(&self, _workspace: &Workspace, _: &Db) -> Result<()> {
        Ok(())
    }
}

/// A feature's timed work, and its answers to what the core asks about jobs and workspaces.
#[async_trait]
pub trait Feature: Send + Sync {
    /// Does the feature's pending work. Each pass of the reporter ends by calling it.
    async fn work(&self, _: &Control) -> Result<()> {
        Ok(())
    }

    /// Called at least once after each change of the workspace's state, root or settings. Two calls may
    /// overlap, but the last one has the newest revision.
    async fn workspace_changed(&self, _: &Control, _: &Workspace, _: &Summaries) -> Result<()> {
        Ok(())
    }

    /// Whether a person must approve each change to the workspace, which rules out correcting its
    /// drift automatically.
    async fn wants_approval(&self, _: &Control, _: &Workspace) -> Result<bool> {
        Ok(false)
    }

    /// Writes added to `tx` are committed with the break.
    fn glass_broken(&self, _: &Control, _: &Workspace, _: &BreakGlass, _tx: &mut Tx) -> Result<()> {
        Ok(())
    }

    /// Encrypts all that the feature has sealed again, with [`Vault::reseal`](crate::Vault::reseal).
    async fn reseal(&self, _: &Control) -> Result<()> {
        Ok(())
    }

    /// The git credentials with which the job fetches its source.
    async fn git_login(&self, _: &Control, _job: &Job) -> Result<Option<GitLogin>> {
        Ok(None)
    }

    /// Whether the job's engine may ask the feature for something, such as a module.
    async fn serves_engine_of(&self, _: &Control, _job: &Job) -> Result<bool> {
        Ok(false)
    }

    /// Variables that the feature stores for a job, outside the job's record.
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
