//! Which runners to launch and which to end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use easy_ext::ext;
use tfleet_api_types::Register;
use tfleet_config::{Config, JobSettings, Pool};
use tfleet_types::{
    JobShape, Launch, LaunchError, Machine, MachineId, PoolName, Registration, Runner, RunnerId,
    RunnerRef, Timestamp, Work, shorten,
};

/// How long a launch call may take before another pass repeats it.
pub const LAUNCH_WINDOW: Duration = Duration::from_secs(30);
/// How out of date a provider's list of machines may be.
pub const LIST_LAG: Duration = Duration::from_secs(60);
/// How long a machine without a runner record is left alone, since it may be about to get one.
pub const UNKNOWN_MACHINE_GRACE: Duration = Duration::from_secs(600);

const CAUSE_BYTES: usize = 700;

/// Somewhere for a job to run.
#[derive(Debug, Clone, PartialEq)]
pub enum Slot {
    Idle(RunnerRef),
    /// A free place in the pool, for a new runner.
    Place(u32),
}

/// Where `pool` can put jobs, best first. `runners` are all of its runners.
pub fn slots(pool: &Pool, jobs: &JobSettings, runners: &[Runner], now: Timestamp) -> Vec<Slot> {
    let mut idle: Vec<_> = runners
        .iter()
        .filter(|runner| {
            runner.is_idle()
                && match &runner.registration {
                    // Skip silent runners: each would cost the job an attempt.
                    Some(agent) => now.since(agent.last_seen) <= jobs.lease,
                    None => now < runner.boot_by && !pool.is_external(),
                }
                && runner.why_unfit(pool, jobs, now).is_none()
        })
        .collect();
    idle.sort_by_key(|runner| (runner.registration.is_none(), runner.created_at));
    let idle = idle.into_iter().map(|runner| Slot::Idle(runner.at.clone()));
    let places = free_places(pool, runners).filter(|_| !pool.is_external());
    idle.chain(places.map(Slot::Place)).collect()
}

/// The places that new warm runners should take.
pub fn warm_places(pool: &Pool, runners: &[Runner], now: Timestamp) -> Vec<u32> {
    let idle = runners.iter().filter(|runner| runner.is_idle()).count();
    free_places(pool, runners).take((pool.warm_at(now) as usize).saturating_sub(idle)).collect()
}

pub(crate) fn free_places(pool: &Pool, runners: &[Runner]) -> impl Iterator<Item = u32> + use<> {
    let taken: BTreeSet<_> = runners.iter().map(|runner| runner.at.place).collect();
    // Runners from before `max` was lowered may hold places above it.
    let room = (pool.max as usize).saturating_sub(taken.len());
    (0..pool.max).filter(move |place| !taken.contains(place)).take(room)
}

/// A runner that is about to be launched.
pub fn new_runner(pool: &Pool, place: u32, id: RunnerId, now: Timestamp) -> Runner {
    Runner {
        at: RunnerRef { pool: pool.name.clone(), place, id },
        provider: pool.provider.clone(),
        created_at: now,
        boot_by: now + pool.boot_timeout,
        ends_at: pool.max_life.map(|life| now + life),
        launch: Launch {
            attempt: 1,
            interruptible: false,
            shape: JobShape::default(),
            settings: Some(pool.launch_digest()),
            failures: 0,
            retry_at: now + LAUNCH_WINDOW,
            unconfirmed: true,
            last_error: None,
        },
        machine: None,
        registration: None,
        work: Work::Idle { since: now },
        external: None,
        host: None,
    }
}

#[ext(RunnerExt)]
pub impl Runner {
    /// Records a launch before the provider is called, so that a crash cannot leak the machine.
    fn begin_launch(&mut self, now: Timestamp) {
        self.launch.retry_at = now + LAUNCH_WINDOW;
        self.launch.unconfirmed = true;
    }

    fn settle_launch(
        &mut self,
        attempt: u32,
        result: &Result<MachineId, LaunchError>,
        now: Timestamp,
    ) {
        if attempt != self.launch.attempt || self.machine.is_some() {
            return;
        }
        // A machine's boot failure report may arrive before the launch call returns.
        let keeps_cause = self.is_ending() && result.is_ok();
        let launch = &mut self.launch;
        if !keeps_cause {
            launch.last_error =
                result.as_ref().err().map(|error| shorten(&error.to_string(), CAUSE_BYTES));
        }
        let error = match result {
            Ok(machine) => {
                launch.unconfirmed = false;
                self.machine = Some(machine.clone());
                return;
            }
            Err(error) => error,
        };
        launch.failures += 1;
        launch.retry_at = now + backoff(launch.failures);
        // Not for a throttled retry: the first call may still have created a machine.
        if matches!(error, LaunchError::NoCapacity(_) | LaunchError::Invalid(_)) {
            launch.unconfirmed = false;
            launch.attempt += 1;
        }
        if matches!(error, LaunchError::Invalid(_)) {
            launch.retry_at = now + backoff(u32::MAX);
            self.end("it cannot be launched");
        }
    }

    /// Registers the first agent that calls, and no other. Returns whether the caller is that
    /// agent.
    fn register(
        &mut self,
        attempt: u32,
        Register { nonce, machine, build }: &Register,
        now: Timestamp,
    ) -> bool {
        let nonce = &nonce.digest();
        if self.awaits_agent(attempt) {
            self.registration =
                Some(Registration { nonce: nonce.clone(), last_seen: now, build: build.clone() });
            // If one launch created two machines, keep the machine that registered.
            self.machine = None;
            self.settle_launch(attempt, &Ok(machine.clone()), now);
        }
        let is_theirs = self.registration.as_ref().is_some_and(|known| known.nonce == *nonce);
        is_theirs && !self.is_ending() && self.launch.attempt == attempt
    }

    /// Records a machine's report that it cannot start its agent. Returns false if the report is
    /// too late.
    fn fail_boot(&mut self, attempt: u32, cause: &str, now: Timestamp) -> bool {
        let awaited = self.awaits_agent(attempt);
        if awaited {
            let words: Vec<_> = cause
                .split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|word| !word.is_empty())
                .collect();
            self.launch.last_error = Some(shorten(&words.join(" "), CAUSE_BYTES));
            self.launch.retry_at = now + backoff(u32::MAX);
            self.end("it could not boot");
        }
        awaited
    }

    /// Why an ending runner's machine never registered. `None` if it was ended before it had time
    /// to.
    fn boot_failure(&self, now: Timestamp) -> Option<&str> {
        let late = (self.boot_by <= now).then_some("no agent called in before `boot_timeout`");
        let cause = self.launch.last_error.as_deref().or(late);
        cause.filter(|_| self.machine.is_some() && self.registration.is_none())
    }

    /// Records what keeps the machine from starting, and that its host is still there.
    fn take_note(&mut self, machine: Option<&Machine>, host_silence: Duration, now: Timestamp) {
        if let Some(machine) = machine
            .filter(|_| self.machine.is_some() && self.registration.is_none() && !self.is_ending())
        {
            self.launch.last_error = machine.obstacle.as_deref().map(|it| shorten(it, CAUSE_BYTES));
        }
        if let Some(host) = self.host.as_mut().filter(|it| now.since(it.seen_at) > host_silence / 3)
        {
            host.seen_at = now;
        }
    }

    /// Finds the runner's machine by the recorded id, or else by the provider's tags.
    fn find_machine<'a>(&self, machines: &'a [Machine]) -> Option<&'a Machine> {
        machines.iter().find(|machine| match &self.machine {
            Some(id) => machine.id == *id,
            None => machine.runner.as_ref() == Some(&self.at.id),
        })
    }

    /// Whether the last launch was so long ago that the provider's list must show its machine.
    fn would_be_listed(&self, now: Timestamp) -> bool {
        // A call that seemed to fail may have kept running for the rest of its launch window.
        let overrun = LAUNCH_WINDOW * self.launch.failures.min(1);
        now >= self.launch.retry_at + overrun + LIST_LAG
    }

    /// Whether the machine has certainly shut itself down by `max_life`, however late it booted.
    fn is_past_its_life(&self, now: Timestamp) -> bool {
        let late_start = self.boot_by.since(self.created_at);
        self.ends_at.is_some_and(|end| now >= end + late_start + UNKNOWN_MACHINE_GRACE)
    }

    /// Whether an ending runner with no live machine must keep its record. It must while its launch
    /// is unconfirmed and any of `strays` could be its machine. A warm runner that failed to start
    /// also stays for a while, or the pool would replace it in a tight loop.
    fn must_keep_its_place(
        &self,
        machine_is_known: bool,
        strays: &[&Machine],
        now: Timestamp,
    ) -> bool {
        let backing_off = self.launch.last_error.is_some() && now < self.launch.retry_at;
        match (&self.machine, machine_is_known) {
            // The launch only seemed to fail.
            (None, true) => false,
            (None, false)
                if self.may_get_a_machine(now)
                    || strays.iter().any(|stray| self.may_have_made(stray)) =>
            {
                true
            }
            _ => backing_off && self.job().is_none(),
        }
    }
}

#[ext]
impl Runner {
    fn awaits_agent(&self, attempt: u32) -> bool {
        !self.is_ending() && self.launch.attempt == attempt && self.registration.is_none()
    }

    /// Why the runner must not be given a job, if there is a reason.
    fn why_unfit(&self, pool: &Pool, jobs: &JobSettings, now: Timestamp) -> Option<&'static str> {
        let is_stranger = match &self.external {
            Some(external) => !pool.fits_key(&external.team, &external.tags),
            None => {
                self.provider != pool.provider
                    || self.launch.settings.as_ref().is_some_and(|it| *it != pool.launch_digest())
            }
        };
        if self.ends_at.is_some_and(|end| end.since(now) < pool.life_for_a_job(jobs)) {
            Some("it has too little life left for a job")
        } else if pool.is_too_old(self, now) {
            Some("it is too old")
        } else if self.registration.as_ref().is_some_and(|agent| agent.build.check().is_err()) {
            Some("its agent is of another version")
        } else {
            is_stranger.then_some("its pool has changed")
        }
    }

    /// Whether a launch of unknown outcome could still turn out to have made a machine.
    fn may_get_a_machine(&self, now: Timestamp) -> bool {
        let last_launch = self.boot_by.max(self.launch.retry_at);
        self.machine.is_none()
            && self.launch.unconfirmed
            && now < last_launch + LAUNCH_WINDOW + LIST_LAG
    }

    /// Whether the untagged `stray` could come from a launch of this runner whose response was
    /// lost.
    fn may_have_made(&self, stray: &Machine) -> bool {
        // `LIST_LAG` allows for skew between the provider's clock and the server's.
        self.machine.is_none()
            && self.launch.unconfirmed
            && stray.runner.is_none()
            && self.created_at <= stray.started_at + LIST_LAG
    }
}

/// One second, doubling to a minute.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(6)).min(Duration::from_secs(60))
}

/// Returns the runners to end, already marked as ending. `machines` is one provider's list, taken
/// before `runners` were read. `silent` are the busy runners whose lease has expired.
pub fn runners_to_end(
    config: &Config,
    runners: &[Runner],
    machines: &[Machine],
    silent: &BTreeSet<RunnerId>,
    draining: &BTreeSet<PoolName>,
    now: Timestamp,
) -> BTreeMap<RunnerId, Runner> {
    let verdict = |runner: &Runner| {
        let listed = runner.find_machine(machines);
        if listed.is_some_and(|machine| machine.stopped) {
            return Some("its machine stopped");
        }
        if runner.is_idle() && draining.contains(&runner.at.pool) {
            return Some("its pool is being drained");
        }
        let Some(registration) = &runner.registration else {
            if runner.boot_by <= now {
                return Some("it did not boot in time");
            }
            if runner.machine.is_some() && listed.is_none() && runner.would_be_listed(now) {
                return Some("its machine is gone");
            }
            return surplus(config, runner, runners, now);
        };
        if runner.is_idle()
            && now.since(registration.last_seen) > config.jobs.lease.saturating_mul(2)
        {
            return Some("it went silent");
        }
        let vanished = listed.is_none() && runner.would_be_listed(now);
        if vanished && silent.contains(&runner.at.id) {
            return Some("its machine is gone");
        }
        surplus(config, runner, runners, now)
    };
    let live = runners.iter().filter(|runner| !runner.is_ending());
    let mark = |runner: &Runner| {
        let (reason, mut ended) = (verdict(runner)?, runner.clone());
        ended.end(reason);
        if let Some(machine) =
            runner.find_machine(machines).filter(|it| it.stopped && runner.registration.is_none())
        {
            let cause = machine
                .obstacle
                .as_deref()
                .unwrap_or("its machine stopped before the agent called in");
            ended.launch.last_error = Some(shorten(cause, CAUSE_BYTES));
        }
        Some((runner.at.id.clone(), ended))
    };
    live.filter_map(mark).collect()
}

fn surplus(
    config: &Config,
    runner: &Runner,
    runners: &[Runner],
    now: Timestamp,
) -> Option<&'static str> {
    let Work::Idle { since } = runner.work else { return None };
    let Some(pool) = config.pool(&runner.at.pool) else { return Some("its pool is gone") };
    let why_unfit = runner.why_unfit(pool, &config.jobs, now);
    // An idle external runner costs nothing, and would only enrol again.
    if why_unfit.is_some() || pool.is_external() {
        return why_unfit;
    }
    // Prefer to keep runners that have booted, then the oldest.
    let rank = |runner: &Runner| (runner.registration.is_none(), runner.at.id.clone());
    let kept_first = runners.iter().filter(|other| {
        other.at.pool == pool.name && other.is_idle() && rank(other) < rank(runner)
    });
    let waited = !pool.reuse || now.since(since) >= pool.idle_timeout;
    (waited && kept_first.count() >= pool.warm_at(now) as usize).then_some("it is not needed")
}

/// The machines that no runner accounts for.
pub fn strays<'a>(runners: &[Runner], machines: &'a [Machine]) -> Vec<&'a Machine> {
    let known: BTreeSet<_> =
        runners.iter().filter_map(|runner| Some(&runner.find_machine(machines)?.id)).collect();
    machines.iter().filter(|machine| !known.contains(&machine.id)).collect()
}

/// The stray machines that are stopped or past their grace period, and that no runner still
/// expects.
pub fn unknown_machines(
    runners: &[Runner],
    machines: &[Machine],
    now: Timestamp,
) -> Vec<MachineId> {
    let is_awaited =
        |stray| runners.iter().any(|runner| !runner.is_ending() && runner.may_have_made(stray));
    strays(runners, machines)
        .into_iter()
        .filter(|stray| !is_awaited(stray))
        .filter(|stray| stray.stopped || now.since(stray.started_at) >= UNKNOWN_MACHINE_GRACE)
        .map(|stray| stray.id.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Timestamp {
        Timestamp::from_millis(seconds * 1000)
    }

    fn runner(pool: &Pool, place: u32) -> Runner {
        new_runner(pool, place, RunnerId::generate(at(0), place.into()), at(0))
    }

    #[test]
    fn lowered_maximum_counts_runners_in_places_above_it() {
        let pool = Pool { max: 2, ..Pool::default() };
        let mut old = runner(&pool, 7);
        old.end("test");
        assert_eq!(slots(&pool, &JobSettings::default(), &[old], at(1)), [Slot::Place(0)]);
    }

    #[test]
    fn only_a_sure_failure_changes_the_launch_key() {
        for (error, attempt) in [
            (LaunchError::Unconfirmed(String::new()), 1),
            (LaunchError::Throttled(String::new()), 1),
            (LaunchError::NoCapacity(String::new()), 2),
        ] {
            let mut runner = runner(&Pool::default(), 0);
            runner.settle_launch(1, &Err(error), at(0));
            assert_eq!(runner.launch.attempt, attempt);
            assert!(!runner.launch_is_due(at(0)) && runner.launch_is_due(at(1)));
        }
    }

    #[test]
    fn unknown_machine_is_left_until_its_grace_is_over() {
        let id: MachineId = "m".parse().unwrap();
        let machines = [Machine {
            id: id.clone(),
            runner: None,
            started_at: at(0),
            stopped: false,
            obstacle: None,
        }];
        assert_eq!(unknown_machines(&[], &machines, at(599)), []);
        assert_eq!(unknown_machines(&[], &machines, at(600)), [id]);
    }
}
