//! `approve` and `break-glass`.

use std::process::ExitCode;

use tfleet_client::Client;

use super::Outcome;
use crate::args::BreakGlassArgs;
use crate::ui::{self, Output};
use std::time::Duration;
use tfleet_api_types::{BreakGlassRequest, JobView};
use tfleet_types::{JobId, millis};

pub(super) async fn approve(job: &JobId, client: &Client, output: Output) -> Outcome {
    output.result(&client.approve(job).await?, |plan| describe("Approved", plan))?;
    Ok(ExitCode::SUCCESS)
}

/// What a plan still lacks, or else how it gets applied.
pub(super) fn describe(done: &str, plan: &JobView) -> String {
    let JobView { id, workspace, changes, .. } = plan;
    let next = match plan.review.as_ref().and_then(|it| it.blocker.as_ref()) {
        Some(blocker) => format!("It cannot be applied yet, since {blocker}."),
        None => format!(
            "An apply that waits for it now goes on. Otherwise run: tfleet apply --plan {id}"
        ),
    };
    ui::plain(format!(
        "{done} the plan {id} in workspace {workspace} ({changes}).\n{}{next}\n",
        ui::cautions(plan)
    ))
}

pub(super) async fn break_glass(args: BreakGlassArgs, client: &Client, output: Output) -> Outcome {
    let duration_ms = args.end.then_some(Duration::ZERO).or(args.duration).map(millis);
    let request = BreakGlassRequest {
        reason: args.reason.unwrap_or_else(|| "it is no longer needed".into()),
        duration_ms,
    };
    output.result(&client.break_glass(&args.workspace, &request).await?, |it| match &it.break_glass {
        Some(glass) => format!("Until {}, you need no approval in workspace {1}. End that with: tfleet break-glass {1} --end\n", glass.until, it.name),
        None => format!("The rules hold again in workspace {}.\n", it.name),
    })?;
    Ok(ExitCode::SUCCESS)
}
