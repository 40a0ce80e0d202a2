//! Finding, creating, changing and deleting workspaces, and reading their variables.

use axum::http::StatusCode;
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_api_types::{DeleteRequest, JobFilter, PageQuery, SettingsRequest, VariableView};
use tfleet_http::extract::{Path, Query};
use tfleet_types::{JobId, JobStatus, Problem, RelativePath, Role, Workspace, WorkspaceName};

use crate::jsonapi::{Body, Identified, Parameters, Resource, created, document, link, one};
use crate::tags::{self, Tag};
use crate::{Answer, Caller, Router, ids, outputs};

pub(crate) fn routes() -> Router {
    let by_name = "/organizations/{organization}/workspaces/{name}";
    Router::new()
        .route("/organizations/{organization}/workspaces", get(list).post(create))
        .route(by_name, get(show).patch(update).delete(delete))
        .route(&format!("{by_name}/actions/safe-delete"), post(safe_delete))
        .route("/workspaces/{id}", get(show).patch(update).delete(delete))
        .route("/workspaces/{id}/actions/safe-delete", post(safe_delete))
        .route("/workspaces/{id}/vars", get(variables))
        .route("/workspaces/{id}/all-vars", get(variables))
}

/// A path names a workspace by its id, or by its organization and its name.
type WorkspacePath = Path<Vec<String>>;

async fn find(caller: &Caller, Path(path): WorkspacePath) -> Answer<Workspace> {
    match &path[..] {
        [organization, name] => caller.workspace_named(organization, name).await,
        id => caller.workspace(&id.concat()).await,
    }
}

pub(crate) fn resource(caller: &Caller, workspace: &Workspace) -> Value {
    let settings = &workspace.settings;
    let may = |role| caller.user().is_ok_and(|user| user.role >= role);
    // A client compares this with its own version, which means nothing for the other engine.
    let is_callers_engine = caller.engine().zip(settings.engine).is_none_or(|(a, b)| a == b);
    let version = settings.engine_version.as_deref().filter(|_| is_callers_engine);
    let tag_names: Vec<_> =
        settings.tags.iter().filter(|(_, value)| value.is_empty()).map(|(key, _)| key).collect();
    let mut resource = json!({
        "type": "workspaces",
        "id": ids::workspace(&workspace.key()),
        "attributes": {
            "name": workspace.name,
            "created-at": workspace.created_at,
            "execution-mode": if settings.local_execution { "local" } else { "remote" },
            "operations": !settings.local_execution,
            "auto-apply": false,
            "terraform-version": version.unwrap_or("latest"),
            "working-directory": settings.working_directory.as_str(),
            "global-remote-state": settings.shares_outputs_with_team,
            "tag-names": tag_names,
            "locked": workspace.is_held(),
            "resource-count": workspace.state.as_ref().and_then(|it| it.about.header.resources),
            "structured-run-output-enabled": false,
            // This makes the client refuse an apply before it uploads anything.
            "vcs-repo": workspace.binding.as_ref().map(|it| json!({"identifier": it.repository})),
            "permissions": {
                "can-queue-run": may(Role::Planner),
                "can-queue-apply": may(Role::Applier),
                "can-queue-destroy": may(Role::Applier),
                "can-lock": may(Role::Applier),
                "can-unlock": may(Role::Applier),
                "can-force-unlock": may(Role::Applier),
                "can-update": may(Role::Admin),
                "can-destroy": may(Role::Admin),
                "can-force-delete": may(Role::Admin),
            },
        },
        "relationships": {
            "organization": link("organizations", &workspace.team),
            "project": link("projects", tags::project_id(tags::project_of(workspace))),
        },
    });
    if let Some(holder) = &workspace.holder {
        set_current_run(&mut resource, &holder.job);
    }
    resource
}

fn set_current_run(workspace: &mut Value, job: &JobId) {
    workspace["relationships"]["current-run"] = link("runs", ids::of_job("run", job));
}

async fn show(caller: Caller, Query(parameters): Query<Parameters>, path: WorkspacePath) -> Answer {
    let workspace = find(&caller, path).await?;
    let mut data = resource(&caller, &workspace);
    // A client says that it waits for a lock only if the current run is one that waits.
    if let (Some(_), Ok(user)) = (&workspace.lock, caller.user()) {
        let filter = JobFilter {
            workspace: Some(workspace.name.clone()),
            status: Some(JobStatus::Queued),
            ..JobFilter::default()
        };
        let page = PageQuery { after: None, limit: Some(1) };
        if workspace.open_jobs > workspace.open_plans
            && let Some(job) =
                caller.control.jobs().list_jobs(user, &filter, &page).await?.items.first()
        {
            set_current_run(&mut data, &job.id);
        }
    }
    if !parameters.list("include").any(|it| it == "outputs") {
        return one(data);
    }
    let (mut included, read) = outputs::resources(&caller, &workspace).await?;
    included.iter_mut().for_each(|it| it["type"] = "workspace-outputs".into());
    let links: Vec<_> =
        included.iter().map(|it| json!({"type": it["type"], "id": it["id"]})).collect();
    data["relationships"]["outputs"] = json!({"data": links});
    Ok(read.mark(document(json!({"data": data, "included": included}))))
}

async fn list(
    caller: Caller,
    Path(organization): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer {
    caller.check_organization(&organization)?;
    let mut all = caller.control.workspaces().all_workspaces(&caller.user()?.team).await?;
    let (tags, project) = (tags::wanted(&parameters), parameters.get("filter[project][id]"));
    let part = parameters.get("search[name]").unwrap_or_default();
    all.retain(|it| {
        it.name.as_str().contains(part)
            && it.settings.has_tags(&tags)
            && project.is_none_or(|id| id == tags::project_id(tags::project_of(it)))
    });
    parameters.page(&all, |workspace| resource(&caller, workspace))
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes {
    name: Option<WorkspaceName>,
    execution_mode: Option<String>,
    terraform_version: Option<String>,
    working_directory: Option<RelativePath>,
    global_remote_state: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    tags: Option<Body<Vec<Tag>>>,
    tag_bindings: Option<Body<Vec<Tag>>>,
    project: Option<Body<Option<Identified>>>,
}

type Change = Resource<Attributes, Relationships>;

fn settings(
    caller: &Caller,
    Resource { attributes, relationships }: Change,
) -> Result<SettingsRequest, Problem> {
    let Relationships { tags, tag_bindings, project } = relationships;
    let project = project.and_then(|it| it.data).map(|it| tags::project_name(&it.id));
    Ok(SettingsRequest {
        add_tags: tags::collect(tags.into_iter().chain(tag_bindings).flat_map(|it| it.data)),
        project: project.transpose()?,
        engine: caller.engine().filter(|_| attributes.terraform_version.is_some()),
        engine_version: attributes.terraform_version,
        working_directory: attributes.working_directory,
        local_execution: attributes.execution_mode.map(|mode| mode == "local"),
        shares_outputs_with_team: attributes.global_remote_state,
        ..SettingsRequest::default()
    })
}

pub(crate) async fn change(
    caller: &Caller,
    name: &WorkspaceName,
    request: &SettingsRequest,
) -> Answer<Workspace> {
    let view = caller.control.workspaces().change_settings(caller.user()?, name, request).await?;
    caller.workspace_named(view.team.as_str(), name.as_str()).await
}

/// A repeated request gets the workspace that the first one created.
async fn create(
    caller: Caller,
    Path(organization): Path<String>,
    Body { data }: Body<Change>,
) -> Answer {
    let name = data
        .attributes
        .name
        .clone()
        .ok_or_else(|| Problem::invalid("the workspace needs a name"))?;
    caller.check_organization(&organization)?;
    if caller.workspace_named(&organization, name.as_str()).await.is_ok_and(|it| it.has_state()) {
        return Err(Problem::invalid(format!("the name `{name}` has already been taken")).into());
    }
    let request = SettingsRequest { create: true, cloud: Some(true), ..settings(&caller, data)? };
    created(resource(&caller, &change(&caller, &name, &request).await?))
}

async fn update(caller: Caller, path: WorkspacePath, Body { data }: Body<Change>) -> Answer {
    let name = find(&caller, path).await?.name;
    if let Some(new) = data.attributes.name.as_ref().filter(|new| **new != name) {
        let hint = format!("run `tfleet workspace rename {name} {new}`");
        return Err(Problem::invalid("this route does not rename a workspace").hint(hint).into());
    }
    one(resource(&caller, &change(&caller, &name, &settings(&caller, data)?).await?))
}

async fn delete(caller: Caller, path: WorkspacePath) -> Answer<StatusCode> {
    remove(&caller, path, true).await
}

async fn safe_delete(caller: Caller, path: WorkspacePath) -> Answer<StatusCode> {
    remove(&caller, path, false).await
}

async fn remove(caller: &Caller, path: WorkspacePath, orphan: bool) -> Answer<StatusCode> {
    let (name, request) = (find(caller, path).await?.name, DeleteRequest { orphan });
    caller.control.workspaces().delete_ordinary_workspace(caller.user()?, &name, &request).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// `import` and `console` run on the user's machine, with these values. Older clients ask only for
/// `vars`, so that route includes the variable sets too.
async fn variables(
    caller: Caller,
    Query(parameters): Query<Parameters>,
    path: WorkspacePath,
) -> Answer {
    let workspace = find(&caller, path).await?;
    let all = caller.control.vault().terraform_variables(caller.user()?, &workspace).await?;
    parameters.page(&all, |VariableView { id, value, hcl, .. }| {
        json!({
            "type": "vars",
            "id": ids::of_part("var", ids::encode(&id.name), &workspace.key()),
            "attributes": {"key": id.name, "value": value, "category": "terraform", "hcl": hcl, "sensitive": value.is_none()},
        })
    })
}
