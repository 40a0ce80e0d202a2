//! What a discover job is asked, and what it finds.

use serde::{Deserialize, Serialize};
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
    /// All that differs from this commit. Without one, or if it is gone, every root is affected.
    Since { commit: Option<CommitHash> },
    /// What a branch changed after it left `base`. The job's files have that already.
    Merged { head: Revision, base: CommitHash },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Discovery {
    /// Every root, affected or not. An affected one comes after those that it must follow.
    pub roots: Vec<FoundRoot>,
    /// The names of roots whose configuration is gone. Their resources are not.
    pub removed: Vec<String>,
    /// What the repository's own config asks for in vain.
    pub warnings: Vec<String>,
}

/// A directory of configuration with one state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FoundRoot {
    /// What people call it: its directory, unless that has several states or the repository's
    /// config names it. No other root has the same.
    pub name: String,
    pub dir: RelativePath,
    pub cli_workspace: CliWorkspace,
    /// These and `backend_files` are from the top of the repository, and a later one wins.
    pub var_files: Vec<RelativePath>,
    pub backend_files: Vec<RelativePath>,
    pub engine: Option<EngineKind>,
    /// Labels to select it by. They choose no pool.
    pub tags: Vec<String>,
    /// It is planned only when someone asks.
    pub manual: bool,
    /// It is applied after the affected roots of every lower group.
    pub group: i32,
    /// The names of the affected roots whose state it reads, or that it is told to follow.
    pub after: Vec<String>,
    /// The first few changed files that reach it. None if it is not affected.
    pub because: Vec<String>,
    /// Whether what the base has gained since `earlier_base` reaches it.
    pub moved: bool,
    /// Why it cannot be run, which fails its status.
    pub refusal: Option<String>,
}
