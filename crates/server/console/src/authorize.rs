//! The page on which a user lets `terraform login` have a token.

use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Redirect};
use maud::html;
use tfleet_types::{Problem, is_loopback};
use url::Url;

use crate::failure::Answer;
use crate::fields::Fields;
use crate::frame::{self, Area};
use crate::guard::POLICY;
use crate::visitor::{VerifiedForm, Visitor};

const FIELDS: [&str; 4] = ["redirect_uri", "state", "code_challenge", "code_challenge_method"];

/// The engine's listener, which gets the code, and the engine's PKCE challenge.
fn request(fields: &Fields) -> Result<(Url, &str), Problem> {
    let listener: Url = fields.required("redirect_uri")?;
    // A code that is sent to any other machine would be a token for whoever made the link.
    if listener.scheme() != "http" || !listener.host_str().is_some_and(is_loopback) {
        return Err(Problem::invalid("redirect_uri: it must lead to this machine"));
    }
    let is_s256 = fields.text("code_challenge_method") == Some("S256");
    let challenge = fields.text("code_challenge").filter(|it| is_s256 && it.len() == 43);
    Ok((
        listener,
        challenge
            .ok_or_else(|| Problem::invalid("code_challenge: it must be of the method S256"))?,
    ))
}

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let ((listener, _), who) = (request(&visitor.query)?, visitor.who());
    let content = html! {
        h1 { "Log in from Terraform or OpenTofu" }
        (visitor.form("/ui/authorize", "card stack", html! {
            p {
                "The program gets a token that acts as " strong { (who.name) } ", "
                (who.role.as_str()) " in team " strong { (who.team) } "."
            }
            p { "Go on only if you have just run " code { "terraform login" } " or " code { "tofu login" } "." }
            @for name in FIELDS { input type="hidden" name=(name) value=[visitor.query.text(name)]; }
            button.primary { "Allow" }
        }))
    };
    let mut page = frame::page(&visitor, Area::Account, "Log in", &content)?;
    // A browser applies `form-action` to the redirect that follows the form, too.
    let origin = listener.origin().ascii_serialization();
    if let Ok(policy) =
        HeaderValue::try_from(POLICY.replace("form-action", &format!("form-action {origin}")))
    {
        page.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    }
    Ok(page)
}

pub(crate) async fn allow(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    let (mut listener, challenge) = request(&form)?;
    let code = visitor.control.identity().authorize_engine(&visitor.session, challenge).await?;
    listener
        .query_pairs_mut()
        .append_pair("code", code.expose())
        .append_pair("state", form.text("state").unwrap_or_default());
    Ok(Redirect::to(listener.as_str()).into_response())
}
