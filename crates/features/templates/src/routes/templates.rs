//! The HTTP routes for templates and their versions.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use tfleet_api_types::{
    ArchiveRequest, Page, PageQuery, Promotion, PushRequest, Pushed, TemplateAccess, TemplateView,
    VersionView,
};
use tfleet_control::Control;
use tfleet_http::extract::{Body, IdempotencyKey, Path, Query, User};
use tfleet_http::{Answer, Refusal, Routes, routes};
use tfleet_types::TemplateName;

pub(super) fn routes() -> Routes {
    routes![
        list_templates,
        show_template,
        list_versions,
        push_version,
        show_version,
        promote_version,
        archive_template,
        set_template_access
    ]
}

/// List templates by name.
#[utoipa::path(get, path = "/templates", params(PageQuery),
    responses((status = 200, description = "A page of templates", body = Page<TemplateView>)))]
async fn list_templates(
    State(control): State<Arc<Control>>,
    User(user): User,
    Query(page): Query<PageQuery>,
) -> Answer<Page<TemplateView>> {
    Ok(Json(crate::list_templates(&control, &user, &page).await?))
}

/// Show a template.
#[utoipa::path(get, path = "/templates/{name}", params(("name" = TemplateName, Path)),
    responses((status = 200, description = "The template", body = TemplateView)))]
async fn show_template(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
) -> Answer<TemplateView> {
    Ok(Json(crate::show_template(&control, &user, &name).await?))
}

/// List a template's versions, newest first.
#[utoipa::path(get, path = "/templates/{name}/versions", params(("name" = TemplateName, Path), PageQuery),
    responses((status = 200, description = "A page of versions", body = Page<VersionView>)))]
async fn list_versions(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<VersionView>> {
    Ok(Json(crate::list_versions(&control, &user, &name, &page).await?))
}

/// Add a version, and queue its import.
#[utoipa::path(post, path = "/templates/{name}/versions", params(("name" = TemplateName, Path),
    ("Idempotency-Key" = Option<String>, Header, description = "A repeat makes no second job")),
    request_body = PushRequest,
    responses((status = 202, description = "Queued", body = Pushed)))]
async fn push_version(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
    IdempotencyKey(key): IdempotencyKey,
    Body(request): Body<PushRequest>,
) -> Result<(StatusCode, Json<Pushed>), Refusal> {
    Ok((
        StatusCode::ACCEPTED,
        Json(crate::push(&control, &user, &name, &request, key.as_deref()).await?),
    ))
}

/// Show a version, with what its import found.
#[utoipa::path(get, path = "/templates/{name}/versions/{version}", params(("name" = TemplateName, Path), ("version" = u32, Path)),
    responses((status = 200, description = "The version", body = VersionView)))]
async fn show_version(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path((name, version)): Path<(TemplateName, u32)>,
) -> Answer<VersionView> {
    Ok(Json(crate::show_version(&control, &user, &name, version).await?))
}

/// Make a version the active one.
#[utoipa::path(post, path = "/templates/{name}/promote", params(("name" = TemplateName, Path)),
    request_body = Promotion,
    responses((status = 200, description = "The template", body = TemplateView)))]
async fn promote_version(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
    Body(Promotion { version }): Body<Promotion>,
) -> Answer<TemplateView> {
    Ok(Json(crate::promote(&control, &user, &name, version).await?))
}

/// Archive or unarchive a template or a version.
#[utoipa::path(post, path = "/templates/{name}/archive", params(("name" = TemplateName, Path)),
    request_body = ArchiveRequest,
    responses((status = 200, description = "The template", body = TemplateView)))]
async fn archive_template(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
    Body(request): Body<ArchiveRequest>,
) -> Answer<TemplateView> {
    Ok(Json(crate::archive(&control, &user, &name, &request).await?))
}

/// Say who may create workspaces from a template. Null allows every developer.
#[utoipa::path(put, path = "/templates/{name}/access", params(("name" = TemplateName, Path)),
    request_body = Option<TemplateAccess>,
    responses((status = 200, description = "The template", body = TemplateView)))]
async fn set_template_access(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<TemplateName>,
    Body(access): Body<Option<TemplateAccess>>,
) -> Answer<TemplateView> {
    Ok(Json(crate::set_access(&control, &user, &name, access).await?))
}
