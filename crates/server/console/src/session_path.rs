//! Protects a session from other ports on the same host, to which browsers also send cookies.
//!
//! Such a session has its pages under `/ui/s/KEY`. The key is the end of the session's secret, and
//! the cookie is the rest, so neither works alone. The cookie is set for that path only, so a
//! server that does not know the key never receives it.
//!
//! Page handlers see only `/ui` paths. This module strips the key from each request, and adds it to
//! the links in each response.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::any;
use tfleet_types::{Problem, Secret};
use tower::ServiceExt;

use crate::HOME;
use crate::failure::Answer;
use crate::guard::header;

pub(crate) const PREFIX: &str = "/ui/s/";
/// Half of a secret's random part, which leaves 128 bits on each side.
const KEY_LENGTH: usize = 32;
/// Passes the key to the page handlers. A client that sets this header must still know the key.
const KEY_HEADER: &str = "tfleet-session-key";
/// The HTML attributes that hold links to other pages.
const LINKS: [&str; 4] = ["href", "action", "data-follow", "data-page"];

pub(crate) fn key(headers: &HeaderMap) -> Option<&str> {
    header(headers, KEY_HEADER)
}

pub(crate) fn home(key: &str) -> String {
    format!("{PREFIX}{key}")
}

/// The part of a session's secret for its cookie, and the path that holds the rest.
pub(crate) fn split(session: &Secret) -> (&str, String) {
    let (cookie, key) = session.expose().split_at(session.expose().len() - KEY_LENGTH);
    (cookie, home(key))
}

/// Whether the browser reports that the request came from another site or port.
pub(crate) fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    matches!(header(headers, "sec-fetch-site"), Some("same-site" | "cross-site"))
}

pub(crate) fn route(pages: Router) -> Router {
    Router::new().route(&format!("{PREFIX}{{*page}}"), any(serve)).with_state(pages)
}

/// Returns the session key, and the URL path without it.
fn parse(uri: &Uri) -> Option<(&str, String)> {
    let rest = uri.path_and_query()?.as_str().strip_prefix(PREFIX)?;
    let (key, page) = rest.split_at_checked(KEY_LENGTH)?;
    key.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| (key, format!("{HOME}{page}")))
}

async fn serve(State(pages): State<Router>, request: Request) -> Answer {
    let (mut parts, body) = request.into_parts();
    let (uri, no_page) = (parts.uri.clone(), || Problem::not_found("there is no such page"));
    let (key, page) = parse(&uri).ok_or_else(no_page)?;
    // Another port can set cookies too, so a link from it could put the user in an attacker's
    // session.
    if parts.method.is_safe() && is_from_elsewhere(&parts.headers) {
        return Ok(Redirect::to(&page).into_response());
    }
    parts.uri = page.parse().map_err(|_| no_page())?;
    parts.headers.insert(KEY_HEADER, key.parse().map_err(|_| no_page())?);
    // The extensions hold this route's path parameter, which a page would mistake for its own.
    parts.extensions.clear();
    let Ok(response) = pages.oneshot(Request::from_parts(parts, body)).await;
    with_links_under(&home(key), response).await
}

async fn with_links_under(home: &str, response: Response) -> Answer {
    let (mut parts, mut body) = response.into_parts();
    let location = header(&parts.headers, "location").filter(|it| !it.starts_with(PREFIX));
    let location = location.and_then(|it| Some(format!("{home}{}", it.strip_prefix(HOME)?)));
    if let Some(location) = location.and_then(|it| HeaderValue::try_from(it).ok()) {
        parts.headers.insert(header::LOCATION, location);
    }
    if header(&parts.headers, "content-type").is_some_and(|it| it.starts_with("text/html")) {
        let page = to_bytes(body, usize::MAX).await;
        let page = page.map_err(|error| Problem::failed(error.to_string()))?;
        let mut page = String::from_utf8_lossy(&page).into_owned();
        // Every quote in a text or a value is escaped, so these match only real attributes.
        for name in LINKS {
            page = page.replace(&format!(" {name}=\"{HOME}"), &format!(" {name}=\"{home}"));
        }
        parts.headers.remove(header::CONTENT_LENGTH);
        body = Body::from(page);
    }
    Ok(Response::from_parts(parts, body))
}
