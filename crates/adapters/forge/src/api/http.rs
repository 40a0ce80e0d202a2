//! Sends one HTTP request to a forge, and interprets the response.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tfleet_ports::{Clock, ForgeError, ForgeResult};
use tfleet_types::{Secret, Timestamp, is_loopback, root_cause, shorten};
use url::Url;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// Gitea sends all the comments of a pull request at once.
const ANSWER_BYTES: usize = 32 << 20;
/// The wait that GitHub asks for when a rate-limit response names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(60);
/// No forge has a longer rate-limit window.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub(super) struct Http {
    client: OnceLock<ForgeResult<Client>>,
    clock: Arc<dyn Clock>,
}

impl Http {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { client: OnceLock::new(), clock }
    }

    /// Fails only if no complete response arrived. An error status is returned as an `Answer`.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &str,
        token: Secret,
        body: Option<&Value>,
    ) -> ForgeResult<Answer> {
        let url = parse_url(url)?;
        let call = format!("{method} {}{}", url.origin().ascii_serialization(), url.path());
        let failed = |error| unavailable(format!("{call} failed: {}", describe(error)), None);
        let client = self.client.get_or_init(|| build_client(&url));
        let client = client.as_ref().map_err(Clone::clone)?;
        let mut request = client
            .request(method, url)
            .bearer_auth(token.expose())
            .header("accept", "application/json");
        if let Some(body) = body {
            request = request.json(body);
        }
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > ANSWER_BYTES {
                let limit = ANSWER_BYTES >> 20;
                return Err(ForgeError::Refused(format!("{call} gave more than {limit} MiB")));
            }
            body.extend_from_slice(&chunk);
        }
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        Ok(Answer { status, headers, body, call, token, at: self.clock.now() })
    }
}

fn parse_url(text: &str) -> ForgeResult<Url> {
    // URL parsing resolves `.` and `..` even when escaped, which would call another endpoint.
    if text.split(['/', '?']).any(|part| matches!(part, "." | "..")) {
        return Err(ForgeError::Gone("nothing on a forge is named `.` or `..`".into()));
    }
    Url::parse(text)
        .map_err(|error| ForgeError::Refused(format!("`forge.api_url` is not valid: {error}")))
}

fn build_client(to: &Url) -> ForgeResult<Client> {
    // A redirect could take the credential elsewhere, or turn a write into a read that succeeds.
    let builder = Client::builder()
        .user_agent(concat!("tfleet/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(CALL_TIMEOUT);
    let is_here = to.host_str().is_some_and(is_loopback);
    let builder = if is_here { builder.no_proxy() } else { builder };
    builder
        .build()
        .map_err(|error| unavailable(format!("could not set up HTTP: {}", describe(error)), None))
}

fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

fn unavailable(cause: String, retry_after: Option<Duration>) -> ForgeError {
    ForgeError::Unavailable { cause, retry_after }
}

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
    call: String,
    token: Secret,
    at: Timestamp,
}

impl Answer {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn number(&self, header: &str) -> Option<u64> {
        self.header(header)?.trim().parse().ok()
    }

    pub(crate) fn says(&self, words: &str) -> bool {
        String::from_utf8_lossy(&self.body).to_lowercase().contains(words)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> ForgeResult<T> {
        self.check()?;
        serde_json::from_slice(&self.body).map_err(|error| {
            ForgeError::Refused(format!(
                "the answer to {} makes no sense ({}); check `forge.kind` and `forge.api_url`",
                self.call,
                self.quote(&error.to_string())
            ))
        })
    }

    pub(crate) fn check(&self) -> ForgeResult<()> {
        if self.status.is_success() {
            return Ok(());
        }
        let cause = format!("{} gave {}: {}", self.call, self.status, self.error_message());
        let asked = self.number("retry-after").map(Duration::from_secs);
        Err(match self.status.as_u16() {
            _ if self.is_rate_limit() => {
                let pause = asked.or_else(|| self.time_to_reset()).unwrap_or(USUAL_PAUSE);
                unavailable(cause, Some(pause.clamp(Duration::from_secs(1), LONGEST_PAUSE)))
            }
            408 | 409 | 500.. => unavailable(cause, asked.map(|pause| pause.min(LONGEST_PAUSE))),
            404 | 410 => ForgeError::Gone(cause),
            300..400 => ForgeError::Refused(format!(
                "{} gave {}; if the repository has moved, update its `url` or `forge`",
                self.call, self.status
            )),
            _ => ForgeError::Refused(cause),
        })
    }

    /// As [`Answer::check`], where a conflict is final: the head has moved, or cannot be merged.
    pub(crate) fn check_merged(&self) -> ForgeResult<()> {
        match (self.status.as_u16(), self.check()) {
            // Gitea and GitHub answer so while they work out whether the merge is possible.
            (405, Err(error)) if self.says("try again") || self.says("try the merge again") => {
                Err(unavailable(error.to_string(), Some(Duration::from_secs(2))))
            }
            (409, Err(error)) => Err(ForgeError::Refused(error.to_string())),
            (_, checked) => checked,
        }
    }

    pub(super) fn is_rate_limit(&self) -> bool {
        match self.status.as_u16() {
            429 => true,
            403 => {
                self.header("retry-after").is_some()
                    || self.time_to_reset().is_some()
                    || self.says("rate limit")
            }
            // GitHub's message for creating content too fast.
            422 => self.says("submitted too quickly"),
            _ => false,
        }
    }

    pub(crate) fn time_to_reset(&self) -> Option<Duration> {
        self.number("x-ratelimit-remaining").filter(|&left| left == 0)?;
        let reset = self.number("x-ratelimit-reset")?.saturating_mul(1000);
        Some(Timestamp::from_millis(reset).since(self.at).min(LONGEST_PAUSE))
    }

    pub(crate) fn error_message(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let parts: Vec<_> = ["message", "error", "error_description", "errors"]
            .iter()
            .filter_map(|field| json.get(field).filter(|part| !part.is_null()))
            .map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned))
            .collect();
        // Any other body is a proxy's error page, which may echo the token in a form we cannot
        // mask.
        if parts.is_empty() { "no reason given".into() } else { self.quote(&parts.join(": ")) }
    }

    /// Masks the token, because Gitea echoes an unknown token in its error.
    fn quote(&self, text: &str) -> String {
        shorten(&text.replace(self.token.expose(), "***").replace(char::is_control, " "), 300)
    }
}
