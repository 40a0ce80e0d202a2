//! Draws a graph in which each node is to the right of its dependencies.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use rust_sugiyama::configure::Config;
use tfleet_types::{Problem, shorten};

use crate::widgets::count;

// The layout takes more than linear time, and a larger picture tells a reader nothing.
const NODES: usize = 150;
const EDGES: usize = 400;
const WIDTH: f64 = 230.0;
const HEIGHT: f64 = 56.0;
const GAP: f64 = 14.0;
const COLUMN: f64 = WIDTH + 60.0;
const LABEL_BYTES: usize = 28;

pub(crate) struct Node {
    pub(crate) id: String,
    /// The lines above the name, of the name, and below it.
    pub(crate) lines: [String; 3],
    pub(crate) class: Option<&'static str>,
    pub(crate) link: Option<String>,
}

/// The top left corner of each node.
fn lay_out(nodes: usize, edges: &[(u32, u32)]) -> Vec<(f64, f64)> {
    // The library's layers run downward, so our widths are its heights.
    let sizes: Vec<_> = (0..nodes as u32).map(|node| (node, (HEIGHT, COLUMN - GAP))).collect();
    let config =
        Config { vertex_spacing: GAP, dummy_size: 4.0, transpose: false, ..Config::default() };
    let parts = rust_sugiyama::from_vertices_and_edges(&sizes, edges, &config);
    let (loners, parts): (Vec<_>, Vec<_>) =
        parts.into_iter().map(|(part, ..)| part).partition(|part| part.len() == 1);
    let (mut corners, mut top) = (vec![(0.0, 0.0); nodes], 0.0);
    for part in parts {
        let (least, most) = part
            .iter()
            .fold((f64::MAX, f64::MIN), |(least, most), (_, (y, _))| (y.min(least), y.max(most)));
        part.into_iter().for_each(|(node, (y, x))| corners[node] = (x, top + y - least));
        top += most - least + HEIGHT + 2.0 * GAP;
    }
    for (number, (node, _)) in loners.into_iter().flatten().enumerate() {
        corners[node] = ((number % 4) as f64 * COLUMN, top + (number / 4) as f64 * (HEIGHT + GAP));
    }
    corners
}

/// The last `nodes` are left out if there are too many. Each dependency is a pair of ids: what
/// depends, and on what.
pub(crate) async fn draw(
    label: &str,
    mut nodes: Vec<Node>,
    dependencies: Vec<(&String, &String)>,
) -> Result<Markup, Problem> {
    let left_out = nodes.split_off(NODES.min(nodes.len())).len();
    let numbers: BTreeMap<_, _> = nodes.iter().map(|node| &node.id).zip(0_u32..).collect();
    let edges = dependencies
        .into_iter()
        .filter_map(|(from, to)| Some((*numbers.get(to)?, *numbers.get(from)?)));
    let all_edges: BTreeSet<_> = edges.filter(|(from, to)| from != to).collect();
    let edges: Vec<_> = all_edges.iter().copied().take(EDGES).collect();
    let (total, to_lay_out) = (nodes.len(), edges.clone());
    let corners = tokio::task::spawn_blocking(move || lay_out(total, &to_lay_out)).await;
    let corners = corners.map_err(|_| Problem::failed("could not lay this graph out"))?;
    let (width, height) =
        corners.iter().fold((0.0, 0.0), |(w, h), (x, y)| ((x + WIDTH).max(w), (y + HEIGHT).max(h)));
    Ok(html! {
        @if left_out > 0 || all_edges.len() > EDGES {
            p.notice { "Left out for room: " (count(left_out, "node")) " and " (count(all_edges.len() - edges.len(), "line")) " between the rest." }
        }
        .graph.card tabindex="0" role="group" aria-label=(label) {
            svg width=(width + 4.0) height=(height + 4.0) viewBox={ "-2 -2 " (width + 4.0) " " (height + 4.0) } {
                @for &(from, to) in &edges { (curve(corners[from as usize], corners[to as usize])) }
                @for (node, &corner) in nodes.iter().zip(&corners) {
                    @match &node.link { Some(link) => a href=(link) { (card(node, corner)) }, None => (card(node, corner)) }
                }
            }
        }
    })
}

fn curve((x1, y1): (f64, f64), (x2, y2): (f64, f64)) -> Markup {
    let (x1, y1, y2) = (x1 + WIDTH, y1 + HEIGHT / 2.0, y2 + HEIGHT / 2.0);
    let middle = x1.midpoint(x2);
    html! { path d=(format!("M{x1:.0} {y1:.0}C{middle:.0} {y1:.0} {middle:.0} {y2:.0} {x2:.0} {y2:.0}")) {} }
}

fn card(Node { id, lines: [above, name, below], class, .. }: &Node, (x, y): (f64, f64)) -> Markup {
    // Keep the end of a long `module.a.module.b.type`, which is the most informative part.
    let above = &above[above.ceil_char_boundary(above.len().saturating_sub(LABEL_BYTES + 5))..];
    html! {
        g class=[class] transform=(format!("translate({x:.0} {y:.0})")) {
            title { (id) " " (below) }
            rect width=(WIDTH) height=(HEIGHT) rx="6" {}
            text.kind x="10" y="16" { (above) }
            text x="10" y="32" { (shorten(name, LABEL_BYTES)) }
            text.kind x="10" y="47" { (shorten(below, LABEL_BYTES + 5)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependents_are_to_the_right_and_no_two_nodes_overlap_even_in_a_cycle() {
        let corners = lay_out(9, &[(0, 1), (0, 2), (1, 3), (2, 3), (0, 3), (5, 6), (6, 7), (7, 5)]);
        assert!(corners[0].0 < corners[1].0 && corners[1].0 < corners[3].0, "{corners:?}");
        for (number, a) in corners.iter().enumerate() {
            let is_apart =
                |b: &(f64, f64)| (a.0 - b.0).abs() >= WIDTH || (a.1 - b.1).abs() >= HEIGHT;
            assert!(corners[number + 1..].iter().all(is_apart), "{corners:?}");
        }
    }
}
