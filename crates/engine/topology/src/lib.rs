//! Interprets a plan or a state, with its dependency graph, as Coder does: which resource has which
//! agent, app and metadata, and which choices the template offers its users.

pub mod dot;

mod agents;
mod attachments;
mod choices;
mod hosts;
mod instances;
mod secrets;

use std::collections::BTreeMap;

use tfleet_types::{AiTask, Component, MetadataItem, Problem, Result, Topology};

pub use crate::choices::{check_parameters, check_presets, unknown_parameter_warnings};
use crate::dot::Dependencies;
use crate::hosts::Hosts;
use crate::instances::{Instance, Instances};
pub use crate::secrets::{check_choices, redact};

/// These types are shown as parts of other resources, not as resources of their own.
const ATTACHMENTS: [&str; 5] =
    ["coder_agent", "coder_agent_instance", "coder_app", "coder_script", "coder_metadata"];

/// Converts the output of `show -json` and of `graph` to a topology. Nothing is masked.
pub fn convert(show: &str, dot: &str) -> Result<Topology> {
    let graph =
        Dependencies::read(dot.as_bytes()).map_err(|error| unreadable(&error.to_string()))?;
    convert_with(show, &graph)
}

fn unreadable(fault: &str) -> Problem {
    Problem::invalid(format!("the DOT graph cannot be read: {fault}"))
        .hint("make it with `terraform graph -type=plan`")
}

pub fn convert_with(show: &str, graph: &Dependencies) -> Result<Topology> {
    if let Some(fault) = &graph.fault {
        return Err(unreadable(fault));
    }
    let instances = Instances::read(show)?;
    let hosts = Hosts::new(&instances, graph);
    let agents = agents::by_host(&instances, &hosts)?;
    let metadata = metadata_by_host(&instances, &hosts)?;

    let component = |instance: &Instance<'_>| {
        let mut component = Component {
            address: instance.address.clone(),
            kind: instance.kind.clone(),
            name: instance.name.clone(),
            module_path: instance.module_path.clone(),
            instance_type: hosts::instance_type(instance),
            ..Component::default()
        };
        let carried = agents.get(instance.label.as_str()).into_iter().flatten();
        component.agents = carried.map(|agent| agents::on_host(agent, instance)).collect();
        if let Some(metadata) = metadata.get(instance.label.as_str()) {
            describe(&mut component, metadata);
        }
        component
    };
    let shown = instances.managed().filter(|it| !ATTACHMENTS.contains(&it.kind.as_str()));
    let costs = instances.of_type("coder_metadata").map(|it| it.values().count("daily_cost"));
    let parameters = choices::parameters(&instances)?;
    let presets = choices::presets(&instances)?;
    let ai_tasks: Vec<_> = instances.in_walk_order("coder_ai_task").map(ai_task).collect();
    Ok(Topology {
        resources: shown.map(component).collect(),
        warnings: choices::unknown_parameter_warnings(&presets, &parameters),
        parameters,
        presets,
        external_auth: choices::external_auth(&instances),
        ai_task_count: ai_tasks.len().try_into().unwrap_or(u32::MAX),
        ai_tasks,
        has_external_agents: graph.labels.values().any(|it| type_in(it) == "coder_external_agent"),
        daily_cost: costs.fold(0, u64::saturating_add),
    })
}

fn type_in(mut label: &str) -> &str {
    while let Some((_, rest)) = label.strip_prefix("module.").and_then(|it| it.split_once('.')) {
        label = rest;
    }
    label.split('.').next().unwrap_or_default()
}

fn metadata_by_host<'a>(
    instances: &'a Instances<'a>,
    hosts: &Hosts<'a>,
) -> Result<BTreeMap<&'a str, &'a Instance<'a>>> {
    let mut by_host = BTreeMap::new();
    for metadata in instances.of_type("coder_metadata") {
        if let Some(host) = hosts.described_by(metadata)
            && let Some(first) = by_host.insert(host, metadata)
        {
            return Err(Problem::invalid(format!(
                "duplicate metadata on resource `{host}`: {} and {}",
                first.address, metadata.address
            )));
        }
    }
    Ok(by_host)
}

fn describe(component: &mut Component, metadata: &Instance<'_>) {
    let values = metadata.values();
    component.hidden = values.flag("hide");
    component.icon = values.text("icon");
    component.daily_cost = values.count("daily_cost");
    let items = values.blocks("item").map(|item| MetadataItem {
        key: item.text("key"),
        value: item.text("value"),
        sensitive: item.flag("sensitive"),
        is_null: item.flag("is_null"),
    });
    component.metadata = items.collect();
}

fn ai_task(task: &Instance<'_>) -> AiTask {
    let values = task.values();
    let in_sidebar = || values.blocks("sidebar_app").next().map(|app| app.text("id"));
    AiTask {
        id: values.text("id"),
        app_id: values.some("app_id").or_else(in_sidebar).unwrap_or_default(),
    }
}
