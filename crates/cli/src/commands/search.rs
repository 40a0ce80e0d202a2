//! `search`.

use std::process::ExitCode;

use tfleet_api_types::{FoundResource, FoundUsage, SearchQuery, UsageQuery};
use tfleet_client::Client;
use tfleet_types::UsageKind;

use super::Outcome;
use crate::args::SearchArgs;
use crate::ui::{self, Output, or_dash};

pub(super) async fn run(
    SearchArgs { text, module, provider, engine, version }: SearchArgs,
    client: &Client,
    output: Output,
) -> Outcome {
    let kinds =
        [(UsageKind::Module, module), (UsageKind::Provider, provider), (UsageKind::Engine, engine)];
    if let Some((kind, text)) = kinds.into_iter().find_map(|(kind, text)| Some((kind, text?))) {
        let text = if kind == UsageKind::Engine && text.eq_ignore_ascii_case("opentofu") {
            "tofu".into()
        } else {
            text
        };
        let row = |it: &FoundUsage| {
            [it.workspace.to_string(), it.usage.name.clone(), or_dash(it.usage.version.as_ref())]
        };
        let found = client.usage(&UsageQuery { kind, text, version }).await?;
        output.result(&found, |all| {
            ui::table(
                ["WORKSPACE", "USES", "VERSION"],
                all.iter().map(row),
                "No workspace uses that.",
            )
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let found = client.search(&SearchQuery { text: text.unwrap_or_default() }).await?;
    let row = |FoundResource { workspace, resource }: &FoundResource| {
        [
            workspace.to_string(),
            resource.address.clone(),
            or_dash(resource.id.as_ref()),
            or_dash(resource.name.as_ref()),
        ]
    };
    output.result(&found.items, |all| {
        ui::table(
            ["WORKSPACE", "ADDRESS", "ID", "NAME"],
            all.iter().map(row),
            "No resource matches.",
        )
    })?;
    if found.omitted > 0 {
        ui::note(&format!("{} more resources match; give a longer text.", found.omitted));
    }
    Ok(ExitCode::SUCCESS)
}
