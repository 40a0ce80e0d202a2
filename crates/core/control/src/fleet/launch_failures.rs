//! Keeping count of a pool's failed launches.

use tfleet_decisions::LaunchFailures;
use tfleet_types::PoolName;

use crate::{Fleet, Result};

impl Fleet {
    /// The pool's consecutive launch failures, if there are enough to act on.
    pub(crate) async fn launch_failures(&self, name: &PoolName) -> Result<Option<LaunchFailures>> {
        let (found, pool) = (self.db.get::<LaunchFailures>(name).await?, self.config().pool(name));
        let is_serious = |launch_failures: &LaunchFailures| {
            pool.is_some_and(|pool| launch_failures.is_serious(pool, self.now()))
        };
        Ok(found.map(|stored| stored.record).filter(is_serious))
    }

    pub(crate) async fn record_launch_failure(
        &self,
        name: &PoolName,
        cause: &str,
        at_boot: bool,
    ) -> Result<()> {
        // A one-shot command's pool is never used again, so its failures are not counted.
        let Some(pool) = self.config().pool(name).filter(|_| !name.is_private()) else {
            return Ok(());
        };
        let count = |launch_failures: &mut Option<LaunchFailures>| {
            *launch_failures = Some(LaunchFailures::after_failure(
                launch_failures.as_ref(),
                pool,
                cause,
                at_boot,
                self.now(),
            ));
            Ok(())
        };
        self.db.edit(name, count).await
    }

    pub(crate) async fn record_launch_success(&self, name: &PoolName, booted: bool) -> Result<()> {
        let clear = |launch_failures: &mut Option<LaunchFailures>| {
            launch_failures.take_if(|launch_failures| booted || !launch_failures.at_boot);
            Ok(())
        };
        self.db.edit(name, clear).await
    }
}
