//! JSON:API documents: request bodies, resources, pages and errors.

use std::collections::BTreeMap;

use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tfleet_http::extract::parse_json;
use tfleet_http::{Refusal, read_body, status_of};
use tfleet_types::{Problem, ProblemCode, limits};

/// The largest page, which is also the default, since each page of workspaces reads them all.
const PAGE_SIZE: usize = 100;

pub type Answer<T = Response> = Result<T, ApiError>;

/// A [`Problem`] as the protocol's error. A client shows the text, unless the status is 401 or 404.
pub struct ApiError(pub(crate) Problem);

impl<E: Into<Refusal>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.into().0)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Problem { code, message, hint, .. } = self.0;
        let status = match code {
            ProblemCode::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            code => status_of(code),
        };
        let error = json!({"status": status.as_str(), "title": message, "detail": hint});
        (status, document(json!({"errors": [error]}))).into_response()
    }
}

pub(crate) fn document(body: Value) -> Response {
    ([(header::CONTENT_TYPE, "application/vnd.api+json")], body.to_string()).into_response()
}

pub(crate) fn one(resource: Value) -> Answer {
    Ok(document(json!({"data": resource})))
}

pub(crate) fn created(resource: Value) -> Answer {
    Ok((StatusCode::CREATED, one(resource)?).into_response())
}

/// A relationship to one resource.
pub(crate) fn link(kind: &str, id: impl ToString) -> Value {
    json!({"data": {"type": kind, "id": id.to_string()}})
}

/// The parameters of a request. A client adds many that mean nothing here.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The items of a comma-separated parameter.
    pub(crate) fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).into_iter().flat_map(|list| list.split(','))
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<usize>, Problem> {
        let number = self.get(name).map(str::parse).transpose();
        number.map_err(|_| Problem::invalid(format!("`{name}` must be a number")))
    }

    /// The requested page of `items`.
    pub(crate) fn page<T>(&self, items: &[T], resource: impl Fn(&T) -> Value) -> Answer {
        let size = self.number("page[size]")?.unwrap_or(PAGE_SIZE).clamp(1, PAGE_SIZE);
        let number = self.number("page[number]")?.unwrap_or(1).max(1);
        let pages = items.len().div_ceil(size).max(1);
        let data: Vec<_> =
            items.chunks(size).nth(number - 1).unwrap_or_default().iter().map(resource).collect();
        let pagination = json!({
            "current-page": number,
            "prev-page": (number > 1).then(|| number - 1),
            "next-page": (number < pages).then(|| number + 1),
            "total-pages": pages,
            "total-count": items.len(),
        });
        Ok(document(json!({"data": data, "meta": {"pagination": pagination}})))
    }
}

/// The `data` of a request's body.
#[derive(Deserialize)]
pub(crate) struct Body<T> {
    pub(crate) data: T,
}

#[derive(Deserialize)]
pub(crate) struct Resource<A: Default, R: Default = ()> {
    #[serde(default)]
    pub(crate) attributes: A,
    #[serde(default)]
    pub(crate) relationships: R,
}

#[derive(Deserialize)]
pub(crate) struct Identified {
    pub(crate) id: String,
}

impl<T: DeserializeOwned> Body<T> {
    pub(crate) async fn read(body: axum::body::Body, limit: u64) -> Answer<Self> {
        Ok(parse_json(&read_body(body, limit).await?)?)
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        Self::read(request.into_body(), limits::REQUEST_BYTES).await
    }
}
