//! Formats templates and their workspaces as text.

use std::time::Duration;

use tfleet_api_types::{
    JobView, LifecycleStatus, LifecycleView, PrebuildsView, TemplateView, VersionView,
};
use tfleet_types::{
    Blueprint, Component, CostEstimate, Parameter, Preset, Schedule, TemplateVariable, Timestamp,
    Topology, describe_tags, format_duration,
};

use super::job::{describe_source, outputs};
use super::{YELLOW, fields, paint, parts, plain, section, table};

/// The parameter's type and constraints.
pub(super) fn constraints(parameter: &Parameter) -> String {
    let Parameter { kind, options, validation, .. } = parameter;
    let options: Vec<_> = options.iter().map(|option| option.value.as_str()).collect();
    let all = [
        Some(kind.clone()),
        (!options.is_empty()).then(|| options.join(" | ")),
        validation.min.map(|min| format!("at least {min}")),
        validation.max.map(|max| format!("at most {max}")),
        (!validation.regex.is_empty()).then(|| format!("matching {}", validation.regex)),
        Some(validation.monotonic.clone()),
        (!parameter.mutable).then(|| "immutable".into()),
        parameter.ephemeral.then(|| "for one build".into()),
    ];
    all.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

fn parameters(parameters: &[Parameter]) -> String {
    let row = |it: &Parameter| {
        let default = if it.required { "(required)".into() } else { it.default.clone() };
        [it.name.clone(), default, constraints(it), it.description.clone()]
    };
    table(["PARAMETER", "DEFAULT", "TYPE", "DESCRIPTION"], parameters.iter().map(row), "")
}

fn presets(presets: &[Preset], stock: &[PrebuildsView]) -> String {
    let row = |preset: &Preset| {
        let values: Vec<_> =
            preset.parameters.iter().map(|it| format!("{}={}", it.name, it.value)).collect();
        let prebuilt = match (stock.iter().find(|it| it.preset == preset.name), &preset.prebuilds) {
            (Some(stock), _) => format!("{} of {} ready", stock.ready, stock.wanted),
            (None, Some(prebuilds)) => format!("{} wanted", prebuilds.instances),
            (None, None) => "-".into(),
        };
        let default = if preset.default { " (default)" } else { "" };
        [format!("{}{default}", preset.name), prebuilt, values.join(", ")]
    };
    table(["PRESET", "PREBUILT", "VALUES"], presets.iter().map(row), "")
}

fn resources(resources: &[Component]) -> String {
    let mut lines = Vec::new();
    for resource in resources {
        let cost = (resource.daily_cost > 0).then(|| format!(", {} a day", resource.daily_cost));
        lines.push(format!("  {}{}", resource.address, cost.unwrap_or_default()));
        for item in &resource.metadata {
            let is_hidden = item.sensitive && item.value.is_empty();
            lines.push(format!(
                "    {}: {}",
                item.key,
                if is_hidden { "(sensitive)" } else { &item.value }
            ));
        }
        for agent in &resource.agents {
            lines.push(format!("    agent {} ({}/{})", agent.name, agent.os, agent.arch));
            lines
                .extend(agent.attachments.apps.iter().map(|app| format!("      app {}", app.slug)));
        }
    }
    lines.into_iter().map(|line| plain(line.replace('\n', " ")) + "\n").collect()
}

pub(crate) fn describe_topology(topology: &Topology) -> String {
    let auth: Vec<_> = topology.external_auth.iter().map(|auth| auth.id.as_str()).collect();
    let head = fields([
        ("Daily cost", Some(topology.daily_cost.to_string())),
        ("AI tasks", (topology.ai_task_count > 0).then(|| topology.ai_task_count.to_string())),
        ("External auth", (!auth.is_empty()).then(|| auth.join(", "))),
    ]);
    let resources = section("Resources", resources(&topology.resources));
    parts([head + &resources, parameters(&topology.parameters), presets(&topology.presets, &[])])
}

pub(crate) fn describe_template(template: &TemplateView, version: &VersionView) -> String {
    let archived = if template.archived { " (archived)" } else { "" };
    let head = fields([
        ("Template", Some(format!("{}{archived}", template.name))),
        ("Only for", template.access.as_ref().map(|_| template.audience())),
        ("Version", Some(format!("{}, {}", version.version, version.status.as_str()))),
        ("Message", Some(version.message.clone()).filter(|message| !message.is_empty())),
        (
            "Pushed",
            Some(format!("{} by {}, as {}", version.created_at, version.actor, version.job)),
        ),
        ("Source", Some(describe_source(&version.source))),
        ("Tags", (!version.tags.is_empty()).then(|| describe_tags(&version.tags))),
        ("Error", version.error.as_ref().map(|error| error.message.clone())),
    ]);
    let Some(found) = &version.contents else { return head };
    let is_active = template.active_version == Some(version.version);
    let stock = if is_active { &template.prebuilds[..] } else { &[] };
    let of_claims = stock.iter().flat_map(|it| {
        let replaced = it.claim_replaces.iter().flatten();
        replaced.map(|what| format!("a claim of preset {} replaces {what}", it.preset))
    });
    let of_prebuilds =
        template.prebuild_error.iter().map(|error| format!("prebuilds fail: {error}"));
    let warnings = found.warnings.iter().cloned().chain(of_claims).chain(of_prebuilds);
    let warnings =
        warnings.map(|text| format!("{} {}\n", paint(YELLOW.bold(), "warning:"), plain(text)));
    let head = head + &schedule(&found.schedule) + &footprints(found);
    parts([
        head,
        parameters(&found.parameters),
        presets(&found.presets, stock),
        publishers(found),
        warnings.collect(),
    ])
}

fn footprints(found: &Blueprint) -> String {
    let footprint = |when, CostEstimate { resources: all, daily_cost }: &CostEstimate| {
        let lines = if all.is_empty() { "  nothing\n".into() } else { resources(all) };
        section(&format!("{when}, at {daily_cost} a day"), lines)
    };
    footprint("Started", &found.started) + &footprint("Stopped", &found.stopped)
}

/// The variables and pinned modules, which the template's publisher sets and its users cannot.
fn publishers(found: &Blueprint) -> String {
    let variable = |it: &TemplateVariable| {
        let value = if it.sensitive { "(sensitive)".into() } else { it.value.to_string() };
        [it.name.clone(), value, it.description.clone()]
    };
    let modules = found
        .modules
        .iter()
        .map(|it| [it.key.clone(), it.source.clone(), it.version.clone().unwrap_or_default()]);
    parts([
        table(["VARIABLE", "VALUE", "DESCRIPTION"], found.variables.iter().map(variable), ""),
        table(["MODULE", "PINNED FROM", "VERSION"], modules, ""),
    ])
}

fn schedule(schedule: &Schedule) -> String {
    let zone = schedule.time_zone.as_deref().unwrap_or("UTC");
    let at = |cron: &Option<String>| cron.as_ref().map(|cron| format!("{cron} ({zone})"));
    let after = |millis: Option<u64>| millis.map(Duration::from_millis).map(format_duration);
    fields([
        ("Starts at", at(&schedule.start_at)),
        ("Stops at", at(&schedule.stop_at)),
        ("Stops after", after(schedule.stop_after_ms)),
        ("Deleted after", after(schedule.delete_after_ms)),
    ])
}

fn alarms(LifecycleView { next, .. }: &LifecycleView) -> String {
    let at = |time: Option<Timestamp>| time.map(|time| time.to_string());
    fields([
        ("Next start", at(next.start)),
        ("Next stop", at(next.stop)),
        ("Deletion", at(next.delete)),
    ])
}

pub(crate) fn describe_schedule(lifecycle: &LifecycleView) -> String {
    let text = schedule(&lifecycle.schedule) + &alarms(lifecycle);
    if text.is_empty() { format!("{} has no schedule.\n", lifecycle.name) } else { text }
}

pub(crate) fn conclude_build(lifecycle: &LifecycleView) -> String {
    let LifecycleView { name, status, daily_cost, .. } = lifecycle;
    match status {
        LifecycleStatus::Deleted => format!("{name} is deleted.\n"),
        _ => format!(
            "{name} is {}, and costs {daily_cost} a day.\n{}",
            status.as_str(),
            alarms(lifecycle)
        ),
    }
}

/// `applied` is the job of the workspace's last applied build, unless that job has expired.
pub(crate) fn describe_lifecycle(lifecycle: &LifecycleView, applied: Option<&JobView>) -> String {
    let outdated =
        if lifecycle.outdated { "; `tfleet workspace update` gets the active one" } else { "" };
    let head = fields([
        ("Status", Some(lifecycle.status.as_str().to_owned())),
        ("Owner", Some(lifecycle.owner.clone())),
        (
            "Template",
            Some(format!("{}, version {}{outdated}", lifecycle.template, lifecycle.version)),
        ),
        ("Preset", lifecycle.preset.clone()),
        ("Daily cost", Some(lifecycle.daily_cost.to_string())),
        ("Last error", lifecycle.error.clone()),
    ]);
    let values =
        lifecycle.parameters.iter().map(|(name, value)| plain(format!("  {name} = {value}\n")));
    let made = applied.and_then(|job| job.graph.as_ref()).map(|graph| resources(&graph.resources));
    head + &schedule(&lifecycle.schedule)
        + &alarms(lifecycle)
        + &section("Parameters", values.collect())
        + &section("Resources", made.unwrap_or_default())
        + &applied.map(outputs).unwrap_or_default()
}
