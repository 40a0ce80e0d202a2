//! State edits, such as `state mv`, and the backend locks that dead runners leave behind.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, Problem, Timestamp};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum StateEdit {
    Move {
        from: String,
        to: String,
    },
    Remove {
        addresses: Vec<String>,
    },
    /// Adds the existing object `id` to the state.
    Import {
        address: String,
        id: String,
    },
    /// Releases the lock of the user's own backend. Without an id, releases only a dead runner's
    /// lock.
    Unlock {
        id: Option<String>,
    },
    /// Writes one of the workspace's stored versions to the user's own backend.
    Push {
        version: u64,
    },
}

impl StateEdit {
    /// Whether an address has an unquoted key, as in `a.b[key]`, because a shell removed the
    /// quotes.
    pub fn has_bare_key(&self) -> bool {
        let is_bare = |key: &str| key.starts_with(char::is_alphabetic);
        self.to_string().split('[').skip(1).any(is_bare)
    }

    pub fn check(&self) -> Result<(), Problem> {
        let words: Vec<_> = match self {
            Self::Move { from, to } => vec![from, to],
            Self::Remove { addresses } if addresses.is_empty() => {
                return Err(Problem::invalid("there is no address to remove"));
            }
            Self::Remove { addresses } => addresses.iter().collect(),
            Self::Import { address, id } => vec![address, id],
            Self::Unlock { id } => id.iter().collect(),
            Self::Push { .. } => Vec::new(),
        };
        words.into_iter().try_for_each(|word| check_argument(word))
    }
}

/// Addresses and ids become an engine's arguments, so none may look like a flag.
pub(crate) fn check_argument(word: &str) -> Result<(), Problem> {
    if word.is_empty() || word.starts_with('-') || word.contains(char::is_control) {
        return Err(Problem::invalid(format!("{word:?} is not an address or an id")));
    }
    Ok(())
}

impl std::fmt::Display for StateEdit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Move { from, to } => write!(f, "move {from} to {to}"),
            Self::Remove { addresses } => write!(f, "remove {}", addresses.join(", ")),
            Self::Import { address, .. } => write!(f, "import {address}"),
            Self::Unlock { id: Some(id) } => write!(f, "release the lock {id}"),
            Self::Unlock { id: None } => f.write_str("release a dead runner's lock"),
            Self::Push { version } => write!(f, "push version {version} to the backend"),
        }
    }
}

/// The host and time by which to recognise a backend lock that a job's engine takes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LockOwner {
    pub host: String,
    /// By the runner's own clock.
    pub since: Timestamp,
}

/// A job whose engine may have died while holding the backend's lock.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeadLockOwner {
    pub job: JobId,
    #[serde(flatten)]
    pub locker: LockOwner,
    pub until: Timestamp,
}

impl DeadLockOwner {
    /// Whether a lock that `who` took at `created` is this job's. `who` is `USER@HOST`.
    pub fn took(&self, who: &str, created: Timestamp) -> bool {
        who.rsplit_once('@').is_some_and(|(_, host)| host == self.locker.host)
            && (self.locker.since..=self.until).contains(&created)
    }
}
