//! Keeps each pool's warm minimum.

use tfleet_model::decide::{new_runner, warm_places};
use tfleet_model::{Job, RunnerId};

use crate::db::won;
use crate::{Control, Result};

impl Control {
    pub(super) async fn keep_warm(&self) -> Result<()> {
        let pools: Vec<_> = self.config().pools.iter().filter(|pool| pool.warm > 0).collect();
        if pools.is_empty() {
            return Ok(());
        }
        let runners = self.own_runners().await?;
        let mut recorded = Vec::new();
        for pool in pools {
            // A free place goes to a waiting job first, whose runner is shaped for it.
            if !self.db.entries::<Job>(&self.ready_in(&pool.name, 1)).await?.is_empty() {
                continue;
            }
            for place in warm_places(pool, &super::runners_of(&runners, &pool.name)) {
                let id = RunnerId::generate(self.now(), self.random());
                let runner = new_runner(pool, place, id, self.now());
                if won(self.db.change(None, Some(&runner)).await)? {
                    recorded.push(runner);
                }
            }
        }
        self.launch_all(&recorded).await
    }
}
