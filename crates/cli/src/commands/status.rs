//! `status` and `audit`.

use std::process::ExitCode;

use tfleet_api_types::{AuditFilter, StatusView};
use tfleet_client::Client;
use tfleet_types::{AuditEntry, Principal};

use super::{Outcome, fleet, job, note_if_more};
use crate::args::AuditArgs;
use crate::connection::server_url;
use crate::ui;
use crate::ui::{Output, or_dash};

pub(super) async fn status(client: &Client, output: Output) -> Outcome {
    output.result(&client.status().await?, describe)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(status: &StatusView) -> String {
    let StatusView { version, caller: Principal { team, name, role, .. }, queued, running, .. } =
        status;
    let server = server_url().map_or("none; each command runs a fleet of its own".into(), |url| {
        format!("{url} ({version})")
    });
    let fields = [
        ("Server", server),
        ("You", format!("{name}, {} in team {team}", role.as_str())),
        ("Jobs", format!("{running} running, {queued} queued")),
        ("Runners", status.runners.len().to_string()),
    ];
    let freezes = status
        .freezes
        .iter()
        .map(|it| ("Frozen", format!("{}, by {}: {}", it.glob, it.by, it.reason)));
    ui::parts([
        ui::fields(fields.into_iter().chain(freezes).map(|(name, value)| (name, Some(value)))),
        if status.pools.is_empty() { String::new() } else { fleet::pool_table(&status.pools) },
        job::table(&status.jobs, ""),
    ])
}

pub(super) async fn audit(args: AuditArgs, client: &Client, output: Output) -> Outcome {
    let AuditArgs { team, workspace, actor, action, count } = args;
    let team = match team {
        Some(team) => team,
        None => client.caller().await?.team,
    };
    let page = client.audit(&team, &AuditFilter { workspace, actor, action }, count.most()).await?;
    let row = |it: &AuditEntry| {
        let (workspace, job) = (or_dash(it.workspace.as_ref()), or_dash(it.job.as_ref()));
        [it.at.to_string(), it.who(), it.action.as_str().into(), workspace, job, it.detail.clone()]
    };
    let header = ["WHEN", "WHO", "DEED", "WORKSPACE", "JOB", "DETAIL"];
    output.result(&page.items, |all| ui::table(header, all.iter().map(row), "No entries."))?;
    note_if_more(page.next.as_ref());
    Ok(ExitCode::SUCCESS)
}
