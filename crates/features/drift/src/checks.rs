//! Starts drift checks, on schedule or on request.

use std::time::Duration;

use tfleet_api_types::{DriftRequest, DriftView};
use tfleet_control::feature::{Stored, Tx};
use tfleet_control::{AuditEvent, Control, Error, LastApply, NewJob, Result, workspace_of};
use tfleet_decisions::Authority;
use tfleet_types::{
    AuditAction, JobId, JobKind, Operation, Origin, PrebuildStep, Principal, Priority, Problem,
    Role, Source, TemplateRun, Workspace, WorkspaceKey, WorkspaceName,
};

use crate::settle::{problem_text, settled_watch};
use crate::status::{show_drift, watched};
use crate::watch::{DriftWatch, Finding, Running};

/// A check's end normally arrives as an event. This poll covers a lost event.
pub(crate) const RECHECK_AFTER: Duration = Duration::from_secs(300);

/// The workspace need not exist yet.
pub async fn set_drift(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
    DriftRequest { settings }: &DriftRequest,
) -> Result<DriftView> {
    principal.require(Role::Applier, "change drift checks")?;
    settings.unwrap_or_default().check()?;
    let workspace = control.workspaces().named(&workspace_of(principal, name)).await?.workspace;
    let at = workspace.key();
    let set = |watch: &mut Option<DriftWatch>| {
        let watch = watch.get_or_insert_with(|| DriftWatch::new(at.clone()));
        if watch.own != *settings {
            watch.own = *settings;
            watch.schedule(control.config(), &workspace, control.now());
        }
        Ok(())
    };
    control.db().edit(&at, set).await?;
    let detail = format!("drift checks: {}", serde_json::to_string(settings)?);
    control
        .audit_log()
        .audit(principal, AuditEvent::new(AuditAction::ChangedSettings, detail).in_workspace(name))
        .await?;
    show_drift(control, principal, name).await
}

/// Starts a check at the usual priority, unless one is running.
pub async fn check_now(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
) -> Result<DriftView> {
    principal.require(Role::Planner, "check for drift")?;
    let at = workspace_of(principal, name);
    let once = || async {
        let (before, workspace) = watched(control, &at).await?;
        let watch = before.as_deref().cloned().unwrap_or_else(|| DriftWatch::new(workspace.key()));
        if watch.running.is_some() {
            return Ok(());
        }
        let last =
            control.jobs().last_apply(&workspace).await?.filter(is_worth_a_check).ok_or_else(
                || {
                    Problem::conflict(format!(
                        "workspace `{name}` has nothing applied that could drift"
                    ))
                },
            )?;
        start(control, (before.as_ref(), &watch), &workspace, &last, Priority::Normal).await
    };
    control.db().retrying(once).await?;
    show_drift(control, principal, name).await
}

/// Handles a watch that is due: settles its finished check, or starts the next one.
pub(crate) async fn process_due(control: &Control, at: &WorkspaceKey) -> Result<()> {
    let Some(before) = settled_watch(control, at).await? else { return Ok(()) };
    let (mut after, now) = (before.record.clone(), control.now());
    if let Some(running) = &mut after.running {
        running.look_at = now + RECHECK_AFTER;
    } else if after.next_check.is_some_and(|due| due <= now) {
        let workspace = control.workspaces().workspace_by_key(at).await?;
        after.schedule(control.config(), &workspace, now);
        if workspace.holder.is_some() {
            after.next_check = after.next_check.min(Some(now + RECHECK_AFTER));
        } else if let Some(applied) =
            workspace.applied.as_ref().filter(|_| after.next_check.is_some())
        {
            match start_if_worth_it(control, (&before, &after), &workspace).await {
                Ok(true) => return Ok(()),
                Ok(false) => after.next_check = None,
                Err(Error::Refused(problem)) => {
                    let finding = Finding::empty(None, applied.job.clone(), now);
                    after.finding = Some(Finding {
                        failed: true,
                        reason: Some(problem_text(&problem)),
                        ..finding
                    });
                }
                Err(error) => return Err(error),
            }
        }
    }
    control.db().change(Some(&before), Some(&after)).await
}

async fn start_if_worth_it(
    control: &Control,
    (before, after): (&Stored<DriftWatch>, &DriftWatch),
    workspace: &Workspace,
) -> Result<bool> {
    let Some(last) = control.jobs().last_apply(workspace).await?.filter(is_worth_a_check) else {
        return Ok(false);
    };
    start(control, (Some(before), after), workspace, &last, Priority::Low).await.map(|()| true)
}

/// False for an unclaimed prebuilt workspace, and after a full or partial destroy, where a plan
/// would only offer to recreate the resources.
fn is_worth_a_check(last: &LastApply) -> bool {
    let spec = &last.job.spec;
    spec.kind.operation() != Operation::Destroy
        && spec.kind.template().is_none_or(|run| run.prebuild != Some(PrebuildStep::Spare))
}

async fn start(
    control: &Control,
    (before, watch): (Option<&Stored<DriftWatch>>, &DriftWatch),
    workspace: &Workspace,
    last: &LastApply,
    priority: Priority,
) -> Result<()> {
    let mut request = last.request(Operation::Plan);
    request.priority = priority;
    if let Source::Git(git) = &mut request.source
        && watch.settings(control.config(), workspace).follow
    {
        git.follow_branch();
    }
    let principal = watch.principal();
    let kind = match last.planner.spec.kind.template() {
        Some(build) => JobKind::PlanTemplate(as_it_stands(build).into()),
        None => JobKind::Plan,
    };
    let job = NewJob {
        origin: Origin::Drift,
        inputs_of: last.applied.inputs_of.clone(),
        ..NewJob::new(control.new_job_id(), Authority::User(&principal), kind, request)
    };
    let extra_writes = |job: Option<&JobId>, tx: &mut Tx| {
        let (apply, look_at) = (last.job.id.clone(), control.now() + RECHECK_AFTER);
        let running = job.cloned().map(|job| Running { job, apply, look_at });
        tx.change(before, Some(&DriftWatch { running, ..watch.clone() }))
    };
    control.jobs().submit(job.with_writes(&extra_writes)?).await.map(drop)
}

/// A dry run with the values of a build.
fn as_it_stands(build: &TemplateRun) -> TemplateRun {
    let mut run = TemplateRun { build: None, prebuild: None, ..build.clone() };
    run.values.iter_mut().for_each(|given| given.previous = Some(given.value.clone()));
    run
}
