//! Ties each state in a user's own backend to one workspace. Otherwise a second workspace on the
//! same state would bypass the first one's freezes, binding, hooks and queue.

use std::cmp::Reverse;

use tfleet_ports::{Key, Query};
use tfleet_types::{BackendState, Digest, Problem, StateEdit, Workspace, limits};

use crate::identity::tokens::JobAccess;
use crate::{Agents, Error, Result};

/// The index covers all teams, since two teams may have credentials for the same backend.
fn partition(lineage_or_address: &str) -> String {
    format!("backend#{}", Digest::of(lineage_or_address))
}

pub(crate) fn index(workspace: &Workspace) -> Option<Key> {
    let BackendState { lineage, address, .. } = workspace.backend_state.as_ref()?;
    let known_by = lineage.as_ref().or(workspace.backend.as_ref().map(|_| address))?;
    Some(Key::new(partition(known_by), format!("{}#{}", workspace.team, workspace.id())))
}

/// How strong a workspace's claim to a backend's state is, weakest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// The workspace has only planned on this state, so nothing is lost if another one applies.
    Planned,
    /// The workspace has only planned on this state, but has a freeze, a binding or a hook.
    Guarded,
    Applied,
}

impl Agents {
    /// Records the state that a job found in its backend. Until the job is permitted to apply, this
    /// refuses it if the state is not its workspace's.
    pub async fn report_backend(&self, access: &JobAccess, found: &BackendState) -> Result<()> {
        limits::check_json("the backend's address", found, limits::BACKEND_STATE_BYTES)?;
        let job = self.jobs().job(&access.job).await?;
        job.check_lease(access.epoch)?;
        // A push or an unlock repairs a backend that has lost its state or is locked.
        let mends =
            matches!(job.spec.kind.edit(), Some(StateEdit::Push { .. } | StateEdit::Unlock { .. }));
        let report = || async {
            let before = self.workspaces().workspace_by_key(&job.workspace_key()).await?;
            // Dry runs for all of a template's workspaces share the template's own workspace.
            if before.name_in_rules() == before.name && before.template.is_some() {
                return Ok(());
            }
            if job.permit.is_none() {
                self.check_owns(&before, found).await?;
                if !mends {
                    before.check_backend(found)?;
                }
            }
            let is_the_same = |last: &BackendState| last.is_same_state_as(found);
            let counts = job.permit.is_some()
                || job.spec.kind.applies_a_plan()
                || !before.has_state() && before.holder.as_ref().is_none_or(|it| it.job == job.id)
                || before.backend.is_some()
                    && before.backend_state.as_ref().is_none_or(is_the_same);
            if !counts || before.deleted {
                return Ok(());
            }
            let after = Workspace { backend_state: Some(found.clone()), ..before.record.clone() };
            self.db.change(Some(&before), Some(&after)).await
        };
        self.db.retrying(report).await
    }

    async fn check_owns(&self, workspace: &Workspace, found: &BackendState) -> Result<()> {
        let has_it =
            |it: &Workspace| it.backend_state.iter().any(|its| its.is_same_state_as(found));
        let mut entries = Vec::new();
        for known_by in found.lineage.iter().chain([&found.address]) {
            let query = Query::new(partition(known_by), usize::MAX);
            entries.extend(self.db.entries::<Workspace>(&query).await?);
        }
        for other in self.db.follow(entries).await? {
            if other.key() == workspace.key() || !has_it(&other) {
                continue;
            }
            let theirs = self.claim_of(&other).await?;
            let ours = match has_it(workspace) || workspace.backend.is_some() {
                true => self.claim_of(workspace).await?,
                false => Claim::Planned,
            };
            let rank =
                |claim, it: &Workspace| (claim, has_it(it), Reverse((it.created_at, it.id())));
            if theirs > Claim::Planned && rank(theirs, &other) > rank(ours, workspace) {
                return Err(belongs_to(&other, workspace, found).into());
            }
        }
        Ok(())
    }

    async fn claim_of(&self, workspace: &Workspace) -> Result<Claim> {
        if workspace.backend.is_some() {
            return Ok(Claim::Applied);
        }
        if workspace.binding.is_some() || self.config().has_hook_for(workspace) {
            return Ok(Claim::Guarded);
        }
        match self.jobs().check_not_frozen(&workspace.reference()).await {
            Err(Error::Refused(_)) => Ok(Claim::Guarded),
            other => other.map(|()| Claim::Planned),
        }
    }
}

fn belongs_to(owner: &Workspace, asking: &Workspace, found: &BackendState) -> Problem {
    let (state, name) =
        (format!("the state in the {} backend{}", found.kind, found.place()), &owner.name);
    if owner.team != asking.team {
        return Problem::conflict(format!("{state} belongs to a workspace of another team"))
            .hint("that team can release the state with `tfleet workspace delete NAME --orphan`");
    }
    Problem::conflict(format!("{state} belongs to workspace `{name}`, not `{}`", asking.name)).hint(
        format!(
            "a state can belong to only one workspace: use --workspace {name}, or have an admin rename or \
             bind that one; if the root should have another state, correct its backend's settings"
        ),
    )
}
