//! Admission: validates a request and turns it into a job.

use std::time::Duration;
use tfleet_types::CliWorkspace;
use tfleet_types::Review;

use tfleet_api_types::JobRequest;
use tfleet_config::{Config, Pool, full_ref, route, route_bound};
use tfleet_types::{
    Artifacts, Holder, HolderPhase, Inputs, Job, JobId, JobKind, JobShape, JobSpec, JobStatus,
    Layout, Operation, Origin, Phase, PlanMode, PlanOptions, Problem, ProblemCode, Progress, Role,
    RootId, Source, Stage, StageName, StateEdit, Tags, Timestamp, Workspace, limits, millis,
    repository_basename,
};

use crate::binding::{bind, bound, check_may_apply, claimant, is_a_server, is_misplaced};
use crate::{Authority, ownership};

/// Each unfinished plan in a workspace ranks the workspace's next job this much later. If one
/// workspace queues many plans, other workspaces still get runners, and no plan starves.
pub(crate) const RANK_STEP: Duration = Duration::from_secs(900);

/// A request for a job, with everything needed to decide on it.
pub struct AdmissionRequest<'a> {
    pub id: JobId,
    pub now: Timestamp,
    pub authority: &'a Authority<'a>,
    pub origin: Origin,
    pub kind: &'a JobKind,
    pub request: &'a JobRequest,
    /// The job that a [`Source::Plan`] names.
    pub plan: Option<&'a Job>,
}

/// Creates the job and adds it to `workspace`.
pub fn admit(
    admission: &AdmissionRequest<'_>,
    workspace: &mut Workspace,
    config: &Config,
) -> Result<Job, Problem> {
    let AdmissionRequest { authority, kind, request, now, .. } = *admission;
    kind.edit().map(StateEdit::check).transpose()?;
    ownership::take(admission, workspace)?;
    workspace.check_not_importing()?;
    let root = request.root().filter(|_| workspace.template.is_none());
    limits::check_json("the root's address", &root, limits::ROOT_BYTES)?;
    if let Source::Git(git) = &request.source
        && let Some(root) = &root
        && let Some(repository) =
            authority.repository().or_else(|| claimant(workspace, git, config))
    {
        bind(workspace, repository, root, config)?;
    }
    let (mut spec, pool) = match admission.plan {
        Some(plan) => reviewed_spec(admission, plan, workspace, config)?,
        None => fresh_spec(admission, root, workspace, config)?,
    };
    pool.check_shape(&spec.shape)?;
    spec.timeout_ms = timeout_ms(request, pool, config)?;
    spec.lock_timeout_ms =
        request.lock_timeout_ms.map(|it| it.min(millis(config.jobs.queue_timeout)));
    check_workflow(&spec, admission, workspace, config)?;
    spec.has_inputs = request.inputs != Inputs::default();
    limits::check_json("the job's list of targets, tags and paths", &spec, limits::JOB_SPEC_BYTES)?;

    let (mut sequence, mut phase) = (None, Phase::Ready);
    if spec.kind.applies_a_plan() {
        workspace.check_not_interrupted()?;
    }
    // Changes run one at a time anyway, and are ranked when they reach the head of the queue.
    let earlier = if spec.kind.is_change() { 0 } else { workspace.open_plans };
    let rank = now + spec.priority.delay() + RANK_STEP * earlier;
    count_in(workspace, spec.kind.operation(), config)?;
    if spec.kind.is_change() {
        (sequence, phase) = join_queue(workspace, &admission.id);
    }
    let principal = authority.principal();
    let applied = admission.plan.filter(|_| spec.kind.applies_a_plan());
    Ok(Job {
        id: admission.id.clone(),
        team: workspace.team.clone(),
        workspace: workspace.name.clone(),
        workspace_id: Some(workspace.id()),
        actor: principal.name.clone(),
        origin: admission.origin,
        vcs_trigger: authority.trigger().cloned(),
        cause: admission.plan.and_then(|plan| plan.cause.clone()),
        created_at: now,
        pool: pool.name.clone(),
        first_pool: admission.plan.and_then(|plan| plan.first_pool.clone()),
        progress: fresh_progress(&spec),
        reviewed: applied.and_then(|plan| plan.progress.plan.clone()),
        spec,
        sequence,
        ready_at: (phase == Phase::Ready).then_some(now),
        phase,
        rank,
        start_by: now + config.jobs.queue_timeout,
        attempts: 0,
        epoch: 0,
        runner: None,
        started_at: None,
        generation: applied.and_then(|plan| plan.generation),
        permit: None,
        cancel: None,
        log_chunks: Vec::new(),
        review: Review {
            break_glass: workspace
                .glass_broken_by(&principal, now)
                .filter(|_| kind.is_change())
                .cloned(),
            waits: request.wait_for_approval,
            meets_requirements: authority.trigger().is_some() && kind.is_change(),
            requester: Some(principal),
            ..Review::default()
        },
        artifacts: Artifacts::default(),
        saved_states: Vec::new(),
        assumed: Default::default(),
        applied_by: None,
        queued_apply: None,
        events: 0,
    })
}

/// Returns the change's sequence number and its phase.
pub(crate) fn join_queue(workspace: &mut Workspace, job: &JobId) -> (Option<u64>, Phase) {
    workspace.changes += 1;
    let phase = if workspace.is_held() { Phase::Queued } else { Phase::Ready };
    if phase == Phase::Ready {
        workspace.holder = Some(Holder { job: job.clone(), phase: HolderPhase::Waiting });
    }
    (Some(workspace.changes), phase)
}

fn count_in(
    workspace: &mut Workspace,
    operation: Operation,
    config: &Config,
) -> Result<(), Problem> {
    let (name, most) = (&workspace.name, config.jobs.queue_depth.get());
    if workspace.open_jobs >= most {
        let message = format!("workspace `{name}` is at the limit of {most} unfinished jobs");
        return Err(Problem::new(ProblemCode::TooLarge, message)
            .hint("wait, or cancel some; `jobs.queue_depth` in tfleet.toml sets the limit"));
    }
    workspace.open_jobs += 1;
    workspace.open_plans += u32::from(!operation.is_change());
    Ok(())
}

pub(crate) fn fresh_progress(spec: &JobSpec) -> Progress {
    use StageName::{Apply, Graph, Init, Parse, Plan};
    let names: &[StageName] = match (&spec.source, spec.kind.operation()) {
        (_, Operation::Discover) => &[Parse],
        (_, Operation::ImportTemplate) => &[Parse, Init, Plan, Graph, Plan, Graph],
        (_, Operation::EditState | Operation::Test) => &[Parse, Init, Apply],
        (_, Operation::Show) => &[Parse, Init, Plan],
        (Source::Plan { .. }, _) => &[Parse, Init, Apply, Graph],
        (_, Operation::Plan) => &[Parse, Init, Plan, Graph],
        _ => &[Parse, Init, Plan, Apply, Graph],
    };
    Progress { stages: names.iter().copied().map(Stage::pending).collect(), ..Progress::default() }
}

fn timeout_ms(request: &JobRequest, pool: &Pool, config: &Config) -> Result<u64, Problem> {
    let longest = pool.timeout(&config.jobs);
    let most = millis(longest);
    match request.timeout_ms {
        None => Ok(most),
        Some(asked) if (1..=most).contains(&asked) => Ok(asked),
        Some(_) => Err(Problem::invalid(format!(
            "the timeout must be more than zero and at most {}",
            tfleet_types::format_duration(longest)
        ))
        .hint("`jobs.timeout` in tfleet.toml, or the pool's `job_timeout`, sets the maximum")),
    }
}

fn fresh_spec<'a>(
    admission: &AdmissionRequest<'_>,
    root: Option<RootId>,
    workspace: &mut Workspace,
    config: &'a Config,
) -> Result<(JobSpec, &'a Pool), Problem> {
    let request = admission.request;
    let mut options = checked_options(request)?;
    choose_engine(&mut options, workspace);
    let cli_workspace = request.cli_workspace.clone().unwrap_or_default();
    fix_cli_workspace(workspace, &cli_workspace)?;

    let mut source = request.source.clone();
    if let (Source::Git(git), Some(repository)) = (&mut source, bound(workspace, config))
        && git.url.identity() == repository.url.identity()
    {
        // However the caller spelt the URL, the runner fetches the URL that the config trusts.
        git.url.clone_from(&repository.url);
    }
    if admission.kind.is_change() && admission.kind.template().is_none() {
        check_may_apply(workspace, &source, false, config)?;
    }
    if let (Source::Git(git), Some(repository)) = (&mut source, bound(workspace, config)) {
        // Use the full ref, so that the runner fetches the allowed branch and not a same-named tag.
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

    // Once the workspace has a state and a root, only an apply can change its root.
    if let Some(root) = root.as_ref().filter(|_| workspace.root.is_none() || !workspace.has_state())
    {
        workspace.set_root(root);
    }

    let (pool, tags) = choose_pool(admission, workspace, config)?;
    let spec = JobSpec {
        kind: admission.kind.clone(),
        source,
        binding: workspace.binding.clone(),
        root,
        uses_default_workspace: request.workspace.is_none(),
        layout,
        cli_workspace,
        options,
        tags,
        shape: request.shape.clone(),
        priority: request.priority,
        timeout_ms: 0,
        lock_timeout_ms: None,
        has_inputs: false,
        inputs_of: None,
    };
    Ok((spec, pool))
}

fn fix_cli_workspace(workspace: &mut Workspace, wanted: &CliWorkspace) -> Result<(), Problem> {
    if workspace.is_blank() {
        workspace.cli_workspace = None;
    }
    // A `cloud` block chooses the state by the workspace's name, whatever the CLI workspace.
    if workspace.settings.cloud {
        return Ok(());
    }
    let fixed = workspace.cli_workspace.get_or_insert_with(|| wanted.clone());
    if fixed == wanted {
        return Ok(());
    }
    Err(Problem::conflict(format!(
        "workspace `{}` holds the CLI workspace `{fixed}`, not `{wanted}`",
        workspace.name
    ))
    .hint("each CLI workspace has a state of its own: give this one another --workspace"))
}

/// Fills in the engine and the version that the workspace's settings name.
fn choose_engine(options: &mut PlanOptions, workspace: &Workspace) {
    let settings = &workspace.settings;
    if settings.engine.is_some() {
        options.engine = options.engine.or(workspace.preferred_engine());
    }
    if options.engine_version.is_none()
        && settings.engine.is_none_or(|it| Some(it) == options.engine)
    {
        options.engine_version.clone_from(&settings.engine_version);
    }
}

/// Custom steps run with the job's credentials. So they must come from the repository's own commit,
/// not from a user's request, and the server's config must allow them.
fn check_workflow(
    spec: &JobSpec,
    admission: &AdmissionRequest<'_>,
    workspace: &Workspace,
    config: &Config,
) -> Result<(), Problem> {
    if spec.options.workflow.is_none() {
        return Ok(());
    }
    let refuse = |message| Problem::new(ProblemCode::Forbidden, message);
    if admission.authority.trigger().is_none()
        && admission.plan.is_none()
        && !admission.origin.is_a_rerun()
    {
        return Err(refuse("only a pull request or a push can give a job a `workflow`"));
    }
    if !bound(workspace, config).is_some_and(|it| it.pulls.allow_custom_workflows) {
        return Err(refuse("the root's workflow has custom `run` or `env` steps").hint(
            "an admin allows them with `pulls.allow_custom_workflows` in the server's config",
        ));
    }
    Ok(())
}

/// The server's config, not the request, decides where a bound workspace runs. A one-shot command
/// has only its own pool.
fn choose_pool<'a>(
    AdmissionRequest { request, authority, .. }: &AdmissionRequest<'_>,
    workspace: &Workspace,
    config: &'a Config,
) -> Result<(&'a Pool, Tags), Problem> {
    let (repository, is_a_server) = (bound(workspace, config), is_a_server(config));
    if let Some(name) = &request.pool {
        authority.principal().require(Role::Admin, "choose a pool")?;
        let pool = config.pool(name).filter(|it| it.is_open_to(&workspace.team));
        let refusal = |message: String| Problem::new(ProblemCode::Forbidden, message);
        let pool =
            pool.ok_or_else(|| refusal(format!("team `{}` has no pool `{name}`", workspace.team)))?;
        if pool.reserved || repository.is_some() {
            return Err(refusal(
                "a request cannot choose a reserved pool, or the pool of a bound workspace".into(),
            ));
        }
        return Ok((pool, Tags::new()));
    }
    // The caller cannot omit a template's tags, so ignore them where tags choose no pool.
    let is_moot = workspace.template.is_some() && (repository.is_some() || !is_a_server);
    let tags = if is_moot { Tags::new() } else { request.tags.clone() };
    let Some(repository) = repository.filter(|_| is_a_server) else {
        return Ok((route(&config.pools, &workspace.team, &tags)?, tags));
    };
    if tags.iter().any(|(key, value)| repository.tags.get(key) != Some(value)) {
        let message = format!("workspace `{}` takes its tags from its repository", workspace.name);
        return Err(Problem::new(ProblemCode::Forbidden, message).hint("leave out --tag"));
    }
    let roles = workspace.binding.as_ref().and_then(|root| config.role_binding(root));
    Ok((route_bound(config, repository, roles)?, repository.tags.clone()))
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
    if !options.targets.is_empty() && !options.excludes.is_empty() {
        return Err(Problem::invalid("a plan takes targets or exclusions, not both"));
    }
    if options.generate_config && request.operation != Operation::Plan {
        return Err(Problem::invalid("only a plan can generate configuration"));
    }
    let mut addresses = options.targets.iter().chain(&options.excludes).chain(&options.replace);
    if let Some(address) = addresses.find(|a| a.is_empty() || a.contains(char::is_control)) {
        return Err(Problem::invalid(format!("{address:?} is not a resource address")));
    }
    Ok(options)
}

fn reviewed_spec<'a>(
    admission: &AdmissionRequest<'_>,
    plan: &Job,
    workspace: &Workspace,
    config: &'a Config,
) -> Result<(JobSpec, &'a Pool), Problem> {
    let request = admission.request;
    if matches!(request.operation, Operation::Plan | Operation::Test | Operation::Show) {
        return Err(Problem::invalid("a saved plan can be applied, but not planned again"));
    }
    if request.options != PlanOptions::default()
        || !request.tags.is_empty()
        || request.pool.is_some()
        || !request.shape.is_usual()
        || !request.inputs.backend_config.is_empty()
    {
        return Err(Problem::invalid(
            "the options, tags, shape and backend settings of a saved plan cannot be changed",
        ));
    }
    if plan.spec.kind.operation() != Operation::Plan {
        return Err(Problem::invalid(format!("{} is not a plan job", plan.id)));
    }
    if plan.spec.kind != JobKind::Plan || !plan.saves_plan() {
        return Err(Problem::invalid(format!(
            "{} is a preview or a dry run, and saved no plan",
            plan.id
        )));
    }
    if plan.status() != JobStatus::Succeeded {
        let status = plan.status().as_str();
        return Err(Problem::conflict(format!("{} has no plan to apply: it is {status}", plan.id)));
    }
    // An edit uses only the plan's files and settings, so the plan may already be applied.
    if request.operation.applies_a_plan() {
        check_fresh(plan, workspace)?;
    }
    if !workspace.settings.cloud
        && workspace.cli_workspace.as_ref() != Some(&plan.spec.cli_workspace)
    {
        let message = format!("the plan of {} is stale: it is for another CLI workspace", plan.id);
        return Err(Problem::new(ProblemCode::Stale, message).hint("plan again"));
    }
    // Recovering from a pull request's apply needs a state edit in that apply's merged files.
    let may_merge = admission.authority.trigger().is_some() || plan.applied_by.is_some();
    check_may_apply(workspace, &plan.spec.source, may_merge, config)?;
    // A plan's roles and pool come from the binding that it was planned with.
    let moved = is_a_server(config) && !plan.pool.is_private() && is_misplaced(plan, config);
    if plan.spec.binding != workspace.binding || moved {
        let message =
            format!("the plan of {} is stale: its workspace has another root or pool now", plan.id);
        return Err(Problem::new(ProblemCode::Stale, message).hint("plan again"));
    }

    // The private pools of all one-shot commands count as the same pool.
    let same =
        |pool: &&Pool| pool.name == plan.pool || pool.name.is_private() && plan.pool.is_private();
    let pool = config.pools.iter().find(same).ok_or_else(|| {
        let made = match plan.pool.is_private() {
            true => "by a command without a server".to_owned(),
            false => format!("on the server's pool `{}`", plan.pool),
        };
        Problem::conflict(format!("{} was made {made}, and must be applied there", plan.id))
            .hint("check TFLEET_URL, or plan again")
    })?;
    let kind = match (admission.kind, plan.spec.options.mode) {
        (edit @ JobKind::EditState { .. }, _) => edit.clone(),
        (_, PlanMode::Destroy) => JobKind::Destroy,
        _ => JobKind::Apply,
    };

    let spec = JobSpec {
        kind,
        inputs_of: plan.inputs_holder().filter(|_| plan.lends_inputs()).cloned(),
        source: Source::Plan { job: plan.id.clone() },
        priority: request.priority,
        // Drop `spot = true`: a plan can be rerun if its machine is reclaimed, but an apply cannot.
        shape: JobShape {
            spot: plan.spec.shape.spot.filter(|spot| !spot),
            ..plan.spec.shape.clone()
        },
        ..plan.spec.clone()
    };
    Ok((spec, pool))
}

/// Refuses a plan that was applied or discarded, or whose workspace has changed since.
pub(crate) fn check_fresh(plan: &Job, workspace: &Workspace) -> Result<(), Problem> {
    let cause = match &plan.applied_by {
        Some(job) => format!("it was already applied by {job}"),
        None if plan.cancel.is_some() => "it was discarded".to_owned(),
        None if plan.generation == Some(workspace.generation) => return Ok(()),
        None => format!("workspace `{}` has changed since it was made", workspace.name),
    };
    Err(Problem::new(ProblemCode::Stale, format!("the plan of {} is stale: {cause}", plan.id))
        .hint("plan again, and review the new plan"))
}
