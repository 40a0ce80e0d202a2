//! The calls about drift.

use tfleet_api_types::{DriftRequest, DriftView};
use tfleet_config::DriftSettings;
use tfleet_types::WorkspaceName;

use crate::{Client, Result};

impl Client {
    pub async fn drift(&self, name: &WorkspaceName) -> Result<DriftView> {
        self.get(&format!("workspaces/{name}/drift"), &()).await
    }

    /// Passing `None` returns the workspace to the drift settings in the server's config.
    pub async fn set_drift(
        &self,
        name: &WorkspaceName,
        settings: Option<DriftSettings>,
    ) -> Result<DriftView> {
        self.replace(&format!("workspaces/{name}/drift"), &DriftRequest { settings }).await
    }

    /// Starts a check, unless one is running.
    pub async fn check_drift(&self, name: &WorkspaceName) -> Result<DriftView> {
        self.post(&format!("workspaces/{name}/drift/checks"), &()).await
    }
}
