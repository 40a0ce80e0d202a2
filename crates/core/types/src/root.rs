//! Roots: directories of Terraform configuration. A workspace holds the state of one root.

use crate::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

use crate::{
    CliWorkspace, GitUrl, RelativePath, RepositoryName, WorkspaceName, default_workspace_name,
    shell_word,
};

/// Identifies a directory of configuration with one state. The id is the same in every clone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RootId {
    /// `HOST/PATH` of the repository's origin, or its absolute path if it has no origin. Empty
    /// outside a repository.
    pub repository: String,
    /// From the top of the repository, or from `/` outside one.
    pub dir: RelativePath,
    pub cli_workspace: CliWorkspace,
    /// The files that the repository's config gives to `-backend-config`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub backend_files: Vec<RelativePath>,
    /// The `KEY=VALUE` pairs that it gives there.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub backend_settings: BTreeMap<String, String>,
}

impl RootId {
    pub fn in_git(
        url: &GitUrl,
        dir: &RelativePath,
        cli_workspace: &CliWorkspace,
        backend_files: &[RelativePath],
    ) -> Self {
        Self {
            repository: url.identity(),
            dir: dir.clone(),
            cli_workspace: cli_workspace.clone(),
            backend_files: backend_files.to_vec(),
            backend_settings: BTreeMap::new(),
        }
    }

    /// The name of the root's workspace when the user gives none. Stored state is found by this
    /// name, so the algorithm must never change.
    pub fn default_name(&self) -> WorkspaceName {
        if self.repository.is_empty() {
            let path = format!("/{}", self.dir.as_str());
            return default_workspace_name(&path, &RelativePath::default(), &self.cli_workspace);
        }
        let place = self.backend_files.iter().fold(self.dir.clone(), |dir, file| dir.join(file));
        let name = default_workspace_name(&self.repository, &place, &self.cli_workspace);
        if self.backend_settings.is_empty() {
            return name;
        }
        let hash = Digest::of(serde_json::json!([name, self.backend_settings]).to_string());
        let slug = name.as_str().rsplit_once('-').unwrap_or_default().0;
        WorkspaceName::derived(slug, &hash.as_str()[..8])
    }

    /// The root's absolute path, if only a local path identifies it: it has no git origin.
    pub fn local_path(&self) -> Option<String> {
        let is_local = self.repository.is_empty() || self.repository.starts_with('/');
        is_local.then(|| format!("{}/{}", self.repository, self.dir.as_str()))
    }

    /// The command that binds this root to `workspace`.
    pub fn bind_command(&self, workspace: &WorkspaceName, repository: &RepositoryName) -> String {
        let dir = shell_word(&self.dir.to_string());
        let mut command =
            format!("tfleet workspace bind {workspace} --repository {repository} --dir {dir}");
        if !self.cli_workspace.is_default() {
            command += &format!(" --cli-workspace {}", shell_word(self.cli_workspace.as_str()));
        }
        for file in &self.backend_files {
            command += &format!(" --backend-file {}", shell_word(file.as_str()));
        }
        for (key, value) in &self.backend_settings {
            command += &format!(" --backend-config {}", shell_word(&format!("{key}={value}")));
        }
        command
    }

    pub fn has_dir_of(&self, other: &Self) -> bool {
        self.repository == other.repository && self.dir == other.dir
    }
}

impl std::fmt::Display for RootId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.local_path() {
            Some(path) => f.write_str(path.trim_end_matches('/')),
            None => self.dir.fmt(f),
        }
    }
}
