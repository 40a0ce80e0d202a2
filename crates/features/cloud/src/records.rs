//! This feature's records. Each expires when a job of its age would.

use serde::{Deserialize, Serialize};
use tfleet_control::feature::{Features, Record};
use tfleet_control::{Control, Result, timed};
use tfleet_ports::Key;
use tfleet_types::{Digest, JobId, JobRef, Principal, Problem, Timestamp, UploadId, WorkspaceKey};

const EXPIRING_CONFIGURATIONS: &str = "expiring#configuration";
const EXPIRING_RUNS: &str = "expiring#run";
const EXPIRING_STATE_UPLOADS: &str = "expiring#state-upload";

/// The files of a run, which a client uploads after it has created this record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Configuration {
    pub(crate) workspace: WorkspaceKey,
    pub(crate) id: UploadId,
    pub(crate) is_speculative: bool,
    /// Set once the upload has arrived and was checked.
    pub(crate) bundle: Option<Result<Digest, Problem>>,
    pub(crate) last_run: Option<LastRun>,
    pub(crate) expires_at: Timestamp,
}

/// The client retries a POST with no idempotency key, so a repeat is recognised by its content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastRun {
    pub(crate) request: Digest,
    pub(crate) job: JobId,
    pub(crate) at: Timestamp,
}

/// What a run has besides its first job. A job from elsewhere is a run with no such record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) job: JobRef,
    pub(crate) is_speculative: bool,
    pub(crate) saves_plan: bool,
    /// The job that confirming the plan has queued.
    pub(crate) apply: Option<JobId>,
    pub(crate) expires_at: Timestamp,
}

/// A state that a client has announced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateUpload {
    pub(crate) workspace: WorkspaceKey,
    pub(crate) id: UploadId,
    pub(crate) by: Principal,
    pub(crate) md5: String,
    pub(crate) force: bool,
    /// Where the client puts its JSON form of the state, which tfleet does not keep.
    pub(crate) json_upload: UploadId,
    /// The version that the state became, once it has arrived.
    pub(crate) outcome: Option<Result<u64, Problem>>,
    pub(crate) expires_at: Timestamp,
}

pub(crate) fn expiry(control: &Control) -> Timestamp {
    let jobs = &control.config().jobs;
    control.now() + jobs.retention + jobs.queue_timeout + jobs.timeout
}

/// The index of a workspace's state uploads that have no outcome yet.
pub(crate) fn pending_states(WorkspaceKey { team, id }: &WorkspaceKey) -> String {
    format!("pending-states#{team}#{id}")
}

impl Record for Configuration {
    type Owner = Features;
    type Id = (WorkspaceKey, UploadId);

    fn id(&self) -> Self::Id {
        (self.workspace.clone(), self.id.clone())
    }

    fn key((WorkspaceKey { team, id: workspace }, id): &Self::Id) -> Key {
        Key::new(format!("configurations#{team}#{workspace}"), id.as_str())
    }

    fn indexes(&self) -> Vec<Key> {
        vec![timed(
            EXPIRING_CONFIGURATIONS,
            self.expires_at,
            &self.workspace.team,
            self.id.as_str(),
        )]
    }
}

impl Record for Run {
    type Owner = Features;
    type Id = JobRef;

    fn id(&self) -> JobRef {
        self.job.clone()
    }

    fn key(JobRef { team, id }: &JobRef) -> Key {
        Key::new(format!("run#{team}#{id}"), "run")
    }

    fn indexes(&self) -> Vec<Key> {
        vec![timed(EXPIRING_RUNS, self.expires_at, &self.job.team, self.job.id.as_str())]
    }
}

impl Record for StateUpload {
    type Owner = Features;
    type Id = (WorkspaceKey, UploadId);

    fn id(&self) -> Self::Id {
        (self.workspace.clone(), self.id.clone())
    }

    fn key((WorkspaceKey { team, id: workspace }, id): &Self::Id) -> Key {
        Key::new(format!("state-uploads#{team}#{workspace}"), id.as_str())
    }

    fn indexes(&self) -> Vec<Key> {
        let expiring =
            timed(EXPIRING_STATE_UPLOADS, self.expires_at, &self.workspace.team, self.id.as_str());
        let pending = self
            .outcome
            .is_none()
            .then(|| Key::new(pending_states(&self.workspace), self.id.as_str()));
        [expiring].into_iter().chain(pending).collect()
    }
}

pub(crate) async fn delete_expired(control: &Control) -> Result<()> {
    delete_due::<Configuration>(control, EXPIRING_CONFIGURATIONS).await?;
    delete_due::<Run>(control, EXPIRING_RUNS).await?;
    delete_due::<StateUpload>(control, EXPIRING_STATE_UPLOADS).await
}

async fn delete_due<R: Record<Owner = Features>>(control: &Control, index: &str) -> Result<()> {
    let db = control.db();
    let delete = |id| async move { db.change(db.get::<R>(&id).await?.as_ref(), None).await };
    db.visit_due::<R, _>(index, delete).await
}
