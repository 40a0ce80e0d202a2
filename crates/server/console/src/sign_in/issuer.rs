//! Calls to the identity provider.

use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tfleet_config::Oidc;
use tfleet_types::{Problem, ProblemCode, Secret, is_loopback, root_cause, shorten};
use url::{Url, form_urlencoded};

use super::oidc::refused;

/// Five calls must fit in the 30 s that API Gateway waits.
const TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_BYTES: usize = 1024 * 1024;

pub(super) type Claims = serde_json::Map<String, Value>;

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

#[derive(Deserialize)]
struct Keys {
    /// Parsed one by one, since some keys may be of an unsupported type.
    keys: Vec<Value>,
}

pub(super) struct Redemption<'a> {
    pub(super) code: &'a str,
    pub(super) redirect_uri: &'a str,
    pub(super) verifier: &'a str,
    pub(super) nonce: &'a str,
    pub(super) client_secret: Option<Secret>,
}

pub(super) struct Issuer<'a> {
    oidc: &'a Oidc,
    http: Client,
    metadata: Metadata,
    authorization_url: Url,
}

fn unusable(what: &str, why: impl std::fmt::Display) -> Problem {
    let message = shorten(&format!("could not get {what} from the identity provider: {why}"), 500);
    tracing::warn!(message);
    Problem::new(ProblemCode::Unavailable, message)
}

impl<'a> Issuer<'a> {
    pub(super) async fn discover(oidc: &'a Oidc) -> Result<Self, Problem> {
        const WHAT: &str = "its settings";
        let issuer = oidc.issuer.trim_end_matches('/');
        let http = client_for(issuer).map_err(|error| unusable(WHAT, error))?;
        let metadata: Metadata =
            fetch(WHAT, http.get(format!("{issuer}/.well-known/openid-configuration"))).await?;
        if metadata.issuer.trim_end_matches('/') != issuer {
            return Err(unusable(WHAT, format!("it calls itself {}", metadata.issuer))
                .hint("see `oidc.issuer`"));
        }
        let authorization_url =
            Url::parse(&metadata.authorization_endpoint).map_err(|error| unusable(WHAT, error))?;
        Ok(Self { oidc, http, metadata, authorization_url })
    }

    pub(super) fn authorization_url(self) -> Url {
        self.authorization_url
    }

    pub(super) async fn redeem(&self, redemption: Redemption<'_>) -> Result<Claims, Problem> {
        let tokens = self.tokens(&redemption).await?;
        let mut claims = self.verify(&tokens.id_token).await?;
        if claims.get("nonce").is_none_or(|nonce| nonce != redemption.nonce) {
            return Err(refused("the identity provider's token is for another sign-in"));
        }
        // Okta and GitLab keep some claims out of the token.
        let is_thin = [&self.oidc.user_claim, &self.oidc.groups_claim]
            .iter()
            .any(|&it| !claims.contains_key(it))
            || self.oidc.user_claim == "email" && !claims.contains_key("email_verified");
        if is_thin
            && let (Some(url), Some(token)) =
                (&self.metadata.userinfo_endpoint, &tokens.access_token)
        {
            let mut more: Claims =
                fetch("the user's details", self.http.get(url).bearer_auth(token)).await?;
            if more.get("sub") != claims.get("sub") {
                return Err(refused("the identity provider's details are of another user"));
            }
            more.append(&mut claims);
            claims = more;
        }
        Ok(claims)
    }

    /// A provider lists the authentication methods it supports, not the one registered for this
    /// client. So try the standard's default, Basic, first: a refusal does not use up the code.
    async fn tokens(&self, redemption: &Redemption<'_>) -> Result<Tokens, Problem> {
        const WHAT: &str = "a token";
        let id = ("client_id", self.oidc.client_id.as_str());
        let Some(secret) = redemption.client_secret.as_ref().map(|it| it.expose().trim()) else {
            return fetch(WHAT, self.token_request(redemption, &[id])).await;
        };
        let methods = self.metadata.token_endpoint_auth_methods_supported.as_deref();
        let offers = |method: &str| methods.into_iter().flatten().any(|it| it == method);
        let offers_post = offers("client_secret_post");
        if offers("client_secret_basic") || !offers_post {
            let encoded =
                |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            // Okta refuses a `client_id` in the body together with Basic authentication.
            let basic = self.token_request(redemption, &[]);
            let answer = send(WHAT, basic.basic_auth(encoded(id.1), Some(encoded(secret)))).await?;
            let error = answer.body["error"].as_str().unwrap_or_default();
            if !(offers_post && matches!(error, "invalid_client" | "unauthorized_client")) {
                return answer.read(WHAT);
            }
        }
        fetch(WHAT, self.token_request(redemption, &[id, ("client_secret", secret)])).await
    }

    fn token_request(
        &self,
        redemption: &Redemption<'_>,
        client: &[(&str, &str)],
    ) -> RequestBuilder {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(client).extend_pairs([
            ("grant_type", "authorization_code"),
            ("code", redemption.code),
            ("redirect_uri", redemption.redirect_uri),
            ("code_verifier", redemption.verifier),
        ]);
        let request = self.http.post(&self.metadata.token_endpoint);
        request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.finish())
    }

    async fn verify(&self, token: &str) -> Result<Claims, Problem> {
        let invalid = |why: &dyn std::fmt::Display| {
            refused(format!("the identity provider's token is not valid: {why}"))
        };
        let header = jsonwebtoken::decode_header(token).map_err(|error| invalid(&error))?;
        let Keys { keys } = fetch("its keys", self.http.get(&self.metadata.jwks_uri)).await?;
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.metadata.issuer]);
        rules.set_audience(&[&self.oidc.client_id]);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        let keys = keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
        let keys = keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
        let mut outcome = Err(invalid(&"none of its keys signed it"));
        // These keys are public, so skip symmetric ones: anyone could sign with them.
        for key in keys
            .filter_map(|key| DecodingKey::from_jwk(&key).ok())
            .filter(|key| key.family() != AlgorithmFamily::Hmac)
        {
            outcome = outcome.or_else(|_| {
                jsonwebtoken::decode::<Claims>(token, &key, &rules).map_err(|error| invalid(&error))
            });
        }
        let claims = outcome?.claims;
        match claims.get("azp") {
            Some(party) if *party != *self.oidc.client_id => {
                Err(invalid(&"it was made for another client"))
            }
            _ => Ok(claims),
        }
    }
}

fn client_for(issuer: &str) -> reqwest::Result<Client> {
    let builder = Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
    let is_here = Url::parse(issuer).is_ok_and(|url| url.host_str().is_some_and(is_loopback));
    if is_here { builder.no_proxy() } else { builder }.build()
}

async fn fetch<T: DeserializeOwned>(what: &str, request: RequestBuilder) -> Result<T, Problem> {
    send(what, request).await?.read(what)
}

struct Answer {
    status: StatusCode,
    /// Null if the body is not JSON.
    body: Value,
}

async fn send(what: &str, request: RequestBuilder) -> Result<Answer, Problem> {
    let failed = |error: reqwest::Error| unusable(what, root_cause(&error));
    let mut response = request.header(ACCEPT, "application/json").send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(failed)? {
        body.extend(piece);
        if body.len() > ANSWER_BYTES {
            return Err(unusable(what, "the answer is over 1 MiB"));
        }
    }
    Ok(Answer {
        status: response.status(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

impl Answer {
    fn read<T: DeserializeOwned>(self, what: &str) -> Result<T, Problem> {
        let Self { status, body } = self;
        if !status.is_success() {
            let said = body["error_description"].as_str().or(body["error"].as_str());
            return Err(unusable(
                what,
                format!("{status} {}", said.unwrap_or_default()).trim_end(),
            ));
        }
        // Serde's own message might quote a token.
        serde_json::from_value(body)
            .map_err(|_| unusable(what, "the response is not valid OpenID Connect"))
    }
}
