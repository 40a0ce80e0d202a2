//! `job` and its subcommands.

use std::process::ExitCode;

use serde_json::json;
use tfleet_api_types::{JobFilter, JobView, PlanFormat};
use tfleet_client::Client;
use tfleet_types::{JobId, JobStatus, Problem, StageName, StageStatus};

use super::run::conclude;
use super::{Outcome, note_if_more, print_download};
use crate::args::JobCommand;
use crate::failure::Failure;
use crate::follow::{follow, wait};
use crate::ui;
use crate::ui::{LiveView, Output};

pub(super) async fn run(command: JobCommand, client: &Client, output: Output) -> Outcome {
    match command {
        JobCommand::List { workspace, status, awaiting_approval, count } => {
            let awaiting_approval = awaiting_approval.then_some(true);
            let filter = JobFilter { workspace, status, awaiting_approval, ..JobFilter::default() };
            let page = client.jobs(&filter, count.most()).await?;
            output.result(&page.items, |jobs| table(jobs, "No jobs."))?;
            note_if_more(page.next.as_ref());
        }
        JobCommand::Show { job } => output.result(&client.job(&job).await?, ui::describe_job)?,
        JobCommand::Logs { .. } if output.json => {
            return Err(Failure::usage("a log is not one JSON document", "leave out --json"));
        }
        JobCommand::Logs { job, no_follow } => {
            follow(client, &job, &mut LiveView::new(output), !no_follow).await?;
            ui::report_failed_job(&client.job(&job).await?);
        }
        JobCommand::Plan { job } => {
            let format = if output.json { PlanFormat::Json } else { PlanFormat::Diff };
            print_download(async |to| client.download_plan(&job, format, to).await).await?;
        }
        JobCommand::Files(args) => return super::files::run(args, client, output).await,
        JobCommand::Graph { job, format } => {
            let job = finished(client, &job).await?;
            if !job
                .stages
                .iter()
                .any(|it| it.name == StageName::Graph && it.status == StageStatus::Succeeded)
            {
                let problem = Problem::not_found(format!("{} has no graph", job.id));
                return Err(problem.hint(format!("see `tfleet job show {}`", job.id)).into());
            }
            let parts =
                json!({ "resources": job.resources, "edges": job.edges, "graph": job.graph });
            output.result(&parts, |_| ui::draw(&job, format))?;
        }
        JobCommand::Timings { job } => {
            let timings = finished(client, &job).await?.timings.unwrap_or_default();
            output.result(&timings, |spans| ui::describe_timings(spans))?;
        }
        JobCommand::Cancel { job, force } => {
            output.result(&client.cancel(&job, force).await?, |job| {
                match job.status.is_final() {
                    true if job.status == JobStatus::Succeeded
                        && job.cancel_requested
                        && !job.operation.is_change() =>
                    {
                        format!("The plan of {} is discarded.\n", job.id)
                    }
                    true if job.applied_by.is_some() => {
                        let apply = ui::or_dash(job.applied_by.as_ref());
                        format!("The plan of {} was approved; its apply is {apply}.\n", job.id)
                    }
                    true => format!("{} has ended: {}\n", job.id, job.status.as_str()),
                    false => {
                        format!("{0} is stopping; `tfleet job wait {0}` waits for it\n", job.id)
                    }
                }
            })?;
        }
        JobCommand::Wait { job } => return conclude(&wait(client, &job).await?, output),
    }
    Ok(ExitCode::SUCCESS)
}

/// Fetches a job, and fails if it has not ended, because it has no results until then.
pub(super) async fn finished(client: &Client, id: &JobId) -> Result<JobView, Problem> {
    let job = client.job(id).await?;
    if !job.status.is_final() {
        return Err(Problem::conflict(format!("{id} is {}", job.status.as_str()))
            .hint(format!("wait for it with `tfleet job wait {id}`")));
    }
    if job.results_truncated {
        ui::warn("the job's results were over their size limit, and the largest were left out");
    }
    Ok(job)
}

pub(super) fn table(jobs: &[JobView], empty: &str) -> String {
    let header = ["JOB", "WORKSPACE", "OPERATION", "CHANGES", "CREATED", "STATUS"];
    ui::table(header, jobs.iter().map(row), empty)
}

fn row(job: &JobView) -> [String; 6] {
    let status = match &job.waiting_for {
        Some(reason) => format!("queued for {reason}"),
        None => job.detailed_status.as_str().to_owned(),
    };
    [
        job.id.to_string(),
        job.workspace.to_string(),
        job.operation.as_str().to_owned(),
        ui::or_dash(job.counts()),
        job.created_at.to_string(),
        status,
    ]
}
