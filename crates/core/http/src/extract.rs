//! Axum extractors that reject bad requests in tfleet's error format.
//!
//! List the caller's extractor first in a handler, so that no work is done before authentication.
//! Agent extractors fill in the current span's `runner` or `job` field, if the span has one.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tfleet_control::{Control, JobAccess, KeyAccess, LaunchAccess, RunnerAccess};
use tfleet_types::{Principal, Problem, ProblemCode, Secret, limits};
use tracing::Span;

use crate::Refusal;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// A caller with a launch token.
pub struct Launch(pub LaunchAccess);
/// A caller with an external runner's key.
pub struct Key(pub KeyAccess);
pub struct User(pub Principal);
/// A token that is yet to be checked.
pub struct Bearer(pub Secret);
pub struct Runner(pub RunnerAccess);
/// A caller with a job token.
pub struct Lease(pub JobAccess);
pub struct IdempotencyKey(pub Option<String>);
pub struct Path<T>(pub T);
pub struct Query<T>(pub T);
pub struct Body<T>(pub T);

pub fn bearer(parts: &Parts) -> Result<Secret, Problem> {
    let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim().into()),
        _ => Err(Problem::new(ProblemCode::Unauthenticated, "the request has no token")
            .hint("send `Authorization: Bearer TOKEN`")),
    }
}

impl FromRequestParts<Arc<Control>> for Launch {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        control: &Arc<Control>,
    ) -> Result<Self, Refusal> {
        let access = control.identity().authenticate_launch(&bearer(parts)?).await?;
        Span::current().record("runner", access.runner().as_str());
        Ok(Self(access))
    }
}

impl FromRequestParts<Arc<Control>> for User {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        control: &Arc<Control>,
    ) -> Result<Self, Refusal> {
        Ok(Self(control.identity().authenticate(&bearer(parts)?).await?))
    }
}

impl FromRequestParts<Arc<Control>> for Key {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        control: &Arc<Control>,
    ) -> Result<Self, Refusal> {
        Ok(Self(control.identity().authenticate_key(&bearer(parts)?).await?))
    }
}

impl FromRequestParts<Arc<Control>> for Runner {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        control: &Arc<Control>,
    ) -> Result<Self, Refusal> {
        let access = control.identity().authenticate_runner(&bearer(parts)?).await?;
        Span::current().record("runner", access.runner().as_str());
        Ok(Self(access))
    }
}

impl FromRequestParts<Arc<Control>> for Lease {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        control: &Arc<Control>,
    ) -> Result<Self, Refusal> {
        let access = control.identity().authenticate_job(&bearer(parts)?).await?;
        Span::current().record("job", access.job().as_str());
        Ok(Self(access))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Bearer {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Ok(Self(bearer(parts)?))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let key = parts.headers.get("idempotency-key");
        Ok(Self(key.map(|key| key.as_bytes().escape_ascii().to_string())))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|error| Problem::invalid(error.body_text()))?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        Ok(Self(query.map_err(|error| Problem::invalid(error.body_text()))?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        Ok(Self(parse_json(&read_body(request.into_body(), limits::REQUEST_BYTES).await?)?))
    }
}

pub async fn read_body(body: axum::body::Body, limit: u64) -> Result<Bytes, Problem> {
    let read = async {
        let (mut pieces, mut whole) = (body.into_data_stream(), Vec::new());
        while let Some(piece) = pieces.next().await {
            whole.extend(piece.map_err(|_| Problem::invalid("the request's body was cut off"))?);
            limits::check("the request", whole.len() as u64, limit)?;
        }
        Ok(whole.into())
    };
    let late = |_| Problem::invalid("the request's body took too long to arrive");
    tokio::time::timeout(BODY_TIMEOUT, read).await.map_err(late)?
}

pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    let json = tfleet_types::decode_text(body);
    serde_json::from_str(&json.ok_or_else(|| Problem::invalid("the request is not UTF-8"))?)
        .map_err(|error| {
            Problem::invalid(tfleet_types::shorten(
                &format!("the request is not valid: {error}"),
                1000,
            ))
        })
}
