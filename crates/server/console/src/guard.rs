//! Middleware that refuses cross-site forms, and adds security headers to every response.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tfleet_control::Control;
use tfleet_types::{Problem, ProblemCode};

use crate::failure::Failure;

pub(crate) const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) async fn guard(
    State(control): State<Arc<Control>>,
    request: Request,
    next: Next,
) -> Response {
    let is_allowed =
        request.method().is_safe() || is_our_own(request.headers(), control.public_url());
    let mut response = match is_allowed {
        true => next.run(request).await,
        false => {
            Failure::from(Problem::new(ProblemCode::Forbidden, "that form came from another site"))
                .into_response()
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Browsers send `Sec-Fetch-Site` only over TLS or to loopback, but `Origin` with every form.
fn is_our_own(headers: &HeaderMap, public_url: Option<&str>) -> bool {
    if let Some(site) = header(headers, "sec-fetch-site") {
        return site == "same-origin";
    }
    header(headers, "origin").is_none_or(|origin| {
        let host = origin.split_once("://").map(|(_, host)| host);
        Some(origin) == public_url
            || host.is_some() && host == header(headers, header::HOST.as_str())
    })
}
