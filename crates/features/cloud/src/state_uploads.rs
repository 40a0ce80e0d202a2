//! Receiving a state. A client announces it, puts it straight into blob storage, and then asks what
//! became of it. Only that question, or an unlock, makes the server read the state.

use axum::extract::Request;
use axum::routing::post;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest as _, Md5};
use serde::Deserialize;
use serde_json::json;
use tfleet_control::feature::Tx;
use tfleet_control::{Control, Error, Result, SavedState};
use tfleet_http::extract::Path;
use tfleet_ports::Query;
use tfleet_types::{Problem, ProblemCode, Role, Secret, UploadId, WorkspaceKey, limits};

use crate::jsonapi::{Body, Resource, created};
use crate::records::{self, StateUpload};
use crate::{Answer, Caller, Router, ids, state_versions};

pub(crate) fn routes() -> Router {
    Router::new().route("/workspaces/{id}/state-versions", post(create))
}

#[derive(Default, Deserialize)]
struct Attributes {
    md5: String,
    #[serde(default)]
    force: bool,
    /// Terraform 1.5 sends the state here, in base64.
    state: Option<Secret>,
}

async fn create(caller: Caller, Path(id): Path<String>, request: Request) -> Answer {
    let (user, control) = (caller.user()?, &caller.control);
    user.require(Role::Applier, "push a state")?;
    let workspace = caller.workspace(&id).await?.key();
    let body = Body::<Resource<Attributes, serde::de::IgnoredAny>>::read(
        request.into_body(),
        limits::STATE_BYTES,
    )
    .await?;
    let Attributes { md5, force, state } = body.data.attributes;
    if md5.len() != 32 {
        return Err(Problem::invalid("`md5` must be 32 hex digits").into());
    }
    if let Some(state) = state {
        let json = STANDARD
            .decode(state.expose())
            .map_err(|_| Problem::invalid("the state is not in base64"))?;
        check_md5(&json, &md5)?;
        let save = || {
            control
                .states()
                .save_client_state(user, &workspace, (json.clone(), force), |_, _| Ok(()))
        };
        return created(state_versions::resource(
            &caller,
            &workspace,
            &control.db().retrying(save).await??,
        ));
    }
    let [id, json_upload] = [(); 2].map(|()| control.storage().new_upload_id());
    let url = async |id| {
        let blob = control.storage().open_upload(&user.team, id, limits::STATE_BYTES).await?;
        Answer::Ok(caller.absolute(&blob.url))
    };
    let pending = json!({
        "type": "state-versions",
        "id": ids::of_part("sv", &id, &workspace),
        "attributes": {
            "status": "pending",
            "hosted-state-upload-url": url(&id).await?,
            "hosted-json-state-upload-url": url(&json_upload).await?,
        },
    });
    let (by, expires_at) = (user.clone(), records::expiry(control));
    let upload =
        StateUpload { workspace, id, by, md5, force, json_upload, outcome: None, expires_at };
    control.db().change(None, Some(&upload)).await?;
    created(pending)
}

fn check_md5(json: &[u8], announced: &str) -> Result<(), Problem> {
    match hex::encode(Md5::digest(json)).eq_ignore_ascii_case(announced) {
        true => Ok(()),
        false => Err(Problem::invalid("the state does not have the MD5 hash that was announced")),
    }
}

/// Stores the state if it has arrived. Returns the version that it became, or `None` if it has not.
pub(crate) async fn settle(
    control: &Control,
    at: &(WorkspaceKey, UploadId),
) -> Result<Option<u64>> {
    let (db, storage, team) = (control.db(), control.storage(), &at.0.team);
    let attempt = || async {
        let before = db.get::<StateUpload>(at).await?.ok_or_else(|| ids::unknown(at.1.as_str()))?;
        if before.outcome.is_some() {
            return Ok(before.record);
        }
        let with = |outcome| StateUpload { outcome: Some(outcome), ..before.record.clone() };
        let store = async {
            let Some(json) = storage.read_upload(team, &before.id, limits::STATE_BYTES).await?
            else {
                return Ok(None);
            };
            check_md5(&json, &before.md5)?;
            let version = |saved: &SavedState| saved.clone().map(|state| state.version);
            let record = |saved: &SavedState, tx: &mut Tx| {
                tx.change(Some(&before), Some(&with(version(saved))))
            };
            let saved = control
                .states()
                .save_client_state(&before.by, &before.workspace, (json, before.force), record)
                .await?;
            Ok(Some(version(&saved)))
        };
        let after = match store.await {
            Ok(None) => return Ok(before.record.clone()),
            Ok(Some(outcome)) => with(outcome),
            Err(Error::Refused(problem)) => {
                let after = with(Err(problem));
                db.change(Some(&before), Some(&after)).await?;
                after
            }
            Err(error) => return Err(error),
        };
        for id in [&before.id, &before.json_upload] {
            storage.delete_upload(team, id).await?;
        }
        Ok(after)
    };
    Ok(db.retrying(attempt).await?.outcome.transpose()?)
}

/// Stores the workspace's states that have arrived, oldest first.
pub(crate) async fn settle_all(control: &Control, workspace: &WorkspaceKey) -> Result<()> {
    let pending = Query::new(records::pending_states(workspace), usize::MAX);
    for entry in control.db().entries::<StateUpload>(&pending).await? {
        match settle(control, &entry.id).await {
            Err(Error::Refused(Problem { code, .. })) if code != ProblemCode::Failed => {}
            settled => drop(settled?),
        }
    }
    Ok(())
}
