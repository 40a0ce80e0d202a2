use serde_json::{Value, json};
use tfleet_api_types::{ArchiveRequest, JobUploadKind, LifecycleStatus, Outcome};
use tfleet_types::{Artifacts, PrebuildStep};

use crate::world::*;

fn stocked(prebuilds: Value) -> Value {
    let mut blueprint = blueprint();
    blueprint["presets"] = json!([{"name": "quick", "default": true, "prebuilds": prebuilds}]);
    blueprint
}

async fn ready(world: &World) -> u32 {
    world.template().await.prebuilds.iter().map(|stock| stock.ready).sum()
}

#[tokio::test]
async fn each_prebuilt_workspace_is_claimed_once_and_made_again() {
    let world = World::of(&stocked(json!({"instances": 2}))).await;
    // The claim's dry run follows the first start, and may come before or after the second.
    let mut jobs = world.work_off().await;
    jobs[1..].sort();
    assert_eq!(jobs, ["start", "plan", "start"]);
    assert_eq!((ready(&world).await, world.spent().await), (2, 20));

    let order = async |name| {
        world
            .order(&developer(name), "create", name, json!({"parameters": {"size": "4"}}))
            .await
            .unwrap()
    };
    let (a, b, c) = tokio::join!(order("a"), order("b"), order("c"));
    let mut claimed: Vec<_> =
        [&a, &b, &c].iter().filter_map(|it| it.build.clone().unwrap().claimed).collect();
    claimed.dedup();
    assert_eq!(claimed.len(), 2);

    let agent = world.claim(&a.job.unwrap().id).await;
    let (run, state) = (agent.run(), agent.assignment.state.managed.as_ref().unwrap());
    assert_eq!(
        (run.prebuild, run.values[0].previous.as_deref()),
        (Some(PrebuildStep::Claim), Some("9"))
    );
    assert_eq!(state.header.lineage, world.lifecycle(claimed[0].as_str()).await.id);
    world.work(&agent).await.unwrap();
    world.work_off().await;
    assert_eq!((ready(&world).await, world.spent().await), (2, 2 * 10 + 3 * 5));
}

#[tokio::test]
async fn claim_needs_the_same_immutable_values_and_room_in_the_owners_budget() {
    let (world, ann) = (World::of(&stocked(json!({"instances": 1}))).await, developer("ann"));
    world.limit(json!("each_owner"), 9).await;
    world.work_off().await;
    assert_has(
        &refusal(world.build(&ann, "create", "a", json!({})).await),
        "would cost 10 a day, and ann spends 0",
    );
    for (name, fields) in
        [("b", json!({"parameters": {"zone": "us"}})), ("c", json!({"preset": ""}))]
    {
        assert_eq!(
            world.order(&ann, "create", name, fields).await.unwrap().build.unwrap().claimed,
            None
        );
    }
    world.work_off().await;

    // A smaller workspace fits ann's budget, although the prebuilt one does not.
    let small =
        world.order(&ann, "create", "d", json!({"parameters": {"size": "1"}})).await.unwrap();
    assert_eq!((small.build.unwrap().claimed, ready(&world).await), (None, 1));
}

#[tokio::test]
async fn claim_that_fails_leaves_the_resources_with_their_new_owner() {
    let (world, ann) = (World::of(&stocked(json!({"instances": 1}))).await, developer("ann"));
    world.work_off().await;
    world
        .fail(
            &world.begin(&ann, "create", "a", json!({"schedule": {"stop_at": "0 18 * * *"}})).await,
        )
        .await;
    assert!(world.lifecycle("a").await.next.stop.is_some());
    let failed = world.lifecycle("a").await;
    assert_eq!((failed.status, failed.daily_cost), (LifecycleStatus::Failed, 10));
    assert!(world.begin(&ann, "delete", "a", json!({})).await.assignment.state.managed.is_some());
}

#[tokio::test]
async fn template_says_what_a_claim_would_replace_before_anyone_claims() {
    let world = World::of(&stocked(json!({"instances": 1}))).await;
    world.work(&world.claim(&world.queued().await[0].id).await).await.unwrap();
    let plan = world.claim(&world.queued().await[0].id).await;
    assert!(
        plan.run().prebuild == Some(PrebuildStep::Claim) && plan.assignment.state.managed.is_some()
    );
    let replaced = |address| json!({"address": address, "paths": ["name", "tags.owner"]});
    let results =
        json!({"replacements": [replaced("module.m.coder_agent.a"), replaced("vm.main")]});
    let results = Some(world.upload(&plan, JobUploadKind::Artifact, &results.to_string()).await);
    world.finish(&plan, Outcome::Succeeded, Artifacts { results, ..Artifacts::default() }).await;
    assert_eq!(
        world.template().await.prebuilds[0].claim_replaces,
        Some(vec!["vm.main (name, tags.owner)".into()])
    );
}

#[tokio::test]
async fn prebuilt_workspaces_follow_their_ttl_schedule_active_version_and_archiving() {
    let world = World::of(&stocked(json!({"instances": 1, "ttl": 3600}))).await;
    world.work_off().await;
    let renewed = async || {
        let mut done = world.work_off().await;
        done.sort_unstable();
        done
    };
    world.after("59m").await;
    assert_eq!(renewed().await.len(), 0);
    world.after("1m").await;
    assert_eq!(renewed().await, ["destroy", "start"]);

    let schedule =
        json!([{"cron": "* * 30 2 *", "instances": 9}, {"cron": "* * * * *", "instances": 2}]);
    world.publish(&stocked(json!({"instances": 0, "schedule": schedule}))).await;
    assert_eq!(renewed().await, ["destroy", "plan", "start", "start"]);
    tfleet_templates::archive(&world.control, &admin(), &template(), &ArchiveRequest::default())
        .await
        .unwrap();
    assert_eq!((renewed().await, world.spent().await), (vec!["destroy", "destroy"], 0));
}

#[tokio::test]
async fn failing_prebuilds_pause_for_longer_each_time() {
    let world = World::new().await;
    world.limit(json!("team"), 0).await;
    world.publish(&stocked(json!({"instances": 1}))).await;
    let mut tries = Vec::new();
    for minute in 0..10 {
        tries.extend(world.work_off().await.iter().map(|_| minute));
        world.after("1m").await;
    }
    assert_eq!(tries, [0, 1, 3, 7]);
    assert_has(&world.template().await.prebuild_error.unwrap(), "over budget");

    world.limit(json!("team"), 10).await;
    world.after("1h").await;
    world.work_off().await;
    assert_eq!((ready(&world).await, world.template().await.prebuild_error), (1, None));
}

#[tokio::test]
async fn one_that_cannot_be_deleted_is_tried_each_hour_and_holds_up_no_other() {
    let world = World::of(&stocked(json!({"instances": 1}))).await;
    let break_next = async |operation: &str| {
        let job = world.queued().await.remove(0);
        assert_eq!(job.operation.as_str(), operation);
        let agent = world.claim(&job.id).await;
        world.permit(&agent).await.unwrap();
        world.fail(&agent).await;
    };
    break_next("start").await;
    break_next("destroy").await;
    world.after("1m").await;
    assert_eq!(world.work_off().await, ["start", "plan"]);
    assert_has(&world.template().await.prebuild_error.unwrap(), "could not be deleted");
    world.after("59m").await;
    assert_eq!(world.work_off().await, ["destroy"]);
    assert_eq!((world.spent().await, world.template().await.prebuild_error), (10, None));
}
