//! Users as members of teams.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

impl Server {
    pub(crate) fn accepts(&self, token: &str) -> bool {
        self.send(self.request(Method::GET, "/api/v1/me").bearer_auth(token)).0 == 200
    }
}

#[test]
fn member_has_no_token_above_their_role_and_none_once_removed() {
    check_tokens_of_ann("ann");
}

#[test]
fn member_is_the_same_under_other_capitals() {
    check_tokens_of_ann("Ann");
}

fn check_tokens_of_ann(name: &str) {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let token = |role: &str| sandbox.json(&format!("token create {name} --team web --role {role}"));
    let works = |made: &serde_json::Value| server.accepts(text(&made["token"]));
    sandbox.json("team create web");
    sandbox.json("member set ann --team web --role applier");
    sandbox
        .run(&format!("token create {name} --team web --role admin"))
        .fails(&format!("{name} is a member of team `web` as applier"));
    let tokens = [token("applier"), token("viewer")];

    let team = sandbox.json("member set ann --team web --role planner");
    assert_eq!([&team["members"], &team["version"]], [&json!({"ann": "planner"}), &json!(2)]);
    assert_eq!(tokens.each_ref().map(works), [false, true]);
    let outdated =
        server.request(Method::PUT, "/api/v1/teams/web/members").bearer_auth(&server.token);
    let (_, refusal) = server.send(outdated.json(&json!({"members": {}, "if_version": 1})));
    assert_has(text(&refusal["error"]["message"]), "is at version 2, not 1");

    sandbox.json("member remove ann --team web");
    assert_eq!(tokens.each_ref().map(works), [false, false]);
    sandbox.run("member remove ann --team web").fails("ann is no member of team `web`");
}

#[test]
fn removing_a_user_who_was_never_a_member_ends_every_token_of_that_name() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let tokens = ["bob", "Bob", "bobby"]
        .map(|name| sandbox.json(&format!("token create {name} --role applier")));
    sandbox.run("member remove bbo").fails("bbo is no member of team `default`");
    sandbox.json("member remove BOB");
    assert_eq!(tokens.map(|made| server.accepts(text(&made["token"]))), [false, false, true]);
}

#[test]
fn repeated_request_gets_the_same_token_or_key_and_none_once_that_is_revoked() {
    let mut sandbox = Sandbox::without_engine();
    let server =
        sandbox.serve("[[pools]]\nname = 'far'\nprovider = 'external'\nteams = ['default']");
    for (route, body, secret, revoke) in [
        ("tokens", json!({"user": "ann", "role": "viewer"}), "token", "token revoke"),
        ("keys", json!({"pool": "far"}), "key", "runner key revoke"),
    ] {
        let send = || {
            let request = server.request(Method::POST, &format!("/api/v1/teams/default/{route}"));
            let request = request.bearer_auth(&server.token).header("idempotency-key", "once");
            server.send(request.json(&body))
        };
        let (first, second) = (send().1, send().1);
        assert_has(text(&first[secret]), text(&first["id"]));
        assert_eq!(first, second);
        sandbox.json(&format!("{revoke} {}", text(&first["id"])));
        assert_eq!(send().0, 409);
    }
}
