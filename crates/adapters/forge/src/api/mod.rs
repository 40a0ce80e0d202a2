//! Calls to a forge with one repository's credential.

mod app;
mod http;
mod pace;
mod pages;

use std::sync::Arc;
use std::time::Duration;

use app::InstallationToken;
pub(crate) use http::Answer;
use http::Http;
use pace::RESERVED_WRITES;
pub use pace::WriteRateLimiter;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tfleet_config::{ForgeAddress, ForgeKind};
use tfleet_ports::{Clock, ForgeError, ForgeResult, Secrets};
use tfleet_types::{GitLogin, Secret};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Escapes `text` as one segment of a URL's path.
pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Escapes `text` as several segments of a URL's path, keeping its slashes.
pub(crate) fn escape_parts(text: &str) -> String {
    text.split('/').map(escape).collect::<Vec<_>>().join("/")
}

/// The retryable error for a result that the forge is still computing in the background.
pub(crate) fn not_ready_error(cause: &str) -> ForgeError {
    ForgeError::Unavailable { cause: cause.into(), retry_after: Some(Duration::from_secs(2)) }
}

#[derive(Deserialize)]
pub(crate) struct Identified {
    pub(crate) id: u64,
}

pub(crate) struct Api {
    pub(crate) address: ForgeAddress,
    pub(crate) clock: Arc<dyn Clock>,
    secrets: Arc<dyn Secrets>,
    http: Http,
    pace: WriteRateLimiter,
    installation: Mutex<Option<InstallationToken>>,
}

impl Api {
    pub(crate) fn new(
        address: ForgeAddress,
        secrets: Arc<dyn Secrets>,
        clock: Arc<dyn Clock>,
        pace: WriteRateLimiter,
    ) -> Self {
        let http = Http::new(clock.clone());
        Self { address, clock, secrets, http, pace, installation: Mutex::default() }
    }

    pub(crate) fn is_app(&self) -> bool {
        self.address.app_id.is_some()
    }

    pub(crate) fn at_root(&self, path: &str) -> String {
        format!("{}{path}", self.address.api_url)
    }

    pub(crate) fn in_repository(&self, path: &str) -> String {
        let project = &self.address.project;
        self.at_root(&match self.address.kind {
            ForgeKind::GitLab => format!("/projects/{}{path}", escape(project)),
            _ => format!("/repos/{}{path}", escape_parts(project)),
        })
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        url: &str,
        body: Option<&Value>,
    ) -> ForgeResult<Answer> {
        let is_write = method != Method::GET && !url.ends_with("/graphql");
        if is_write && self.address.kind == ForgeKind::GitHub {
            let api = self.address.api_url.clone();
            self.pace.0.acquire(api, self.clock.now(), Duration::ZERO).map_err(|wait| {
                let cause = "GitHub takes only 80 writes a minute".into();
                ForgeError::Unavailable { cause, retry_after: Some(wait) }
            })?;
        }
        if !self.is_app() {
            return self.http.send(method, url, self.stored_token().await?, body).await;
        }
        let app = self.at_root("/app");
        if url.strip_prefix(&app).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
            return self.http.send(method, url, self.app_jwt().await?, body).await;
        }
        let answer = self.http.send(method, url, self.installation_token().await?, body).await?;
        // A token can be revoked, and never gains the permissions that the App is given later.
        if matches!(answer.status.as_u16(), 401 | 403) && !answer.is_rate_limit() {
            *self.installation.lock() = None;
        }
        if answer.status == StatusCode::UNAUTHORIZED {
            return Err(not_ready_error(
                "GitHub no longer takes the App's token; a new one will be made",
            ));
        }
        Ok(answer)
    }

    pub(crate) fn write_delay(&self) -> Option<Duration> {
        let (api, now) = (&self.address.api_url, self.clock.now());
        Some(self.pace.0.time_until(api, RESERVED_WRITES + 1, now)).filter(|it| !it.is_zero())
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, url: &str) -> ForgeResult<T> {
        self.send(Method::GET, url, None).await?.json()
    }

    /// Returns `None` if the repository exists but the resource does not.
    pub(crate) async fn find<T: DeserializeOwned>(&self, url: &str) -> ForgeResult<Option<T>> {
        let answer = self.send(Method::GET, url, None).await?;
        match answer.status {
            // A repository that we may not see also gives a 404, so check that it is visible.
            StatusCode::NOT_FOUND => self.repository_id().await.map(|_| None),
            StatusCode::CONFLICT if answer.says("empty") => Ok(None),
            _ => answer.json().map(Some),
        }
    }

    pub(crate) async fn post(&self, url: &str, body: &Value) -> ForgeResult<Answer> {
        self.send(Method::POST, url, Some(body)).await
    }

    pub(crate) async fn repository_id(&self) -> ForgeResult<u64> {
        Ok(self.get::<Identified>(&self.in_repository("")).await?.id)
    }

    pub(crate) async fn git_login(&self, user: &str) -> ForgeResult<GitLogin> {
        let token =
            if self.is_app() { self.fetching_token().await? } else { self.stored_token().await? };
        Ok(GitLogin { user: user.into(), token })
    }

    async fn stored_token(&self) -> ForgeResult<Secret> {
        let token = self.stored_credential().await?;
        match token.expose() {
            text if text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token),
            text if text.starts_with("-----BEGIN") => {
                Err(self.bad_secret("is a private key, which needs `forge.app_id`"))
            }
            _ => Err(self.bad_secret("holds characters that no token has")),
        }
    }

    async fn stored_credential(&self) -> ForgeResult<Secret> {
        let stored = self.secrets.get(&self.address.secret).await.map_err(|error| {
            ForgeError::Unavailable { cause: error.to_string(), retry_after: None }
        })?;
        let text = stored.as_ref().map(crate::trimmed).filter(|text| !text.is_empty());
        text.map(Secret::from).ok_or_else(|| self.bad_secret("is not set"))
    }

    fn bad_secret(&self, fault: &str) -> ForgeError {
        ForgeError::Refused(format!("the secret `{}` {fault}", self.address.secret))
    }
}
