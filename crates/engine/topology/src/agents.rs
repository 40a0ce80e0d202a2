//! Reads each `coder_agent`, and assigns it to the host resource that runs it.

use std::collections::{BTreeMap, HashMap, HashSet};

use tfleet_types::{
    AgentMetadata, CoderAgent, DisplayApps, Monitor, Monitoring, Problem, Result, Script, quoted,
};

use crate::attachments;
use crate::attachments::check_slug;
use crate::hosts::{Hosts, instance_id};
use crate::instances::{Attributes, Instance, Instances};

pub(crate) fn by_host<'a>(
    instances: &'a Instances<'a>,
    hosts: &Hosts<'a>,
) -> Result<BTreeMap<&'a str, Vec<CoderAgent>>> {
    let logins: HashMap<_, _> = instances
        .of_type("coder_agent_instance")
        .filter_map(|it| Some((it.values().some("agent_id")?, it.values().some("instance_id")?)))
        .collect();
    let (mut names, mut agents) = (HashSet::new(), Vec::new());
    for instance in instances.of_type("coder_agent") {
        let name = instance.name.to_ascii_lowercase();
        check_slug("agent name", &name, &instance.name)?;
        if !names.insert(name) {
            return Err(Problem::invalid(format!(
                "duplicate agent name {}",
                quoted(&instance.name)
            ))
            .hint("each `coder_agent` needs a unique block name (ignoring case) and at most one instance"));
        }
        if !hosts.has_node(instance) {
            return Err(Problem::invalid(format!(
                "agent {} has no node in the graph",
                quoted(&instance.label)
            ))
            .hint("make the graph from the same configuration, with `-type=plan`"));
        }
        let mut agent = read(instance);
        if let Some(login) = &mut agent.instance_id {
            *login = logins.get(&agent.id).cloned().unwrap_or_default();
        }
        agents.push((instance, agent));
    }
    attachments::assign_to_owners(instances, hosts, &mut agents)?;

    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for (instance, agent) in agents {
        if let Some(host) = hosts.carrying(instance) {
            by_host.entry(host).or_default().push(agent);
        }
    }
    Ok(by_host)
}

/// Copies the agent for `host`. An agent with no token or instance id logs in with the host's id.
pub(crate) fn on_host(agent: &CoderAgent, host: &Instance<'_>) -> CoderAgent {
    let mut agent = agent.clone();
    if agent.instance_id.as_deref() == Some("") {
        agent.instance_id = Some(instance_id(host));
    }
    agent
}

fn read(instance: &Instance<'_>) -> CoderAgent {
    let values = instance.values();
    let has_token = values.text("auth") == "token";
    let metadata = values.blocks("metadata").map(|item| AgentMetadata {
        key: item.text("key"),
        display_name: item.text("display_name"),
        script: item.text("script"),
        interval: item.number("interval"),
        timeout: item.number("timeout"),
        order: item.number("order"),
    });
    let mut agent = CoderAgent {
        name: instance.name.clone(),
        id: values.text("id"),
        os: values.text("os"),
        arch: values.text("arch"),
        dir: values.text("dir"),
        base_env: values.map("env"),
        connection_timeout: values.number("connection_timeout"),
        troubleshooting_url: values.text("troubleshooting_url"),
        motd_file: values.text("motd_file"),
        order: values.number("order"),
        api_key_scope: values.text("api_key_scope"),
        token: has_token.then(|| values.text("token")),
        instance_id: (!has_token).then(String::new),
        metadata: metadata.collect(),
        display_apps: display_apps(values.blocks("display_apps").next()),
        resources_monitoring: monitoring(values),
        ..CoderAgent::default()
    };
    agent
        .attachments
        .scripts
        .extend(startup_script(values).into_iter().chain(shutdown_script(values)));
    agent
}

fn display_apps(block: Option<Attributes<'_>>) -> DisplayApps {
    let flag = |name, usual| block.map_or(usual, |block| block.flag(name));
    DisplayApps {
        vscode: flag("vscode", true),
        vscode_insiders: flag("vscode_insiders", false),
        web_terminal: flag("web_terminal", true),
        ssh_helper: flag("ssh_helper", true),
        port_forwarding_helper: flag("port_forwarding_helper", true),
    }
}

fn monitoring(agent: Attributes<'_>) -> Monitoring {
    let monitors = |kind| {
        let blocks = agent.blocks("resources_monitoring").flat_map(move |block| block.blocks(kind));
        blocks.map(|block| Monitor {
            path: block.text("path"),
            enabled: block.flag("enabled"),
            threshold: block.number("threshold"),
        })
    };
    Monitoring { memory: monitors("memory").last(), volumes: monitors("volume").collect() }
}

fn startup_script(agent: Attributes<'_>) -> Option<Script> {
    let start_blocks_login = match agent.some("startup_script_behavior") {
        Some(behavior) => behavior == "blocking",
        None => agent.0["login_before_ready"] == false,
    };
    Some(Script {
        script: agent.some("startup_script")?,
        display_name: "Startup Script".into(),
        icon: "/emojis/25b6-fe0f.png".into(),
        log_path: "coder-startup-script.log".into(),
        run_on_start: true,
        start_blocks_login,
        ..Script::default()
    })
}

fn shutdown_script(agent: Attributes<'_>) -> Option<Script> {
    Some(Script {
        script: agent.some("shutdown_script")?,
        display_name: "Shutdown Script".into(),
        icon: "/emojis/25c0.png".into(),
        log_path: "coder-shutdown-script.log".into(),
        run_on_stop: true,
        ..Script::default()
    })
}
