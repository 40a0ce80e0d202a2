//! Outputs for a `terraform_remote_state` that reads another root's local state file.

use serde::Deserialize;
use serde_json::value::RawValue;
use tfleet_api_types::RootOutputs;
use tfleet_types::DryRun;
use tfleet_types::PlannedOutputs;
use tfleet_types::StateAddress;
use tfleet_types::{Job, Problem, ProblemCode, RootId, StoredState, Workspace, limits};

use crate::identity::tokens::JobAccess;
use crate::{Agents, Result};

impl Agents {
    /// Returns `None` if tfleet manages no state for `root`.
    pub async fn root_outputs(
        &self,
        access: &JobAccess,
        root: &RootId,
    ) -> Result<Option<RootOutputs>> {
        let team = self.workspaces().job_in_repository_of(access, root).await?.team;
        let default =
            self.db.retrying(|| self.workspaces().default_workspace(&team, root)).await?.workspace;
        let mut found = vec![default];
        found.retain(|it| it.has_state() && it.moved_from(root).is_none());
        if found.is_empty() {
            found.extend(
                self.workspaces().workspaces_in(&team, root).await?.into_iter().map(|it| it.record),
            );
        }
        found.retain(|workspace| managed_state(workspace).is_some());
        if let [first, second, ..] = &found[..] {
            return Err(Problem::conflict(format!(
                "the root reads the state of `{root}`, which both workspace `{}` and `{}` have",
                first.name, second.name
            ))
            .hint(format!(
                "choose one with `tfleet workspace bind`, or rename it to `{}`",
                root.default_name()
            ))
            .into());
        }
        let Some((workspace, state)) = found.first().and_then(|it| Some((it, managed_state(it)?)))
        else {
            return Ok(None);
        };
        let name = workspace.name.clone();
        let outputs = self.outputs_in(state).await?.ok_or_else(|| {
            Problem::invalid(format!(
                "the root reads the state of workspace `{name}`, which is encrypted"
            ))
            .hint("give that root a backend of its own, and read it there")
        })?;
        let what = format!("the outputs of workspace `{name}`");
        limits::check(&what, outputs.get().len() as u64, limits::RESULTS_BYTES)?;
        let (workspace_id, version) = (workspace.id(), state.about.version);
        Ok(Some(RootOutputs { workspace: name, workspace_id, version, outputs }))
    }

    /// Returns `None` if the state is encrypted.
    async fn outputs_in(&self, state: &StoredState) -> Result<Option<Box<RawValue>>> {
        #[derive(Deserialize)]
        struct State {
            outputs: Option<Box<RawValue>>,
        }

        if state.about.header.resources.is_none() {
            return Ok(None);
        }
        let json = self.states().read_state(state.clone(), limits::STATE_BYTES).await?.json;
        // Serde's own message could quote a secret.
        let unreadable = |_| Problem::failed("a state's outputs cannot be read");
        match serde_json::from_slice::<State>(&json).map_err(unreadable)?.outputs {
            Some(outputs) => Ok(Some(outputs)),
            None => Ok(Some(RawValue::from_string("{}".into())?)),
        }
    }

    /// For a preview, what the plans upstream of it do to their outputs.
    pub(super) async fn planned_outputs(
        &self,
        preview: &Job,
    ) -> Result<Option<Vec<PlannedOutputs>>> {
        let Some(DryRun::Preview { upstream, .. }) = preview.spec.kind.dry_run() else {
            return Ok(None);
        };
        let mut all = Vec::new();
        for at in upstream {
            let job = self.jobs().job(at).await?;
            let gone = || {
                Problem::failed(format!(
                    "the planned outputs of {} are gone, or were too large",
                    at.id
                ))
            };
            let digest = job.artifacts.planned_outputs.as_ref().ok_or_else(gone)?;
            let json = self.jobs().read_artifact(&job, digest, limits::RESULTS_BYTES).await?;
            let outputs =
                json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(gone)?;
            let workspace = self.workspaces().workspace_by_key(&job.workspace_key()).await?.record;
            all.push(PlannedOutputs {
                addresses: StateAddress::all_of(&workspace),
                root: workspace.root,
                outputs,
            });
        }
        limits::check_json("the planned outputs", &all, limits::RESULTS_BYTES)?;
        Ok(Some(all))
    }

    /// Refuses a plan that read outputs which have changed since.
    pub(crate) async fn check_reads_are_current(&self, plan: &Job) -> Result<()> {
        for (key, version) in plan.progress.reads.clone() {
            let workspace = self.workspaces().workspace_by_key(&key).await?;
            let is_current = match managed_state(&workspace) {
                Some(now) if now.about.version == version => true,
                Some(now) => match self.db.get::<StoredState>(&(key, version)).await? {
                    Some(then) => {
                        let (then, now) =
                            (self.outputs_in(&then).await?, self.outputs_in(now).await?);
                        then.as_deref().map(RawValue::get) == now.as_deref().map(RawValue::get)
                    }
                    None => false,
                },
                None => false,
            };
            if !is_current {
                let message = format!(
                    "the plan of {} is stale: the outputs of workspace `{}` have changed since it \
                     read them",
                    plan.id, workspace.name
                );
                let problem = Problem::new(ProblemCode::Stale, message);
                return Err(problem.hint("plan again, and review the new plan").into());
            }
        }
        Ok(())
    }
}

fn managed_state(workspace: &Workspace) -> Option<&StoredState> {
    workspace.state.as_ref().filter(|_| workspace.backend.is_none())
}
