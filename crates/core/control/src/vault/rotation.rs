//! The versions of the fleet's keys. A new version is known everywhere before it is used, and an old one
//! is deleted only when nothing needs it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{KeyRingView, RotateRequest};
use tfleet_ports::Key;
use tfleet_types::{
    AuditAction, KeyKind, KeyVersion, Principal, Problem, Secret, SecretName, Timestamp, limits,
};

use crate::storage::db::{Core, Record, Tx};
use crate::vault::server_keys::KeyFingerprint;
use crate::{AuditEvent, Result, Vault};

/// How long a process goes without looking for new versions.
const CACHE_TIME: Duration = Duration::from_secs(5);
const LEAST_DELAY: Duration = CACHE_TIME.saturating_mul(2);
/// Clouds cache an issuer's keys.
const IDENTITY_DELAY: Duration = Duration::from_secs(24 * 3600);
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 24 * 3600);
/// Longer than any request that seals something.
const SEALING_TIME: Duration = Duration::from_secs(600);
const MOST_VERSIONS: usize = 5;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyRing {
    kind: KeyKind,
    /// Oldest first, and never empty.
    pub versions: Vec<KeyVersion>,
    /// The key of fingerprints, sealed. It outlasts a rotation, or every declaration would run again.
    pub(super) pepper: Option<String>,
    /// When a restore last gave the same names other keys.
    #[serde(default)]
    replaced_at: Option<Timestamp>,
}

impl Record for KeyRing {
    type Owner = Core;
    type Id = KeyKind;

    fn id(&self) -> KeyKind {
        self.kind
    }

    fn key(kind: &KeyKind) -> Key {
        Key::new("key-rings", kind.as_str())
    }
}

impl KeyRing {
    fn first(kind: KeyKind) -> Self {
        Self {
            kind,
            versions: vec![KeyVersion {
                secret: kind.first_secret(),
                active_at: Timestamp::from_millis(0),
            }],
            pepper: None,
            replaced_at: None,
        }
    }

    pub(crate) fn index_at(&self, time: Timestamp) -> usize {
        self.versions.iter().rposition(|it| it.active_at <= time).unwrap_or(0)
    }

    pub fn secret_at(&self, time: Timestamp) -> &SecretName {
        &self.versions[self.index_at(time)].secret
    }
}

impl Vault {
    pub async fn key_ring(&self, kind: KeyKind) -> Result<KeyRing> {
        let cached = self.key_rings.lock().get(&kind).cloned();
        match cached.filter(|(read_at, _)| {
            *read_at <= self.now() && self.now().since(*read_at) < CACHE_TIME
        }) {
            Some((_, ring)) => Ok(ring),
            None => self.read_key_ring(kind).await,
        }
    }

    async fn read_key_ring(&self, kind: KeyKind) -> Result<KeyRing> {
        let read_at = self.now();
        let ring = self
            .db
            .get::<KeyRing>(&kind)
            .await?
            .map_or_else(|| KeyRing::first(kind), |it| it.record);
        let last = self.key_rings.lock().insert(kind, (read_at, ring.clone()));
        if last.and_then(|(_, last)| last.replaced_at) != ring.replaced_at {
            self.keys.lock().clear();
        }
        Ok(ring)
    }

    pub(crate) async fn forget_key_rings(&self) -> Result<()> {
        for kind in KeyKind::ALL {
            self.db.edit(&kind, |ring: &mut Option<KeyRing>| Ok(ring.take())).await?;
        }
        Ok(())
    }

    /// Makes every process read the keys again.
    pub(crate) async fn mark_keys_as_replaced(&self) -> Result<()> {
        for kind in KeyKind::ALL {
            let mark = |ring: &mut Option<KeyRing>| {
                ring.get_or_insert_with(|| KeyRing::first(kind)).replaced_at = Some(self.now());
                Ok(())
            };
            self.db.edit(&kind, mark).await?;
            self.read_key_ring(kind).await?;
        }
        Ok(())
    }

    /// Reads a key on first use, so that a function that signs nothing needs no access to it.
    pub async fn key(&self, name: &SecretName) -> Result<Secret> {
        if let Some(key) = self.keys.lock().get(name) {
            return Ok(key.clone());
        }
        let key = self.ensure_key(name).await?;
        self.keys.lock().insert(name.clone(), key.clone());
        Ok(key)
    }

    async fn ring_view(&self, kind: KeyKind) -> Result<KeyRingView> {
        let ring = self.read_key_ring(kind).await?;
        Ok(KeyRingView { kind, active: ring.index_at(self.now()), versions: ring.versions })
    }

    pub async fn list_keys(&self, who: &Principal) -> Result<Vec<KeyRingView>> {
        who.require_fleet_admin("list the keys")?;
        futures_util::future::try_join_all(KeyKind::ALL.map(|kind| self.ring_view(kind))).await
    }

    /// While a new version waits to take over, a repeated request makes no other.
    pub async fn rotate_key(
        &self,
        who: &Principal,
        kind: KeyKind,
        request: &RotateRequest,
    ) -> Result<KeyRingView> {
        who.require_fleet_admin("rotate a key")?;
        let usual = if kind == KeyKind::Identity { IDENTITY_DELAY } else { LEAST_DELAY };
        let delay =
            request.after_ms.map_or(usual, Duration::from_millis).clamp(LEAST_DELAY, LONGEST_DELAY);
        let once = || async {
            let before = self.db.get::<KeyRing>(&kind).await?;
            let mut ring = before.as_deref().cloned().unwrap_or_else(|| KeyRing::first(kind));
            let pending = ring.versions.pop_if(|it| it.active_at > self.now());
            limits::check_count(
                "versions of a key; `tfleet key retire` deletes the old ones",
                ring.versions.len() + 1,
                MOST_VERSIONS,
            )?;
            let secret = pending.as_ref().map_or_else(
                || SecretName::key_version(kind, self.now(), self.random()),
                |it| it.secret.clone(),
            );
            self.key(ring.secret_at(self.now())).await?;
            let key = self.key(&secret).await?;
            if kind == KeyKind::Variables {
                ring.pepper = Some(self.cipher().await?.pepper_under(&key, &*self.ports.entropy)?);
            }
            let active_at =
                pending.iter().fold(self.now() + delay, |soonest, it| soonest.min(it.active_at));
            let detail = format!("rotated the {} key to {secret}, from {active_at}", kind.as_str());
            ring.versions.push(KeyVersion { secret, active_at });

            let mut tx = Tx::default();
            tx.change(before.as_ref(), Some(&ring))?;
            tx.create(
                &self
                    .audit_log()
                    .audit_entry(who, AuditEvent::new(AuditAction::ChangedAccess, detail)),
            )?;
            self.db.commit(tx).await
        };
        self.db.retrying(once).await?;
        self.ring_view(kind).await
    }

    /// Deletes the old versions now, as after a leak. The tokens that they signed stop working.
    pub async fn retire_key(&self, who: &Principal, kind: KeyKind) -> Result<KeyRingView> {
        who.require_fleet_admin("retire a key")?;
        let ring = self.read_key_ring(kind).await?;
        if let Some(pending) = ring.versions.last().filter(|it| it.active_at > self.now()) {
            return Err(Problem::conflict(format!(
                "the new {} key takes over only at {}",
                kind.as_str(),
                pending.active_at
            ))
            .hint(format!("`tfleet key rotate {} --after 10s` brings that forward", kind.as_str()))
            .into());
        }
        self.retire_before(who, &ring, ring.index_at(self.now())).await?;
        self.ring_view(kind).await
    }

    pub(crate) async fn retire_old_keys(&self) -> Result<()> {
        let config = self.config();
        for kind in KeyKind::ALL {
            let needed_for = match kind {
                KeyKind::Signing => {
                    config.longest_lease().saturating_add(config.jobs.queue_timeout)
                }
                KeyKind::Identity => {
                    config.longest_lease().saturating_add(config.identity.token_life)
                }
                KeyKind::Variables => SEALING_TIME,
            };
            let ring = self.read_key_ring(kind).await?;
            let oldest = ring.index_at(self.now() - needed_for);
            if oldest > 0
                && (kind != KeyKind::Signing
                    || self.end_runners_from_before(ring.versions[oldest].active_at).await?)
            {
                self.retire_before(
                    &Principal::new(Default::default(), "housekeeping", tfleet_types::Role::Admin),
                    &ring,
                    oldest,
                )
                .await?;
            }
        }
        Ok(())
    }

    /// A runner's token lasts as long as the runner. Returns whether no older runner is left.
    async fn end_runners_from_before(&self, time: Timestamp) -> Result<bool> {
        let mut old = self.fleet().runners_in_scope().await?;
        old.retain(|runner| runner.created_at < time);
        for runner in &old {
            self.fleet()
                .edit_runner(&runner.at, |it| it.end_if_idle("the key of its token was rotated"))
                .await?;
        }
        Ok(old.is_empty())
    }

    /// Deletes the versions before the one at `index`.
    async fn retire_before(&self, who: &Principal, ring: &KeyRing, index: usize) -> Result<()> {
        if ring.kind == KeyKind::Variables && index > 0 {
            self.reseal_variable_sets().await?;
            self.jobs().reseal_all_inputs().await?;
            for feature in &self.extensions.features {
                feature.reseal(self).await?;
            }
        }
        for KeyVersion { secret, .. } in &ring.versions[..index] {
            let drop_version = |stored: &mut Option<KeyRing>| {
                stored
                    .iter_mut()
                    .for_each(|it| it.versions.retain(|version| version.secret != *secret));
                Ok(())
            };
            self.db.edit(&ring.kind, drop_version).await?;
            self.db.edit(secret, |known: &mut Option<KeyFingerprint>| Ok(known.take())).await?;
            self.ports.secrets.delete(secret).await?;
            self.audit_log()
                .audit(
                    who,
                    AuditEvent::new(
                        AuditAction::ChangedAccess,
                        format!("deleted the old key {secret}"),
                    ),
                )
                .await?;
        }
        self.read_key_ring(ring.kind).await.map(drop)
    }
}
