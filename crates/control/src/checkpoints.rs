//! Deleting the checkpoints that a later state of the same apply has made needless.

use tfleet_model::{Job, StoredState};
use tfleet_ports::{BlobKey, Query};

use crate::db::won;
use crate::records::partition;
use crate::{Control, Result, blob_keys};

/// How many of the newest versions are looked at. Each state prunes, so a job has few.
const RECENT: usize = 20;

/// Whether recovery can do without `old`, given `new` of the same job.
fn supersedes(new: &StoredState, old: &StoredState) -> bool {
    // Format 1 kept checkpoints among the other states, where nothing is deleted.
    blob_keys::is_checkpoint(&old.blob)
        && new.about.version > old.about.version
        && new.about.header.check_follows(&old.about.header).is_ok()
        // If `new` was kept aside, `old` may be the current state.
        && (old.about.aside || !new.about.aside)
}

impl Control {
    /// The state is saved by now, so a failure here costs only room.
    pub(crate) async fn prune_checkpoints(&self, job: &Job) {
        let prune = async {
            let recent = Query::new(partition::states(&job.workspace_key()), RECENT).descending();
            let mut states = self.db.list::<StoredState>(&recent).await?;
            states.retain(|state| state.about.job.as_ref() == Some(&job.id));
            for old in &states {
                // The record first, so that none ever names a blob that is gone.
                if states.iter().any(|new| supersedes(new, old))
                    && won(self.db.change(Some(old), None).await)?
                {
                    self.ports.blobs.delete(&BlobKey::new(&old.blob)?).await?;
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
