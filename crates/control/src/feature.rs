//! How features join the control plane, and what it does for them.

use std::sync::Arc;

use async_trait::async_trait;
use tfleet_model::decide::Situation;
use tfleet_model::{
    Digest, Event, GitLogin, Job, JobRef, LogLine, VariableInput, Workspace, limits,
};
use tfleet_ports::Unavailable;

pub use crate::db::{Entry, Features, Record, Stored};
use crate::step::About;
use crate::{Control, Result, blob_keys};

pub type Db = crate::db::Db<Features>;
pub type Tx = crate::db::Tx<Features>;

/// What features add to the control plane, which knows none of them by name.
#[derive(Clone, Default)]
pub struct Extensions {
    pub subscribers: Vec<Arc<dyn Subscriber>>,
    pub leave_checks: Vec<Arc<dyn LeaveCheck>>,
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
pub trait LeaveCheck: Send + Sync {
    /// What it adds to `tx` is committed with the leave, or not at all.
    async fn check(&self, situation: &Situation<'_>, db: &Db, tx: &mut Tx) -> Result<()>;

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
    /// Cancels a job or discards its plan, unless it has begun to apply. Then it never will.
    pub async fn withdraw_job(&self, job: &JobRef, by: &str) -> Result<()> {
        self.step(job, About::OwnRunner, |situation| {
            if situation.job.leave.is_none() {
                situation.cancel(by, false);
            }
            Ok(())
        })
        .await
    }

    /// None if it is gone, and a refusal if it is over `limit`.
    pub async fn read_artifact(
        &self,
        job: &Job,
        digest: &Digest,
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let key = blob_keys::artifact(&job.reference(), job.epoch, digest)?;
        let Some(size) = self.ports.blobs.size(&key).await? else { return Ok(None) };
        limits::check("the job's result", size, limit)?;
        Ok(self.read_blob(&key).await?)
    }

    /// The text of as many of the log's last chunks as fit in `limit`.
    pub async fn read_log_end(&self, job: &Job, limit: u64) -> Result<String> {
        const MOST_CHUNKS: usize = 200;
        let (mut pieces, mut room) = (Vec::new(), limit);
        let chunks: Vec<_> = job.log_from(0).collect();
        for &(epoch, chunk) in chunks.iter().rev().take(MOST_CHUNKS) {
            let json = self.read_log_chunk(&job.reference(), epoch, chunk).await?;
            let Some(left) = room.checked_sub(json.len() as u64) else { break };
            room = left;
            let lines = serde_json::Deserializer::from_slice(&json).into_iter::<LogLine>();
            pieces.push(lines.map_while(Result::ok).map(|line| line.text + "\n").collect());
        }
        if pieces.len() < chunks.len() {
            pieces.push(format!("`tfleet job logs {}` has the start of this log.\n", job.id));
        }
        Ok(pieces.into_iter().rev().collect())
    }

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
