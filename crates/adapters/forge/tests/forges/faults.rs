//! Outages, lost webhooks and credentials, on the fakes.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tfleet_config::{ForgeAddress, ForgeKind};
use tfleet_ports::memory::ManualClock;
use tfleet_ports::{Clock, ForgeEvent, SystemClock};
use tfleet_test_forges::{Kind, Site, User, eventually};
use tfleet_types::Timestamp;

use crate::support::{Scene, Stub, address, connect, pause, refusal, reply, wait};

#[test]
fn outage_and_rate_limit_pass_and_are_not_retried() {
    for kind in [Kind::GitHub, Kind::GitHubApp, Kind::GitLab] {
        let scene = Scene::with_main(kind);
        let head = || wait(scene.forge.branch_head(&Scene::full_ref("main")));
        scene.site.set_api_down(true);
        assert_eq!(pause(head()), None);
        scene.site.set_api_down(false);
        scene.site.rate_limit_next(1);
        assert_eq!(pause(head()), Some(1));
        assert_eq!(head(), Ok(Some(scene.go_to("main"))));
        assert_eq!(scene.site.refused_calls(), 2);
    }
}

#[test]
fn failed_deliveries_come_again_but_are_given_up_after_three_tries() {
    for kind in [Kind::GitHub, Kind::GitHubApp] {
        let scene = Scene::with_main(kind);
        let (site, number) = (&scene.site, scene.propose("lost").number);
        let redeliver = |since| wait(scene.forge.catch_up(since)).unwrap().redelivered;
        let start = Timestamp::from_millis(0);
        scene.expect(&ForgeEvent::Pull { number });
        site.set_webhooks_failing(true);
        site.comment(User::Author, number, "never heard");
        assert_eq!([redeliver(start), redeliver(start), redeliver(start)], [1, 1, 0]);

        let texts = ["one", "two", "three", "four"];
        texts.iter().for_each(|text| site.comment(User::Author, number, text));
        site.set_webhooks_failing(false);
        assert_eq!(redeliver(SystemClock.now() + Duration::from_secs(60)), 0);
        assert_eq!(redeliver(start), 4);
        assert_eq!(texts.map(|_| scene.hear_comment(number).body), texts);
    }
}

#[test]
fn gitlab_and_gitea_recover_missed_events_by_polling() {
    for kind in [Kind::GitLab, Kind::Gitea] {
        let scene = Scene::with_main(kind);
        let (before, number) = (scene.go_to("main"), scene.propose("unheard").number);
        scene.site.comment(User::Author, number, "tfleet plan");
        scene.go_to("main");
        scene.commit("README", "second");
        scene.push("main");
        let event = |since| wait(scene.forge.catch_up(since)).unwrap().events;
        let expected = [
            ForgeEvent::Pull { number },
            ForgeEvent::Comment { number, comment: scene.hear_comment(number) },
            ForgeEvent::Push { branch: Scene::full_ref("main"), before: Some(before) },
        ];
        eventually("all of the news", || {
            let found = event(SystemClock.now() - Duration::from_secs(600));
            if expected.iter().all(|it| found.contains(it)) { Ok(()) } else { Err(found) }
        });
        assert_eq!(event(SystemClock.now() + Duration::from_secs(5)), []);
    }
}

#[test]
fn edited_note_is_not_taken_for_its_authors_command() {
    let scene = Scene::with_main(Kind::GitLab);
    let number = scene.propose("edited").number;
    let id = wait(scene.forge.add_comment(number, "harmless")).unwrap();
    wait(scene.forge.edit_comment(number, id, "tfleet apply")).unwrap();
    let event = wait(scene.forge.catch_up(Timestamp::from_millis(0))).unwrap().events;
    assert_eq!(event, [ForgeEvent::Pull { number }]);
}

#[test]
fn replay_sends_past_deliveries_newest_first() {
    let scene = Scene::with_main(Kind::GitLab);
    let number = scene.propose("again").number;
    let texts = ["one", "two"];
    texts.iter().for_each(|text| scene.site.comment(User::Author, number, text));
    assert_eq!(texts.map(|_| scene.hear_comment(number).body), texts);
    scene.site.replay_deliveries();
    assert_eq!(texts.map(|_| scene.hear_comment(number).body), ["two", "one"]);
}

#[test]
fn git_login_of_an_app_can_only_read_contents() {
    let scene = Scene::with_main(Kind::GitHubApp);
    let number = scene.propose("narrow").number;
    let login = wait(scene.forge.git_login()).unwrap();
    let by_token = ForgeAddress { app_id: None, ..scene.address.clone() };
    let job = connect(by_token, login.token.expose(), Arc::new(SystemClock));
    assert!(wait(job.branch_head(&Scene::full_ref("main"))).unwrap().is_some());
    assert!(refusal(wait(job.add_comment(number, "from a job"))).contains("403"));
}

#[test]
fn key_in_pkcs8_works_and_that_of_another_app_does_not() {
    let (scene, file) =
        (Scene::with_main(Kind::GitHubApp), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, scene.site.credential()).unwrap();
    let output = Command::new("openssl").args(["pkey", "-in"]).arg(file.path()).output().unwrap();
    let pkcs8 = String::from_utf8(output.stdout).unwrap();
    assert!(
        pkcs8.starts_with("-----BEGIN PRIVATE") && scene.site.credential().contains("RSA PRIVATE")
    );
    let login =
        |pem: &str| wait(connect(scene.address.clone(), pem, Arc::new(SystemClock)).git_login());
    assert_eq!(login(&pkcs8).unwrap().user, "x-access-token");
    assert!(refusal(login(&Site::start(Kind::GitHubApp).credential())).contains("401"));
}

#[test]
fn installation_token_is_kept_until_it_nears_its_end_or_is_revoked() {
    let clock = Arc::new(ManualClock::default());
    let stub = Stub::start({
        let clock = clock.clone();
        move |call| match call.path.rsplit('/').next().unwrap() {
            "installation" => reply(200, &[], json!({ "id": 7 })),
            "access_tokens" => {
                let end = clock.now() + Duration::from_secs(3600);
                reply(201, &[], json!({ "token": "minted", "expires_at": end }))
            }
            "401" => reply(401, &[], ""),
            _ => reply(200, &[], "{}"),
        }
    });
    let app = ForgeAddress { app_id: Some(1), ..address(ForgeKind::GitHub, &stub.url) };
    let forge = connect(app, &Site::start(Kind::GitHubApp).credential(), clock.clone());
    let minted_after = |minutes: u64| {
        clock.advance(Duration::from_secs(minutes * 60));
        wait(forge.edit_comment(1, 1, "text")).unwrap();
        stub.paths().iter().filter(|path| path.ends_with("/access_tokens")).count()
    };
    assert_eq!([minted_after(0), minted_after(54), minted_after(2)], [1, 1, 2]);
    assert!(pause(wait(forge.edit_comment(1, 401, "text"))).is_some());
    assert_eq!(minted_after(0), 3);
}

#[test]
fn unusable_credential_is_refused_by_its_name_and_never_sent() {
    let stub = Stub::start(|_| reply(200, &[], "{}"));
    for (app_id, credential, fault) in [
        (None, "", "is not set"),
        (None, " \r\n", "is not set"),
        (None, "two\nlines", "holds characters that no token has"),
        (None, "-----BEGIN X-----\nabc", "is a private key, which needs `forge.app_id`"),
        (Some(1), "a-token", "is not an App's private key in PEM"),
    ] {
        let address = ForgeAddress { app_id, ..address(ForgeKind::GitHub, &stub.url) };
        let forge = connect(address, credential, Arc::new(SystemClock));
        assert_eq!(refusal(wait(forge.pull(1))), format!("the secret `forge-infra` {fault}"));
    }
    assert!(stub.paths().is_empty());
}
