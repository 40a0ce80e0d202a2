//! Finds the nearest host for each agent and metadata block. A host is a resource
//! that can have them.

use std::collections::{HashMap, HashSet};

use crate::dot::Dependencies;
use crate::instances::{Instance, Instances};

type Adjacent<'a> = HashMap<&'a str, Vec<&'a str>>;
/// For each node, how many edges away the nearest host is, and its label.
type Nearest<'a> = HashMap<&'a str, (u32, &'a str)>;

/// Each type of virtual machine, and the attributes with its size and its id.
const MACHINES: [(&str, &str, &str); 5] = [
    ("aws_instance", "instance_type", "id"),
    ("aws_spot_instance_request", "instance_type", "spot_instance_id"),
    ("google_compute_instance", "machine_type", "instance_id"),
    ("azurerm_linux_virtual_machine", "size", "virtual_machine_id"),
    ("azurerm_windows_virtual_machine", "size", "virtual_machine_id"),
];

pub(crate) fn instance_type(host: &Instance<'_>) -> String {
    let machine = MACHINES.iter().find(|(kind, ..)| *kind == host.kind);
    machine.map(|(_, size, _)| host.values().text(size)).unwrap_or_default()
}

pub(crate) fn instance_id(host: &Instance<'_>) -> String {
    let machine = MACHINES.iter().find(|(kind, ..)| *kind == host.kind);
    machine.map(|(.., id)| host.values().text(id)).unwrap_or_default()
}

pub(crate) struct Hosts<'a> {
    graph: &'a Dependencies,
    nodes_by_label: Adjacent<'a>,
    /// Each node's nearest host among the hosts that depend on the node.
    above: Nearest<'a>,
    /// Each node's nearest host among the hosts that the node depends on.
    below: Nearest<'a>,
    /// Each host's label by its id. The value is `None` if several hosts share the id.
    by_id: HashMap<String, Option<&'a str>>,
}

impl<'a> Hosts<'a> {
    pub(crate) fn new(instances: &'a Instances<'a>, graph: &'a Dependencies) -> Self {
        let is_host = |it: &&Instance<'_>| {
            !it.kind.starts_with("coder_") || it.kind == "coder_external_agent"
        };
        let hosts: Vec<_> = instances.managed().filter(is_host).collect();
        let labels: HashSet<_> = hosts.iter().map(|host| host.label.as_str()).collect();
        let (mut nodes_by_label, mut starts) = (Adjacent::new(), Vec::new());
        for (node, label) in &graph.labels {
            nodes_by_label.entry(label).or_default().push(node);
            starts
                .extend(labels.contains(label.as_str()).then_some((node.as_str(), label.as_str())));
        }
        let (mut forwards, mut backwards) = (Adjacent::new(), Adjacent::new());
        for (from, targets) in &graph.edges {
            for to in targets {
                forwards.entry(from).or_default().push(to);
                backwards.entry(to).or_default().push(from);
            }
        }
        let mut by_id = HashMap::new();
        if instances.of_type("coder_metadata").any(|it| it.values().some("resource_id").is_some()) {
            for (host, id) in hosts.iter().filter_map(|it| Some((it, it.values().some("id")?))) {
                let label = Some(host.label.as_str());
                by_id.entry(id).or_insert(label).take_if(|first| Some(*first) != label);
            }
        }
        let (above, below) = (spread(&starts, &forwards), spread(&starts, &backwards));
        Self { graph, nodes_by_label, above, below, by_id }
    }

    fn nodes(&self, instance: &Instance<'_>) -> &[&'a str] {
        self.nodes_by_label.get(instance.label.as_str()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn has_node(&self, instance: &Instance<'_>) -> bool {
        !self.nodes(instance).is_empty()
    }

    /// The labels of the nodes that `instance` depends on directly.
    pub(crate) fn next_to(&self, instance: &Instance<'_>) -> impl Iterator<Item = &'a str> {
        let Dependencies { edges, labels, .. } = self.graph;
        let targets = self.nodes(instance).iter().filter_map(|&node| edges.get(node)).flatten();
        targets.filter_map(|target| labels.get(target)).map(String::as_str)
    }

    fn nearest(&self, instance: &Instance<'_>, way: &Nearest<'a>) -> Option<&'a str> {
        self.nodes(instance).iter().filter_map(|node| way.get(node)).min().map(|&(_, host)| host)
    }

    pub(crate) fn carrying(&self, agent: &Instance<'_>) -> Option<&'a str> {
        self.nearest(agent, &self.above)
    }

    /// The host that `metadata` describes. `resource_id` is tried before the graph, since metadata
    /// often depends on other resources too.
    pub(crate) fn described_by(&self, metadata: &Instance<'_>) -> Option<&'a str> {
        let named = self.by_id.get(&metadata.values().text("resource_id")).copied().flatten();
        named.filter(|_| self.has_node(metadata)).or_else(|| self.nearest(metadata, &self.below))
    }
}

/// One breadth-first search from all hosts at once, so the time is linear in the graph's size.
fn spread<'a>(starts: &[(&'a str, &'a str)], adjacent: &Adjacent<'a>) -> Nearest<'a> {
    let mut nearest: Nearest<'a> = starts.iter().map(|&(node, host)| (node, (0, host))).collect();
    let mut front: Vec<_> = nearest.keys().copied().collect();
    while !front.is_empty() {
        for node in std::mem::take(&mut front) {
            let (distance, host) = nearest[node];
            let offer = (distance + 1, host);
            for &next in adjacent.get(node).into_iter().flatten() {
                let best = nearest.entry(next).or_insert_with(|| {
                    front.push(next);
                    offer
                });
                *best = offer.min(*best);
            }
        }
    }
    nearest
}
