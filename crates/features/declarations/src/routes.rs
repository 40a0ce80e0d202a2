//! The HTTP routes for declarations.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{DeclarationView, Retraction, TemplateDeclaration, WorkspaceDeclaration};
use tfleet_control::Control;
use tfleet_http::extract::{Body, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{TemplateName, WorkspaceName};

/// The routes that the `api` function serves under its prefix.
pub fn routes() -> Routes {
    routes![
        show_workspace_declaration,
        declare_workspace,
        retract_workspace,
        show_template_declaration,
        declare_template,
        retract_template
    ]
}

/// Show the status of a workspace's declaration.
#[utoipa::path(get, path = "/workspaces/{name}/declaration", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "Version 0 if there was none", body = DeclarationView)))]
async fn show_workspace_declaration(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<DeclarationView> {
    Ok(Json(crate::show_workspace_declaration(&control, &user, &name).await?))
}

/// Declare a workspace. A change starts a job; a repeat retries a failure or approves a plan.
#[utoipa::path(put, path = "/workspaces/{name}/declaration", params(("name" = WorkspaceName, Path)),
    request_body = WorkspaceDeclaration,
    responses((status = 200, description = "The declaration", body = DeclarationView)))]
async fn declare_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<WorkspaceDeclaration>,
) -> Answer<DeclarationView> {
    Ok(Json(crate::declare_workspace(&control, &user, &name, &request).await?))
}

/// End a workspace's declaration, and destroy its resources if asked to.
#[utoipa::path(post, path = "/workspaces/{name}/declaration/retract", params(("name" = WorkspaceName, Path)),
    request_body = Retraction,
    responses((status = 200, description = "The declaration", body = DeclarationView)))]
async fn retract_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<Retraction>,
) -> Answer<DeclarationView> {
    Ok(Json(crate::retract_workspace(&control, &user, &name, &request).await?))
}

/// Show the status of a template's declaration.
#[utoipa::path(get, path = "/templates/{name}/declaration", params(("name" = TemplateName, Path)),
    responses((status = 200, description = "Version 0 if there was none", body = DeclarationView)))]
async fn show_template_declaration(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
) -> Answer<DeclarationView> {
    Ok(Json(crate::show_template_declaration(&control, &user, &name).await?))
}

/// Declare a template. A change pushes a version; a repeat retries a failed import.
#[utoipa::path(put, path = "/templates/{name}/declaration", params(("name" = TemplateName, Path)),
    request_body = TemplateDeclaration,
    responses((status = 200, description = "The declaration", body = DeclarationView)))]
async fn declare_template(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
    Body(request): Body<TemplateDeclaration>,
) -> Answer<DeclarationView> {
    Ok(Json(crate::declare_template(&control, &user, &name, &request).await?))
}

/// End a template's declaration. The template stays.
#[utoipa::path(post, path = "/templates/{name}/declaration/retract", params(("name" = TemplateName, Path)),
    request_body = Retraction,
    responses((status = 200, description = "The declaration", body = DeclarationView)))]
async fn retract_template(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
    Body(request): Body<Retraction>,
) -> Answer<DeclarationView> {
    Ok(Json(crate::retract_template(&control, &user, &name, &request).await?))
}
