//! The graph tab: each resource block, with what the job plans or has done to its instances.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tfleet_api_types::{ChangeOutcome, JobView, ResourceOutcome};
use tfleet_types::{ChangeAction, Problem, without_indexes};

use super::outcomes::class_of;
use crate::graph::{self, Node};
use crate::widgets;

/// The worst sorts first.
type Change = (ChangeOutcome, ChangeAction);

fn node(address: String, instances: &[Option<Change>]) -> (Change, Node) {
    let mut tally = BTreeMap::<Change, usize>::new();
    instances.iter().flatten().for_each(|change| *tally.entry(*change).or_default() += 1);
    let describe = |(&(outcome, action), count): (&Change, &usize)| {
        let what = if outcome == ChangeOutcome::Done { action.as_str() } else { outcome.as_str() };
        if instances.len() > 1 { format!("{what} ×{count}") } else { what.into() }
    };
    let (kind, name) = address.rsplit_once('.').unwrap_or(("", &address));
    let name =
        if instances.len() > 1 { format!("{name} ({})", instances.len()) } else { name.into() };
    let worst = tally.keys().next().copied();
    let class =
        worst.map(
            |(outcome, action)| {
                if outcome == ChangeOutcome::Done { action.as_str() } else { class_of(outcome) }
            },
        );
    let lines = [kind.into(), name, Vec::from_iter(tally.iter().map(describe)).join(", ")];
    (
        worst.unwrap_or((ChangeOutcome::Done, ChangeAction::Create)),
        Node { id: address, lines, class, link: None },
    )
}

/// `plan` is the job that made the plan. Only an apply that stopped early has `outcomes`.
pub(super) async fn tab(
    job: &JobView,
    plan: &JobView,
    outcomes: &[ResourceOutcome],
) -> Result<Markup, Problem> {
    // A job that stopped early has no graph of its own.
    let drawn = if job.has_stopped_early() { plan } else { job };
    let mut instances =
        BTreeMap::from_iter(drawn.resources.iter().flatten().map(|it| (&it.address, None)));
    instances.extend(
        plan.planned
            .iter()
            .flatten()
            .map(|it| (&it.address, Some((ChangeOutcome::Done, it.action)))),
    );
    instances.extend(outcomes.iter().map(|it| (&it.address, Some((it.outcome, it.action)))));
    let mut blocks = BTreeMap::<_, Vec<_>>::new();
    for (address, change) in instances {
        blocks.entry(without_indexes(address)).or_default().push(change);
    }
    let edges = Vec::from_iter(drawn.edges.iter().flatten().map(|edge| (&edge.from, &edge.to)));
    for address in edges.iter().flat_map(|&(from, to)| [from, to]) {
        blocks.entry(address.clone()).or_default();
    }
    if blocks.is_empty() {
        let why = if job.status.is_final() {
            "This job has no resources."
        } else {
            "The graph comes when the job ends."
        };
        return Ok(widgets::empty(why));
    }
    let mut nodes =
        Vec::from_iter(blocks.into_iter().map(|(address, instances)| node(address, &instances)));
    nodes.sort_by_key(|(worst, node)| (node.class.is_none(), *worst));
    let picture =
        graph::draw("Resource graph", nodes.into_iter().map(|(_, node)| node).collect(), edges)
            .await?;
    Ok(html! { p.quiet { "A resource depends on those to its left." } (picture) })
}
