//! A typed client of tfleet's API.
//!
//! Every call is safe to repeat, has a timeout, and is retried while the server is unavailable.

mod admin;
mod agent;
mod backups;
mod cloud;
mod declarations;
mod drift;
mod external;
mod guardrails;
mod layers;
mod operations;
mod route;
mod templates;
mod transfer;
mod user;
mod variables;
mod workspaces;

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use route::Connections;
pub use route::Route;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tfleet_api_types::ErrorBody;
use tfleet_types::{Problem, ProblemCode, Secret, is_loopback, limits, root_cause, shorten};
pub use transfer::Payload;
use url::Url;

/// Longer than the server's longest long poll.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_RETRY_TIME: Duration = Duration::from_secs(3);

/// A permanent failure carries the server's [`Problem`]. A failure that a retry may fix has the
/// code [`ProblemCode::Unavailable`].
pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone)]
pub struct Client {
    connections: Arc<Connections>,
    base: Url,
    token: Secret,
    patience: Duration,
    trusts_its_token: bool,
}

impl Client {
    pub fn new(url: &str, token: Secret) -> Result<Self> {
        Self::by(&Route::default(), url, token)
    }

    pub fn by(route: &Route, url: &str, token: Secret) -> Result<Self> {
        let base = Url::parse(&format!("{}/", url.trim().trim_end_matches('/'))).ok();
        let base =
            base.filter(|base| matches!(base.scheme(), "http" | "https")).ok_or_else(|| {
                Problem::invalid("the server's URL is not valid")
                    .hint("write it as https://HOST[:PORT]")
            })?;
        if !token.expose().bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Problem::invalid("the token contains spaces or other invalid characters"));
        }
        let connections = Arc::new(Connections::new(route, &base)?);
        Ok(Self { connections, base, token, patience: DEFAULT_RETRY_TIME, trusts_its_token: false })
    }

    pub fn url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    /// Whether calls go unencrypted to another host, so that others on the network could read them.
    pub fn is_unencrypted(&self) -> bool {
        self.base.scheme() == "http" && !self.base.host_str().is_some_and(is_loopback)
    }

    #[must_use]
    pub fn with_token(&self, token: Secret) -> Self {
        Self { token, ..self.clone() }
    }

    /// Returns a client that retries an unavailable server for this long.
    #[must_use]
    pub fn retrying_for(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// Treats a rejected token as "server unavailable". Use this for tokens that the server signed:
    /// a rejection means that the server has the wrong key, or that something else is answering.
    #[must_use]
    pub fn trusting_its_token(self) -> Self {
        Self { trusts_its_token: true, ..self }
    }

    async fn retry<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let started = Instant::now();
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Duration::from_secs(1))
            .with_jitter()
            .without_max_times();
        let worth_it = |problem: &Problem| {
            matches!(problem.code, ProblemCode::Unavailable | ProblemCode::RateLimited)
                && started.elapsed() < self.patience
        };
        attempt.retry(pauses).when(worth_it).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}api/v1/{path}", self.base);
        let request = self.connections.to_server().request(method, url);
        request.bearer_auth(self.token.expose()).timeout(CALL_TIMEOUT)
    }

    async fn call<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> Result<T> {
        self.retry(|| self.call_once(request())).await
    }

    async fn call_once<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        if !response.status().is_success() {
            let problem = refusal(response).await;
            let may_pass = self.trusts_its_token
                && (problem.code == ProblemCode::Unauthenticated
                    || problem.message.contains(FOREIGN_ANSWER));
            let code = if may_pass { ProblemCode::Unavailable } else { problem.code };
            return Err(Problem { code, ..problem });
        }
        let body = start_of(response).await.map_err(|error| self.unreachable(error))?;
        limits::check("the server's answer", body.len() as u64, limits::ANSWER_BYTES)?;
        serde_json::from_slice(&body).map_err(|error| {
            Problem::failed(format!("could not parse the server's response{FOREIGN_ANSWER}{error}"))
                .hint("check that the URL is a tfleet server's, and that both are up to date")
        })
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.call(|| self.request(Method::GET, path).query(query)).await
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(|| self.request(Method::POST, path).json(body)).await
    }

    /// Posts with a new idempotency key, so that a retry does not create a second object.
    async fn post_once<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.post_with_key(path, body, nonce().expose()).await
    }

    async fn post_with_key<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        key: &str,
    ) -> Result<T> {
        self.call(|| self.request(Method::POST, path).header("idempotency-key", key).json(body))
            .await
    }

    async fn replace<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(|| self.request(Method::PUT, path).json(body)).await
    }

    fn unreachable(&self, error: reqwest::Error) -> Problem {
        let origin = error.url().unwrap_or(&self.base).origin().ascii_serialization();
        let cause = describe(error);
        // A retry cannot mend a certificate. A runner does retry, since it may have a state to save.
        if let Some((_, fault)) =
            cause.split_once("invalid peer certificate: ").filter(|_| !self.trusts_its_token)
        {
            // A bad signature means a CA that only has the name of a trusted one.
            let of_an_unknown_ca = ["UnknownIssuer", "CaUsedAsEndEntity", "BadSignature"];
            return match of_an_unknown_ca.iter().any(|it| fault.contains(it)) {
                true => Problem::failed(format!(
                    "the certificate of {origin} is from a CA that this machine does not trust; name that CA's file in SSL_CERT_FILE"
                )),
                false => {
                    Problem::failed(format!("the certificate of {origin} is not valid: {fault}"))
                }
            };
        }
        Problem::new(ProblemCode::Unavailable, format!("could not reach {origin}: {cause}"))
            .hint("check that the server is running; TFLEET_URL or `tfleet login` names it")
    }
}

/// Describes the root cause without the URL, which may contain a signature.
fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

/// In an error message, this separator precedes text that did not come from a tfleet server.
pub const FOREIGN_ANSWER: &str = ", with: ";

/// Reads the response body, and stops once it exceeds `limits::ANSWER_BYTES`.
async fn start_of(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() as u64 <= limits::ANSWER_BYTES
        && let Some(piece) = response.chunk().await?
    {
        body.extend_from_slice(&piece);
    }
    Ok(body)
}

async fn refusal(response: Response) -> Problem {
    let status = response.status();
    let body = start_of(response).await.unwrap_or_default();
    let body = String::from_utf8_lossy(&body);
    if let Ok(ErrorBody { error }) = serde_json::from_str(&body) {
        return error;
    }
    let passing = status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    let code = if passing { ProblemCode::Unavailable } else { ProblemCode::Failed };
    Problem::new(
        code,
        format!("the server answered {status}{FOREIGN_ANSWER}{}", shorten(body.trim(), 200)),
    )
}

/// Random text, for nonces and idempotency keys.
pub fn nonce() -> Secret {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    hex::encode(bytes).into()
}

/// Converts the server's `retry_after` to at most 60 seconds. An invalid value becomes zero.
pub fn pause(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default().min(Duration::from_secs(60))
}

/// Turns a "not found" error into `None`.
pub fn unless_missing<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(problem) if problem.code == ProblemCode::NotFound => Ok(None),
        other => other.map(Some),
    }
}
