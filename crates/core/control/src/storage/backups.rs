//! Backing up and restoring a whole fleet through its API, whatever it is stored in.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{
    BackupIndex, BackupOffer, BlobUrl, Download, FleetSecrets, FreezeRequest, FreezeScope,
    RawRecord, RestoredBlob, UploadAnswer,
};
use tfleet_ports::{BlobKey, Commit, Expect, Item, Key, MAX_WRITES, Query, Version, Write};
use tfleet_types::{
    AuditAction, Digest, KeyKind, Principal, Problem, SecretName, TeamName, Token, TokenId,
    UploadId, limits,
};

use super::blob_keys;
use super::db::{Core, Record};
use super::records::partition;
use crate::vault::server_keys;
use crate::{AuditEvent, Result, Storage};

/// The kinds of blobs that a backup holds. Checkpoints are first, since a running apply soon deletes them.
const KINDS: [&str; 6] = ["checkpoints", "states", "inputs", "bundles", "artifacts", "logs"];

/// While this is there, no background function runs, since the records are incomplete.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Restoring;

impl Record for Restoring {
    type Owner = Core;
    type Id = ();

    fn id(&self) {}

    fn key((): &()) -> Key {
        Key::new("restoring", "it")
    }
}

fn key_of_blob(key: &str) -> Result<BlobKey, Problem> {
    let known = BlobKey::new(key)
        .ok()
        .filter(|_| key.split_once('/').is_some_and(|(kind, _)| KINDS.contains(&kind)));
    known.ok_or_else(|| Problem::invalid("that is no blob of a backup"))
}

/// Whether a record belongs to one deployment, and so is not restored into another.
fn stays(key: &Key) -> bool {
    *key == Token::key(&(TeamName::default(), TokenId::admin()))
        || *key == Restoring::key(&())
        || key.partition == server_keys::PARTITION
}

impl Storage {
    async fn secret_names(&self) -> Result<BTreeSet<SecretName>> {
        let config = self.config();
        let mut names = BTreeSet::from_iter(config.notifications.iter().map(|it| it.secret()));
        names.extend(config.repositories.iter().flat_map(|it| {
            it.forge().map(|forge| forge.secret).into_iter().chain([it.webhook_secret()])
        }));
        names.extend(config.oidc.iter().map(|_| SecretName::oidc_client_secret()));
        for kind in KeyKind::ALL {
            names.extend(
                self.vault().key_ring(kind).await?.versions.into_iter().map(|it| it.secret),
            );
        }
        Ok(names)
    }

    pub async fn begin_backup(&self, who: &Principal) -> Result<BackupOffer> {
        who.require_fleet_admin("back up the fleet")?;
        self.audit_log()
            .audit(who, AuditEvent::new(AuditAction::ReadState, "backed up the whole fleet"))
            .await?;
        let (mut secrets, mut left_out) = (FleetSecrets::default(), Vec::new());
        for name in self.secret_names().await? {
            match self.ports.secrets.get(&name).await {
                Err(_) if name.key_kind().is_none() => left_out.push(name),
                found => secrets.0.extend(found?.map(|secret| (name, secret))),
            }
        }
        // The key of blob URLs is this deployment's own.
        let of_urls = Key::new(server_keys::PARTITION, SecretName::blob_url_key().as_str());
        let raw =
            |Item { key: Key { partition, sort }, body, .. }| RawRecord { partition, sort, body };
        let records = self
            .ports
            .store
            .snapshot()
            .await?
            .into_iter()
            .filter(|it| it.key != of_urls)
            .map(raw)
            .collect();
        let mut index = BackupIndex { records, blobs: Vec::new() };
        for kind in KINDS {
            index.blobs.extend(
                self.ports.blobs.list(&BlobKey::new(kind)?).await?.iter().map(ToString::to_string),
            );
        }
        let (json, key) = (
            serde_json::to_vec(&index)?,
            blob_keys::upload(&who.team, &UploadId::generate(self.now(), self.random()))?,
        );
        let digest = Digest::of(&json);
        self.ports.blobs.put(&key, json.into()).await?;
        Ok(BackupOffer {
            index: Download { from: self.ports.blobs.download_url(&key).await?, digest },
            secrets,
            left_out,
        })
    }

    pub async fn backup_urls(&self, who: &Principal, keys: &[String]) -> Result<Vec<BlobUrl>> {
        who.require_fleet_admin("back up the fleet")?;
        limits::check_count("blobs", keys.len(), limits::PAGE_ITEMS)?;
        self.audit_log()
            .audit(
                who,
                AuditEvent::new(
                    AuditAction::ReadState,
                    format!("read {} files for a backup", keys.len()),
                ),
            )
            .await?;
        let mut urls = Vec::new();
        for key in keys {
            urls.push(self.ports.blobs.download_url(&key_of_blob(key)?).await?);
        }
        Ok(urls)
    }

    pub(crate) async fn is_restoring(&self) -> Result<bool> {
        Ok(self.db.get::<Restoring>(&()).await?.is_some())
    }

    async fn check_is_restoring(&self, who: &Principal) -> Result<()> {
        who.require_fleet_admin("restore the fleet")?;
        self.is_restoring()
            .await?
            .then_some(())
            .ok_or_else(|| Problem::conflict("no restore has begun").into())
    }

    async fn has_workspaces(&self) -> Result<bool> {
        for team in self.identity().teams().await? {
            if !self
                .ports
                .store
                .list(&Query::new(partition::workspaces(&team), 1))
                .await?
                .is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Freezes applies if the store is new and the blobs are not: each workspace would start from nothing.
    pub async fn freeze_if_records_are_lost(&self) -> Result<()> {
        let is_new =
            self.db.get::<Token>(&(TeamName::default(), TokenId::admin())).await?.is_none();
        if is_new && !self.ports.blobs.list(&BlobKey::new("states")?).await?.is_empty() {
            let reason = "the database was empty, but the bucket has states; run `tfleet restore FILE --server`".to_owned();
            tracing::error!("applies are frozen: {reason}");
            let scope = FreezeScope { all_teams: true, ..FreezeScope::default() };
            self.jobs().freeze(&Principal::admin(), &FreezeRequest { scope, reason }).await?;
        }
        Ok(())
    }

    /// Takes the backup's secrets, and returns those that it could not store. A restore that was cut
    /// off may begin again.
    pub async fn begin_restore(
        &self,
        who: &Principal,
        FleetSecrets(secrets): &FleetSecrets,
    ) -> Result<Vec<SecretName>> {
        who.require_fleet_admin("restore the fleet")?;
        if !secrets.keys().any(|it| it.key_kind() == Some(KeyKind::Variables)) {
            return Err(Problem::invalid("the backup lacks the fleet's keys").into());
        }
        if !self.is_restoring().await? {
            if self.has_workspaces().await? || self.vault().has_variables().await? {
                return Err(Problem::conflict("the server has workspaces or variables already")
                    .hint("restore into a new fleet")
                    .into());
            }
            self.db.change(None, Some(&Restoring)).await?;
        }
        self.audit_log()
            .audit(who, AuditEvent::new(AuditAction::ChangedState, "began to restore a backup"))
            .await?;
        let mut left_out = Vec::new();
        for (name, secret) in
            secrets.iter().filter(|(name, _)| !name.is_reserved() || name.key_kind().is_some())
        {
            match self.vault().replace_secret(name, secret).await {
                Err(_) if name.key_kind().is_none() => left_out.push(name.clone()),
                replaced => replaced?,
            }
        }
        self.vault().forget_key_rings().await.map(|()| left_out)
    }

    pub async fn restore_blob(
        &self,
        who: &Principal,
        RestoredBlob { key, content }: &RestoredBlob,
    ) -> Result<UploadAnswer> {
        self.check_is_restoring(who).await?;
        // A local backup also has uploads and salvage, which nothing needs.
        let Ok(key) = key_of_blob(key) else { return Ok(UploadAnswer { upload: None }) };
        let is_there = self.ports.blobs.size(&key).await? == Some(content.size);
        Ok(UploadAnswer {
            upload: if is_there {
                None
            } else {
                Some(self.ports.blobs.upload_url(&key, content).await?)
            },
        })
    }

    pub async fn restore_records(&self, who: &Principal, records: Vec<RawRecord>) -> Result<()> {
        self.check_is_restoring(who).await?;
        limits::check_count("records", records.len(), MAX_WRITES)?;
        let mut writes = Vec::new();
        for RawRecord { partition, sort, body } in records {
            let key = Key { partition, sort };
            if !stays(&key) {
                let expect = self
                    .ports
                    .store
                    .get(&key)
                    .await?
                    .map_or(Expect::Absent, |it| Expect::Version(it.version));
                writes.push(Write { key, expect, body: Some(body) });
            }
        }
        if !writes.is_empty() {
            self.ports
                .store
                .commit(&Commit { id: Version(self.ports.entropy.draw()), writes })
                .await?;
        }
        Ok(())
    }

    pub async fn finish_restore(&self, who: &Principal) -> Result<()> {
        who.require_fleet_admin("restore the fleet")?;
        let Some(mark) = self.db.get::<Restoring>(&()).await? else { return Ok(()) };
        self.vault().mark_keys_as_replaced().await?;
        self.db.change(Some(&mark), None).await
    }
}
