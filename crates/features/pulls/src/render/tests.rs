use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use tfleet_ports::MAX_RECORD_BYTES;
use tfleet_types::{Changes, Discovery, Problem};

use super::{View, excerpt};
use crate::decide::{PullState, error_text};
use crate::fixture::{commit, found, new_job, pull};
use crate::limits::{COMMENT_BYTES, ROOT_STATUSES};
use crate::root::Step;

fn view<'a>(state: &'a PullState<'a>) -> View<'a> {
    View { state, server: Some("https://tfleet.test") }
}

fn comment(state: &PullState<'_>, diff: &str) -> String {
    let (view, diff) = (view(state), excerpt(diff, COMMENT_BYTES));
    let plans = view.shown_plans(COMMENT_BYTES).into_iter();
    view.comment(&plans.map(|job| (job.clone(), diff.clone())).collect(), COMMENT_BYTES)
}

/// A pull state with `text` in every place that untrusted text can reach.
fn state_with(text: &str, roots: usize) -> PullState<'static> {
    let names: Vec<_> =
        (0..roots).map(|n| format!("{n}{}", tfleet_types::shorten(text, 900))).collect();
    let roots = names.iter().map(|name| found(name, &[])).collect();
    let mut state = PullState::of("before#1");
    state.follow_pull(&pull('1'));
    state.set_base_commit(Some(commit('b')));
    state.apply_discovery(&Discovery {
        roots,
        removed: names.clone(),
        warnings: names.clone(),
        automerge: false,
        removed_roots: Vec::new(),
    });
    state.end_plan(&names[0], "changes");
    let step = state.roots[0].step.clone();
    for (index, root) in state.roots.iter_mut().enumerate().skip(1) {
        let error = error_text(&Problem::failed(text));
        root.step =
            [step.clone(), Step::PlanFailed { job: Some(new_job()), error }][index % 2].clone();
    }
    let word = shlex::try_quote(tfleet_types::split_at_most(text, 400).0).unwrap_or_default();
    for line in [format!("apply --override x{word}"), format!("x{word}"), format!("plan x{word}")] {
        state.say(&format!("tfleet {line}"));
    }
    state
}

/// The parts of `comment` outside code, which a forge would interpret as markup.
fn outside_code(comment: &str) -> String {
    let (mut text, mut in_block) = (String::new(), false);
    for event in Parser::new_ext(comment, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(TagEnd::CodeBlock) => in_block = false,
            Event::Text(words) if !in_block => text += &words,
            Event::Html(html) | Event::InlineHtml(html) => text += &html,
            _ => {}
        }
    }
    text
}

proptest! {
    #[test]
    fn strangers_text_stays_code(
        text in r"(@x|`|``|```|~~~|\n|\r|\||\\|/merge|</details>|<!--| |\t|\x00|\u{2028}|\u{202e}|-|é){1,30}"
    ) {
        let comment = comment(&state_with(&format!("{text}@x"), 3), &format!("{text}@x"));
        let words = outside_code(&comment);
        prop_assert!(!words.contains("@x") && words.ends_with(['.', ' ']), "{}", comment);
        prop_assert_eq!(words.matches("</details>").count(), words.matches("<details>").count());
        prop_assert!(!comment.contains(['\r', '\0']) && !comment.contains("\n/"));
    }
}

#[test]
fn comment_and_record_keep_to_their_limits_whatever_they_are_given() {
    for text in ["x", "`", "\"", "\u{1}", "line\n"] {
        for (size, roots) in [(1, 3000), (100_000, 1), (5_000, 30), (5_000, 600)] {
            let state = state_with(&text.repeat(size), roots);
            let comment = comment(&state, &format!("{}\n", text.repeat(300)).repeat(1000));
            assert!(comment.len() <= COMMENT_BYTES, "{text:?} {size}: {}", comment.len());
            assert!(comment.contains("| Root |") && comment.contains("<details>"));
            assert!(
                serde_json::to_vec(&state.pull_record).unwrap().len() < MAX_RECORD_BYTES / 4 * 3
            );
        }
    }
}

#[test]
fn roots_that_destroy_come_first_and_a_replacement_is_counted_once() {
    let mut state = PullState::planned("before#1", &[found("adds", &[]), found("replaces", &[])]);
    let Step::Planned { plan } = &mut state.roots[1].step else { panic!("not planned") };
    (plan.summary.changes, plan.replacements) = (Changes { add: 2, change: 0, destroy: 3 }, 2);
    let comment = comment(&state, "");
    let first_row = comment.lines().find(|line| line.starts_with("| `")).unwrap();
    assert!(first_row.starts_with("| `replaces` | **1** | **2** |  |  |"), "{comment}");
}

#[test]
fn of_many_roots_only_those_that_fail_get_a_status() {
    let statuses = |roots| view(&state_with("x", roots)).root_statuses().count();
    assert!(statuses(ROOT_STATUSES) >= ROOT_STATUSES);
    assert_eq!(statuses(2 * ROOT_STATUSES), ROOT_STATUSES);
}
