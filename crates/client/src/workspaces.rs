//! The calls that find and manage workspaces.

use tfleet_api_types::SettingsRequest;
use tfleet_api_types::{
    BindRequest, DeleteRequest, RenameRequest, RootOutputs, RootQuery, RootView, WorkspaceView,
};
use tfleet_types::{BackendState, RootId, WorkspaceName};

use crate::{Client, Result};

impl Client {
    pub async fn rename_workspace(
        &self,
        old: &WorkspaceName,
        name: WorkspaceName,
    ) -> Result<WorkspaceView> {
        self.post(&format!("workspaces/{old}/rename"), &RenameRequest { name }).await
    }

    pub async fn delete_workspace(
        &self,
        name: &WorkspaceName,
        orphan: bool,
    ) -> Result<WorkspaceView> {
        self.post(&format!("workspaces/{name}/delete"), &DeleteRequest { orphan }).await
    }

    pub async fn bind_workspace(
        &self,
        name: &WorkspaceName,
        root: &BindRequest,
    ) -> Result<WorkspaceView> {
        self.post(&format!("workspaces/{name}/bind"), root).await
    }

    pub async fn unbind_workspace(&self, name: &WorkspaceName) -> Result<WorkspaceView> {
        self.post(&format!("workspaces/{name}/unbind"), &()).await
    }

    pub async fn change_settings(
        &self,
        name: &WorkspaceName,
        request: &SettingsRequest,
    ) -> Result<WorkspaceView> {
        self.post(&format!("workspaces/{name}/settings"), request).await
    }

    pub async fn unlock_workspace(&self, name: &WorkspaceName) -> Result<WorkspaceView> {
        self.post(&format!("workspaces/{name}/unlock"), &()).await
    }

    pub async fn look_up_root(&self, query: RootQuery) -> Result<RootView> {
        self.post("roots/lookup", &query).await
    }

    pub async fn unmatched_globs(&self) -> Result<Vec<String>> {
        self.get("rules/unmatched", &()).await
    }

    /// Needs a job token, as do `root_outputs` and `report_backend`.
    pub async fn look_up_root_for_job(&self, query: RootQuery) -> Result<RootView> {
        self.post("agent/roots/lookup", &query).await
    }

    pub async fn root_outputs(&self, root: &RootId) -> Result<Option<RootOutputs>> {
        self.post("agent/roots/outputs", root).await
    }

    pub async fn report_backend(&self, found: &BackendState) -> Result<()> {
        self.post("agent/backend", found).await
    }
}
