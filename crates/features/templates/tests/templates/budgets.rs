use serde_json::json;
use tfleet_api_types::{LifecycleStatus, Outcome};
use tfleet_types::Artifacts;

use crate::world::*;

#[tokio::test]
async fn over_budget_is_refused_with_the_figures_and_a_stop_never_is() {
    let (world, ann) = (World::of(&blueprint()).await, developer("ann"));
    world.limit(json!("each_owner"), 15).await;
    world.build(&ann, "create", "a", json!({})).await.unwrap();
    assert_eq!(
        refusal(world.build(&ann, "create", "b", json!({})).await),
        "over budget: workspace `b` would cost 10 a day, and ann spends 10 of a daily budget of 15 on others"
    );
    assert_eq!(
        (world.lifecycle("b").await.status, world.spent().await),
        (LifecycleStatus::Deleted, 10)
    );
    world.build(&developer("bob"), "create", "c", json!({})).await.unwrap();

    world.limit(json!("team"), 0).await;
    world
        .build(&ann, "update", "a", json!({"parameters": {"size": "4", "disk": "6"}}))
        .await
        .unwrap();
    world.build(&ann, "stop", "a", json!({})).await.unwrap();
    assert_eq!(world.spent().await, 16);
    // Updating a stopped workspace uses the stop transition, but is not exempt from the budget.
    let grown = world.build(&ann, "update", "a", json!({"parameters": {"disk": "7"}})).await;
    assert_has(&refusal(grown), "team `default` spends 10 of a daily budget of 0");
    world.build(&ann, "delete", "a", json!({})).await.unwrap();
    assert_eq!(world.spent().await, 10);
}

#[tokio::test]
async fn owners_own_budget_beats_the_usual_one() {
    let world = World::of(&blueprint()).await;
    world.limit(json!("each_owner"), 5).await;
    world.limit(json!({"owner": "ann"}), 10).await;
    world.build(&developer("ann"), "create", "a", json!({})).await.unwrap();
    assert_has(
        &refusal(world.build(&developer("bob"), "create", "b", json!({})).await),
        "budget of 5",
    );
}

#[tokio::test]
async fn room_is_given_back_only_once_the_apply_has_succeeded() {
    let (world, ann) = (World::of(&blueprint()).await, developer("ann"));
    world.build(&ann, "create", "a", json!({})).await.unwrap();
    let stop = world.begin(&ann, "stop", "a", json!({})).await;
    world.permit(&stop).await.unwrap();
    assert_eq!(world.spent().await, 10);
    world.fail(&stop).await;
    assert_eq!(
        (world.lifecycle("a").await.status, world.spent().await),
        (LifecycleStatus::Failed, 10)
    );
    world.build(&ann, "stop", "a", json!({})).await.unwrap();
    assert_eq!(world.spent().await, 1);
}

#[tokio::test]
async fn stop_that_is_settled_late_does_not_free_what_the_next_start_has_reserved() {
    let (world, ann) = (World::of(&blueprint()).await, developer("ann"));
    world.build(&ann, "create", "a", json!({})).await.unwrap();
    let stop = world.begin(&ann, "stop", "a", json!({})).await;
    let start = world.order(&ann, "start", "a", json!({})).await.unwrap().job.unwrap().id;
    world.permit(&stop).await.unwrap();
    world.report(&stop, Outcome::Succeeded, Artifacts::default()).await;

    world.control.fleet().run(tfleet_ports::Function::ScaleUp).await.unwrap();
    world.permit(&world.claim_at_once(&start).await).await.unwrap();
    assert_eq!(
        (world.lifecycle("a").await.status, world.spent().await),
        (LifecycleStatus::Starting, 10)
    );
}

#[tokio::test]
async fn stop_does_not_apply_values_that_the_budget_has_refused() {
    let (world, ann) = (World::of(&blueprint()).await, developer("ann"));
    world.limit(json!("team"), 10).await;
    let large = || json!({"parameters": {"disk": "200"}});
    assert_has(&refusal(world.build(&ann, "create", "a", large()).await), "over budget");
    assert_has(&refusal(world.order(&ann, "stop", "a", json!({})).await), "no workspace `a`");

    world.build(&ann, "create", "b", json!({})).await.unwrap();
    world.order(&ann, "update", "b", large()).await.unwrap();
    world.order(&ann, "stop", "b", json!({})).await.unwrap();
    world.work_off().await;
    assert_eq!(world.spent().await, 10);
    world.build(&ann, "stop", "b", json!({})).await.unwrap();
}

#[tokio::test]
async fn second_ai_task_is_refused_before_the_apply() {
    let (world, ann) = (World::of(&blueprint()).await, developer("ann"));
    for (name, count) in [("one", 1), ("two", 2)] {
        let agent =
            Agent { ai_task_count: count, ..world.begin(&ann, "create", name, json!({})).await };
        assert_eq!(world.work(&agent).await.is_ok(), count == 1);
    }
    assert_has(&world.lifecycle("two").await.error.unwrap(), "one `coder_ai_task`, and this has 2");
}
