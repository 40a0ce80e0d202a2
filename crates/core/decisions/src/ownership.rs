//! Workspaces that belong to a template, and accept only its jobs.

use tfleet_types::{Operation, Problem, ProblemCode, TemplateRun, Workspace};

use crate::AdmissionRequest;

/// Gives the workspace to the job's template, or keeps a job out of a template's workspace.
pub(crate) fn take(
    admission: &AdmissionRequest<'_>,
    workspace: &mut Workspace,
) -> Result<(), Problem> {
    match admission.kind.template() {
        Some(run) => take_for(run, workspace)?,
        None => check_open(admission.kind.operation(), workspace)?,
    }
    if std::mem::take(&mut workspace.deleted) {
        workspace.created_at = admission.now;
    }
    workspace.internal =
        admission.kind.operation() == Operation::Discover && !workspace.has_state();
    Ok(())
}

fn take_for(run: &TemplateRun, workspace: &mut Workspace) -> Result<(), Problem> {
    let is_unused = workspace.is_blank() && workspace.binding.is_none() && workspace.open_jobs == 0;
    let is_ours = match &workspace.template {
        Some(template) => *template == run.template,
        None => workspace.deleted || is_unused,
    };
    if !is_ours {
        return Err(Problem::conflict(format!(
            "there is a workspace `{}` already",
            workspace.name
        ))
        .hint("choose another name"));
    }
    workspace.template = Some(run.template.clone());
    workspace.binding.clone_from(&run.binding);
    Ok(())
}

fn check_open(operation: Operation, workspace: &Workspace) -> Result<(), Problem> {
    let Some(template) = &workspace.template else { return Ok(()) };
    // Allow edits, since a state may need repair. The exception is the template's own workspace,
    // which has no state and gets the template's secrets.
    if operation == Operation::EditState && workspace.name != template.workspace() {
        return Ok(());
    }
    let message = format!("workspace `{}` belongs to template `{template}`", workspace.name);
    Err(Problem::new(ProblemCode::Forbidden, message)
        .hint("use `tfleet workspace start`, `stop`, `update` or `delete`"))
}
