//! Emptying a fleet before its functions are destroyed, so that no apply loses its control plane.

use std::time::Duration;

use tfleet_types::{Job, Phase, PoolMode, Problem};

use crate::storage::records::StoredPoolMode;
use crate::{Error, Fleet, Result};

/// Longer than a pass of scale-up takes from reading a pool's mode to recording a runner.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

impl Fleet {
    /// Drains every pool and waits for its machines to end. Fails, and restores the pools' modes,
    /// if a job is changing a workspace or if machines remain after `patience`.
    pub async fn drain_for_destroy(&self, patience: Duration) -> Result<()> {
        self.change_holds(|hold| {
            hold.before_destroy.get_or_insert(hold.mode);
            hold.mode = PoolMode::Draining;
        })
        .await?;
        let emptied = self.wait_for_no_machine(patience).await;
        if emptied.is_err() {
            self.undo_drain().await?;
        }
        emptied
    }

    /// Restores the mode that each pool had before [`Self::drain_for_destroy`].
    pub async fn undo_drain(&self) -> Result<()> {
        self.change_holds(|hold| hold.mode = hold.before_destroy.take().unwrap_or(hold.mode)).await
    }

    async fn change_holds(&self, change: impl Fn(&mut StoredPoolMode) + Sync) -> Result<()> {
        for pool in &self.config().pools {
            let edit = |stored: &mut Option<StoredPoolMode>| {
                let open = || StoredPoolMode {
                    pool: pool.name.clone(),
                    mode: PoolMode::Open,
                    before_destroy: None,
                };
                let mut hold = stored.take().unwrap_or_else(open);
                change(&mut hold);
                *stored = Some(hold).filter(|hold| hold.mode != PoolMode::Open);
                Ok(())
            };
            self.db.edit(&pool.name, edit).await?;
        }
        Ok(())
    }

    async fn wait_for_no_machine(&self, patience: Duration) -> Result<()> {
        let deadline = self.now() + patience;
        loop {
            self.ports.clock.sleep(LOOK_AGAIN).await;
            let runners = self.all_runners().await?;
            for runner in &runners {
                let job = self.job_of(runner).await?;
                if let Some(job) = job.filter(|job| is_changing(job)) {
                    let (id, workspace, team) = (&job.id, &job.workspace, &job.team);
                    return Err(refusal(format!(
                        "{id} is changing workspace `{workspace}` of team `{team}`"
                    )));
                }
            }
            match runners.iter().filter(|runner| runner.external.is_none()).count() {
                0 => return Ok(()),
                left if self.now() >= deadline => {
                    return Err(refusal(format!("{left} of its runners have not ended")));
                }
                _ => self.wake_scale_down_if_needed().await?,
            }
        }
    }
}

/// A lost job counts as changing, since its machine may still upload a state.
fn is_changing(job: &Job) -> bool {
    let has_reported = matches!(&job.phase, Phase::Done(ending) if ending.reported_by.is_some());
    job.spec.kind.is_change() && !has_reported
}

fn refusal(cause: String) -> Error {
    let advice = "drain the pools with `tfleet pool drain`, and try again when `tfleet runner list` is empty";
    Problem::conflict(format!("the fleet was not destroyed, because {cause}; {advice}")).into()
}
