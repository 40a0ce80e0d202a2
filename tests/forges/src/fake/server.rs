//! The fakes' HTTP server. It locks the `World` for the whole of each request.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::response::Response;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::world::{Actor, World};
use super::{github, gitlab};
use crate::{Kind, PROJECT, User};

/// Used whatever size the client asks for, to expose a client that reads only the first page.
const PAGE_SIZE: usize = 3;

#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) is_down: bool,
    pub(crate) to_limit: u32,
    pub(crate) refused: u32,
}

pub(super) struct Call {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) query: String,
    headers: HeaderMap,
    pub(super) body: Bytes,
}

impl Call {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub(super) fn parts(&self) -> Vec<String> {
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        self.path.split('/').skip(1).map(decode).collect()
    }

    pub(super) fn parameters(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(self.query.as_bytes()).into_owned().collect()
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub(super) fn field(&self, name: &str) -> Option<String> {
        self.json()[name].as_str().map(Into::into)
    }

    /// The page of `items` that the parameter `key` asks for.
    pub(super) fn page(&self, key: &str, items: impl Iterator<Item = Value>) -> Reply {
        let mut parameters = self.parameters();
        let page = parameters.get(key).and_then(|page| page.parse().ok()).unwrap_or(1_usize).max(1);
        let mut rest = items.skip((page - 1) * PAGE_SIZE);
        let reply = Reply::ok(&rest.by_ref().take(PAGE_SIZE).collect());
        if rest.next().is_none() {
            return reply;
        }
        parameters.insert(key.into(), (page + 1).to_string());
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let url = format!("http://{}{}", self.header("host"), self.path);
        reply.with("link", &format!(r#"<{url}>; rel="first", <{url}?{query}>; rel="next""#))
    }

    fn password(&self) -> Option<String> {
        let pair = STANDARD.decode(self.header("authorization").strip_prefix("Basic ")?).ok()?;
        Some(String::from_utf8(pair).ok()?.split_once(':')?.1.into())
    }
}

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Vec<u8>,
}

/// Both variants are sent as the response. `Err` lets a handler return early.
pub(super) type Handled = Result<Reply, Reply>;

impl Reply {
    pub(super) fn json(status: u16, body: &Value) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string().into() }
            .with("content-type", "application/json")
    }

    pub(super) fn ok(body: &Value) -> Self {
        Self::json(200, body)
    }

    pub(super) fn error(status: u16, message: &str) -> Self {
        Self::json(status, &json!({ "message": message }))
    }

    pub(super) fn not_found() -> Self {
        Self::error(404, "Not Found")
    }

    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

pub(super) fn require(holds: bool, status: u16, message: &str) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(Reply::error(status, message)) }
}

pub(super) async fn handle(State(world): State<Arc<Mutex<World>>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let call = Call {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        headers: head.headers,
        body: to_bytes(body, usize::MAX).await.unwrap_or_default(),
    };
    let answer = move || match call.path.split_once(".git/") {
        Some((project, _)) if !project.starts_with("/api/") => {
            git(&mut world.lock(), &call, &project[1..])
        }
        _ => api(&mut world.lock(), &call),
    };
    let (Ok(reply) | Err(reply)) = tokio::task::spawn_blocking(answer)
        .await
        .unwrap_or_else(|error| Err(Reply::error(500, &error.to_string())));
    let start = Response::builder().status(reply.status);
    let head = reply.headers.into_iter().fold(start, |head, (name, text)| head.header(name, text));
    head.body(Body::from(reply.body)).unwrap()
}

fn api(world: &mut World, call: &Call) -> Handled {
    let (faults, is_gitlab) = (&mut world.faults, world.kind == Kind::GitLab);
    if faults.is_down {
        faults.refused += 1;
        return Err(Reply::error(503, "Service Unavailable"));
    }
    if faults.to_limit > 0 {
        faults.to_limit -= 1;
        faults.refused += 1;
        let status = if is_gitlab { 429 } else { 403 };
        return Err(Reply::error(status, "You have exceeded a rate limit").with("retry-after", "1"));
    }
    if is_gitlab { gitlab::answer(world, call) } else { github::answer(world, call) }
}

fn git(world: &mut World, call: &Call, project: &str) -> Handled {
    let challenge =
        || Reply::error(401, "Unauthorized").with("www-authenticate", "Basic realm=git");
    let actor = call.password().and_then(|token| world.git_actor(&token)).ok_or_else(challenge)?;
    let is_push = call.path.ends_with("/git-receive-pack") || call.query.ends_with("receive-pack");
    let is_allowed = match actor {
        Actor::Person(user) if project == user.fork() => true,
        Actor::Person(User::Stranger) | Actor::Bot => project == PROJECT && !is_push,
        Actor::Person(_) => project == PROJECT,
    };
    require(is_allowed, 403, "Forbidden")?;
    let mut locked = vec!["refs/pull", "refs/merge-requests"];
    if project == PROJECT && world.required.is_some() && actor != Actor::Person(User::Admin) {
        locked.push("refs/heads/main");
    }
    let before = is_push.then(|| world.repositories.refs(project));
    let reply = world.repositories.serve(call, &locked);
    if let Some(before) = before {
        world.take_in_push(project, &before);
    }
    Ok(reply)
}
