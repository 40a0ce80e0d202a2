//! The discovery files, and the routes that give a token or say what one would hold.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::routing::get;
use serde_json::{Value, json};
use tfleet_api_types::{DiscoveryFiles, IdentityRequest, IdentityToken, WorkspaceIdentity};
use tfleet_control::Control;
use tfleet_control::workspace_of;
use tfleet_http::extract::Lease;
use tfleet_http::extract::{Body, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{WorkspaceName, millis};

use crate::{claims, keys};

pub fn api() -> Routes {
    routes![identity_token, show_identity, export_discovery_files]
}

pub fn well_known(control: Arc<Control>) -> axum::Router {
    let configuration = async |State(control): State<Arc<Control>>, headers: HeaderMap| {
        Json(configuration(&issuer(&control, &headers)))
    };
    let jwks =
        async |State(control): State<Arc<Control>>| Answer::Ok(Json(keys::jwks(&control).await?));
    axum::Router::new()
        .route("/.well-known/openid-configuration", get(configuration))
        .route("/.well-known/jwks.json", get(jwks))
        .with_state(control)
}

/// Only a Lambda does not know its own URL. No request reaches it under another host's name.
fn issuer(control: &Control, headers: &HeaderMap) -> String {
    let host = || {
        format!(
            "https://{}",
            headers.get("host").and_then(|it| it.to_str().ok()).unwrap_or_default()
        )
    };
    control
        .config()
        .identity
        .issuer
        .as_deref()
        .or(control.public_url())
        .map_or_else(host, |url| url.trim_end_matches('/').to_owned())
}

fn configuration(issuer: &str) -> Value {
    json!({
        "issuer": issuer,
        "jwks_uri": format!("{issuer}/.well-known/jwks.json"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "scopes_supported": ["openid"],
        "claims_supported": claims::NAMES,
    })
}

/// Get an identity token for the job's present phase.
#[utoipa::path(post, path = "/agent/identity-token", request_body = IdentityRequest,
    responses((status = 200, description = "The token", body = IdentityToken)))]
async fn identity_token(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    headers: HeaderMap,
    Body(request): Body<IdentityRequest>,
) -> Answer<IdentityToken> {
    let job = control.agents().leased_job(&lease).await?;
    let workspace = control.workspaces().workspace_by_key(&job.workspace_key()).await?;
    let (claims, life) =
        claims::of_job(&control, &issuer(&control, &headers), &job, &workspace, &request)?;
    Ok(Json(IdentityToken { token: keys::sign(&control, &claims).await?, life_ms: millis(life) }))
}

/// Show the issuer and the subjects of a workspace's tokens. The workspace need not exist yet.
#[utoipa::path(get, path = "/workspaces/{name}/identity", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "What a cloud must trust", body = WorkspaceIdentity)))]
async fn show_identity(
    State(control): State<Arc<Control>>,
    User(user): User,
    headers: HeaderMap,
    Path(name): Path<WorkspaceName>,
) -> Answer<WorkspaceIdentity> {
    let workspace = control.workspaces().named(&workspace_of(&user, &name)).await?.workspace;
    Ok(Json(WorkspaceIdentity {
        issuer: issuer(&control, &headers),
        id: workspace.unique_id(),
        plan_subject: claims::subject(&workspace, "plan"),
        apply_subject: claims::subject(&workspace, "apply"),
        gets_tokens: claims::gets_tokens(&workspace, &control),
    }))
}

/// Get the discovery files, to serve them from somewhere that clouds can reach.
#[utoipa::path(get, path = "/identity/discovery", responses((status = 200, description = "Both files", body = DiscoveryFiles)))]
async fn export_discovery_files(
    State(control): State<Arc<Control>>,
    _: User,
    headers: HeaderMap,
) -> Answer<DiscoveryFiles> {
    Ok(Json(DiscoveryFiles {
        openid_configuration: configuration(&issuer(&control, &headers)),
        jwks: keys::jwks(&control).await?,
    }))
}
