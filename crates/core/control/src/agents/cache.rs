//! Each team's cache of engines, providers, schemas and modules.
//!
//! Blobs are keyed by hash, so no job can alter what another job requests by hash. Modules have no
//! known hash to verify, so they are shared only within one workspace and pool, and schemas
//! within one pool.

use std::collections::BTreeSet;
use std::time::Duration;

use tfleet_api_types::{CacheAnswer, CacheUpload, Download, UploadAnswer};
use tfleet_ports::{Key, Query};
use tfleet_types::{
    Cache, CacheEntry, CacheLabel, CacheQuery, Digest, Job, ProviderName, TeamName, limits,
};

use crate::identity::tokens::JobAccess;
use crate::storage::blob_keys;
use crate::storage::db::{Core, Record, committed_unless_raced};
use crate::storage::records::partition;
use crate::{Agents, Result};

/// An entry's last-use time is updated at most this often, so most cache hits need no write.
const USE_SLACK: Duration = Duration::from_secs(3600);

impl Record for Cache {
    type Owner = Core;
    type Id = TeamName;

    fn id(&self) -> TeamName {
        self.team.clone()
    }

    fn key(team: &TeamName) -> Key {
        Key::new(partition::CACHES, team.as_str())
    }
}

fn scoped(label: &CacheLabel, job: &Job) -> Digest {
    // Each one-shot command has a pool of its own.
    let pool = if job.pool.is_private() { "" } else { job.pool.as_str() };
    Digest::of(match label {
        CacheLabel::Package { name } => format!("package {name}"),
        CacheLabel::Modules { calls } => {
            format!("modules {pool} {} {calls}", job.workspace_key().id)
        }
        CacheLabel::Schemas { providers } => format!("schemas {pool} {providers}"),
        CacheLabel::Throttled => format!("throttled {}", job.workspace_key().id),
    })
}

impl Agents {
    pub async fn cache_download(
        &self,
        access: &JobAccess,
        wanted: &CacheQuery,
    ) -> Result<CacheAnswer> {
        let job = self.jobs().job(&access.job).await?;
        job.check_lease(access.epoch)?;
        let (label, digests) = (scoped(&wanted.label, &job), wanted.digests.as_deref());
        let cache = self.db.get::<Cache>(&job.team).await?;
        let Some(entry) = cache.and_then(|cache| cache.find(&label, digests).cloned()) else {
            return Ok(CacheAnswer { download: None });
        };
        let key = blob_keys::cached(&job.team, &entry.digest)?;
        if self.ports.blobs.size(&key).await?.is_none() {
            return Ok(CacheAnswer { download: None });
        }
        if let Some(unpacker) = &self.ports.unpacker
            && wanted.label.is_public_provider()
            && self
                .config()
                .pool(&job.pool)
                .is_some_and(|it| it.provider == ProviderName::sandbox())
        {
            unpacker.unpack(&key, &entry.digest).await;
        }
        if self.now().since(entry.used_at) >= USE_SLACK {
            self.note_use(&job.team, CacheEntry { used_at: self.now(), ..entry.clone() }).await?;
        }
        let from = self.ports.blobs.download_url(&key).await?;
        Ok(CacheAnswer { download: Some(Download { from, digest: entry.digest }) })
    }

    pub async fn cache_upload(
        &self,
        access: &JobAccess,
        CacheUpload { label, content }: &CacheUpload,
    ) -> Result<UploadAnswer> {
        let job = self.jobs().job(&access.job).await?;
        job.check_lease(access.epoch)?;
        limits::check("an archive for the cache", content.size, limits::CACHED_ARCHIVE_BYTES)?;
        // On a reused runner, an earlier job may have changed where modules come from, or what
        // a provider says.
        if matches!(label, CacheLabel::Modules { .. } | CacheLabel::Schemas { .. })
            && self.config().pool(&job.pool).is_none_or(|pool| pool.reuse)
        {
            return Ok(UploadAnswer { upload: None });
        }
        let entry = CacheEntry {
            digest: content.digest.clone(),
            size: content.size,
            label: scoped(label, &job),
            used_at: self.now(),
        };
        // Record the entry before the upload, since housekeeping deletes blobs that have no entry.
        self.note_use(&job.team, entry).await?;
        self.storage()
            .upload_url_if_missing(&blob_keys::cached(&job.team, &content.digest)?, content)
            .await
    }

    async fn note_use(&self, team: &TeamName, entry: CacheEntry) -> Result<()> {
        let put = |cache: &mut Option<Cache>| {
            cache.get_or_insert_with(|| Cache::new(team.clone())).put(entry.clone());
            Ok(())
        };
        self.db.edit(team, put).await
    }

    /// Deletes cached blobs that were evicted, or not used within `jobs.retention`.
    pub(crate) async fn trim_caches(&self) -> Result<()> {
        let blobs = self.ports.blobs.list(&blob_keys::all_cached()?).await?;
        let (cutoff, mut kept) = (self.now() - self.config().jobs.retention, BTreeSet::new());
        for before in self.db.list::<Cache>(&Query::new(partition::CACHES, usize::MAX)).await? {
            let mut cache = before.record.clone();
            cache.entries.retain(|entry| entry.used_at > cutoff);
            let after = Some(&cache).filter(|cache| !cache.entries.is_empty());
            let is_trimmed = committed_unless_raced(self.db.change(Some(&before), after).await)?;
            for entry in if is_trimmed { &cache.entries } else { &before.entries } {
                kept.insert(blob_keys::cached(&cache.team, &entry.digest)?);
            }
        }
        for key in blobs.iter().filter(|key| !kept.contains(key)) {
            self.ports.blobs.delete(key).await?;
        }
        Ok(())
    }
}
