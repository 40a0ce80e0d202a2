//! Deleting the checkpoints that a later state from the same apply has superseded.

use tfleet_ports::{BlobKey, Query};
use tfleet_types::{Job, StateKind, StoredState};

use crate::storage::blob_keys;
use crate::storage::db::committed_unless_raced;
use crate::storage::records::partition;
use crate::{Result, States};

/// How many of the newest versions are checked. Every save prunes, so a job has few checkpoints.
const RECENT: usize = 20;

/// Whether `state` is an apply's final state, and became the current one.
fn is_outcome(state: &StoredState) -> bool {
    state.about.kind == StateKind::Final && !state.about.aside
}

/// Whether recovery can do without `old`, given `new` of the same job.
fn supersedes(new: &StoredState, old: &StoredState) -> bool {
    // Storage format 1 keeps checkpoints among the other states, which are never deleted.
    blob_keys::is_checkpoint(&old.blob)
        && (new.about.version > old.about.version || is_outcome(new))
        && new.about.header.check_follows(&old.about.header).is_ok()
        // If `new` never became current (`aside`), `old` may still be the current state.
        && (old.about.aside || !new.about.aside)
}

impl States {
    /// Only warns on failure: the new state is already saved, so the only cost is storage.
    pub(crate) async fn prune_checkpoints(&self, job: &Job) {
        let prune = async {
            let recent = Query::new(partition::states(&job.workspace_key()), RECENT).descending();
            let mut states = self.db.list::<StoredState>(&recent).await?;
            // Unless the list reaches back to before the job, it may lack some of the job's states.
            let has_all = states.len() < RECENT
                || states.last().is_some_and(|oldest| oldest.about.created_at < job.created_at);
            states.retain(|state| state.about.job.as_ref() == Some(&job.id));
            for old in &states {
                // Delete the record first, so that no record ever points to a missing blob.
                if states.iter().any(|new| supersedes(new, old))
                    && committed_unless_raced(self.db.change(Some(old), None).await)?
                {
                    self.ports.blobs.delete(&BlobKey::new(&old.blob)?).await?;
                }
            }
            // The apply may have ended after a checkpoint was uploaded but before it was recorded.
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
