//! Runners that enrol themselves. Only their own machines can say that they are dead.

use std::time::Duration;

use tfleet_config::Pool;
use tfleet_types::{External, Runner, RunnerId, Timestamp};

use crate::fleet::free_places;
use crate::{RunnerExt, new_runner};

/// Its agent is started at once. A record whose answer was lost holds a place for this long.
const TIME_TO_REGISTER: Duration = Duration::from_secs(30);

/// The record of a machine that offers to run a job; none if `pool` is full.
pub fn enrolled_runner(
    pool: &Pool,
    runners: &[Runner],
    external: External,
    id: RunnerId,
    now: Timestamp,
) -> Option<Runner> {
    let mut runner = new_runner(pool, free_places(pool, runners).next()?, id, now);
    runner.settle_launch(runner.launch.attempt, &Ok((&runner.at.id).into()), now);
    Some(Runner { boot_by: now + TIME_TO_REGISTER, external: Some(external), ..runner })
}
