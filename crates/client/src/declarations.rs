//! The calls that declare workspaces and templates.

use tfleet_api_types::{DeclarationView, Retraction, TemplateDeclaration, WorkspaceDeclaration};
use tfleet_types::{TemplateName, WorkspaceName};

use crate::{Client, Result};

impl Client {
    pub async fn workspace_declaration(&self, name: &WorkspaceName) -> Result<DeclarationView> {
        self.get(&format!("workspaces/{name}/declaration"), &()).await
    }

    pub async fn declare_workspace(
        &self,
        name: &WorkspaceName,
        declaration: &WorkspaceDeclaration,
    ) -> Result<DeclarationView> {
        self.replace(&format!("workspaces/{name}/declaration"), declaration).await
    }

    pub async fn retract_workspace(
        &self,
        name: &WorkspaceName,
        retraction: &Retraction,
    ) -> Result<DeclarationView> {
        self.post(&format!("workspaces/{name}/declaration/retract"), retraction).await
    }

    pub async fn template_declaration(&self, name: &TemplateName) -> Result<DeclarationView> {
        self.get(&format!("templates/{name}/declaration"), &()).await
    }

    pub async fn declare_template(
        &self,
        name: &TemplateName,
        declaration: &TemplateDeclaration,
    ) -> Result<DeclarationView> {
        self.replace(&format!("templates/{name}/declaration"), declaration).await
    }

    pub async fn retract_template(
        &self,
        name: &TemplateName,
        retraction: &Retraction,
    ) -> Result<DeclarationView> {
        self.post(&format!("templates/{name}/declaration/retract"), retraction).await
    }
}
