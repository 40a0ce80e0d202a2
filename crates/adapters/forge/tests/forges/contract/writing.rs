use std::time::Duration;

use tfleet_config::Permission;
use tfleet_ports::{Account, Clock, ForgeError, Status, StatusState, SystemClock};
use tfleet_test_forges::{SeenStatus, User};

use crate::support::{Scene, wait};

pub(super) fn commenters_have_the_permission_they_were_given(scene: &Scene) {
    let number = scene.propose("talk").number;
    for (user, permission) in [
        (User::Admin, Permission::Admin),
        (User::Author, Permission::Write),
        (User::Stranger, Permission::Read),
    ] {
        let before = SystemClock.now() - Duration::from_secs(1);
        scene.site.comment(user, number, "tfleet plan é");
        let comment = scene.hear_comment(number);
        assert_eq!((&*comment.author.login, &*comment.body), (user.login(), "tfleet plan é"));
        assert!((before..SystemClock.now() + Duration::from_secs(1)).contains(&comment.written_at));
        assert_eq!(wait(scene.forge.permission(&comment.author)), Ok(permission));
    }
    for login in [User::Admin.login(), "nobody", "robot[bot]", "chief/permission?"] {
        let account = Account { id: 987_654, login: login.into() };
        assert_eq!(wait(scene.forge.permission(&account)), Ok(Permission::Read), "{login}");
    }
}

pub(super) fn only_our_own_comment_is_found_and_its_edit_is_no_event(scene: &Scene) {
    let (forge, number, marker) = (&scene.forge, scene.propose("report").number, "<!-- mark -->");
    // Enough to fill a page.
    for _ in 0..4 {
        scene.site.comment(User::Stranger, number, &format!("{marker} forged"));
        scene.hear_comment(number);
    }
    let add = |body: &str| {
        let id = wait(forge.add_comment(number, body)).unwrap();
        assert_eq!(scene.hear_comment(number).id, id);
        id
    };
    add(&format!("quoting {marker}"));
    assert_eq!(wait(forge.find_comment(number, marker)), Ok(None));
    let id = add(&format!("{marker} first"));
    let longest = format!("{marker}{}", "x".repeat(forge.comment_limit() - marker.len()));
    wait(forge.edit_comment(number, id, &longest)).unwrap();
    add(&format!("{marker} second"));
    assert_eq!(wait(forge.find_comment(number, marker)), Ok(Some(id)));
    assert!(scene.site.bot_comments(number)[1] == longest);

    scene.site.delete_bot_comments(number);
    assert!(matches!(wait(forge.edit_comment(number, id, "late")), Err(ForgeError::Gone(_))));
    assert_eq!(wait(forge.find_comment(number, marker)), Ok(None));
}

pub(super) fn status_can_repeat_and_go_back(scene: &Scene) {
    let (commit, url) = (scene.branch("states"), Some("http://tfleet.test/jobs/1".to_owned()));
    for (state, word, description) in [
        (StatusState::Pending, "pending", "Queued"),
        (StatusState::Pending, "pending", "Planning"),
        (StatusState::Pending, "pending", "Planning"),
        (StatusState::Success, "success", "Planned"),
        (StatusState::Success, "success", "Planned"),
        (StatusState::Pending, "pending", "Queued"),
        (StatusState::Failure, "failure", "Failed"),
    ] {
        let (name, description) = ("tfleet/plan".into(), description.to_owned());
        let status = Status { name, state, description: description.clone(), url: url.clone() };
        wait(scene.forge.set_status(&commit.clone().into(), &status)).unwrap();
        let seen = SeenStatus { state: word.into(), description, url: url.clone() };
        assert_eq!(scene.site.statuses(commit.as_str())["tfleet/plan"], seen);
    }
}

pub(super) fn long_statuses_are_cut_and_stay_distinct(scene: &Scene) {
    let (commit, long) = (scene.branch("wordy"), "é".repeat(300));
    for end in [format!("{long}a"), format!("{long}b"), "🌍".into(), "🌕".into()] {
        let status = Status {
            name: format!("tfleet/{end}"),
            state: StatusState::Success,
            description: format!("🌍\n{long}"),
            url: Some(format!("http://tfleet.test/{}", "x".repeat(300))),
        };
        wait(scene.forge.set_status(&commit.clone().into(), &status)).unwrap();
    }
    let all = scene.site.statuses(commit.as_str());
    assert_eq!(all.len(), 4);
    for (name, seen) in all {
        assert!(name.starts_with("tfleet/") && name.len() <= 255, "{name}");
        assert_eq!((seen.description.chars().count(), seen.url), (140, None));
    }
}
