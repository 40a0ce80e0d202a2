//! Reading state versions.

use axum::Json;
use axum::response::IntoResponse;
use axum::routing::get;
use serde_json::{Value, json};
use tfleet_api_types::PageQuery;
use tfleet_control::Reader;
use tfleet_http::extract::{Path, Query};
use tfleet_types::{Problem, Role, StateVersion, WorkspaceKey, limits};

use crate::jsonapi::{Parameters, one};
use crate::outputs::OutputsRead;
use crate::{Answer, Caller, Router, ids, redirect_to_blob, state_uploads};

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/workspaces/{id}/current-state-version", get(current))
        .route("/state-versions", get(list))
        .route("/state-versions/{id}", get(show))
        .route("/state-versions/{id}/download", get(download))
}

pub(crate) fn resource(caller: &Caller, workspace: &WorkspaceKey, state: &StateVersion) -> Value {
    let id = ids::of_part("sv", state.version, workspace);
    let download = format!("state-versions/{id}/download");
    // A job's engine calls through its agent, whose address the server does not know.
    let download = match caller.reader {
        Reader::Job(_) => download,
        Reader::User(_) => caller.absolute(&format!("api/v2/{download}")),
    };
    json!({
        "type": "state-versions",
        "id": id,
        "attributes": {
            "created-at": state.created_at,
            "serial": state.header.serial,
            "size": state.size,
            "status": if state.aside { "discarded" } else { "finalized" },
            "resources-processed": true,
            "hosted-state-download-url": download,
        },
    })
}

async fn current(caller: Caller, Path(id): Path<String>) -> Answer {
    let workspace = caller.workspace(&id).await?;
    // A 404 would tell the engine that it may start from an empty state.
    workspace.check_state_is_here()?;
    let state =
        workspace.state.as_ref().ok_or_else(|| Problem::not_found("the workspace has no state"))?;
    one(resource(&caller, &workspace.key(), &state.about))
}

async fn show(caller: Caller, Path(id): Path<String>) -> Answer {
    caller.user()?;
    let (part, at) = ids::part_in("sv", &caller.reader, &id)?;
    let workspace = caller.workspace_at(&at).await?;
    let version = match part.parse::<u32>() {
        Ok(version) => Some(version.into()),
        Err(_) => {
            let upload = part.parse().map_err(|_| ids::unknown(&id))?;
            state_uploads::settle(&caller.control, &(at.clone(), upload)).await?
        }
    };
    match version {
        Some(version) => one(resource(
            &caller,
            &at,
            &caller.control.states().stored_state(&workspace, version).await?.about,
        )),
        None => {
            one(json!({"type": "state-versions", "id": id, "attributes": {"status": "pending"}}))
        }
    }
}

async fn list(caller: Caller, Query(parameters): Query<Parameters>) -> Answer {
    let filter =
        |name| parameters.get(name).ok_or_else(|| Problem::invalid(format!("`{name}` is missing")));
    let workspace = caller
        .workspace_named(filter("filter[organization][name]")?, filter("filter[workspace][name]")?)
        .await?;
    let (mut all, mut query) =
        (Vec::new(), PageQuery { after: None, limit: Some(limits::PAGE_ITEMS) });
    loop {
        let page =
            caller.control.states().list_states(caller.user()?, &workspace.name, &query).await?;
        all.extend(page.items.into_iter().filter(|state| !state.aside));
        query.after = page.next;
        if query.after.is_none() {
            return parameters.page(&all, |state| resource(&caller, &workspace.key(), state));
        }
    }
}

/// `terraform init` reads the state, so a planner gets the current state's outline, as a job does.
async fn download(caller: Caller, Path(id): Path<String>) -> Answer {
    let (version, at) = ids::part_in("sv", &caller.reader, &id)?;
    let (workspace, states) = (caller.workspace_at(&at).await?, caller.control.states());
    // An engine that plans on the user's machine would take an outline for the truth.
    if let Reader::User(user) = &caller.reader
        && (user.role >= Role::Applier || workspace.settings.local_execution)
    {
        let version = version.parse().map_err(|_| ids::unknown(&id))?;
        return Ok(redirect_to_blob(
            &states.pull_state(user, &workspace.name, Some(version)).await?.download.from,
        ));
    }
    let outline =
        states.outline_for(&caller.reader, &workspace).await?.ok_or_else(|| ids::unknown(&id))?;
    Ok(OutputsRead::of(&caller, &workspace).mark(Json(outline).into_response()))
}
