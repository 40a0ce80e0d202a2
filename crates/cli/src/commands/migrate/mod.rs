//! `migrate`, and the plans that prove that a move changed nothing.

mod hcp;
mod local;

use std::process::ExitCode;

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tfleet_api_types::JobRequest;
use tfleet_client::Client;
use tfleet_types::{JobId, Problem};

use super::Outcome;
use crate::args::MigrateCommand;
use crate::failure::{CHANGES, FAILURE};
use crate::follow::wait;
use crate::ui::{self, Output, or_dash};

/// Enough to fill a small pool, and few enough that others' jobs still get runners.
const PLANS_AT_ONCE: usize = 8;

pub(super) async fn run(command: MigrateCommand, client: &Client, output: Output) -> Outcome {
    match command {
        MigrateCommand::Hcp(args) => hcp::run(args, client, output).await,
        MigrateCommand::Local { dir, mode } => local::run(&dir, mode, client, output).await,
    }
}

/// Draws only at a terminal.
pub(super) fn progress_bar(what: &'static str, count: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
    ProgressBar::new(count as u64)
        .with_message(what)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

#[derive(Serialize)]
struct Verified {
    workspace: String,
    job: Option<JobId>,
    is_empty: bool,
    /// The plan's changes, or why there is no plan.
    result: String,
}

/// Plans each workspace with the request that its future makes. The plans are discarded, so that
/// none waits for approval.
async fn verify(
    plans: Vec<(String, impl Future<Output = Result<JobRequest, Problem>>)>,
    client: &Client,
) -> Vec<Verified> {
    let bar = &progress_bar("Planning", plans.len());
    let one = async |(workspace, request): (String, _)| {
        let planned = async {
            let request: Result<JobRequest, Problem> = IntoFuture::into_future(request).await;
            let job = wait(client, &client.submit(&request?).await?.id).await?;
            client.cancel(&job.id, false).await?;
            Ok::<_, Problem>(job)
        };
        let (job, is_empty, result) = match planned.await {
            Ok(job) => match (job.error, job.plan.is_some_and(|plan| !plan.has_changes)) {
                (Some(problem), _) => (Some(job.id), false, format!("failed: {problem}")),
                (None, true) => (Some(job.id), true, "empty".into()),
                (None, false) => (Some(job.id), false, format!("changes: {}", job.changes)),
            },
            Err(problem) => (None, false, format!("not planned: {problem}")),
        };
        bar.inc(1);
        Verified { workspace, job, is_empty, result }
    };
    let verified = stream::iter(plans).map(one).buffered(PLANS_AT_ONCE).collect().await;
    bar.finish_and_clear();
    verified
}

fn describe_plans(all: &[Verified]) -> String {
    if all.is_empty() {
        return String::new();
    }
    let rows = all.iter().map(|it| {
        [it.workspace.clone(), or_dash(it.job.as_ref()), tfleet_types::shorten(&it.result, 200)]
    });
    let empty = all.iter().filter(|it| it.is_empty).count();
    ui::table(["WORKSPACE", "JOB", "PLAN"], rows, "")
        + &format!("\n{empty} of {} plans are empty.\n", all.len())
}

fn status(has_failures: bool, plans: &[Verified]) -> ExitCode {
    ExitCode::from(match (has_failures, plans.iter().all(|it| it.is_empty)) {
        (true, _) => FAILURE,
        (false, false) => CHANGES,
        (false, true) => 0,
    })
}
