//! A team's groups. Approval rules never read them, since a team's admin could add anyone.

use serde::{Deserialize, Serialize};
use tfleet_api_types::Group;
use tfleet_ports::{Key, Query};
use tfleet_types::{AuditAction, GroupName, Principal, TeamName, limits};

use super::members::is_same;
use crate::storage::db::{Core, Record};
use crate::{AuditEvent, Identity, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct TeamGroup {
    team: TeamName,
    group: Group,
}

fn partition(team: &TeamName) -> String {
    format!("groups#{team}")
}

impl Record for TeamGroup {
    type Owner = Core;
    type Id = (TeamName, GroupName);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.group.name.clone())
    }

    fn key((team, name): &Self::Id) -> Key {
        Key::new(partition(team), name.as_str())
    }
}

impl Identity {
    pub async fn list_groups(&self, principal: &Principal, team: &TeamName) -> Result<Vec<Group>> {
        if *team != principal.team {
            self.check_admin_of(principal, team, "see the groups").await?;
        }
        let all = self.db.list::<TeamGroup>(&Query::new(partition(team), usize::MAX)).await?;
        Ok(all.into_iter().map(|it| it.record.group).collect())
    }

    pub async fn save_group(
        &self,
        principal: &Principal,
        team: &TeamName,
        group: Group,
    ) -> Result<Group> {
        self.check_admin_of(principal, team, "change the groups").await?;
        let what = format!("group `{}`", group.name);
        limits::check_json(&what, &group, limits::USER_LIST_BYTES)?;
        let after = TeamGroup { team: team.clone(), group: group.clone() };
        let after = Some(after).filter(|_| !group.members.is_empty());
        let all = self.list_groups(principal, team).await?;
        let others = all.iter().filter(|it| it.name != group.name).count();
        limits::check_count("groups", others + after.iter().count(), limits::GROUPS)?;
        let save = |stored: &mut Option<TeamGroup>| {
            if let Some((asker, old)) = group.manager.as_ref().zip(stored.as_ref()) {
                asker.check_is(old.group.manager.as_ref(), &what)?;
            }
            Ok(std::mem::replace(stored, after.clone()) != after)
        };
        if self.db.edit(&(team.clone(), group.name.clone()), save).await? {
            let names = Vec::from_iter(group.members.iter().map(|it| it.as_str())).join(", ");
            let detail = match after {
                Some(_) => format!("{what} is {names}"),
                None => format!("deleted {what}"),
            };
            let event = AuditEvent::new(AuditAction::ChangedAccess, detail).in_team(team);
            self.audit_log().audit(principal, event).await?;
        }
        Ok(group)
    }

    pub async fn is_in_group(&self, who: &Principal, name: &GroupName) -> Result<bool> {
        let found = self.db.get::<TeamGroup>(&(who.team.clone(), name.clone())).await?;
        Ok(found.iter().flat_map(|it| &it.group.members).any(|it| is_same(it.as_str(), &who.name)))
    }
}
