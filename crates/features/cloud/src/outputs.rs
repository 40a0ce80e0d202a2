//! A workspace's outputs, for `terraform output` and the `tfe_outputs` data source.

use axum::http::HeaderValue;
use axum::response::Response;
use axum::routing::get;
use serde_json::{Value, json};
use tfleet_api_types::OUTPUTS_READ_HEADER;
use tfleet_control::{Reader, StateOutput};
use tfleet_http::extract::Path;
use tfleet_types::Workspace;

use crate::jsonapi::{document, one};
use crate::{Answer, Caller, Router, ids};

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/workspaces/{id}/current-state-version-outputs", get(list))
        .route("/state-version-outputs/{id}", get(show))
}

/// Tells a job's agent whose outputs a response holds, so that the plan goes stale with them.
pub(crate) struct OutputsRead(Option<HeaderValue>);

impl OutputsRead {
    pub(crate) fn of(caller: &Caller, workspace: &Workspace) -> Self {
        let state = workspace.state.as_ref().filter(|_| matches!(caller.reader, Reader::Job(_)));
        Self(state.and_then(|it| {
            format!("{} {} {}", workspace.team, workspace.id(), it.about.version).try_into().ok()
        }))
    }

    pub(crate) fn mark(self, mut response: Response) -> Response {
        if let Some(value) = self.0 {
            response.headers_mut().insert(OUTPUTS_READ_HEADER, value);
        }
        response
    }
}

fn resource(workspace: &Workspace, name: &str, output: &StateOutput, shows_secret: bool) -> Value {
    let value = output.value.as_ref().filter(|_| shows_secret || !output.sensitive);
    json!({
        "type": "state-version-outputs",
        "id": ids::of_part("wsout", ids::encode(name), &workspace.key()),
        "attributes": {"name": name, "sensitive": output.sensitive, "value": value, "detailed-type": output.kind},
    })
}

/// The outputs without their secret values, which a client asks for one by one.
pub(crate) async fn resources(
    caller: &Caller,
    workspace: &Workspace,
) -> Answer<(Vec<Value>, OutputsRead)> {
    let outline = caller.control.states().outline_for(&caller.reader, workspace).await?;
    let outputs = outline.iter().flat_map(|it| &it.outputs);
    let resources = outputs.map(|(name, output)| resource(workspace, name, output, false));
    Ok((resources.collect(), OutputsRead::of(caller, workspace)))
}

async fn list(caller: Caller, Path(id): Path<String>) -> Answer {
    let workspace = caller.workspace(&id).await?;
    let is_encrypted = workspace.state.iter().any(|it| it.about.header.resources.is_none());
    if is_encrypted && caller.user().is_ok() {
        // An output with no type makes the engine download the state, which it can decrypt.
        return Ok(document(
            json!({"data": [{"type": "state-version-outputs", "id": "wsout-encrypted"}]}),
        ));
    }
    // A client reads only the first page, so there is only one.
    let (resources, read) = resources(&caller, &workspace).await?;
    Ok(read.mark(document(json!({"data": resources}))))
}

async fn show(caller: Caller, Path(id): Path<String>) -> Answer {
    let (name, at) = ids::part_in("wsout", &caller.reader, &id)?;
    let (name, workspace) = (ids::decode(name)?, caller.workspace_at(&at).await?);
    let outline = caller.control.states().outline_for(&caller.reader, &workspace).await?;
    let output =
        outline.as_ref().and_then(|it| it.outputs.get(&name)).ok_or_else(|| ids::unknown(&id))?;
    Ok(OutputsRead::of(&caller, &workspace).mark(one(resource(&workspace, &name, output, true))?))
}
