//! Handles the end of a drift check: records its finding, notifies, and may start a correction.

use tfleet_api_types::{Action, BuildRequest, JobRequest};
use tfleet_control::feature::{Stored, Tx};
use tfleet_control::{Control, Error, NewJob, Result};
use tfleet_notifications::{Message, post};
use tfleet_types::{
    Applied, Digest, Job, JobId, JobRef, JobStatus, Operation, Origin, PlanSummary, Priority,
    Problem, Source, Workspace, WorkspaceKey, limits, shorten,
};

use crate::watch::{ACTOR, DriftWatch, Finding, Running};

pub(crate) const WOULD_DESTROY: &str = "correcting it would destroy or forget something";

pub(crate) fn loses_something(plan: &PlanSummary) -> bool {
    plan.changes.destroy > 0 || plan.forgets > 0
}

pub(crate) fn problem_text(Problem { message, hint, .. }: &Problem) -> String {
    let hint = hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    shorten(&format!("{message}{hint}"), 1000)
}

pub(crate) async fn job_of(
    control: &Control,
    at: &WorkspaceKey,
    id: &JobId,
) -> Result<Option<Job>> {
    control.db().job(&JobRef { team: at.team.clone(), id: id.clone() }).await
}

/// Loads the watch, first settling its check if that has ended.
pub(crate) async fn settled_watch(
    control: &Control,
    at: &WorkspaceKey,
) -> Result<Option<Stored<DriftWatch>>> {
    let once = || async {
        let Some(watch) = control.db().get::<DriftWatch>(at).await? else { return Ok(None) };
        let Some(running) = &watch.running else { return Ok(Some(watch)) };
        match job_of(control, at, &running.job).await? {
            Some(check) if !check.status().is_final() => return Ok(Some(watch)),
            Some(check) => settle(control, &watch, running, &check).await?,
            None => discard_check(control, &watch).await?,
        }
        control.db().get(at).await
    };
    control.db().retrying(once).await
}

async fn discard_check(control: &Control, before: &Stored<DriftWatch>) -> Result<()> {
    control
        .db()
        .change(Some(before), Some(&DriftWatch { running: None, ..before.record.clone() }))
        .await
}

async fn settle(
    control: &Control,
    before: &Stored<DriftWatch>,
    running: &Running,
    check: &Job,
) -> Result<()> {
    let workspace = control.workspaces().workspace_by_key(&before.at).await?;
    // After a newer apply, the check may have planned an old root against the new state. Applying
    // that plan would roll the workspace back.
    let applied = workspace.applied.as_ref().filter(|applied| applied.job == running.apply);
    let Some(applied) = applied.filter(|_| check.cancel.is_none()) else {
        control.jobs().withdraw_job(&check.reference(), ACTOR).await?;
        return discard_check(control, before).await;
    };
    let finding = finding_of(control, check, running).await?;
    let settlement = Settlement { control, before, check };
    let settings = before.settings(control.config(), &workspace);
    if !finding.has_drift() || !settings.correct {
        return settlement.commit(finding).await;
    }
    let reason = match why_not_correct(control, check, &workspace, applied).await? {
        Some(reason) => reason.to_owned(),
        None => match settlement.correct(&finding).await {
            Err(Error::Refused(problem)) => problem_text(&problem),
            other => return other,
        },
    };
    settlement.commit(Finding { reason: Some(reason), ..finding }).await
}

async fn finding_of(control: &Control, check: &Job, running: &Running) -> Result<Finding> {
    let at = check.ending().map_or(control.now(), |ending| ending.at);
    let finding = Finding::empty(Some(check.id.clone()), running.apply.clone(), at);
    if check.status() != JobStatus::Succeeded {
        let reason = check.ending().and_then(|ending| ending.error.as_ref()).map(problem_text);
        return Ok(Finding { failed: true, reason, ..finding });
    }
    let mut resources = control.jobs().results(check).await?.planned;
    // Coder's own resources hold nothing, and differ in most plans.
    resources.retain(|resource| !resource.kind.starts_with("coder_"));
    let resource_count = resources.len().try_into().unwrap_or(u32::MAX);
    resources.truncate(limits::DRIFTED_RESOURCES);
    for resource in &mut resources {
        (resource.address, resource.kind) =
            (shorten(&resource.address, 300), shorten(&resource.kind, 100));
    }
    // An output that is unknown in every plan, such as a timestamp, is no drift.
    let outputs =
        check.progress.plan.iter().filter(|it| !it.unknown_outputs.is_all()).flat_map(|plan| {
            plan.changed_outputs
                .iter()
                .filter(|name| !plan.unknown_outputs.iter().any(|it| it == *name))
        });
    Ok(Finding { resources, resource_count, outputs: outputs.cloned().collect(), ..finding })
}

/// The reason that the drift must not be corrected automatically, if there is one.
async fn why_not_correct(
    control: &Control,
    check: &Job,
    workspace: &Workspace,
    applied: &Applied,
) -> Result<Option<&'static str>> {
    let last = job_of(control, &workspace.key(), &applied.job).await?;
    let is_sound = |job: Job| {
        job.status() == JobStatus::Succeeded
            || job.status() == JobStatus::Failed && job.actor == ACTOR
    };
    Ok(if check.progress.plan.as_ref().is_none_or(loses_something) {
        Some(WOULD_DESTROY)
    } else if applied.edited_since {
        Some("its state has been edited since its last apply")
    } else if !last.is_some_and(is_sound) {
        Some("its last apply did not succeed")
    } else if control.needs_approval(workspace).await? {
        Some("it is declared with manual approval")
    } else if workspace.holder.is_some() {
        Some("another change is under way")
    } else {
        None
    })
}

struct Settlement<'a> {
    control: &'a Control,
    before: &'a Stored<DriftWatch>,
    check: &'a Job,
}

impl Settlement<'_> {
    async fn correct(&self, finding: &Finding) -> Result<()> {
        let Self { control, before, check } = *self;
        let principal = &before.principal();
        let extra_writes = &|job: Option<&JobId>, tx: &mut Tx| {
            self.write(Finding { correction: job.cloned(), ..finding.clone() }, tx)
        };
        if let Some(run) = check.spec.kind.template() {
            let request =
                BuildRequest { version: Some(run.version), ..BuildRequest::new(Action::Update) };
            return tfleet_templates::request_build_with(
                control,
                principal,
                &check.workspace,
                &request,
                extra_writes,
            )
            .await;
        }
        let mut request = JobRequest::new(Operation::Apply, Source::Plan { job: check.id.clone() });
        (request.priority, request.wait_for_approval) = (Priority::Low, true);
        let workspace = control.workspaces().workspace_by_key(&before.at).await?;
        let meets_requirements = !before.settings(control.config(), &workspace).follow;
        let job = NewJob::of_user(control.new_job_id(), principal, request)?;
        control
            .jobs()
            .submit(
                NewJob { origin: Origin::Drift, meets_requirements, ..job }
                    .with_writes(extra_writes)?,
            )
            .await
            .map(drop)
    }

    async fn commit(&self, finding: Finding) -> Result<()> {
        let mut tx = Tx::default();
        self.write(finding, &mut tx)?;
        self.control.db().commit(tx).await
    }

    fn write(&self, finding: Finding, tx: &mut Tx) -> Result<()> {
        let Self { before, check, .. } = *self;
        let drift =
            serde_json::to_vec(&(&finding.apply, &finding.resources, finding.resource_count))?;
        let told = match finding.failed {
            true => before.told.clone(),
            false => finding.has_drift().then(|| Digest::of(drift)),
        };
        if told.is_some() && told != before.told {
            self.notify(check, &finding, tx)?;
        }
        let after =
            DriftWatch { running: None, finding: Some(finding), told, ..before.record.clone() };
        tx.change(Some(before), Some(&after))
    }

    fn notify(&self, check: &Job, finding: &Finding, tx: &mut Tx) -> Result<()> {
        let config = self.control.config();
        let sequel = match (&finding.correction, &finding.reason) {
            (Some(job), _) => format!("{job} is to correct it."),
            (None, Some(reason)) => format!("It was not corrected: {reason}."),
            (None, None) => "Correction is off.".to_owned(),
        };
        let sequel = match finding.resource_count {
            0 => format!("The {} would change. {sequel}", finding.outputs),
            _ => sequel,
        };
        post(config, check, &Message::drift(check, finding.at, &finding.resources, &sequel), tx)?;
        if finding.reason.is_some() && check.holds_unspent_plan() && !check.review.lacks_approval {
            post(config, check, &Message::approval(check, finding.at), tx)?;
        }
        Ok(())
    }
}
