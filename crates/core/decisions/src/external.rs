//! Runners that enrol themselves. Only such a runner's own machine can confirm that it is dead.

use std::time::Duration;

use tfleet_config::Pool;
use tfleet_types::{External, Runner, RunnerId, Timestamp};

use crate::fleet::free_places;
use crate::{RunnerExt, new_runner};

/// Short, because the agent starts at once. If the enrolment's response is lost, the runner's
/// record takes up a place in the pool for this long.
const TIME_TO_REGISTER: Duration = Duration::from_secs(30);

/// The runner record for a machine that offers to run a job. Returns `None` if `pool` is full.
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
