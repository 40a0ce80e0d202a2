//! Keeping count of a pool's failed launches.

use tfleet_model::PoolName;
use tfleet_model::decide::Trouble;

use crate::{Control, Result};

impl Control {
    /// The pool's run of failures, if it is long enough to act on.
    pub(crate) async fn trouble(&self, name: &PoolName) -> Result<Option<Trouble>> {
        let (found, pool) = (self.db.get::<Trouble>(name).await?, self.config().pool(name));
        let is_serious =
            |trouble: &Trouble| pool.is_some_and(|pool| trouble.is_serious(pool, self.now()));
        Ok(found.map(|stored| stored.record).filter(is_serious))
    }

    pub(crate) async fn note_failure(
        &self,
        name: &PoolName,
        cause: &str,
        at_boot: bool,
    ) -> Result<()> {
        // A one-shot command's pool is never seen again.
        let Some(pool) = self.config().pool(name).filter(|_| !name.is_private()) else {
            return Ok(());
        };
        let count = |trouble: &mut Option<Trouble>| {
            *trouble =
                Some(Trouble::after_failure(trouble.as_ref(), pool, cause, at_boot, self.now()));
            Ok(())
        };
        self.db.edit(name, count).await
    }

    pub(crate) async fn note_success(&self, name: &PoolName, booted: bool) -> Result<()> {
        let clear = |trouble: &mut Option<Trouble>| {
            trouble.take_if(|trouble| booted || !trouble.at_boot);
            Ok(())
        };
        self.db.edit(name, clear).await
    }
}
