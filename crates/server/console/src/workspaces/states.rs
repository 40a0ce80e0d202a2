//! A workspace's state versions, and what each changed.

use std::collections::BTreeSet;

use maud::{Markup, PreEscaped, Render, html};
use tfleet_api_types::PageQuery;
use tfleet_control::StateFile;
use tfleet_types::{JobId, Role, StateVersion, WorkspaceName, shorten, shorten_middle};

use super::comparison::{Difference, Masking, compare};
use crate::failure::{Answer, Failure};
use crate::frame::Area;
use crate::visitor::{Path, Visitor};
use crate::widgets::{Tone, badge, count, fact};
use crate::{frame, widgets};

const STATE_BYTES: u64 = 16 * 1024 * 1024;
const PAGE_BYTES: usize = 2 * 1024 * 1024;
const ATTRIBUTES: usize = 200;
const VALUE_BYTES: usize = 500;

pub(super) fn size(state: &StateVersion) -> String {
    state.header.resources.map_or("encrypted".into(), |resources| count(resources, "resource"))
}

pub(super) async fn table(
    visitor: &Visitor,
    name: &WorkspaceName,
    states: &[StateVersion],
) -> Result<Markup, Failure> {
    let job_link =
        visitor.job_links(states.iter().filter_map(|it| it.job.as_ref()).collect()).await?;
    let heads = ["Version", "Kind", "Holds", "Job", "By", "Saved", ""];
    Ok(widgets::table(&heads, states, "tfleet holds no state of this workspace.", |state| {
        html! {
            td { b { (state.version) } }
            td { (state.kind.as_str()) @if state.aside { " " (badge(Tone::Wary, "kept aside")) } }
            td { (size(state)) }
            td { @if let Some(id) = &state.job { (job_link(id)) } }
            td { (state.actor) }
            td { (visitor.when(state.created_at)) }
            td { @if visitor.is(Role::Applier) { a href={ "/ui/workspaces/" (name) "/states/" (state.version) } { "What changed" } } }
        }
    }))
}

pub(crate) async fn page(
    visitor: Visitor,
    Path((name, version)): Path<(WorkspaceName, u64)>,
) -> Answer {
    let (before, after) = visitor
        .control
        .states()
        .read_state_pair(visitor.who(), &name, version, STATE_BYTES)
        .await?;
    let masking = masking(&visitor, &name, [before.as_ref(), Some(&after)]).await?;
    let differences = compare(before.as_ref().map(|it| &*it.json), &after.json, &masking)?;
    let (mut list, mut listed) = (String::new(), 0);
    for difference in &differences {
        if list.len() < PAGE_BYTES {
            fold(difference, differences.len() <= 20).render_to(&mut list);
            listed += 1;
        }
    }
    let content = html! {
        h1 { "State " (version) " of " (widgets::workspace_link(&name)) }
        dl.facts.card {
            (fact("Compared with", html! {
                @match &before {
                    Some(before) => a href=(before.about.version) { "version " (before.about.version) },
                    None => "nothing",
                }
            }))
            (fact("Saved", html! { (visitor.when(after.about.created_at)) ", by " (after.about.actor) }))
            @if let Some(id) = &after.about.job { (fact("Job", visitor.job_links(vec![id]).await?(id))) }
            (fact("Holds", size(&after.about)))
        }
        h2 { "What changed" }
        @if differences.is_empty() { (widgets::empty("No resource and no output differs.")) }
        @if masking.hides_all.contains(&true) {
            p.notice.wary {
                "Some values are hidden, because the job that saved them has not reported which hold secrets. "
                code { "tfleet state pull" } " gives the state in clear."
            }
        }
        @if listed < differences.len() { p.notice.wary { "This page lacks " (count(differences.len() - listed, "change")) "." } }
        #changes { (PreEscaped(list)) }
    };
    frame::page(&visitor, Area::Workspaces, &format!("State {version} of {name}"), &content)
}

async fn masking(
    visitor: &Visitor,
    name: &WorkspaceName,
    pair: [Option<&StateFile>; 2],
) -> tfleet_control::Result<Masking> {
    let (control, who, mut masking) = (&visitor.control, visitor.who(), Masking::default());
    for (side, state) in pair.into_iter().enumerate() {
        match state.map(|it| &it.about.job) {
            Some(Some(job)) => match control.jobs().masked_values(who, job).await? {
                Some(values) => masking.values.merge(values),
                None => masking.hides_all[side] = true,
            },
            Some(None) => masking.finds_copies = true,
            None => {}
        }
    }
    // A pushed or rolled-back state is usually one that an earlier job saved, so also mask what
    // recent jobs reported.
    if masking.finds_copies {
        let recent = control.states().list_states(who, name, &PageQuery::default()).await?.items;
        for job in recent.into_iter().filter_map(|it| it.job).collect::<BTreeSet<JobId>>() {
            masking
                .values
                .merge(control.jobs().masked_values(who, &job).await?.unwrap_or_default());
        }
    }
    Ok(masking)
}

/// Cuts long values down to where they differ, with a little of what they share on each side.
fn around_difference(before: &str, after: &str) -> [String; 2] {
    const CONTEXT: usize = 60;
    let both = [before, after].map(widgets::readable);
    let [old, new] = both.each_ref().map(|it| it.as_bytes());
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let from_ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = from_ends.take_while(|(a, b)| a == b).count();
    let is_short = old.len().max(new.len()) <= 2 * CONTEXT;
    both.each_ref().map(|text| {
        let from =
            if is_short { 0 } else { text.floor_char_boundary(start.saturating_sub(CONTEXT)) };
        let part = shorten(
            &text[from..],
            if is_short { usize::MAX } else { text.len() - from - end.saturating_sub(CONTEXT) },
        );
        format!("{}{}", if from > 0 { "…" } else { "" }, shorten_middle(&part, 4 * VALUE_BYTES))
    })
}

fn fold(difference: &Difference, unfolded: bool) -> Markup {
    let (class, verb) = match (difference.was, difference.is) {
        (true, false) => ("destroy", "is gone"),
        (false, _) => ("create", "is new"),
        (true, true) => ("update", "has changed"),
    };
    let shown = |value| shorten(&widgets::readable(value), VALUE_BYTES);
    html! {
        details class=(class) open[unfolded] {
            summary { (shown(&difference.address)) " " (verb) }
            pre.diff tabindex="0" {
                @for (path, before, after) in difference.attributes.iter().take(ATTRIBUTES) {
                    @match (before, after) {
                        (Some(before), Some(after)) => {
                            @let [before, after] = around_difference(before, after);
                            b.update { "~ " } (shown(path)) " = " (before) b.update { " → " } (after)
                        },
                        (Some(value), None) => { b.destroy { "- " } (shown(path)) " = " (shown(value)) },
                        (None, Some(value)) => { b.create { "+ " } (shown(path)) " = " (shown(value)) },
                        (None, None) => {},
                    }
                    "\n"
                }
                @if difference.attributes.len() > ATTRIBUTES { "and " (difference.attributes.len() - ATTRIBUTES) " more" }
            }
        }
    }
}
