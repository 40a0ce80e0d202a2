//! Workspaces and templates that are declared, and run only when they change.
//!
//! A [`Declaration`] holds a hash of what was last declared, and is committed with each job that it
//! starts. So any number of callers may repeat a request, and only one job results. Only requests
//! advance a declaration: when the caller stops asking, retries stop too.

mod declaration;
mod reading;
mod retraction;
mod routes;
mod templates;
mod workspaces;

use async_trait::async_trait;
pub use retraction::retract_workspace;
pub use routes::routes;
pub use templates::{declare_template, retract_template, show_template_declaration};
use tfleet_api_types::Manager;
use tfleet_control::feature::{Db, Tx};
use tfleet_control::{ApplyGate, Control, Feature, Result};
use tfleet_decisions::JobSnapshot;
use tfleet_types::{Origin, Problem, ProblemCode, Workspace};
pub use workspaces::{declare_workspace, show_workspace_declaration};

use crate::declaration::{Declaration, Subject};

pub struct Declarations;

#[async_trait]
impl Feature for Declarations {
    async fn wants_approval(&self, control: &Control, workspace: &Workspace) -> Result<bool> {
        let subject = Subject::Workspace(workspace.reference());
        let declaration = control.db().get::<Declaration>(&subject).await?;
        Ok(declaration.is_some_and(|declaration| declaration.is_manual))
    }
}

/// Refuses other applies in a declared workspace, since they would be mistaken for the declared
/// root.
#[async_trait]
impl ApplyGate for Declarations {
    async fn check(&self, snapshot: &JobSnapshot<'_>, db: &Db, _: &mut Tx) -> Result<()> {
        let JobSnapshot { job, plan, .. } = snapshot;
        let planner = plan.as_ref().unwrap_or(job);
        if !job.spec.kind.applies_a_plan()
            || job.spec.kind.template().is_some()
            || planner.origin == Origin::Drift
        {
            return Ok(());
        }
        let subject = Subject::Workspace(snapshot.workspace.reference());
        let Some(declaration) = db.get::<Declaration>(&subject).await? else { return Ok(()) };
        let is_its_own =
            declaration.job.as_ref().is_some_and(|own| [&job.id, &planner.id].contains(&own));
        let problem = match &declaration.manager {
            _ if is_its_own => return Ok(()),
            _ if planner.origin == Origin::Declaration => Problem::new(
                ProblemCode::Stale,
                format!("the declaration of {subject} has changed since"),
            ),
            Some(manager) => is_declared(&snapshot.workspace, manager),
            None => return Ok(()),
        };
        Err(problem.into())
    }

    /// Refuses to rename, delete or rebind a declared workspace. Its manager would declare the old
    /// name again, with an empty state.
    async fn check_changeable(&self, workspace: &Workspace, db: &Db) -> Result<()> {
        let subject = Subject::Workspace(workspace.reference());
        let declaration = db.get::<Declaration>(&subject).await?;
        match declaration.and_then(|declaration| declaration.record.manager) {
            Some(manager) => Err(is_declared(workspace, &manager).into()),
            None => Ok(()),
        }
    }
}

fn is_declared(Workspace { name, .. }: &Workspace, manager: &Manager) -> Problem {
    Problem::conflict(format!("workspace `{name}` is declared by {manager}"))
        .hint(format!("change it there; `tfleet workspace release {name}` takes it back"))
}
