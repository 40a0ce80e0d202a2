//! `pool` and `runner`.

use std::process::ExitCode;

use serde_json::json;
use tfleet_api_types::{KeyView, PoolView, RunnerView};
use tfleet_client::Client;
use tfleet_types::{PoolMode, Problem, Tags, describe_tags};

use super::Outcome;
use crate::args::{InTeam, KeyCommand, PoolCommand};
use crate::ui;
use crate::ui::{Output, or_dash};

pub(super) async fn pool(command: PoolCommand, client: &Client, output: Output) -> Outcome {
    let (name, mode) = match command {
        PoolCommand::List => {
            output.result(&client.pools().await?, |pools| pool_table(pools))?;
            return Ok(ExitCode::SUCCESS);
        }
        PoolCommand::Pause { name } => (name, PoolMode::Paused),
        PoolCommand::Drain { name } => (name, PoolMode::Draining),
        PoolCommand::Resume { name } => (name, PoolMode::Open),
    };
    let pool = client.set_pool_mode(&name, mode).await?;
    output.result(&pool, |pool| pool_table(std::slice::from_ref(pool)))?;
    Ok(ExitCode::SUCCESS)
}

fn with_error(status: &str, error: Option<&String>) -> String {
    error.map_or_else(|| status.to_owned(), |error| format!("{status} ({error})"))
}

fn tags_or_dash(tags: &Tags) -> String {
    or_dash((!tags.is_empty()).then(|| describe_tags(tags)))
}

pub(super) fn pool_table(pools: &[PoolView]) -> String {
    let row = |pool: &PoolView| {
        [
            pool.name.to_string(),
            pool.provider.to_string(),
            tags_or_dash(&pool.tags),
            format!("{} of {}", pool.runners, pool.max),
            pool.warm.to_string(),
            with_error(pool.mode.as_str(), pool.launch_error.as_ref()),
        ]
    };
    let header = ["POOL", "PROVIDER", "TAGS", "RUNNERS", "WARM", "STATUS"];
    ui::table(header, pools.iter().map(row), "No pools; only a server has them.")
}

pub(super) async fn runners(client: &Client, output: Output) -> Outcome {
    let row = |runner: &RunnerView| {
        let provider = &runner.provider;
        [
            runner.id.to_string(),
            runner.pool.to_string(),
            runner
                .name
                .as_ref()
                .map_or(provider.to_string(), |name| format!("{provider} ({name})")),
            tags_or_dash(&runner.tags),
            or_dash(runner.job.as_ref()),
            or_dash(runner.last_contact),
            with_error(runner.status.as_str(), runner.launch_error.as_ref()),
        ]
    };
    let header = ["RUNNER", "POOL", "PROVIDER", "TAGS", "JOB", "LAST CONTACT", "STATUS"];
    output.result(&client.runners().await?, |runners| {
        ui::table(header, runners.iter().map(row), "No runners.")
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn key(args: InTeam<KeyCommand>, client: &Client, output: Output) -> Outcome {
    let (command, team) = args.resolve(client).await?;
    match command {
        KeyCommand::Create { pool } => {
            let issued = client.create_key(&team, pool).await?;
            output.result(&issued, |issued| format!("{}\n", issued.key.expose()))?;
            let id = &issued.about.id;
            ui::note(&format!("This is {id}, for `tfleet runner start`. It is not shown again."));
        }
        KeyCommand::List => output.result(&client.keys(&team).await?, |keys| {
            let row = |KeyView { id, pool, tags, created_at, created_by, .. }: &KeyView| {
                let (tags, by) = (tags_or_dash(tags), created_by.clone());
                [id.to_string(), pool.to_string(), tags, created_at.to_string(), by]
            };
            ui::table(["KEY", "POOL", "TAGS", "CREATED", "BY"], keys.iter().map(row), "No keys.")
        })?,
        KeyCommand::Revoke { id } => {
            if !client.revoke_key(&team, &id).await?.revoked {
                let problem = Problem::not_found(format!("team `{team}` has no key `{id}`"));
                let hint = format!("see `tfleet runner key list --team {team}`");
                return Err(problem.hint(hint).into());
            }
            output
                .result(&json!({"id": id, "revoked": true}), |_| format!("{id} is revoked.\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
