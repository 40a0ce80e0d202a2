//! Gitea lets a pull request be merged before it has processed the last push.

use tfleet_ports::PullStatus;
use tfleet_test_forges::MergeStyle::{Commit, FastForward, Rebase, RebaseAndCommit, Squash};
use tfleet_test_forges::{Kind, MergeStyle};
use tfleet_types::CommitHash;

use crate::support::Scene;

struct Merge {
    new_fork: CommitHash,
    base_before: CommitHash,
}

/// Moves a ref as a push does, but skips the git hooks that make Gitea process the push.
fn push_unnoticed(scene: &Scene, full_ref: &str) {
    let receiver = "--receive-pack=git -c core.hooksPath=/dev/null receive-pack";
    let repository = scene.site.repository_dir();
    scene.git(&["push", receiver, repository.to_str().unwrap(), &format!("+HEAD:{full_ref}")]);
}

/// Rewrites a pull request as two commits on a newer `main`, and merges it at once.
fn merge_hastily(scene: &Scene, style: MergeStyle) -> Merge {
    let branch = format!("{style:?}");
    let pull = scene.propose(&branch);
    assert_eq!(scene.obstacle(&pull), None);
    scene.go_to("main");
    let new_fork = scene.commit("meanwhile", &branch);
    push_unnoticed(scene, "refs/heads/main");
    scene.commit(&branch, "first");
    scene.commit(&branch, "second");
    scene.git(&["commit", "--amend", "--no-edit", "--date=1 minute ago"]);
    push_unnoticed(scene, &format!("refs/heads/{branch}"));
    push_unnoticed(scene, pull.head_ref.as_str());
    scene.site.merge_as(pull.number, style);

    let pull = scene.pull(pull.number);
    let PullStatus::Merged { base_before, .. } = pull.state else { panic!("{pull:?}") };
    Merge { new_fork, base_before }
}

#[test]
fn hasty_merge_on_gitea_loses_none_of_its_commits_and_gains_none() {
    let scene = Scene::start(Kind::Gitea);
    // With this, a rebase rewrites the last commit and keeps those before it.
    scene.commit(".gitea/default_merge_message/REBASE_TEMPLATE.md", "Rebased: ${CommitTitle}");
    scene.push("main");

    for style in [Commit, Squash, RebaseAndCommit, Rebase, FastForward] {
        let merge = merge_hastily(&scene, style);
        assert_eq!(merge.base_before, merge.new_fork, "{style:?}");
    }
}
