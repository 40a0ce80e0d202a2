//! Configuration versions: the files that a client uploads for a run.

use axum::extract::Request;
use axum::routing::{get, post, put};
use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_control::feature::Stored;
use tfleet_control::{Error, Result};
use tfleet_http::extract::Path;
use tfleet_http::read_body;
use tfleet_types::{Digest, Problem, Role, limits};

use crate::archive::to_bundle;
use crate::jsonapi::{Body, Resource, created, one};
use crate::records::{self, Configuration};
use crate::{Answer, Caller, Router, ids};

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/workspaces/{id}/configuration-versions", post(create))
        .route("/configuration-versions/{id}", get(show))
        .route("/configuration-versions/{id}/upload", put(upload))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Attributes {
    speculative: bool,
    auto_queue_runs: bool,
}

fn resource(Configuration { workspace, id, is_speculative, bundle, .. }: &Configuration) -> Value {
    let status = if bundle.is_some() { "uploaded" } else { "pending" };
    json!({
        "type": "configuration-versions",
        "id": ids::of_part("cv", id, workspace),
        "attributes": {"status": status, "speculative": is_speculative, "auto-queue-runs": false},
    })
}

async fn create(
    caller: Caller,
    Path(id): Path<String>,
    Body { data }: Body<Resource<Attributes>>,
) -> Answer {
    let (user, control) = (caller.user()?, &caller.control);
    user.require(Role::Planner, "start runs")?;
    if data.attributes.auto_queue_runs {
        return Err(Problem::invalid("tfleet does not queue a run by itself")
            .hint("create the run after the upload")
            .into());
    }
    let configuration = Configuration {
        workspace: caller.workspace(&id).await?.key(),
        id: control.storage().new_upload_id(),
        is_speculative: data.attributes.speculative,
        bundle: None,
        last_run: None,
        expires_at: records::expiry(control),
    };
    control.db().change(None, Some(&configuration)).await?;
    let mut resource = resource(&configuration);
    let url = match caller.uploads_with_token() {
        true => format!(
            "api/v2/configuration-versions/{}/upload",
            ids::of_part("cv", &configuration.id, &configuration.workspace)
        ),
        false => {
            control
                .storage()
                .open_upload(&user.team, &configuration.id, limits::CHECKED_ARCHIVE_BYTES)
                .await?
                .url
        }
    };
    resource["attributes"]["upload-url"] = caller.absolute(&url).into();
    created(resource)
}

async fn find(caller: &Caller, id: &str) -> Result<Stored<Configuration>> {
    let user = caller.user()?;
    user.require(Role::Planner, "start runs")?;
    let (upload, workspace) = ids::part_in("cv", &caller.reader, id)?;
    let at = (workspace, upload.parse().map_err(|_| ids::unknown(id))?);
    Ok(caller.control.db().get(&at).await?.ok_or_else(|| ids::unknown(id))?)
}

async fn upload(caller: Caller, Path(id): Path<String>, request: Request) -> Answer<()> {
    let Configuration { workspace, id, .. } = find(&caller, &id).await?.record;
    let archive = read_body(request.into_body(), limits::CHECKED_ARCHIVE_BYTES).await?;
    Ok(caller.control.storage().put_upload(&workspace.team, &id, archive.into()).await?)
}

async fn show(caller: Caller, Path(id): Path<String>) -> Answer {
    one(resource(&*settled(&caller, &id).await?))
}

/// The configuration version, with its upload checked if that has arrived. A bad archive is an error
/// rather than a status, since a client would only go on waiting for `uploaded`.
pub(crate) async fn settled(caller: &Caller, id: &str) -> Result<Stored<Configuration>> {
    let control = &caller.control;
    let attempt = || async {
        let before = find(caller, id).await?;
        if before.bundle.is_some() {
            return Ok(before);
        }
        let bundle = match store_bundle(caller, &before).await {
            Ok(None) => return Ok(before),
            Ok(Some(digest)) => Ok(digest),
            Err(Error::Refused(problem)) => Err(problem.bounded()),
            Err(error) => return Err(error),
        };
        let after = Configuration { bundle: Some(bundle), ..before.record.clone() };
        control.db().change(Some(&before), Some(&after)).await?;
        control.storage().delete_upload(&after.workspace.team, &after.id).await?;
        find(caller, id).await
    };
    let configuration = control.db().retrying(attempt).await?;
    configuration.bundle.clone().transpose()?;
    Ok(configuration)
}

async fn store_bundle(caller: &Caller, configuration: &Configuration) -> Result<Option<Digest>> {
    let (storage, team) = (caller.control.storage(), &configuration.workspace.team);
    let Some(archive) =
        storage.read_upload(team, &configuration.id, limits::CHECKED_ARCHIVE_BYTES).await?
    else {
        return Ok(None);
    };
    let bundle = tokio::task::spawn_blocking(move || to_bundle(&archive)).await;
    let bundle = bundle.map_err(|error| Error::Internal(error.to_string()))??;
    storage.put_bundle(team, bundle).await.map(Some)
}
