//! What the console refuses.

use reqwest::Method;

use super::plain::Plain;
use crate::support::*;

#[test]
fn only_our_own_form_from_a_role_that_may_apply_approves() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve_plainly();
    let plan = sandbox.plan("");
    let (page, approve) = (format!("/ui/jobs/{plan}"), format!("/ui/jobs/{plan}/approve"));
    let mut admin = Plain::signed_in(&server, &server.token);
    let mut planner = Plain::signed_in(&server, &sandbox.token_of("pat", "planner"));

    assert!(!planner.get(&page).is(200, "Discard").body.contains("Approve and apply"));
    planner.post(&approve, "").is(403, "planner role may not");
    planner.get("/ui/audit").is(403, "planner role may not");
    planner.get("/ui/workspaces/w/states/1").is(403, "holds secrets");
    let (ours, theirs) =
        (format!("csrf={}", admin.form_key()), format!("csrf={}", planner.form_key()));
    Plain::new(&server).send(Method::POST, &approve, &ours, &[]).is(303, "/ui/sign-in");
    for body in ["", &theirs] {
        admin.send(Method::POST, &approve, body, &[]).is(403, "not from this session");
    }
    for header in
        [("sec-fetch-site", "same-site"), ("origin", "http://127.0.0.1:1"), ("origin", "null")]
    {
        admin.send(Method::POST, &approve, &ours, &[header]).is(403, "another site");
    }
    admin.get(&approve).is(303, &page);
    assert_eq!(items(&sandbox.json("job list")).len(), 1);

    let twice = [(); 2].map(|()| {
        admin.post(&approve, "once=a").is(303, "/ui/jobs/").header("location").to_owned()
    });
    assert_eq!(twice[0], twice[1]);
    sandbox.json(&twice[0].replace("/ui/jobs/", "job wait "));
    admin.post(&approve, "once=b").is(409, &plan);
}

#[test]
fn another_teams_pages_are_not_there() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve_plainly();
    let plan = sandbox.plan("");
    let mut admin = Plain::signed_in(&server, &server.token);
    admin.post("/ui/teams/default/new-team", "name=other&once=a").is(303, "/ui/teams/other");
    let issued = admin.post("/ui/teams/other/tokens", "user=olga&role=admin&days=1");
    let mut other = Plain::signed_in(&server, issued.after(r#"id="token">"#));
    for path in [&format!("jobs/{plan}"), &format!("jobs/{plan}/news"), "workspaces/w"] {
        other.get(&format!("/ui/{path}")).is(404, "There is no");
    }
    for path in ["/ui/teams/default", "/ui/audit?team=default"] {
        other.get(path).is(403, "Only an admin of the default team");
    }
    assert!(!other.get("/ui/jobs").body.contains(&plan));
}

#[test]
fn session_ends_with_its_token_and_no_secret_passes_for_another_kind() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let server = sandbox.serve_plainly();
    let token = sandbox.json("token create vic --role viewer");
    let mut visitor = Plain::signed_in(&server, text(&token["token"]));
    let key = visitor.home.trim_start_matches("/ui/s/");
    let secret = visitor.cookies["tfleet-session"].clone() + key;
    assert_eq!(
        server.send(server.request(Method::GET, "/api/v1/jobs").bearer_auth(&secret)).0,
        401
    );
    let mut forger = Plain::new(&server);
    let (cookie, key) = server.token.split_at(server.token.len() - key.len());
    forger.cookies.insert("tfleet-session".into(), cookie.into());
    forger.home = format!("/ui/s/{key}");
    forger.get("/ui/jobs?status=lost").is(303, "/ui/sign-in?next=%2Fui%2Fjobs%3Fstatus%3Dlost");

    visitor.get("/ui").is(200, "vic");
    sandbox.json(&format!("token revoke {}", text(&token["id"])));
    visitor.get("/ui").is(303, "/ui/sign-in");

    let mut admin = Plain::signed_in(&server, &server.token);
    let kept = admin.cookies.clone();
    admin.post("/ui/sign-out", "").is(303, "/ui/sign-in");
    admin.cookies = kept;
    admin.get("/ui").is(303, "/ui/sign-in");
}

#[test]
fn link_works_once_and_not_unasked_from_another_site() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let server = sandbox.serve_plainly();
    let (link, mut visitor) = (sandbox.sign_in_link(), Plain::new(&server));
    visitor
        .send(Method::GET, &link, "", &[("sec-fetch-site", "cross-site")])
        .is(200, "Go on only if");
    assert!(visitor.cookies.is_empty());
    let mut another = Plain::signed_in(&server, &sandbox.token_of("vic", "viewer"));
    another.send(Method::GET, &link, "", &[("sec-fetch-site", "none")]).is(200, "Go on only if");
    visitor.send(Method::GET, &link, "", &[("sec-fetch-site", "none")]).is(303, "/ui");
    visitor.send(Method::GET, &link, "", &[("sec-fetch-site", "none")]).is(401, "used or expired");
}

#[test]
fn behind_tls_the_cookie_is_secure_and_bad_input_gets_a_page_with_the_policy() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let server = sandbox.serve("public_url = 'https://tfleet.example.test'");
    let mut visitor = Plain::new(&server);
    let body = format!("token=+{}%0A&next=//example.test", server.token);
    let reply = visitor.send(
        Method::POST,
        "/ui/sign-in",
        &body,
        &[("origin", "https://tfleet.example.test")],
    );
    assert_eq!(reply.header("location"), "/ui");
    for part in ["__Host-tfleet-session=", "HttpOnly", "Secure", "SameSite=Lax"] {
        assert_has(reply.header("set-cookie"), part);
    }
    for (path, status, part) in [
        ("/ui/jobs?status=%3Cb%3E", 400, "&lt;b&gt;"),
        ("/ui/jobs?actor=%22%3E%3Cb%3E", 200, "&quot;&gt;&lt;b&gt;"),
        ("/ui/jobs/%FF", 400, "did not work"),
        ("/ui/workspaces/w/states/-1", 400, "did not work"),
        ("/ui/nothing", 404, "no such page"),
        ("/ui/oidc/start", 404, "no single sign-on"),
    ] {
        let reply = visitor.get(path).is(status, part);
        assert_has(
            reply.header("content-security-policy"),
            "default-src 'none'; script-src 'self';",
        );
    }
    visitor.post("/ui/teams/default/tokens", &"x".repeat(300_000)).is(413, "limit");
}
