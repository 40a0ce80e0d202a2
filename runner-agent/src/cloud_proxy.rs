//! A loopback address at which a job's engine reads other workspaces' outputs and the team's
//! modules. The agent adds the job's token, which the engine never sees.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use parking_lot::Mutex;
use serde_json::Value;
use tfleet_api_types::OUTPUTS_READ_HEADER;
use tfleet_client::{Client, nonce};
use tfleet_log::Log;
use tfleet_types::{Problem, Secret, WorkspaceKey};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::{Result, failed};

const PASSED_HEADERS: [&str; 3] = ["content-type", "tfp-api-version", "x-terraform-get"];

/// Serves until it is dropped.
pub(crate) struct CloudProxy {
    /// It ends in a secret, since other jobs on this machine can reach the port.
    pub(crate) url: String,
    shared: Arc<Shared>,
    _serving: JoinSet<std::io::Result<()>>,
}

struct Shared {
    client: Client,
    secret: Secret,
    log: Log,
    reads: Mutex<BTreeMap<WorkspaceKey, u64>>,
}

impl CloudProxy {
    pub(crate) async fn start(client: &Client, log: &Log) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
        let secret = nonce();
        log.hide(&secret);
        let url = format!("http://{}/{}", listener.local_addr().map_err(failed)?, secret.expose());
        let shared = Arc::new(Shared {
            client: client.clone(),
            secret,
            log: log.clone(),
            reads: Mutex::default(),
        });
        let routes = Router::new().fallback(routing::get(answer)).with_state(Arc::clone(&shared));
        let mut serving = JoinSet::new();
        serving.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { url, shared, _serving: serving })
    }

    /// The workspaces whose outputs the engine has read, each with the first state version read.
    pub(crate) fn reads(&self) -> BTreeMap<WorkspaceKey, u64> {
        self.shared.reads.lock().clone()
    }
}

async fn answer(State(shared): State<Arc<Shared>>, uri: Uri) -> Response {
    let whole = uri.path_and_query().map_or("", |it| it.as_str()).trim_start_matches('/');
    let path = whole.split_once('/').filter(|(secret, _)| Secret::from(*secret) == shared.secret);
    let Some((_, path)) = path else { return StatusCode::NOT_FOUND.into_response() };
    let refusal = |problem: Problem| (StatusCode::BAD_GATEWAY, problem.message).into_response();
    shared.forward(path).await.unwrap_or_else(refusal)
}

impl Shared {
    async fn forward(&self, path: &str) -> Result<Response> {
        let response = self.client.forward(path).await?;
        let (status, mut headers) = (response.status(), HeaderMap::new());
        for name in PASSED_HEADERS {
            headers.extend(
                response
                    .headers()
                    .get(name)
                    .map(|value| (axum::http::HeaderName::from_static(name), value.clone())),
            );
        }
        let read = response.headers().get(OUTPUTS_READ_HEADER).and_then(|value| {
            let (team, rest) = value.to_str().ok()?.split_once(' ')?;
            let (id, version) = rest.split_once(' ')?;
            Some((
                WorkspaceKey { team: team.parse().ok()?, id: id.parse().ok()? },
                version.parse().ok()?,
            ))
        });
        let Some((workspace, version)) = read else {
            return Ok(
                (status, headers, Body::from_stream(response.bytes_stream())).into_response()
            );
        };
        let body = response.bytes().await.map_err(|error| failed(error.without_url()))?;
        self.reads.lock().entry(workspace).or_insert(version);
        // `terraform_remote_state` forgets that an output is sensitive.
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let outputs = json["outputs"].as_object().into_iter().flat_map(|all| all.values());
        let outputs = outputs.chain([&json["data"]["attributes"]]);
        self.log.mask_marked(outputs.filter(|it| it["sensitive"] == true).map(|it| &it["value"]));
        Ok((status, headers, body).into_response())
    }
}
