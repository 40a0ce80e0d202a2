//! The policy sets of the server's config.

use std::path::PathBuf;

use serde::Deserialize;
use tfleet_types::{
    Enforcement, GroupName, PathPattern, PolicyFiles, PolicyName, PolicySet, RepositoryName, Tags,
    TeamName, WorkspaceGlob,
};

use crate::{Config, ConfigError, Selector};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfiguredPolicies {
    pub name: PolicyName,
    /// A directory, which a server on one machine reads into `files`.
    pub path: Option<PathBuf>,
    #[serde(default)]
    pub files: PolicyFiles,
    #[serde(default)]
    pub enforcement: Enforcement,
    /// Who may override a soft-mandatory policy. Without it, admins may.
    pub override_group: Option<GroupName>,
    /// This list and those below filter the workspaces. An empty list allows all.
    #[serde(default)]
    pub teams: Vec<TeamName>,
    #[serde(default)]
    pub workspaces: Vec<WorkspaceGlob>,
    #[serde(default)]
    pub repositories: Vec<RepositoryName>,
    #[serde(default)]
    pub paths: Vec<PathPattern>,
    #[serde(default)]
    pub tags: Tags,
}

impl ConfiguredPolicies {
    pub fn selector(&self) -> Selector<'_> {
        let Self { teams, workspaces, repositories, paths, tags, .. } = self;
        Selector { teams, workspaces, repositories, paths, tags: Some(tags) }
    }

    pub fn set(&self) -> PolicySet {
        PolicySet {
            name: self.name.clone(),
            enforcement: self.enforcement,
            files: self.files.clone(),
        }
    }

    pub(crate) fn validate(&self, config: &Config) -> Result<(), ConfigError> {
        if self.path.is_some() != self.files.is_empty() {
            return Err(ConfigError::at("path", "give either `path` or `files`"));
        }
        config.validate_group("override_group", self.override_group.as_ref())
    }
}
