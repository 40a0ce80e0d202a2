//! Builds the jobs of a pull request or tracked branch, and reads how they ended.

use crate::markdown::counted;
use crate::root::id_of;
use crate::subject::VcsSubject;
use std::collections::{BTreeMap, BTreeSet};
use tfleet_api_types::JobRequest;
use tfleet_control::{Control, Idempotency, NewJob, Result};
use tfleet_decisions::Authority;
use tfleet_types::CliWorkspace;
use tfleet_types::CustomWorkflow;
use tfleet_types::FoundRoot;
use tfleet_types::GitUrl;
use tfleet_types::PlanMode;
use tfleet_types::WorkspaceRef;
use tfleet_types::repository_variables;
use tfleet_types::shorten;
use tfleet_types::{
    Change, CommitHash, Comparison, Discovery, GitSource, Job, JobId, JobKind, JobStatus,
    Operation, Priority, Problem, RelativePath, Revision, Source, VcsTrigger,
    discovery_workspace_name, limits,
};

use crate::decide::{Ended, PullState};
use crate::pull_record::{RootSearch, Round, RoundKind};
use crate::root::{ApplyRequest, Plan, Root, Step};

impl<'a> PullState<'a> {
    fn source(&self, round: &Round, base_commit: &CommitHash, dir: RelativePath) -> Source {
        let base = Revision { reference: round.base.clone(), commit: base_commit.clone() };
        let (Revision { reference, commit }, base) = match &round.kind {
            RoundKind::Proposed { head_ref } => {
                (Revision { reference: head_ref.clone(), commit: round.head.clone() }, Some(base))
            }
            RoundKind::Merged { .. } | RoundKind::Pushed { .. } => (base, None),
        };
        let url = self.repository.url.clone();
        Source::Git(GitSource { url, reference: Some(reference), commit: Some(commit), dir, base })
    }

    fn new_job(
        &self,
        id: &JobId,
        kind: JobKind,
        request: JobRequest,
        apply_request: Option<&ApplyRequest>,
    ) -> NewJob<'a> {
        let actor = Authority::Webhook(self.repository).principal();
        let override_reason =
            apply_request.and_then(|apply_request| apply_request.override_reason.clone());
        let vcs_trigger =
            VcsTrigger { subject: self.pull_record.subject.to_string(), override_reason };
        let authority = Authority::Vcs { repository: self.repository, actor, trigger: vcs_trigger };
        let job = NewJob::new(id.clone(), authority, kind, request);
        NewJob { idempotency: Some(Idempotency::JobId), ..job }
    }

    /// The discover job that the root search waits for.
    pub(crate) fn discovery_job(&self) -> Option<NewJob<'a>> {
        let round = self.pull_record.live_round()?;
        let RootSearch::Running { job, base_commit } = &round.root_search else { return None };
        let change = match round.kind.clone() {
            RoundKind::Proposed { .. } => Change::Since { commit: Some(base_commit.clone()) },
            RoundKind::Pushed { since } => Change::Since { commit: since },
            RoundKind::Merged { head_ref, base_before } => {
                let head = Revision { reference: head_ref, commit: round.head.clone() };
                Change::Merged { head, base: base_before }
            }
        };
        let source = self.source(round, base_commit, RelativePath::default());
        let mut request = JobRequest::new(Operation::Discover, source);
        request.workspace = Some(discovery_workspace_name(&self.repository.url.identity()));
        request.tags.clone_from(&self.repository.tags);
        // The job is short, and the whole pull request waits for it.
        request.priority = Priority::High;
        let comparison = Comparison { change, earlier_base: round.base_commit.clone() };
        Some(self.new_job(job, JobKind::Discover(Box::new(comparison)), request, None))
    }

    fn workflow(&self, round: &Round, found: &FoundRoot) -> Option<CustomWorkflow> {
        let facts = [
            ("WORKSPACE", found.cli_workspace.to_string()),
            ("PROJECT_NAME", found.name.clone()),
            ("REPO_REL_DIR", found.dir.to_string()),
            ("HEAD_COMMIT", round.head.to_string()),
            ("BASE_BRANCH_NAME", round.base.short().to_owned()),
            (
                "PULL_NUM",
                self.pull_record.subject.pull().map(|it| it.to_string()).unwrap_or_default(),
            ),
        ];
        let facts = facts.map(|(name, value)| (name.to_owned(), value)).into_iter();
        let environment = facts.chain(repository_variables(&self.repository.url)).collect();
        (!found.steps.is_empty())
            .then(|| CustomWorkflow { steps: found.steps.clone(), environment })
    }

    /// The job that `root` waits for.
    pub(crate) fn root_job(&self, root: &Root) -> Option<NewJob<'a>> {
        match &root.step {
            Step::Applying { job, plan } => {
                let source = Source::Plan { job: plan.job.clone() };
                // Nobody can ask again for the apply of a push.
                let request = JobRequest {
                    wait_for_approval: root.subject.pull().is_none(),
                    ..JobRequest::new(Operation::Apply, source)
                };
                Some(self.new_job(job, JobKind::Apply, request, root.apply_request.as_ref()))
            }
            Step::Planning { job } => {
                let (round, found) = (self.pull_record.round.as_ref()?, root.found.clone());
                let workflow = self.workflow(round, &found);
                let mut source = self.source(round, round.base_commit.as_ref()?, found.dir);
                if let (Source::Git(git), true) = (&mut source, found.is_removed) {
                    let before = match &round.kind {
                        RoundKind::Merged { base_before, .. } => Some(base_before),
                        _ => round.base_commit.as_ref(),
                    };
                    (git.reference, git.commit, git.base) =
                        (Some(round.base.clone()), before.cloned(), None);
                }
                let mut request = JobRequest::new(Operation::Plan, source);
                request.options.mode =
                    if found.is_removed { PlanMode::Destroy } else { PlanMode::Normal };
                request.root_name = Some(found.name);
                request.cli_workspace = Some(found.cli_workspace);
                request.options.engine = found.engine;
                request.options.engine_version = found.engine_version;
                request.options.workflow = workflow;
                request.options.backend_settings = found.backend_settings;
                request.options.var_files = found.var_files;
                request.options.backend_files = found.backend_files;
                Some(self.new_job(job, JobKind::Plan, request, None))
            }
            _ => None,
        }
    }
}

/// Why a job that has ended did not succeed.
pub(crate) fn failure_of(job: &Job) -> Option<Problem> {
    let ending = job.ending().filter(|ending| ending.status != JobStatus::Succeeded)?;
    let unexplained = || Problem::failed(format!("{} is {}", job.id, ending.status.as_str()));
    Some(ending.error.clone().unwrap_or_else(unexplained))
}

/// Returns `None` until the plan or apply has ended.
pub(crate) async fn ending_of(control: &Control, job: &Job) -> Result<Option<Ended>> {
    let Some(ending) = job.ending() else { return Ok(None) };
    let failed =
        |problem| Ended::Failed { job: Some(job.id.clone()), problem, began: job.permit.is_some() };
    let progress = job.progress.clone();
    Ok(Some(match (failure_of(job), progress.plan.zip(progress.fingerprint)) {
        (Some(problem), _) => failed(problem),
        _ if job.spec.kind.is_change() => Ended::Applied,
        (None, None) => failed(Problem::failed(format!("{} reported no plan", job.id))),
        (None, Some((summary, fingerprint))) => {
            let replacements = match summary.changes.destroy {
                0 => 0,
                _ => control.jobs().results(job).await?.replacements.len() as u32,
            };
            let (policy_level, review) = (
                job.review.verdict.as_ref().and_then(|it| it.level),
                review_of(control, job).await?,
            );
            let (job, at, has_no_state) = (job.id.clone(), ending.at, progress.has_no_state);
            Ended::Planned(Plan {
                job,
                summary,
                replacements,
                fingerprint,
                at,
                has_no_state,
                policy_level,
                review,
            })
        }
    }))
}

async fn review_of(control: &Control, plan: &Job) -> Result<Vec<String>> {
    const SHOWN: usize = 5;
    let mut lines = Vec::new();
    if let Some(verdict) = plan.review.verdict.as_ref().filter(|it| it.violations > 0) {
        let violations = control.jobs().results(plan).await?.violations;
        lines.extend(violations.iter().take(SHOWN).map(|it| shorten(&it.to_string(), 300)));
        lines.extend(
            (verdict.violations > SHOWN)
                .then(|| format!("and {} more", verdict.violations - SHOWN)),
        );
    }
    if plan.review.lacks_approval {
        let rules = control
            .jobs()
            .summary(plan.clone())
            .await?
            .review
            .map(|it| it.rules)
            .unwrap_or_default();
        let rules = rules.iter().filter(|it| it.rule.starts_with("rule")).take(SHOWN);
        lines.extend(rules.map(|it| {
            format!("{} needs {} from {}", it.rule, counted(it.count, "approval"), it.approvers())
        }));
    }
    Ok(lines)
}

/// Reads a discover job's result. Returns a refusal if the job failed or the result is unreadable.
pub(crate) async fn discovery_of(control: &Control, job: &Job) -> Result<Discovery> {
    failure_of(job).map_or(Ok(()), Err)?;
    let json = match &job.artifacts.discovery {
        Some(digest) => control.jobs().read_artifact(job, digest, limits::DISCOVERY_BYTES).await?,
        None => None,
    };
    let discovery = json.and_then(|json| serde_json::from_slice(&json).ok());
    let unreadable = || Problem::failed(format!("what {} found cannot be read", job.id));
    let mut discovery = discovery.ok_or_else(unreadable)?;
    if let Source::Git(git) = &job.spec.source {
        let bound =
            control.workspaces().bound_cli_workspaces(&job.team, &git.url.identity()).await?;
        // Nobody can comment on a push, and so name a root to destroy.
        if VcsSubject::of(job).is_some_and(|it| it.pull().is_some()) {
            add_removed_roots(control, job, &git.url, &mut discovery).await?;
        }
        add_bound_workspaces(&mut discovery, &bound);
    }
    Ok(discovery)
}

/// Gives a destroy plan to each removed root that may still have resources.
async fn add_removed_roots(
    control: &Control,
    job: &Job,
    url: &GitUrl,
    discovery: &mut Discovery,
) -> Result<()> {
    for found in std::mem::take(&mut discovery.removed_roots) {
        let (root, workspaces) = (id_of(&found, url), control.workspaces());
        let name = workspaces.workspace_of_root(&job.team, &root).await?;
        let workspace =
            workspaces.named(&WorkspaceRef { team: job.team.clone(), name }).await?.workspace;
        if workspace.has_state() || found.has_backend {
            discovery.removed.retain(|name| *name != found.name);
        }
        let may_have_resources =
            if workspace.has_state() { workspace.may_hold_resources() } else { found.has_backend };
        if may_have_resources && workspace.moved_from(&root).is_none() {
            discovery.roots.push(found);
        }
    }
    Ok(())
}

/// HCP Terraform runs one directory in several workspaces, and the repository does not say so. Once
/// they are bound here, each is a root, in place of the directory's empty default state.
fn add_bound_workspaces(discovery: &mut Discovery, bound: &[(RelativePath, CliWorkspace)]) {
    let mut in_dir = BTreeMap::<_, Vec<_>>::new();
    bound.iter().for_each(|(dir, name)| in_dir.entry(dir.as_str()).or_default().push(name));
    // Where the repository's config lists a directory's workspaces, that list stands.
    for root in discovery.roots.iter().filter(|root| !root.cli_workspace.is_default()) {
        in_dir.remove(root.dir.as_str());
    }
    let mut new_names = BTreeMap::<_, Vec<_>>::new();
    for mut root in std::mem::take(&mut discovery.roots) {
        // A root comes after those that it follows, so their new names are known.
        let renamed =
            |name: &String| new_names.get(name).cloned().unwrap_or_else(|| vec![name.clone()]);
        root.after = root.after.iter().flat_map(renamed).collect();
        let Some(names) =
            in_dir.get(root.dir.as_str()).filter(|names| !names.iter().all(|it| it.is_default()))
        else {
            discovery.roots.push(root);
            continue;
        };
        for &cli_workspace in BTreeSet::from_iter(names) {
            let name = format!("{}:{cli_workspace}", root.name);
            new_names.entry(root.name.clone()).or_default().push(name.clone());
            discovery.roots.push(FoundRoot {
                name,
                cli_workspace: cli_workspace.clone(),
                ..root.clone()
            });
        }
    }
}
