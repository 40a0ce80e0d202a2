//! Answers that no healthy forge gives.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tfleet_config::ForgeKind::{GitHub, GitLab, Gitea};
use tfleet_ports::memory::ManualClock;
use tfleet_ports::{Account, Clock, ForgeError, ForgeEvent, MissedDeliveries, SystemClock};
use tfleet_types::Timestamp;

use crate::support::{Stub, address, connect, pause, refusal, reply, wait};

#[test]
fn rate_limit_says_how_long_to_wait() {
    // The clock stands at 1,800,000,000.
    const SPENT: [(&str, &str); 2] =
        [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1800000090")];
    let cases: [(_, &[_], _, _); 7] = [
        (403, &SPENT, "", Some(90)),
        (403, &[SPENT[0], SPENT[1], ("retry-after", "7")], "", Some(7)),
        (403, &[], "You have exceeded a secondary rate limit", Some(60)),
        (429, &[("retry-after", "soon")], "", Some(60)),
        (429, &[("retry-after", "18446744073709551615")], "", Some(3600)),
        (409, &[], "Another update is in progress", None),
        (502, &[], "", None),
    ];
    for (status, headers, message, seconds) in cases {
        let stub = Stub::start(move |_| reply(status, headers, json!({ "message": message })));
        assert_eq!(pause(wait(stub.forge(GitHub).pull(1))), seconds, "{status} {headers:?}");
    }
}

#[test]
fn answer_that_repeats_the_token_is_masked() {
    let echo = json!({ "message": format!("no such token: {}", Stub::TOKEN) });
    for (status, body) in [(403, echo), (200, json!(Stub::TOKEN))] {
        let stub = Stub::start(move |_| reply(status, &[("x-ratelimit-remaining", "9")], &body));
        let cause = refusal(wait(stub.forge(Gitea).pull(1)));
        assert!(cause.contains("***") && !cause.contains(Stub::TOKEN), "{cause}");
    }
}

#[test]
fn web_page_and_huge_answer_are_refused() {
    for (body, words) in [("<html>".into(), "`forge.api_url`"), (" ".repeat(33 << 20), "32 MiB")] {
        let stub = Stub::start(move |_| reply(200, &[], &body));
        assert!(refusal(wait(stub.forge(GitLab).pull(1))).contains(words));
    }
}

#[test]
fn server_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let forge = connect(address(GitHub, &url), Stub::TOKEN, Arc::new(SystemClock));
    let started = std::time::Instant::now();
    assert_eq!(pause(wait(forge.pull(1))), None);
    assert!((20..25).contains(&started.elapsed().as_secs()));
}

#[test]
fn redirect_and_link_take_the_credential_nowhere_else() {
    let other = Stub::start(|_| reply(200, &[], "[]"));
    let (location, link) = (other.url.clone(), format!("<{}/x?page=2>; rel=\"next\"", other.url));
    let stub = Stub::start(move |call| match (call.path.as_str(), call.query.as_str()) {
        ("/user", _) => reply(200, &[], json!({ "id": 1, "login": "us" })),
        ("/repos/acme/infra/pulls/1", _) => reply(301, &[("location", &location)], ""),
        (_, "page=2") => {
            let (user, at) = (json!({ "id": 1, "login": "us" }), Timestamp::from_millis(0));
            reply(200, &[], json!([{ "id": 5, "user": user, "body": "mark", "created_at": at }]))
        }
        _ => reply(200, &[("link", &link)], "[]"),
    });
    let forge = stub.forge(GitHub);
    assert!(refusal(wait(forge.pull(1))).contains("has moved"));
    assert_eq!(wait(forge.find_comment(1, "mark")), Ok(Some(5)));
    assert!(other.paths().is_empty());
}

#[test]
fn list_with_no_end_is_refused() {
    let stub = Stub::start(|call| match call.path.as_str() {
        "/user" => reply(200, &[], json!({ "id": 1, "username": "us" })),
        _ => reply(200, &[("link", "</notes?page=2>; rel=\"next\"")], "[]"),
    });
    assert!(refusal(wait(stub.forge(GitLab).find_comment(1, "mark"))).contains("100 pages"));
}

#[test]
fn login_of_dots_makes_no_call() {
    let stub = Stub::start(|_| reply(200, &[], "{}"));
    let found = wait(stub.forge(GitHub).permission(&Account { id: 1, login: "..".into() }));
    assert!(matches!(found, Err(ForgeError::Gone(_))) && stub.paths().is_empty());
}

#[test]
fn only_our_own_deliveries_that_may_yet_succeed_are_asked_for() {
    let at = ManualClock::default().now();
    let log = [
        ("taken", 202, 42),
        ("taken", 500, 42),
        ("unsigned", 401, 42),
        ("of another repository", 500, 43),
        ("slow", 408, 42),
        ("limited", 429, 42),
        ("broken", 503, 42),
        ("too large to send again", 413, 42),
    ];
    let log = log.iter().enumerate().map(|(id, (guid, status, repository))| {
        json!({
            "id": id, "guid": guid, "status_code": status, "repository_id": repository,
            "delivered_at": at, "redelivery": id == 0,
        })
    });
    let hook = |id, url| json!({ "id": id, "active": true, "config": { "url": url } });
    let hooks = [hook(1, "http://ci.test/hook"), hook(2, "http://tfleet.test/webhooks/github")];
    let opened = json!({ "action": "opened", "number": 8 });
    let stub = Stub::with_routes(vec![
        ("/infra", json!({ "id": 42 })),
        ("/hooks", json!(hooks)),
        ("/hooks/2/deliveries", log.collect()),
        ("/attempts", json!({})),
        ("/deliveries/7", json!({ "event": "pull_request", "request": { "payload": opened } })),
    ]);
    let missed = MissedDeliveries { redelivered: 3, events: vec![ForgeEvent::Pull { number: 8 }] };
    assert_eq!(wait(stub.forge(GitHub).catch_up(at)), Ok(missed));
    let asked = [4, 5, 6].map(|id| format!("/repos/acme/infra/hooks/2/deliveries/{id}/attempts"));
    assert_eq!(stub.paths()[3..6], asked);
}

#[test]
fn writes_to_github_keep_under_80_a_minute_and_those_that_can_wait_yield_earlier() {
    let (stub, clock) = (Stub::start(|_| reply(200, &[], "{}")), Arc::new(ManualClock::default()));
    let forge = connect(address(GitHub, &stub.url), Stub::TOKEN, clock.clone());
    let write = || wait(forge.edit_comment(1, 1, "text"));
    for done in 0..40 {
        assert_eq!(forge.write_delay().is_some(), done >= 30);
        write().unwrap();
    }
    assert_eq!(pause(write()), Some(1));
    for _ in 0..600 {
        clock.advance(Duration::from_millis(100));
        _ = write();
    }
    assert_eq!(stub.paths().len(), 80);
}
