//! Tags and projects, by which a `cloud` block selects workspaces. A project is only a name on its
//! workspaces, so every project exists.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_api_types::SettingsRequest;
use tfleet_http::extract::{Path, Query};
use tfleet_types::{Problem, Tags, Workspace};

use crate::jsonapi::{Body, Parameters, Resource, created};
use crate::workspaces::change;
use crate::{Answer, Caller, Router, ids};

const DEFAULT_PROJECT: &str = "Default Project";

pub(crate) fn routes() -> Router {
    Router::new()
        .route(
            "/workspaces/{id}/relationships/tags",
            get(list_tags).post(add_tags).delete(remove_tags),
        )
        .route("/workspaces/{id}/tag-bindings", get(list_bindings).patch(add_bindings))
        .route("/organizations/{organization}/projects", get(list_projects).post(create_project))
}

/// A tag binding has a `key` and a `value`. A plain tag and a project have a `name`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Label {
    #[serde(alias = "key")]
    name: String,
    value: Option<String>,
}

pub(crate) type Tag = Resource<Label>;

pub(crate) fn collect(tags: impl IntoIterator<Item = Tag>) -> Tags {
    tags.into_iter()
        .map(|tag| (tag.attributes.name, tag.attributes.value.unwrap_or_default()))
        .collect()
}

/// The tags that a list of workspaces is filtered by.
pub(crate) fn wanted(parameters: &Parameters) -> Tags {
    let plain = parameters.list("search[tags]").map(|name| (name, ""));
    let part = |index: usize, part| parameters.get(&format!("filter[tagged][{index}][{part}]"));
    let pairs = (0..)
        .map_while(|index| Some((part(index, "key")?, part(index, "value").unwrap_or_default())));
    plain.chain(pairs).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn page_of(
    kind: &str,
    tags: impl Iterator<Item = (String, String)>,
    parameters: &Parameters,
) -> Answer {
    parameters.page(&tags.collect::<Vec<_>>(), |(key, value)| {
        let attributes = json!({"name": key, "key": key, "value": value});
        json!({"type": kind, "id": format!("tag-{}", ids::encode(key)), "attributes": attributes})
    })
}

async fn list_tags(
    caller: Caller,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer {
    let tags = caller.workspace(&id).await?.settings.tags.into_iter();
    page_of("tags", tags.filter(|(_, value)| value.is_empty()), &parameters)
}

async fn list_bindings(
    caller: Caller,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer {
    page_of("tag-bindings", caller.workspace(&id).await?.settings.tags.into_iter(), &parameters)
}

async fn add(caller: &Caller, id: &str, tags: Vec<Tag>) -> Answer<Workspace> {
    let request = SettingsRequest { add_tags: collect(tags), ..SettingsRequest::default() };
    change(caller, &caller.workspace(id).await?.name, &request).await
}

async fn add_tags(
    caller: Caller,
    Path(id): Path<String>,
    Body { data }: Body<Vec<Tag>>,
) -> Answer<StatusCode> {
    add(&caller, &id, data).await.map(|_| StatusCode::NO_CONTENT)
}

async fn add_bindings(
    caller: Caller,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
    Body { data }: Body<Vec<Tag>>,
) -> Answer {
    page_of("tag-bindings", add(&caller, &id, data).await?.settings.tags.into_iter(), &parameters)
}

async fn remove_tags(
    caller: Caller,
    Path(id): Path<String>,
    Body { data }: Body<Vec<Tag>>,
) -> Answer<StatusCode> {
    let request = SettingsRequest {
        remove_tags: collect(data).into_keys().collect(),
        ..SettingsRequest::default()
    };
    change(&caller, &caller.workspace(&id).await?.name, &request).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) fn project_of(workspace: &Workspace) -> &str {
    workspace.settings.project.as_deref().unwrap_or(DEFAULT_PROJECT)
}

pub(crate) fn project_id(name: &str) -> String {
    format!("prj-{}", ids::encode(name))
}

pub(crate) fn project_name(id: &str) -> Result<String, Problem> {
    ids::decode(id.strip_prefix("prj-").ok_or_else(|| ids::unknown(id))?)
}

fn project(name: &str) -> Value {
    json!({"type": "projects", "id": project_id(name), "attributes": {"name": name}})
}

async fn list_projects(
    caller: Caller,
    Path(organization): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer {
    caller.check_organization(&organization)?;
    if let Some(name) = parameters.get("filter[names]") {
        return parameters.page(&[name], |name| project(name));
    }
    let workspaces = caller.control.workspaces().all_workspaces(&caller.user()?.team).await?;
    let names: BTreeSet<_> = workspaces.iter().map(project_of).collect();
    parameters.page(&Vec::from_iter(names), |name| project(name))
}

async fn create_project(
    caller: Caller,
    Path(organization): Path<String>,
    Body { data }: Body<Tag>,
) -> Answer {
    caller.check_organization(&organization)?;
    created(project(&data.attributes.name))
}
