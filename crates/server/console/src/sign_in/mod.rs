//! Signing in with a token or a ticket.

mod issuer;
pub(crate) mod oidc;

use std::sync::Arc;

use axum::extract::{RawQuery, Request, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use tfleet_control::Control;
use tfleet_http::{Refusal, status_of};
use tfleet_types::{Problem, ProblemCode, Secret, TokenKind};

use crate::cookies::{CookieJar, SetCookies};
use crate::failure::Answer;
use crate::fields::Fields;
use crate::guard::header;
use crate::{HOME, cookies, frame, session_path, widgets};

pub(crate) async fn page(
    State(control): State<Arc<Control>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let query = Fields::of(query.unwrap_or_default().as_bytes());
    let Some(ticket) = query.text("ticket") else { return form(&control, &query, None) };
    // Ask before using a ticket from another site, whose link could sign the reader in as its
    // author. A link from a chat app looks like one from `tfleet ui`, so also ask before switching
    // users.
    let latest = CookieJar::of(&control, &headers).get(cookies::LATEST).unwrap_or_default();
    if header(&headers, "sec-fetch-site") == Some("none")
        && !control.identity().would_change_user(&latest, &ticket.into()).await
    {
        return enter(&control, &headers, &query).await;
    }
    let body = html! {
        h1 { "Sign in" }
        form.card.stack method="post" action="/ui/sign-in" {
            p { "Go on only if this link came from your own " code { "tfleet ui" } "." }
            input type="hidden" name="ticket" value=(ticket);
            button.primary { "Sign in" }
        }
    };
    frame::bare("Sign in", &body)
}

pub(crate) async fn submit(State(control): State<Arc<Control>>, request: Request) -> Answer {
    let (parts, body) = request.into_parts();
    Ok(enter(&control, &parts.headers, &Fields::read(body).await?).await)
}

async fn enter(control: &Control, headers: &HeaderMap, fields: &Fields) -> Response {
    let (secret, kind, refusal) = match fields.text("ticket") {
        Some(ticket) => {
            (ticket, TokenKind::Ticket, "that link is used or expired; run `tfleet ui` again")
        }
        None => (
            fields.text("token").unwrap_or_default(),
            TokenKind::Api,
            "that token is wrong, expired or revoked",
        ),
    };
    match control.identity().sign_in(&secret.trim().into(), kind).await.map_err(Refusal::from) {
        Ok(session) => {
            redirect_signed_in(&CookieJar::of(control, headers), &session, fields.text("next"))
        }
        Err(Refusal(mut problem)) => {
            if problem.code == ProblemCode::Unauthenticated {
                problem = Problem::new(problem.code, refusal);
            }
            (status_of(problem.code), form(control, fields, Some(&problem))).into_response()
        }
    }
}

pub(crate) fn redirect_signed_in(
    jar: &CookieJar,
    session: &Secret,
    next: Option<&str>,
) -> Response {
    let (cookies, page) = session_cookies(jar, session, next);
    (cookies, Redirect::to(&page)).into_response()
}

/// A new session's cookies, and its first page.
fn session_cookies(jar: &CookieJar, session: &Secret, next: Option<&str>) -> (SetCookies, String) {
    let (cookies, home) = jar.start_session(session);
    (cookies, own_page(next).replacen(HOME, &home, 1))
}

/// `next` comes from a URL, and must not lead to another site or into another session.
fn own_page(next: Option<&str>) -> &str {
    let is_own = |next: &&str| {
        let lower = next.to_ascii_lowercase();
        next.len() <= 1000
            && next.starts_with("/ui/")
            && next.bytes().all(|b| b.is_ascii_graphic() && b != b'\\')
            && !["//", "/.", "/%2e", "ticket=", session_path::PREFIX]
                .iter()
                .any(|it| lower.contains(it))
    };
    next.filter(is_own).unwrap_or(HOME)
}

fn form(control: &Control, fields: &Fields, problem: Option<&Problem>) -> Response {
    let (next, has_oidc) = (own_page(fields.text("next")), control.config().oidc.is_some());
    // A link without the session's path sends even a signed-in user here. `console.js` then takes
    // them on to `next`.
    let resume = fields.text("next").filter(|_| problem.is_none()).map(|_| next);
    let body = html! {
        h1 data-resume=[resume] { "Sign in" }
        @if let Some(problem) = problem { (widgets::problem(problem)) }
        form.card.stack method="post" action="/ui/sign-in" {
            @if has_oidc {
                a.button.primary href={ "/ui/oidc/start" (Fields::default().with("next", next)) } { "Use single sign-on" }
                hr;
            }
            input type="hidden" name="next" value=(next);
            label { "Token" input type="password" name="token" required autocomplete="off" autofocus[!has_oidc]; }
            button.primary[!has_oidc] { "Sign in" }
            p.quiet { "Or run " code { "tfleet ui" } ", which opens the console signed in." }
        }
    };
    frame::bare("Sign in", &body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn next_page_is_always_ours() {
        assert_eq!(own_page(Some("/ui/jobs?status=failed")), "/ui/jobs?status=failed");
        for next in ["/ui/s/key", "/ui/../../s/key", "/ui/%2E./%2e./s/key"] {
            assert_eq!(own_page(Some(next)), HOME, "{next}");
        }
        for next in
            ["//x.test", "https://x.test/ui/", "/ui/..//x.test", "/ui/\\x", "/ui/\r\nX: y", "/ui/é"]
        {
            assert_eq!(own_page(Some(next)), HOME, "{next}");
        }
    }
}
