//! Single sign-on: OpenID Connect's code flow, with PKCE.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{RawQuery, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use maud::html;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tfleet_config::Oidc;
use tfleet_control::Control;
use tfleet_types::{Problem, ProblemCode, UserName, shorten};

use super::issuer::{Claims, Issuer, Redemption};
use super::{own_page, session_cookies};
use crate::cookies::CookieJar;
use crate::failure::Answer;
use crate::fields::Fields;
use crate::guard::header;
use crate::session_path::is_from_elsewhere;
use crate::{cookies, frame, session_path};

const ATTEMPT_LIFE: Duration = Duration::from_secs(600);

/// One sign-in attempt. Its state, nonce and PKCE verifier all derive from one secret in a cookie,
/// so the server stores nothing for an unauthenticated visitor.
struct Attempt<'a>(&'a str);

impl Attempt<'_> {
    fn derive(&self, purpose: &str) -> String {
        hashed(&format!("{purpose} {}", self.0))
    }
}

fn hashed(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

fn settings(control: &Control) -> Result<&Oidc, Problem> {
    control
        .config()
        .oidc
        .as_ref()
        .ok_or_else(|| Problem::not_found("this server has no single sign-on"))
}

/// The provider accepts only registered redirect URLs, so a forged `Host` header is harmless.
fn callback_url(control: &Control, headers: &HeaderMap) -> String {
    let by_host = || format!("https://{}", header(headers, "host").unwrap_or_default());
    control.public_url().map_or_else(by_host, str::to_owned) + "/ui/oidc/callback"
}

pub(super) fn refused(why: impl AsRef<str>) -> Problem {
    Problem::new(ProblemCode::Unauthenticated, shorten(why.as_ref(), 500))
}

pub(crate) async fn start(
    State(control): State<Arc<Control>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Answer {
    let oidc = settings(&control)?;
    let mut url = Issuer::discover(oidc).await?.authorization_url();
    let secret = control.nonce();
    let attempt = Attempt(&secret);
    url.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", &oidc.client_id),
        ("redirect_uri", &callback_url(&control, &headers)),
        ("scope", format!("openid {}", oidc.scopes.join(" ")).trim_end()),
        ("state", &attempt.derive("state")),
        ("nonce", &attempt.derive("nonce")),
        ("code_challenge", &hashed(&attempt.derive("verifier"))),
        ("code_challenge_method", "S256"),
    ]);
    let query = Fields::of(query.unwrap_or_default().as_bytes());
    let kept = format!("{}.{secret}", URL_SAFE_NO_PAD.encode(own_page(query.text("next"))));
    let cookie = CookieJar::of(&control, &headers).set(cookies::ATTEMPT, &kept, ATTEMPT_LIFE);
    Ok((cookie, Redirect::to(url.as_str())).into_response())
}

pub(crate) async fn callback(
    State(control): State<Arc<Control>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Answer {
    let (oidc, jar) = (settings(&control)?, CookieJar::of(&control, &headers));
    let query = Fields::of(query.unwrap_or_default().as_bytes());
    let kept = jar.get(cookies::ATTEMPT).unwrap_or_default();
    let attempt = kept.split_once('.').map(|(next, secret)| (next, Attempt(secret)));
    let (next, attempt) = attempt
        .filter(|(_, it)| query.text("state") == Some(&it.derive("state")))
        .ok_or_else(|| {
            refused("this sign-in did not begin in this browser, or took over ten minutes")
                .hint("sign in again, at the server's `public_url`")
        })?;
    let code = query.text("code").ok_or_else(|| {
        let why =
            query.text("error_description").or(query.text("error")).unwrap_or("it gave no code");
        refused(format!("the identity provider refused: {why}"))
    })?;
    let redemption = Redemption {
        code,
        redirect_uri: &callback_url(&control, &headers),
        verifier: &attempt.derive("verifier"),
        nonce: &attempt.derive("nonce"),
        client_secret: control.identity().oidc_client_secret().await?,
    };
    let claims = Issuer::discover(oidc).await?.redeem(redemption).await?;
    let (claimed, groups) = (user_of(oidc, &claims)?, groups_of(oidc, &claims)?);
    let subject = claims.get("sub").and_then(Value::as_str).filter(|it| !it.is_empty());
    let subject = subject.ok_or_else(|| refused("the identity provider gave no `sub`"))?;
    let (user, session) = control.identity().sign_in_as(subject, &claimed, &groups).await?;
    let next = URL_SAFE_NO_PAD.decode(next).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let (cookies, page) = session_cookies(&jar, &session, next.as_deref());
    // Session paths refuse cross-site navigation, as from the provider, so show a link to click.
    let answer = if page.starts_with(session_path::PREFIX) && is_from_elsewhere(&headers) {
        let body = html! {
            h1 { "Signed in" }
            p.actions { a.button.primary href=(page) { "Continue as " (user) } }
        };
        frame::bare("Signed in", &body)
    } else {
        Redirect::to(&page).into_response()
    };
    Ok((jar.clear(cookies::ATTEMPT), cookies, answer).into_response())
}

fn user_of(oidc: &Oidc, claims: &Claims) -> Result<UserName, Problem> {
    let claim = &oidc.user_claim;
    let name = claims.get(claim).and_then(Value::as_str).ok_or_else(|| {
        refused(format!("the identity provider gave no `{claim}`"))
            .hint("see `oidc.scopes` and `oidc.user_claim`")
    })?;
    // Cognito writes the flag as text, and Entra ID leaves it out.
    if claim == "email" && claims.get("email_verified").is_some_and(|it| it != true && it != "true")
    {
        return Err(refused(format!("the identity provider has not verified {name}")));
    }
    name.parse().map_err(|error| refused(format!("{error}")).hint("see `oidc.user_claim`"))
}

fn groups_of<'a>(oidc: &Oidc, claims: &'a Claims) -> Result<Vec<&'a str>, Problem> {
    // Entra ID omits the groups of a user who has over 200, and signals that in these two ways.
    let is_left_out =
        claims.get("_claim_names").is_some_and(|it| it[&oidc.groups_claim].is_string())
            || oidc.groups_claim == "groups" && claims.contains_key("hasgroups");
    match claims.get(&oidc.groups_claim) {
        Some(Value::Array(groups)) => Ok(groups.iter().filter_map(Value::as_str).collect()),
        None if is_left_out => Err(refused(
            "you are in too many groups for the identity provider to list",
        )
        .hint(
            "an admin can send app roles instead, or only the groups assigned to the application",
        )),
        one => Ok(one.and_then(Value::as_str).into_iter().collect()),
    }
}
