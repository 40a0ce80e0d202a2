use std::time::Duration;

use tfleet_ports::{Pull, PullStatus};
use tfleet_types::{FoundRoot, Problem, ProblemCode};

use super::{Ended, PullState};
use crate::fixture::{commit, found, pull};
use crate::pull_record::{RootSearch, RoundKind};
use crate::root::Step;

#[test]
fn comment_that_comes_late_approves_no_plan_made_after_it() {
    let mut state = PullState::planned("before#1", &[found("a", &[])]);
    let written = state.now;
    state.follow_pull(&pull('2'));
    state.root_search(&[found("a", &[])]);
    state.end_plan("a", "something else");
    state.say_at(written, "tfleet apply");
    assert_eq!(state.applying(), [""; 0]);
    assert!(state.pull_record.answers[0].contains("no current plan when you asked for `a`"));
    state.say("tfleet apply");
    assert_eq!(state.applying(), ["a"]);
}

#[test]
fn new_head_or_base_voids_every_plan_even_if_nothing_is_affected_any_more() {
    let other_base = Pull { base: "refs/heads/other".parse().unwrap(), ..pull('1') };
    for next in [pull('2'), other_base] {
        let mut state = PullState::planned("before#1", &[found("a", &[])]);
        let plan = state.root("a").plan().unwrap().job.clone();
        state.follow_pull(&next);
        state.root_search(&[]);
        assert_eq!((state.cancellations.withdraw, state.roots), (vec![plan], vec![]));
    }
}

#[test]
fn push_during_an_apply_lets_it_finish_and_starts_no_other() {
    let roots = [found("a", &[]), found("b", &["a"])];
    let mut state = PullState::planned("before#1", &roots);
    state.say("tfleet apply");
    state.follow_pull(&pull('2'));
    state.root_search(&roots.map(|root| FoundRoot { because: Vec::new(), ..root }));
    assert!(state.cancellations.interrupt.is_empty() && state.applying() == ["a"]);
    state.end("a", Ended::Applied);
    state.end_plan("a", "undo");
    assert_eq!((state.applying().len(), state.roots.len()), (0, 1));
}

#[test]
fn root_without_changes_passes_the_apply_request_on() {
    let mut state = PullState::of("before#1");
    state.follow_pull(&pull('1'));
    state.root_search(&[found("a", &[]), found("b", &["a"]), found("c", &["b"])]);
    for (name, effect) in [("a", "x"), ("b", ""), ("c", "x")] {
        state.end_plan(name, effect);
    }
    state.say("tfleet apply a c");
    state.end("a", Ended::Applied);
    assert_eq!(state.applying(), [""; 0]);
    state.end_plan("b", "");
    assert_eq!(state.applying(), ["c"]);
}

#[test]
fn group_waits_for_all_of_the_lower_ones_and_a_failure_stops_it() {
    let in_group = |name, group| FoundRoot { group, ..found(name, &[]) };
    let roots = [in_group("late", 2), in_group("a", -1), in_group("b", -1), in_group("mid", 0)];
    let mut state = PullState::planned("before#1", &roots);
    state.say("tfleet apply");
    assert_eq!(state.applying(), ["a", "b"]);
    state.end("a", Ended::Applied);
    assert_eq!(state.applying(), ["b"]);
    state.end("b", Ended::Applied);
    assert_eq!(state.applying(), [""; 0], "it is planned again first");
    state.end_plan("mid", "changes");
    assert_eq!(state.applying(), ["mid"]);
    state.fail("mid", Problem::failed("no"), true);
    assert_eq!(state.root("late").note.as_deref(), Some("Not applied: it follows `mid`."));
    state.end_plan("late", "changes");
    assert!(!state.is_busy() && state.root("late").apply_request.is_none());
}

#[test]
fn answer_to_an_apply_counts_only_what_is_started_or_queued() {
    let roots = [found("a", &[]), found("b", &["a"]), found("c", &["b"])];
    let mut state = PullState::planned("before#1", &roots);
    state.holds.insert(state.root("a").workspace.clone(), 7);
    state.say("tfleet apply");
    assert_eq!(
        state.pull_record.answers,
        ["To `admin`: No apply was started; the table says why."]
    );
    state.holds.clear();
    state.say("tfleet apply");
    assert_eq!(
        state.pull_record.answers[1],
        "To `admin`: Started applying 1 root, and queued 2 more."
    );
}

#[test]
fn stale_plan_is_made_again_and_waits_even_if_it_is_the_same() {
    let mut state = PullState::planned("before#1", &[found("a", &[])]);
    state.say("tfleet apply");
    state.fail("a", Problem::new(ProblemCode::Stale, "stale"), false);
    state.end_plan("a", "changes");
    assert!(matches!(state.root("a").step, Step::Planned { .. }) && !state.is_busy());
}

#[test]
fn cancel_interrupts_an_apply_and_drops_those_behind_it() {
    let mut state = PullState::planned("before#1", &[found("a", &[]), found("b", &["a"])]);
    state.say("tfleet apply");
    let apply = state.root("a").running_job().unwrap().clone();
    state.say("tfleet cancel");
    assert_eq!(state.cancellations.interrupt, [(apply, "admin".to_owned())]);
    state.end("a", Ended::Applied);
    assert!(!state.is_busy());
}

#[test]
fn merge_applies_no_plan_of_another_commit_or_that_ended_after_it() {
    for (head, merged_ago, applied) in [('1', 0, 1), ('2', 0, 0), ('1', 100, 0)] {
        let mut state = PullState::planned("after#1", &[found("a", &[])]);
        let at = state.now - Duration::from_secs(merged_ago);
        let merged = PullStatus::Merged { at, base_before: commit('b') };
        state.follow_pull(&Pull { state: merged, ..pull(head) });
        state.root_search(&[found("a", &[])]);
        state.end_plan("a", "changes");
        assert_eq!(state.applying().len(), applied, "{head} {merged_ago}");
    }
}

#[test]
fn pushes_whose_roots_were_never_found_are_counted_with_the_next() {
    let (mut state, main) = (PullState::of("before@main"), pull('1').base);
    state.follow_branch(&main, &commit('2'), Some(&commit('1')));
    state.root_search_failed(None, "no network".into());
    state.follow_branch(&main, &commit('3'), Some(&commit('2')));
    let round = state.pull_record.round.unwrap();
    assert_eq!(round.kind, RoundKind::Pushed { since: Some(commit('1')) });
    assert_eq!(round.root_search, RootSearch::Wanted);
}

#[test]
fn new_branch_is_only_planned_and_a_push_waits_for_a_held_workspace() {
    let (mut state, main) = (PullState::of("before@main"), pull('1').base);
    state.follow_branch(&main, &commit('1'), None);
    state.root_search(&[found("a", &[])]);
    state.end_plan("a", "changes");
    assert_eq!(state.applying(), [""; 0]);

    state.holds.insert(state.root("a").workspace.clone(), 7);
    state.follow_branch(&main, &commit('2'), None);
    state.root_search(&[found("a", &[])]);
    state.end_plan("a", "changes");
    assert_eq!(state.applying(), [""; 0]);
    state.holds.clear();
    state.advance();
    assert_eq!(state.applying(), ["a"]);
}

#[test]
fn comment_is_processed_once_however_many_come_after_it() {
    let mut pull_record = PullState::of("before#1").pull_record;
    (1..1000).filter(|id| *id != 990).for_each(|id| pull_record.mark_processed(id));
    assert!(pull_record.has_processed(1) && pull_record.has_processed(999));
    assert!(!pull_record.has_processed(990) && !pull_record.has_processed(1000));
}

#[test]
fn push_during_an_apply_is_applied_after_it() {
    let (mut state, main) = (PullState::of("before@main"), pull('1').base);
    state.follow_branch(&main, &commit('2'), Some(&commit('1')));
    state.root_search(&[found("a", &[])]);
    state.end_plan("a", "first");
    state.follow_branch(&main, &commit('3'), None);
    state.root_search(&[found("a", &[])]);
    state.end("a", Ended::Applied);
    state.end_plan("a", "second");
    assert_eq!(state.applying(), ["a"]);
    state.end("a", Ended::Applied);
    assert!(!state.is_busy());
}

#[test]
fn hold_that_ends_while_a_root_is_queued_needs_a_new_read_of_the_base() {
    let mut state = PullState::planned("before#1", &[found("a", &[]), found("b", &["a"])]);
    state.holds.insert(state.root("b").workspace.clone(), 7);
    state.say("tfleet apply");
    state.holds.clear();
    state.end("a", Ended::Applied);
    state.end_plan("b", "changes");
    assert!(
        state.applying().is_empty() && state.root("b").note.as_ref().unwrap().contains("was held")
    );
    state.say("tfleet apply");
    assert_eq!(state.applying(), ["b"]);
}

#[test]
fn apply_that_comes_after_its_own_cancel_does_nothing() {
    let mut state = PullState::planned("before#1", &[found("a", &[])]);
    state.accept_only(2, state.now, "tfleet cancel");
    state.accept_only(1, state.now, "tfleet apply");
    state.settle();
    assert!(
        state.applying().is_empty()
            && state.pull_record.answers[1].contains("after a later command")
    );
}

#[test]
fn cancel_of_one_root_reaches_an_apply_that_waits_for_the_root_search() {
    let mut state = PullState::planned("before#1", &[found("a", &[]), found("b", &[])]);
    state.accept_only(1, state.now, "tfleet apply");
    state.accept_only(2, state.now, "tfleet cancel a");
    state.settle();
    assert_eq!(state.applying(), ["b"]);
}

#[test]
fn root_that_was_added_applied_and_taken_out_is_named_until_it_is_back() {
    let mut state = PullState::planned("before#1", &[found("new", &[])]);
    state.say("tfleet apply");
    state.end("new", Ended::Applied);
    for (head, roots, named) in
        [('2', vec![], 1), ('3', vec![], 1), ('4', vec![found("new", &[])], 0)]
    {
        state.follow_pull(&pull(head));
        state.root_search(&roots);
        assert_eq!(state.pull_record.round.as_ref().unwrap().removed.first, vec!["new"; named]);
    }
}

#[test]
fn only_another_base_outdates_the_approvals_of_the_same_head() {
    let mut state = PullState::planned("before#1", &[found("a", &[])]);
    state.follow_pull(&pull('2'));
    assert_eq!(state.pull_record.retargeted_at, None);
    state.follow_pull(&Pull { base: "refs/heads/other".parse().unwrap(), ..pull('2') });
    assert_eq!(state.pull_record.retargeted_at, Some(state.now));
}
