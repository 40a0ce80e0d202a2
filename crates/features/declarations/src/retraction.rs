//! Ending a workspace's declaration, with or without its resources.

use tfleet_api_types::{Action, Approval, BuildRequest, DeclarationView, Retraction};
use tfleet_control::feature::Tx;
use tfleet_control::{AuditEvent, Control, Error, Result, workspace_of};
use tfleet_types::{
    AuditAction, Operation, PlanMode, Principal, Problem, Role, WorkspaceName, WorkspaceRef,
};

use crate::declaration::{Declaration, Subject};
use crate::reading::{LoadedDeclaration, show};
use crate::workspaces::{NO_PLAN_TO_APPROVE, lifecycle};

pub async fn retract_workspace(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
    request: &Retraction,
) -> Result<DeclarationView> {
    principal.require(Role::Applier, "retract a declaration")?;
    let at = workspace_of(principal, name);
    let subject = Subject::Workspace(at.clone());
    let once = || async {
        let reading = LoadedDeclaration::of(control, &subject).await?;
        let Some(manager) = &reading.declaration.manager else { return Ok(()) };
        request.manager.check_is(Some(manager), &subject.to_string())?;
        Retracting { control, principal, at: &at, request, reading: &reading }.step().await
    };
    control.db().retrying(once).await?;
    show(control, &subject).await
}

struct Retracting<'a> {
    control: &'a Control,
    principal: &'a Principal,
    at: &'a WorkspaceRef,
    request: &'a Retraction,
    reading: &'a LoadedDeclaration<'a>,
}

impl Retracting<'_> {
    async fn step(&self) -> Result<()> {
        let Self { principal, request, reading, .. } = *self;
        let declaration = &reading.declaration;
        if !request.destroy {
            reading.save(&declaration.next_version(None, None)).await?;
            let act = AuditEvent::new(
                AuditAction::ChangedSettings,
                format!("released it from {}", request.manager),
            );
            self.control.audit_log().audit(principal, act.in_workspace(&self.at.name)).await?;
            return reading.withdraw(principal).await;
        }
        if !declaration.is_destroying() {
            // What there is to destroy is known only once the open job has ended.
            return match reading.open {
                Some(_) => reading.withdraw(principal).await,
                None => self.destroy(&declaration.next_version(Some(&request.manager), None)).await,
            };
        }
        if declaration.has_succeeded() {
            self.finish(true).await
        } else if reading.move_on(principal, &request.approval).await? {
            self.destroy(declaration).await
        } else {
            Ok(())
        }
    }

    async fn destroy(&self, version: &Declaration) -> Result<()> {
        let Self { control, principal, at, request, reading } = *self;
        let workspace = control.workspaces().workspace(at).await?;
        // The manager took over an existing workspace and never changed it, so destroy nothing.
        if version.taken_at == Some(workspace.generation) {
            return self.finish(false).await;
        }
        if let Some(made) = lifecycle(control, principal, &at.name).await? {
            if version.was_displaced_by(&made) {
                return self.finish(false).await;
            }
            if request.approval != Approval::Automatic {
                return Err(Problem::invalid(NO_PLAN_TO_APPROVE).into());
            }
            let delete =
                BuildRequest { if_match: Some(made.etag), ..BuildRequest::new(Action::Delete) };
            let extra_writes = reading.extra_writes(version);
            return tfleet_templates::request_build_with(
                control,
                principal,
                &at.name,
                &delete,
                &extra_writes,
            )
            .await;
        }
        let last = match control.jobs().last_apply(&workspace).await? {
            Some(last) if last.destroyed_all() => return self.finish(true).await,
            Some(last) => last,
            // A state that was pushed there is not ours to destroy.
            None => return self.finish(workspace.generation == 0).await,
        };
        let is_automatic = request.approval == Approval::Automatic;
        let mut job = last.request(if is_automatic { Operation::Destroy } else { Operation::Plan });
        job.options.mode = PlanMode::Destroy;
        job.options.targets.clear();
        reading.start(version, principal, job, last.applied.inputs_of).await
    }

    async fn finish(&self, is_empty: bool) -> Result<()> {
        let Self { control, principal, at, reading, .. } = *self;
        let mut tx = Tx::default();
        reading.write(&reading.declaration.next_version(None, None), &mut tx)?;
        // Reading a template's workspace settles its last build, and that deletes it.
        let is_plain = lifecycle(control, principal, &at.name).await?.is_none();
        if is_empty && is_plain {
            match control.workspaces().delete_workspace(at, &mut tx).await {
                // A refusal means that the workspace is still in use, so it stays.
                Ok(_) | Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        control.db().commit(tx).await
    }
}
