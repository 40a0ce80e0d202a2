//! `output`.

use std::process::ExitCode;

use tfleet_client::Client;
use tfleet_types::{Problem, list_first_few};

use super::Outcome;
use crate::args::OutputArgs;
use crate::ui::{self, Output};

/// The value on one line. It is not parsed, since a large number would lose digits.
fn json_of(output: &tfleet_types::Output) -> String {
    output.value.as_ref().map_or("null", |json| json.get()).lines().map(str::trim).collect()
}

pub(super) async fn run(
    OutputArgs { name, raw, of }: OutputArgs,
    client: &Client,
    output: Output,
) -> Outcome {
    let workspace = of.name(client).await?;
    let all = client.outputs(&workspace).await?;
    let Some(name) = name else {
        let line = |(name, it): (&String, &tfleet_types::Output)| {
            ui::plain(format!(
                "{name} = {}\n",
                if it.sensitive { "<sensitive>".into() } else { json_of(it) }
            ))
        };
        if all.is_empty() {
            ui::note(&format!("Workspace {workspace} has no outputs."));
        }
        output.result(&all, |all| all.iter().map(line).collect())?;
        return Ok(ExitCode::SUCCESS);
    };
    let found = all.get(&name).ok_or_else(|| {
        let known = list_first_few(all.keys()).unwrap_or_else(|| "none".into());
        Problem::not_found(format!("workspace `{workspace}` has no output `{name}`"))
            .hint(format!("it has {known}"))
    })?;
    let json = json_of(found);
    if !raw {
        output.result(&found.value, |_| ui::plain(format!("{json}\n")))?;
    } else if json.starts_with(['[', '{', 'n']) {
        let message =
            format!("--raw prints only a string, a number or a boolean, and `{name}` is none");
        return Err(Problem::invalid(message).hint("use --json").into());
    } else {
        let text = serde_json::from_str::<String>(&json).unwrap_or(json);
        ui::written(std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()))?;
    }
    Ok(ExitCode::SUCCESS)
}
