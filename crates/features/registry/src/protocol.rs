//! The module registry protocol, which `init` speaks.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_cloud::{Answer, Caller, redirect_to_blob};
use tfleet_control::{Claims, Control};
use tfleet_http::extract::Path;
use tfleet_ports::{Query, URL_LIFETIME};
use tfleet_types::{Digest, ModuleName, Problem, ProblemCode, Secret, TeamName, Timestamp};

use crate::{Published, partition, prefix};

pub fn routes(control: Arc<Control>) -> Router {
    let module = Router::new()
        .route("/versions", get(versions))
        .route("/{version}/download", get(download))
        .route("/{version}/{token}/module.tar.gz", get(archive));
    Router::new()
        .nest("/api/registry/v1/modules/{namespace}/{name}/{system}", module)
        .with_state(control)
}

#[derive(Deserialize)]
struct Address {
    namespace: String,
    name: String,
    system: String,
    version: Option<semver::Version>,
}

impl Address {
    fn missing(&self) -> Problem {
        let Self { namespace, name, system, .. } = self;
        Problem::not_found(format!("there is no such module as {namespace}/{name}/{system}"))
    }

    /// Another team's module is as good as missing.
    fn in_team(&self, team: &TeamName) -> Result<ModuleName, Problem> {
        let name = format!("{}/{}", self.name, self.system).parse().ok();
        name.filter(|_| team.as_str().eq_ignore_ascii_case(&self.namespace))
            .ok_or_else(|| self.missing())
    }
}

async fn versions(caller: Caller, Path(address): Path<Address>) -> Answer<Json<Value>> {
    let team = caller.reader.team();
    let query = Query::new(partition(team), usize::MAX).prefix(prefix(&address.in_team(team)?));
    let all = caller.control.db().list::<Published>(&query).await?;
    if all.is_empty() {
        return Err(address.missing().into());
    }
    let versions: Vec<_> = all.iter().map(|it| json!({"version": it.module.version})).collect();
    Ok(Json(json!({"modules": [{"versions": versions}]})))
}

/// An engine fetches the archive without its token, so the link is signed.
#[derive(Serialize, Deserialize)]
struct ArchiveLink {
    team: TeamName,
    archive: Digest,
    expires_at: Timestamp,
}

impl Claims for ArchiveLink {
    const KIND: &'static str = "tfleet-module";
}

async fn download(caller: Caller, Path(address): Path<Address>) -> Answer {
    let (control, team) = (&caller.control, caller.reader.team());
    let id = (
        team.clone(),
        address.in_team(team)?,
        address.version.clone().ok_or_else(|| address.missing())?,
    );
    let Published { team, module } =
        control.db().get(&id).await?.ok_or_else(|| address.missing())?.record;
    let link =
        ArchiveLink { team, archive: module.archive, expires_at: control.now() + URL_LIFETIME };
    // The link is relative, so that a job's engine follows it through its agent.
    let source = format!("./{}/module.tar.gz", control.vault().sign(&link).await?.expose());
    Ok((StatusCode::NO_CONTENT, [("x-terraform-get", source)]).into_response())
}

#[derive(Deserialize)]
struct Signed {
    token: Secret,
}

async fn archive(
    State(control): State<Arc<Control>>,
    Path(Signed { token }): Path<Signed>,
) -> Answer {
    let ArchiveLink { team, archive, expires_at } = control.vault().verify(&token).await?;
    if control.now() > expires_at {
        return Err(Problem::new(ProblemCode::Forbidden, "the module's link has expired").into());
    }
    Ok(redirect_to_blob(&control.storage().bundle_url(&team, &archive).await?))
}
