//! A workspace's drift as users see it.

use tfleet_api_types::{DriftStatus, DriftView};
use tfleet_control::feature::Stored;
use tfleet_control::{Control, Result, workspace_of};
use tfleet_types::{JobStatus, Principal, Workspace, WorkspaceName, WorkspaceRef};

use crate::settle::{job_of, problem_text, settled_watch};
use crate::watch::{DriftWatch, Finding};

/// Loads a workspace and its watch. The workspace need not exist if it has a watch.
pub(crate) async fn watched(
    control: &Control,
    at: &WorkspaceRef,
) -> Result<(Option<Stored<DriftWatch>>, Workspace)> {
    let watch =
        settled_watch(control, &control.workspaces().named(at).await?.workspace.key()).await?;
    // Read again, since settling may have started a correction.
    let workspace = match watch {
        Some(_) => control.workspaces().named(at).await?.workspace,
        None => control.workspaces().workspace(at).await?.record,
    };
    Ok((watch, workspace))
}

pub async fn show_drift(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
) -> Result<DriftView> {
    let (watch, workspace) = watched(control, &workspace_of(principal, name)).await?;
    let watch = watch.map_or_else(|| DriftWatch::new(workspace.key()), |watch| watch.record);
    let mut view = DriftView {
        settings: watch.settings(control.config(), &workspace),
        has_own_settings: watch.own.is_some(),
        status: DriftStatus::Unchecked,
        resources: Vec::new(),
        resource_count: 0,
        outputs: Default::default(),
        check: None,
        checked_at: None,
        awaiting_approval: false,
        correction: None,
        reason: None,
        running: watch.running.map(|running| running.job),
        next_check_at: watch.next_check,
    };
    if let Some(finding) = watch.finding {
        add_finding(control, &workspace, finding, &mut view).await?;
    }
    Ok(view)
}

/// A finding lasts until the next apply that is not its correction.
async fn add_finding(
    control: &Control,
    workspace: &Workspace,
    finding: Finding,
    view: &mut DriftView,
) -> Result<()> {
    let (at, Some(applied)) = (workspace.key(), &workspace.applied) else { return Ok(()) };
    let was_approved = applied.plan.is_some() && applied.plan == finding.check;
    view.correction = match &finding.correction {
        _ if was_approved => Some(applied.job.clone()),
        correction if applied.job == finding.apply || correction.as_ref() == Some(&applied.job) => {
            correction.clone()
        }
        _ => return Ok(()),
    };
    view.status = match (finding.failed, finding.has_drift()) {
        (true, _) => DriftStatus::Failed,
        (false, false) => DriftStatus::InSync,
        (false, true) => DriftStatus::Drifted,
    };
    (view.resources, view.resource_count) = (finding.resources, finding.resource_count);
    view.outputs = finding.outputs;
    (view.check, view.checked_at, view.reason) = (finding.check, Some(finding.at), finding.reason);

    if let Some(id) = &view.correction
        && let Some(correction) = job_of(control, &at, id).await?
    {
        view.reason =
            correction.ending().and_then(|ending| ending.error.as_ref()).map(problem_text);
        match correction.status() {
            JobStatus::Succeeded => view.status = DriftStatus::Corrected,
            JobStatus::Queued | JobStatus::Running => view.running = Some(correction.id),
            JobStatus::Failed | JobStatus::Canceled | JobStatus::Lost => {}
        }
    }
    if view.status == DriftStatus::Drifted
        && (view.running.is_none() || view.running != view.correction)
        && let Some(id) = &view.check
        && let Some(check) = job_of(control, &at, id).await?
    {
        view.awaiting_approval = control.jobs().awaits_approval(&check, workspace).await?;
    }
    Ok(())
}
