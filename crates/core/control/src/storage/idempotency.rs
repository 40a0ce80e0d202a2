//! Idempotency for requests that create no job, which a client or a browser may send twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_ports::Key;
use tfleet_types::{Digest, Principal, Problem, TeamName, Timestamp};

use crate::identity::tokens::Claims;
use crate::jobs::new_job::request_key;
use crate::storage::db::{Core, Record, Tx, committed_unless_raced};
use crate::storage::records::timed;
use crate::{Result, Storage};

pub(crate) const EXPIRING_KEYS: &str = "expiring#idempotency";
/// Longer than a session, so no form outlives the record of its use.
const MEMORY: Duration = Duration::from_secs(24 * 3600);

/// An idempotency key that has been used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct UsedKey {
    team: TeamName,
    key: Digest,
    salt: String,
    pub(crate) expires_at: Timestamp,
}

impl Record for UsedKey {
    type Owner = Core;
    type Id = (TeamName, Digest);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.key.clone())
    }

    fn key((team, key): &Self::Id) -> Key {
        Key::new(format!("idempotency#{team}#{key}"), "key")
    }

    fn indexes(&self) -> Vec<Key> {
        vec![timed(EXPIRING_KEYS, self.expires_at, &self.team, self.key.as_str())]
    }
}

/// The id and secret for a new token or runner key. A repeated request gets the same ones.
pub(crate) struct NewCredential {
    pub(crate) id: Digest,
    pub(crate) secret: Digest,
    pub(crate) is_repeat: bool,
}

/// The input that a secret is derived from. Only the salt is stored, so the store reveals no
/// secret.
#[derive(Serialize, Deserialize)]
struct SecretSource {
    salt: String,
    key: String,
}

impl Claims for SecretSource {
    const KIND: &'static str = "tfleet-seed";
}

pub(crate) fn already_revoked_error(what: &str) -> Problem {
    Problem::conflict(format!("this request already created {what}, which has since been revoked"))
        .hint("make a new one, from a fresh form or with a new idempotency key")
}

impl Storage {
    /// Returns the record for `key`, and whether it was already stored. A key is scoped to one
    /// caller and one request.
    async fn used_key(
        &self,
        caller: &Principal,
        request: &str,
        key: &str,
    ) -> Result<(UsedKey, bool)> {
        let (team, key) =
            (caller.team.clone(), request_key(&format!("{}\0{request}", caller.name), key)?);
        Ok(match self.db.get::<UsedKey>(&(team.clone(), key.clone())).await? {
            Some(stored) => (stored.record, true),
            None => {
                (UsedKey { team, key, salt: self.nonce(), expires_at: self.now() + MEMORY }, false)
            }
        })
    }

    /// Derives a credential from `key`, and records the key in `tx` if this is its first use.
    /// Without a key, the credential is random.
    pub(crate) async fn seed(
        &self,
        caller: &Principal,
        request: &str,
        key: Option<&str>,
        tx: &mut Tx,
    ) -> Result<NewCredential> {
        let Some(key) = key else {
            let [id, secret] = [(); 2].map(|()| Digest::of(self.nonce()));
            return Ok(NewCredential { id, secret, is_repeat: false });
        };
        let (used, is_repeat) = self.used_key(caller, request, key).await?;
        if !is_repeat {
            tx.create(&used)?;
        }
        let id = Digest::of(&used.salt);
        let source = SecretSource { salt: used.salt, key: key.to_owned() };
        Ok(NewCredential {
            id,
            secret: self.vault().sign_as_of(used.expires_at - MEMORY, &source).await?.digest(),
            is_repeat,
        })
    }

    /// Whether [`Self::remember_request`] was already called with this request and key.
    pub async fn is_repeat(&self, caller: &Principal, request: &str, key: &str) -> Result<bool> {
        Ok(self.used_key(caller, request, key).await?.1)
    }

    /// Records that a request succeeded, so that a late duplicate cannot undo later changes.
    pub async fn remember_request(
        &self,
        caller: &Principal,
        request: &str,
        key: &str,
    ) -> Result<()> {
        let (used, _) = self.used_key(caller, request, key).await?;
        committed_unless_raced(self.db.change(None, Some(&used)).await).map(drop)
    }
}
