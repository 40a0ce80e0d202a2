//! States that live in the user's own backend.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, Problem, Workspace};

/// What a job found in its root's own backend.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BackendState {
    /// The backend's type, such as `s3`.
    pub kind: String,
    /// The settings that locate the state, without credentials. Empty if they all come from the
    /// environment.
    pub address: String,
    /// Null if the backend has no state there.
    pub lineage: Option<String>,
    pub resources: usize,
    /// A hash of the resources, which stays the same when the state is copied to another backend.
    pub content: Digest,
}

impl BackendState {
    /// Whether `other`, which was found later, is the same state. Equal lineages are not enough:
    /// teams split a root by copying its state, and the copies keep the lineage.
    pub fn is_same_state_as(&self, other: &Self) -> bool {
        let has_same_address = self.address == other.address;
        match self.lineage {
            Some(_) if self.lineage != other.lineage => false,
            Some(_) => has_same_address || self.has_resources_of(other),
            // No lineage yet: the first apply is still running, or was interrupted before it
            // reported.
            None => has_same_address && self.kind == other.kind && !self.address.is_empty(),
        }
    }

    /// The address in parentheses, to append to a message. Empty if there is no address.
    pub fn place(&self) -> String {
        if self.address.is_empty() { String::new() } else { format!(" ({})", self.address) }
    }

    fn has_resources_of(&self, other: &Self) -> bool {
        self.resources > 0 && self.content == other.content
    }

    /// Whether this state could be a later version of `last`. `last` is `None` if no job has
    /// recorded a state.
    fn may_follow(&self, last: Option<&Self>) -> bool {
        match last {
            Some(last @ Self { lineage: Some(_), .. }) => {
                last.resources == 0 || self.lineage == last.lineage || self.has_resources_of(last)
            }
            Some(last) => self.address == last.address || self.resources > 0,
            None => self.lineage.is_some(),
        }
    }
}

impl Workspace {
    /// Refuses a backend that does not hold this workspace's resources.
    pub fn check_backend(&self, found: &BackendState) -> Result<(), Problem> {
        let (name, last) = (&self.name, self.backend_state.as_ref());
        let is_empty = found.resources == 0;
        let (fault, hint) = match &self.backend {
            _ if !self.may_hold_resources() => return Ok(()),
            None if is_empty && self.state.is_some() => (
                "has resources in its managed state".to_owned(),
                format!(
                    "move them: `tfleet state pull --workspace {name} | terraform state push -`"
                ),
            ),
            Some(kind) if !found.may_follow(last) || is_empty && *kind != found.kind => (
                format!(
                    "was last applied with the {kind} backend{}",
                    last.map(BackendState::place).unwrap_or_default()
                ),
                format!(
                    "correct the backend's settings, or move the state with `terraform init \
                     -migrate-state`; to leave that state behind, run `tfleet workspace delete \
                     {name} --orphan`"
                ),
            ),
            _ => return Ok(()),
        };
        let what = if is_empty { "is empty" } else { "holds another state" };
        let message =
            format!("the root's backend {what}{}, and workspace `{name}` {fault}", found.place());
        Err(Problem::conflict(message).hint(hint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(address: &str, lineage: &str, resources: &str) -> BackendState {
        BackendState {
            kind: "s3".into(),
            address: address.into(),
            lineage: Some(lineage.to_owned()).filter(|it| !it.is_empty()),
            resources: resources.len(),
            content: Digest::of(resources),
        }
    }

    #[test]
    fn copy_is_the_same_state_only_until_it_has_changed() {
        let prod = state("prod", "one", "ab");
        assert!(state("prod", "one", "abc").is_same_state_as(&prod));
        assert!(state("prod, spelt otherwise", "one", "ab").is_same_state_as(&prod));
        assert!(!state("split", "one", "a").is_same_state_as(&prod));
        assert!(!state("prod", "in another account", "x").is_same_state_as(&prod));
        assert!(state("prod", "", "").is_same_state_as(&prod));
        assert!(!state("", "", "").is_same_state_as(&state("", "one", "ab")));
    }

    #[test]
    fn backend_must_hold_what_the_last_one_did() {
        let last = state("prod", "one", "ab");
        for (found, follows) in [
            (state("prod", "one", ""), true),
            (state("migrated", "renewed", "ab"), true),
            (state("typo", "", ""), false),
            (state("prod", "", ""), false),
            (state("dev", "two", "x"), false),
        ] {
            assert_eq!(found.may_follow(Some(&last)), follows, "{found:?}");
        }
        let never_written = state("prod", "", "");
        assert!(never_written.may_follow(Some(&never_written)));
        assert!(!state("typo", "", "").may_follow(Some(&never_written)));
        assert!(!never_written.may_follow(None));
    }
}
