//! The calls about variable sets.

use tfleet_api_types::{
    RemovalRequest, Removed, SetRequest, SetView, VariableRequest, WorkspaceFilter,
};
use tfleet_types::{TeamName, WorkspaceName};

use crate::{Client, Result};

impl Client {
    /// With `workspace`, returns only the sets that select it, lowest precedence first.
    pub async fn variable_sets(
        &self,
        team: &TeamName,
        workspace: Option<WorkspaceName>,
    ) -> Result<Vec<SetView>> {
        let path = format!("teams/{team}/variable-sets");
        Ok(self.pages(&path, &WorkspaceFilter { workspace }, usize::MAX).await?.items)
    }

    pub async fn save_set(&self, team: &TeamName, request: &SetRequest) -> Result<SetView> {
        self.post(&format!("teams/{team}/variable-sets"), request).await
    }

    pub async fn set_variable(
        &self,
        team: &TeamName,
        request: &VariableRequest,
    ) -> Result<SetView> {
        self.post(&format!("teams/{team}/variables"), request).await
    }

    pub async fn remove_variables(
        &self,
        team: &TeamName,
        what: &RemovalRequest,
    ) -> Result<Removed> {
        self.post(&format!("teams/{team}/variables/remove"), what).await
    }
}
