//! The calls that span workspaces: dependencies, previews, searches and rehearsals.

use tfleet_api_types::DependencyGraph;
use tfleet_api_types::Downstream;
use tfleet_api_types::EdgeRequest;
use tfleet_api_types::FoundUsage;
use tfleet_api_types::RehearsalRequest;
use tfleet_api_types::RehearsalView;
use tfleet_api_types::SearchQuery;
use tfleet_api_types::SearchResults;
use tfleet_api_types::TriggerView;
use tfleet_api_types::UsageQuery;
use tfleet_types::{JobId, Result, WorkspaceName};

use crate::Client;

impl Client {
    pub async fn dependencies(&self) -> Result<DependencyGraph> {
        self.get("dependencies", &()).await
    }

    pub async fn trigger(&self, name: &WorkspaceName) -> Result<Option<TriggerView>> {
        self.get(&format!("workspaces/{name}/trigger"), &()).await
    }

    pub async fn change_dependency(
        &self,
        name: &WorkspaceName,
        request: &EdgeRequest,
    ) -> Result<()> {
        self.post(&format!("workspaces/{name}/dependencies"), request).await
    }

    /// Starts the previews that can start. Call it until it is done.
    pub async fn downstream(&self, plan: &JobId) -> Result<Downstream> {
        self.post(&format!("jobs/{plan}/downstream"), &()).await
    }

    pub async fn search(&self, query: &SearchQuery) -> Result<SearchResults> {
        self.get("search", query).await
    }

    pub async fn usage(&self, query: &UsageQuery) -> Result<Vec<FoundUsage>> {
        self.get("usage", query).await
    }

    pub async fn rehearse(
        &self,
        name: &WorkspaceName,
        request: &RehearsalRequest,
    ) -> Result<RehearsalView> {
        self.post_once(&format!("workspaces/{name}/rehearsals"), request).await
    }

    pub async fn rehearsal(&self, job: &JobId) -> Result<RehearsalView> {
        self.get(&format!("jobs/{job}/rehearsal"), &()).await
    }
}
