//! Formats a job as text.

use std::time::Duration;

use tfleet_types::Problem;

use tfleet_api_types::JobView;
use tfleet_types::{Changes, JobStatus, Operation, Source, Span, StageStatus};

use super::{GREEN, fields, or_dash, paint, plain, report_problem, seconds, section, table};

/// The summary of a successful job, with its outputs if it made changes.
pub(crate) fn conclude(job: &JobView) -> String {
    let Changes { add, change, destroy } = job.changes;
    let mut what = match (job.operation, &job.plan) {
        (Operation::Plan, Some(plan)) if !plan.has_changes => "no changes".to_owned(),
        (Operation::Plan, Some(plan))
            if job.changes == Changes::default() && !plan.changed_outputs.is_empty() =>
        {
            format!("changes the {}", plan.changed_outputs)
        }
        (Operation::Plan, _) if job.changes == Changes::default() => {
            "changes to the state alone".to_owned()
        }
        (Operation::Plan, _) => job.changes.to_string(),
        (Operation::Discover, _) => "its log names the roots".to_owned(),
        (Operation::ImportTemplate, _) => format!("it costs {} a day when started", job.daily_cost),
        (Operation::Test | Operation::Show, _) => "the state is unchanged".to_owned(),
        (Operation::EditState, _) => or_dash(job.edit.as_ref()),
        _ => format!("{add} added, {change} changed, {destroy} destroyed"),
    };
    if let Some(plan) = &job.plan {
        let (import, forget) = if job.operation.is_change() {
            ("imported", "forgotten")
        } else {
            ("to import", "to forget")
        };
        for (count, verb) in [(plan.imports, import), (plan.forgets, forget)] {
            what.extend((count > 0).then(|| format!(", {count} {verb}")));
        }
    }
    let took = job.finished_at.map(|end| seconds(end.since(job.created_at))).unwrap_or_default();
    let title = paint(GREEN.bold(), format!("{} succeeded", job.operation.as_str()));
    let mut text =
        format!("\n{title} in {took}: {what} ({}, workspace {})\n", job.id, job.workspace);
    if job.operation.is_change() {
        text += &outputs(job);
    }
    text
}

pub(super) fn outputs(job: &JobView) -> String {
    let lines = job.outputs.iter().flatten().map(|(name, output)| {
        let value = match (&output.value, output.sensitive) {
            (_, true) => "(sensitive)",
            (Some(value), _) => value.get(),
            (None, _) if job.operation.is_change() => "null",
            (None, _) => "(null, or known after apply)",
        };
        plain(format!("  {name} = {value}\n"))
    });
    section("Outputs", lines.collect())
}

/// Prints the job's error, if it has one.
pub(crate) fn report_failed_job(job: &JobView) {
    if job.is_refused_by_policy() && job.error.is_none() {
        let problem = Problem::failed(format!("a policy refuses the plan of {}", job.id));
        return report_problem(
            None,
            &problem.hint(format!("`tfleet job show {}` lists the violations", job.id)),
        );
    }
    let Some(problem) = &job.error else { return };
    let stopped = |status| matches!(status, StageStatus::Failed | StageStatus::Canceled);
    let stage = job.stages.iter().find(|stage| stopped(stage.status));
    let stage =
        stage.map(|stage| format!(" in its {} stage", stage.name.as_str())).unwrap_or_default();
    let verb = if job.status == JobStatus::Failed { "" } else { "was " };
    report_problem(Some(&format!("{} {verb}{}{stage}", job.id, job.status.as_str())), problem);
}

pub(super) fn describe_source(source: &Source) -> String {
    match source {
        Source::Upload { dir, .. } => format!("an upload, directory {dir}"),
        Source::Plan { job } => format!("the plan of {job}"),
        Source::Git(git) => {
            let reference = git.reference.iter().map(ToString::to_string);
            let revision: Vec<_> =
                reference.chain(git.commit.iter().map(ToString::to_string)).collect();
            let base =
                git.base.as_ref().map(|it| format!(" merged into {} {}", it.reference, it.commit));
            let (revision, base) = (revision.join(" "), base.unwrap_or_default());
            format!("{} {revision}{base}, directory {}", git.url, git.dir)
        }
    }
}

pub(crate) fn cautions(plan: &JobView) -> String {
    plain(plan.cautions().iter().map(|it| format!("Warning: {it}\n")).collect::<String>())
}

pub(crate) fn describe_job(job: &JobView) -> String {
    let status = match &job.waiting_for {
        Some(reason) => format!("queued, waiting for {reason}"),
        None if job.awaiting_approval => "succeeded, awaiting approval".to_owned(),
        None => job.detailed_status.as_str().to_owned(),
    };
    let stages = job.stages.iter().map(|stage| match stage.status {
        StageStatus::Pending | StageStatus::Running | StageStatus::Skipped => {
            format!("  {:<6} {}\n", stage.name.as_str(), stage.status.as_str())
        }
        status => {
            let took = seconds(Duration::from_millis(stage.duration_ms));
            format!("  {:<6} {:<10} {took}\n", stage.name.as_str(), status.as_str())
        }
    });
    let resources =
        job.resources.iter().flatten().map(|resource| plain(format!("  {}\n", resource.address)));
    let head = fields([
        ("Job", Some(format!("{} ({})", job.id, job.operation.as_str()))),
        ("Status", Some(status)),
        ("Workspace", Some(job.workspace.to_string())),
        ("For", job.vcs_trigger.as_ref().map(|trigger| trigger.subject.clone())),
        ("Cause", job.cause.clone()),
        ("Override", job.vcs_trigger.as_ref().and_then(|it| it.override_reason.clone())),
        ("Edit", job.edit.as_ref().map(ToString::to_string)),
        (
            "Template",
            job.template.as_ref().map(|it| format!("{}, version {}", it.template, it.version)),
        ),
        ("Source", Some(describe_source(&job.source))),
        ("Created", Some(format!("{} by {}", job.created_at, job.actor))),
        ("Runner", job.runner.as_ref().map(|runner| format!("{runner} in pool {}", job.pool))),
        ("Shape", (!job.shape.is_usual()).then(|| job.shape.to_string())),
        ("Engine", job.engine.as_ref().map(ToString::to_string)),
        ("Changes", job.plan.as_ref().map(|plan| plan.changes.to_string())),
        ("Applied", job.counts().filter(|_| job.has_stopped_early())),
        ("Files", job.has_changed_files.then(|| format!("see `tfleet job files {}`", job.id))),
        ("Daily cost", (job.daily_cost > 0).then(|| job.daily_cost.to_string())),
        (
            "Applied by",
            job.applied_by.as_ref().or(job.queued_apply.as_ref()).map(ToString::to_string),
        ),
        ("Error", job.error.as_ref().map(|error| error.message.clone())),
        ("Hint", job.error.as_ref().and_then(|error| error.hint.clone())),
    ]);
    let review =
        fields(job.review.iter().flat_map(|it| it.facts()).map(|(name, text)| (name, Some(text))));
    let violations = job.violations.iter().map(|it| plain(format!("  {it}\n")));
    head + &review
        + &cautions(job)
        + &section("Policy violations", violations.collect())
        + &section("Stages", stages.collect())
        + &section("Resources", resources.collect())
        + &outputs(job)
}

pub(crate) fn describe_timings(spans: &[Span]) -> String {
    let Some(began) = spans.iter().map(|span| span.start).min() else {
        return "No timings.\n".into();
    };
    let mut spans: Vec<_> = spans.iter().collect();
    spans.sort_by_key(|span| span.start);
    let exactly = |duration: Duration| format!("{:.3}s", duration.as_secs_f64());
    let row = |span: &Span| {
        let what = format!("{} {}", span.action, span.resource);
        let stage = if span.action.is_empty() { span.stage.as_str() } else { "" };
        let took = exactly(span.end.since(span.start)) + if span.failed { ", failed" } else { "" };
        [stage.to_owned(), what, exactly(span.start.since(began)), took]
    };
    table(["STAGE", "WHAT", "FROM", "TOOK"], spans.into_iter().map(row), "")
}
