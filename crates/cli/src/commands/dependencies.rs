//! `workspace dependencies`, and the previews of `plan --downstream`.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use tfleet_api_types::{
    DependencyEdge, DependencyGraph, Downstream, EdgeRequest, Preview, PreviewStatus, TriggerView,
};
use tfleet_client::Client;
use tfleet_types::{Changes, JobId, Problem};

use super::Outcome;
use crate::args::DependenciesArgs;
use crate::ui::{self, Output, or_dash};

pub(super) async fn run(args: DependenciesArgs, client: &Client, output: Output) -> Outcome {
    let DependenciesArgs { name, mermaid, add, output: outputs, remove } = args;
    if let Some(name) = &name {
        client.workspace(name).await?;
        if let Some(source) = add.or(remove.clone()) {
            client
                .change_dependency(name, &EdgeRequest { source, outputs, remove: remove.is_some() })
                .await?;
        }
    }
    let mut graph = client.dependencies().await?;
    name.iter().for_each(|name| narrow(&mut graph, name.as_str()));
    output.result(&graph, if mermaid { flowchart } else { describe })?;
    Ok(ExitCode::SUCCESS)
}

/// Keeps what is above `name`, and what is below it.
fn narrow(graph: &mut DependencyGraph, name: &str) {
    let reach = |ends: fn(&DependencyEdge) -> [&String; 2]| {
        let (mut found, mut queue) = (BTreeSet::from([name.to_owned()]), vec![name]);
        while let Some(from) = queue.pop() {
            let steps = graph
                .edges
                .iter()
                .map(ends)
                .filter(|[a, b]| *a == from && found.insert((*b).clone()));
            queue.extend(steps.map(|[_, b]| b.as_str()));
        }
        found
    };
    let (above, below) =
        (reach(|it| [&it.reader, &it.source]), reach(|it| [&it.source, &it.reader]));
    graph.edges.retain(|it| above.contains(&it.reader) || below.contains(&it.source));
    graph.triggers.retain(|it| above.contains(&it.workspace) || below.contains(&it.workspace));
    graph.cycles.retain(|cycle| cycle.iter().any(|it| above.contains(it) || below.contains(it)));
}

fn outputs_of(edge: &DependencyEdge) -> String {
    if edge.outputs.is_all() {
        "any".into()
    } else {
        Vec::from_iter(edge.outputs.iter().cloned()).join(", ")
    }
}

pub(super) fn describe_trigger(
    TriggerView { status, cause, job, reason, .. }: &TriggerView,
) -> String {
    let (job, reason) =
        (job.as_ref().map(|it| format!(" ({it})")), reason.as_ref().map(|it| format!("; {it}")));
    format!(
        "{}{}, since {cause}{}",
        status.as_str(),
        job.unwrap_or_default(),
        reason.unwrap_or_default()
    )
}

fn describe(graph: &DependencyGraph) -> String {
    let row = |it: &DependencyEdge| {
        [
            it.reader.clone(),
            it.source.clone(),
            outputs_of(it),
            if it.manual { "by hand" } else { "by a job" }.into(),
        ]
    };
    let triggers = graph.triggers.iter().map(|it| [it.workspace.clone(), describe_trigger(it)]);
    let cycles = graph
        .cycles
        .iter()
        .map(|it| format!("These read each other, and are never triggered: {}\n", it.join(", ")));
    ui::parts([
        ui::table(
            ["WORKSPACE", "READS", "OUTPUTS", "FOUND"],
            graph.edges.iter().map(row),
            "No workspace reads another.",
        ),
        ui::table(["WORKSPACE", "TRIGGER"], triggers, ""),
        cycles.collect(),
    ])
}

/// The names of workspaces and outputs have no character that ends a quoted label.
fn flowchart(graph: &DependencyGraph) -> String {
    let names = Vec::from_iter(BTreeSet::from_iter(
        graph.edges.iter().flat_map(|it| [&it.source, &it.reader]),
    ));
    let id = |name| or_dash(names.binary_search(&name).ok());
    let nodes = names.iter().map(|name| format!("  w{}[\"{name}\"]\n", id(name)));
    let arrow = |it: &DependencyEdge| if it.manual { "-.->" } else { "-->" };
    let edges = graph.edges.iter().map(|it| {
        format!("  w{} {}|\"{}\"| w{}\n", id(&it.source), arrow(it), outputs_of(it), id(&it.reader))
    });
    ui::plain(format!("flowchart LR\n{}", String::from_iter(nodes.chain(edges))))
}

pub(super) async fn preview(plan: &JobId, client: &Client) -> Result<Downstream, Problem> {
    let mut told = BTreeSet::new();
    loop {
        let downstream = client.downstream(plan).await?;
        if downstream.is_done {
            return Ok(downstream);
        }
        for running in downstream
            .previews
            .iter()
            .filter(|it| it.status == PreviewStatus::Running && told.insert(it.workspace.clone()))
        {
            ui::note(&format!("Previewing {}", running.workspace));
        }
        // Another team's job cannot be followed.
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

pub(super) fn describe_downstream(Downstream { previews, omitted, .. }: &Downstream) -> String {
    if previews.is_empty() {
        return "\nNo workspace reads an output that this plan changes.\n".into();
    }
    let one = |it: &Preview| {
        let result = match it.status {
            PreviewStatus::Planned if it.changes == Changes::default() => {
                "no resource changes".into()
            }
            PreviewStatus::Planned => it.changes.to_string(),
            PreviewStatus::Failed => "its plan fails".into(),
            PreviewStatus::Running | PreviewStatus::Skipped => "not previewed".into(),
        };
        let resources = it
            .resources
            .iter()
            .map(|change| format!("{} {}", change.action.as_str(), change.address));
        let unknown = format!(
            "Until the apply, tfleet cannot know the {} that it reads, so its real plan may differ.",
            it.unknown_outputs
        );
        let details = resources
            .chain(it.reason.clone())
            .chain((!it.unknown_outputs.is_empty()).then_some(unknown));
        let job = it.job.as_ref().map(|job| format!(" ({job})")).unwrap_or_default();
        format!(
            "  {}: {result}{job}\n{}",
            it.workspace,
            String::from_iter(details.map(|line| format!("    {line}\n")))
        )
    };
    let omitted = (*omitted > 0).then(|| format!("  {omitted} further down not previewed\n"));
    ui::plain(format!(
        "\nDownstream, with the planned outputs (a preview is never applied):\n{}",
        String::from_iter(previews.iter().map(one).chain(omitted))
    ))
}
