//! Freezes, which block applies. A freeze is checked when a job is accepted, and again when the job
//! asks for its apply permit.

use tfleet_api_types::{FreezeRequest, FreezeScope};
use tfleet_ports::Query;
use tfleet_types::{
    AuditAction, Freeze, Job, Principal, Problem, Role, TeamName, Workspace, WorkspaceRef, limits,
};

use crate::storage::records::{freeze_prefix, partition};
use crate::{AuditEvent, Jobs, Result};

impl Jobs {
    /// Checks the caller's role, and returns the team that `scope` names, or `None` for all teams.
    async fn team_of(
        &self,
        principal: &Principal,
        scope: &FreezeScope,
        action: &str,
    ) -> Result<Option<TeamName>> {
        let team = scope.team.as_ref().unwrap_or(&principal.team);
        if scope.all_teams {
            principal.require_fleet_admin(&format!("{action} every team"))?;
        } else if *team == principal.team {
            principal.require(Role::Applier, action)?;
        } else {
            self.identity()
                .check_admin_of(principal, team, &format!("{action} the workspaces"))
                .await?;
        }
        Ok((!scope.all_teams).then(|| team.clone()))
    }

    async fn freezes_of(&self, team: Option<&TeamName>) -> Result<Vec<Freeze>> {
        let query = Query::new(partition::FREEZES, usize::MAX).prefix(freeze_prefix(team));
        Ok(self.db.list(&query).await?.into_iter().map(|stored| stored.record).collect())
    }

    /// Lists the freezes that apply to the caller's team. A fleet admin sees all freezes.
    pub async fn list_freezes(&self, principal: &Principal) -> Result<Vec<Freeze>> {
        if !principal.is_fleet_admin() {
            return self.freezes_on(&principal.team).await;
        }
        let all = self.db.list(&Query::new(partition::FREEZES, usize::MAX)).await?;
        Ok(all.into_iter().map(|stored| stored.record).collect())
    }

    /// The fleet's freezes, and the team's own.
    async fn freezes_on(&self, team: &TeamName) -> Result<Vec<Freeze>> {
        let (fleet, own) =
            futures_util::try_join!(self.freezes_of(None), self.freezes_of(Some(team)))?;
        Ok([fleet, own].concat())
    }

    pub(crate) async fn check_not_frozen(&self, workspace: &WorkspaceRef) -> Result<()> {
        let freezes = self.freezes_on(&workspace.team).await?;
        Ok(freezes.iter().try_for_each(|freeze| freeze.check(workspace))?)
    }

    /// State edits are allowed during a freeze, since they are needed to recover from an incident.
    pub(crate) async fn check_freezes(&self, job: &Job, workspace: &Workspace) -> Result<()> {
        if job.spec.kind.applies_a_plan() || job.spec.kind.is_test() {
            self.check_not_frozen(&workspace.reference()).await?;
        }
        Ok(())
    }

    pub async fn freeze(
        &self,
        principal: &Principal,
        FreezeRequest { scope, reason }: &FreezeRequest,
    ) -> Result<Freeze> {
        let team = self.team_of(principal, scope, "freeze").await?;
        limits::check("the reason", reason.len() as u64, limits::REASON_BYTES)?;
        if reason.trim().is_empty() {
            return Err(
                Problem::invalid("a freeze needs a reason, which blocked users will see").into()
            );
        }
        let others =
            self.freezes_of(team.as_ref()).await?.into_iter().filter(|f| f.glob != scope.glob);
        limits::check_count("freezes", others.count() + 1, limits::FREEZES)?;
        let (glob, reason, by) =
            (scope.glob.clone(), reason.trim().to_owned(), principal.name.clone());
        let freeze = Freeze { team, glob, reason, by, at: self.now() };
        let set = |stored: &mut Option<Freeze>| Ok(stored.insert(freeze.clone()).clone());
        self.db.edit(&(freeze.team.clone(), freeze.glob.clone()), set).await?;
        self.audit_freeze(principal, "froze", &freeze).await?;
        Ok(freeze)
    }

    async fn audit_freeze(&self, by: &Principal, verb: &str, freeze: &Freeze) -> Result<()> {
        let reach = if freeze.team.is_none() { " of every team" } else { "" };
        let act = AuditEvent::new(
            AuditAction::ChangedSettings,
            format!("{verb} {}{reach}: {}", freeze.glob, freeze.reason),
        );
        self.audit_log().audit(by, act.in_team(freeze.team.as_ref().unwrap_or(&by.team))).await
    }

    /// Returns the freezes that are left.
    pub async fn unfreeze(
        &self,
        principal: &Principal,
        scope: &FreezeScope,
    ) -> Result<Vec<Freeze>> {
        let team = self.team_of(principal, scope, "unfreeze").await?;
        let lift = |stored: &mut Option<Freeze>| Ok(stored.take());
        if let Some(lifted) = self.db.edit(&(team, scope.glob.clone()), lift).await? {
            self.audit_freeze(principal, "unfroze", &lifted).await?;
        }
        self.list_freezes(principal).await
    }
}
