//! Bundles, the uploaded archives of source files, and how long each is kept.

use std::time::Duration;
use tfleet_api_types::BlobUrl;

use tfleet_decisions::MAX_ATTEMPTS;
use tfleet_types::{Digest, TeamName, limits, millis};

use crate::storage::blob_keys;
use crate::storage::records::Bundle;
use crate::{Result, Storage};

/// A bundle is kept this much longer than needed, so that most uses need no write to extend it.
const BUNDLE_SLACK: Duration = Duration::from_secs(24 * 3600);

impl Storage {
    pub async fn has_bundle(&self, team: &TeamName, digest: &Digest) -> Result<bool> {
        self.has_blob(&blob_keys::bundle(team, digest)?).await
    }

    /// Returns `None` if the bundle was deleted. Fails if it is larger than `limit` bytes.
    pub async fn read_bundle(
        &self,
        team: &TeamName,
        digest: &Digest,
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let key = blob_keys::bundle(team, digest)?;
        let Some(size) = self.ports.blobs.size(&key).await? else { return Ok(None) };
        limits::check("the bundle", size, limit)?;
        Ok(self.read_blob(&key).await?)
    }

    pub async fn put_bundle(&self, team: &TeamName, bytes: Vec<u8>) -> Result<Digest> {
        limits::check("the packed bundle", bytes.len() as u64, limits::BUNDLE_BYTES)?;
        let digest = Digest::of(&bytes);
        self.keep_bundle(team, &digest).await?;
        self.ports.blobs.put(&blob_keys::bundle(team, &digest)?, bytes.into()).await?;
        Ok(digest)
    }

    pub async fn bundle_url(&self, team: &TeamName, digest: &Digest) -> Result<BlobUrl> {
        Ok(self.ports.blobs.download_url(&blob_keys::bundle(team, digest)?).await?)
    }

    pub async fn keep_bundle_forever(&self, team: &TeamName, digest: &Digest) -> Result<()> {
        self.keep_bundle_for(Duration::from_secs(1000 * 365 * 24 * 3600), team, digest).await
    }

    pub(crate) async fn keep_bundle(&self, team: &TeamName, digest: &Digest) -> Result<()> {
        let jobs = &self.config().jobs;
        let timeouts = self.config().pools.iter().map(|pool| pool.timeout(jobs));
        let longest_life = jobs
            .queue_timeout
            .saturating_add(timeouts.max().unwrap_or(jobs.timeout))
            .saturating_mul(MAX_ATTEMPTS);
        self.keep_bundle_for(longest_life, team, digest).await
    }

    pub async fn keep_bundle_for(
        &self,
        time: Duration,
        team: &TeamName,
        digest: &Digest,
    ) -> Result<()> {
        let needed_until = self.now() + time;
        let retention_ms = (time == self.config().jobs.retention).then(|| millis(time));
        let extend = |bundle: &mut Option<Bundle>| {
            if bundle.as_ref().is_none_or(|bundle| bundle.expires_at < needed_until) {
                let expires_at = needed_until + BUNDLE_SLACK;
                let retention_ms = retention_ms.or(bundle.as_ref().and_then(|it| it.retention_ms));
                *bundle = Some(Bundle {
                    team: team.clone(),
                    digest: digest.clone(),
                    expires_at,
                    retention_ms,
                });
            }
            Ok(())
        };
        self.db.edit(&(team.clone(), digest.clone()), extend).await
    }
}
