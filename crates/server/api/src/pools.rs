//! Pools and their runners.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{PoolModeRequest, PoolView, RunnerView};
use tfleet_control::Control;
use tfleet_http::extract::{Body, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::PoolName;

pub(crate) fn routes() -> Routes {
    routes![list_pools, set_pool_mode, list_runners]
}

/// List the pools that the caller's team may use.
#[utoipa::path(get, path = "/pools",
    responses((status = 200, description = "The pools", body = Vec<PoolView>)))]
async fn list_pools(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<Vec<PoolView>> {
    Ok(Json(control.fleet().list_pools(&user).await?))
}

/// Pause, drain or resume a pool.
#[utoipa::path(post, path = "/pools/{pool}/mode", params(("pool" = PoolName, Path)),
    request_body = PoolModeRequest,
    responses((status = 200, description = "The pool", body = PoolView)))]
async fn set_pool_mode(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(pool): Path<PoolName>,
    Body(request): Body<PoolModeRequest>,
) -> Answer<PoolView> {
    Ok(Json(control.fleet().set_pool_mode(&user, &pool, request.mode).await?))
}

/// List live runners.
#[utoipa::path(get, path = "/runners",
    responses((status = 200, description = "The runners", body = Vec<RunnerView>)))]
async fn list_runners(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<Vec<RunnerView>> {
    Ok(Json(control.fleet().list_runners(&user).await?))
}
