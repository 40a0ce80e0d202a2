//! One run: a storm of requests and faults, and then a calm in which the fleet must drain.

use crate::approvers::{APPROVALS, GUARDED};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join;
use parking_lot::Mutex;
use tfleet_control::Control;
use tfleet_ports::memory::{MemoryBlobs, MemorySecrets, MemoryStore, SeededEntropy};
use tfleet_ports::{Item, Key};
use tfleet_pulls::Pulls;
use tfleet_types::Timestamp;

use crate::Tally;
use crate::cloud::Cloud;
use crate::executor::Executor;
use crate::faults::{Fault, Weather};
use crate::forge::Repository;
use crate::oracle::Oracle;

pub(crate) const STORM: Duration = Duration::from_secs(600);
/// Time for every job to take its turn and every deadline to pass.
const LONGEST_DRAIN: Duration = Duration::from_secs(3 * 3600);
pub(crate) const JOB_TIMEOUT: Duration = Duration::from_secs(300);

/// The fleet of one run.
pub(crate) struct Layout {
    pub(crate) max: u32,
    warm: u32,
    reuse: bool,
    falls_back: bool,
    /// No runner of the pool `odd` ever starts, in calm or storm.
    pub(crate) has_broken_pool: bool,
    /// It has pull requests, templates, drift checks and the external pool `rack`.
    pub(crate) has_features: bool,
    /// A rule asks for two approvals in the workspaces [`GUARDED`].
    pub(crate) has_rule: bool,
}

pub(crate) struct World {
    pub(crate) time: Arc<Executor>,
    pub(crate) layout: Layout,
    pub(crate) store: MemoryStore,
    /// The items that lists still show as they were before a commit, and until when.
    pub(crate) unlisted: Mutex<BTreeMap<Key, (Option<Item>, Timestamp)>>,
    pub(crate) blobs: MemoryBlobs,
    pub(crate) secrets: Arc<MemorySecrets>,
    pub(crate) entropy: Arc<SeededEntropy>,
    pub(crate) cloud: Cloud,
    pub(crate) oracle: Mutex<Oracle>,
    pub(crate) approvers: Mutex<crate::approvers::Approvers>,
    /// The instances of the control plane, each with a clock of its own.
    pub(crate) controls: Mutex<Vec<Arc<Control>>>,
    pub(crate) repository: Mutex<Repository>,
    /// Takes the forge's webhooks.
    pub(crate) pulls: Mutex<Option<Arc<Pulls>>>,
    hosts_drain: AtomicBool,
    rng: Mutex<Rng>,
    weather: Weather,
    is_over: AtomicBool,
    is_traced: bool,
    tally: Mutex<Tally>,
}

pub(crate) fn simulate(seed: u64, is_traced: bool) -> Result<Tally, String> {
    let (mut rng, time) = (Rng::with_seed(seed), Arc::new(Executor::default()));
    let has_features = seed % 5 == 2;
    let layout = Layout {
        max: rng.u32(1..=3) + 2 * u32::from(has_features),
        warm: rng.u32(0..3) / 2,
        reuse: rng.u8(0..3) == 0,
        falls_back: seed % 4 == 3,
        has_broken_pool: rng.u8(0..4) == 0,
        has_features,
        has_rule: seed % 3 == 1,
    };
    let world = Arc::new(World {
        cloud: Cloud::new(&time, &mut rng),
        weather: Weather::draw(&mut rng),
        time,
        layout,
        store: MemoryStore::default(),
        unlisted: Mutex::default(),
        blobs: MemoryBlobs::default(),
        secrets: Arc::default(),
        entropy: Arc::new(SeededEntropy::new(seed)),
        oracle: Mutex::default(),
        approvers: Mutex::default(),
        controls: Mutex::default(),
        repository: Mutex::default(),
        pulls: Mutex::default(),
        hosts_drain: false.into(),
        rng: rng.into(),
        is_over: false.into(),
        is_traced,
        tally: Mutex::default(),
    });
    world.spawn(World::play);
    world
        .time
        .run(|| world.is_over.load(Ordering::Relaxed) || world.oracle.lock().violation().is_some());
    // They refer to the world, as it does to them.
    world.controls.lock().clear();
    world.pulls.lock().take();
    let violation = world
        .oracle
        .lock()
        .violation()
        .map(|cause| format!("after {:?}, {cause}", world.time.elapsed()));
    violation.map_or_else(|| Ok(world.tally.lock().clone()), Err)
}

impl World {
    async fn play(self: Arc<Self>) {
        self.deploy(&self.config(self.layout.warm));
        self.start_timers();
        self.spawn(World::keep_recovering);
        if self.layout.has_rule {
            self.spawn(World::keep_approving);
        }
        if self.layout.has_features {
            self.spawn(World::start_hosts);
            join(self.storm_of_requests(), self.use_features()).await;
        } else {
            self.storm_of_requests().await;
        }
        self.time.sleep(STORM.saturating_sub(self.time.elapsed())).await;

        self.trace(|| "the storm is over".into());
        self.deploy(&self.config(0));
        if self.layout.has_features {
            self.end_drift_checks().await;
            self.check_triggers().await;
        }
        self.drain(false).await;
        if let Some(healed) = self.cloud.whole_again_at() {
            self.time.sleep(healed.since(self.time.now())).await;
        }
        self.probe().await;
        self.hosts_drain.store(true, Ordering::Relaxed);
        self.drain(true).await;
        if self.layout.has_features {
            self.check_template_accounts().await;
        }
        self.oracle.lock().outcomes().for_each(|outcome| self.count(outcome));
        self.is_over.store(true, Ordering::Relaxed);
    }

    /// Waits until every job has ended and, with `to_zero`, every runner and machine.
    pub(crate) async fn drain(&self, to_zero: bool) {
        let deadline = self.time.now() + LONGEST_DRAIN;
        loop {
            let machines = self.cloud.live_machines();
            let left = self.oracle.lock().left_over(to_zero, machines);
            let unanswered = || Some((10, self.repository.lock().unanswered()?));
            let Some(left) = left.or_else(unanswered) else { return };
            if self.time.now() > deadline {
                return self
                    .oracle
                    .lock()
                    .fail(left.0, format!("{} when faults had long stopped", left.1));
            }
            self.time.sleep(Duration::from_secs(10)).await;
        }
    }

    fn config(&self, warm: u32) -> String {
        let Layout { max, reuse, falls_back, .. } = self.layout;
        // Not in the calm, where one pool must be seen to hold up no other.
        let fallback = if falls_back && self.time.elapsed() < STORM { "'usual'" } else { "" };
        let limits = format!("max = {max}\nboot_timeout = '2m'\nfailure_timeout = '5m'");
        let features = format!(
            "[[pools]]\nname = 'rack'\ntags.pool = 'rack'\nprovider = 'external'
            teams = ['default']\nmax = {max}
            [[repositories]]\nname = 'infra'\nurl = 'https://git.test/a/b'
            apply_refs = ['main']\nforge.kind = 'github'"
        );
        let features = if self.layout.has_features { &features } else { "" };
        let rule =
            format!("[[approvals]]\nname = 'two'\ncount = {APPROVALS}\nworkspaces = {GUARDED:?}");
        let rule = if self.layout.has_rule { &rule } else { "" };
        format!(
            "[[pools]]\nname = 'odd'\ntags.pool = 'odd'\nfallback = [{fallback}]\n{limits}
            [[pools]]\nname = 'usual'\nwarm = {warm}\nreuse = {reuse}\n{limits}\n{features}\n{rule}
            [jobs]\ntimeout = '{}s'\ncancel_grace = '20s'\nlease = '60s'",
            JOB_TIMEOUT.as_secs()
        )
    }

    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) {
        self.time.spawn(work(Arc::clone(self)));
    }

    pub(crate) fn hosts_are_draining(&self) -> bool {
        self.hosts_drain.load(Ordering::Relaxed)
    }

    pub(crate) fn strikes(&self, fault: Fault) -> bool {
        let strikes =
            self.rng.lock().f64() < self.weather.chance(fault, self.time.elapsed() < STORM);
        if strikes {
            self.count(&format!("{fault:?}"));
        }
        strikes
    }

    pub(crate) fn pick(&self, range: RangeInclusive<u64>) -> u64 {
        self.rng.lock().u64(range)
    }

    pub(crate) fn one_in(&self, many: u64) -> bool {
        self.pick(1..=many) == 1
    }

    /// Sleeps for some number of `milliseconds`.
    pub(crate) async fn pause(&self, milliseconds: RangeInclusive<u64>) {
        self.time.sleep(Duration::from_millis(self.pick(milliseconds))).await;
    }

    pub(crate) fn count(&self, what: &str) {
        let mut tally = self.tally.lock();
        match tally.get_mut(what) {
            Some(count) => *count += 1,
            None => drop(tally.insert(what.to_owned(), 1)),
        }
    }

    pub(crate) fn trace(&self, line: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{:9.3}  {}", self.time.elapsed().as_secs_f64(), line());
        }
    }
}
