//! Shares providers' schemas with new runners, through the team's cache.
//!
//! A schema decides what a plan shows and what it hides, so no job may choose another's. An archive
//! is filled before the root's code runs, and is found only by jobs that pin all the same providers.

use std::io;

use futures_util::future::try_join_all;
use tfleet_sources::{pack_directory, unpack};
use tfleet_types::{CacheLabel, CacheQuery, Digest};
use tokio::process::Command;

use crate::provider::Provider;
use crate::{InstalledProviders, KeyValueCache, ToolSources};

/// Brings the schemas that `engine` will ask for to this runner. If the team's cache lacks them,
/// adds them if `may_add`.
pub async fn share_schemas(
    engine: &Command,
    installed: &InstalledProviders,
    tools: &ToolSources,
    may_add: bool,
) -> io::Result<()> {
    let Some(memo) = tools.memo() else { return Ok(()) };
    let providers = |memo: &KeyValueCache| -> Vec<_> {
        installed.programs.iter().map(|it| Provider::new(engine, it, memo.clone())).collect()
    };
    let wanted = providers(&memo);
    if wanted.iter().all(Provider::is_cached) {
        return Ok(());
    }
    let keys: Vec<_> = wanted.iter().map(|it| it.key.as_str()).collect();
    let label = CacheLabel::Schemas { providers: Digest::of(keys.join("\n")) };
    std::fs::create_dir_all(&tools.cache)?;
    let dir = tempfile::tempdir_in(&tools.cache)?;
    let (entries, archive) = (dir.path().join("entries"), dir.path().join("schemas.tar.zst"));
    let query = CacheQuery { label: label.clone(), digests: None };
    if tools.shared.fetch(query, &archive).await.is_some() {
        unpack(&archive, &entries).map_err(io::Error::other)?;
    } else if may_add {
        let providers = providers(&KeyValueCache::new(entries.clone()));
        try_join_all(providers.into_iter().map(|it| it.cache_schemas(dir.path()))).await?;
        pack_directory(&entries, |_| true, &archive).map_err(io::Error::other)?;
        tools.shared.keep(label, &archive).await;
    }
    memo.take_entries_of(&entries)
}
