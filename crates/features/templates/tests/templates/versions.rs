use serde_json::{Value, json};
use tfleet_api_types::{ArchiveRequest, JobUploadKind};
use tfleet_templates::{archive, promote, show_version};
use tfleet_types::{Digest, Source};

use crate::world::*;

fn values(agent: &Agent) -> Value {
    let variables = &agent.assignment.template.as_ref().unwrap().variables;
    json!(variables).as_array().unwrap().iter().map(|it| it["value"].clone()).collect()
}

#[tokio::test]
async fn last_push_wins_whichever_import_ends_first_and_a_failed_one_changes_nothing() {
    let world = World::of(&blueprint()).await;
    let mut agents = Vec::new();
    for _ in 2..=5 {
        agents.push(world.claim(&world.push(json!({})).await).await);
    }
    world.import(&agents[1], &blueprint()).await;
    world.import(&agents[0], &blueprint()).await;
    world.fail(&agents[2]).await;
    assert_eq!(world.template().await.active_version, Some(3));
    assert_has(
        &refusal(promote(&world.control, &admin(), &template(), 4).await),
        "failed its import",
    );
    assert_has(
        &refusal(promote(&world.control, &admin(), &template(), 5).await),
        "still being imported",
    );

    promote(&world.control, &admin(), &template(), 1).await.unwrap();
    world.import(&agents[3], &blueprint()).await;
    assert_eq!(world.template().await.active_version, Some(1));
}

#[tokio::test]
async fn what_is_archived_is_not_chosen_anew_and_its_workspaces_go_on() {
    let (world, ann) = (World::of(&blueprint()).await, developer("ann"));
    world.build(&ann, "create", "a", json!({})).await.unwrap();
    let put_away = async |version, undo| {
        archive(&world.control, &admin(), &template(), &ArchiveRequest { version, undo }).await
    };
    assert_has(&refusal(put_away(Some(1), false).await), "is the active one");
    world.publish(&blueprint()).await;
    assert_has(
        &refusal(world.order(&ann, "create", "b", json!({"version": 1})).await),
        "may not choose",
    );
    put_away(Some(1), false).await.unwrap();
    assert_has(
        &refusal(world.order(&admin(), "create", "b", json!({"version": 1})).await),
        "is archived",
    );
    put_away(None, false).await.unwrap();
    world.publish(&blueprint()).await;
    assert_has(
        &refusal(world.order(&ann, "create", "b", json!({})).await),
        "takes no new workspaces",
    );
    world.build(&ann, "stop", "a", json!({})).await.unwrap();
    put_away(None, true).await.unwrap();
    world.build(&ann, "create", "b", json!({})).await.unwrap();
}

#[tokio::test]
async fn version_outlives_its_job_and_hands_its_secret_values_on() {
    let world = World::new().await;
    let variables = json!([{"type": "text", "name": "key", "value": "s3cret"}]);
    let agent = world.claim(&world.push(json!({"variables": variables})).await).await;
    let mut pinned = blueprint();
    pinned["pins"] = json!(world.upload(&agent, JobUploadKind::Bundle, "modules").await);
    world.import(&agent, &pinned).await;
    world.after("3000d").await;

    assert_has(
        &refusal(world.control.jobs().show_job(&admin(), &agent.assignment.job).await),
        "no job",
    );
    assert!(
        world.control.storage().has_bundle(&admin().team, &Digest::of("modules")).await.unwrap()
    );
    let shown = show_version(&world.control, &admin(), &template(), 1).await.unwrap();
    assert!(shown.contents.is_some() && !json!(shown).to_string().contains("s3cret"));
    assert_eq!(
        values(&world.begin(&developer("ann"), "create", "a", json!({})).await),
        json!(["s3cret"])
    );
    assert_eq!(values(&world.claim(&world.push(json!({})).await).await), json!(["s3cret"]));
    assert_eq!(
        values(&world.claim(&world.push(json!({"fresh_variables": true})).await).await),
        json!([])
    );
}

#[tokio::test]
async fn only_a_version_from_a_ref_that_may_be_applied_gets_the_roots_roles() {
    let config = "[[repositories]]\nname = 'infra'\nurl = 'https://git.test/infra'\napply_refs = ['main']\n\
        [[role_bindings]]\nrepository = 'infra'\npaths = ['box']\napply_role = 'arn:aws:iam::111122223333:role/apply'";
    let world = World::with(config).await;
    for (reference, has_role) in [("main", true), ("topic", false)] {
        let source =
            json!({"type": "git", "url": "https://git.test/infra", "ref": reference, "dir": "box"});
        let agent = world.claim(&world.push(json!({"source": source})).await).await;
        let mut found = blueprint();
        found["files"] = json!(world.upload(&agent, JobUploadKind::Bundle, reference).await);
        world.import(&agent, &found).await;

        let build = world.begin(&developer("ann"), "create", reference, json!({})).await.assignment;
        assert!(
            matches!(build.source, Source::Upload { bundle, .. } if bundle == Digest::of(reference))
        );
        assert_eq!(!build.access.unwrap().is_empty(), has_role);
    }
}
