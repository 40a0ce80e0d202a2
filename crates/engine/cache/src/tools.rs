//! Where a job's engine, providers and modules come from, and where they are cached.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tfleet_config::EngineMirrors;
use tfleet_types::{CacheLabel, CacheQuery, Digest, EngineKind, platform};

use crate::{DiskCache, KeyValueCache};

/// Room for about ten versions of each engine.
const ENGINE_CACHE_BYTES: u64 = 1 << 30;
/// Room for about five versions of the largest provider.
pub(crate) const PROVIDER_CACHE_BYTES: u64 = 4 << 30;

/// A cache of archives that many runners share. Any entry may be evicted.
#[async_trait]
pub trait SharedCache: Send + Sync {
    /// Writes the archive to `to`, and returns its hash.
    async fn fetch(&self, wanted: CacheQuery, to: &Path) -> Option<Digest>;

    /// The archive's hash, without a download.
    async fn find(&self, wanted: CacheQuery) -> Option<Digest>;

    async fn keep(&self, label: CacheLabel, archive: &Path);
}

impl dyn SharedCache + '_ {
    /// Fetches this platform's zip of `name`, if its hash is one of `digests`.
    pub async fn fetch_package(&self, name: &str, digests: &[Digest], to: &Path) -> Option<Digest> {
        let label = package(name);
        let found = self.fetch(CacheQuery { label, digests: Some(digests.to_vec()) }, to).await;
        found.filter(|digest| digests.contains(digest))
    }

    pub(crate) async fn find_package(&self, name: &str, digests: &[Digest]) -> Option<Digest> {
        self.find(CacheQuery { label: package(name), digests: Some(digests.to_vec()) }).await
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
    /// The cache directory on the runner's own disk.
    pub cache: PathBuf,
    pub shared: Arc<dyn SharedCache>,
    /// A read-only directory of providers that the server has unpacked.
    pub unpacked_providers: Option<PathBuf>,
    /// A hook or a workflow's step runs before init, and so may run the root's code.
    pub has_early_hooks: bool,
    pub mirrors: EngineMirrors,
    pub speed_ups: bool,
}

impl ToolSources {
    /// Returns `None` when speed-ups are off.
    pub fn memo(&self) -> Option<KeyValueCache> {
        self.speed_ups.then(|| KeyValueCache::new(self.cache.join("memo")))
    }

    /// Returns `None` when speed-ups are off.
    pub fn shared(&self) -> Option<&dyn SharedCache> {
        self.speed_ups.then_some(&*self.shared)
    }

    /// The cache of downloaded engines, keyed by version.
    pub fn engines(&self, kind: EngineKind) -> DiskCache {
        DiskCache::new(self.cache.join(kind.binary()), ENGINE_CACHE_BYTES)
    }

    /// The cache of unpacked providers, keyed by address, version and the zip's hash.
    pub fn providers(&self) -> DiskCache {
        DiskCache::new(self.cache.join("providers"), PROVIDER_CACHE_BYTES)
    }
}
