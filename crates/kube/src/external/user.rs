//! Reconciles a User.

use tfleet_api_types::MemberDeclaration;
use tfleet_types::{Role, TeamName, UserName};

use crate::Result;
use crate::kinds::{Common, ProviderConfig, User, UserObservation};
use crate::managed::{Managed, Outcome, Pass, parsed};
use crate::providers::{USER_POLL_INTERVAL, find_token_user};

impl Managed for User {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let (user, wanted): (UserName, _) = (pass.name()?, &pass.resource.spec.for_provider);
        let team = pass.team(wanted.team.as_deref(), &pass.seen.team).await?;
        let mut role = pass.fleet.members(&team).await?.members.remove(&user);
        pass.confirm().await?;
        if pass.may_write(role.is_some())? {
            role = Some(wanted.role.into());
            pass.declare(&team, role, false).await?;
            pass.is_managing = true;
        }
        pass.seen =
            UserObservation { team: team.to_string(), role: role.map_or("", Role::as_str).into() };
        Ok(Outcome::Done)
    }

    /// Removing a member revokes their tokens, so it waits for the resources that need one.
    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        if !pass.is_managing {
            return Ok(Outcome::Done);
        }
        let has_it = |config: &ProviderConfig| {
            let caller = config.status.as_ref().and_then(|it| it.at_provider.as_ref());
            caller.is_some_and(|it| it.team == pass.seen.team && it.user == pass.name)
        };
        if let Some(need) = find_token_user(pass.namespace, pass.resource, has_it).await? {
            pass.look_again_in(USER_POLL_INTERVAL);
            return Ok(Outcome::Pending(need));
        }
        pass.declare(&parsed(&pass.seen.team)?, None, true).await.map(|()| Outcome::Done)
    }

    async fn release(pass: &mut Pass<'_, Self>) -> Result<()> {
        if pass.is_managing {
            let team = parsed(&pass.seen.team)?;
            let role = pass.fleet.members(&team).await?.members.remove(&pass.name::<UserName>()?);
            pass.declare(&team, role, true).await?;
        }
        Ok(())
    }
}

impl Pass<'_, User> {
    async fn declare(&self, team: &TeamName, role: Option<Role>, release: bool) -> Result<()> {
        let request =
            MemberDeclaration { user: self.name()?, role, manager: self.manager.clone(), release };
        self.fleet.declare_member(team, &request).await.map(drop)
    }
}
