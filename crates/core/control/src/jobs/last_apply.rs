//! Rerunning a workspace's last apply, and keeping the files and variables that this needs.

use tfleet_api_types::JobRequest;
use tfleet_types::{
    Applied, Job, JobId, JobRef, JobStatus, Operation, PlanMode, PlanOptions, Problem, Source,
    Workspace, WorkspaceName,
};

use crate::storage::blob_keys;
use crate::{Jobs, Result};

pub struct LastApply {
    pub applied: Applied,
    pub job: Job,
    /// The job that made the plan, which may be `job` itself.
    pub planner: Job,
    workspace: WorkspaceName,
}

impl LastApply {
    pub fn destroyed_all(&self) -> bool {
        let spec = &self.job.spec;
        spec.kind.operation() == Operation::Destroy
            && spec.options.targets.is_empty()
            && spec.options.excludes.is_empty()
            && self.job.status() == JobStatus::Succeeded
    }

    /// Builds a request with the same root, commit and settings. The variables are not in it: they
    /// come from the job `applied.inputs_of`.
    pub fn request(&self, operation: Operation) -> JobRequest {
        let spec = self.planner.spec.clone();
        let options = PlanOptions {
            mode: PlanMode::Normal,
            replace: Vec::new(),
            skip_refresh: false,
            ..spec.options
        };
        JobRequest {
            workspace: Some(self.workspace.clone()),
            root: spec.root,
            cli_workspace: Some(spec.cli_workspace),
            options,
            // A bound workspace has whatever tags the config gives it now.
            tags: if spec.binding.is_some() { Default::default() } else { spec.tags },
            shape: spec.shape,
            ..JobRequest::new(operation, spec.source)
        }
    }
}

fn not_kept(what: &str, job: &JobId) -> Problem {
    Problem::conflict(format!("{what} of its last apply, {job}, were not kept"))
        .hint("apply the workspace again; tfleet keeps them from then on")
}

impl Jobs {
    /// Returns `None` if the workspace was never applied. Fails if the apply cannot be rerun.
    pub async fn last_apply(&self, workspace: &Workspace) -> Result<Option<LastApply>> {
        let Some(applied) = workspace.applied.clone() else { return Ok(None) };
        let at = |id: &JobId| JobRef { team: workspace.team.clone(), id: id.clone() };
        let gone = || not_kept("the records", &applied.job);
        let job = self.db.get::<Job>(&at(&applied.job)).await?.ok_or_else(gone)?.record;
        let planner = match &applied.plan {
            Some(plan) => self.db.get::<Job>(&at(plan)).await?.ok_or_else(gone)?.record,
            None => job.clone(),
        };
        let last = LastApply { applied, job, planner, workspace: workspace.name.clone() };
        if last.destroyed_all() {
            return Ok(Some(last));
        }
        if let Some(holder) = &last.applied.inputs_of
            && !self.storage().has_blob(&blob_keys::inputs(&at(holder))?).await?
        {
            return Err(not_kept("the variables", &last.job.id).into());
        }
        if let Source::Upload { bundle, .. } = &last.planner.spec.source
            && !self.storage().has_bundle(&workspace.team, bundle).await?
        {
            return Err(not_kept("the files", &last.job.id).into());
        }
        self.keep_job_bundle(&last.planner).await?;
        Ok(Some(last))
    }

    /// Whether a feature may rerun `job` as the last apply. With `or_may_be`, a plan that could
    /// still become the last apply counts too.
    pub(crate) async fn is_repeatable(
        &self,
        job: &Job,
        workspace: &Workspace,
        or_may_be: bool,
    ) -> Result<bool> {
        let is_fresh = job.holds_unspent_plan() && job.generation == Some(workspace.generation);
        if workspace.applied.as_ref().is_some_and(|applied| applied.depends_on_job(&job.id))
            || or_may_be && is_fresh
        {
            for feature in &self.extensions.features {
                if feature.reruns_last_apply(self, workspace).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Keeps the job's bundle until housekeeping reaches the job, and calls this again if needed.
    pub(crate) async fn keep_job_bundle(&self, job: &Job) -> Result<()> {
        let Source::Upload { bundle, .. } = &job.spec.source else { return Ok(()) };
        self.storage().keep_bundle_for(self.config().jobs.retention, &job.team, bundle).await
    }
}
