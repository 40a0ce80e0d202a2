//! Freezes, which block applies to matching workspaces.

use globset::Glob;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Problem, ProblemCode, TeamName, Timestamp, WorkspaceName, WorkspaceRef, checked_text, require,
};

checked_text!(
    /// A glob over the names of workspaces.
    WorkspaceGlob,
    "glob of workspaces",
    |text| require(
        (1..=200).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-*?[]{},!".contains(c))
            && (text.contains('{') || !text.contains(','))
            && Glob::new(text).is_ok(),
        "write a workspace's name, with `*`, `?`, `[ab]` or `{a,b}` where it may differ"
    )
);

impl WorkspaceGlob {
    pub fn matches(&self, name: &WorkspaceName) -> bool {
        // Compiling a glob is slow, and a variable set may list a thousand plain names.
        if !self.0.contains(['*', '?', '[', '{']) {
            return self.0 == name.as_str();
        }
        Glob::new(self.as_str()).is_ok_and(|glob| crate::matcher_of(&glob).is_match(name.as_str()))
    }
}

impl Default for WorkspaceGlob {
    fn default() -> Self {
        Self("*".into())
    }
}

/// Blocks applies and destroys until someone lifts it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Freeze {
    /// Null if the freeze applies to every team.
    pub team: Option<TeamName>,
    pub glob: WorkspaceGlob,
    pub reason: String,
    pub by: String,
    pub at: Timestamp,
}

impl Freeze {
    pub fn binds(&self, team: &TeamName) -> bool {
        self.team.as_ref().is_none_or(|own| own == team)
    }

    /// Refuses a change to `workspace` if this freeze covers the workspace.
    pub fn check(&self, workspace: &WorkspaceRef) -> Result<(), Problem> {
        if !self.binds(&workspace.team) || !self.glob.matches(&workspace.name) {
            return Ok(());
        }
        let Self { glob, reason, by, at, .. } = self;
        let message =
            format!("workspace `{}` is frozen, by {by} since {at}: {reason}", workspace.name);
        let flag = if self.team.is_none() { " --all-teams" } else { "" };
        Err(Problem::new(ProblemCode::Frozen, message)
            .hint(format!("`tfleet unfreeze '{glob}'{flag}` lifts it")))
    }
}
