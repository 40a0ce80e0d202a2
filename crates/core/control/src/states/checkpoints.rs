//! Deleting the checkpoints that a later state of the same apply has made needless.

use tfleet_ports::{BlobKey, Query};
use tfleet_types::{Job, StateKind, StoredState};

use crate::storage::blob_keys;
use crate::storage::db::won;
use crate::storage::records::partition;
use crate::{Result, States};

/// How many of the newest versions are looked at. Each state prunes, so a job has few.
const RECENT: usize = 20;

/// Whether it is the state that its apply ended with, and that became current.
fn is_outcome(state: &StoredState) -> bool {
    state.about.kind == StateKind::Final && !state.about.aside
}

/// Whether recovery can do without `old`, given `new` of the same job.
fn supersedes(new: &StoredState, old: &StoredState) -> bool {
    // Format 1 kept checkpoints among the other states, where nothing is deleted.
    blob_keys::is_checkpoint(&old.blob)
        && (new.about.version > old.about.version || is_outcome(new))
        && new.about.header.check_follows(&old.about.header).is_ok()
        // If `new` was kept aside, `old` may be the current state.
        && (old.about.aside || !new.about.aside)
}

impl States {
    /// The state is saved by now, so a failure here costs only room.
    pub(crate) async fn prune_checkpoints(&self, job: &Job) {
        let prune = async {
            let recent = Query::new(partition::states(&job.workspace_key()), RECENT).descending();
            let mut states = self.db.list::<StoredState>(&recent).await?;
            // Unless the list reaches back to before the job, it may lack some of the job's states.
            let has_all = states.len() < RECENT
                || states.last().is_some_and(|oldest| oldest.about.created_at < job.created_at);
            states.retain(|state| state.about.job.as_ref() == Some(&job.id));
            for old in &states {
                // The record first, so that none ever names a blob that is gone.
                if states.iter().any(|new| supersedes(new, old))
                    && won(self.db.change(Some(old), None).await)?
                {
                    self.ports.blobs.delete(&BlobKey::new(&old.blob)?).await?;
                }
            }
            // The end of the apply may have come between an upload and its record.
            if has_all && states.iter().any(|state| is_outcome(state)) {
                for key in self.ports.blobs.list(&blob_keys::checkpoints(&job.reference())?).await?
                {
                    if states.iter().all(|state| state.blob != key.as_str()) {
                        self.ports.blobs.delete(&key).await?;
                    }
                }
            }
            Result::Ok(())
        };
        let pruned: Result<()> = prune.await;
        if let Err(error) = pruned {
            tracing::warn!(job = %job.id, %error, "could not delete an earlier checkpoint");
        }
    }
}
