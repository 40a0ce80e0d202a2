use tfleet_ports::{Pull, PullStatus, Status, StatusState};
use tfleet_test_forges::{Kind, MergeStyle, User, eventually};

use crate::support::{Scene, wait};

pub(super) fn approval_counts_only_for_the_head_it_was_given_to(scene: &Scene) {
    let (site, first) = (&scene.site, scene.propose("reviewed"));
    let number = first.number;
    let approvers = |pull: &Pull| {
        let accounts = wait(scene.forge.approvers(pull, None)).unwrap();
        accounts.into_iter().map(|account| account.login).collect::<Vec<_>>().join(" ")
    };
    site.comment(User::Reviewer, number, "approved this merge request");
    assert_eq!(approvers(&first), "");
    site.approve(User::Reviewer, number);
    site.approve(User::Stranger, number);
    site.approve(User::Admin, number);
    // The review that withdraws an approval is on the second page.
    site.request_changes(User::Admin, number);
    assert_eq!(approvers(&first), "reviewer stranger");

    let head = scene.commit("reviewed", "more");
    scene.push("reviewed");
    let second = scene.pull_at(number, &head);
    assert_eq!(approvers(&second), "");
    site.approve(User::Admin, number);
    assert_eq!(approvers(&second), "chief");
    assert!(!approvers(&first).contains("chief"));
    assert_eq!(scene.obstacle(&first).unwrap(), "it has newer commits");

    scene.git(&["commit", "--amend", "-m", "the same, reworded"]);
    scene.push("reviewed");
    let third = scene.pull_at(number, &scene.go_to("reviewed"));
    assert_eq!(approvers(&third), "");
    site.approve(User::Reviewer, number);
    assert_eq!(approvers(&third), "reviewer");
    let since = |millis| {
        wait(scene.forge.approvers(&third, Some(tfleet_types::Timestamp::from_millis(millis))))
    };
    assert_eq!([0, u64::MAX].map(|millis| since(millis).unwrap().len()), [1, 0]);
}

pub(super) fn draft_objection_and_conflict_are_obstacles(scene: &Scene) {
    let site = &scene.site;
    scene.branch("disputed");
    let pull = scene.pull(site.open_draft(User::Author, "disputed", "main"));
    assert_eq!(scene.obstacle(&pull).unwrap(), "it is a draft");
    site.mark_ready(pull.number);
    site.request_changes(User::Stranger, pull.number);
    site.set_status(pull.head.as_str(), "optional", "failure");
    assert_eq!(scene.obstacle(&pull), None);
    site.request_changes(User::Reviewer, pull.number);
    assert_eq!(scene.obstacle(&pull).unwrap(), "reviewer has requested changes");
    site.approve(User::Reviewer, pull.number);
    assert_eq!(scene.obstacle(&pull), None);

    scene.go_to("main");
    scene.commit("disputed", "something else");
    scene.push("main");
    let found = eventually("a conflict", || scene.obstacle(&pull).ok_or(()));
    assert_eq!(found, "it has conflicts");
}

pub(super) fn merge_and_squash_tell_what_the_base_had_before(scene: &Scene) {
    for (branch, style) in [("merged", MergeStyle::Commit), ("squashed", MergeStyle::Squash)] {
        let number = scene.propose(branch).number;
        scene.go_to("main");
        let taken_in = scene.commit("meanwhile", branch);
        scene.push("main");
        scene.go_to(branch);
        scene.git(&["merge", "--no-edit", taken_in.as_str()]);
        scene.push(branch);
        let head = scene.go_to(branch);
        scene.site.merge_as(number, style);

        let pull = scene.pull(number);
        let PullStatus::Merged { base_before, .. } = pull.state else { panic!("{pull:?}") };
        assert_eq!((base_before, pull.head), (taken_in, head));
        scene.go_to("main");
        assert_eq!(scene.git(&["show", &format!("HEAD:{branch}")]), branch);
    }
}

pub(super) fn only_the_required_statuses_of_others_are_obstacles(scene: &Scene) {
    let (site, pull) = (&scene.site, scene.propose("guarded"));
    let set_ours = |state| {
        let (name, description) = ("tfleet/apply".into(), "Ours".into());
        let status = Status { name, state, description, url: None };
        wait(scene.forge.set_status(&pull.status_target, &status)).unwrap();
    };
    site.require_statuses(&["tfleet/apply"]);
    assert_eq!(scene.obstacle(&pull), None);
    set_ours(StatusState::Pending);
    assert_eq!(scene.obstacle(&pull), None);

    site.require_statuses(&["tfleet/apply", "unit"]);
    // GitLab has no way to require a job that does not exist.
    if site.kind() != Kind::GitLab {
        assert_eq!(scene.obstacle(&pull).unwrap(), "the required check `unit` has not started");
    }
    for (state, words) in [("pending", "is pending"), ("failure", "has failed")] {
        site.set_status(pull.head.as_str(), "unit", state);
        for filler in ["a", "b", "c"] {
            site.set_status(pull.head.as_str(), filler, "success");
        }
        assert_eq!(scene.obstacle(&pull), Some(format!("the required check `unit` {words}")));
    }
    site.set_status(pull.head.as_str(), "unit", "success");
    set_ours(StatusState::Failure);
    assert_eq!(scene.obstacle(&pull), None);

    assert!(scene.try_git(&["push", &site.push_url(User::Author), "HEAD:main"]).is_err());
    set_ours(StatusState::Success);
    site.merge(pull.number);
    scene.go_to("main");
    let direct = scene.commit("direct", "by the admin");
    scene.push("main");
    assert_eq!(scene.head_of("main"), Some(direct));
}
