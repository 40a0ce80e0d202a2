//! Declaring a workspace.

use tfleet_api_types::{
    Action, Approval, BuildRequest, DeclarationView, Definition, JobRequest, LifecycleStatus,
    LifecycleView, RootDefinition, TemplateDefinition, WorkspaceDeclaration,
};
use tfleet_control::{Control, Error, ExtraWrites, Result, workspace_of};
use tfleet_types::{
    ANY_RESOURCE, Operation, PlanMode, Principal, Problem, ProblemCode, Role, Source, WorkspaceName,
};

use crate::declaration::{Declaration, Subject};
use crate::reading::{LoadedDeclaration, fingerprint, show};

pub(crate) const NO_PLAN_TO_APPROVE: &str = "a template's workspace has no saved plan to approve";

pub async fn show_workspace_declaration(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
) -> Result<DeclarationView> {
    show(control, &Subject::Workspace(workspace_of(principal, name))).await
}

pub async fn declare_workspace(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
    request: &WorkspaceDeclaration,
) -> Result<DeclarationView> {
    principal.require(Role::Applier, "declare a workspace")?;
    let WorkspaceDeclaration { manager, if_version, revision, approval, .. } = request;
    let subject = Subject::Workspace(workspace_of(principal, name));
    let definition = checked(control, principal, request).await?;
    let fingerprint = fingerprint(control, &what_is_applied(&definition), revision).await?;
    let once = || async {
        let mut reading = LoadedDeclaration::of(control, &subject).await?;
        reading.declaration.is_manual = *approval != Approval::Automatic;
        let mut changed =
            reading.declaration.changed_to(manager, fingerprint.clone(), *if_version)?;
        if let Some(first) = changed.as_mut().filter(|_| reading.declaration.manager.is_none()) {
            let workspace =
                control.workspaces().named(&workspace_of(principal, name)).await?.stored;
            first.taken_at = workspace.map(|it| it.generation).filter(|&generation| generation > 0);
        }
        if let (None, Definition::Template(wanted)) = (&changed, &definition)
            && reading.declaration.has_succeeded()
            && has_strayed(&reading.declaration, wanted, lifecycle(control, principal, name).await?)
        {
            changed =
                Some(reading.declaration.next_version(Some(manager), Some(fingerprint.clone())));
        }
        let Some(version) = reading.due(changed, principal, approval).await? else { return Ok(()) };
        match &definition {
            Definition::Root(root) => {
                let request = job_for(name, root, approval);
                reading.start(&version, principal, request, None).await?;
                reading.withdraw(principal).await
            }
            Definition::Template(template) => {
                build(control, principal, name, template, &version, &reading.extra_writes(&version))
                    .await
            }
        }
    };
    control.db().retrying(once).await?;
    show(control, &subject).await
}

/// Whether someone else has deleted the workspace, or left it other than declared. Starting and
/// stopping it is the owner's business.
fn has_strayed(
    declaration: &Declaration,
    wanted: &TemplateDefinition,
    made: Option<LifecycleView>,
) -> bool {
    use LifecycleStatus::{Failed, Started, Stopped};
    let Some(made) = made else { return true };
    let differs = made.status == Failed
        || declaration.was_displaced_by(&made)
        || wanted.version != Some(made.version)
        || wanted
            .preset
            .as_ref()
            .is_some_and(|it| *it != made.preset.as_deref().unwrap_or_default())
        || wanted.parameters.iter().any(|(name, value)| made.parameters.get(name) != Some(value));
    // The declaration's own build may store a value in another form, and must not run for ever.
    differs
        && made.applied_by != declaration.job
        && matches!(made.status, Started | Stopped | Failed)
}

/// The definition without its list of masked values. Masking changes no resource, so a change to
/// that list alone starts no job.
fn what_is_applied(definition: &Definition) -> Definition {
    let mut definition = definition.clone();
    if let Definition::Root(root) = &mut definition {
        root.inputs.sensitive.clear();
    }
    definition
}

/// Validates the definition, and fills in the template's active version so that a promotion counts
/// as a change.
async fn checked(
    control: &Control,
    principal: &Principal,
    request: &WorkspaceDeclaration,
) -> Result<Definition> {
    let mut definition = request.definition.clone();
    let fault = match &mut definition {
        Definition::Root(root) if matches!(root.source, Source::Plan { .. }) => {
            "a declared source is an upload, or git"
        }
        Definition::Root(root) if root.options.mode != PlanMode::Normal => {
            "a declaration has no plan mode"
        }
        Definition::Root(_) => return Ok(definition),
        Definition::Template(_) if request.approval != Approval::Automatic => NO_PLAN_TO_APPROVE,
        Definition::Template(TemplateDefinition { name, version, .. }) => {
            let active =
                tfleet_templates::show_template(control, principal, name).await?.active_version;
            let none = || Problem::conflict(format!("template `{name}` has no active version yet"));
            *version = Some(version.or(active).ok_or_else(none)?);
            return Ok(definition);
        }
    };
    Err(Problem::invalid(fault).into())
}

fn job_for(name: &WorkspaceName, root: &RootDefinition, approval: &Approval) -> JobRequest {
    let RootDefinition { source, cli_workspace, options, inputs, tags } = root.clone();
    let operation =
        if *approval == Approval::Automatic { Operation::Apply } else { Operation::Plan };
    let workspace = Some(name.clone());
    JobRequest {
        workspace,
        cli_workspace,
        options,
        inputs,
        tags,
        ..JobRequest::new(operation, source)
    }
}

/// Returns `None` unless the workspace was made from a template and is not deleted.
pub(crate) async fn lifecycle(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
) -> Result<Option<LifecycleView>> {
    match tfleet_templates::show_lifecycle(control, principal, name).await {
        Err(Error::Refused(problem)) if problem.code == ProblemCode::NotFound => Ok(None),
        other => Ok(Some(other?).filter(|it| it.status != LifecycleStatus::Deleted)),
    }
}

async fn build(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
    definition: &TemplateDefinition,
    declaration: &Declaration,
    extra_writes: ExtraWrites<'_>,
) -> Result<()> {
    let TemplateDefinition { name: template, version, preset, parameters } = definition.clone();
    let (action, template, if_match) = match lifecycle(control, principal, name).await? {
        None => (Action::Create, Some(template), None),
        Some(made) if declaration.was_displaced_by(&made) => {
            let message = format!(
                "workspace `{name}` was deleted, and the name now belongs to a new workspace owned by {}",
                made.owner
            );
            return Err(Problem::conflict(message)
                .hint("choose another name, or take that one over after `tfleet workspace release`")
                .into());
        }
        Some(made) if made.template == template => (Action::Update, None, Some(made.etag)),
        Some(made) => {
            let message = format!("workspace `{name}` was made from template `{}`", made.template);
            return Err(Problem::conflict(message)
                .hint("delete it, or choose another name")
                .into());
        }
    };
    // The build may destroy anything: `checked` has ensured that approval is automatic.
    let may_destroy = vec![ANY_RESOURCE.into()];
    let request = BuildRequest {
        template,
        version,
        preset,
        parameters,
        if_match,
        may_destroy,
        ..BuildRequest::new(action)
    };
    tfleet_templates::request_build_with(control, principal, name, &request, extra_writes).await
}
