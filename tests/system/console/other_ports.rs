//! What a server on another port of the console's host can do to a browser that visits it.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::response::Html;
use fantoccini::key::Key;
use parking_lot::Mutex;

use super::browser::Browser;
use super::plain::Plain;
use crate::support::*;

#[test]
fn another_port_gets_no_cookie_that_works_and_leads_nobody_into_its_own_session() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let eve = Plain::signed_in(&server, &sandbox.token_of("eve", "viewer"));
    let planted = format!("tfleet-session={}; Path={}", eve.cookies["tfleet-session"], eve.home);
    let lure = format!("<a href='{}{}/account'>Over here</a>", server.url, eve.home);
    let received = Arc::<Mutex<Vec<String>>>::default();
    let collected = Arc::clone(&received);
    let neighbour = serve_locally(axum::Router::new().fallback(async move |headers: HeaderMap| {
        collected.lock().extend(headers.get("cookie").map(|it| it.to_str().unwrap().to_owned()));
        ([("set-cookie", planted)], Html(lure))
    }));

    let browser = Browser::start(&sandbox);
    browser.open(&sandbox.sign_in_link());
    browser.wait_to_see(".who", "admin");
    for path in ["/", "/ui", "/ui/s/", "/ui/account"] {
        browser.open(&format!("{neighbour}{path}"));
    }
    let received = received.lock().clone();
    assert!(!received.is_empty());
    for cookies in received {
        let mut thief = Plain::new(&server);
        let pairs = cookies.split("; ").map(|cookie| cookie.split_once('=').unwrap());
        thief.cookies.extend(pairs.map(|(name, value)| (name.into(), value.into())));
        thief.get("/ui/account").is(303, "/ui/sign-in");
    }
    browser.press("Over here");
    browser.wait_to_see(".facts", "Role");
    assert_eq!(browser.texts("h1"), ["admin"]);
}

#[test]
fn neither_the_cookie_nor_the_address_opens_a_session_alone() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let mut admin = Plain::signed_in(&server, &server.token);
    let (mut with_cookie, mut with_address) = (Plain::new(&server), Plain::new(&server));
    with_cookie.cookies.clone_from(&admin.cookies);
    with_address.home.clone_from(&admin.home);
    for mut thief in [with_cookie, with_address] {
        thief.get("/ui/jobs").is(303, "/ui/sign-in?next=%2Fui%2Fjobs");
    }
    admin.get("/ui/jobs").is(200, "Jobs");
}

#[test]
fn without_scripts_a_link_leads_through_the_sign_in_and_pages_and_forms_work() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let browser = Browser::start(&sandbox);
    browser.switch_scripts_off();
    browser.open(&format!("{}/ui/teams/default", server.url));
    browser.fill("token", &format!("{}{}", server.token, Key::Enter));
    browser.fill("user", &format!("vic{}", Key::Enter));
    browser.wait_to_see("#token", "tfleet.");
    assert_eq!(browser.texts("[data-copy][hidden]").len(), 1, "the script ran");
    browser.press("Audit");
    browser.fill("actor", "nobody");
    browser.press("Filter");
    wait_until("the filter is applied", || browser.url().contains("actor=nobody"));
    browser.press("admin default");
    browser.press("Sign out");
    browser.wait_to_see("h1", "Sign in");
}
