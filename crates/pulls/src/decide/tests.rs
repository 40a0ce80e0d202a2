use std::time::Duration;

use tfleet_model::{FoundRoot, Problem, ProblemCode};
use tfleet_ports::{Pull, PullState};

use super::{Board, Ended};
use crate::fixture::{commit, found, pull};
use crate::review::{RoundKind, Survey};
use crate::root::Step;

#[test]
fn comment_that_comes_late_approves_no_plan_made_after_it() {
    let mut board = Board::planned("before#1", &[found("a", &[])]);
    let written = board.now;
    board.follow_pull(&pull('2'));
    board.survey(&[found("a", &[])]);
    board.end_plan("a", "something else");
    board.say_at(written, "tfleet apply");
    assert_eq!(board.applying(), [""; 0]);
    assert!(board.review.answers[0].contains("no current plan when you asked for `a`"));
    board.say("tfleet apply");
    assert_eq!(board.applying(), ["a"]);
}

#[test]
fn new_head_or_base_voids_every_plan_even_if_nothing_is_affected_any_more() {
    let other_base = Pull { base: "refs/heads/other".parse().unwrap(), ..pull('1') };
    for next in [pull('2'), other_base] {
        let mut board = Board::planned("before#1", &[found("a", &[])]);
        let plan = board.root("a").plan().unwrap().job.clone();
        board.follow_pull(&next);
        board.survey(&[]);
        assert_eq!((board.undoing.withdraw, board.roots), (vec![plan], vec![]));
    }
}

#[test]
fn push_during_an_apply_lets_it_finish_and_starts_no_other() {
    let roots = [found("a", &[]), found("b", &["a"])];
    let mut board = Board::planned("before#1", &roots);
    board.say("tfleet apply");
    board.follow_pull(&pull('2'));
    board.survey(&roots.map(|root| FoundRoot { because: Vec::new(), ..root }));
    assert!(board.undoing.interrupt.is_empty() && board.applying() == ["a"]);
    board.end("a", Ended::Applied);
    board.end_plan("a", "undo");
    assert_eq!((board.applying().len(), board.roots.len()), (0, 1));
}

#[test]
fn root_without_changes_passes_the_order_on() {
    let mut board = Board::of("before#1");
    board.follow_pull(&pull('1'));
    board.survey(&[found("a", &[]), found("b", &["a"]), found("c", &["b"])]);
    for (name, effect) in [("a", "x"), ("b", ""), ("c", "x")] {
        board.end_plan(name, effect);
    }
    board.say("tfleet apply a c");
    board.end("a", Ended::Applied);
    assert_eq!(board.applying(), [""; 0]);
    board.end_plan("b", "");
    assert_eq!(board.applying(), ["c"]);
}

#[test]
fn group_waits_for_all_of_the_lower_ones_and_a_failure_stops_it() {
    let in_group = |name, group| FoundRoot { group, ..found(name, &[]) };
    let roots = [in_group("late", 2), in_group("a", -1), in_group("b", -1), in_group("mid", 0)];
    let mut board = Board::planned("before#1", &roots);
    board.say("tfleet apply");
    assert_eq!(board.applying(), ["a", "b"]);
    board.end("a", Ended::Applied);
    assert_eq!(board.applying(), ["b"]);
    board.end("b", Ended::Applied);
    assert_eq!(board.applying(), [""; 0], "it is planned again first");
    board.end_plan("mid", "changes");
    assert_eq!(board.applying(), ["mid"]);
    board.fail("mid", Problem::failed("no"), true);
    assert_eq!(board.root("late").note.as_deref(), Some("Not applied: it follows `mid`."));
    board.end_plan("late", "changes");
    assert!(!board.is_busy() && board.root("late").order.is_none());
}

#[test]
fn answer_to_an_apply_counts_only_what_is_started_or_queued() {
    let roots = [found("a", &[]), found("b", &["a"]), found("c", &["b"])];
    let mut board = Board::planned("before#1", &roots);
    board.holds.insert(board.root("a").workspace.clone(), 7);
    board.say("tfleet apply");
    assert_eq!(board.review.answers, ["To `admin`: No apply was started; the table says why."]);
    board.holds.clear();
    board.say("tfleet apply");
    assert_eq!(board.review.answers[1], "To `admin`: Started applying 1 root, and queued 2 more.");
}

#[test]
fn stale_plan_is_made_again_and_waits_even_if_it_is_the_same() {
    let mut board = Board::planned("before#1", &[found("a", &[])]);
    board.say("tfleet apply");
    board.fail("a", Problem::new(ProblemCode::Stale, "stale"), false);
    board.end_plan("a", "changes");
    assert!(matches!(board.root("a").step, Step::Planned { .. }) && !board.is_busy());
}

#[test]
fn cancel_interrupts_an_apply_and_drops_those_behind_it() {
    let mut board = Board::planned("before#1", &[found("a", &[]), found("b", &["a"])]);
    board.say("tfleet apply");
    let apply = board.root("a").running_job().unwrap().clone();
    board.say("tfleet cancel");
    assert_eq!(board.undoing.interrupt, [(apply, "admin".to_owned())]);
    board.end("a", Ended::Applied);
    assert!(!board.is_busy());
}

#[test]
fn merge_applies_no_plan_of_another_commit_or_that_ended_after_it() {
    for (head, merged_ago, applied) in [('1', 0, 1), ('2', 0, 0), ('1', 100, 0)] {
        let mut board = Board::planned("after#1", &[found("a", &[])]);
        let at = board.now - Duration::from_secs(merged_ago);
        let state = PullState::Merged { at, base_before: commit('b') };
        board.follow_pull(&Pull { state, ..pull(head) });
        board.survey(&[found("a", &[])]);
        board.end_plan("a", "changes");
        assert_eq!(board.applying().len(), applied, "{head} {merged_ago}");
    }
}

#[test]
fn pushes_whose_roots_were_never_found_are_counted_with_the_next() {
    let (mut board, main) = (Board::of("before@main"), pull('1').base);
    board.follow_branch(&main, &commit('2'), Some(&commit('1')));
    board.survey_failed(None, "no network".into());
    board.follow_branch(&main, &commit('3'), Some(&commit('2')));
    let round = board.review.round.unwrap();
    assert_eq!(round.kind, RoundKind::Pushed { since: Some(commit('1')) });
    assert_eq!(round.survey, Survey::Wanted);
}

#[test]
fn new_branch_is_only_planned_and_a_push_waits_for_a_held_workspace() {
    let (mut board, main) = (Board::of("before@main"), pull('1').base);
    board.follow_branch(&main, &commit('1'), None);
    board.survey(&[found("a", &[])]);
    board.end_plan("a", "changes");
    assert_eq!(board.applying(), [""; 0]);

    board.holds.insert(board.root("a").workspace.clone(), 7);
    board.follow_branch(&main, &commit('2'), None);
    board.survey(&[found("a", &[])]);
    board.end_plan("a", "changes");
    assert_eq!(board.applying(), [""; 0]);
    board.holds.clear();
    board.advance();
    assert_eq!(board.applying(), ["a"]);
}

#[test]
fn comment_is_heard_once_however_many_come_after_it() {
    let mut review = Board::of("before#1").review;
    (1..1000).filter(|id| *id != 990).for_each(|id| review.note_heard(id));
    assert!(review.has_heard(1) && review.has_heard(999));
    assert!(!review.has_heard(990) && !review.has_heard(1000));
}

#[test]
fn push_during_an_apply_is_applied_after_it() {
    let (mut board, main) = (Board::of("before@main"), pull('1').base);
    board.follow_branch(&main, &commit('2'), Some(&commit('1')));
    board.survey(&[found("a", &[])]);
    board.end_plan("a", "first");
    board.follow_branch(&main, &commit('3'), None);
    board.survey(&[found("a", &[])]);
    board.end("a", Ended::Applied);
    board.end_plan("a", "second");
    assert_eq!(board.applying(), ["a"]);
    board.end("a", Ended::Applied);
    assert!(!board.is_busy());
}

#[test]
fn hold_that_ends_while_a_root_waits_its_turn_needs_a_new_look_at_the_base() {
    let mut board = Board::planned("before#1", &[found("a", &[]), found("b", &["a"])]);
    board.holds.insert(board.root("b").workspace.clone(), 7);
    board.say("tfleet apply");
    board.holds.clear();
    board.end("a", Ended::Applied);
    board.end_plan("b", "changes");
    assert!(
        board.applying().is_empty() && board.root("b").note.as_ref().unwrap().contains("was held")
    );
    board.say("tfleet apply");
    assert_eq!(board.applying(), ["b"]);
}

#[test]
fn apply_that_comes_after_its_own_cancel_does_nothing() {
    let mut board = Board::planned("before#1", &[found("a", &[])]);
    board.hear_only(2, board.now, "tfleet cancel");
    board.hear_only(1, board.now, "tfleet apply");
    board.settle();
    assert!(
        board.applying().is_empty() && board.review.answers[1].contains("after a later command")
    );
}

#[test]
fn cancel_of_one_root_reaches_an_apply_that_waits_for_the_survey() {
    let mut board = Board::planned("before#1", &[found("a", &[]), found("b", &[])]);
    board.hear_only(1, board.now, "tfleet apply");
    board.hear_only(2, board.now, "tfleet cancel a");
    board.settle();
    assert_eq!(board.applying(), ["b"]);
}

#[test]
fn root_that_was_added_applied_and_taken_out_is_named_until_it_is_back() {
    let mut board = Board::planned("before#1", &[found("new", &[])]);
    board.say("tfleet apply");
    board.end("new", Ended::Applied);
    for (head, roots, named) in
        [('2', vec![], 1), ('3', vec![], 1), ('4', vec![found("new", &[])], 0)]
    {
        board.follow_pull(&pull(head));
        board.survey(&roots);
        assert_eq!(board.review.round.as_ref().unwrap().removed.first, vec!["new"; named]);
    }
}

#[test]
fn only_another_base_outdates_the_approvals_of_the_same_head() {
    let mut board = Board::planned("before#1", &[found("a", &[])]);
    board.follow_pull(&pull('2'));
    assert_eq!(board.review.retargeted_at, None);
    board.follow_pull(&Pull { base: "refs/heads/other".parse().unwrap(), ..pull('2') });
    assert_eq!(board.review.retargeted_at, Some(board.now));
}
