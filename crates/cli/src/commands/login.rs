//! `login`, `logout` and `ui`.

use crate::engine_config;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use tfleet_client::Client;
use tfleet_embedded::OneShot;
use tfleet_files::text_from;
use tfleet_types::{Problem, ProblemCode, Secret};

use super::Outcome;
use crate::connection::{server, setting};
use crate::follow::Interrupts;
use crate::login::Login;
use crate::ui;
use crate::ui::Output;

const LOOK_AGAIN: Duration = Duration::from_millis(500);
const TOKEN_BYTES: u64 = 4096;

pub(super) async fn log_in(url: &str, configure_engines: bool, output: Output) -> Outcome {
    let server = Client::new(url, Secret::from(""))?;
    let url = server.url().to_owned();
    if server.is_unencrypted() {
        ui::warn("that URL is plain HTTP, so others on the network can read the token");
    }
    let token = if std::io::stdin().is_terminal() {
        ui::note(&format!("With single sign-on, get a token at {url}/ui/account"));
        ui::ask_hidden("Token: ").await?
    } else {
        text_from(std::io::stdin(), "standard input".as_ref(), TOKEN_BYTES)?
    };
    let token = Secret::from(token.trim());
    let caller =
        Client::new(&url, token.clone())?.caller().await.map_err(|problem| match problem.code {
            ProblemCode::Unauthenticated => {
                problem.hint("an admin makes one with `tfleet token create`")
            }
            _ => problem,
        })?;
    if setting("TFLEET_URL").is_some_and(|other| other.trim_end_matches('/') != url) {
        ui::warn("TFLEET_URL names another server, and wins while it is set");
    }
    Login { url: url.clone(), token: token.clone() }.save()?;
    output.result(&json!({"url": url, "caller": caller}), |_| {
        let (name, role, team) = (&caller.name, caller.role.as_str(), &caller.team);
        ui::plain(format!("Commands now go to {url}, as {name}, {role} in team {team}.\n"))
    })?;
    offer_engine_config(&url, &token, configure_engines).await?;
    Ok(ExitCode::SUCCESS)
}

/// A file that is already there is always written again, or it would keep an old server and token.
async fn offer_engine_config(url: &str, token: &Secret, is_asked_for: bool) -> Result<(), Problem> {
    let hosts = engine_config::hosts(url, Client::new(url, token.clone())?.cloud_hosts().await?);
    let (names, is_there) = (hosts.join(", "), engine_config::path().is_some_and(|it| it.exists()));
    let question =
        format!("Send the calls of `terraform` and `tofu` for {names} there too? [y/N] ");
    let is_at_a_terminal = std::io::stdin().is_terminal();
    if !(is_asked_for
        || is_there
        || is_at_a_terminal && ui::ask(question).await.is_ok_and(|it| it.starts_with(['y', 'Y'])))
    {
        ui::note("For `cloud` blocks and private modules, log in again with --configure-engines.");
        return Ok(());
    }
    let file = engine_config::write(&hosts, url, token)?;
    ui::note(&ui::plain(format!(
        "Wrote {}, so `terraform` and `tofu` go there for {names}.",
        file.display()
    )));
    if setting("TF_CLI_CONFIG_FILE").is_some() {
        ui::warn(
            "the engines ignore that file while TF_CLI_CONFIG_FILE is set; copy its blocks into yours",
        );
    }
    Ok(())
}

pub(super) fn log_out(output: Output) -> Outcome {
    engine_config::remove()?;
    let was_there = Login::forget()?;
    output.result(&json!({"forgotten": was_there}), |_| {
        if was_there { "The server is forgotten.\n" } else { "No server was remembered.\n" }.into()
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn open_console(no_browser: bool, output: Output) -> Outcome {
    if let Some(client) = server()? {
        return show_link(&client, no_browser, output).await;
    }
    let (mut interrupts, fleet) = (Interrupts::listen()?, OneShot::start().await?);
    let serve = async {
        show_link(fleet.client(), no_browser, output).await?;
        ui::note(&format!("The console is at {}/ui until you press Ctrl-C.", fleet.client().url()));
        interrupts.next().await;
        tokio::select! { ended = own_jobs_end(&fleet) => ended?, () = interrupts.next() => {} }
        Ok(ExitCode::SUCCESS)
    };
    let outcome = serve.await;
    fleet.stop().await;
    outcome
}

async fn show_link(client: &Client, no_browser: bool, output: Output) -> Outcome {
    let link = client.sign_in_link().await?;
    if no_browser || output.json || !open(link.clone()).await? {
        ui::note("Open this within two minutes. It works once.");
        output.result(&json!({"url": link}), |_| format!("{link}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Waits for jobs started from the console. They run in this process, so exiting would cancel them.
async fn own_jobs_end(fleet: &OneShot) -> Result<(), Problem> {
    let mut has_told = false;
    loop {
        let jobs = fleet.client().status().await?.jobs;
        let Some(job) = jobs.iter().find(|job| job.pool == *fleet.pool()) else { return Ok(()) };
        if !std::mem::replace(&mut has_told, true) {
            ui::note(&format!("Waiting for {} to end. Ctrl-C again cancels it.", job.id));
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}

/// Opens the link in a browser. Returns `false` if there is no browser.
async fn open(link: String) -> Result<bool, Problem> {
    let opened = tokio::task::spawn_blocking(move || webbrowser::open(&link).is_ok());
    opened.await.map_err(|error| Problem::failed(error.to_string()))
}
