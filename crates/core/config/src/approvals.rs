//! Approval rules, and the groups of people that they name.

use serde::Deserialize;
use tfleet_types::{
    GroupName, PathPattern, Principal, RepositoryName, RuleName, Tags, TeamName, UserName,
    Workspace, WorkspaceGlob, limits,
};

use crate::{Config, ConfigError, Repository, Requirement, Selector};

/// Which plans a rule is for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    #[default]
    Any,
    /// The plan destroys, replaces or forgets something.
    Destructive,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalRule {
    pub name: RuleName,
    #[serde(default)]
    pub changes: ChangeKind,
    #[serde(default = "one")]
    pub count: usize,
    /// Who may approve. Without it, any applier may.
    pub group: Option<GroupName>,
    /// Who may ask for the apply. Without it, any applier may.
    pub apply_group: Option<GroupName>,
    /// This list and those below filter the workspaces. An empty list allows all.
    #[serde(default)]
    teams: Vec<TeamName>,
    #[serde(default)]
    workspaces: Vec<WorkspaceGlob>,
    #[serde(default)]
    repositories: Vec<RepositoryName>,
    #[serde(default)]
    paths: Vec<PathPattern>,
    #[serde(default)]
    tags: Tags,
}

fn one() -> usize {
    1
}

impl ApprovalRule {
    pub fn selector(&self) -> Selector<'_> {
        let Self { teams, workspaces, repositories, paths, tags, .. } = self;
        Selector { teams, workspaces, repositories, paths, tags: Some(tags) }
    }

    pub(crate) fn validate(&self, config: &Config) -> Result<(), ConfigError> {
        config.validate_group("group", self.group.as_ref())?;
        config.validate_group("apply_group", self.apply_group.as_ref())?;
        let least = usize::from(self.apply_group.is_none());
        if !(least..=limits::APPROVALS).contains(&self.count) {
            return Err(ConfigError::at(
                "count",
                format!("`count` must be from {least} to {}", limits::APPROVALS),
            ));
        }
        let listed = self
            .group
            .as_ref()
            .filter(|it| !config.is_sign_on_group(it))
            .and_then(|it| config.groups.get(it));
        match listed.filter(|members| members.len() < self.count) {
            Some(members) => Err(ConfigError::at(
                "count",
                format!("`count` is more than the size of its group, {}", members.len()),
            )),
            None => Ok(()),
        }
    }
}

impl Config {
    fn is_sign_on_group(&self, group: &GroupName) -> bool {
        self.oidc.iter().flat_map(|oidc| &oidc.groups).any(|it| it.group == group.as_str())
    }

    pub(crate) fn validate_group(
        &self,
        key: &'static str,
        group: Option<&GroupName>,
    ) -> Result<(), ConfigError> {
        match group.filter(|it| !self.groups.contains_key(it) && !self.is_sign_on_group(it)) {
            Some(group) => Err(ConfigError::at(key, format!("there is no group `{group}`"))
                .hint("list its members under `[groups]`, or name a group of `oidc.groups`")),
            None => Ok(()),
        }
    }

    /// Those of a user's single sign-on groups that a rule or a policy set names.
    pub fn named_groups(&self, claimed: &[&str]) -> std::collections::BTreeSet<GroupName> {
        let of_rules = self.approvals.iter().flat_map(|it| [&it.group, &it.apply_group]);
        let named = of_rules.chain(self.policies.iter().map(|it| &it.override_group)).flatten();
        named
            .filter(|it| self.is_sign_on_group(it) && claimed.contains(&it.as_str()))
            .cloned()
            .collect()
    }

    /// An admin who makes a token can use it, so they must be in the group too.
    pub fn is_in_group(&self, who: &Principal, group: &GroupName) -> bool {
        let listed = self.groups.get(group).into_iter().flatten().map(UserName::as_str);
        let members = listed.chain(who.groups.contains(group).then_some(&*who.name));
        who.people().all(|person| members.clone().any(|it| it.eq_ignore_ascii_case(person)))
    }

    /// The member that an account at the repository's forge is tied to.
    pub fn member_for(&self, repository: &Repository, login: &str) -> Option<&UserName> {
        let accounts = self
            .forge_accounts
            .iter()
            .filter(|(host, _)| repository.is_on(host))
            .flat_map(|(_, it)| it);
        accounts.filter(|(own, _)| own.eq_ignore_ascii_case(login)).map(|(_, user)| user).next()
    }

    /// The workspace's repository, if its pull requests need a review. Other applies then need an approval
    /// too. A template is exempt, since only an admin can push one.
    pub fn reviewed_repository(&self, workspace: &Workspace) -> Option<&Repository> {
        let binding = workspace.binding.as_ref().filter(|_| workspace.template.is_none())?;
        let repository = self.repository(&binding.repository)?;
        let applies =
            repository.forge().is_some() && repository.pulls.apply != crate::ApplyTime::Never;
        (applies && repository.pulls.require.contains(&Requirement::Approved)).then_some(repository)
    }
}

impl Repository {
    /// An account at the forge that is tied to no member. Only its permission there limits it.
    pub fn untied_account(&self, login: &str) -> Principal {
        let forge = self.forge().map_or("forge", |it| it.kind.as_str());
        Principal::new(
            self.team.clone(),
            format!("{forge}:{}", tfleet_types::shorten(login, 100)),
            tfleet_types::Role::Applier,
        )
    }

    pub(crate) fn is_on(&self, host: &str) -> bool {
        self.url.identity().split('/').next().is_some_and(|own| own.eq_ignore_ascii_case(host))
    }
}
