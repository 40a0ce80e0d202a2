//! `workspace drift`.

use std::process::ExitCode;

use tfleet_api_types::{DriftStatus, DriftView};
use tfleet_client::Client;
use tfleet_config::DriftSettings;
use tfleet_types::{format_duration, millis};

use super::Outcome;
use crate::args::DriftArgs;
use crate::connection::server_url;
use crate::follow::wait;
use crate::ui;
use crate::ui::Output;

const HAS_DRIFTED: u8 = 2;

pub(super) async fn run(args: DriftArgs, client: &Client, output: Output) -> Outcome {
    let DriftArgs { name, check, every, correct, follow, off, reset } = args;
    let mut drift = if every.is_some() || off || reset {
        let settings = DriftSettings { every_ms: every.map(millis), correct, follow };
        client.set_drift(&name, Some(settings).filter(|_| !reset)).await?
    } else {
        client.drift(&name).await?
    };
    if every.is_some() && server_url().is_none() {
        ui::warn("scheduled checks run only while `tfleet serve` does");
    }
    if check {
        drift = client.check_drift(&name).await?;
        // The check, and then any correction.
        for _ in 0..2 {
            let Some(job) = &drift.running else { break };
            ui::note(&format!("Waiting for {job}; `tfleet job logs {job}` shows it."));
            wait(client, job).await?;
            drift = client.drift(&name).await?;
        }
    }
    output.result(&drift, describe)?;
    Ok(match drift.status {
        DriftStatus::Drifted if check => HAS_DRIFTED.into(),
        DriftStatus::Failed | DriftStatus::Unchecked if check => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}

pub(super) fn describe(drift: &DriftView) -> String {
    let schedule = drift.settings.every().map_or("never".to_owned(), |every| {
        let correct = if drift.settings.correct { ", and corrected" } else { "" };
        let follow = if drift.settings.follow { ", against its ref's latest commit" } else { "" };
        format!("every {}{follow}{correct}", format_duration(every))
    });
    let by = drift.check.as_ref().map(|job| format!(", by {job}")).unwrap_or_default();
    let approve = drift.check.as_ref().filter(|_| drift.awaiting_approval);
    let fields = ui::fields([
        ("Drift", Some(drift.status.as_str().into())),
        ("Because", drift.reason.clone()),
        ("Would change", (!drift.outputs.is_empty()).then(|| format!("the {}", drift.outputs))),
        ("Scheduled", Some(schedule)),
        ("Last check", drift.checked_at.map(|at| format!("{at}{by}"))),
        ("Next check", drift.next_check_at.map(|at| at.to_string())),
        ("Correction", drift.correction.as_ref().map(ToString::to_string)),
        ("Running", drift.running.as_ref().map(ToString::to_string)),
        ("To correct", approve.map(|job| format!("tfleet apply --plan {job}"))),
    ]);
    let rows = drift.resources.iter().map(|it| [it.address.clone(), it.action.as_str().into()]);
    let more = match (drift.resource_count as usize).saturating_sub(drift.resources.len()) {
        0 => String::new(),
        more => format!("and {more} more\n"),
    };
    ui::parts([fields, ui::table(["RESOURCE", "AN APPLY WOULD"], rows, "") + &more])
}
