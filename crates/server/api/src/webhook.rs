//! The generic webhook, which queues a job from a signed request.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use tfleet_api_types::{JobView, WebhookPayload};
use tfleet_control::Control;
use tfleet_http::extract::{parse_json, read_body};
use tfleet_http::signature::{Delivery, SigningKey};
use tfleet_http::{Refusal, Routes, routes};
use tfleet_types::{Problem, ProblemCode, RepositoryName, limits};

use crate::jobs::accepted;

pub(crate) fn routes() -> Routes {
    routes![generic_webhook]
}

/// The only part of a body that is parsed before its signature is checked.
#[derive(Deserialize)]
struct Addressee {
    repository: RepositoryName,
}

/// Queue a job for a configured repository. Sign the request as Standard Webhooks specifies.
#[utoipa::path(post, path = "/webhooks/generic", request_body = WebhookPayload, security(()),
    params(
        ("webhook-id" = String, Header, description = "A repeat makes no second job"),
        ("webhook-timestamp" = u64, Header, description = "Seconds since 1970"),
        ("webhook-signature" = String, Header, description = "`v1,` and the base64 HMAC")),
    responses(
        (status = 202, description = "Queued", body = JobView),
        (status = 200, description = "The job that this delivery made before", body = JobView)))]
async fn generic_webhook(
    State(control): State<Arc<Control>>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<JobView>), Refusal> {
    let delivery = Delivery::read(&headers)?;
    let body = read_body(body, limits::WEBHOOK_BYTES).await?;
    let Addressee { repository: name } = parse_json(&body)?;
    let refuse = |why| Problem::new(ProblemCode::Forbidden, format!("repository `{name}` {why}"));

    let repository = control.config().repository(&name);
    let repository = repository.ok_or_else(|| refuse("is not in the server's config"))?;
    let secret = control.vault().webhook_secret(repository).await?;
    let key = secret.as_ref().and_then(SigningKey::parse);
    let key = key.ok_or_else(|| refuse("has no usable webhook secret"))?;
    delivery.verify(&key, &body, control.now())?;
    Ok(accepted(control.jobs().submit_webhook(repository, delivery.id, parse_json(&body)?).await?))
}
