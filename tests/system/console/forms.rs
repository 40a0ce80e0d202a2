//! Each form acts on the thing that it showed, once.

use super::plain::{Plain, Reply};
use crate::support::*;

pub(super) fn token_on(page: &Reply) -> String {
    page.after(r#"id="token">"#).to_owned()
}

#[test]
fn reloading_a_new_token_neither_replaces_nor_revives_it() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let mut admin = Plain::signed_in(&server, &server.token);
    let form = admin.get("/ui/teams/default").form("Create token");
    let mut send = || admin.submit(&form, "user=vic&role=viewer&days=1");
    let token = token_on(&send());
    assert_eq!(token_on(&send()), token);
    assert!(server.accepts(&token));

    sandbox.json(&format!("token revoke {}", token.split('.').nth(2).unwrap()));
    send().is(409, "revoked since");
    assert!(!column(&sandbox.json("token list"), "user").contains(&"vic"));
}

#[test]
fn budget_form_that_is_sent_again_does_not_undo_a_later_change() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let mut admin = Plain::signed_in(&server, &server.token);
    let form = admin.get("/ui/teams/default").form("Set budget");
    admin.submit(&form, "of=team&limit=500").is(303, "/ui/teams/default");
    assert_eq!(sandbox.json("budget show")["limit"], 500);
    sandbox.json("budget set 20");
    admin.submit(&form, "of=team&limit=500").is(303, "/ui/teams/default");
    assert_eq!(sandbox.json("budget show")["limit"], 20);
}
