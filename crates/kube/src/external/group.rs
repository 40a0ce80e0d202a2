//! Reconciles a Group.

use tfleet_api_types as api;
use tfleet_types::TeamName;

use crate::Result;
use crate::kinds::{Common, Group, GroupObservation};
use crate::managed::{Managed, Outcome, Pass, all_parsed, parsed};

impl Managed for Group {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let wanted = &pass.resource.spec.for_provider;
        let team = pass.team(wanted.team.as_deref(), &pass.seen.team).await?;
        let mut group = pass.current(&team).await?;
        pass.confirm().await?;
        if pass.may_write(group.is_some())? {
            let (members, manager) = (all_parsed(&wanted.members)?, Some(pass.manager.clone()));
            let wanted = api::Group { name: pass.name()?, members, manager };
            group = Some(pass.fleet.save_group(&team, &wanted).await?);
            pass.is_managing = true;
        }
        let members = group.map_or(0, |it| it.members.len() as u64);
        pass.seen = GroupObservation { team: team.to_string(), members };
        Ok(Outcome::Done)
    }

    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        pass.let_go(|group| group.members.clear()).await.map(|()| Outcome::Done)
    }

    async fn release(pass: &mut Pass<'_, Self>) -> Result<()> {
        pass.let_go(|group| group.manager = None).await
    }
}

impl Pass<'_, Group> {
    async fn current(&self, team: &TeamName) -> Result<Option<api::Group>> {
        Ok(self.fleet.groups(team).await?.into_iter().find(|it| it.name.as_str() == self.name))
    }

    async fn let_go(&self, change: fn(&mut api::Group)) -> Result<()> {
        if !self.is_managing {
            return Ok(());
        }
        let team = parsed(&self.seen.team)?;
        let is_ours = |it: &api::Group| it.manager.as_ref().is_none_or(|it| *it == self.manager);
        if let Some(mut group) = self.current(&team).await?.filter(is_ours) {
            change(&mut group);
            self.fleet.save_group(&team, &group).await?;
        }
        Ok(())
    }
}
