//! Calls to HCP Terraform or Terraform Enterprise, within its rate limit.

use std::time::Duration;

use reqwest::{Method, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tfleet_ports::{Clock, RateLimiter, SystemClock};
use tfleet_types::{
    Problem, ProblemCode, Result, Secret, is_loopback, limits, root_cause, shorten,
};

const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const ATTEMPTS: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Hcp {
    http: reqwest::Client,
    api: Url,
    pub(crate) registry: Url,
    token: Secret,
    pace: RateLimiter<()>,
}

/// A JSON:API resource.
#[derive(Deserialize)]
pub(crate) struct Resource<A> {
    pub(crate) id: String,
    pub(crate) attributes: A,
    #[serde(default)]
    relationships: Value,
}

impl<A> Resource<A> {
    /// The ids of the resources in a relationship.
    pub(crate) fn related(&self, name: &str) -> Vec<&str> {
        let data = &self.relationships[name]["data"];
        let all = data.as_array().map_or(std::slice::from_ref(data), Vec::as_slice);
        all.iter().filter_map(|it| it["id"].as_str()).collect()
    }
}

#[derive(Deserialize)]
struct Document<T> {
    data: T,
    #[serde(default)]
    meta: Value,
}

/// The cause of a failed call without its URL, which may be signed.
fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

impl Hcp {
    /// `host` may also be a URL. `rate` is in requests a second.
    pub async fn connect(host: &str, token: Secret, rate: u32) -> Result<Self> {
        let url = if host.contains("://") { host.to_owned() } else { format!("https://{host}") };
        let base = Url::parse(&url)
            .map_err(|error| Problem::invalid(format!("{host:?} is not a host: {error}")))?;
        let builder = reqwest::Client::builder()
            .user_agent(concat!("tfleet/", env!("CARGO_PKG_VERSION")))
            .read_timeout(STALL_TIMEOUT)
            .timeout(CALL_TIMEOUT);
        let builder =
            if base.host_str().is_some_and(is_loopback) { builder.no_proxy() } else { builder };
        let http = builder.build().map_err(|error| Problem::failed(describe(error)))?;
        // The limiter counts in milliseconds, so round up, to stay below the rate.
        let pace =
            RateLimiter::new(Duration::from_millis(1000_u64.div_ceil(rate.max(1).into())), 1);
        let hcp = Self { http, api: base.clone(), registry: base.clone(), token, pace };
        let services: Value = hcp.json("/.well-known/terraform.json").await?;
        let service = |name: &str| {
            let url = services[name]
                .as_str()
                .and_then(|path| base.join(&format!("{}/", path.trim_end_matches('/'))).ok());
            url.ok_or_else(|| Problem::invalid(format!("{host} does not offer the service {name}")))
        };
        Ok(Self { api: service("tfe.v2")?, registry: service("modules.v1")?, ..hcp })
    }

    /// Retries a call that was throttled or met a passing fault. `path` may be a whole URL.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Response> {
        let url = self
            .api
            .join(path)
            .map_err(|error| Problem::failed(format!("a link is broken: {error}")))?;
        let is_own = url.origin() == self.api.origin();
        let call =
            format!("{method} {}{}", url.origin().ascii_serialization(), shorten(url.path(), 100));
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut request = self.http.request(method.clone(), url.clone());
            if is_own {
                let (Ok(wait) | Err(wait)) =
                    self.pace.acquire((), SystemClock.now(), Duration::MAX);
                tokio::time::sleep(wait).await;
                request = request.bearer_auth(self.token.expose());
            }
            if let Some(body) = body {
                request = request
                    .header("content-type", "application/vnd.api+json")
                    .body(body.to_string());
            }
            let (cause, asked) = match request.send().await {
                Ok(response)
                    if response.status() == StatusCode::TOO_MANY_REQUESTS
                        || response.status().is_server_error() =>
                {
                    (response.status().to_string(), asked_pause(&response))
                }
                Ok(response) => return checked(response, &call),
                Err(error) => (describe(error), None),
            };
            if attempt == ATTEMPTS || cause.contains("certificate") {
                return Err(Problem::new(
                    ProblemCode::Unavailable,
                    format!("{call} failed: {cause}"),
                ));
            }
            tokio::time::sleep(
                asked.unwrap_or(Duration::from_millis(50 << attempt)).min(LONGEST_PAUSE),
            )
            .await;
        }
    }

    pub(crate) async fn download(&self, path: &str, limit: u64) -> Result<Vec<u8>> {
        let (mut response, mut body) = (self.send(Method::GET, path, None).await?, Vec::new());
        let broken = |error| {
            Problem::new(
                ProblemCode::Unavailable,
                format!("a download broke off: {}", describe(error)),
            )
        };
        while let Some(piece) = response.chunk().await.map_err(broken)? {
            body.extend_from_slice(&piece);
            limits::check("the download", body.len() as u64, limit)?;
        }
        Ok(body)
    }

    async fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        // Serde's own message could quote a variable's value.
        serde_json::from_slice(&self.download(path, limits::ANSWER_BYTES).await?).map_err(|_| {
            Problem::failed(format!("the answer for {path} is not what HCP Terraform sends"))
        })
    }

    pub(crate) async fn one<A: DeserializeOwned>(&self, path: &str) -> Result<Resource<A>> {
        Ok(self.json::<Document<_>>(path).await?.data)
    }

    /// Reads pages until one has an item that `is_enough` accepts, or none is left.
    pub(crate) async fn list_until<A: DeserializeOwned>(
        &self,
        path: &str,
        is_enough: impl Fn(&Resource<A>) -> bool,
    ) -> Result<Vec<Resource<A>>> {
        let (mut all, mut number) = (Vec::new(), 1);
        let separator = if path.contains('?') { '&' } else { '?' };
        loop {
            let url = format!("{path}{separator}page%5Bsize%5D=100&page%5Bnumber%5D={number}");
            let Document::<Vec<Resource<A>>> { data, meta } = self.json(&url).await?;
            let next = meta["pagination"]["next-page"]
                .as_u64()
                .filter(|&next| next > number && !data.iter().any(&is_enough));
            all.extend(data);
            let Some(next) = next else { break };
            number = next;
        }
        // An item that is added meanwhile pushes another onto the next page, where it comes again.
        let mut seen = std::collections::HashSet::new();
        all.retain(|item| seen.insert(item.id.clone()));
        Ok(all)
    }

    pub(crate) async fn list<A: DeserializeOwned>(&self, path: &str) -> Result<Vec<Resource<A>>> {
        self.list_until(path, |_| false).await
    }

    /// For a route that older versions of Terraform Enterprise lack.
    pub(crate) async fn list_if_served<A: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Vec<Resource<A>>> {
        Ok(tfleet_client::unless_missing(self.list(path).await)?.unwrap_or_default())
    }
}

fn asked_pause(response: &Response) -> Option<Duration> {
    let seconds = ["x-ratelimit-reset", "retry-after"]
        .into_iter()
        .find_map(|name| response.headers().get(name)?.to_str().ok()?.parse().ok());
    Duration::try_from_secs_f64(seconds?).ok()
}

fn checked(response: Response, call: &str) -> Result<Response> {
    let problem = |code| Problem::new(code, format!("{call} gave {}", response.status()));
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::UNAUTHORIZED => {
            Err(problem(ProblemCode::Unauthenticated).hint("set TFE_TOKEN to a user or team token"))
        }
        StatusCode::NOT_FOUND | StatusCode::GONE => Err(problem(ProblemCode::NotFound)
            .hint("check the name, and that the token's owner is an owner of the organization")),
        StatusCode::CONFLICT => Err(problem(ProblemCode::Conflict)),
        _ => Err(problem(ProblemCode::Failed)),
    }
}
