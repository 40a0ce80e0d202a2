//! The devcontainers, apps, scripts and environment that agents own.

use std::collections::{HashMap, HashSet};

use tfleet_types::{
    Attachments, CoderAgent, CoderApp, Devcontainer, EnvItem, Healthcheck, Problem, Result, Script,
    quoted,
};

use crate::hosts::Hosts;
use crate::instances::{Attributes, Instance, Instances};

/// The index of an agent, and optionally the index of one of its devcontainers.
type Owner = (usize, Option<usize>);

#[derive(Default)]
struct Owners<'a> {
    by_id: HashMap<String, Owner>,
    /// Owners whose id is not known yet, as in a plan.
    by_label: HashMap<&'a str, Owner>,
}

impl<'a> Owners<'a> {
    fn add(&mut self, instance: &'a Instance<'_>, id: &str, owner: Owner) {
        match instance.values().some(id) {
            Some(id) => self.by_id.entry(id).or_insert(owner),
            None => self.by_label.entry(&instance.label).or_insert(owner),
        };
    }

    fn of(&self, item: &Instance<'_>, hosts: &Hosts<'_>) -> Option<Owner> {
        match item.values().some("agent_id") {
            Some(id) => self.by_id.get(&id).copied(),
            None => hosts.next_to(item).filter_map(|label| self.by_label.get(label)).min().copied(),
        }
    }
}

fn attachments<'a>(
    agents: &'a mut [(&Instance<'_>, CoderAgent)],
    (agent, devcontainer): Owner,
) -> &'a mut Attachments {
    let (_, agent) = &mut agents[agent];
    match devcontainer {
        Some(place) => &mut agent.devcontainers[place].attachments,
        None => &mut agent.attachments,
    }
}

/// Assigns each attachment to its agent or devcontainer. An attachment with no owner is dropped.
pub(crate) fn assign_to_owners<'a>(
    instances: &'a Instances<'a>,
    hosts: &Hosts<'a>,
    agents: &mut [(&'a Instance<'a>, CoderAgent)],
) -> Result<()> {
    let mut owners = Owners::default();
    for (place, (instance, _)) in agents.iter().enumerate() {
        owners.add(instance, "id", (place, None));
    }
    for instance in instances.of_type("coder_devcontainer") {
        if let Some((agent, None)) = owners.of(instance, hosts) {
            let own = &mut agents[agent].1.devcontainers;
            owners.add(instance, "subagent_id", (agent, Some(own.len())));
            own.push(devcontainer(instance));
        }
    }
    let mut slugs = HashSet::new();
    for instance in instances.of_type("coder_app") {
        let app = app(instance);
        check_slug("app slug", &app.slug, &app.slug)?;
        if !slugs.insert(app.slug.clone()) {
            return Err(Problem::invalid(format!("duplicate app slug {}", quoted(&app.slug)))
                .hint("give each `coder_app` of the template a `slug` of its own"));
        }
        if let Some(owner) = owners.of(instance, hosts) {
            attachments(agents, owner).apps.push(app);
        }
    }
    let owned =
        |kind| instances.of_type(kind).filter_map(|it| Some((owners.of(it, hosts)?, it.values())));
    for (owner, values) in owned("coder_script") {
        attachments(agents, owner).scripts.push(script(values));
    }
    for (owner, values) in owned("coder_env") {
        attachments(agents, owner).env.push(EnvItem {
            name: values.text("name"),
            value: values.text("value"),
            merge_strategy: values.text("merge_strategy"),
        });
    }
    Ok(())
}

/// Checks that `slug` can be part of a host name.
pub(crate) fn check_slug(what: &str, slug: &str, shown: &str) -> Result<()> {
    let is_word = |word: &str| {
        !word.is_empty()
            && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    if slug.split('-').all(is_word) {
        return Ok(());
    }
    Err(Problem::invalid(format!("invalid {what} {}", quoted(shown)))
        .hint("use lower-case letters and digits, with single hyphens between them"))
}

fn devcontainer(instance: &Instance<'_>) -> Devcontainer {
    let values = instance.values();
    Devcontainer {
        name: instance.name.clone(),
        id: values.text("id"),
        workspace_folder: values.text("workspace_folder"),
        config_path: values.text("config_path"),
        subagent_id: values.text("subagent_id"),
        attachments: Attachments::default(),
    }
}

fn app(instance: &Instance<'_>) -> CoderApp {
    let values = instance.values();
    let slug = values.some("slug").unwrap_or_else(|| instance.name.clone());
    let name = values.some("display_name").or_else(|| values.some("name"));
    let setting =
        |name, usual: &str| values.some(name).unwrap_or_else(|| usual.into()).to_lowercase();
    CoderApp {
        display_name: name.unwrap_or_else(|| slug.clone()),
        slug,
        id: values.text("id"),
        url: values.text("url"),
        command: values.text("command"),
        icon: values.text("icon"),
        external: values.flag("external"),
        subdomain: values.flag("subdomain"),
        order: values.number("order"),
        group: values.text("group"),
        hidden: values.flag("hidden"),
        tooltip: values.text("tooltip"),
        healthcheck: values.blocks("healthcheck").next().map(|check| Healthcheck {
            url: check.text("url"),
            interval: check.number("interval"),
            threshold: check.number("threshold"),
        }),
        share: setting("share", "owner"),
        open_in: setting("open_in", "slim-window"),
    }
}

fn script(values: Attributes<'_>) -> Script {
    Script {
        display_name: values.text("display_name"),
        icon: values.text("icon"),
        script: values.text("script"),
        cron: values.text("cron"),
        log_path: values.text("log_path"),
        run_on_start: values.flag("run_on_start"),
        run_on_stop: values.flag("run_on_stop"),
        start_blocks_login: values.flag("start_blocks_login"),
        timeout: values.number("timeout"),
    }
}
