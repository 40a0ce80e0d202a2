//! The stored drift settings, schedule and last finding of one workspace.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_config::{Config, DriftSettings};
use tfleet_control::feature::{Features, Record};
use tfleet_control::timed;
use tfleet_ports::Key;
use tfleet_types::{
    Digest, JobId, OutputNames, PlannedChange, Principal, Role, Timestamp, Workspace, WorkspaceKey,
    millis,
};

pub(crate) const DUE: &str = "due-drift";
/// The actor recorded on checks and corrections.
pub(crate) const ACTOR: &str = "drift";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct DriftWatch {
    pub(crate) at: WorkspaceKey,
    /// The workspace's own settings, which override the config's.
    pub(crate) own: Option<DriftSettings>,
    pub(crate) next_check: Option<Timestamp>,
    pub(crate) running: Option<Running>,
    pub(crate) finding: Option<Finding>,
    /// The hash of the drift that was last notified, so that each check does not notify it again.
    pub(crate) told: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Running {
    pub(crate) job: JobId,
    /// The apply whose root the check plans.
    pub(crate) apply: JobId,
    pub(crate) look_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Finding {
    /// `None` if the check could not be started.
    pub(crate) check: Option<JobId>,
    pub(crate) apply: JobId,
    pub(crate) at: Timestamp,
    pub(crate) failed: bool,
    pub(crate) resources: Vec<PlannedChange>,
    pub(crate) resource_count: u32,
    #[serde(default)]
    pub(crate) outputs: OutputNames,
    pub(crate) correction: Option<JobId>,
    pub(crate) reason: Option<String>,
}

impl Finding {
    pub(crate) fn empty(check: Option<JobId>, apply: JobId, at: Timestamp) -> Self {
        let (resources, outputs, correction, reason) = Default::default();
        Self {
            check,
            apply,
            at,
            failed: false,
            resources,
            resource_count: 0,
            outputs,
            correction,
            reason,
        }
    }

    pub(crate) fn has_drift(&self) -> bool {
        self.resource_count > 0 || !self.outputs.is_empty()
    }
}

impl DriftWatch {
    pub(crate) fn new(at: WorkspaceKey) -> Self {
        Self { at, own: None, next_check: None, running: None, finding: None, told: None }
    }

    pub(crate) fn settings(&self, config: &Config, workspace: &Workspace) -> DriftSettings {
        self.own.unwrap_or_else(|| config.drift_settings(workspace))
    }

    pub(crate) fn principal(&self) -> Principal {
        Principal::new(self.at.team.clone(), ACTOR, Role::Admin)
    }

    pub(crate) fn schedule(&mut self, config: &Config, workspace: &Workspace, now: Timestamp) {
        let every =
            self.settings(config, workspace).every().filter(|_| workspace.applied.is_some());
        self.next_check = every.map(|every| next_slot(&self.at, every, now));
    }
}

/// Each workspace has its own offset in the interval, so that checks are spread evenly.
fn next_slot(
    WorkspaceKey { team, id }: &WorkspaceKey,
    every: Duration,
    now: Timestamp,
) -> Timestamp {
    let period = millis(every).max(1);
    let hash = Digest::of(format!("{team}\0{id}"));
    let phase = u64::from_str_radix(&hash.as_str()[..15], 16).unwrap_or(0) % period;
    let since_the_last = (now.as_millis() + period - phase) % period;
    now + Duration::from_millis(period - since_the_last)
}

impl Record for DriftWatch {
    type Owner = Features;
    type Id = WorkspaceKey;

    fn id(&self) -> WorkspaceKey {
        self.at.clone()
    }

    fn key(at: &WorkspaceKey) -> Key {
        Key::new(format!("drift#{}#{}", at.team, at.id), "drift")
    }

    fn indexes(&self) -> Vec<Key> {
        let due = self.running.as_ref().map(|running| running.look_at).or(self.next_check);
        due.map(|due| timed(DUE, due, &self.at.team, self.at.id.as_str())).into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_are_one_interval_apart_and_spread_over_it() {
        let (day, now) = (Duration::from_secs(24 * 3600), Timestamp::from_millis(1 << 40));
        let mut by_hour = [0; 24];
        for number in 0..2400 {
            let id = format!("w{number}").parse().unwrap();
            let at = WorkspaceKey { team: Default::default(), id };
            let slot = next_slot(&at, day, now);
            assert!(now < slot && slot <= now + day);
            assert_eq!(next_slot(&at, day, slot), slot + day);
            by_hour[slot.since(now).as_secs() as usize / 3600 % 24] += 1;
        }
        assert!(by_hour.iter().all(|count| (60..140).contains(count)), "{by_hour:?}");
    }
}
