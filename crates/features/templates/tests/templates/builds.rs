use serde_json::json;
use tfleet_api_types::{Action, BuildRequest, JobRequest, LifecycleStatus, PageQuery};
use tfleet_templates::{list_builds, request_build};
use tfleet_types::{JobStatus, Operation, Transition};

use crate::world::*;

#[tokio::test]
async fn builds_queue_in_order_and_each_starts_from_the_one_before() {
    let (world, ann) = (World::of(&blueprint()).await, developer("ann"));
    for (action, fields) in [
        ("create", json!({"parameters": {"disk": "3"}})),
        ("stop", json!({})),
        ("update", json!({"parameters": {"size": "2"}})),
    ] {
        world.order(&ann, action, "a", fields).await.unwrap();
    }
    assert_has(
        &refusal(world.order(&ann, "update", "a", json!({"parameters": {"zone": "us"}})).await),
        "immutable",
    );
    assert_has(&refusal(world.order(&admin(), "orphan", "a", json!({})).await), "is busy");
    assert_eq!(world.work_off().await, ["start", "stop", "stop"]);
    let stopped = world.lifecycle("a").await;
    assert_eq!(
        (stopped.status, json!(stopped.parameters)),
        (LifecycleStatus::Stopped, json!({"disk": "3", "size": "2", "zone": "eu"}))
    );

    let start = world.begin(&ann, "start", "a", json!({"parameters": {"size": "5"}})).await;
    assert_eq!(
        (&*start.run().values[0].value, start.run().values[0].previous.as_deref()),
        ("5", Some("2"))
    );
    world.order(&ann, "delete", "a", json!({})).await.unwrap();
    assert_has(&refusal(world.order(&ann, "start", "a", json!({})).await), "busy with its delete");
}

#[tokio::test]
async fn update_that_is_not_applied_leaves_the_version_and_the_values() {
    let (world, ann) = (World::of(&blueprint()).await, developer("ann"));
    world.build(&ann, "create", "a", json!({})).await.unwrap();
    world.publish(&blueprint()).await;
    world.fail(&world.begin(&ann, "update", "a", json!({"parameters": {"size": "1"}})).await).await;
    let it = world.lifecycle("a").await;
    assert_eq!(
        (it.status, it.version, it.outdated, &*it.parameters["size"]),
        (LifecycleStatus::Started, 1, true, "9")
    );
    assert_eq!(it.error.unwrap(), "it broke");
    assert_eq!(world.begin(&ann, "stop", "a", json!({})).await.run().version, 1);
}

#[tokio::test]
async fn repeated_request_makes_one_build() {
    let world = World::of(&blueprint()).await;
    let request = BuildRequest { template: Some(template()), ..BuildRequest::new(Action::Create) };
    let order = async |name: &str| {
        request_build(&world.control, &admin(), &name.parse().unwrap(), &request, Some("key")).await
    };
    let (first, second) = tokio::join!(order("a"), order("a"));
    assert_eq!(first.unwrap().build, second.unwrap().build);
    assert_has(&refusal(order("b").await), "another request");
    assert_eq!(world.work_off().await, ["start"]);
}

#[tokio::test]
async fn only_the_owner_and_admins_build_and_no_other_job_gets_in() {
    let (world, ann, bob) = (World::of(&blueprint()).await, developer("ann"), developer("bob"));
    assert_has(
        &refusal(world.order(&bob, "create", "a", json!({"owner": "ann"})).await),
        "someone else",
    );
    assert_has(
        &refusal(world.order(&bob, "create", "template.other", json!({})).await),
        "tfleet's own",
    );
    world.build(&admin(), "create", "a", json!({"owner": "ann"})).await.unwrap();
    assert_has(
        &refusal(world.order(&bob, "create", "a", json!({})).await),
        "already, owned by ann",
    );
    assert_has(&refusal(world.order(&bob, "stop", "a", json!({})).await), "belongs to ann");
    assert_has(&refusal(world.order(&ann, "orphan", "a", json!({})).await), "may not leave");

    let source = serde_json::from_value(json!({"type": "git", "url": "/repository"})).unwrap();
    let mut plain = JobRequest::new(Operation::Plan, source);
    for name in ["a", "template.box"] {
        plain.workspace = Some(name.parse().unwrap());
        assert_has(
            &refusal(world.control.jobs().submit_request(&admin(), &plain, None).await),
            "belongs to template `box`",
        );
    }
    plain.workspace = Some("plain".parse().unwrap());
    assert_has(
        &refusal(world.control.jobs().submit_request(&ann, &plain, None).await),
        "may not start jobs",
    );
    world.control.jobs().submit_request(&admin(), &plain, None).await.unwrap();
    assert_has(&refusal(world.order(&ann, "create", "plain", json!({})).await), "`plain` already");

    let stop = world.order(&ann, "stop", "a", json!({})).await.unwrap().job.unwrap().id;
    assert_has(
        &refusal(world.control.jobs().cancel_job(&bob, &stop, false).await),
        "may not cancel",
    );
    assert_eq!(
        world.control.jobs().cancel_job(&ann, &stop, false).await.unwrap().status,
        JobStatus::Canceled
    );
}

#[tokio::test]
async fn deleted_name_starts_afresh_and_keeps_its_states_and_history() {
    let (world, name) = (World::of(&blueprint()).await, "a".parse().unwrap());
    world.build(&developer("ann"), "create", "a", json!({})).await.unwrap();
    let first = world.lifecycle("a").await.id;
    for _repeat in 0..2 {
        assert!(world.order(&admin(), "orphan", "a", json!({})).await.unwrap().job.is_none());
    }
    assert_eq!(world.spent().await, 0);
    assert!(
        world
            .control
            .workspaces()
            .list_workspaces(&admin(), &PageQuery::default())
            .await
            .unwrap()
            .items
            .is_empty()
    );
    world.control.states().pull_state(&admin(), &name, Some(1)).await.unwrap();

    let again =
        world.begin(&developer("bob"), "create", "a", json!({"parameters": {"zone": "us"}})).await;
    assert!(
        again.assignment.state.managed.is_none()
            && again.run().subject.as_ref().unwrap().id != first
    );
    world.fail(&again).await;
    // Nothing was applied, so there is nothing to run.
    assert!(world.order(&developer("bob"), "delete", "a", json!({})).await.unwrap().job.is_none());
    let builds =
        list_builds(&world.control, &admin(), &name, &PageQuery::default()).await.unwrap().items;
    let told: Vec<_> =
        builds.iter().map(|it| (it.action.as_str(), it.status.unwrap().as_str())).collect();
    assert_eq!(
        told,
        [
            ("delete", "succeeded"),
            ("create", "failed"),
            ("orphan", "succeeded"),
            ("create", "succeeded")
        ]
    );
}

#[tokio::test]
async fn builds_get_the_templates_secrets_and_tags_whatever_their_name() {
    let world = World::with("pools = [{}, { name = 'far', tags = { zone = 'us' } }]").await;
    let mut tagged = blueprint();
    tagged["tags"] = json!([
        r#"{ zone = data.coder_parameter.zone.value == "eu" ? "" : data.coder_parameter.zone.value }"#
    ]);
    world.publish(&tagged).await;
    for workspace in ["template.box", "prod"] {
        let variable =
            json!({"id": {"kind": "env", "name": "FOR"}, "value": workspace, "secret": true});
        let request = serde_json::from_value(
            json!({"owner": {"workspace": workspace}, "variable": variable}),
        );
        world
            .control
            .vault()
            .set_variable(&admin(), &admin().team, &request.unwrap())
            .await
            .unwrap();
    }
    let ann = developer("ann");
    let nowhere =
        world.order(&ann, "create", "prod", json!({"parameters": {"zone": "moon"}})).await;
    assert_eq!(refusal(nowhere), "no pool has the tags zone=moon");
    let job = world
        .order(&ann, "create", "prod", json!({"parameters": {"zone": "us"}}))
        .await
        .unwrap()
        .job
        .unwrap();
    let agent = world.claim(&job.id).await;
    let kept: Vec<_> =
        agent.assignment.variable_sets.variables.iter().map(|it| it.value.expose()).collect();
    assert_eq!(
        (job.pool.as_str(), kept, agent.run().transition),
        ("far", vec!["template.box"], Transition::Start)
    );
}
