//! The sets that admins have pushed, and which sets cover a workspace.

use serde::{Deserialize, Serialize};
use tfleet_api_types::{PolicyPush, PolicyScope, PolicySetView};
use tfleet_config::{ConfiguredPolicies, Selector};
use tfleet_control::feature::{Features, Record, Stored};
use tfleet_control::{AuditEvent, Control, Result};
use tfleet_ports::{Key, Query};
use tfleet_types::{
    AuditAction, Digest, Enforcement, GroupName, Job, PolicyFiles, PolicyName, PolicySet,
    Principal, Problem, Role, TeamName, Workspace, limits,
};

use crate::limits_of;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct PushedSet {
    team: TeamName,
    about: PolicySetView,
    /// The bundle with its files, as JSON.
    files: Digest,
}

fn partition(team: &TeamName) -> String {
    format!("policies#{team}")
}

impl Record for PushedSet {
    type Owner = Features;
    type Id = (TeamName, PolicyName);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.about.name.clone())
    }

    fn key((team, name): &Self::Id) -> Key {
        Key::new(partition(team), name.as_str())
    }
}

enum Files<'a> {
    InConfig(&'a PolicyFiles),
    Pushed(Digest),
}

pub(crate) struct Covering<'a> {
    pub(crate) name: PolicyName,
    pub(crate) enforcement: Enforcement,
    pub(crate) override_group: Option<GroupName>,
    files: Files<'a>,
}

impl Covering<'_> {
    /// Changes with anything that could change the set's verdict.
    pub(crate) fn identity(&self) -> String {
        let files = match &self.files {
            Files::InConfig(files) => Digest::of(serde_json::json!(files).to_string()),
            Files::Pushed(digest) => digest.clone(),
        };
        serde_json::json!([self.name, self.enforcement, self.override_group, files]).to_string()
    }

    pub(crate) async fn load(&self, control: &Control, team: &TeamName) -> Result<PolicySet> {
        let files = match &self.files {
            Files::InConfig(files) => (*files).clone(),
            Files::Pushed(digest) => {
                let json =
                    control.storage().read_bundle(team, digest, limits::POLICY_SET_BYTES).await?;
                serde_json::from_slice(&json.ok_or_else(|| {
                    Problem::failed(format!("the files of set `{}` are gone", self.name))
                })?)?
            }
        };
        Ok(PolicySet { name: self.name.clone(), enforcement: self.enforcement, files })
    }
}

async fn pushed(control: &Control, team: &TeamName) -> Result<Vec<Stored<PushedSet>>> {
    control.db().list(&Query::new(partition(team), usize::MAX)).await
}

fn selector(PolicyScope { workspaces, repositories, paths, tags }: &PolicyScope) -> Selector<'_> {
    Selector { teams: &[], workspaces, repositories, paths, tags: Some(tags) }
}

pub(crate) async fn covering<'a>(
    control: &'a Control,
    workspace: &Workspace,
    job: Option<&Job>,
) -> Result<Vec<Covering<'a>>> {
    let (config, root) = (control.config(), job.and_then(|it| it.spec.root.as_ref()));
    let of_config =
        config.policies.iter().filter(|it| it.selector().guards(workspace, root, config)).map(
            |it| Covering {
                name: it.name.clone(),
                enforcement: it.enforcement,
                override_group: it.override_group.clone(),
                files: Files::InConfig(&it.files),
            },
        );
    let pushed = pushed(control, &workspace.team).await?.into_iter().map(|it| it.record);
    let pushed = pushed.filter(|it| selector(&it.about.scope).guards(workspace, root, config)).map(
        |PushedSet { about, files, .. }| Covering {
            name: about.name,
            enforcement: about.enforcement,
            override_group: None,
            files: Files::Pushed(files),
        },
    );
    Ok(of_config.chain(pushed).collect())
}

fn configured<'a>(
    control: &'a Control,
    team: &'a TeamName,
) -> impl Iterator<Item = &'a ConfiguredPolicies> {
    control
        .config()
        .policies
        .iter()
        .filter(move |it| it.teams.is_empty() || it.teams.contains(team))
}

/// Refuses a config with a set that would refuse every plan, or pass every plan.
pub async fn check_configured(control: &Control) -> Result<()> {
    for configured in &control.config().policies {
        let checked =
            control.policy_engine()?.check(&configured.set(), limits_of(control.config())).await;
        checked.map_err(|it| Problem {
            message: format!("policy set `{}`: {it}", configured.name),
            ..it
        })?;
    }
    Ok(())
}

pub(crate) async fn list(control: &Control, team: &TeamName) -> Result<Vec<PolicySetView>> {
    let view = |it: &ConfiguredPolicies| {
        let ConfiguredPolicies { name, enforcement, workspaces, repositories, paths, tags, .. } =
            it.clone();
        PolicySetView {
            name,
            enforcement,
            scope: PolicyScope { workspaces, repositories, paths, tags },
            pushed_by: None,
            pushed_at: None,
            warnings: Vec::new(),
        }
    };
    let pushed = pushed(control, team).await?.into_iter().map(|it| it.record.about);
    Ok(configured(control, team).map(view).chain(pushed).collect())
}

fn check_may_change(control: &Control, who: &Principal, name: &PolicyName) -> Result<(), Problem> {
    who.require(Role::Admin, "change the policies")?;
    match configured(control, &who.team).any(|it| it.name == *name) {
        true => Err(Problem::conflict(format!("policy set `{name}` is in the server's config"))
            .hint("change it there")),
        false => Ok(()),
    }
}

pub(crate) async fn push(
    control: &Control,
    who: &Principal,
    name: &PolicyName,
    request: PolicyPush,
) -> Result<PolicySetView> {
    check_may_change(control, who, name)?;
    let (team, PolicyPush { files, enforcement, scope }) = (&who.team, request);
    limits::check_json("the set's scope", &scope, limits::ROOT_BYTES)?;
    let is_unknown =
        |name: &&_| control.config().repository(name).is_none_or(|it| it.team != *team);
    if let Some(repository) = scope.iter().flat_map(|it| &it.repositories).find(is_unknown) {
        return Err(
            Problem::invalid(format!("team `{team}` has no repository `{repository}`")).into()
        );
    }
    let others = pushed(control, team).await?.into_iter().filter(|it| it.about.name != *name);
    limits::check_count("policy sets", others.count() + 1, limits::POLICY_SETS)?;
    let json = serde_json::to_vec(&files)?;
    limits::check("the policy set", json.len() as u64, limits::POLICY_SET_BYTES)?;
    let set = PolicySet { name: name.clone(), enforcement: Enforcement::default(), files };
    let count = control.policy_engine()?.check(&set, limits_of(control.config())).await?;

    let files = control.storage().put_bundle(team, json).await?;
    control.storage().keep_bundle_forever(team, &files).await?;
    let replace = |stored: &mut Option<PushedSet>| {
        let old = stored.take().map(|it| it.about);
        let about = PolicySetView {
            name: name.clone(),
            enforcement: enforcement.or(old.as_ref().map(|it| it.enforcement)).unwrap_or_default(),
            scope: scope.clone().or(old.map(|it| it.scope)).unwrap_or_default(),
            pushed_by: Some(who.name.clone()),
            pushed_at: Some(control.now()),
            warnings: Vec::new(),
        };
        Ok(stored
            .insert(PushedSet { team: team.clone(), about, files: files.clone() })
            .about
            .clone())
    };
    let about = control.db().edit(&(team.clone(), name.clone()), replace).await?;
    let detail = format!(
        "pushed policy set {name}, {}, with {count} policies, for {}",
        about.enforcement.as_str(),
        serde_json::json!(about.scope)
    );
    control.audit_log().audit(who, AuditEvent::new(AuditAction::ChangedSettings, detail)).await?;
    let rule = format!("policy set `{name}`");
    let warnings =
        control.workspaces().unmatched_in_team(team, &rule, selector(&about.scope)).await?;
    Ok(PolicySetView { warnings, ..about })
}

/// Returns false if there was no such set.
pub(crate) async fn remove(control: &Control, who: &Principal, name: &PolicyName) -> Result<bool> {
    check_may_change(control, who, name)?;
    let take = |stored: &mut Option<PushedSet>| Ok(stored.take().is_some());
    let was_there = control.db().edit(&(who.team.clone(), name.clone()), take).await?;
    if was_there {
        control
            .audit_log()
            .audit(
                who,
                AuditEvent::new(AuditAction::ChangedSettings, format!("removed policy set {name}")),
            )
            .await?;
    }
    Ok(was_there)
}
