//! The plan tab: a collapsible diff, with irreversible changes at the top.

use std::collections::BTreeMap;

use maud::{Markup, PreEscaped, Render, html};
use tfleet_api_types::JobView;
use tfleet_control::Error;
use tfleet_types::{DiffReader, JobId, Mark, ProblemCode, list_first_few, shorten};

use super::plan_text::{self, Change, Kind};
use crate::failure::{Failure, none_if_missing_or_forbidden};
use crate::visitor::Visitor;
use crate::widgets;
use crate::widgets::count;

const PLAN_BYTES: u64 = 32 * 1024 * 1024;
const CHANGE_BYTES: usize = 256 * 1024;
/// Past this much markup, a change's lines are fetched when it is unfolded.
const INLINE_BYTES: usize = 512 * 1024;
/// Past this much markup, changes are only counted. A Lambda response is at most 6 MB.
const PAGE_BYTES: usize = 3 * 1024 * 1024;
const UNFOLDED: usize = 20;

pub(super) async fn text_of(visitor: &Visitor, id: &JobId) -> Result<Option<String>, Failure> {
    let bytes = match visitor.control.jobs().read_diff(visitor.who(), id, PLAN_BYTES).await {
        Err(Error::Refused(problem)) if problem.code == ProblemCode::TooLarge => None,
        read => none_if_missing_or_forbidden(read)?.flatten(),
    };
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

pub(crate) async fn tab(visitor: &Visitor, job: &JobView) -> Result<Markup, Failure> {
    let whole = format!("`tfleet job plan {}` prints it all.", job.id);
    let Some(text) = text_of(visitor, &job.id).await? else {
        return Ok(widgets::empty(&match (&job.plan, job.status.is_final()) {
            (_, false) => "There is no plan yet.".into(),
            (None, true) => "This job has no plan.".into(),
            (Some(_), true) => format!("The plan is over 32 MiB, or no longer kept. {whole}"),
        }));
    };
    let plan = plan_text::split(&text);
    let mut changes: Vec<_> = plan.changes.iter().enumerate().collect();
    changes.sort_by_key(|(_, change)| change.kind);

    let causes =
        BTreeMap::from_iter(job.replacements.iter().flatten().map(|it| (&*it.address, it)));
    let (mut list, mut listed) = (String::new(), 0);
    for group in changes.chunk_by(|a, b| a.1.kind == b.1.kind) {
        let kind = group[0].1.kind;
        html! { h2 class=(class_of(kind)) { (title_of(kind)) " " span.quiet { (group.len()) } } }
            .render_to(&mut list);
        let is_grave = matches!(kind, Kind::Planned(Mark::Destroy | Mark::Replace));
        for &(number, change) in group {
            if list.len() < PAGE_BYTES {
                let unfolded = changes.len() <= UNFOLDED || is_grave && listed < UNFOLDED;
                let elsewhere = (list.len() > INLINE_BYTES)
                    .then(|| format!("/ui/jobs/{}/changes/{number}", job.id));
                let address = [" must be", " is tainted", " will be"]
                    .iter()
                    .find_map(|it| change.heading.rsplit_once(it));
                let cause = address.and_then(|(address, _)| causes.get(address));
                fold(change, cause.map_or(&[], |it| &it.paths), elsewhere, unfolded)
                    .render_to(&mut list);
                listed += 1;
            }
        }
    }
    Ok(html! {
        @if listed < changes.len() {
            p.notice.wary { "This page lacks " (count(changes.len() - listed, "change")) ". " (widgets::with_code_spans(&whole)) }
        }
        @if changes.len() > 1 {
            .filters hidden data-scripted {
                label { "Find a resource" input type="search" data-find="changes"; }
                button data-fold="changes" { "Fold all" }
                button data-unfold="changes" { "Unfold all" }
            }
        }
        #changes { (PreEscaped(list)) }
        @if !plan.rest.trim().is_empty() { .card.rest { (diff(plan.rest.trim())) } }
    })
}

/// `forced_by` are the attributes that force a replacement, which the diff does not always mark.
fn fold(
    change: &Change<'_>,
    forced_by: &[String],
    elsewhere: Option<String>,
    unfolded: bool,
) -> Markup {
    html! {
        details class=(class_of(change.kind)) open[unfolded && elsewhere.is_none()] {
            summary { (shorten(change.heading, 1000)) }
            @if let Some(paths) = list_first_few(forced_by) { p.cause { "Replaced because this changes: " code { (paths) } } }
            @match elsewhere {
                Some(url) => a href=(url) { "Show" },
                None => (diff(change.body)),
            }
        }
    }
}

pub(super) fn diff(text: &str) -> Markup {
    let mut reader = DiffReader::default();
    html! {
        pre.diff tabindex="0" {
            @for text in shorten(text, CHANGE_BYTES).lines() { (line(&mut reader, text)) "\n" }
            @if text.len() > CHANGE_BYTES { b.yellow { "The rest is left out; `tfleet job plan` prints it." } }
        }
    }
}

pub(super) fn line(reader: &mut DiffReader, text: &str) -> Markup {
    let marked = reader.read(text);
    let rest = marked.as_ref().map_or(text, |marked| marked.rest);
    html! {
        @if let Some(marked) = &marked { (marked.indent) b class=(class_of(Kind::Planned(marked.mark))) { (marked.symbol) } }
        @match rest.strip_suffix("# forces replacement") {
            Some(value) => { (value) mark { "# forces replacement" } },
            None => (rest),
        }
    }
}

fn class_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Planned(Mark::Destroy) => "destroy",
        Kind::Planned(Mark::Replace) => "replace",
        Kind::Planned(Mark::Forget) => "forget",
        Kind::Planned(Mark::Update) => "update",
        Kind::Planned(Mark::Create) => "create",
        Kind::Planned(Mark::Read) | Kind::Noted | Kind::Drifted => "read",
    }
}

fn title_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Planned(Mark::Destroy) => "To destroy",
        Kind::Planned(Mark::Replace) => "To replace",
        Kind::Planned(Mark::Forget) => "To forget",
        Kind::Planned(Mark::Update) => "To change",
        Kind::Planned(Mark::Create) => "To create",
        Kind::Planned(Mark::Read) => "To read",
        Kind::Noted => "To move or import",
        Kind::Drifted => "Changed outside",
    }
}
