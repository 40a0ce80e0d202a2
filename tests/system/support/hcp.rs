//! A stand-in for HCP Terraform, with the organization `default`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::serve_locally;

const TOKEN: &str = "token-of-the-source";

#[derive(Default)]
pub(crate) struct Organization {
    /// The resources of each list by its path. A workspace's states are at `states/NAME`.
    lists: BTreeMap<String, Vec<Value>>,
    files: BTreeMap<String, Vec<u8>>,
    /// The holder of each locked workspace, by the workspace's name.
    pub(crate) locks: BTreeMap<String, String>,
    /// The longest page, whatever a request asks for.
    pub(crate) page_size: usize,
    /// Every request with a multiple of this number gets a 429.
    pub(crate) throttles_every: Option<usize>,
    /// A request for this path never gets an answer.
    pub(crate) hangs_at: Option<String>,
    pub(crate) requests: Vec<(Method, String)>,
}

pub(crate) struct Hcp {
    pub(crate) url: String,
    pub(crate) organization: Arc<Mutex<Organization>>,
}

impl Hcp {
    pub(crate) fn start(sandbox: &mut super::Sandbox) -> Self {
        sandbox.set("TFE_TOKEN", TOKEN);
        let organization =
            Arc::new(Mutex::new(Organization { page_size: 100, ..Default::default() }));
        let url = serve_locally(
            axum::Router::new().fallback(answer).with_state(Arc::clone(&organization)),
        );
        Self { url, organization }
    }

    /// Puts a resource at the head of a list, where the newest are.
    pub(crate) fn add(&self, list: &str, resource: Value) {
        self.organization.lock().lists.entry(list.into()).or_default().insert(0, resource);
    }

    pub(crate) fn add_file(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.organization.lock().files.insert(path.into(), content.into());
    }

    /// Its id is `ws-NAME`.
    pub(crate) fn add_workspace(&self, name: &str, mut attributes: Value) {
        attributes["name"] = name.into();
        let relationships = json!({"project": {"data": {"id": "prj-1"}}});
        let workspace = json!({"id": format!("ws-{name}"), "attributes": attributes, "relationships": relationships});
        self.add("organizations/default/workspaces", workspace);
        for list in ["vars", "configuration-versions"] {
            self.organization
                .lock()
                .lists
                .insert(format!("workspaces/ws-{name}/{list}"), Vec::new());
        }
    }

    pub(crate) fn add_state(&self, workspace: &str, state: &Value) {
        let serial = state["serial"].as_u64().unwrap();
        let path = format!("download/{workspace}/{serial}");
        let attributes = json!({
            "created-at": format!("2025-01-01T00:{:02}:{:02}.000Z", serial / 60, serial % 60),
            "hosted-state-download-url": format!("{}/api/v2/{path}", self.url),
        });
        self.add(
            &format!("states/{workspace}"),
            json!({"id": format!("sv-{workspace}-{serial}"), "attributes": attributes}),
        );
        self.add_file(&path, state.to_string());
    }

    /// `flags` may hold `sensitive`, `hcl` and `env`.
    pub(crate) fn add_variable(&self, list: &str, key: &str, value: &str, flags: &str) {
        let flags = BTreeSet::from_iter(flags.split(' '));
        let attributes = json!({
            "key": key,
            "value": (!flags.contains("sensitive")).then_some(value),
            "category": if flags.contains("env") { "env" } else { "terraform" },
            "hcl": flags.contains("hcl"),
            "sensitive": flags.contains("sensitive"),
        });
        self.add(list, json!({"id": format!("var-{key}"), "attributes": attributes}));
    }

    /// The requests that were meant to change something.
    pub(crate) fn writes(&self) -> Vec<String> {
        let requests = &self.organization.lock().requests;
        requests.iter().filter(|it| it.0 != Method::GET).map(|it| it.1.clone()).collect()
    }
}

type Parameters = BTreeMap<String, String>;

async fn answer(
    State(organization): State<Arc<Mutex<Organization>>>,
    Query(query): Query<Parameters>,
    request: Request,
) -> Response {
    let response = organization.lock().answer(&request, &query);
    match response {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

impl Organization {
    fn answer(&mut self, request: &Request, query: &Parameters) -> Option<Response> {
        let path = request.uri().path().trim_start_matches("/api/v2").trim_start_matches('/');
        self.requests.push((request.method().clone(), path.into()));
        let is_known = request
            .headers()
            .get("authorization")
            .is_some_and(|it| *it == format!("Bearer {TOKEN}"));
        let json = |body: Value| axum::Json(body).into_response();
        Some(match path.split('/').collect::<Vec<_>>()[..] {
            _ if self.hangs_at.as_deref() == Some(path) => return None,
            _ if self.throttles_every.is_some_and(|it| self.requests.len().is_multiple_of(it)) => {
                (StatusCode::TOO_MANY_REQUESTS, [("x-ratelimit-reset", "0.02")]).into_response()
            }
            [".well-known", "terraform.json"] => {
                json(json!({"tfe.v2": "/api/v2/", "modules.v1": "/registry/"}))
            }
            _ if !is_known => StatusCode::UNAUTHORIZED.into_response(),
            ["registry", .., "download"] => {
                (StatusCode::NO_CONTENT, [("x-terraform-get", "./archive")]).into_response()
            }
            ["account", "details"] => json(json!({"data": {"id": "user-us", "attributes": {}}})),
            ["workspaces", id] => {
                let holder =
                    json!({"locked-by": {"data": {"id": self.locks.get(&id["ws-".len()..])}}});
                json(json!({"data": {"id": id, "attributes": {}, "relationships": holder}}))
            }
            ["workspaces", id, "actions", "lock"]
                if self.locks.contains_key(&id["ws-".len()..]) =>
            {
                StatusCode::CONFLICT.into_response()
            }
            ["workspaces", id, "actions", "lock"] => {
                self.locks.insert(id["ws-".len()..].into(), "user-us".into());
                json(json!({}))
            }
            ["state-versions"] => {
                let states =
                    self.lists.get(&format!("states/{}", query["filter[workspace][name]"]));
                json(self.page(states.map_or(&[], Vec::as_slice), query))
            }
            _ => match (self.lists.get(path), self.files.get(path)) {
                (Some(list), _) => json(self.page(list, query)),
                (_, Some(file)) => file.clone().into_response(),
                _ => StatusCode::NOT_FOUND.into_response(),
            },
        })
    }

    fn page(&self, list: &[Value], query: &Parameters) -> Value {
        let number =
            |name, default| query.get(name).map_or(default, |it: &String| it.parse().unwrap());
        let (size, number): (usize, usize) =
            (number("page[size]", 20).min(self.page_size), number("page[number]", 1));
        let next = (number * size < list.len()).then_some(number + 1);
        json!({"data": list.chunks(size).nth(number - 1).unwrap_or_default(), "meta": {"pagination": {"next-page": next}}})
    }
}
