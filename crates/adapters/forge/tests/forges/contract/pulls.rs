use std::sync::Arc;

use tfleet_config::ForgeAddress;
use tfleet_ports::{ForgeError, ForgeEvent, PullStatus, Status, StatusState, SystemClock};
use tfleet_test_forges::{Kind, User};
use tfleet_types::{GitLogin, Timestamp};

use crate::support::{Scene, connect, refusal, wait};

pub(super) fn first_push_gives_an_empty_repository_its_branch(scene: &Scene) {
    assert_eq!(scene.head_of("main"), None);
    let first = scene.commit("README", "first");
    scene.push("main");
    scene.expect(&ForgeEvent::Push { branch: Scene::full_ref("main"), before: None });
    let second = scene.commit("README", "second");
    scene.push("main");
    scene.expect(&ForgeEvent::Push { branch: Scene::full_ref("main"), before: Some(first) });
    assert_eq!(scene.head_of("main"), Some(second));
    assert_eq!(wait(scene.forge.catch_up(Timestamp::from_millis(0))).unwrap().redelivered, 0);
}

pub(super) fn each_change_to_a_pull_request_is_announced_and_readable(scene: &Scene) {
    let site = &scene.site;
    scene.push("release/1");
    let first = scene.branch("life");
    // Wait for Gitea to process the push, or it would report it as a push to the pull request.
    scene.expect(&ForgeEvent::Push { branch: Scene::full_ref("life"), before: None });
    let number = site.open_draft(User::Author, "life", "main");
    let announced = || {
        scene.expect(&ForgeEvent::Pull { number });
        scene.pull(number)
    };
    let pull = announced();
    assert_eq!((pull.number, pull.state, pull.head), (number, PullStatus::Open, first));
    assert_eq!((pull.base, pull.is_draft, pull.is_fork), (Scene::full_ref("main"), true, false));
    assert_eq!(pull.author.login, User::Author.login());

    site.mark_ready(number);
    assert!(!announced().is_draft);
    let second = scene.commit("life", "more");
    scene.push("life");
    announced();
    scene.pull_at(number, &second);
    site.change_base(number, "release/1");
    assert_eq!(announced().base, Scene::full_ref("release/1"));
    site.close(number);
    assert_eq!(announced().state, PullStatus::Closed);
    site.reopen(number);
    assert_eq!(announced().state, PullStatus::Open);
    site.merge(number);
    assert!(matches!(announced().state, PullStatus::Merged { .. }));
}

pub(super) fn branch_is_found_only_by_its_whole_name(scene: &Scene) {
    let (name, tip) = ("odd/a#b%2F&c+é", scene.go_to("main"));
    scene.push(name);
    assert_eq!(scene.head_of(name), Some(tip));
    for other in ["odd", "odd/a", "mai", "main#x"] {
        assert_eq!(scene.head_of(other), None, "{other}");
    }
}

pub(super) fn tag_and_deleted_branch_are_no_push(scene: &Scene) {
    let url = scene.site.push_url(User::Admin);
    scene.push("brief");
    scene.expect(&ForgeEvent::Push { branch: Scene::full_ref("brief"), before: None });
    scene.git(&["push", &url, ":refs/heads/brief"]);
    scene.git(&["push", &url, "HEAD:refs/tags/v1"]);
    scene.hear("the tag", |event| match event {
        ForgeEvent::Ignored(why) => why.contains("tag").then_some(()),
        ForgeEvent::Push { branch, .. } if *branch == Scene::full_ref("brief") => {
            panic!("{event:?}")
        }
        _ => None,
    });
    assert_eq!((scene.head_of("brief"), scene.head_of("v1")), (None, None));
}

pub(super) fn closed_pull_request_keeps_its_head_when_its_branch_moves(scene: &Scene) {
    let pull = scene.propose("shelved");
    scene.site.close(pull.number);
    scene.commit("shelved", "later");
    scene.push("shelved");
    let before = Some(pull.head.clone());
    scene.expect(&ForgeEvent::Push { branch: Scene::full_ref("shelved"), before });
    assert_eq!(scene.pull(pull.number).head, pull.head);
    assert_eq!(scene.obstacle(&pull).unwrap(), "it is not open");
}

pub(super) fn fork_is_told_apart_and_fetched_with_our_login(scene: &Scene) {
    let site = &scene.site;
    scene.go_to("main");
    let (head, push) = (scene.commit("gift", "gift"), "HEAD:refs/heads/gift");
    assert!(scene.try_git(&["push", &site.push_url(User::Stranger), push]).is_err());
    scene.git(&["push", &site.fork(User::Stranger), push]);
    let pull = scene.pull(site.open(User::Stranger, "gift", "main"));
    assert_eq!((pull.is_fork, &pull.head), (true, &head));

    assert!(scene.try_git(&["ls-remote", &site.clone_url()]).is_err());
    let GitLogin { user, token } = wait(scene.forge.git_login()).unwrap();
    let url = site.clone_url().replace("://", &format!("://{user}:{}@", token.expose()));
    scene.git(&["fetch", &url, pull.head_ref.as_str()]);
    assert_eq!(scene.git(&["rev-parse", "FETCH_HEAD"]), head.as_str());

    let (name, description) = ("tfleet/plan".into(), "Waiting".into());
    let status = Status { name, state: StatusState::Pending, description, url: None };
    wait(scene.forge.set_status(&pull.status_target, &status)).unwrap();
    assert_eq!(site.statuses(head.as_str())["tfleet/plan"].state, "pending");
}

pub(super) fn unknown_pull_request_repository_and_token_fail_for_good(scene: &Scene) {
    assert!(matches!(wait(scene.forge.pull(999)), Err(ForgeError::Gone(_))));

    let elsewhere = ForgeAddress { project: "acme/other".into(), ..scene.address.clone() };
    let forge = connect(elsewhere, &scene.site.credential(), Arc::new(SystemClock));
    let head = wait(forge.branch_head(&Scene::full_ref("main")));
    match scene.site.kind() {
        Kind::GitHubApp => assert!(refusal(head).contains("not installed on acme/other")),
        _ => assert!(matches!(head, Err(ForgeError::Gone(_))), "{head:?}"),
    }

    let wrong = "0123456789abcdef0123456789abcdef01234567";
    let forge = connect(scene.address.clone(), wrong, Arc::new(SystemClock));
    assert!(!refusal(wait(forge.pull(1))).contains(wrong));
}
