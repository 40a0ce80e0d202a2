//! Reading the DOT that `graph` prints: one node or edge to a line.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead};

use tfleet_model::{Edge, Resource};

/// What each node depends on directly. A node is anything the engine evaluates.
pub(crate) struct Dependencies(BTreeMap<String, Vec<String>>);

impl Dependencies {
    pub(crate) fn read(dot: impl BufRead) -> io::Result<Self> {
        let mut graph: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for line in dot.lines() {
            if let Some((from, to)) = edge(&line?) {
                graph.entry(from).or_default().push(to);
            }
        }
        Ok(Self(graph))
    }

    /// Which of `resources` depend on which, looking through locals, variables, outputs, data
    /// sources and anything else between them.
    pub(crate) fn edges_between(&self, resources: &[Resource]) -> Vec<Edge> {
        let labels: BTreeSet<_> = resources.iter().map(|r| without_indexes(&r.address)).collect();
        let mut edges = BTreeSet::new();
        for (node, direct) in self.0.iter().filter(|(node, _)| labels.contains(label(node))) {
            let (mut pending, mut seen): (Vec<_>, _) = (direct.iter().collect(), BTreeSet::new());
            while let Some(next) = pending.pop() {
                if labels.contains(label(next)) {
                    edges.insert(Edge { from: label(node).to_owned(), to: label(next).to_owned() });
                } else if seen.insert(next) {
                    pending.extend(self.0.get(next).into_iter().flatten());
                }
            }
        }
        edges.into_iter().filter(|edge| edge.from != edge.to).collect()
    }
}

fn edge(line: &str) -> Option<(String, String)> {
    let (from, rest) = quoted(line)?;
    let (to, _) = quoted(rest.trim_start().strip_prefix("->")?)?;
    Some((from, to))
}

/// The string that `text` starts with, and what follows it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let mut rest = text.trim_start().strip_prefix('"')?.chars();
    let mut string = String::new();
    loop {
        match rest.next()? {
            '"' => return Some((string, rest.as_str())),
            '\\' => string.push(rest.next()?),
            other => string.push(other),
        }
    }
}

fn label(node: &str) -> &str {
    let node = node.strip_prefix("[root] ").unwrap_or(node);
    node.strip_suffix(" (expand)").unwrap_or(node)
}

/// `module.a["x]"].b.c[0]` as `module.a.b.c`.
fn without_indexes(address: &str) -> String {
    let (mut plain, mut rest) = (String::new(), address);
    while let Some((before, index)) = rest.split_once('[') {
        plain += before;
        let after_key = quoted(index).map_or(index, |(_, after)| after);
        rest = after_key.split_once(']').map_or("", |(_, after)| after);
    }
    plain + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_pass_through_what_is_no_resource_and_survive_cycles() {
        let dot = r#"digraph {
            "[root] a.x (expand)" [label = "a.x", shape = "box"]
            "[root] module.m.b.y (expand)" -> "[root] local.l (expand)"
            "[root] local.l (expand)" -> "[root] provider[\"p -> q\"]"
            "[root] provider[\"p -> q\"]" -> "[root] local.l (expand)"
            "[root] provider[\"p -> q\"]" -> "[root] a.x (expand)"
            "[root] a.x (expand)" -> "unterminated
        }"#;
        let resources = ["a.x[0]", r#"module.m["k\"]["].b.y[1]"#].map(|address| Resource {
            address: address.into(),
            kind: String::new(),
            name: String::new(),
        });
        let edges = Dependencies::read(dot.as_bytes()).unwrap().edges_between(&resources);
        assert_eq!(edges, [Edge { from: "module.m.b.y".into(), to: "a.x".into() }]);
    }
}
