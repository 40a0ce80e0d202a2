//! Reading a workspace's outputs, including sensitive ones.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::RawValue;
use tfleet_types::{
    AuditAction, Job, JobRef, JobStatus, MaskedValues, Output, Principal, Problem, Role, Workspace,
    WorkspaceName, json_texts, limits,
};

use crate::{AuditEvent, Error, Result, States, workspace_of};

/// A rollback changes only the serial, and so the size by no more than this.
const SERIAL_BYTES: u64 = 20;
const LIKELY_ORIGINS: usize = 50;

/// An output as a state file stores it, and as `output -json` prints it.
#[derive(Deserialize)]
struct Written {
    value: Box<RawValue>,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Deserialize)]
struct State {
    #[serde(default)]
    outputs: Option<BTreeMap<String, Written>>,
}

/// Drops serde's message, which could quote a secret.
fn unreadable(_: serde_json::Error) -> Error {
    Problem::failed("the workspace's outputs cannot be read").into()
}

impl States {
    pub async fn show_outputs(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
    ) -> Result<BTreeMap<String, Output>> {
        principal.require(Role::Applier, "read outputs, which may be secret")?;
        let workspace = self.workspaces().workspace(&workspace_of(principal, name)).await?.record;
        self.audit_log()
            .audit(
                principal,
                AuditEvent::new(AuditAction::ReadState, "the outputs").in_workspace(name),
            )
            .await?;
        self.outputs_of(&workspace, true).await
    }

    /// The outputs of the current state with no secret value, which every role may see.
    pub async fn public_outputs(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
    ) -> Result<BTreeMap<String, Output>> {
        let workspace = self.workspaces().workspace(&workspace_of(principal, name)).await?;
        let mut outputs = self.outputs_of(&workspace, false).await?;
        outputs.values_mut().filter(|it| it.sensitive).for_each(|it| it.value = None);
        Ok(outputs)
    }

    /// The values that jobs masked in a state. `None` if its job has not reported them. A pushed or
    /// rolled-back state is usually one that an earlier job saved.
    async fn masked_in(&self, workspace: &Workspace) -> Result<Option<MaskedValues>> {
        let (team, mut masked) = (&workspace.team, MaskedValues::default());
        let Some(state) = workspace.state.as_ref().filter(|_| workspace.backend.is_none()) else {
            return Ok(Some(masked));
        };
        if let Some(job) = &state.about.job {
            return self.jobs().masked_values_of(team, job).await;
        }
        let versions = self.versions_of(workspace).await?;
        let same =
            versions.iter().filter(|it| it.about.size.abs_diff(state.about.size) <= SERIAL_BYTES);
        let likely =
            same.rev().take(LIKELY_ORIGINS).chain(versions.iter().rev().take(LIKELY_ORIGINS));
        for job in BTreeSet::from_iter(likely.filter_map(|it| it.about.job.as_ref())) {
            masked.merge(self.jobs().masked_values_of(team, job).await?.unwrap_or_default());
        }
        Ok(Some(masked))
    }

    async fn outputs_of(
        &self,
        workspace: &Workspace,
        in_clear: bool,
    ) -> Result<BTreeMap<String, Output>> {
        let mut job = None;
        if let Some(applied) = &workspace.applied {
            let at = JobRef { team: workspace.team.clone(), id: applied.job.clone() };
            job = self.db.get::<Job>(&at).await?.map(|job| job.record);
        }
        let reported = match &job {
            Some(job) => self.jobs().results(job).await?.outputs,
            None => BTreeMap::new(),
        };
        let has_succeeded = job.as_ref().is_some_and(|job| job.status() == JobStatus::Succeeded);
        let is_unedited = workspace.applied.as_ref().is_some_and(|it| !it.edited_since);
        if !in_clear && has_succeeded && is_unedited && !reported.is_empty() {
            return Ok(reported);
        }
        let Some(written) = self.outputs_in_clear(workspace, job.as_ref()).await? else {
            let is_whole = has_succeeded && reported.values().all(|output| !output.sensitive);
            if is_whole || workspace.applied.is_none() {
                return Ok(reported);
            }
            let message = format!("the outputs of workspace `{}` are not known", workspace.name);
            return Err(Problem::conflict(message)
                .hint("run an apply; tfleet stores the outputs when it succeeds")
                .into());
        };
        // The agent also marks an output as sensitive if it contains a value masked in the log. A
        // failed or expired job has no outputs, but its list of masked values is still stored.
        let unknown = || {
            Problem::conflict(
                "the outputs are hidden, since the job that saved the state has not reported its secrets",
            )
        };
        let masked = self
            .masked_in(workspace)
            .await?
            .or(in_clear.then(MaskedValues::default))
            .ok_or_else(unknown)?;
        let output = |(name, Written { value, sensitive })| {
            let sensitive = sensitive
                || reported.get(&name).is_some_and(|it| it.sensitive)
                || json_texts(value.get()).any(|text| masked.contains(&text));
            (name, Output { value: Some(value), sensitive })
        };
        let outputs: BTreeMap<String, _> = written.into_iter().map(output).collect();
        limits::check_json("the workspace's outputs", &outputs, limits::RESULTS_BYTES)?;
        Ok(outputs)
    }

    async fn outputs_in_clear(
        &self,
        workspace: &Workspace,
        apply: Option<&Job>,
    ) -> Result<Option<BTreeMap<String, Written>>> {
        let managed = workspace.state.as_ref().filter(|_| workspace.backend.is_none());
        if let Some(state) = managed.filter(|state| state.about.header.resources.is_some()) {
            let json = self.storage().read_stored_state(state).await?;
            let state: State = serde_json::from_slice(&json).map_err(unreadable)?;
            return Ok(Some(state.outputs.unwrap_or_default()));
        }
        let Some((job, digest)) =
            apply.and_then(|job| Some((job, job.artifacts.outputs.as_ref()?)))
        else {
            return Ok(None);
        };
        let json = self.jobs().read_artifact(job, digest, limits::RESULTS_BYTES).await?;
        json.map(|json| serde_json::from_slice(&json).map_err(unreadable)).transpose()
    }
}
