//! Finds a repository's roots, and which of them a change affects.
//!
//! Missing a root is worse than an extra plan, so a root counts as affected when in doubt.

mod change;
mod dir;
mod effect;
mod git;
mod history;
mod manifest;
mod order;
mod pattern;
mod reach;
mod removal;
mod repository_config;
mod root_scan;
mod snapshot;
mod stack;
mod states;
mod terragrunt;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use tfleet_types::CustomStep;

use serde::Serialize;
use tfleet_sources::CommitRange;
use tfleet_types::{CliWorkspace, Discovery, EngineKind, FoundRoot, Problem, RelativePath, Result};

use crate::effect::{Diff, Effect};
use crate::git::Repository;
pub use crate::history::fetch_and_discover;
use crate::manifest::MAX_AFTER;
pub use crate::repository_config::RepositoryConfig;
use crate::snapshot::Snapshot;
use crate::tree::Tree;

/// The most changed files that [`discover`] lists for each affected root.
const FILES_NAMED: usize = 3;

/// The output of `tfleet affected --json`. Paths are relative to the top of the repository.
#[derive(Debug, Serialize)]
pub struct Affected {
    /// In apply order: a root comes after its `after_names` and after every lower group.
    pub roots: Vec<AffectedRoot>,
    /// The names of roots whose configuration was deleted. Their resources still exist.
    pub removed: Vec<String>,
    pub warnings: Vec<String>,
}

/// See [`FoundRoot`] for the fields that are not described here.
#[derive(Debug, Serialize)]
pub struct AffectedRoot {
    pub name: String,
    pub dir: String,
    /// All the changed files that the root reads or might read.
    pub because: BTreeSet<String>,
    /// The directories of the roots in `after_names`, except this root's own.
    pub after: BTreeSet<String>,
    pub after_names: Vec<String>,
    pub workspace: CliWorkspace,
    pub var_files: Vec<RelativePath>,
    pub backend_files: Vec<RelativePath>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub backend_config: BTreeMap<String, String>,
    pub engine: Option<EngineKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine_version: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<CustomStep>,
    pub tags: Vec<String>,
    pub manual: bool,
    pub group: i32,
    pub refusal: Option<String>,
}

/// Finds the roots of the working tree at `top`. Without a `change` every root is affected.
///
/// A range with a commit that the repository lacks affects every root.
pub async fn discover(
    top: &Path,
    change: Option<&CommitRange>,
    moved: Option<&CommitRange>,
) -> Result<Discovery> {
    find(&Repository::around(top).await?, change, moved, FILES_NAMED).await
}

/// Compares the working tree that contains `dir` with the merge base of `HEAD` and `base`.
pub async fn affected(dir: &Path, base: &str) -> Result<Affected> {
    let repository = Repository::around(dir).await?;
    let from = repository.merge_base(base).await?.parse();
    let from =
        from.map_err(|error| Problem::failed(format!("`git merge-base` failed: {error}")))?;
    let Discovery { mut roots, removed, warnings, .. } =
        find(&repository, Some(&CommitRange { from, to: None }), None, usize::MAX).await?;

    roots.retain(|root| !root.because.is_empty());
    let dirs: BTreeMap<_, _> =
        roots.iter().map(|it| (it.name.clone(), it.dir.to_string())).collect();
    let describe = |root: FoundRoot| {
        let dir = root.dir.to_string();
        let after = root.after.iter().filter_map(|name| dirs.get(name)).filter(|it| **it != dir);
        AffectedRoot {
            after: after.cloned().collect(),
            dir,
            name: root.name,
            because: root.because.into_iter().collect(),
            after_names: root.after,
            workspace: root.cli_workspace,
            var_files: root.var_files,
            backend_files: root.backend_files,
            backend_config: root.backend_settings,
            engine: root.engine,
            engine_version: root.engine_version,
            steps: root.steps,
            tags: root.tags,
            manual: root.manual,
            group: root.group,
            refusal: root.refusal,
        }
    };
    Ok(Affected { roots: roots.into_iter().map(describe).collect(), removed, warnings })
}

async fn find(
    repository: &Repository,
    change: Option<&CommitRange>,
    moved: Option<&CommitRange>,
    files_named: usize,
) -> Result<Discovery> {
    let tree = Tree::on_disk(repository.top(), repository.files().await?);
    let change = match change {
        Some(span) => Diff::of(span, repository, &tree).await?,
        None => None,
    };
    let moved = match moved {
        Some(span) => Some(Diff::of(span, repository, &tree).await?),
        None => None,
    };
    // Parsing can take seconds, which would delay a job's heartbeats on an async thread.
    let work = move || {
        let now = Snapshot::of(tree)?;
        let moved = moved.map(|diff| Effect::of(diff.as_ref(), &now, 1));
        Ok(discovery(&now, Effect::of(change.as_ref(), &now, files_named), moved.as_ref()))
    };
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Problem::failed(format!("could not find the roots: {error}")))?
}

fn discovery(now: &Snapshot, mut effect: Effect, moved: Option<&Effect>) -> Discovery {
    let roots = &now.layout.roots;
    let affected: Vec<_> = effect.because.iter().map(|files| !files.is_empty()).collect();
    let order = order::in_order(now, &affected);
    let found = |(place, after): (usize, Vec<usize>)| {
        let mut found = FoundRoot {
            after: after.iter().take(MAX_AFTER).map(|&it| roots[it].name.clone()).collect(),
            because: std::mem::take(&mut effect.because[place]),
            moved: moved.is_some_and(|moved| !moved.because[place].is_empty()),
            ..roots[place].found()
        };
        found.stage = now.layout.waiting_groups.range(..=found.group).count() as u32;
        if after.len() > MAX_AFTER {
            let cause = format!(
                "the root must wait for more than {MAX_AFTER} affected roots; order them with `group` instead"
            );
            found.refusal.get_or_insert(cause);
        }
        found
    };
    let found = order.roots.into_iter().map(found).collect();
    let warnings = [effect.warnings, order.warnings, now.layout.warnings.clone()].concat();
    Discovery {
        roots: found,
        removed: effect.removed,
        removed_roots: effect.removed_roots,
        warnings,
        automerge: now.layout.automerge,
    }
}
