//! The `Forge` contract. Gitea is slow to start, so all clauses share one site per kind of forge.

mod merging;
mod pulls;
mod writing;

use tfleet_test_forges::Kind;

use crate::support::Scene;

macro_rules! clauses {
    ($($clause:path),+ $(,)?) => { [$((stringify!($clause), $clause as fn(&Scene))),+] };
}

fn keeps_the_contract(kind: Kind) {
    let scene = Scene::start(kind);
    for (name, clause) in clauses![
        pulls::first_push_gives_an_empty_repository_its_branch,
        pulls::each_change_to_a_pull_request_is_announced_and_readable,
        pulls::branch_is_found_only_by_its_whole_name,
        pulls::tag_and_deleted_branch_are_no_push,
        pulls::closed_pull_request_keeps_its_head_when_its_branch_moves,
        pulls::fork_is_told_apart_and_fetched_with_our_login,
        pulls::unknown_pull_request_repository_and_token_fail_for_good,
        writing::commenters_have_the_permission_they_were_given,
        writing::only_our_own_comment_is_found_and_its_edit_is_no_event,
        writing::status_can_repeat_and_go_back,
        writing::long_statuses_are_cut_and_stay_distinct,
        merging::approval_counts_only_for_the_head_it_was_given_to,
        merging::draft_objection_and_conflict_are_obstacles,
        merging::merge_and_squash_tell_what_the_base_had_before,
        merging::only_the_required_statuses_of_others_are_obstacles,
    ] {
        eprintln!("{name}");
        clause(&scene);
    }
}

#[test]
fn real_gitea_keeps_the_contract() {
    keeps_the_contract(Kind::Gitea);
}

#[test]
fn github_by_token_keeps_the_contract() {
    keeps_the_contract(Kind::GitHub);
}

#[test]
fn github_by_app_keeps_the_contract() {
    keeps_the_contract(Kind::GitHubApp);
}

#[test]
fn gitlab_keeps_the_contract() {
    keeps_the_contract(Kind::GitLab);
}
