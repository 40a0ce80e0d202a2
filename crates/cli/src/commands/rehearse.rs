//! `rehearse`.

use std::process::ExitCode;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tfleet_api_types::{RehearsalRequest, RehearsalResult, RehearsalView, UsageQuery};
use tfleet_client::Client;
use tfleet_types::{Problem, UsageKind, WorkspaceName};

use super::Outcome;
use super::migrate::progress_bar;
use crate::args::RehearseArgs;
use crate::failure::CHANGES;
use crate::follow::wait;
use crate::ui::{self, Output};

pub(super) async fn run(args: RehearseArgs, client: &Client, output: Output) -> Outcome {
    let RehearseArgs { workspaces: globs, engine, engine_version, upgrade, provider, at_once } =
        args;
    let request = RehearsalRequest {
        engine,
        engine_version,
        upgrade_providers: upgrade,
        providers: provider.into_iter().collect(),
    };
    let all = client.workspaces().await?.into_iter();
    let mut names: Vec<_> = all
        .filter(|it| it.template.is_none() && (it.state.is_some() || it.backend.is_some()))
        .map(|it| it.name)
        .collect();
    if let Some(glob) = globs.iter().find(|glob| !names.iter().any(|name| glob.matches(name))) {
        return Err(
            Problem::not_found(format!("no workspace with a state matches `{glob}`")).into()
        );
    }
    names.retain(|name| globs.is_empty() || globs.iter().any(|glob| glob.matches(name)));

    for name in request.providers.keys() {
        let query = UsageQuery { kind: UsageKind::Provider, text: name.clone(), version: None };
        if !client.usage(&query).await?.iter().any(|it| names.contains(&it.workspace)) {
            ui::warn(&format!("none of these workspaces is known to use a provider `{name}`"));
        }
    }

    let bar = progress_bar("Planning", names.len());
    let one = async |name: &WorkspaceName| {
        let mut view = client.rehearse(name, &request).await?;
        if let Some((baseline, job)) = view.baseline.clone().zip(view.job.clone()) {
            tokio::try_join!(wait(client, &baseline), wait(client, &job))?;
            view = client.rehearsal(&job).await?;
        }
        bar.inc(1);
        Ok::<_, Problem>(view)
    };
    let mut views: Vec<_> =
        stream::iter(&names).map(one).buffer_unordered(at_once.into()).try_collect().await?;
    bar.finish_and_clear();
    views.retain(|it| it.result != RehearsalResult::Same);
    views.sort_by(|a, b| a.workspace.cmp(&b.workspace));
    let same = names.len() - views.len();
    let summary = format!("{same} of {} plans are the same.\n", names.len());
    output.result(&json!({"same": same, "others": views}), |_| {
        ui::parts(views.iter().map(describe).chain([summary]))
    })?;
    Ok(ExitCode::from(if views.is_empty() { 0 } else { CHANGES }))
}

fn describe(RehearsalView { workspace, job, baseline, result, details }: &RehearsalView) -> String {
    let result = match result {
        RehearsalResult::Differs => "differs",
        RehearsalResult::Failed => "fails",
        _ => "was not compared",
    };
    let jobs = job
        .as_ref()
        .zip(baseline.as_ref())
        .map(|(job, baseline)| format!(" ({job}; the present plan is {baseline})"));
    ui::plain(format!(
        "{workspace} {result}{}\n{}",
        jobs.unwrap_or_default(),
        String::from_iter(details.iter().map(|it| format!("  {it}\n")))
    ))
}
