//! What `tfleet doctor` reports about a forge credential.

use std::sync::Arc;

use tfleet_ports::{Forge, SystemClock};
use tfleet_test_forges::Kind;

use crate::support::{Scene, connect, refusal, wait};

fn gaps(forge: &dyn Forge) -> Vec<String> {
    wait(forge.check_access()).unwrap().into_iter().map(|gap| gap.lacks).collect()
}

#[test]
fn what_is_withheld_on_github_and_gitlab_is_named() {
    let cases: [(_, &[_], &[_]); 3] = [
        (Kind::GitHubApp, &["issues"], &["Issues: read", "the event Issue comment"]),
        (Kind::GitHub, &["statuses", "actions"], &["Commit statuses: write", "Actions: read"]),
        (
            Kind::GitLab,
            &["api", "pipeline_events"],
            &["the scope `api`", "the webhook's trigger `Pipeline events`"],
        ),
    ];
    for (kind, withheld, named) in cases {
        let scene = Scene::with_main(kind);
        assert_eq!(gaps(&*scene.forge), [""; 0]);
        withheld.iter().for_each(|name| scene.site.withhold(name));
        assert_eq!(gaps(&*scene.forge), named);
    }
}

#[test]
fn scopes_that_a_token_of_a_real_gitea_lacks_are_named() {
    let scene = Scene::with_main(Kind::Gitea);
    assert_eq!(gaps(&*scene.forge), [""; 0]);
    let with = |token: &str| connect(scene.address.clone(), token, Arc::new(SystemClock));
    let lacking = |scopes: &[&str]| gaps(&*with(&scene.site.token_with(scopes)));
    assert_eq!(
        lacking(&["write:repository", "read:issue"]),
        ["the scope `write:issue`", "the scope `read:user`"]
    );
    assert_eq!(lacking(&["write:issue", "read:user"]), ["the scope `write:repository`"]);
    assert!(refusal(wait(with("wrong").check_access())).contains("401"));
}
