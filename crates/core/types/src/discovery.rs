//! The input and result of a discover job, which finds the roots that a change affects.

use crate::CustomStep;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

use crate::{CliWorkspace, CommitHash, EngineKind, RelativePath, Revision};

/// What to compare a discover job's files with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub change: Change,
    /// The commit of the base branch that earlier plans were made with.
    pub earlier_base: Option<CommitHash>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    /// Every difference from this commit. If the commit is absent or gone, every root is affected.
    Since { commit: Option<CommitHash> },
    /// What a branch changed since it forked from `base`. The job's files include those changes.
    Merged { head: Revision, base: CommitHash },
}

/// The result of a discover job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Discovery {
    /// Every root, affected or not. An affected root comes after the roots that it depends on.
    pub roots: Vec<FoundRoot>,
    /// The names of roots whose configuration was deleted. Their resources still exist.
    pub removed: Vec<String>,
    /// Those of them that were not just moved, in the order in which to destroy them.
    pub removed_roots: Vec<FoundRoot>,
    /// Settings in the repository's own config that have no effect.
    pub warnings: Vec<String>,
    /// The repository's config asks that a pull request is merged once it is applied.
    pub automerge: bool,
}

/// A directory of configuration with one state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FoundRoot {
    /// The root's unique name. This is its directory, unless the directory has several states or
    /// the repository's config gives a name.
    pub name: String,
    pub dir: RelativePath,
    pub cli_workspace: CliWorkspace,
    /// Here and in `backend_files`, paths start at the top of the repository, and later files win.
    pub var_files: Vec<RelativePath>,
    pub backend_files: Vec<RelativePath>,
    /// The runner replaces a `$NAME` in a value from the job's environment.
    pub backend_settings: BTreeMap<String, String>,
    pub engine: Option<EngineKind>,
    pub engine_version: Option<String>,
    pub steps: Vec<CustomStep>,
    /// Labels for selecting the root. They do not choose a pool.
    pub tags: Vec<String>,
    /// The root is planned only on request.
    pub manual: bool,
    /// The root is applied after the affected roots of every lower group.
    pub group: i32,
    /// How many of the groups up to its own wait for an apply command of their own.
    pub stage: u32,
    /// The change deletes the root, so its plan is a destroy from the files before the change.
    pub is_removed: bool,
    /// Set only for a removed root, which may then have a state that tfleet has never seen.
    pub has_backend: bool,
    /// The affected roots that go first: this root reads their state, or is configured to follow
    /// them.
    pub after: Vec<String>,
    /// The first few changed files that affect the root. Empty if the root is not affected.
    pub because: Vec<String>,
    /// Whether commits added to the base branch since `earlier_base` affect the root.
    pub moved: bool,
    /// Why the root cannot be run. This fails its commit status.
    pub refusal: Option<String>,
}
