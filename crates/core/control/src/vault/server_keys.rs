//! The keys that the fleet generates for itself. The store keeps their fingerprints, so a missing
//! or different key is an error instead of being silently replaced.

use serde::{Deserialize, Serialize};
use tfleet_ports::{Key, Query, SecretError, Secrets};
use tfleet_types::{AuditAction, Digest, Principal, Problem, Secret, SecretName, Token, TokenId};

use crate::identity::tokens::{Signer, random_text};
use crate::storage::db::{Core, Record};
use crate::vault::cipher::Cipher;
use crate::{AuditEvent, Error, Result, Vault};

pub(crate) const PARTITION: &str = "fingerprints";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyFingerprint {
    name: SecretName,
    fingerprint: Digest,
}

impl Record for KeyFingerprint {
    type Owner = Core;
    type Id = SecretName;

    fn id(&self) -> SecretName {
        self.name.clone()
    }

    fn key(name: &SecretName) -> Key {
        Key::new(PARTITION, name.as_str())
    }
}

impl KeyFingerprint {
    fn of(name: &SecretName, key: &Secret) -> Self {
        // Add a prefix, because the key's plain hash is the actual signing and encryption key.
        let fingerprint = Digest::of(format!("key fingerprint\0{}", key.expose()));
        Self { name: name.clone(), fingerprint }
    }

    /// Reads the key from `secrets`. Fails if it is missing or does not match this fingerprint.
    pub async fn read_from(&self, secrets: &dyn Secrets) -> Result<Secret> {
        match read_key(secrets, &self.name).await? {
            Some(key) if Self::of(&self.name, &key) == *self => Ok(key),
            Some(_) => Err(refusal(&self.name, "is not the key that this data was stored with")),
            None => Err(missing(&self.name)),
        }
    }
}

/// An empty secret counts as a missing key.
async fn read_key(secrets: &dyn Secrets, name: &SecretName) -> Result<Option<Secret>> {
    match secrets.get(name).await {
        Err(SecretError::Size(_)) => Ok(None),
        found => Ok(found?),
    }
}

fn missing(name: &SecretName) -> Error {
    refusal(name, "is missing or empty, and this data was stored with it")
}

fn refusal(name: &SecretName, fault: &str) -> Error {
    let problem = Problem::failed(format!("the secret `{name}` {fault}")).hint(format!(
        "put the key back, from a backup's secrets/{name}. If it is lost, `tfleet reset-key {name}` \
         goes on without it (on AWS, see docs/guides/recovery.md), and {}",
        consequence_of_losing_key(name)
    ));
    problem.into()
}

/// Describes, for the user, what is lost when the key `name` is replaced.
pub fn consequence_of_losing_key(name: &SecretName) -> &'static str {
    if *name == SecretName::variables_key() {
        "every stored secret and template's variable must be set again"
    } else if *name == SecretName::server_key() {
        "running jobs can no longer report"
    } else {
        "the download links of the last 15 minutes stop working"
    }
}

impl Vault {
    /// Reads the key on first use, so that a function that signs nothing needs no access to it.
    pub(crate) async fn signer(&self) -> Result<&Signer> {
        let read = async || Ok(Signer::new(&self.own_key(&SecretName::server_key()).await?));
        self.signer.get_or_try_init(read).await
    }

    pub(crate) async fn cipher(&self) -> Result<&Cipher> {
        let read = async || Ok(Cipher::new(&self.own_key(&SecretName::variables_key()).await?));
        self.cipher.get_or_try_init(read).await
    }

    /// Creates the token-signing key and the encryption key, unless they have existed before.
    pub async fn ensure_server_keys(&self) -> Result<()> {
        self.ensure_key(&SecretName::server_key()).await?;
        self.ensure_key(&SecretName::variables_key()).await.map(drop)
    }

    /// Creates a key unless it has existed before, and records its fingerprint.
    pub async fn ensure_key(&self, name: &SecretName) -> Result<Secret> {
        let key = self.own_key(name).await?;
        let record = |known: &mut Option<KeyFingerprint>| {
            known.get_or_insert_with(|| KeyFingerprint::of(name, &key));
            Ok(())
        };
        self.db.edit(name, record).await?;
        Ok(key)
    }

    async fn own_key(&self, name: &SecretName) -> Result<Secret> {
        let secrets = &*self.ports.secrets;
        if let Some(known) = self.db.get::<KeyFingerprint>(name).await? {
            return known.read_from(secrets).await;
        }
        if let Some(key) = read_key(secrets, name).await? {
            return Ok(key);
        }
        if self.has_used_key(name).await? {
            // Another process may have made the key, and used it, since we looked.
            return read_key(secrets, name).await?.ok_or_else(|| missing(name));
        }
        self.make_key(name).await
    }

    async fn make_key(&self, name: &SecretName) -> Result<Secret> {
        let fresh = random_text(&*self.ports.entropy).into();
        Ok(self.ports.secrets.get_or_create(name, fresh).await?)
    }

    /// Infers whether a key was ever used, for data in storage format 1, which has no fingerprints.
    async fn has_used_key(&self, name: &SecretName) -> Result<bool> {
        // Every fleet creates its keys before the admin token, so the token shows that they
        // existed.
        let admin = (Principal::admin().team, TokenId::admin());
        let has_started = self.db.get::<Token>(&admin).await?.is_some();
        if !has_started || *name != SecretName::variables_key() {
            return Ok(has_started);
        }
        // The oldest data has no variables key, so the key counts as used only if there are records
        // that may be encrypted.
        for team in self.identity().teams().await? {
            for kind in ["variables", "templates"] {
                let any = Query::new(format!("{kind}#{team}"), 1);
                if !self.ports.store.list(&any).await?.is_empty() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Abandons a lost key in favour of the one now stored, or a new one. Returns `false` if the
    /// key was not lost. No API route calls this: it needs direct access to the fleet's secrets.
    pub async fn reset_key(&self, name: &SecretName) -> Result<bool> {
        if ![SecretName::variables_key(), SecretName::server_key(), SecretName::blob_url_key()]
            .contains(name)
        {
            let problem = Problem::invalid(format!("`{name}` is not one of the fleet's keys"));
            return Err(problem.hint("they are variables-key, server-key and blob-url-key").into());
        }
        match self.ensure_key(name).await {
            Err(Error::Refused(_)) => {}
            other => return other.map(|_| false),
        }
        if read_key(&*self.ports.secrets, name).await?.is_none() {
            self.ports.secrets.delete(name).await?;
        }
        let fingerprint = KeyFingerprint::of(name, &self.make_key(name).await?);
        self.db
            .edit(name, |known: &mut Option<KeyFingerprint>| Ok(known.replace(fingerprint.clone())))
            .await?;
        let act = AuditEvent::new(AuditAction::ChangedAccess, format!("gave up the lost {name}"));
        self.audit_log().audit(&Principal::admin(), act).await?;
        Ok(true)
    }
}
