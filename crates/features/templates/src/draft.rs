//! A build that has been decided on, and the one commit that records it with its job.

use tfleet_api_types::{Action, BuildView, JobRequest};
use tfleet_control::feature::{Stored, Tx};
use tfleet_control::{Control, ExtraWrites, Idempotency, NewJob, Result};
use tfleet_decisions::Authority;
use tfleet_parameters::{add_tags, given_values, scope_of};
use tfleet_types::{
    Blueprint, Job, JobKind, JobStatus, PlanMode, PrebuildStep, Principal, Priority, TeamName,
    TemplateRun, Transition, Values, WorkspaceName, limits,
};

use crate::budgets::update_accounts;
use crate::lifecycle::{Build, Condition, Lifecycle, Pending, RECHECK_AFTER};
use crate::template::Version;

pub(crate) struct BuildDraft<'a> {
    pub(crate) principal: &'a Principal,
    pub(crate) action: Action,
    pub(crate) transition: Transition,
    /// The record that `lifecycle` takes the place of.
    pub(crate) before: Option<&'a Stored<Lifecycle>>,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) version: Version,
    pub(crate) blueprint: Blueprint,
    pub(crate) values: Values,
    pub(crate) previous: Values,
    /// See [`Build::may_destroy`].
    pub(crate) may_destroy: Option<Vec<String>>,
    /// The prebuilt workspace that this build claims.
    pub(crate) claimed: Option<Stored<Lifecycle>>,
    pub(crate) idempotency_key: Option<&'a str>,
}

/// Keeps the idempotency keys of pushes and builds apart from those of other jobs.
pub(crate) const KEY_SENDER: &str = "template";

/// The job of an earlier push or build with this key.
pub(crate) async fn earlier_job(
    control: &Control,
    team: &TeamName,
    key: Option<&str>,
) -> Result<Option<Job>> {
    let Some(key) = key else { return Ok(None) };
    control.jobs().job_with_key(team, &Idempotency::key(KEY_SENDER, key)?).await
}

/// The build and the job that a request created.
pub(crate) struct Submitted {
    pub(crate) build: Option<BuildView>,
    pub(crate) job: Option<Job>,
}

impl BuildDraft<'_> {
    /// `kind` is `BuildTemplate`, or `PlanTemplate` for a dry run.
    pub(crate) fn new_job(
        &self,
        control: &Control,
        kind: JobKind,
        workspace: WorkspaceName,
    ) -> Result<NewJob<'_>> {
        let Self { version, blueprint, lifecycle, .. } = self;
        let mut request = JobRequest::new(kind.operation(), version.ready()?.1.clone());
        request.workspace = Some(workspace);
        request.options.engine = blueprint.engine;
        request.wait_for_approval = true;
        if self.transition == Transition::Destroy {
            request.options.mode = PlanMode::Destroy;
        }
        if lifecycle.prebuilt {
            request.priority = Priority::Low;
        }
        request.tags.clone_from(&version.tags);
        add_tags(&mut request.tags, &blueprint.tags, &scope_of(blueprint, &self.values))?;
        let job = NewJob::new(control.new_job_id(), Authority::User(self.principal), kind, request);
        Ok(job.with_key(KEY_SENDER, self.idempotency_key)?)
    }

    pub(crate) fn run(&self) -> TemplateRun {
        let Self { version, blueprint, lifecycle, .. } = self;
        TemplateRun {
            template: lifecycle.template.clone(),
            version: version.number,
            transition: self.transition,
            subject: Some(lifecycle.subject()),
            build: None,
            prebuild: match self.claimed {
                Some(_) => Some(PrebuildStep::Claim),
                None => lifecycle.prebuilt.then_some(PrebuildStep::Spare),
            },
            values: given_values(&blueprint.parameters, &self.values, &self.previous),
            pins: blueprint.pins.clone(),
            inherited: Vec::new(),
            sensitive: version.sensitive.clone(),
            binding: version.binding.clone(),
        }
    }

    /// Starts a plan only. A workspace that does not exist yet is planned in the template's own
    /// workspace.
    pub(crate) async fn start_dry_run(&self, control: &Control) -> Result<Submitted> {
        let workspace = match self.action {
            Action::Create => self.lifecycle.template.workspace(),
            _ => self.lifecycle.at.name.clone(),
        };
        let job = self.new_job(control, JobKind::PlanTemplate(self.run().into()), workspace)?;
        // A plan must not bring back a workspace that was deleted meanwhile.
        let mut tx = Tx::default();
        self.before.map(|before| tx.require(before)).transpose()?;
        Ok(Submitted {
            build: None,
            job: Some(control.jobs().submit(NewJob { extra_writes: Some(tx), ..job }).await?),
        })
    }

    async fn has_nothing_to_run(&self, control: &Control) -> Result<bool> {
        let Lifecycle { at, condition, pending, .. } = &self.lifecycle;
        Ok(match self.action {
            Action::Orphan => true,
            Action::Stop | Action::Delete
                if *condition == Condition::Empty && pending.is_empty() =>
            {
                // Someone may have pushed a state there.
                control.workspaces().named(at).await?.workspace.state.is_none()
            }
            _ => false,
        })
    }

    pub(crate) async fn place(&self, control: &Control) -> Result<Submitted> {
        self.place_with(control, &|_, _| Ok(())).await
    }

    pub(crate) async fn place_with(
        &self,
        control: &Control,
        extra_writes: ExtraWrites<'_>,
    ) -> Result<Submitted> {
        let (db, now, mut tx) = (control.db(), control.now(), Tx::default());
        let mut after = self.lifecycle.clone();
        after.builds += 1;
        let mut about = BuildView {
            number: after.builds,
            action: self.action,
            transition: self.transition,
            template: after.template.clone(),
            version: self.version.number,
            parameters: self.values.clone(),
            actor: self.principal.name.clone(),
            claimed: self.claimed.as_ref().map(|prebuilt| prebuilt.at.name.clone()),
            job: None,
            created_at: now,
            status: None,
            finished_at: None,
            daily_cost: None,
            error: None,
        };
        let mut new_job = None;
        if self.has_nothing_to_run(control).await? {
            (about.status, about.finished_at) = (Some(JobStatus::Succeeded), Some(now));
            if self.transition == Transition::Destroy {
                after.delete();
                control.workspaces().delete_workspace(&after.at, &mut tx).await?;
                update_accounts(db, (&self.lifecycle, &after), false, &mut tx).await?;
            }
        } else {
            limits::check_count(
                "unfinished builds",
                after.pending.len() + 1,
                limits::PENDING_BUILDS,
            )?;
            let run = TemplateRun { build: Some(about.number), ..self.run() };
            let kind = JobKind::BuildTemplate(run.into());
            let job = new_job.insert(self.new_job(control, kind, after.at.name.clone())?);
            job.inherit_state_from.clone_from(&about.claimed);
            about.job = Some(job.id.clone());
            if after.pending.is_empty() {
                after.look_at = now + RECHECK_AFTER;
            }
            let (action, transition) = (self.action, self.transition);
            let is_exempt = action == Action::Stop
                && after.pending.is_empty()
                && after.condition != Condition::Empty;
            after.pending.push(Pending {
                number: about.number,
                job: job.id.clone(),
                action,
                transition,
                is_exempt,
            });
        }
        if let Some(prebuilt) = &self.claimed {
            // From this commit on the resources belong to the claimant, even if the job fails.
            update_accounts(db, (prebuilt, &after), true, &mut tx).await?;
            let mut gone = prebuilt.record.clone();
            gone.delete();
            tx.change(Some(prebuilt), Some(&gone))?;
        }
        tx.change(self.before, Some(&after))?;
        let may_destroy = self.may_destroy.clone();
        tx.create(&Build { workspace: after.at, about: about.clone(), may_destroy })?;
        extra_writes(about.job.as_ref(), &mut tx)?;
        let job = match new_job {
            Some(job) => {
                Some(control.jobs().submit(NewJob { extra_writes: Some(tx), ..job }).await?)
            }
            None => db.commit(tx).await.map(|()| None)?,
        };
        Ok(Submitted { build: Some(about), job })
    }
}
