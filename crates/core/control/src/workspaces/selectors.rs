//! Finding rules whose globs match no workspace, and so have no effect.

use tfleet_config::{Selector, Target};
use tfleet_types::{Principal, Role, TeamName, VariableScope, Workspace};

use crate::{Result, Workspaces};

/// A variable set selects workspaces only by name and binding.
fn unmatched_in_set(rule: &str, reach: &VariableScope, workspaces: &[Workspace]) -> Vec<String> {
    let targets: Vec<_> = workspaces
        .iter()
        .map(|it| Target::new(&it.team, it.name_in_rules(), it.binding.as_ref()))
        .collect();
    Selector::from(reach).unmatched(rule, &targets)
}

impl Workspaces {
    /// Returns a message for each glob in the team's variable sets that matches no workspace. For a
    /// fleet admin, also checks every other team's sets and the config.
    pub async fn unmatched_globs(&self, principal: &Principal) -> Result<Vec<String>> {
        principal.require(Role::Admin, "check the rules")?;
        let teams = match principal.is_fleet_admin() {
            true => self.identity().teams().await?,
            false => [principal.team.clone()].into(),
        };
        let mut found = Vec::new();
        for team in &teams {
            let mut sets = self.vault().set_reaches(team).await?;
            sets.retain(|(_, reach)| Selector::from(reach).is_narrow());
            if sets.is_empty() {
                continue;
            }
            let workspaces = self.all_workspaces(team).await?;
            for (owner, reach) in sets {
                let rule = format!("variable {owner} of team {team}");
                found.extend(unmatched_in_set(&rule, &reach, &workspaces));
            }
        }
        if principal.is_fleet_admin() {
            found.extend(self.unmatched_in_config().await?);
        }
        Ok(found)
    }

    /// Like [`Self::unmatched_globs`], for the config's hooks, drift rules and notifications.
    pub async fn unmatched_in_config(&self) -> Result<Vec<String>> {
        let (config, mut workspaces) = (self.config(), Vec::new());
        if config.selectors().any(|(_, selector)| selector.is_narrow()) {
            for team in self.identity().teams().await? {
                workspaces.extend(self.all_workspaces(&team).await?);
            }
        }
        let targets: Vec<_> =
            workspaces.iter().map(|it| Target::of_workspace(it, config)).collect();
        let unmatched = config.selectors().map(|(rule, it)| it.unmatched(&rule, &targets));
        Ok(unmatched.flatten().collect())
    }

    /// Like [`Self::unmatched_globs`], for one rule of a team.
    pub async fn unmatched_in_team(
        &self,
        team: &TeamName,
        rule: &str,
        selector: Selector<'_>,
    ) -> Result<Vec<String>> {
        let workspaces = self.all_workspaces(team).await?;
        let targets = workspaces.iter().map(|it| Target::of_workspace(it, self.config()));
        Ok(selector.unmatched(rule, &Vec::from_iter(targets)))
    }

    pub(crate) async fn unmatched_in_reach(
        &self,
        team: &TeamName,
        rule: &str,
        reach: &VariableScope,
    ) -> Result<Vec<String>> {
        Ok(unmatched_in_set(rule, reach, &self.all_workspaces(team).await?))
    }
}
