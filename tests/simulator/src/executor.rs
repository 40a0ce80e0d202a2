//! Tasks on one thread and a virtual clock. Time moves only when every task is asleep.

use std::collections::{BTreeMap, VecDeque};
use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tfleet_types::Timestamp;

const START: u64 = 1_800_000_000_000;

struct Task {
    work: BoxFuture<'static, ()>,
    waker: Waker,
    started_at: Timestamp,
}

struct Schedule {
    now: Timestamp,
    /// Numbers tasks and timers, which settles every tie.
    serial: u64,
    tasks: BTreeMap<u64, Task>,
    timers: BTreeMap<(Timestamp, u64), Waker>,
    /// When the running task began; none once it has crashed.
    running: Option<Timestamp>,
}

pub(crate) struct Executor {
    schedule: Mutex<Schedule>,
    ready: Arc<Mutex<VecDeque<u64>>>,
}

struct Alarm(u64, Arc<Mutex<VecDeque<u64>>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.lock().push_back(self.0);
    }
}

impl Default for Executor {
    fn default() -> Self {
        let now = Timestamp::from_millis(START);
        let schedule = Schedule {
            now,
            serial: 0,
            tasks: BTreeMap::new(),
            timers: BTreeMap::new(),
            running: None,
        };
        Self { schedule: schedule.into(), ready: Arc::default() }
    }
}

impl Executor {
    pub(crate) fn now(&self) -> Timestamp {
        self.schedule.lock().now
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.now().since(Timestamp::from_millis(START))
    }

    /// How long ago the calling task began.
    pub(crate) fn age_of_task(&self) -> Duration {
        let schedule = self.schedule.lock();
        schedule.running.map_or(Duration::ZERO, |started| schedule.now.since(started))
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let schedule = &mut *self.schedule.lock();
        schedule.serial += 1;
        let waker = Waker::from(Arc::new(Alarm(schedule.serial, Arc::clone(&self.ready))));
        waker.wake_by_ref();
        schedule.tasks.insert(
            schedule.serial,
            Task { work: Box::pin(work), waker, started_at: schedule.now },
        );
    }

    pub(crate) async fn sleep(&self, duration: Duration) {
        let (until, mut is_set) = (self.now() + duration, false);
        poll_fn(|context| {
            let schedule = &mut *self.schedule.lock();
            if !std::mem::replace(&mut is_set, true) {
                schedule.serial += 1;
                schedule.timers.insert((until, schedule.serial), context.waker().clone());
            } else if schedule.now >= until {
                return Poll::Ready(());
            }
            Poll::Pending
        })
        .await;
    }

    /// Ends the calling task where it stands.
    pub(crate) async fn crash(&self) {
        self.schedule.lock().running = None;
        pending().await
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.schedule.lock().running.is_none()
    }

    /// Runs tasks until `is_over`, and then drops them all.
    pub(crate) fn run(&self, is_over: impl Fn() -> bool) {
        while !is_over() {
            let ready = self.ready.lock().pop_front();
            match ready {
                Some(id) => self.poll(id),
                None => {
                    let schedule = &mut *self.schedule.lock();
                    let ((at, _), waker) =
                        schedule.timers.pop_first().expect("a timer is always set");
                    schedule.now = at;
                    waker.wake();
                }
            }
        }
        let tasks = std::mem::take(&mut self.schedule.lock().tasks);
        drop(tasks);
    }

    fn poll(&self, id: u64) {
        let Some(mut task) = self.schedule.lock().tasks.remove(&id) else { return };
        self.schedule.lock().running = Some(task.started_at);
        let is_pending =
            task.work.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending();
        if is_pending && !self.has_crashed() {
            self.schedule.lock().tasks.insert(id, task);
        }
    }
}
