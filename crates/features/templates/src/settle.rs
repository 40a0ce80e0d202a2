//! Copies a finished job's outcome into its version or workspace. This is idempotent.

use tfleet_api_types::Action;
use tfleet_control::feature::{Stored, Tx};
use tfleet_control::{Control, Error, Result};
use tfleet_types::{
    Job, JobId, JobRef, JobStatus, Problem, ProblemCode, Source, TeamName, WorkspaceRef, shorten,
};

use crate::budgets::update_accounts;
use crate::catalog::read_blueprint;
use crate::lifecycle::{Build, Condition, Lifecycle};
use crate::template::{Import, Template, TemplateRef, Version};
use crate::{catalog, prebuilds};

const FORGOTTEN: &str = "the job's record expired before its result was saved";

pub(crate) enum JobOutcome {
    Open,
    Ended(Box<Job>),
    Forgotten,
}

pub(crate) async fn job_outcome(
    control: &Control,
    team: &TeamName,
    id: &JobId,
) -> Result<JobOutcome> {
    Ok(match control.db().job(&JobRef { team: team.clone(), id: id.clone() }).await? {
        Some(job) if job.status().is_final() => JobOutcome::Ended(Box::new(job)),
        Some(_) => JobOutcome::Open,
        None => JobOutcome::Forgotten,
    })
}

/// Loads the template, first settling each import that has ended.
pub(crate) async fn settled_template(
    control: &Control,
    at: &TemplateRef,
) -> Result<Option<Stored<Template>>> {
    let settle_all = || async {
        loop {
            match control.db().get::<Template>(at).await? {
                Some(template) if settle_an_import(control, &template).await? => {}
                settled => return Ok(settled),
            }
        }
    };
    control.db().retrying(settle_all).await
}

async fn settle_an_import(control: &Control, before: &Stored<Template>) -> Result<bool> {
    for &number in &before.importing {
        let stored = catalog::version(control, &before.at, number).await?;
        let (mut version, mut template) = (stored.record.clone(), before.record.clone());
        let outcome = match job_outcome(control, &before.at.team, &version.job).await? {
            JobOutcome::Open => continue,
            JobOutcome::Ended(job) => keep_import(control, &job, &mut version).await,
            JobOutcome::Forgotten => Err(Problem::failed(FORGOTTEN).into()),
        };
        match outcome {
            Ok(()) if version.wants_promotion && !version.archived => {
                template.offer(number, control.now())
            }
            Ok(()) => {}
            Err(Error::Refused(Problem { code, message, hint, .. })) => {
                let error = Problem { hint, ..Problem::new(code, shorten(&message, 2000)) };
                version.import = Import::Failed { error };
            }
            Err(error) => return Err(error),
        }
        template.importing.retain(|&other| other != number);
        let mut tx = Tx::default();
        tx.change(Some(&stored), Some(&version))?;
        tx.change(Some(before), Some(&template))?;
        return control.db().commit(tx).await.map(|()| true);
    }
    Ok(false)
}

/// Makes the bundles of an import last as long as its version.
async fn keep_import(control: &Control, job: &Job, version: &mut Version) -> Result<()> {
    version.source.clone_from(&job.spec.source);
    job.ending().and_then(|ending| ending.error.clone()).map_or(Ok(()), Err)?;
    let gone = || Problem::failed("what the import found has expired").hint("push it again");
    let digest = job.artifacts.blueprint.clone().ok_or_else(gone)?;
    let found = read_blueprint(control, &job.team, &digest).await?.ok_or_else(gone)?;
    let bundle = match &job.spec.source {
        Source::Upload { bundle, .. } => bundle.clone(),
        _ => found.files.ok_or_else(gone)?,
    };
    for kept in [&digest, &bundle].into_iter().chain(&found.pins) {
        control.storage().keep_bundle_forever(&job.team, kept).await?;
        if !control.storage().has_bundle(&job.team, kept).await? {
            return Err(gone().into());
        }
    }
    let layout = job.spec.layout.clone();
    let files = Source::Upload { bundle, dir: layout.dir, location: layout.tree };
    version.import = Import::Ready { blueprint: digest, files };
    Ok(())
}

/// Loads the workspace, first settling each build that has ended.
pub(crate) async fn settled_lifecycle(
    control: &Control,
    at: &WorkspaceRef,
) -> Result<Option<Stored<Lifecycle>>> {
    let settle_all = || async {
        loop {
            match control.db().get::<Lifecycle>(at).await? {
                Some(lifecycle) if settle_a_build(control, &lifecycle).await? => {}
                settled => return Ok(settled),
            }
        }
    };
    control.db().retrying(settle_all).await
}

pub(crate) async fn build_of(
    control: &Control,
    workspace: &WorkspaceRef,
    number: u64,
) -> Result<Stored<Build>> {
    let missing = || Error::Internal(format!("build {number} of `{}` is gone", workspace.name));
    control.db().get(&(workspace.clone(), number)).await?.ok_or_else(missing)
}

/// Builds run in their order, so only the oldest is looked at.
async fn settle_a_build(control: &Control, before: &Stored<Lifecycle>) -> Result<bool> {
    let Some(pending) = before.pending.first() else { return Ok(false) };
    let job = match job_outcome(control, &before.at.team, &pending.job).await? {
        JobOutcome::Open => return Ok(false),
        JobOutcome::Ended(job) => Some(job),
        JobOutcome::Forgotten => None,
    };
    let stored = build_of(control, &before.at, pending.number).await?;
    let (mut build, mut after) = (stored.record.clone(), before.record.clone());
    let (about, ending) = (&mut build.about, job.as_ref().and_then(|job| job.ending()));
    about.status = Some(ending.map_or(JobStatus::Lost, |ending| ending.status));
    about.finished_at = Some(ending.map_or(control.now(), |ending| ending.at));
    about.daily_cost = job.as_ref().and_then(|job| job.plan_summary()).map(|it| it.daily_cost);
    about.error = match ending {
        Some(ending) => ending.error.as_ref().map(|error| shorten(&error.message, 1000)),
        None => Some(FORGOTTEN.into()),
    };
    // If the job's record has expired, assume that it applied something.
    after.conclude(about, job.as_ref().is_none_or(|job| job.permit.is_some()));

    let is_refusal = |it: &Problem| {
        matches!(it.code, ProblemCode::OverBudget | ProblemCode::Frozen | ProblemCode::Forbidden)
    };
    if about.action == Action::Create
        && about.claimed.is_none()
        && !after.prebuilt
        && after.condition == Condition::Empty
        && after.pending.is_empty()
        && ending.and_then(|it| it.error.as_ref()).is_some_and(is_refusal)
        && !control.workspaces().named(&after.at).await?.workspace.has_state()
    {
        // Nothing was made, so the name is free for another try.
        after.delete();
        after.error.clone_from(&about.error);
    }

    let (db, mut tx) = (control.db(), Tx::default());
    if after.condition == Condition::Deleted {
        match control.workspaces().delete_workspace(&after.at, &mut tx).await {
            // A state edit came in after the destroy, so settle this later.
            Err(Error::Refused(_)) => return Ok(false),
            deleted => drop(deleted?),
        }
    }
    update_accounts(db, (before, &after), false, &mut tx).await?;
    tx.change(Some(&stored), Some(&build))?;
    tx.change(Some(before), Some(&after))?;
    db.commit(tx).await?;
    if after.prebuilt {
        prebuilds::mark_due(db, &after.template_ref(), control.now()).await?;
    }
    Ok(true)
}
