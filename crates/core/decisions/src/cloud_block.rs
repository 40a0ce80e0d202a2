//! Moving a job to the workspace that its root's `cloud` block names.

use tfleet_api_types::{CloudBlockReport, JobRequest};
use tfleet_config::{Config, Repository};
use tfleet_types::{
    Job, JobStatus, Origin, Principal, Problem, ProblemCode, Role, RootId, Source, Workspace,
};

use crate::{AdmissionRequest, Authority, JobSnapshot, admit};

/// The repository that vouches for a job of a webhook, a push or a pull request.
fn sender<'a>(job: &Job, config: &'a Config) -> Option<&'a Repository> {
    let binding = job.spec.binding.as_ref().filter(|_| job.origin == Origin::Webhook)?;
    config.repository(&binding.repository)
}

/// Anyone who can open a pull request can edit the block. So a repository's job gets a workspace
/// only if it is the root's own, if merged code names it, or if there is nothing in it to reach.
/// `has_variables` says whether variables are kept for the workspace's name.
pub fn check_may_claim(
    job: &Job,
    root: &RootId,
    (target, has_variables): (&Workspace, bool),
    report: &CloudBlockReport,
    config: &Config,
) -> Result<(), Problem> {
    let (Origin::Webhook, Source::Git(git)) = (job.origin, &job.spec.source) else { return Ok(()) };
    let gone = || Problem::conflict("the config no longer lists the job's repository");
    let repository = sender(job, config).ok_or_else(gone)?;
    let is_merged = match &git.base {
        Some(base) => report.is_in_base && repository.may_apply(&base.reference),
        None => git.reference.as_ref().is_some_and(|name| repository.may_apply(name)),
    };
    let is_unused = target.is_blank() && !target.has_state() && !target.bound_by_admin;
    let is_alike = target.addresses.is_empty()
        || target.addresses.iter().any(|address| job.progress.addresses.contains(address));
    let is_selected = report.block.as_ref().is_some_and(|block| block.selects(target));
    let may_claim = match (&target.binding, &target.root) {
        (Some(_), _) if target.binding == job.spec.binding => true,
        (Some(binding), _) if binding.repository != repository.name => false,
        _ if is_unused => is_merged || !has_variables,
        (Some(_), _) => false,
        (None, Some(its)) => its.has_dir_of(root),
        (None, None) => is_merged && is_alike && is_selected,
    };
    if may_claim {
        return Ok(());
    }
    let name = &target.name;
    let message =
        format!("the `cloud` block of `{root}` names workspace `{name}`, which is not that root's");
    let hint =
        format!("if it is, have an admin run `{}`", root.bind_command(name, &repository.name));
    Err(Problem::new(ProblemCode::Forbidden, message).hint(hint))
}

impl JobSnapshot<'_> {
    /// Takes the job out of its workspace, and admits it to `target` under that one's rules.
    pub fn move_to(&mut self, target: &mut Workspace, root: &RootId) -> Result<(), Problem> {
        // The block came to light in the job's own plan. The other workspace has other rules, so begin again.
        if let Some(plan) = self.plan.as_ref().filter(|_| self.job.review.has_own_plan) {
            self.job.spec.source = plan.spec.source.clone();
        }
        self.with_own_plan(|plan| {
            plan.end_runner("its job has moved to another workspace");
            plan.end(JobStatus::Canceled, None);
        });
        let (old, config) = (self.job.clone(), self.config);
        old.canceled().map_or(Ok(()), Err)?;
        // The actor's role was checked when the job was first admitted.
        let user = Principal {
            role: old.requester().role.max(Role::Applier),
            name: old.actor.clone(),
            ..old.requester()
        };
        let authority = match (sender(&old, config), old.vcs_trigger.clone()) {
            (Some(repository), Some(trigger)) => {
                Authority::Vcs { repository, actor: user.clone(), trigger }
            }
            (Some(repository), None) => Authority::Webhook(repository),
            (None, _) => Authority::User(&user),
        };
        if authority.repository().is_some() {
            target.binding.clone_from(&old.spec.binding);
        }
        let spec = old.spec;
        let request = JobRequest {
            workspace: Some(target.name.clone()),
            cli_workspace: Some(spec.cli_workspace),
            options: spec.options,
            tags: if spec.binding.is_some() { Default::default() } else { spec.tags },
            shape: spec.shape,
            priority: spec.priority,
            lock_timeout_ms: spec.lock_timeout_ms,
            wait_for_approval: old.review.waits,
            ..JobRequest::new(spec.kind.operation(), spec.source)
        };
        let (id, now, origin, kind) = (old.id, self.now, old.origin, &spec.kind);
        let admission = AdmissionRequest {
            id,
            now,
            authority: &authority,
            origin,
            kind,
            request: &request,
            plan: None,
        };
        let mut job = admit(&admission, target, config)?;
        job.review.requester = old.review.requester;
        job.spec.timeout_ms = job.spec.timeout_ms.min(spec.timeout_ms);
        (job.spec.has_inputs, job.spec.inputs_of) = (spec.has_inputs, spec.inputs_of);

        self.end_runner("its job has moved to another workspace");
        self.end(JobStatus::Canceled, None);
        self.release_workspace();
        let Job { created_at, epoch, log_chunks, events, .. } = self.job.clone();
        self.job = Job { created_at, epoch, log_chunks, events, ..job };

        // Later jobs may skip the move, but only once they cannot overtake one that has yet to move.
        if self.workspace.open_jobs == 0 {
            target.is_default |= target.has_state() && target.root.as_ref() == Some(root);
            self.workspace.is_default = false;
            if self.workspace.is_blank() && self.workspace.is_named_after(root) {
                self.workspace.delete()?;
            }
        }
        Ok(())
    }
}
