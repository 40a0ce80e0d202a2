//! Status conditions. Nothing here does I/O.

use tfleet_types::{Problem, Timestamp, shorten};

use crate::kinds::{Condition, Status};

pub(crate) const READY: &str = "Ready";
pub(crate) const SYNCED: &str = "Synced";
const MESSAGE_BYTES: usize = 4000;

/// Formats a problem with all of the engine's diagnostics, and the hint.
pub(crate) fn format_problem(Problem { message, hint, diagnostics, .. }: &Problem) -> String {
    let others = diagnostics.iter().map(ToString::to_string).filter(|text| !message.contains(text));
    let text = [message.clone()].into_iter().chain(others).collect::<Vec<_>>().join("\n");
    hint.as_ref().map_or_else(|| text.clone(), |hint| format!("{text} (hint: {hint})"))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    Available,
    Creating,
    Deleting,
    Unavailable,
    ReconcileSuccess,
    ReconcileError,
    ReconcilePaused,
}

impl Reason {
    fn condition(self) -> (&'static str, bool) {
        match self {
            Self::Available => (READY, true),
            Self::Creating | Self::Deleting | Self::Unavailable => (READY, false),
            Self::ReconcileSuccess => (SYNCED, true),
            Self::ReconcileError | Self::ReconcilePaused => (SYNCED, false),
        }
    }
}

impl Condition {
    pub(crate) fn is(&self, reason: Reason) -> bool {
        self.reason == format!("{reason:?}")
    }
}

impl<O> Status<O> {
    pub(crate) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Whether `reason` was set for `generation`, rather than for an earlier generation.
    pub(crate) fn has(&self, reason: Reason, generation: Option<i64>) -> bool {
        self.condition(reason.condition().0)
            .is_some_and(|it| it.is(reason) && it.observed_generation == generation)
    }

    /// The reason for `Ready=False` on a resource that is not being deleted.
    pub(crate) fn reason_to_wait(&self) -> Reason {
        match self.condition(READY).is_none_or(|ready| ready.is(Reason::Creating)) {
            true => Reason::Creating,
            false => Reason::Unavailable,
        }
    }

    /// Sets the condition that `reason` belongs to, for the status's observed generation.
    pub(crate) fn set(&mut self, reason: Reason, message: Option<&str>, now: Timestamp) {
        let (kind, holds) = reason.condition();
        let status = if holds { "True" } else { "False" };
        let unchanged = self.condition(kind).filter(|old| old.status == status);
        let condition = Condition {
            kind: kind.into(),
            status: status.into(),
            reason: format!("{reason:?}"),
            message: message.map(|message| shorten(message, MESSAGE_BYTES)),
            last_transition_time: unchanged
                .map_or_else(|| now.to_string(), |old| old.last_transition_time.clone()),
            observed_generation: self.observed_generation,
        };
        self.conditions.retain(|old| old.kind != kind);
        // Synced goes first: Argo CD's Crossplane health check uses the first condition it knows.
        self.conditions.insert(if kind == SYNCED { 0 } else { self.conditions.len() }, condition);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn synced_comes_first_and_a_transition_time_moves_only_with_the_status() {
        let at = |seconds: u64| Timestamp::from_millis(seconds * 1000);
        let mut status = Status::<()> { observed_generation: Some(1), ..Status::default() };
        status.set(Reason::Creating, Some("queued"), at(1));
        status.set(Reason::ReconcileSuccess, None, at(2));
        status.set(Reason::Creating, Some("running"), at(3));
        status.set(Reason::ReconcileError, Some("broken"), at(4));
        let seen: Vec<_> = status
            .conditions
            .iter()
            .map(|it| (&*it.kind, it.last_transition_time.clone()))
            .collect();
        assert_eq!(seen, [(SYNCED, at(4).to_string()), (READY, at(1).to_string())]);
        assert!(status.has(Reason::Creating, Some(1)) && !status.has(Reason::Creating, Some(2)));
    }
}
