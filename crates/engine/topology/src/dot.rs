//! Reading the DOT that `graph` prints: one node or edge to a line.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::io::BufRead;

use tfleet_types::{Edge, Resource, without_indexes};

/// What each node depends on directly. A node is anything the engine evaluates.
#[derive(Default)]
pub struct Dependencies {
    pub(crate) edges: BTreeMap<String, Vec<String>>,
    /// The label of each declared node. A node that appears only in edges has none.
    pub labels: BTreeMap<String, String>,
    /// Why the input is not a complete graph. The parts that could be read are still kept.
    pub(crate) fault: Option<String>,
}

impl Dependencies {
    pub fn read(dot: impl BufRead) -> io::Result<Self> {
        let (mut graph, mut is_begun, mut depth) = (Self::default(), false, 0i64);
        for (number, line) in (1..).zip(dot.lines()) {
            let line = line?;
            let line = line.trim();
            if !line.starts_with('"') {
                is_begun |= line.starts_with("digraph");
                depth += line.matches('{').count() as i64 - line.matches('}').count() as i64;
            } else if graph.take_in(line).is_none() {
                graph.fault.get_or_insert(format!("line {number} is neither a node nor an edge"));
            }
        }
        if !is_begun {
            graph.fault = Some("it has no `digraph`".into());
        } else if depth != 0 {
            graph.fault.get_or_insert("it is cut off".into());
        }
        Ok(graph)
    }

    fn take_in(&mut self, line: &str) -> Option<()> {
        let (node, rest) = quoted(line)?;
        if let Some(rest) = rest.trim_start().strip_prefix("->") {
            let (to, _) = quoted(rest)?;
            self.edges.entry(node).or_default().push(to);
        } else if let Some((_, rest)) = rest.split_once("label") {
            self.labels.insert(node, quoted(rest.trim_start().strip_prefix('=')?)?.0);
        }
        Some(())
    }

    /// Which of `resources` depend on which, looking through locals, variables, outputs, data
    /// sources and anything else between them.
    pub fn edges_between(&self, resources: &[Resource]) -> Vec<Edge> {
        let labels: BTreeSet<_> = resources.iter().map(|r| without_indexes(&r.address)).collect();
        let mut edges = BTreeSet::new();
        for (node, direct) in self.edges.iter().filter(|(node, _)| labels.contains(label(node))) {
            let (mut pending, mut seen): (Vec<_>, _) = (direct.iter().collect(), BTreeSet::new());
            while let Some(next) = pending.pop() {
                if labels.contains(label(next)) {
                    edges.insert(Edge { from: label(node).to_owned(), to: label(next).to_owned() });
                } else if seen.insert(next) {
                    pending.extend(self.edges.get(next).into_iter().flatten());
                }
            }
        }
        edges.into_iter().filter(|edge| edge.from != edge.to).collect()
    }
}

/// Splits `text` into its leading quoted string, unescaped, and the rest.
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
