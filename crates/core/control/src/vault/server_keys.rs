//! The keys that the fleet generates for itself. The store keeps their fingerprints, so a missing
//! or different key is an error instead of being silently replaced.

use aws_lc_rs::encoding::AsDer;
use base64::Engine;
use serde::{Deserialize, Serialize};
use tfleet_ports::{Key, Query, SecretError, Secrets};
use tfleet_types::KeyKind;
use tfleet_types::{AuditAction, Digest, Principal, Problem, Secret, SecretName, Token, TokenId};

use crate::identity::tokens::random_text;
use crate::storage::db::{Core, Record};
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

/// In PKCS #8 and base64.
fn new_rsa_key() -> Result<Secret, aws_lc_rs::error::Unspecified> {
    let key = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048)?;
    Ok(base64::engine::general_purpose::STANDARD.encode(key.as_der()?.as_ref()).into())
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
    match name.key_kind() {
        Some(KeyKind::Variables) => "every stored secret and template's variable must be set again",
        Some(KeyKind::Signing) => "running jobs can no longer report",
        Some(KeyKind::Identity) => "clouds must fetch the new public key",
        None => "the download links of the last 15 minutes stop working",
    }
}

impl Vault {
    /// Creates the token-signing key and the encryption key, unless they have existed before.
    pub async fn ensure_server_keys(&self) -> Result<()> {
        for kind in [KeyKind::Signing, KeyKind::Variables] {
            for version in self.key_ring(kind).await?.versions {
                self.ensure_key(&version.secret).await?;
            }
        }
        Ok(())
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

    pub(crate) async fn replace_secret(&self, name: &SecretName, secret: &Secret) -> Result<()> {
        self.ports.secrets.delete(name).await?;
        if self.ports.secrets.get_or_create(name, secret.clone()).await? != *secret {
            return Err(Problem::conflict(format!(
                "the server's file `{name}` holds another secret than the backup"
            ))
            .into());
        }
        let record = |known: &mut Option<KeyFingerprint>| {
            *known = name.key_kind().map(|_| KeyFingerprint::of(name, secret));
            Ok(())
        };
        self.db.edit(name, record).await
    }

    async fn make_key(&self, name: &SecretName) -> Result<Secret> {
        let fresh = match name.key_kind() {
            Some(KeyKind::Identity) => new_rsa_key()
                .map_err(|_| Error::Internal("could not generate an RSA key".into()))?,
            _ => random_text(&*self.ports.entropy).into(),
        };
        Ok(self.ports.secrets.get_or_create(name, fresh).await?)
    }

    /// Infers whether a key was ever used, for data in storage format 1, which has no fingerprints.
    async fn has_used_key(&self, name: &SecretName) -> Result<bool> {
        if ![SecretName::server_key(), SecretName::variables_key(), SecretName::blob_url_key()]
            .contains(name)
        {
            return Ok(false);
        }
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
        let is_known = self.db.get::<KeyFingerprint>(name).await?.is_some();
        let is_in_use = match name.key_kind() {
            Some(kind) => self.key_ring(kind).await?.versions.iter().any(|it| it.secret == *name),
            None => *name == SecretName::blob_url_key(),
        };
        if !is_known && !is_in_use {
            let problem = Problem::invalid(format!("`{name}` is not one of the fleet's keys"));
            return Err(problem.hint("they are variables-key, server-key, identity-key and blob-url-key; the error about a lost key names it").into());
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
