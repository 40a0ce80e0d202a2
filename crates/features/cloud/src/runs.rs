//! Creating, reading, confirming and canceling runs.

use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::{get, post};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_api_types::{JobFilter, JobRequest, PageQuery};
use tfleet_control::feature::Tx;
use tfleet_control::{NewJob, Result};
use tfleet_http::extract::{Path, Query};
use tfleet_types::{
    Digest, JobRef, Operation, Origin, PlanMode, PlanOptions, Problem, Secret, Source,
    VariableInput, Workspace,
};

use crate::jsonapi::{Body, Identified, Parameters, Resource, created, document, one};
use crate::logs::{self, LogPhase};
use crate::records::{self, Configuration, LastRun, Run};
use crate::run_view::RunView;
use crate::{Answer, Caller, Router, configurations, ids, workspaces};

/// Longer than a client goes on retrying.
const REPEAT_WINDOW: Duration = Duration::from_secs(600);
/// A client lists runs only to count those ahead of its own.
const LISTED_RUNS: usize = 50;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/runs", post(create))
        .route("/runs/{id}", get(show))
        .route("/runs/{id}/run-events", get(events))
        .route("/runs/{id}/actions/{action}", post(act))
        .route("/plans/{id}", get(plan))
        .route("/applies/{id}", get(apply))
        .route("/workspaces/{id}/runs", get(list))
        .route("/organizations/{organization}/runs/queue", get(queue))
        .route("/organizations/{organization}/capacity", get(capacity))
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Attributes {
    auto_apply: bool,
    plan_only: bool,
    save_plan: bool,
    is_destroy: bool,
    refresh: Option<bool>,
    refresh_only: bool,
    allow_config_generation: bool,
    target_addrs: Vec<String>,
    replace_addrs: Vec<String>,
    invoke_action_addrs: Vec<String>,
    variables: Vec<RunVariable>,
}

#[derive(Serialize, Deserialize)]
struct RunVariable {
    key: String,
    /// An HCL expression.
    value: Secret,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    workspace: Option<Body<Option<Identified>>>,
    configuration_version: Option<Body<Option<Identified>>>,
}

fn related(name: &str, relationship: Option<Body<Option<Identified>>>) -> Result<String, Problem> {
    let id = relationship.and_then(|it| it.data).map(|it| it.id);
    id.ok_or_else(|| Problem::invalid(format!("a run needs a `{name}`")))
}

impl Attributes {
    fn request(
        &self,
        caller: &Caller,
        workspace: &Workspace,
        bundle: Digest,
        is_speculative: bool,
    ) -> Result<JobRequest, Problem> {
        let name = &workspace.name;
        if workspace.settings.local_execution {
            return Err(Problem::invalid(format!(
                "workspace `{name}` runs on your machine, and takes no remote runs"
            )));
        }
        // To ignore the option would be to plan and apply everything.
        if !self.invoke_action_addrs.is_empty() {
            return Err(Problem::invalid("tfleet does not run -invoke"));
        }
        let operation =
            match (self.auto_apply && !is_speculative && !self.save_plan, self.is_destroy) {
                (false, _) => Operation::Plan,
                (true, false) => Operation::Apply,
                (true, true) => Operation::Destroy,
            };
        let dir = workspace.settings.working_directory.clone();
        let source =
            Source::Upload { bundle, dir, location: name.as_str().parse().unwrap_or_default() };
        let mut request = JobRequest::new(operation, source);
        request.workspace = Some(name.clone());
        request.cli_workspace.clone_from(&workspace.cli_workspace);
        request.options = PlanOptions {
            mode: match (self.is_destroy, self.refresh_only) {
                (true, _) => PlanMode::Destroy,
                (_, true) => PlanMode::RefreshOnly,
                _ => PlanMode::Normal,
            },
            targets: self.target_addrs.clone(),
            replace: self.replace_addrs.clone(),
            skip_refresh: self.refresh == Some(false),
            generate_config: self.allow_config_generation,
            engine: workspace.preferred_engine().or(caller.engine()),
            ..PlanOptions::default()
        };
        request.inputs.variables =
            self.variables.iter().map(|it| VariableInput::expression(&it.key, &it.value)).collect();
        Ok(request)
    }
}

async fn submit(caller: &Caller, job: &JobRef, request: JobRequest, writes: Tx) -> Result<()> {
    let new = NewJob::of_user(
        job.id.clone(),
        caller.user()?,
        JobRequest { wait_for_approval: true, ..request },
    )?;
    let new = NewJob { origin: Origin::Cloud, extra_writes: Some(writes), ..new };
    caller.control.jobs().submit(new).await.map(drop)
}

fn new_job(caller: &Caller) -> JobRef {
    JobRef { team: caller.reader.team().clone(), id: caller.control.new_job_id() }
}

async fn create(
    caller: Caller,
    Body { data }: Body<Resource<Attributes, Relationships>>,
) -> Answer {
    let (user, control, attributes) = (caller.user()?, &caller.control, data.attributes);
    let workspace = caller.workspace(&related("workspace", data.relationships.workspace)?).await?;
    let files = related("configuration-version", data.relationships.configuration_version)?;
    let content = json!([user.name, attributes]).to_string();
    let fingerprint = control.vault().fingerprint(&content.into()).await?;
    let attempt = || async {
        let before = configurations::settled(&caller, &files).await?;
        let Some(Ok(bundle)) =
            before.bundle.clone().filter(|_| before.workspace == workspace.key())
        else {
            let message = "the configuration version was not uploaded for this workspace";
            return Err(Problem::invalid(message).into());
        };
        let (job, now) = (new_job(&caller), control.now());
        if let Some(last) = before
            .last_run
            .clone()
            .filter(|it| it.request == fingerprint && now.since(it.at) < REPEAT_WINDOW)
        {
            return Ok(JobRef { id: last.job, ..job });
        }
        let is_speculative = before.is_speculative || attributes.plan_only;
        let last_run = Some(LastRun { request: fingerprint.clone(), job: job.id.clone(), at: now });
        let mut tx = Tx::default();
        tx.change(Some(&before), Some(&Configuration { last_run, ..before.record.clone() }))?;
        tx.create(&Run {
            job: job.clone(),
            is_speculative,
            saves_plan: attributes.save_plan,
            apply: None,
            expires_at: records::expiry(control),
        })?;
        submit(&caller, &job, attributes.request(&caller, &workspace, bundle, is_speculative)?, tx)
            .await?;
        Ok(job)
    };
    let job = control.db().retrying(attempt).await?;
    created(RunView::read(control, &job).await?.run(user))
}

pub(crate) async fn find(caller: &Caller, kind: &str, id: &str) -> Result<RunView> {
    RunView::read(&caller.control, &ids::job_of(kind, &caller.user()?.team, id)?).await
}

async fn show(
    caller: Caller,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer {
    let (run, mut included) = (find(&caller, "run", &id).await?, Vec::new());
    for name in parameters.list("include") {
        match name {
            "plan" => included.push(run.plan()),
            "apply" => included.push(run.apply()),
            "workspace" => included.push(workspaces::resource(
                &caller,
                &caller.workspace_at(&run.planner.workspace_key()).await?,
            )),
            _ => {}
        }
    }
    Ok(document(json!({"data": run.run(caller.user()?), "included": included})))
}

async fn with_log(caller: &Caller, run: &RunView, phase: LogPhase, mut resource: Value) -> Answer {
    resource["attributes"]["log-read-url"] =
        logs::url(caller, run.planner.reference(), phase).await?.into();
    one(resource)
}

async fn plan(caller: Caller, Path(id): Path<String>) -> Answer {
    let run = find(&caller, "plan", &id).await?;
    with_log(&caller, &run, LogPhase::Plan, run.plan()).await
}

async fn apply(caller: Caller, Path(id): Path<String>) -> Answer {
    let run = find(&caller, "apply", &id).await?;
    with_log(&caller, &run, LogPhase::Apply, run.apply()).await
}

async fn act(caller: Caller, Path((id, action)): Path<(String, String)>) -> Answer<StatusCode> {
    let (user, jobs) = (caller.user()?, caller.control.jobs());
    let run = find(&caller, "run", &id).await?;
    match action.as_str() {
        "apply" => {
            user.require(tfleet_types::Role::Applier, "apply")?;
            let confirmed = caller.control.db().retrying(|| confirm(&caller, &id)).await;
            // A repeat of this request may have confirmed the run meanwhile.
            if confirmed.is_err() && find(&caller, "run", &id).await?.applier.is_none() {
                confirmed?;
            }
        }
        "discard" if run.applier.is_some() => {
            return Err(Problem::conflict("the run is already confirmed").into());
        }
        "discard" | "cancel" | "force-cancel" => {
            drop(jobs.cancel_job(user, &run.active_job().id, action == "force-cancel").await?)
        }
        _ => {
            return Err(
                Problem::invalid(format!("tfleet does not serve the action {action:?}")).into()
            );
        }
    }
    Ok(StatusCode::ACCEPTED)
}

async fn confirm(caller: &Caller, id: &str) -> Result<()> {
    let run = find(caller, "run", id).await?;
    if run.applier.is_some() {
        return Ok(());
    }
    if !run.is_confirmable() {
        return Err(Problem::conflict(format!("{id} has no plan that waits to be applied")).into());
    }
    let job = new_job(caller);
    let after = Run {
        job: run.planner.reference(),
        is_speculative: false,
        saves_plan: false,
        apply: Some(job.id.clone()),
        expires_at: records::expiry(&caller.control),
    };
    let mut tx = Tx::default();
    tx.change(run.record.as_ref(), Some(&after))?;
    submit(
        caller,
        &job,
        JobRequest::new(Operation::Apply, Source::Plan { job: run.planner.id }),
        tx,
    )
    .await
}

async fn list(
    caller: Caller,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer {
    let (user, control) = (caller.user()?, &caller.control);
    let filter =
        JobFilter { workspace: Some(caller.workspace(&id).await?.name), ..JobFilter::default() };
    let jobs = control
        .jobs()
        .list_jobs(user, &filter, &PageQuery { after: None, limit: Some(LISTED_RUNS) })
        .await?
        .items;
    // A job that applies a saved plan is part of that plan's run.
    let firsts = jobs.into_iter().filter(|job| {
        job.own_plan.is_some()
            || job.planned_for.is_none() && !matches!(job.source, Source::Plan { .. })
    });
    let read = |job: tfleet_api_types::JobView| async move {
        RunView::read(control, &JobRef { team: job.team, id: job.id }).await
    };
    parameters.page(&try_join_all(firsts.map(read).collect::<Vec<_>>()).await?, |run| run.run(user))
}

/// tfleet has no such events, but a client fails without the list.
async fn events(
    caller: Caller,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer {
    find(&caller, "run", &id).await?;
    parameters.page(&[], Value::clone)
}

/// A run that waits for a runner is `plan_queued`, so none is ever in this queue.
async fn queue(
    caller: Caller,
    Path(organization): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer {
    caller.check_organization(&organization)?;
    parameters.page(&[], Value::clone)
}

async fn capacity(caller: Caller, Path(organization): Path<String>) -> Answer {
    caller.check_organization(&organization)?;
    one(
        json!({"type": "organization-capacity", "id": organization, "attributes": {"pending": 0, "running": 0}}),
    )
}
