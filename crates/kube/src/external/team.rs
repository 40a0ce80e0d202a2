//! Reconciles a Team: its members and its budget.

use tfleet_api_types::{BudgetRequest, BudgetScope, Members, MembersRequest, MembersView};
use tfleet_client::unless_missing;
use tfleet_types::{ProblemCode, TeamName};

use crate::Result;
use crate::kinds::{Budget, Common, Member, ProviderConfig, Team, TeamObservation};
use crate::managed::{Managed, Outcome, Pass, parsed};
use crate::providers::{USER_POLL_INTERVAL, find_token_user};

impl Managed for Team {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let (name, wanted): (&TeamName, _) = (&pass.name()?, &pass.resource.spec.for_provider);
        let current = unless_missing(pass.fleet.members(name).await)?;
        pass.confirm().await?;
        let members = match current {
            Some(current) if !pass.may_write(true)? => current,
            _ => {
                let member = |Member { name, role }: &Member| Ok((parsed(name)?, (*role).into()));
                let members = wanted.members.iter().map(member).collect::<Result<_>>()?;
                if current.is_none() && pass.may_write(false)? {
                    pass.fleet.create_team(name.clone()).await?;
                }
                let members = pass
                    .set_members(name, members, current.map_or(0, |it| it.version), false)
                    .await?;
                pass.is_managing = true;
                pass.set_budget(name, &wanted.budget).await?;
                members
            }
        };
        let budgets = pass.fleet.budgets(name).await?;
        let members = members.members.len() as u64;
        pass.seen = TeamObservation { members, budget: budgets.limit, spent: budgets.spent };
        Ok(Outcome::Done)
    }

    /// A team is never deleted, because it owns states. It keeps its budget, and loses its members.
    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        if let Some(held) = pass.held_members().await? {
            let has_it = |config: &ProviderConfig| {
                let caller = config.status.as_ref().and_then(|it| it.at_provider.as_ref());
                caller.is_some_and(|it| it.team == held.team.as_str())
            };
            if let Some(need) = find_token_user(pass.namespace, pass.resource, has_it).await? {
                pass.look_again_in(USER_POLL_INTERVAL);
                return Ok(Outcome::Pending(need));
            }
            pass.set_members(&held.team, Members::new(), held.version, true).await?;
        }
        Ok(Outcome::Done)
    }

    async fn release(pass: &mut Pass<'_, Self>) -> Result<()> {
        if let Some(held) = pass.held_members().await? {
            pass.set_members(&held.team, held.members, held.version, true).await?;
        }
        Ok(())
    }
}

impl Pass<'_, Team> {
    async fn held_members(&self) -> Result<Option<MembersView>> {
        // If the token may not see the team, this resource cannot have become its manager.
        let members = match self.fleet.members(&self.name()?).await {
            Err(problem) if problem.code == ProblemCode::Forbidden && !self.is_managing => None,
            answer => unless_missing(answer)?,
        };
        Ok(members.filter(|it| it.manager.as_ref() == Some(&self.manager)))
    }

    async fn set_members(
        &self,
        team: &TeamName,
        members: Members,
        version: u64,
        release: bool,
    ) -> Result<MembersView> {
        let manager = Some(self.manager.clone());
        self.fleet
            .set_members(
                team,
                &MembersRequest {
                    members,
                    remove: None,
                    if_version: Some(version),
                    manager,
                    release,
                },
            )
            .await
    }

    async fn set_budget(&self, team: &TeamName, wanted: &Budget) -> Result<()> {
        let now = self.fleet.budgets(team).await?;
        for (of, limit, current) in [
            (BudgetScope::Team, wanted.team, now.limit),
            (BudgetScope::EachOwner, wanted.each_owner, now.each_owner),
        ] {
            if limit != current {
                self.fleet.set_budget(team, &BudgetRequest { of, limit }).await?;
            }
        }
        Ok(())
    }
}
