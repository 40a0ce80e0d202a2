//! Managed state: parsing a state file, and checking that it may replace the current state.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, JobId, Timestamp};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum StateError {
    #[error("it is not a state file ({0})")]
    Unreadable(String),
    #[error("its lineage is {found}, and the current state's is {current}")]
    OtherLineage { found: String, current: String },
    #[error("its serial is {found}, lower than the current state's {current}")]
    Older { found: u64, current: u64 },
}

/// The fields of a state file that decide whether it may replace another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StateHeader {
    pub lineage: String,
    pub serial: u64,
    /// Resource instances; null when OpenTofu has encrypted the state.
    pub resources: Option<usize>,
}

impl StateHeader {
    /// Reads the whole of `state`, so that a file cut off in the middle of a write is refused.
    pub fn parse(state: &[u8]) -> Result<Self, StateError> {
        #[derive(Deserialize)]
        struct File {
            lineage: String,
            serial: u64,
            version: Option<u64>,
            #[serde(default)]
            resources: Option<Vec<Block>>,
            encrypted_data: Option<IgnoredAny>,
        }

        #[derive(Deserialize)]
        struct Block {
            #[serde(default)]
            instances: Vec<IgnoredAny>,
        }

        let unreadable = |reason: &str| StateError::Unreadable(reason.to_owned());
        // Serde's own message would quote the value, which may be a secret.
        let file: File = serde_json::from_slice(state).map_err(|error| {
            unreadable(&match error.classify() {
                serde_json::error::Category::Data => "no valid `lineage` and `serial`".to_owned(),
                _ => format!("broken JSON on line {}", error.line()),
            })
        })?;
        if file.lineage.len() > 200 {
            return Err(unreadable("the lineage is over 200 bytes"));
        }
        let resources = match (file.encrypted_data, file.version) {
            (Some(_), _) => None,
            (None, Some(4..)) => {
                Some(file.resources.iter().flatten().map(|block| block.instances.len()).sum())
            }
            (None, _) => return Err(unreadable("its format is older than Terraform 0.12's")),
        };
        Ok(Self { lineage: file.lineage, serial: file.serial, resources })
    }

    /// A state may replace `current` only if it keeps the lineage and does not lower the serial.
    pub fn check_follows(&self, current: &Self) -> Result<(), StateError> {
        if self.lineage != current.lineage {
            let (found, current) = (self.lineage.clone(), current.lineage.clone());
            return Err(StateError::OtherLineage { found, current });
        }
        if self.serial < current.serial {
            return Err(StateError::Older { found: self.serial, current: current.serial });
        }
        Ok(())
    }

    pub fn may_hold_resources(&self) -> bool {
        self.resources != Some(0)
    }
}

/// `state` with another serial, and every other byte as it was.
pub fn with_serial(state: &[u8], serial: u64) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct File<'a> {
        #[serde(borrow)]
        serial: &'a serde_json::value::RawValue,
    }

    let old = serde_json::from_slice::<File<'_>>(state).ok()?.serial.get();
    let (before, rest) = state.split_at(old.as_ptr().addr() - state.as_ptr().addr());
    Some([before, serial.to_string().as_bytes(), &rest[old.len()..]].concat())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StateKind {
    /// Saved while an apply ran.
    Checkpoint,
    /// Saved when an apply ended, whether or not it succeeded.
    Final,
    Push,
    /// A copy of an earlier or set-aside version, which was made current.
    Restored,
    /// What the user's own backend held before an edit.
    Backup,
    /// Found on a dead runner.
    Salvaged,
    /// What the engine could not write to its backend (`errored.tfstate`).
    Errored,
}

impl StateKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Checkpoint => "checkpoint",
            Self::Final => "final",
            Self::Push => "push",
            Self::Restored => "restored",
            Self::Backup => "backup",
            Self::Salvaged => "salvaged",
            Self::Errored => "errored",
        }
    }
}

/// One stored version of a state. Versions are never deleted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StateVersion {
    /// Counts from 1 within the workspace.
    pub version: u64,
    pub kind: StateKind,
    /// The version never became current, because it arrived late or did not follow the current
    /// state.
    pub aside: bool,
    #[serde(flatten)]
    pub header: StateHeader,
    pub digest: Digest,
    pub size: u64,
    pub job: Option<JobId>,
    pub actor: String,
    pub created_at: Timestamp,
    /// The version's id in the service that it was imported from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported_id: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATE: &str =
        r#"{"version":4,"serial":7,"lineage":"a","resources":[{"instances":[{},{}]}]}"#;

    #[test]
    fn no_prefix_of_a_state_counts() {
        assert_eq!(StateHeader::parse(STATE.as_bytes()).unwrap().resources, Some(2));
        for end in 0..STATE.len() {
            assert!(StateHeader::parse(&STATE.as_bytes()[..end]).is_err(), "{end}");
        }
    }

    #[test]
    fn state_must_keep_lineage_and_not_lower_serial() {
        let header = |lineage: &str, serial| StateHeader {
            lineage: lineage.into(),
            serial,
            resources: None,
        };
        assert_eq!(header("a", 7).check_follows(&header("a", 7)), Ok(()));
        assert!(header("a", 6).check_follows(&header("a", 7)).is_err());
        assert!(header("b", 8).check_follows(&header("a", 7)).is_err());
    }

    #[test]
    fn encrypted_state_counts_and_may_hold_anything() {
        let state = br#"{"serial":1,"lineage":"a","encrypted_data":"x","encryption_version":"v0"}"#;
        assert!(StateHeader::parse(state).unwrap().may_hold_resources());
    }

    #[test]
    fn error_quotes_nothing_from_the_file() {
        let error = StateHeader::parse(br#"{"serial":"hunter2"}"#).unwrap_err();
        assert!(!error.to_string().contains("hunter2"));
    }
}
