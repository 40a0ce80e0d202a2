//! What a client asks first: the server's services, its token, and its organization.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_control::{Control, Error};
use tfleet_http::extract::{Path, Query};
use tfleet_types::{Secret, cloud_services};

use crate::jsonapi::{Parameters, one};
use crate::{Answer, Caller, Router, ids};

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/.well-known/terraform.json", get(services))
        .route("/oauth/token", post(redeem_code))
        // An engine prints these two links.
        .route("/app/settings/tokens", get(async || Redirect::to("/ui/account")))
        .route("/app/{organization}/{workspace}/runs/{run}", get(run_page))
}

pub(crate) fn api_routes() -> Router {
    Router::new()
        .route("/ping", get(async || StatusCode::NO_CONTENT))
        .route("/account/details", get(account))
        .route("/organizations", get(organizations))
        .route("/organizations/{organization}", get(organization))
        .route("/organizations/{organization}/entitlement-set", get(entitlements))
}

async fn services() -> Json<Value> {
    let mut services = json!(cloud_services(""));
    services["login.v1"] = json!({
        "client": "terraform-cli",
        "grant_types": ["authz_code"],
        "authz": "/ui/authorize",
        "token": "/oauth/token",
        "ports": [10000, 10010],
    });
    Json(services)
}

#[derive(Deserialize)]
struct CodeGrant {
    code: Secret,
    code_verifier: Secret,
}

async fn redeem_code(State(control): State<Arc<Control>>, Form(grant): Form<CodeGrant>) -> Answer {
    let (status, body) =
        match control.identity().redeem_code(&grant.code, &grant.code_verifier).await {
            Err(Error::Refused(_)) => (StatusCode::BAD_REQUEST, json!({"error": "invalid_grant"})),
            token => (StatusCode::OK, json!({"access_token": token?, "token_type": "bearer"})),
        };
    Ok((status, [(header::CACHE_CONTROL, "no-store")], Json(body)).into_response())
}

async fn run_page(Path((_, _, run)): Path<(String, String, String)>) -> Answer<Redirect> {
    Ok(Redirect::to(&format!("/ui/jobs/{}", ids::job_in("run", &run)?)))
}

async fn account(caller: Caller) -> Answer {
    let name = &caller.user()?.name;
    one(
        json!({"type": "users", "id": format!("user-{}", ids::encode(name)), "attributes": {"username": name}}),
    )
}

fn own_organization(caller: &Caller) -> Value {
    let team = caller.reader.team();
    json!({"type": "organizations", "id": team, "attributes": {"name": team}})
}

async fn organizations(caller: Caller, Query(parameters): Query<Parameters>) -> Answer<Response> {
    parameters.page(&[&caller], |caller| own_organization(caller))
}

async fn organization(caller: Caller, Path(name): Path<String>) -> Answer {
    caller.check_organization(&name)?;
    one(own_organization(&caller))
}

async fn entitlements(caller: Caller, Path(name): Path<String>) -> Answer {
    caller.check_organization(&name)?;
    let attributes =
        json!({"operations": true, "state-storage": true, "private-module-registry": true});
    one(json!({"type": "entitlement-sets", "id": caller.reader.team(), "attributes": attributes}))
}
