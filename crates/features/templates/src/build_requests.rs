//! From a request to create, start, stop, update or delete a workspace to its [`BuildDraft`].

use tfleet_api_types::{Action, BuildRequest, BuildResponse, NextScheduled};
use tfleet_control::Bypass;
use tfleet_control::feature::Stored;
use tfleet_control::{Control, ExtraWrites, Result};
use tfleet_parameters::Choices;
use tfleet_types::{
    ADDRESS_LIST_BYTES, Blueprint, Job, Preset, Principal, Problem, Role, Schedule, TemplateRun,
    Transition, Values, WorkspaceName, WorkspaceRef, derived_uuid, limits, shorten,
};

use crate::approval::gone_on_stop;
use crate::catalog::template_of;
use crate::draft::{BuildDraft, Submitted, earlier_job};
use crate::lifecycle::{Condition, Lifecycle};
use crate::settle::{build_of, settled_lifecycle};
use crate::template::{Template, TemplateRef, Version};
use crate::username::username_of;
use crate::workspaces::no_such_lifecycle;
use crate::{catalog, prebuilds};

/// Everything is checked before a job is recorded. Builds of one workspace run in their order.
pub async fn request_build(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
    request: &BuildRequest,
    idempotency_key: Option<&str>,
) -> Result<BuildResponse> {
    principal.require(Role::Developer, "have workspaces")?;
    check_fields(request)?;
    let at = WorkspaceRef { team: principal.team.clone(), name: name.clone() };
    let order = BuildRequestHandler { control, principal, request, idempotency_key };
    // A build with nothing to run has no job that could remember its key.
    let what = format!("{} {name}", request.action.as_str());
    if let Some(key) = idempotency_key
        && control.storage().is_repeat(principal, &what, key).await?
    {
        return Ok(BuildResponse { build: None, job: None });
    }
    let once = || async {
        // Read the workspace first: if it shows a duplicate's build, the key lookup finds that job.
        let before = settled_lifecycle(control, &at).await?;
        match earlier_job(control, &at.team, idempotency_key).await? {
            Some(job) => repeated(control, &at, job).await,
            None => order.place(&at, before.as_ref(), &|_, _| Ok(())).await,
        }
    };
    let Submitted { build, job } = control.db().retrying(once).await?;
    let job = match (job, idempotency_key) {
        (Some(job), _) => Some(control.jobs().summary(job).await?),
        (None, Some(key)) => {
            control.storage().remember_request(principal, &what, key).await.map(|()| None)?
        }
        (None, None) => None,
    };
    Ok(BuildResponse { build, job })
}

/// Like [`request_build`], but commits `extra_writes` in the same transaction. It does not retry if
/// it loses a race.
pub async fn request_build_with(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
    request: &BuildRequest,
    extra_writes: ExtraWrites<'_>,
) -> Result<()> {
    check_fields(request)?;
    let at = WorkspaceRef { team: principal.team.clone(), name: name.clone() };
    let before = settled_lifecycle(control, &at).await?;
    let order = BuildRequestHandler { control, principal, request, idempotency_key: None };
    order.place(&at, before.as_ref(), extra_writes).await.map(drop)
}

fn check_fields(request: &BuildRequest) -> Result<(), Problem> {
    use Action::{Create, Delete, Orphan, Start, Stop, Update};
    // Twice the limit, since JSON adds quotes and escapes to the addresses that a plan lists.
    limits::check_json("`may_destroy`", &request.may_destroy, 2 * ADDRESS_LIST_BYTES)?;
    let fields: [(&str, bool, &[Action]); 8] = [
        ("template", request.template.is_some(), &[Create]),
        ("owner", request.owner.is_some(), &[Create]),
        ("schedule", request.schedule.is_some(), &[Create]),
        ("version", request.version.is_some(), &[Create, Update]),
        ("preset", request.preset.is_some(), &[Create, Update]),
        ("parameters", !request.parameters.is_empty(), &[Create, Start, Update]),
        ("if_match", request.if_match.is_some(), &[Start, Stop, Update, Delete, Orphan]),
        ("dry_run", request.dry_run, &[Create, Start, Stop, Update, Delete]),
    ];
    match fields.iter().find(|(_, is_set, actions)| *is_set && !actions.contains(&request.action)) {
        Some((field, ..)) => Err(Problem::invalid(format!(
            "the action `{}` takes no `{field}`",
            request.action.as_str()
        ))),
        None => Ok(()),
    }
}

async fn repeated(control: &Control, at: &WorkspaceRef, job: Job) -> Result<Submitted> {
    let is_ours =
        |run: &&TemplateRun| run.subject.as_ref().is_some_and(|it| it.name == at.name.as_str());
    let Some(run) = job.spec.kind.template().filter(is_ours) else {
        return Err(Problem::conflict(format!(
            "the idempotency key belongs to another request: {}",
            job.id
        ))
        .into());
    };
    let build = match run.build {
        Some(number) => Some(build_of(control, at, number).await?.record.about),
        None => None,
    };
    Ok(Submitted { build, job: Some(job) })
}

pub(crate) struct BuildRequestHandler<'a> {
    pub(crate) control: &'a Control,
    pub(crate) principal: &'a Principal,
    pub(crate) request: &'a BuildRequest,
    pub(crate) idempotency_key: Option<&'a str>,
}

impl<'a> BuildRequestHandler<'a> {
    async fn place(
        &self,
        at: &WorkspaceRef,
        before: Option<&'a Stored<Lifecycle>>,
        extra_writes: ExtraWrites<'_>,
    ) -> Result<Submitted> {
        let Self { control, request, .. } = *self;
        let mut draft = match (request.action, before) {
            (Action::Create, _) if at.name.has_template_prefix() => {
                return Err(Problem::invalid(
                    "names that start with `template.` or `prebuilt.` are tfleet's own",
                )
                .into());
            }
            (Action::Create, _) => self.creation(at, before).await?,
            (_, Some(before)) if !before.is_deleted() => {
                self.change(before, before.record.clone()).await?
            }
            (Action::Delete | Action::Orphan, Some(before)) if !request.dry_run => {
                let last = build_of(control, at, before.builds).await?.record.about;
                return Ok(Submitted { build: Some(last), job: None });
            }
            _ => return Err(no_such_lifecycle(&at.name).into()),
        };
        if request.dry_run {
            return draft.start_dry_run(control).await;
        }
        if request.action == Action::Create {
            prebuilds::claim_for(control, &mut draft).await?;
        }
        let placed = draft.place_with(control, extra_writes).await?;
        if draft.claimed.is_some() || draft.lifecycle.prebuilt {
            // If this fails, the template's periodic pass refills the prebuilt workspaces.
            let _ = prebuilds::mark_due(control.db(), &draft.version.template, control.now()).await;
        }
        Ok(placed)
    }

    /// The version that is asked for. Only an admin may try one that was not promoted.
    async fn chosen_version(&self, template: &Template, current: Option<u32>) -> Result<Version> {
        let number = self.request.version.map_or_else(|| template.active_version(), Ok)?;
        let version = catalog::version(self.control, &template.at, number).await?.record;
        if current != Some(number) && template.active != Some(number) {
            self.principal.require(Role::Admin, "choose a version that is not the active one")?;
            version.check_not_archived()?;
        }
        Ok(version)
    }

    fn preset<'b>(&self, blueprint: &'b Blueprint) -> Result<Option<&'b Preset>, Problem> {
        let mut presets = blueprint.presets.iter();
        let name = match self.request.preset.as_deref() {
            None if self.request.action == Action::Create => {
                return Ok(presets.find(|it| it.default));
            }
            None | Some("") => return Ok(None),
            Some(name) => name,
        };
        presets.find(|preset| preset.name == name).map(Some).ok_or_else(|| {
            let known: Vec<_> =
                blueprint.presets.iter().map(|it| format!("`{}`", it.name)).collect();
            Problem::invalid(format!("the template has no preset `{}`", shorten(name, 100))).hint(
                if known.is_empty() {
                    "it has none".into()
                } else {
                    format!("it has {}", known.join(", "))
                },
            )
        })
    }

    fn owner(&self) -> Result<String, Problem> {
        let owner = self.request.owner.as_ref().map_or(&*self.principal.name, |it| it.as_str());
        if owner != self.principal.name {
            self.principal.require(Role::Admin, "make a workspace for someone else")?;
        }
        Ok(owner.to_owned())
    }

    pub(crate) async fn creation(
        &self,
        at: &WorkspaceRef,
        before: Option<&'a Stored<Lifecycle>>,
    ) -> Result<BuildDraft<'a>> {
        let Self { control, principal, request, idempotency_key } = *self;
        if let Some(taken) = before.filter(|before| !before.is_deleted()) {
            return Err(Problem::conflict(format!(
                "there is a workspace `{}` already, owned by {}",
                at.name, taken.owner
            ))
            .hint("choose another name; `tfleet workspace start` and `update` build one again")
            .into());
        }
        let name = request
            .template
            .as_ref()
            .ok_or_else(|| Problem::invalid("a new workspace needs a `template`"))?;
        let template = catalog::template(control, &template_of(principal, name)).await?;
        if template.archived {
            let message = format!("template `{name}` is archived, and takes no new workspaces");
            return Err(Problem::conflict(message).into());
        }
        crate::check_may_use(control, principal, &template.view()).await?;
        let version = self.chosen_version(&template, None).await?;
        let blueprint = catalog::blueprint(control, &version).await?;
        let (preset, previous) = (self.preset(&blueprint)?, Values::new());
        let choices = Choices {
            given: &request.parameters,
            preset,
            previous: &previous,
            were_applied: false,
        };
        let (values, now) = (choices.resolve(&blueprint)?, control.now());
        let owner = self.owner()?;
        let mut lifecycle = Lifecycle {
            at: at.clone(),
            id: derived_uuid(control.new_job_id().as_str()),
            username: Some(username_of(&owner)),
            owner,
            template: name.clone(),
            preset: preset.map(|preset| preset.name.clone()),
            prebuilt: false,
            created_at: now,
            version: version.number,
            parameters: values.clone(),
            condition: Condition::Empty,
            applied_by: None,
            daily_cost: 0,
            reserved_for: 0,
            builds: before.map_or(0, |before| before.builds),
            pending: Vec::new(),
            look_at: now,
            schedule: Schedule::default(),
            alarms: NextScheduled::default(),
            error: None,
        };
        let schedule = request.schedule.clone().unwrap_or_default().over(&blueprint.schedule);
        schedule.check()?;
        lifecycle.reschedule(&schedule, now);
        Ok(BuildDraft {
            principal,
            action: Action::Create,
            transition: Transition::Start,
            before,
            lifecycle,
            version,
            blueprint,
            values,
            previous,
            may_destroy: None,
            claimed: None,
            idempotency_key,
        })
    }

    /// What a change of version or values may destroy, given how the workspace stands before it.
    async fn may_destroy(
        &self,
        at: &TemplateRef,
        version: u32,
        was: Transition,
    ) -> Result<Vec<String>> {
        let mut allowed = self.request.may_destroy.clone();
        // Every resource of a stopped workspace is persistent.
        if was == Transition::Start {
            let version = catalog::version(self.control, at, version).await?;
            allowed.extend(gone_on_stop(&catalog::blueprint(self.control, &version).await?));
        }
        Ok(allowed)
    }

    /// The version, the values and the transition that the workspace has once its builds are done.
    async fn expected_state(&self, lifecycle: &Lifecycle) -> Result<(u32, Values, Transition)> {
        let (name, Some(last)) = (&lifecycle.at.name, lifecycle.pending.last()) else {
            let is_stopped = lifecycle.condition == Condition::Stopped;
            let transition = if is_stopped { Transition::Stop } else { Transition::Start };
            return Ok((lifecycle.version, lifecycle.parameters.clone(), transition));
        };
        if last.transition == Transition::Destroy || self.request.action == Action::Orphan {
            let (job, action) = (&last.job, last.action.as_str());
            return Err(Problem::conflict(format!("workspace `{name}` is busy with its {action}"))
                .hint(format!("see `tfleet job wait {job}`, or `tfleet job cancel {job}`"))
                .into());
        }
        let build = build_of(self.control, &lifecycle.at, last.number).await?.record.about;
        Ok((build.version, build.parameters, last.transition))
    }

    /// Drafts a build of an existing workspace. `lifecycle` is `before`, plus any other changes to
    /// commit with the build.
    pub(crate) async fn change(
        &self,
        before: &'a Stored<Lifecycle>,
        mut lifecycle: Lifecycle,
    ) -> Result<BuildDraft<'a>> {
        let Self { control, principal, request, idempotency_key } = *self;
        let (action, at) = (request.action, lifecycle.template_ref());
        lifecycle.check_matches(request.if_match.as_deref())?;
        lifecycle.check_may_change(principal)?;
        match action {
            // Orphaning frees the budget while the resources go on costing money.
            Action::Orphan => {
                principal.require(Role::Admin, "leave a workspace's resources behind")?;
                let workspace = control.workspaces().workspace(&lifecycle.at).await?;
                control
                    .check_bypass(principal, &workspace, Bypass::State, "abandon its resources")
                    .await?;
            }
            Action::Start | Action::Stop | Action::Update if lifecycle.prebuilt => {
                return Err(Problem::conflict(
                    "a prebuilt workspace can only be claimed or deleted",
                )
                .into());
            }
            _ => {}
        }
        let (number, previous, was) = self.expected_state(&lifecycle).await?;
        let version = match action {
            Action::Update => {
                self.chosen_version(&*catalog::template(control, &at).await?, Some(number)).await?
            }
            _ => catalog::version(control, &at, number).await?.record,
        };
        let blueprint = catalog::blueprint(control, &version).await?;
        let preset = self.preset(&blueprint)?;
        if request.preset.is_some() {
            lifecycle.preset = preset.map(|preset| preset.name.clone());
        }
        let were_applied = lifecycle.condition != Condition::Empty || !lifecycle.pending.is_empty();
        let choices =
            Choices { given: &request.parameters, preset, previous: &previous, were_applied };
        let (values, transition) = match action {
            Action::Create | Action::Start => (choices.resolve(&blueprint)?, Transition::Start),
            Action::Update => (choices.resolve(&blueprint)?, was),
            Action::Stop => (choices.carry_over(&blueprint), Transition::Stop),
            Action::Delete | Action::Orphan => {
                (choices.carry_over(&blueprint), Transition::Destroy)
            }
        };
        let has_new_values = !request.parameters.is_empty() && values != previous;
        let may_destroy = match action == Action::Update || has_new_values {
            true => Some(self.may_destroy(&at, number, was).await?),
            false => None,
        };
        Ok(BuildDraft {
            principal,
            action,
            may_destroy,
            transition,
            before: Some(before),
            lifecycle,
            version,
            blueprint,
            values,
            previous,
            claimed: None,
            idempotency_key,
        })
    }
}
