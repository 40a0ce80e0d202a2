//! Creating a workspace by name, and changing its settings.

use tfleet_api_types::{SettingsRequest, WorkspaceView};
use tfleet_types::WorkspaceKey;
use tfleet_types::WorkspaceRef;
use tfleet_types::{Principal, Problem, Role, Workspace, WorkspaceName, WorkspaceSettings};

use crate::storage::db::Tx;
use crate::{Result, Workspaces, workspace_of};

impl Workspaces {
    /// Only an admin may change a workspace that is in use. A planner may set up a new one, as
    /// `terraform init` does, but may not share its outputs.
    pub async fn change_settings(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        request: &SettingsRequest,
    ) -> Result<WorkspaceView> {
        principal.require(Role::Planner, "create or change a workspace")?;
        let at = workspace_of(principal, name);
        let change = || async {
            let named = self.named(&at).await?;
            let before = &named.workspace;
            let is_new = named.stored.as_ref().is_none_or(|it| it.deleted);
            if is_new && !request.create {
                self.workspace(&at).await?;
                return Err(Problem::not_found(format!("workspace `{name}` was deleted")).into());
            }
            if is_new {
                self.check_not_renamed(&named, None).await?;
            }
            if before.template.is_some() || before.internal || name.has_template_prefix() {
                let message =
                    format!("workspace `{name}` belongs to a template, or to tfleet itself");
                return Err(Problem::invalid(message).into());
            }
            let (old, new) = (&before.settings, self.changed(principal, before, request).await?);
            if old.shares_outputs_with_team != new.shares_outputs_with_team
                || old.output_readers != new.output_readers
            {
                principal.require(Role::Admin, "share a workspace's outputs")?;
            }
            if (old.on_trigger, old.allows_previews) != (new.on_trigger, new.allows_previews) {
                principal.require(Role::Admin, "change what other workspaces can start here")?;
            }
            if old.trusted != new.trusted {
                principal.require(Role::Admin, "change whether a workspace is trusted")?;
            }
            if new != *old
                && (before.has_state()
                    || before.binding.is_some()
                    || old.importing
                    || new.importing)
            {
                principal
                    .require(Role::Admin, "change the settings of a workspace that is in use")?;
            }
            let detail = format!(
                "{} it: {}",
                if is_new { "created" } else { "changed" },
                describe_changes(old, &new)?
            );
            // A choice of engine would otherwise lose to the engine of the last apply.
            let engine = before
                .engine
                .map(|last| new.engine.filter(|_| new.engine != old.engine).unwrap_or(last));
            let after = Workspace { settings: new, engine, deleted: false, ..before.clone() };
            self.commit_change(principal, (named.stored.as_ref(), after), detail, Tx::default())
                .await
        };
        self.db.retrying(change).await
    }

    /// `name` is `NAME` or `TEAM/NAME`. Only a workspace of the caller's own team must exist, since
    /// an error would tell which workspaces another team has.
    pub async fn key_of(&self, principal: &Principal, name: &str) -> Result<WorkspaceKey> {
        let invalid = |error: &dyn std::fmt::Display| Problem::invalid(error.to_string());
        let (team, name) = name.split_once('/').unwrap_or((principal.team.as_str(), name));
        let at = WorkspaceRef {
            team: team.parse().map_err(|it| invalid(&it))?,
            name: name.parse().map_err(|it| invalid(&it))?,
        };
        Ok(if at.team == principal.team {
            self.workspace(&at).await?.key()
        } else {
            self.named(&at).await?.workspace.key()
        })
    }

    async fn changed(
        &self,
        principal: &Principal,
        workspace: &Workspace,
        request: &SettingsRequest,
    ) -> Result<WorkspaceSettings> {
        let (request, old) = (request.clone(), workspace.settings.clone());
        let mut new = WorkspaceSettings {
            project: request.project.or(old.project).filter(|name| !name.is_empty()),
            engine: request.engine.or(old.engine),
            // A version of one engine means nothing for the other.
            engine_version: request
                .engine_version
                .or(old
                    .engine_version
                    .filter(|_| request.engine.is_none_or(|it| Some(it) == old.engine)))
                .filter(|version| version != "latest"),
            working_directory: request.working_directory.unwrap_or(old.working_directory),
            local_execution: request.local_execution.unwrap_or(old.local_execution),
            cloud: request.cloud.unwrap_or(old.cloud),
            importing: request.importing.unwrap_or(old.importing),
            trusted: request.trusted.unwrap_or(old.trusted),
            on_trigger: request.on_trigger.unwrap_or(old.on_trigger),
            allows_previews: request.allows_previews.unwrap_or(old.allows_previews),
            shares_outputs_with_team: request
                .shares_outputs_with_team
                .unwrap_or(old.shares_outputs_with_team),
            ..old
        };
        new.tags.retain(|key, _| !request.remove_tags.contains(key));
        new.tags.extend(request.add_tags);
        for name in &request.remove_output_readers {
            new.output_readers.remove(&self.key_of(principal, name).await?);
        }
        for name in &request.add_output_readers {
            new.output_readers.insert(self.key_of(principal, name).await?);
        }
        new.check()?;
        Ok(new)
    }
}

/// The settings that differ, with their new values.
fn describe_changes(old: &WorkspaceSettings, new: &WorkspaceSettings) -> Result<String> {
    let (old, mut new) = (serde_json::to_value(old)?, serde_json::to_value(new)?);
    new.as_object_mut().into_iter().for_each(|new| new.retain(|key, value| old[key] != *value));
    Ok(new.to_string())
}
