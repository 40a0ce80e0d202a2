//! Rerunning a workspace's last apply, and keeping the files and variables that this needs.

use crate::NewJob;
use tfleet_api_types::JobRequest;
use tfleet_config::RefPattern;
use tfleet_config::Repository;
use tfleet_decisions::Authority;
use tfleet_types::GitSource;
use tfleet_types::JobKind;
use tfleet_types::Origin;
use tfleet_types::Principal;
use tfleet_types::{
    Applied, Job, JobId, JobRef, JobStatus, Operation, PlanMode, PlanOptions, Problem, Source,
    Workspace, WorkspaceName,
};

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
            && spec.options.is_whole()
            && self.job.status() == JobStatus::Succeeded
    }

    /// Builds a request with the same root, commit and settings. The variables are not in it: they
    /// come from the job `applied.inputs_of`.
    pub fn request(&self, operation: Operation) -> JobRequest {
        request_like(&self.planner, &self.workspace, operation)
    }
}

/// A plan of a workspace that needs nothing from its caller.
#[derive(Clone)]
pub struct Rerun {
    pub request: JobRequest,
    pub inputs_of: Option<JobId>,
}

impl Rerun {
    /// Plans again what `job` planned.
    pub fn of(job: &Job, workspace: &Workspace) -> Self {
        Self {
            request: request_like(job, &workspace.name, Operation::Plan),
            inputs_of: job.inputs_holder().cloned(),
        }
    }

    pub fn job(self, id: JobId, by: &Principal, origin: Origin, kind: JobKind) -> NewJob<'_> {
        NewJob {
            origin,
            inputs_of: self.inputs_of,
            ..NewJob::new(id, Authority::User(by), kind, self.request)
        }
    }
}

/// Whether `job` is part of the last apply, or is a plan that could still become that.
pub(crate) fn may_be_rerun(job: &Job, workspace: &Workspace) -> bool {
    workspace.depends_on_job(&job.id)
        || job.holds_unspent_plan() && job.generation == Some(workspace.generation)
}

/// An imported workspace needs no apply to learn its variables from, since they are all stored.
fn first_plan(workspace: &Workspace, repository: &Repository) -> Option<JobRequest> {
    let root =
        workspace.root.as_ref().filter(|_| workspace.settings.cloud && workspace.has_state())?;
    let branch = repository.apply_refs.iter().find_map(RefPattern::single_ref)?;
    let source = GitSource {
        url: repository.url.clone(),
        reference: Some(branch),
        commit: None,
        dir: root.dir.clone(),
        base: None,
    };
    let (workspace, cli_workspace) =
        (Some(workspace.name.clone()), Some(root.cli_workspace.clone()));
    Some(JobRequest {
        workspace,
        cli_workspace,
        ..JobRequest::new(Operation::Plan, Source::Git(source))
    })
}

fn request_like(planner: &Job, workspace: &WorkspaceName, operation: Operation) -> JobRequest {
    let spec = planner.spec.clone();
    let options = PlanOptions {
        mode: PlanMode::Normal,
        replace: Vec::new(),
        skip_refresh: false,
        ..spec.options
    };
    JobRequest {
        workspace: Some(workspace.clone()),
        root: spec.root,
        cli_workspace: Some(spec.cli_workspace),
        options,
        // A bound workspace has whatever tags the config gives it now.
        tags: if spec.binding.is_some() { Default::default() } else { spec.tags },
        shape: spec.shape,
        ..JobRequest::new(operation, spec.source)
    }
}

fn not_kept(what: &str, job: &JobId) -> Problem {
    Problem::conflict(format!("{what} of its last apply, {job}, were not kept"))
        .hint("apply the workspace again")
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
            && !self.has_inputs(&at(holder)).await?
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

    /// The plan that someone would ask for now: of the bound branch, or else of the files of the last
    /// apply, with that apply's variables. Fails rather than plan with other values.
    pub async fn rerun(&self, workspace: &Workspace) -> Result<Rerun> {
        let repository =
            workspace.binding.as_ref().and_then(|it| self.config().repository(&it.repository));
        let Some(last) = self.last_apply(workspace).await? else {
            let request = repository.and_then(|it| first_plan(workspace, it));
            let request = request.ok_or_else(|| {
                Problem::conflict(
                    "it has never been applied here, so its files and variables are not known",
                )
            })?;
            return Ok(Rerun { request, inputs_of: None });
        };
        if workspace.template.is_some() {
            return Err(
                Problem::conflict("it belongs to a template, so only its builds plan it").into()
            );
        }
        if last.destroyed_all() {
            let problem =
                Problem::conflict("its last apply destroyed it, so there is nothing to repeat");
            return Err(problem.hint("to make it again, run `tfleet apply` on its root").into());
        }
        let mut request = last.request(Operation::Plan);
        if let (Source::Git(git), Some(_)) = (&mut request.source, repository) {
            git.follow_branch();
        }
        let options = &mut request.options;
        (options.targets, options.excludes) = Default::default();
        if workspace.settings.engine.is_some() || workspace.settings.engine_version.is_some() {
            (options.engine, options.engine_version) = (None, None);
        }
        Ok(Rerun { request, inputs_of: last.applied.inputs_of })
    }

    /// Queues a [rerun](Self::rerun) for a user who has none of the workspace's files.
    pub async fn plan_again(
        &self,
        by: &Principal,
        name: &WorkspaceName,
        mode: PlanMode,
        idempotency_key: Option<&str>,
    ) -> Result<Job> {
        let workspace = self.workspaces().workspace(&crate::workspace_of(by, name)).await?;
        let mut rerun = self.rerun(&workspace).await?;
        rerun.request.options.mode = mode;
        let job = rerun.job(self.new_job_id(), by, Origin::Api, JobKind::Plan);
        self.submit(job.with_key("api", idempotency_key)?).await
    }

    /// Keeps the job's bundle until housekeeping reaches the job, and calls this again if needed.
    pub(crate) async fn keep_job_bundle(&self, job: &Job) -> Result<()> {
        let Source::Upload { bundle, .. } = &job.spec.source else { return Ok(()) };
        self.storage().keep_bundle_for(self.config().jobs.retention, &job.team, bundle).await
    }
}
