//! Stopping applies. A freeze is checked when a job is accepted, and again when it asks for leave.

use tfleet_model::wire::{FreezeRequest, FreezeScope};
use tfleet_model::{Freeze, Job, Principal, Problem, Role, TeamName, limits};
use tfleet_ports::Query;

use crate::records::{freeze_prefix, partition};
use crate::{Control, Result};

fn team_of(principal: &Principal, scope: &FreezeScope, action: &str) -> Result<Option<TeamName>> {
    match scope.all_teams {
        true => principal.require_fleet_admin(&format!("{action} every team"))?,
        false => principal.require(Role::Applier, action)?,
    }
    Ok((!scope.all_teams).then(|| principal.team.clone()))
}

impl Control {
    async fn freezes_of(&self, team: Option<&TeamName>) -> Result<Vec<Freeze>> {
        let query = Query::new(partition::FREEZES, usize::MAX).prefix(freeze_prefix(team));
        Ok(self.db.list(&query).await?.into_iter().map(|stored| stored.record).collect())
    }

    /// The fleet's freezes, and the team's own.
    pub async fn list_freezes(&self, team: &TeamName) -> Result<Vec<Freeze>> {
        let (fleet, own) =
            futures_util::try_join!(self.freezes_of(None), self.freezes_of(Some(team)))?;
        Ok([fleet, own].concat())
    }

    /// Edits of a state go on, since they are how a bad day ends.
    pub(crate) async fn check_not_frozen(&self, job: &Job) -> Result<()> {
        if job.spec.operation.runs_a_plan() {
            for freeze in self.list_freezes(&job.team).await? {
                freeze.check(&job.workspace_ref())?;
            }
        }
        Ok(())
    }

    pub async fn freeze(
        &self,
        principal: &Principal,
        FreezeRequest { scope, reason }: &FreezeRequest,
    ) -> Result<Freeze> {
        let team = team_of(principal, scope, "freeze")?;
        limits::check("the reason", reason.len() as u64, limits::REASON_BYTES)?;
        if reason.trim().is_empty() {
            return Err(Problem::invalid("a freeze needs a reason, for those whom it stops").into());
        }
        let others =
            self.freezes_of(team.as_ref()).await?.into_iter().filter(|f| f.glob != scope.glob);
        limits::check_count("freezes", others.count() + 1, limits::FREEZES)?;
        let (glob, reason, by) =
            (scope.glob.clone(), reason.trim().to_owned(), principal.name.clone());
        let freeze = Freeze { team, glob, reason, by, at: self.now() };
        let set = |stored: &mut Option<Freeze>| Ok(stored.insert(freeze.clone()).clone());
        tracing::info!(glob = %freeze.glob, by = freeze.by, "frozen");
        self.db.edit(&(freeze.team.clone(), freeze.glob.clone()), set).await
    }

    /// Returns the freezes that still hold for the caller's team.
    pub async fn unfreeze(
        &self,
        principal: &Principal,
        scope: &FreezeScope,
    ) -> Result<Vec<Freeze>> {
        let team = team_of(principal, scope, "unfreeze")?;
        tracing::info!(glob = %scope.glob, by = principal.name, "unfrozen");
        self.db
            .edit(&(team, scope.glob.clone()), |stored: &mut Option<Freeze>| Ok(stored.take()))
            .await?;
        self.list_freezes(&principal.team).await
    }
}
