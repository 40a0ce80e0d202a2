//! Ending jobs and runners when a control plane shuts down.

use tfleet_ports::Query;
use tfleet_types::{Job, Runner};

use crate::jobs::step::StepRunner;
use crate::storage::records::partition;
use crate::{Fleet, Result};

impl Fleet {
    /// Runs one pass at ending this scope's jobs and runners, after a one-shot command has finished
    /// or died. Returns `true` once none is left.
    pub async fn retire(&self, by: &str) -> Result<bool> {
        let unfinished = Query::new(partition::due(&self.settings.scope), usize::MAX);
        for job in self.db.entries::<Job>(&unfinished).await? {
            self.jobs()
                .step(&job.id, StepRunner::OwnRunner, |snapshot| {
                    snapshot.cancel(by, false);
                    Ok(())
                })
                .await?;
        }
        let no_runners = self.end_runners(|_| true).await?;
        self.report().await?;
        Ok(no_runners && self.db.entries::<Job>(&unfinished).await?.is_empty())
    }

    /// Runs one pass at ending the runners that have no job, while a server stops. Returns `true`
    /// once they are gone. Those that another server can manage stay.
    pub async fn dismiss_idle_runners(&self) -> Result<bool> {
        let is_ours = |runner: &Runner| {
            !self.db.changes.is_shared || runner.host.is_some() && !self.is_elsewhere(runner)
        };
        self.end_runners(|runner| {
            runner.job().is_none() && runner.external.is_none() && is_ours(runner)
        })
        .await
    }

    async fn end_runners(&self, unwanted: impl Fn(&Runner) -> bool + Sync) -> Result<bool> {
        for runner in self.runners_in_scope().await? {
            let end = |runner: &mut Runner| {
                if unwanted(runner) {
                    runner.end("its control plane is stopping");
                }
            };
            self.edit_runner(&runner.at, end).await?;
        }
        self.scale_down().await?;
        Ok(!self.runners_in_scope().await?.iter().any(|runner| unwanted(runner)))
    }
}
