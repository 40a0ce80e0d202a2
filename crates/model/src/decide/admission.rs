//! Whether a request becomes a job, and which.

use super::route;
use crate::config::{Config, Repository, full_ref};
use crate::wire::JobRequest;
use crate::{
    Artifacts, Binding, GitSource, Holder, Inputs, Job, JobId, JobSpec, JobStatus, Layout,
    Operation, Origin, Phase, PlanMode, PlanOptions, PoolName, Principal, Problem, ProblemCode,
    Progress, Role, Source, Stage, StageName, Timestamp, Turn, Workspace, limits, millis,
    repository_basename,
};

/// A request with all that the decision about it needs.
pub struct Application<'a> {
    pub id: JobId,
    pub now: Timestamp,
    pub principal: &'a Principal,
    /// The repository whose webhook sent it, if one did.
    pub repository: Option<&'a Repository>,
    pub request: &'a JobRequest,
    /// The job that a [`Source::Plan`] names.
    pub plan: Option<&'a Job>,
}

/// Makes the job and gives it its place in `workspace`.
pub fn admit(
    application: &Application<'_>,
    workspace: &mut Workspace,
    config: &Config,
) -> Result<Job, Problem> {
    let Application { principal, request, now, .. } = *application;
    match request.operation {
        Operation::Plan => principal.require(Role::Planner, "plan")?,
        _ => principal.require(Role::Applier, "apply")?,
    }
    if let (Some(repository), Source::Git(git)) = (application.repository, &request.source) {
        bind(workspace, repository, git, config)?;
    }
    let (mut spec, pool) = match application.plan {
        Some(plan) => reviewed_spec(application, plan, workspace, config)?,
        None => fresh_spec(application, workspace, config)?,
    };
    spec.timeout_ms = timeout_ms(request, config)?;
    spec.has_inputs = request.inputs != Inputs::default();
    limits::check_json("the job's list of targets, tags and paths", &spec, limits::JOB_SPEC_BYTES)?;

    let (mut sequence, mut phase) = (None, Phase::Ready);
    if spec.operation.is_change() {
        workspace.check_not_interrupted()?;
        workspace.changes += 1;
        sequence = Some(workspace.changes);
        match workspace.holder {
            Some(_) => phase = Phase::InLine,
            None => {
                workspace.holder =
                    Some(Holder { job: application.id.clone(), turn: Turn::Waiting });
            }
        }
    }
    Ok(Job {
        id: application.id.clone(),
        team: workspace.team.clone(),
        workspace: workspace.name.clone(),
        actor: principal.name.clone(),
        origin: if application.repository.is_some() { Origin::Webhook } else { Origin::Api },
        created_at: now,
        pool,
        progress: fresh_progress(&spec),
        reviewed: application.plan.and_then(|plan| plan.progress.plan.clone()),
        spec,
        sequence,
        phase,
        start_by: now + config.jobs.queue_timeout,
        attempts: 0,
        epoch: 0,
        runner: None,
        started_at: None,
        generation: application.plan.and_then(|plan| plan.generation),
        leave: None,
        cancel: None,
        log_chunks: Vec::new(),
        artifacts: Artifacts::default(),
        saved_states: Vec::new(),
        applied_by: None,
        events: 0,
    })
}

pub(super) fn fresh_progress(spec: &JobSpec) -> Progress {
    use StageName::{Apply, Graph, Init, Parse, Plan};
    let names: &[StageName] = match (&spec.source, spec.operation) {
        (Source::Plan { .. }, _) => &[Parse, Init, Apply, Graph],
        (_, Operation::Plan) => &[Parse, Init, Plan, Graph],
        _ => &[Parse, Init, Plan, Apply, Graph],
    };
    Progress { stages: names.iter().copied().map(Stage::pending).collect(), ..Progress::default() }
}

fn timeout_ms(request: &JobRequest, config: &Config) -> Result<u64, Problem> {
    let most = millis(config.jobs.timeout);
    match request.timeout_ms {
        None => Ok(most),
        Some(asked) if (1..=most).contains(&asked) => Ok(asked),
        Some(_) => Err(Problem::invalid(format!(
            "the timeout must be more than zero and at most {}",
            crate::friendly(config.jobs.timeout)
        ))
        .hint("`jobs.timeout` in tfleet.toml sets the most")),
    }
}

fn fresh_spec(
    application: &Application<'_>,
    workspace: &mut Workspace,
    config: &Config,
) -> Result<(JobSpec, PoolName), Problem> {
    let request = application.request;
    let options = checked_options(request)?;
    let cli_workspace = request.cli_workspace.clone().unwrap_or_default();
    if workspace.is_blank() {
        workspace.cli_workspace = None;
    }
    let fixed = workspace.cli_workspace.get_or_insert_with(|| cli_workspace.clone());
    if *fixed != cli_workspace {
        return Err(Problem::conflict(format!(
            "workspace `{}` holds the CLI workspace `{fixed}`, not `{cli_workspace}`",
            workspace.name
        ))
        .hint("each CLI workspace has a state of its own: give this one another --workspace"));
    }

    let mut source = request.source.clone();
    if request.operation.is_change() {
        check_may_apply(workspace, &source, config)?;
    }
    if let (Source::Git(git), Some(repository)) = (&mut source, bound(workspace, config)) {
        // The runner must fetch the very branch that the rule allows, not a tag of that name.
        if let Some(name) = git.reference.as_mut().filter(|name| repository.may_apply(name)) {
            *name = full_ref(name.as_str()).parse().unwrap_or_else(|_| name.clone());
        }
    }
    let layout = match &source {
        Source::Upload { dir, location, .. } => workspace.lay_out(location, dir),
        Source::Git(git) => {
            let location = repository_basename(&git.url.identity()).parse().unwrap_or_default();
            workspace.lay_out(&location, &git.dir)
        }
        Source::Plan { .. } => Layout::default(),
    };

    // The server's config, not the request, decides where a bound workspace runs. A one-shot
    // command has only its own pool.
    let mut tags = request.tags.clone();
    let on_server = config.pools.iter().all(|pool| !pool.name.is_private());
    if let Some(repository) = bound(workspace, config).filter(|_| on_server) {
        if tags.iter().any(|(key, value)| repository.tags.get(key) != Some(value)) {
            let message =
                format!("workspace `{}` takes its tags from its repository", workspace.name);
            return Err(Problem::new(ProblemCode::Forbidden, message).hint("leave out --tag"));
        }
        tags.clone_from(&repository.tags);
    }
    let pool = route(&config.pools, &workspace.team, &tags)?.name.clone();
    let spec = JobSpec {
        operation: request.operation,
        source,
        layout,
        cli_workspace,
        options,
        tags,
        priority: request.priority,
        timeout_ms: 0,
        has_inputs: false,
    };
    Ok((spec, pool))
}

fn checked_options(request: &JobRequest) -> Result<PlanOptions, Problem> {
    let mut options = request.options.clone();
    match (request.operation, options.mode) {
        (Operation::Destroy, PlanMode::RefreshOnly) => {
            return Err(Problem::invalid("a destroy cannot be refresh-only"));
        }
        (Operation::Apply, PlanMode::Destroy) => {
            return Err(Problem::invalid("an apply cannot have the mode `destroy`")
                .hint("ask for the operation `destroy`"));
        }
        (Operation::Destroy, _) => options.mode = PlanMode::Destroy,
        _ => {}
    }
    if options.mode != PlanMode::Normal && !options.replace.is_empty() {
        return Err(Problem::invalid("a destroy or refresh-only plan cannot replace resources"));
    }
    let mut addresses = options.targets.iter().chain(&options.replace);
    if let Some(address) = addresses.find(|a| a.is_empty() || a.contains(char::is_control)) {
        return Err(Problem::invalid(format!("{address:?} is not a resource address")));
    }
    Ok(options)
}

fn reviewed_spec(
    application: &Application<'_>,
    plan: &Job,
    workspace: &Workspace,
    config: &Config,
) -> Result<(JobSpec, PoolName), Problem> {
    let request = application.request;
    if request.operation == Operation::Plan {
        return Err(Problem::invalid("a saved plan can be applied, but not planned again"));
    }
    if request.options != PlanOptions::default()
        || !request.tags.is_empty()
        || !request.inputs.backend_config.is_empty()
    {
        return Err(Problem::invalid("a saved plan fixes its options, tags and backend settings"));
    }
    if plan.spec.operation != Operation::Plan {
        return Err(Problem::invalid(format!("{} is not a plan job", plan.id)));
    }
    if plan.status() != JobStatus::Succeeded {
        let status = plan.status().as_str();
        return Err(Problem::conflict(format!("{} has no plan to apply: it is {status}", plan.id)));
    }
    check_fresh(plan, workspace)?;
    if workspace.cli_workspace.as_ref() != Some(&plan.spec.cli_workspace) {
        let message = format!("the plan of {} is stale: it is for another CLI workspace", plan.id);
        return Err(Problem::new(ProblemCode::Stale, message).hint("plan again"));
    }
    check_may_apply(workspace, &plan.spec.source, config)?;

    // One-shot commands count as one pool.
    let same =
        |name: &&PoolName| **name == plan.pool || name.is_private() && plan.pool.is_private();
    let pool = config.pools.iter().map(|pool| &pool.name).find(same).ok_or_else(|| {
        let made = match plan.pool.is_private() {
            true => "by a command without a server".to_owned(),
            false => format!("on the server's pool `{}`", plan.pool),
        };
        Problem::conflict(format!("{} was made {made}, and must be applied there", plan.id))
            .hint("check TFLEET_URL, or plan again")
    })?;
    let destroys = plan.spec.options.mode == PlanMode::Destroy;
    let spec = JobSpec {
        operation: if destroys { Operation::Destroy } else { Operation::Apply },
        source: Source::Plan { job: plan.id.clone() },
        priority: request.priority,
        ..plan.spec.clone()
    };
    Ok((spec, pool.clone()))
}

/// Refuses a plan that is spent, or whose workspace has moved on.
pub(super) fn check_fresh(plan: &Job, workspace: &Workspace) -> Result<(), Problem> {
    let cause = match &plan.applied_by {
        Some(job) => format!("it was already applied by {job}"),
        None if plan.cancel.is_some() => "it was discarded".to_owned(),
        None if plan.generation == Some(workspace.generation) => return Ok(()),
        None => format!("workspace `{}` has changed since it was made", workspace.name),
    };
    Err(Problem::new(ProblemCode::Stale, format!("the plan of {} is stale: {cause}", plan.id))
        .hint("plan again, and review the new plan"))
}

fn bound<'a>(workspace: &Workspace, config: &'a Config) -> Option<&'a Repository> {
    config.repository(&workspace.binding.as_ref()?.repository)
}

/// Ties a workspace to the repository whose webhook names it.
fn bind(
    workspace: &mut Workspace,
    repository: &Repository,
    git: &GitSource,
    config: &Config,
) -> Result<(), Problem> {
    let wanted = Binding { repository: repository.name.clone(), dir: git.dir.clone() };
    let own_name = || {
        let cli_workspace = workspace.cli_workspace.clone().unwrap_or_default();
        crate::default_workspace_name(&git.url.identity(), &git.dir, &cli_workspace)
    };
    let taken_by = match &workspace.binding {
        Some(binding) if *binding == wanted => return Ok(()),
        // A mistyped directory must not hold the name for good.
        Some(binding) if binding.repository == wanted.repository && workspace.is_blank() => None,
        // The repository has a new name in the config.
        Some(_) if bound(workspace, config).is_none() && workspace.name == own_name() => None,
        Some(Binding { repository, dir }) => Some(format!("`{dir}` in repository `{repository}`")),
        None if workspace.engine.is_none() || workspace.name == own_name() => None,
        None => Some("a root that was applied from elsewhere".to_owned()),
    };
    if let Some(owner) = taken_by {
        return Err(Problem::conflict(format!(
            "workspace `{}` belongs to {owner}",
            workspace.name
        ))
        .hint("name another workspace; `tfleet state pull` and `state push` move a state"));
    }
    workspace.binding = Some(wanted);
    Ok(())
}

fn check_may_apply(workspace: &Workspace, source: &Source, config: &Config) -> Result<(), Problem> {
    let Some(binding) = &workspace.binding else { return Ok(()) };
    let refuse = |why: String, hint: String| {
        let Binding { repository, dir } = binding;
        let message = format!(
            "workspace `{}` is bound to `{dir}` in repository `{repository}`, {why}",
            workspace.name
        );
        Err(Problem::new(ProblemCode::Forbidden, message).hint(hint))
    };
    let Some(repository) = bound(workspace, config) else {
        let hint = "add the repository to tfleet.toml, or go through its server".to_owned();
        return refuse("which the config does not list".into(), hint);
    };
    match source {
        Source::Git(git) if git.url == repository.url && git.dir == binding.dir => {
            match &git.reference {
                Some(name) if repository.may_apply(name) => Ok(()),
                other => refuse(
                    match other {
                        Some(name) => format!("whose ref `{name}` may be planned but not applied"),
                        None => "so an apply must name its ref".into(),
                    },
                    "`apply_refs` in tfleet.toml lists the refs that may be applied".into(),
                ),
            }
        }
        _ => refuse(
            "so other files may be planned there but not applied".into(),
            format!("push the change, and apply it by webhook or with --git {}", repository.url),
        ),
    }
}
