//! The calls about templates, the workspaces that are made from them, and budgets.

use tfleet_api_types::{
    ArchiveRequest, BudgetRequest, BudgetsView, BuildRequest, BuildResponse, BuildView,
    LifecycleFilter, LifecycleView, Page, Promotion, PushRequest, Pushed, TemplateAccess,
    TemplateView, VersionView,
};
use tfleet_types::{Schedule, TeamName, TemplateName, WorkspaceName};

use crate::{Client, Result};

impl Client {
    pub async fn templates(&self) -> Result<Vec<TemplateView>> {
        Ok(self.pages("templates", &(), usize::MAX).await?.items)
    }

    pub async fn template(&self, name: &TemplateName) -> Result<TemplateView> {
        self.get(&format!("templates/{name}"), &()).await
    }

    /// Returns up to `most` items, newest first.
    pub async fn versions(&self, name: &TemplateName, most: usize) -> Result<Page<VersionView>> {
        self.pages(&format!("templates/{name}/versions"), &(), most).await
    }

    pub async fn version(&self, name: &TemplateName, version: u32) -> Result<VersionView> {
        self.get(&format!("templates/{name}/versions/{version}"), &()).await
    }

    pub async fn push_template(
        &self,
        name: &TemplateName,
        request: &PushRequest,
    ) -> Result<Pushed> {
        self.post_once(&format!("templates/{name}/versions"), request).await
    }

    /// A repeat with the same `key` makes no second version.
    pub async fn push_template_once(
        &self,
        name: &TemplateName,
        request: &PushRequest,
        key: &str,
    ) -> Result<Pushed> {
        self.post_with_key(&format!("templates/{name}/versions"), request, key).await
    }

    pub async fn set_access(
        &self,
        name: &TemplateName,
        access: Option<&TemplateAccess>,
    ) -> Result<TemplateView> {
        self.replace(&format!("templates/{name}/access"), &access).await
    }

    pub async fn promote(&self, name: &TemplateName, version: u32) -> Result<TemplateView> {
        self.post(&format!("templates/{name}/promote"), &Promotion { version }).await
    }

    pub async fn archive(
        &self,
        name: &TemplateName,
        request: &ArchiveRequest,
    ) -> Result<TemplateView> {
        self.post(&format!("templates/{name}/archive"), request).await
    }

    pub async fn lifecycles(&self, filter: &LifecycleFilter) -> Result<Vec<LifecycleView>> {
        Ok(self.pages("lifecycles", filter, usize::MAX).await?.items)
    }

    pub async fn lifecycle(&self, name: &WorkspaceName) -> Result<LifecycleView> {
        self.get(&format!("workspaces/{name}/lifecycle"), &()).await
    }

    /// Returns up to `most` items, newest first.
    pub async fn builds(&self, name: &WorkspaceName, most: usize) -> Result<Page<BuildView>> {
        self.pages(&format!("workspaces/{name}/builds"), &(), most).await
    }

    pub async fn request_build(
        &self,
        name: &WorkspaceName,
        request: &BuildRequest,
    ) -> Result<BuildResponse> {
        self.post_once(&format!("workspaces/{name}/builds"), request).await
    }

    pub async fn set_schedule(
        &self,
        name: &WorkspaceName,
        change: &Schedule,
    ) -> Result<LifecycleView> {
        self.post(&format!("workspaces/{name}/schedule"), change).await
    }

    pub async fn budgets(&self, team: &TeamName) -> Result<BudgetsView> {
        self.get(&format!("teams/{team}/budgets"), &()).await
    }

    pub async fn set_budget(
        &self,
        team: &TeamName,
        request: &BudgetRequest,
    ) -> Result<BudgetsView> {
        self.post(&format!("teams/{team}/budgets"), request).await
    }
}
