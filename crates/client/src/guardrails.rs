//! The calls about approvals, policies, workload identity and keys.

use tfleet_api_types::{
    BreakGlassRequest, DiscoveryFiles, JobView, KeyRingView, OverrideRequest, PolicyPush,
    PolicySetView, Removed, RotateRequest, WorkspaceIdentity, WorkspaceView,
};
use tfleet_types::{JobId, KeyKind, PolicyName, WorkspaceName};

use crate::{Client, Result};

impl Client {
    pub async fn approve(&self, id: &JobId) -> Result<JobView> {
        self.post(&format!("jobs/{id}/approve"), &()).await
    }

    pub async fn override_policies(&self, id: &JobId, reason: String) -> Result<JobView> {
        self.post(&format!("jobs/{id}/override"), &OverrideRequest { reason }).await
    }

    pub async fn break_glass(
        &self,
        name: &WorkspaceName,
        request: &BreakGlassRequest,
    ) -> Result<WorkspaceView> {
        self.post(&format!("workspaces/{name}/break-glass"), request).await
    }

    pub async fn policy_sets(&self) -> Result<Vec<PolicySetView>> {
        self.get("policies", &()).await
    }

    pub async fn push_policy_set(
        &self,
        name: &PolicyName,
        request: &PolicyPush,
    ) -> Result<PolicySetView> {
        self.replace(&format!("policies/{name}"), request).await
    }

    pub async fn remove_policy_set(&self, name: &PolicyName) -> Result<Removed> {
        self.post(&format!("policies/{name}/remove"), &()).await
    }

    pub async fn policy_input(&self, id: &JobId) -> Result<serde_json::Value> {
        self.get(&format!("jobs/{id}/policy-input"), &()).await
    }

    pub async fn workspace_identity(&self, name: &WorkspaceName) -> Result<WorkspaceIdentity> {
        self.get(&format!("workspaces/{name}/identity"), &()).await
    }

    pub async fn discovery_files(&self) -> Result<DiscoveryFiles> {
        self.get("identity/discovery", &()).await
    }

    pub async fn key_rings(&self) -> Result<Vec<KeyRingView>> {
        self.get("key-rings", &()).await
    }

    pub async fn rotate_key(&self, kind: KeyKind, request: &RotateRequest) -> Result<KeyRingView> {
        self.post(&format!("key-rings/{}/rotate", kind.as_str()), request).await
    }

    pub async fn retire_key(&self, kind: KeyKind) -> Result<KeyRingView> {
        self.post(&format!("key-rings/{}/retire", kind.as_str()), &()).await
    }
}
