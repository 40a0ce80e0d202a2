//! Keeps enough prebuilt workspaces ready, and lets a new workspace claim one.

use std::time::Duration;

use tfleet_api_types::{Action, BuildRequest, NextScheduled};
use tfleet_control::feature::{Db, Stored, Tx};
use tfleet_control::{Control, Error, NewJob, Result};
use tfleet_parameters::Choices;
use tfleet_ports::Query;
use tfleet_types::{
    Digest, JobKind, JobStatus, PrebuildStep, Principal, Replacement, Role, Schedule, Subject,
    Timestamp, Values, WorkspaceRef, shorten,
};

use crate::budgets::update_accounts;
use crate::build_requests::BuildRequestHandler;
use crate::draft::BuildDraft;
use crate::lifecycle::{Condition, Lifecycle};
use crate::records::DUE_TEMPLATES;
use crate::settle::{JobOutcome, job_outcome};
use crate::stock::{DryRun, PrebuildPool};
use crate::template::{Template, TemplateRef};
use crate::{catalog, records};

pub(crate) const OWNER: &str = "prebuilds";
/// A preset's schedule has a resolution of one minute.
const PERIOD: Duration = Duration::from_secs(60);
/// How long one process owns a pass. If two passes overlap, the next deletes the surplus.
const PASS_LEASE: Duration = Duration::from_secs(60);
/// Limits each preset's list of replacements, so that all presets fit in the template's record.
const REPLACEMENTS_BYTES: usize = 600;

/// Ensures that the reporter makes a pass over the template that begins after `now`.
pub(crate) async fn mark_due(db: &Db, at: &TemplateRef, now: Timestamp) -> Result<()> {
    let mark_due = |template: &mut Option<Template>| {
        template.iter_mut().for_each(|template| template.mark_due_by(now));
        Ok(())
    };
    db.edit(at, mark_due).await
}

async fn all_of(db: &Db, template: &TemplateRef) -> Result<Vec<Stored<Lifecycle>>> {
    let entries =
        db.entries::<Lifecycle>(&Query::new(records::prebuilt(template), usize::MAX)).await?;
    let mut all = db.follow(entries).await?;
    all.retain(|prebuilt| !prebuilt.is_deleted());
    Ok(all)
}

/// Lets a creation take over the oldest prebuilt workspace that could be given its values.
pub(crate) async fn claim_for(control: &Control, draft: &mut BuildDraft<'_>) -> Result<()> {
    let Some(preset) = &draft.lifecycle.preset else { return Ok(()) };
    let mut ready = all_of(control.db(), &draft.version.template).await?;
    ready.retain(|prebuilt| {
        let (given, previous) = (&draft.values, &prebuilt.parameters);
        let choices = Choices { given, preset: None, previous, were_applied: true };
        prebuilt.is_ready_to_claim(draft.version.number, preset)
            && choices.resolve(&draft.blueprint).is_ok()
    });
    ready.sort_by_key(|prebuilt| prebuilt.created_at);
    for prebuilt in ready {
        // Skip a workspace that is locked or was interrupted: someone may be repairing its state.
        let workspace = control.workspaces().named(&prebuilt.at).await?.stored;
        if workspace.is_some_and(|it| it.holder.is_none() && it.interrupted.is_none())
            && fits_budget(control.db(), &prebuilt, &draft.lifecycle).await?
        {
            let lifecycle = &mut draft.lifecycle;
            lifecycle.id.clone_from(&prebuilt.id);
            lifecycle.parameters.clone_from(&prebuilt.parameters);
            // `Broken` until the claim is applied: it is running, but not with its owner's values.
            (lifecycle.condition, lifecycle.daily_cost) = (Condition::Broken, prebuilt.daily_cost);
            lifecycle.reschedule(&Schedule::default(), control.now());
            draft.previous.clone_from(&prebuilt.parameters);
            draft.claimed = Some(prebuilt);
            break;
        }
    }
    Ok(())
}

/// Whether the claimant's budget covers the prebuilt workspace. If not, a fresh build with the
/// claimant's own values may still fit.
async fn fits_budget(db: &Db, prebuilt: &Lifecycle, claimant: &Lifecycle) -> Result<bool> {
    let claimed = Lifecycle { daily_cost: prebuilt.daily_cost, ..claimant.clone() };
    match update_accounts(db, (prebuilt, &claimed), true, &mut Tx::default()).await {
        Err(Error::Refused(_)) => Ok(false),
        booked => booked.map(|()| true),
    }
}

pub(crate) async fn process_all_due(control: &Control) -> Result<()> {
    control
        .db()
        .visit_due::<Template, _>(
            DUE_TEMPLATES,
            |at| async move { process_due(control, &at).await },
        )
        .await
}

async fn process_due(control: &Control, at: &TemplateRef) -> Result<()> {
    let (db, now) = (control.db(), control.now());
    let begin = |template: &mut Option<Template>| {
        let due = template.as_mut().filter(|it| it.next_due().is_some_and(|time| time <= now));
        Ok(due
            .map(|it| (it.due, it.busy_until) = (Some(now + PERIOD), Some(now + PASS_LEASE)))
            .is_some())
    };
    if !db.edit(at, begin).await? {
        return Ok(());
    }
    let seen = catalog::template(control, at).await?.record;
    let principal = Principal::new(at.team.clone(), OWNER, Role::Admin);
    let mut reconciler =
        Reconciler { control, principal, stock: seen.stock.clone(), template: &seen };
    let has_any = reconciler.refill().await?;
    let end = |template: &mut Option<Template>| {
        let Some(template) = template else { return Ok(()) };
        if template.active == seen.active {
            template.stock.clone_from(&reconciler.stock);
        }
        let is_idle = !has_any && template.importing.is_empty();
        template.due.take_if(|due| is_idle && *due == now + PERIOD);
        template.busy_until = None;
        Ok(())
    };
    db.edit(at, end).await
}

struct Reconciler<'a> {
    control: &'a Control,
    principal: Principal,
    template: &'a Template,
    stock: PrebuildPool,
}

impl Reconciler<'_> {
    /// Returns false if the template neither has nor wants prebuilt workspaces.
    async fn refill(&mut self) -> Result<bool> {
        let (control, template) = (self.control, self.template);
        let (mut presets, version) = (Vec::new(), template.active.unwrap_or(0));
        if template.active.is_some() && !template.archived {
            let active = catalog::version(control, &template.at, version).await?;
            presets = catalog::blueprint(control, &active).await?.presets;
        }
        self.read_dry_run().await?;
        let stored = all_of(control.db(), &template.at).await?;
        let prebuilt: Vec<_> = stored.iter().map(|it| it.record.clone()).collect();
        let moves = self.stock.plan((version, &presets), &prebuilt, control.now());

        for doomed in
            stored.iter().filter(|it| moves.delete.iter().any(|doomed| doomed.at == it.at))
        {
            match self.delete(doomed).await {
                Ok(()) => {}
                Err(Error::Refused(problem)) => {
                    tracing::warn!(workspace = %doomed.at.name, %problem, "not deleted")
                }
                Err(Error::Raced) => continue,
                Err(error) => return Err(error),
            }
            self.stock.note_deletion(doomed, control.now());
        }
        for preset in moves.make {
            let outcome = self.make(preset, version).await;
            if !self.note(outcome)? {
                break;
            }
        }
        if let Some(ready) =
            stored.iter().find(|it| moves.start_dry_run.is_some_and(|one| one.at == it.at))
        {
            let outcome = self.start_dry_run(ready).await;
            self.note(outcome)?;
        }
        Ok(!prebuilt.is_empty() || !self.stock.counts.is_empty())
    }

    /// Returns whether the request succeeded. After a lost race, the winner has marked the template
    /// as due.
    fn note(&mut self, outcome: Result<()>) -> Result<bool> {
        match outcome {
            Ok(()) => return Ok(true),
            Err(Error::Raced) => {}
            Err(Error::Refused(problem)) => {
                tracing::warn!(template = %self.template.at.name, %problem, "prebuilds are paused");
                self.stock.fail(&problem.message, self.control.now());
            }
            Err(error) => return Err(error),
        }
        Ok(false)
    }

    fn order<'a>(&'a self, request: &'a BuildRequest) -> BuildRequestHandler<'a> {
        BuildRequestHandler {
            control: self.control,
            principal: &self.principal,
            request,
            idempotency_key: None,
        }
    }

    async fn delete(&self, prebuilt: &Stored<Lifecycle>) -> Result<()> {
        let request = BuildRequest::new(Action::Delete);
        let draft = self.order(&request).change(prebuilt, prebuilt.record.clone()).await?;
        draft.place(self.control).await.map(drop)
    }

    async fn make(&mut self, preset: &str, version: u32) -> Result<()> {
        let TemplateRef { team, name } = &self.template.at;
        let request = BuildRequest {
            template: Some(name.clone()),
            version: Some(version),
            preset: Some(preset.to_owned()),
            ..BuildRequest::new(Action::Create)
        };
        let name = name.prebuilt_workspace(&Digest::of(self.control.new_job_id().as_str()));
        let mut draft =
            self.order(&request).creation(&WorkspaceRef { team: team.clone(), name }, None).await?;
        let lifecycle = &mut draft.lifecycle;
        (lifecycle.prebuilt, lifecycle.schedule, lifecycle.alarms) =
            (true, Schedule::default(), NextScheduled::default());
        draft.place(self.control).await?;
        self.stock
            .counts
            .iter_mut()
            .filter(|it| it.preset == preset)
            .for_each(|it| it.building += 1);
        Ok(())
    }

    /// Plans a claim by a made-up owner, to learn what a real one would replace.
    async fn start_dry_run(&mut self, prebuilt: &Stored<Lifecycle>) -> Result<()> {
        let request = BuildRequest::new(Action::Start);
        let unclaimed = Lifecycle { prebuilt: false, ..prebuilt.record.clone() };
        let mut draft = self.order(&request).change(prebuilt, unclaimed).await?;
        draft.lifecycle.prebuilt = true;
        draft.values = Values::clone(&prebuilt.parameters);
        let workspace = prebuilt.at.name.clone();
        let mut run = draft.run();
        run.prebuild = Some(PrebuildStep::Claim);
        run.subject = Some(Subject {
            id: prebuilt.id.clone(),
            name: "claimed".into(),
            owner: "claimant".into(),
            username: None,
        });
        // A plan must not bring back a workspace that was claimed meanwhile.
        let mut tx = Tx::default();
        tx.require(prebuilt)?;
        let job =
            draft.new_job(self.control, JobKind::PlanTemplate(run.into()), workspace.clone())?;
        let job = self.control.jobs().submit(NewJob { extra_writes: Some(tx), ..job }).await?.id;
        let preset = prebuilt.preset.clone().unwrap_or_default();
        self.stock.dry_run = Some(DryRun { preset, workspace, job });
        Ok(())
    }

    async fn read_dry_run(&mut self) -> Result<()> {
        let (control, team) = (self.control, &self.template.at.team);
        let Some(DryRun { preset, workspace, job }) = self.stock.dry_run.clone() else {
            return Ok(());
        };
        let job_outcome = job_outcome(control, team, &job).await?;
        self.stock.dry_run.take_if(|_| !matches!(job_outcome, JobOutcome::Open));
        let JobOutcome::Ended(job) = job_outcome else { return Ok(()) };
        // A claimed workspace has no state left, so the dry run would show no replacements.
        let prebuilt = control
            .db()
            .get::<Lifecycle>(&WorkspaceRef { team: team.clone(), name: workspace })
            .await?;
        if prebuilt.is_none_or(|it| !it.is_ready_to_claim(it.record.version, &preset)) {
            return Ok(());
        }
        let found = match job.status() {
            JobStatus::Succeeded => describe(&control.jobs().results(&job).await?.replacements),
            status => vec![format!("not known: {} {}", job.id, status.as_str())],
        };
        if !found.is_empty() {
            tracing::warn!(template = %self.template.at.name, preset, ?found, "a claim replaces resources");
        }
        let count = self.stock.counts.iter_mut().find(|count| count.preset == preset);
        count.into_iter().for_each(|count| count.claim_replaces = Some(found.clone()));
        Ok(())
    }
}

fn describe(replacements: &[Replacement]) -> Vec<String> {
    let is_coders =
        |it: &&Replacement| it.address.starts_with("coder_") || it.address.contains(".coder_");
    let mut all = replacements.iter().filter(|it| !is_coders(it)).peekable();
    let (mut lines, mut bytes) = (Vec::new(), 0);
    while let Some(Replacement { address, paths, .. }) = all.next_if(|_| bytes < REPLACEMENTS_BYTES)
    {
        let line = if paths.is_empty() {
            address.clone()
        } else {
            format!("{address} ({})", paths.join(", "))
        };
        let line = shorten(&line, 200);
        bytes += line.len();
        lines.push(line);
    }
    let more = all.count();
    lines.extend(
        (more > 0).then(|| format!("and {more} more; see the claim's plan in `tfleet job list`")),
    );
    lines
}
