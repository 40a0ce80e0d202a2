//! Pools, runners, and the background functions. Each pass of a function rereads the store, so
//! running a pass twice, or two at once, is harmless.

mod fallback;
mod hosts;
mod housekeeping;
mod job_retry;
mod launch;
mod launch_failures;
mod pools;
mod reporter;
mod retire;
mod runners;
mod scale_down;
mod scale_up;
pub(crate) mod status;
mod teardown;
mod warm;

use tfleet_ports::{Function, Query};
use tfleet_types::{PoolName, Runner, Timestamp};

use crate::storage::db::{Core, Entry, Record, Stored};
use crate::storage::records::{is_due, partition};
use crate::{Fleet, Result};

/// How many items a pass reads from the store at a time.
const BATCH: usize = 100;

fn runners_of(runners: &[Stored<Runner>], pool: &PoolName) -> Vec<Runner> {
    let members = runners.iter().filter(|runner| runner.at.pool == *pool);
    members.map(|runner| runner.record.clone()).collect()
}

impl Fleet {
    /// Runs one pass of `function`.
    #[tracing::instrument(level = "debug", skip_all, fields(function = function.as_str()))]
    pub async fn run(&self, function: Function) -> Result<()> {
        if self.settings.scope == tfleet_types::Scope::Server
            && self.storage().is_restoring().await?
        {
            return Ok(());
        }
        match function {
            Function::ScaleUp => self.scale_up().await,
            Function::ScaleDown => self.scale_down().await,
            Function::Pool => self.keep_warm().await,
            Function::JobRetry => self.job_retry().await,
            Function::Reporter => self.report().await,
            Function::Housekeeping => self.housekeep().await,
        }
    }

    fn ready_in(&self, pool: &PoolName, limit: usize) -> Query {
        Query::new(partition::ready(&self.settings.scope), limit).prefix(format!("{pool}#"))
    }

    /// Visits the entries of a time-sorted partition, up to `cutoff`. If one visit fails, the rest
    /// still run.
    async fn for_each_due<R: Record<Owner = Core>, F>(
        &self,
        partition: &str,
        cutoff: Timestamp,
        visit: impl Fn(R::Id) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let (mut query, mut outcome) = (Query::new(partition, BATCH), Ok(()));
        loop {
            let entries = self.db.entries::<R>(&query).await?;
            let last_page = entries.len() < BATCH;
            for Entry { sort, id } in entries {
                if !is_due(&sort, cutoff) {
                    return outcome;
                }
                outcome = outcome.and(visit(id).await);
                query.after = Some(sort);
            }
            if last_page {
                return outcome;
            }
        }
    }
}
