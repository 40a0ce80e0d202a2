//! `migrate hcp`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use tfleet_client::Client;
use tfleet_files::{read_text, yaml};
use tfleet_migrate::{Hcp, Migration, Options, Report};
use tfleet_types::{Problem, Secret, host_of, limits};

use super::{describe_plans, progress_bar, status, verify};
use crate::args::HcpArgs;
use crate::commands::Outcome;
use crate::connection::setting;
use crate::ui::{self, Output};

pub(super) async fn run(args: HcpArgs, client: &Client, output: Output) -> Outcome {
    let HcpArgs { organization, hostname, workspaces, secrets, cut_over, rate, mode } = args;
    let (host, secrets) =
        (host_of(&hostname), secrets.as_deref().map(read_secrets).transpose()?.unwrap_or_default());
    let source = Hcp::connect(&hostname, token_for(&host)?, rate).await?;
    let options = Options { organization, workspaces, dry_run: mode.dry_run, cut_over, secrets };
    let migration = Migration::survey(&source, client, options).await?;

    let bar = progress_bar("Copying", migration.chosen().count());
    bar.tick();
    let report = migration.run(|| bar.inc(1)).await;
    bar.finish_and_clear();
    let mut report = report?;
    if !client.cloud_hosts().await?.contains(&host) {
        report.notes.insert(format!("roots that name {host} run here once the server's config has `cloud.replaces = [{host:?}]`"));
    }
    let plan = async |workspace| {
        let no_files =
            || Problem::not_found("the source has no files of it; run `tfleet plan` in its root");
        migration.plan_of_last_files(workspace).await?.ok_or_else(no_files)
    };
    let plans =
        migration.chosen().filter(|_| mode.verify).map(|it| (it.name().to_owned(), plan(it)));
    let plans = verify(plans.collect(), client).await;

    let text = ui::parts([describe(&report, mode.dry_run), describe_plans(&plans)]);
    output.result(&json!({"dry_run": mode.dry_run, "copied": report, "plans": plans}), |_| text)?;
    for (what, problem) in &report.failures {
        ui::report_problem(Some(&format!("could not copy {what}")), problem);
    }
    Ok(status(!report.failures.is_empty(), &plans))
}

fn token_for(host: &str) -> Result<Secret, Problem> {
    let stored = || {
        let file = std::env::home_dir()?.join(".terraform.d/credentials.tfrc.json");
        let json: Value =
            serde_json::from_str(&read_text(&file, limits::INPUTS_BYTES).ok()?).ok()?;
        Some(json["credentials"][host]["token"].as_str()?.to_owned())
    };
    let variable = format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"));
    let token = setting("TFE_TOKEN").or_else(|| setting(&variable)).or_else(stored);
    token.map(Secret::from).ok_or_else(|| {
        Problem::invalid(format!("there is no token for {host}"))
            .hint(format!("set TFE_TOKEN, or run `terraform login {host}`"))
    })
}

/// A key with no value is one that the user has yet to fill in.
fn read_secrets(path: &Path) -> Result<BTreeMap<String, Secret>, Problem> {
    let text = read_text(path, yaml::FILE_BYTES)?;
    let parsed = yaml::Source { file: "", text, advise: yaml::list_keys }
        .parse::<BTreeMap<String, Option<String>>>();
    // The parser's own error quotes the line, which holds a secret.
    let values = parsed.map_err(|problem| {
        let line = problem
            .diagnostics
            .first()
            .and_then(|it| it.place.as_ref())
            .map_or(1, |place| place.line);
        Problem::invalid(format!(
            "{}:{line}: that is not `KEY: VALUE`, or its key comes twice",
            path.display()
        ))
        .hint("put a value with special characters in single quotes")
    })?;
    Ok(values
        .into_iter()
        .filter_map(|(key, value)| Some((key, value.filter(|it| !it.is_empty())?.into())))
        .collect())
}

fn describe(report: &Report, is_dry: bool) -> String {
    let counts = [
        ("Workspaces", report.workspaces),
        ("State versions", report.state_versions),
        ("Variables", report.variables),
        ("Modules", report.module_versions),
    ];
    let title = if is_dry { "This would copy:\n" } else { "Copied:\n" };
    let list = |title: &str, lines: Vec<String>| {
        if lines.is_empty() {
            String::new()
        } else {
            ui::plain(format!("{title}\n{}", lines.concat()))
        }
    };
    ui::parts([
        title.to_owned() + &ui::fields(counts.map(|(name, count)| (name, Some(count.to_string())))),
        list("Notes:", report.notes.iter().map(|note| format!("- {note}\n")).collect()),
        list(
            "# These are sensitive, so the source keeps their values. Fill them in, and pass the file with --secrets.",
            report
                .missing_secrets
                .iter()
                .map(|key| format!("{}: ''\n", Value::from(key.as_str())))
                .collect(),
        ),
    ])
}
