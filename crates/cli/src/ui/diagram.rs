//! A job's graph in Mermaid or DOT.

use std::collections::BTreeMap;

use tfleet_api_types::JobView;
use tfleet_types::without_indexes;

use crate::args::Notation;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Resource,
    Agent,
    App,
}

/// Nodes are identified by index, so a name is never parsed as Mermaid or DOT syntax.
#[derive(Default)]
struct Diagram {
    nodes: Vec<(String, Shape)>,
    edges: Vec<(usize, usize)>,
}

impl Diagram {
    /// All instances of a block form one node. Edges point from a node to its dependencies, and to
    /// the agents or apps that it hosts.
    fn of(job: &JobView) -> Self {
        let mut counts = BTreeMap::<_, u32>::new();
        let drawn_apart =
            |kind: &str| job.graph.is_some() && matches!(kind, "coder_agent" | "coder_app");
        for resource in job.resources.iter().flatten().filter(|it| !drawn_apart(&it.kind)) {
            *counts.entry(without_indexes(&resource.address)).or_default() += 1;
        }
        let (mut diagram, mut places) = (Self::default(), BTreeMap::new());
        for (label, count) in counts {
            let text = if count == 1 { label.clone() } else { format!("{label} ({count})") };
            places.insert(label, diagram.add(text, Shape::Resource));
        }
        let edges = job.edges.iter().flatten();
        diagram
            .edges
            .extend(edges.filter_map(|it| Some((*places.get(&it.from)?, *places.get(&it.to)?))));
        for resource in job.graph.iter().flat_map(|graph| &graph.resources) {
            let Some(host) = places.remove(&without_indexes(&resource.address)) else { continue };
            for agent in &resource.agents {
                let place = diagram.add(format!("agent {}", agent.name), Shape::Agent);
                diagram.edges.push((host, place));
                let inner = agent.devcontainers.iter().flat_map(|it| &it.attachments.apps);
                for app in agent.attachments.apps.iter().chain(inner) {
                    let app = diagram.add(app.display_name.clone(), Shape::App);
                    diagram.edges.push((place, app));
                }
            }
        }
        diagram
    }

    fn add(&mut self, text: String, shape: Shape) -> usize {
        self.nodes.push((text, shape));
        self.nodes.len() - 1
    }

    fn write(&self, notation: Notation) -> String {
        let node = |(place, (text, shape)): (usize, &(String, Shape))| match (notation, shape) {
            (Notation::Mermaid, Shape::Resource) => {
                format!("  n{place}[\"{}\"]\n", escape(text, "#"))
            }
            (Notation::Mermaid, Shape::Agent) => {
                format!("  n{place}([\"{}\"])\n", escape(text, "#"))
            }
            (Notation::Mermaid, Shape::App) => format!("  n{place}>\"{}\"]\n", escape(text, "#")),
            (Notation::Dot, _) => {
                let shape = ["box", "ellipse", "note"][*shape as usize];
                format!("  n{place} [label=\"{}\", shape={shape}]\n", escape(text, "&#"))
            }
        };
        let (head, arrow, foot) = match notation {
            Notation::Mermaid => ("flowchart LR\n", "-->", ""),
            Notation::Dot => ("digraph {\n  rankdir=LR\n", "->", "}\n"),
        };
        let edges = self.edges.iter().map(|(from, to)| format!("  n{from} {arrow} n{to}\n"));
        let body: String = self.nodes.iter().enumerate().map(node).chain(edges).collect();
        format!("{head}{body}{foot}")
    }
}

/// Escapes special characters as `mark` and a code point, which both notations accept.
fn escape(text: &str, mark: &str) -> String {
    let one = |c: char| match c {
        _ if c.is_alphanumeric() || " ._-()".contains(c) => c.to_string(),
        _ if c.is_control() => " ".into(),
        _ => format!("{mark}{};", c as u32),
    };
    text.chars().map(one).collect()
}

pub(crate) fn draw(job: &JobView, notation: Notation) -> String {
    Diagram::of(job).write(notation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_stays_text() {
        let diagram = Diagram { nodes: vec![("a\"]\n<b>\\`".into(), Shape::App)], edges: vec![] };
        assert_eq!(
            diagram.write(Notation::Mermaid),
            "flowchart LR\n  n0>\"a#34;#93; #60;b#62;#92;#96;\"]\n"
        );
        assert!(
            diagram.write(Notation::Dot).contains("[label=\"a&#34;&#93; &#60;b&#62;&#92;&#96;\", ")
        );
    }
}
