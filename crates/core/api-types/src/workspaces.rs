//! Request and response bodies for finding and managing workspaces.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use tfleet_types::EngineKind;
use tfleet_types::OnTrigger;
use tfleet_types::Tags;
use tfleet_types::{
    CliWorkspace, RelativePath, RepositoryName, RootId, WorkspaceId, WorkspaceName,
};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RenameRequest {
    pub name: WorkspaceName,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeleteRequest {
    /// Delete the workspace even if it has resources, and leave the resources as they are.
    pub orphan: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BindRequest {
    /// The repository's name in the server's config.
    pub repository: RepositoryName,
    #[serde(default)]
    pub dir: RelativePath,
    /// Defaults to the CLI workspace that the workspace already holds.
    pub cli_workspace: Option<CliWorkspace>,
    /// The root's backend files as the repository's config lists them, from the top of the
    /// repository.
    #[serde(default)]
    pub backend_files: Vec<RelativePath>,
    /// The `KEY=VALUE` backend settings that the repository's config gives the root.
    #[serde(default)]
    pub backend_settings: BTreeMap<String, String>,
}

/// A change of a workspace's settings. Whatever is absent stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SettingsRequest {
    /// Create the workspace if there is none.
    pub create: bool,
    pub add_tags: Tags,
    pub remove_tags: Vec<String>,
    /// Empty for none.
    pub project: Option<String>,
    pub engine: Option<EngineKind>,
    /// `latest` for none.
    pub engine_version: Option<String>,
    pub working_directory: Option<RelativePath>,
    pub local_execution: Option<bool>,
    pub cloud: Option<bool>,
    pub importing: Option<bool>,
    pub shares_outputs_with_team: Option<bool>,
    /// Each is `NAME`, or `TEAM/NAME` in another team.
    pub add_output_readers: Vec<String>,
    pub remove_output_readers: Vec<String>,
    pub on_trigger: Option<OnTrigger>,
    pub allows_previews: Option<bool>,
    pub trusted: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RootQuery {
    pub root: RootId,
    /// Also list the repository's other roots that have a state.
    #[serde(default)]
    pub with_neighbours: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RootView {
    /// The root's default workspace, which may not exist yet.
    pub workspace: WorkspaceName,
    pub has_state: bool,
    /// The name of the root's repository in the server's config, if it is listed there.
    pub repository: Option<RepositoryName>,
    /// The workspaces whose resources were applied from the root's directory.
    pub holders: Vec<RootHolder>,
    /// The repository's other roots that have a state, without their backend files.
    pub neighbours: Vec<RootId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RootHolder {
    pub workspace: WorkspaceName,
    /// Whether jobs that name no workspace run there.
    pub is_default: bool,
    pub is_bound: bool,
    /// The root's first few resources and module calls; empty if unknown.
    pub addresses: Vec<String>,
}

/// The outputs of another root, for `terraform_remote_state`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RootOutputs {
    pub workspace: WorkspaceName,
    pub workspace_id: WorkspaceId,
    /// The state version that the outputs come from.
    pub version: u64,
    /// The outputs exactly as the state has them.
    #[schema(value_type = Value)]
    pub outputs: Box<RawValue>,
}
