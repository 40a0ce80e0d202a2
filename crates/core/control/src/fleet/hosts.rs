//! Runners whose machines only one of several servers can see.

use std::time::Duration;

use tfleet_config::Pool;
use tfleet_decisions::new_runner;
use tfleet_types::{Runner, RunnerHost, RunnerId};

use crate::Fleet;

const LEAST_SILENCE: Duration = Duration::from_secs(20);

impl Fleet {
    pub(super) fn runner_to_launch(&self, pool: &Pool, place: u32) -> Runner {
        let (now, compute) = (self.now(), self.ports.compute.get(&pool.provider));
        let host =
            compute.and_then(|it| it.host()).map(|id| RunnerHost { id: id.clone(), seen_at: now });
        Runner { host, ..new_runner(pool, place, RunnerId::generate(now, self.random()), now) }
    }

    /// Whether the runner's provider is here, but its machine is on another host.
    pub(super) fn is_elsewhere(&self, runner: &Runner) -> bool {
        let compute = self.ports.compute.get(&runner.provider);
        compute.is_some_and(|it| it.host() != runner.host.as_ref().map(|host| &host.id))
    }

    /// After this long without a sign of a host, other servers take over its runners.
    pub(super) fn host_silence(&self) -> Duration {
        self.config().jobs.lease.saturating_mul(2).max(LEAST_SILENCE)
    }

    pub(super) fn has_lost_its_host(&self, runner: &Runner) -> bool {
        self.is_elsewhere(runner)
            && runner
                .host
                .as_ref()
                .is_none_or(|it| self.now().since(it.seen_at) > self.host_silence())
    }
}
