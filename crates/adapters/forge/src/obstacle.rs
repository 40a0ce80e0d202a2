//! What keeps a pull request from being merged, in the same words on every forge.

use std::fmt;

use tfleet_ports::STATUS_PREFIX;

pub(crate) enum Obstacle {
    NotOpen,
    HeadMoved,
    Draft,
    Conflicts,
    Behind,
    ChangesRequested { by: String },
    Unapproved,
    Unresolved,
    Missing { check: String },
    Pending { check: String },
    Failed { check: String },
    Other(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotOpen => f.write_str("it is not open"),
            Self::HeadMoved => f.write_str("it has newer commits"),
            Self::Draft => f.write_str("it is a draft"),
            Self::Conflicts => f.write_str("it has conflicts"),
            Self::Behind => f.write_str("it is behind its base branch"),
            Self::ChangesRequested { by } => write!(f, "{by} has requested changes"),
            Self::Unapproved => f.write_str("it lacks approvals that its base branch requires"),
            Self::Unresolved => f.write_str("it has unresolved conversations"),
            Self::Missing { check } => write!(f, "the required check `{check}` has not started"),
            Self::Pending { check } => write!(f, "the required check `{check}` is pending"),
            Self::Failed { check } => write!(f, "the required check `{check}` has failed"),
            Self::Other(words) => f.write_str(words),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Passed,
    Pending,
    Failed,
}

/// The latest result of a status, a check run or a CI job.
pub(crate) struct Check {
    pub(crate) name: String,
    pub(crate) outcome: Outcome,
}

impl Check {
    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        let check = self.name.clone();
        match self.outcome {
            _ if is_ours(&check) => None,
            Outcome::Passed => None,
            Outcome::Pending => Some(Obstacle::Pending { check }),
            Outcome::Failed => Some(Obstacle::Failed { check }),
        }
    }
}

pub(crate) fn is_ours(check: &str) -> bool {
    check.starts_with(STATUS_PREFIX)
}

/// `required` needs at least one check that `matches` it, and all that do must have passed.
pub(crate) fn unmet(
    required: &str,
    checks: &[Check],
    matches: impl Fn(&str) -> bool,
) -> Option<Obstacle> {
    let mut found = checks.iter().filter(|check| matches(&check.name)).peekable();
    if found.peek().is_none() && !is_ours(required) {
        return Some(Obstacle::Missing { check: required.into() });
    }
    found.find_map(Check::obstacle)
}
