//! The index of a team's download cache, which saves runners from repeating downloads.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, TeamName, Timestamp, limits};

/// The index of one team's download cache.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cache {
    pub team: TeamName,
    /// Most recently used first.
    pub entries: Vec<CacheEntry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CacheEntry {
    pub digest: Digest,
    pub size: u64,
    /// A hash of the archive's [`CacheLabel`] and of which jobs may use the archive.
    pub label: Digest,
    pub used_at: Timestamp,
}

impl Cache {
    pub fn new(team: TeamName) -> Self {
        Self { team, entries: Vec::new() }
    }

    /// The most recently used entry with `label`, and with one of `digests` if they are given.
    pub fn find(&self, label: &Digest, digests: Option<&[Digest]>) -> Option<&CacheEntry> {
        let mut labelled = self.entries.iter().filter(|entry| entry.label == *label);
        labelled.find(|entry| digests.is_none_or(|digests| digests.contains(&entry.digest)))
    }

    /// Puts `entry` first, and evicts the least recently used entries that no longer fit.
    pub fn put(&mut self, entry: CacheEntry) {
        self.entries.retain(|old| old.label != entry.label || old.digest != entry.digest);
        self.entries.insert(0, entry);
        self.entries.truncate(limits::CACHE_ENTRIES);
        let mut total = 0;
        self.entries.retain(|entry| {
            total += entry.size;
            total <= limits::CACHE_BYTES
        });
    }
}

/// What an archive in the team's cache is.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "archive", rename_all = "snake_case")]
pub enum CacheLabel {
    /// The zip of one version of an engine or a provider, for one platform.
    Package { name: String },
    /// The modules that `init` installed. `calls` is the hash of the root's module calls.
    Modules { calls: Digest },
    /// The schemas of a root's providers. `providers` is the hash of their pins and their environment.
    Schemas { providers: Digest },
    /// When a plan of the job's workspace was last throttled.
    Throttled,
}

impl CacheLabel {
    /// Whether this is a provider that anyone can download.
    pub fn is_public_provider(&self) -> bool {
        let registries = ["registry.terraform.io/", "registry.opentofu.org/"];
        matches!(self, Self::Package { name } if registries.iter().any(|it| name.starts_with(it)))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CacheQuery {
    pub label: CacheLabel,
    /// The acceptable hashes, if known. A lock file lists one per platform, without saying which.
    pub digests: Option<Vec<Digest>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(content: impl ToString, size: u64) -> CacheEntry {
        let (digest, used_at) = (Digest::of(content.to_string()), Timestamp::from_millis(0));
        CacheEntry { digest, size, label: Digest::of("label"), used_at }
    }

    #[test]
    fn entries_used_longest_ago_make_room() {
        let third = |content| entry(content, limits::CACHE_BYTES / 3);
        let mut cache = Cache::new(TeamName::default());
        ["a", "b", "c", "a", "d"].into_iter().for_each(|content| cache.put(third(content)));
        assert_eq!(cache.entries, ["d", "a", "c"].map(third));
    }

    #[test]
    fn full_cache_fits_in_one_record() {
        let mut cache = Cache::new(TeamName::default());
        (0..1000).for_each(|n| cache.put(entry(n, 10_000_000)));
        assert_eq!(cache.entries.len(), limits::CACHE_ENTRIES);
        assert!(serde_json::to_vec(&cache).unwrap().len() < 50_000);
    }
}
