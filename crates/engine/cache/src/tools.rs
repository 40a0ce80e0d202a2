//! Where a job's engine, providers and modules come from, and where they are kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tfleet_config::EngineMirrors;
use tfleet_types::{CacheLabel, CacheQuery, Digest, EngineKind, platform};

use crate::{DiskCache, Memo};

/// About ten versions of each.
const ENGINE_CACHE_BYTES: u64 = 1 << 30;
/// About five versions of the largest provider.
const PROVIDER_CACHE_BYTES: u64 = 4 << 30;

/// Archives that many runners share. It may lose any of them.
#[async_trait]
pub trait SharedCache: Send + Sync {
    /// Writes the archive to `to`, and returns its hash.
    async fn fetch(&self, wanted: CacheQuery, to: &Path) -> Option<Digest>;

    async fn keep(&self, label: CacheLabel, archive: &Path);
}

impl dyn SharedCache + '_ {
    /// A zip of `name` for this platform that has one of `digests`.
    pub async fn fetch_package(&self, name: &str, digests: &[Digest], to: &Path) -> Option<Digest> {
        let label = package(name);
        let found = self.fetch(CacheQuery { label, digests: Some(digests.to_vec()) }, to).await;
        found.filter(|digest| digests.contains(digest))
    }

    pub async fn keep_package(&self, name: &str, zip: &Path) {
        self.keep(package(name), zip).await;
    }
}

fn package(name: &str) -> CacheLabel {
    CacheLabel::Package { name: format!("{name} {}", platform()) }
}

#[derive(Clone)]
pub struct ToolSources {
    /// On the runner's own disk.
    pub cache: PathBuf,
    pub shared: Arc<dyn SharedCache>,
    pub mirrors: EngineMirrors,
    pub speed_ups: bool,
}

impl ToolSources {
    /// None when speed-ups are off.
    pub fn memo(&self) -> Option<Memo> {
        self.speed_ups.then(|| Memo::new(self.cache.join("memo")))
    }

    /// None when speed-ups are off.
    pub fn shared(&self) -> Option<&dyn SharedCache> {
        self.speed_ups.then_some(&*self.shared)
    }

    /// By version.
    pub fn engines(&self, kind: EngineKind) -> DiskCache {
        DiskCache::new(self.cache.join(kind.binary()), ENGINE_CACHE_BYTES)
    }

    /// By address, version and the hash of the zip that each came in.
    pub fn providers(&self) -> DiskCache {
        DiskCache::new(self.cache.join("providers"), PROVIDER_CACHE_BYTES)
    }
}
