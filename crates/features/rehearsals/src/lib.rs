//! Compares a workspace's plan under another engine or newer providers with its present plan. Both are
//! dry runs at low priority, and the second names the first.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{
    JobFilter, JobView, Page, PageQuery, RehearsalRequest, RehearsalResult, RehearsalView,
};
use tfleet_control::{Control, Error, Rerun, Result, workspace_of};
use tfleet_http::extract::{Body, IdempotencyKey, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{
    ChangeAction, DryRun, Job, JobId, JobKind, JobRef, JobStatus, Origin, Principal, Priority,
    Problem, Role, WorkspaceName, limits,
};

const LISTED_DIFFERENCES: usize = 10;

pub fn routes() -> Routes {
    routes![start_rehearsal, show_rehearsal]
}

/// Plan a workspace twice, as it is and with another engine or newer providers.
#[utoipa::path(post, path = "/workspaces/{name}/rehearsals", params(("name" = WorkspaceName, Path)),
    request_body = RehearsalRequest, responses((status = 200, description = "The rehearsal", body = RehearsalView)))]
async fn start_rehearsal(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    IdempotencyKey(key): IdempotencyKey,
    Body(request): Body<RehearsalRequest>,
) -> Answer<RehearsalView> {
    Ok(Json(rehearse(&control, &user, name, request, key.as_deref()).await?))
}

pub async fn rehearse(
    control: &Control,
    user: &Principal,
    name: WorkspaceName,
    request: RehearsalRequest,
    key: Option<&str>,
) -> Result<RehearsalView> {
    user.require(Role::Planner, "start a rehearsal")?;
    let workspace = control.workspaces().workspace(&workspace_of(user, &name)).await?;
    limits::check_json("the rehearsal", &request, 4096)?;
    if request == RehearsalRequest::default() {
        return Err(
            Problem::invalid("the rehearsal names no engine, version or provider to try").into()
        );
    }
    let start =
        async { start(control, user, control.jobs().rerun(&workspace).await?, request, key).await };
    Ok(match start.await {
        Err(Error::Refused(problem)) => RehearsalView {
            workspace: name,
            job: None,
            baseline: None,
            result: RehearsalResult::NotCompared,
            details: vec![problem.message],
        },
        job => compare(control, job?).await?,
    })
}

async fn start(
    control: &Control,
    by: &Principal,
    mut rerun: Rerun,
    wanted: RehearsalRequest,
    key: Option<&str>,
) -> Result<Job> {
    let submit = async |rerun: Rerun, run: DryRun, sender| {
        let job =
            rerun.job(control.new_job_id(), by, Origin::Rehearsal, JobKind::DryRun(run.into()));
        control.jobs().submit(job.with_key(sender, key)?).await
    };
    rerun.request.priority = Priority::Low;
    let baseline = submit(rerun.clone(), DryRun::Baseline, "baseline").await?.id;

    let RehearsalRequest { engine, engine_version, upgrade_providers, providers } = wanted;
    let (any_engine, options) =
        (engine.is_some() || engine_version.is_some(), &mut rerun.request.options);
    if any_engine {
        // A constraint that allows all, since no version at all would mean the root's version files.
        (options.engine, options.engine_version) =
            (engine.or(options.engine), engine_version.or(Some(">= 0.0.0".into())));
    }
    let providers = (upgrade_providers || !providers.is_empty()).then_some(providers);
    submit(rerun, DryRun::Rehearsal { baseline, any_engine, providers }, "rehearsal").await
}

/// Compare a rehearsal's plan with the present one.
#[utoipa::path(get, path = "/jobs/{id}/rehearsal", params(("id" = JobId, Path)),
    responses((status = 200, description = "The rehearsal", body = RehearsalView)))]
async fn show_rehearsal(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
) -> Answer<RehearsalView> {
    let job = job(&control, JobRef { team: user.team, id }).await?;
    Ok(Json(compare(&control, job).await?))
}

/// The rehearsals among a page of the team's jobs, newest first.
pub async fn list_rehearsals(
    control: &Control,
    user: &Principal,
    page: &PageQuery,
) -> Result<Page<RehearsalView>> {
    let filter = JobFilter { origin: Some(Origin::Rehearsal), ..JobFilter::default() };
    let (Page { items: jobs, next }, mut items) =
        (control.jobs().list_jobs(user, &filter, page).await?, Vec::new());
    for JobView { team, id, .. } in jobs {
        match compare(control, job(control, JobRef { team, id }).await?).await {
            // It is a baseline, or its baseline has expired.
            Err(Error::Refused(_)) => {}
            view => items.push(view?),
        }
    }
    Ok(Page { items, next })
}

async fn job(control: &Control, at: JobRef) -> Result<Job> {
    Ok(control
        .db()
        .job(&at)
        .await?
        .ok_or_else(|| Problem::not_found(format!("there is no job `{}`", at.id)))?)
}

fn error_of(job: &Job) -> Option<String> {
    let ending = job.ending().filter(|it| it.status != JobStatus::Succeeded)?;
    Some(ending.error.as_ref().map_or(ending.status.as_str().into(), |it| it.message.clone()))
}

async fn compare(control: &Control, new: Job) -> Result<RehearsalView> {
    use RehearsalResult::{Differs, Failed, NotCompared, Running, Same};
    let Some(DryRun::Rehearsal { baseline, .. }) = new.spec.kind.dry_run() else {
        return Err(Problem::conflict(format!("{} is not a rehearsal", new.id)).into());
    };
    let old = job(control, JobRef { team: new.team.clone(), id: baseline.clone() }).await?;
    let (result, details) = match (error_of(&old), error_of(&new)) {
        _ if !old.status().is_final() || !new.status().is_final() => (Running, Vec::new()),
        (Some(error), _) => (NotCompared, vec![format!("the present plan fails: {error}")]),
        (_, Some(error)) => (Failed, vec![error]),
        _ if (old.generation, &old.progress.commit) != (new.generation, &new.progress.commit) => {
            (NotCompared, vec!["its state or its branch changed between the two plans".into()])
        }
        _ if old.progress.fingerprint == new.progress.fingerprint => (Same, Vec::new()),
        _ => (Differs, differences(control, &old, &new).await?),
    };
    Ok(RehearsalView {
        workspace: new.workspace,
        job: Some(new.id),
        baseline: Some(old.id),
        result,
        details,
    })
}

async fn differences(control: &Control, old: &Job, new: &Job) -> Result<Vec<String>> {
    let mut actions = BTreeMap::<_, [Option<ChangeAction>; 2]>::new();
    for (side, job) in [old, new].into_iter().enumerate() {
        for change in control.jobs().results(job).await?.planned {
            actions.entry(change.address).or_default()[side] = Some(change.action);
        }
    }
    let word = |action: Option<ChangeAction>| action.map_or("no change", ChangeAction::as_str);
    let differing = actions.into_iter().filter(|(_, [old, new])| old != new);
    let mut lines: Vec<_> = differing
        .map(|(address, [old, new])| format!("{address}: {} instead of {}", word(new), word(old)))
        .collect();
    match lines.len() {
        0 => lines
            .push("the same resources change, but the plan sets other values or outputs".into()),
        count if count > LISTED_DIFFERENCES => drop(
            lines
                .splice(LISTED_DIFFERENCES.., [format!("and {} more", count - LISTED_DIFFERENCES)]),
        ),
        _ => {}
    }
    Ok(lines)
}
