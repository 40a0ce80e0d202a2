//! Computes when a workspace's schedule next starts, stops or deletes it.

use std::time::Duration;

use tfleet_api_types::{Action, BuildView};
use tfleet_types::{Schedule, Timestamp, Transition};

use crate::lifecycle::{Condition, Lifecycle};

/// A stop or a deletion that fails is tried again, since the workspace goes on costing.
const RETRY: Duration = Duration::from_secs(3600);

fn after(now: Timestamp, millis: Option<u64>) -> Option<Timestamp> {
    millis.map(|millis| now + Duration::from_millis(millis))
}

impl Lifecycle {
    /// Merges `change` into the schedule. A changed stop time is counted from now.
    pub(crate) fn reschedule(&mut self, change: &Schedule, now: Timestamp) {
        let before = self.schedule.clone();
        self.schedule = change.over(&before);
        self.alarms.start = self.next_start(now);
        if change.delete_after_ms.is_some() {
            self.alarms.delete = after(now, self.schedule.delete_after_ms);
        }
        let moves_stop = change.stop_after_ms.is_some() || self.schedule.stops() != before.stops();
        if self.may_be_running() && (moves_stop || self.alarms.stop.is_none()) {
            self.alarms.stop = self.next_stop(now, now);
        }
    }

    fn next_start(&self, now: Timestamp) -> Option<Timestamp> {
        self.schedule.starts()?.next_after(now)
    }

    fn next_stop(&self, asked: Timestamp, started: Timestamp) -> Option<Timestamp> {
        let by_clock = self.schedule.stops().and_then(|stops| stops.next_after(asked));
        by_clock.into_iter().chain(after(started, self.schedule.stop_after_ms)).min()
    }

    /// Resets the stop alarm after a build that was applied, in whole or in part.
    pub(crate) fn rearm_after(&mut self, build: &BuildView) {
        let is_a_start = build.transition == Transition::Start && build.action != Action::Update;
        if !self.may_be_running() {
            self.alarms.stop = None;
        } else if is_a_start || self.alarms.stop.is_none() {
            self.alarms.stop =
                self.next_stop(build.created_at, build.finished_at.unwrap_or(build.created_at));
        }
    }

    /// Advances each alarm that is due, and returns the action to take. If both a start and a stop
    /// were missed, the later one wins.
    pub(crate) fn take_due_action(&mut self, now: Timestamp) -> Option<Action> {
        let due = |alarm: Option<Timestamp>| alarm.filter(|&at| at <= now);
        let (start, stop) = (due(self.alarms.start), due(self.alarms.stop));
        if start.is_some() {
            self.alarms.start = self.next_start(now);
        }
        if stop.is_some() {
            self.alarms.stop = self.may_be_running().then(|| now + RETRY);
        }
        if due(self.alarms.delete).is_some() {
            self.alarms.delete = Some(now + RETRY);
            return Some(Action::Delete);
        }
        let last_start = start.and(self.schedule.starts()).and_then(|it| it.last_by(now));
        let last_stop = self.schedule.stops().and_then(|it| it.last_by(now)).max(stop);
        match (last_start > last_stop, self.condition == Condition::Started) {
            (true, false) => Some(Action::Start),
            (true, true) => {
                self.alarms.stop =
                    if stop.is_some() { self.next_stop(now, now) } else { self.alarms.stop };
                None
            }
            (false, _) => stop.filter(|_| self.may_be_running()).map(|_| Action::Stop),
        }
    }
}
