//! Launches idle runners to keep each pool at its warm minimum.

use tfleet_decisions::warm_places;
use tfleet_types::{Job, PoolMode, PoolName};

use crate::storage::db::committed_unless_raced;
use crate::{Fleet, Result};

impl Fleet {
    pub(super) async fn keep_warm(&self) -> Result<()> {
        let now = self.now();
        let pools: Vec<_> =
            self.config().pools.iter().filter(|pool| pool.warm_at(now) > 0).collect();
        if pools.is_empty() {
            return Ok(());
        }
        let runners = self.runners_in_scope().await?;
        let mut recorded = Vec::new();
        for pool in pools {
            let places = warm_places(pool, &super::runners_of(&runners, &pool.name), now);
            if places.is_empty() || !self.may_warm(&pool.name).await? {
                continue;
            }
            for place in places {
                let runner = self.runner_to_launch(pool, place);
                if committed_unless_raced(self.db.change(None, Some(&runner)).await)? {
                    recorded.push(runner);
                }
            }
        }
        self.launch_all(&recorded).await
    }

    async fn may_warm(&self, pool: &PoolName) -> Result<bool> {
        Ok(match self.mode_of(pool).await? {
            // Waiting jobs get free places first, since their runners are launched in the shape
            // they need.
            PoolMode::Open => self.db.entries::<Job>(&self.ready_in(pool, 1)).await?.is_empty(),
            PoolMode::Paused => true,
            PoolMode::Draining => false,
        })
    }
}
