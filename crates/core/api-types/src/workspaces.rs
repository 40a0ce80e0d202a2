//! The bodies of the calls that find and manage workspaces.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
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
    /// Delete it although it has resources, and leave those as they are.
    pub orphan: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BindRequest {
    /// Its name in the server's config.
    pub repository: RepositoryName,
    #[serde(default)]
    pub dir: RelativePath,
    /// When absent, the one that the workspace holds.
    pub cli_workspace: Option<CliWorkspace>,
    /// As the repository's config lists them for the root, from the top of the repository.
    #[serde(default)]
    pub backend_files: Vec<RelativePath>,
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
    /// Where a job on the root runs if it names no workspace. That may not exist yet.
    pub workspace: WorkspaceName,
    pub has_state: bool,
    /// What the server's config calls the root's repository, if it lists that.
    pub repository: Option<RepositoryName>,
    /// The workspaces whose resources were applied from the root's directory.
    pub holders: Vec<RootHolder>,
    /// Without their backend files.
    pub neighbours: Vec<RootId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RootHolder {
    pub workspace: WorkspaceName,
    /// Whether jobs that name no workspace run there.
    pub is_default: bool,
    pub is_bound: bool,
    /// The first few resources and module calls of its root; none if they are not known.
    pub addresses: Vec<String>,
}

/// The outputs of another root, for `terraform_remote_state`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RootOutputs {
    pub workspace: WorkspaceName,
    pub workspace_id: WorkspaceId,
    /// The version of the state that they are from.
    pub version: u64,
    /// As that state has them.
    #[schema(value_type = Value)]
    pub outputs: Box<RawValue>,
}
