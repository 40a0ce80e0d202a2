//! The loopback endpoint from which AWS SDKs get credentials, and the `credential_process` command
//! that calls it for a named profile.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing};
use serde_json::{Value, json};
use tfleet_log::Log;
use tfleet_types::{Credentials, LogKind, Problem, ProfileName, Secret};

use super::credential_cache::{CredentialCache, Profile};
use crate::Result;

/// These variables tell `credential_process` how to call the endpoint. A command line
/// would expose the token.
pub(super) const URL_VARIABLE: &str = "TFLEET_CREDENTIALS_URL";
pub(super) const TOKEN_VARIABLE: &str = "TFLEET_CREDENTIALS_TOKEN";
/// Within the minute that the SDKs give a `credential_process`.
const ASK_TIMEOUT: Duration = Duration::from_secs(55);

pub(super) struct Endpoint {
    pub(super) credential_cache: CredentialCache,
    pub(super) token: Secret,
    pub(super) log: Log,
}

type Answer<T> = std::result::Result<T, (StatusCode, Json<Value>)>;

impl Endpoint {
    pub(super) fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route("/", routing::get(as_for_a_container))
            .route("/{profile}", routing::get(as_for_a_process))
            .with_state(self)
    }

    async fn credentials(&self, headers: &HeaderMap, profile: Profile) -> Answer<Credentials> {
        let refuse = |status: StatusCode, message: &str| {
            (status, Json(json!({"code": status.as_str(), "message": message})))
        };
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        if token.is_none_or(|token| Secret::from(token) != self.token) {
            return Err(refuse(StatusCode::UNAUTHORIZED, "the token is not this job's"));
        }
        match self.credential_cache.current(&profile).await {
            Some(Ok(credentials)) => Ok(credentials),
            Some(Err(problem)) => {
                // Log the cause, since an SDK says little more than that it found no credentials.
                self.log.write(LogKind::Warning, &format!("No credentials: {problem}"));
                Err(refuse(StatusCode::BAD_GATEWAY, &problem.message))
            }
            None => Err(refuse(StatusCode::NOT_FOUND, "the job has no such role")),
        }
    }
}

async fn as_for_a_container(
    State(endpoint): State<Arc<Endpoint>>,
    headers: HeaderMap,
) -> Answer<Json<Value>> {
    let credentials = endpoint.credentials(&headers, None).await?;
    Ok(Json(json!({
        "AccessKeyId": credentials.access_key_id,
        "SecretAccessKey": credentials.secret_access_key,
        "Token": credentials.session_token,
        "Expiration": credentials.expires_at.to_string(),
    })))
}

async fn as_for_a_process(
    State(endpoint): State<Arc<Endpoint>>,
    Path(profile): Path<ProfileName>,
    headers: HeaderMap,
) -> Answer<Json<Value>> {
    let credentials = endpoint.credentials(&headers, Some(profile)).await?;
    Ok(Json(json!({
        "Version": 1,
        "AccessKeyId": credentials.access_key_id,
        "SecretAccessKey": credentials.secret_access_key,
        "SessionToken": credentials.session_token,
        "Expiration": credentials.expires_at.to_string(),
    })))
}

/// Calls the endpoint, and returns the JSON that `credential_process` must print for `profile`.
pub(crate) async fn ask_for(profile: &ProfileName) -> Result<String> {
    let [Ok(url), Ok(token)] = [URL_VARIABLE, TOKEN_VARIABLE].map(std::env::var) else {
        return Err(Problem::invalid("this command works only within a job that has roles"));
    };
    let ask = async {
        let http = reqwest::Client::builder().no_proxy().timeout(ASK_TIMEOUT).build()?;
        let answer =
            http.get(format!("{url}{profile}")).header(AUTHORIZATION, token).send().await?;
        reqwest::Result::Ok((answer.status(), answer.text().await?))
    };
    match ask.await {
        Ok((StatusCode::OK, credentials)) => Ok(credentials),
        Ok((_, refusal)) => Err(Problem::failed(format!("profile `{profile}`: {refusal}"))),
        Err(error) => Err(Problem::failed(format!("could not ask the agent: {error}"))),
    }
}
