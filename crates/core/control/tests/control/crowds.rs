//! Floods of jobs and calls, pools that keep failing, and freezes.

use tfleet_api_types::*;
use tfleet_types::*;

use crate::world::*;

#[tokio::test]
async fn thousand_jobs_of_one_workspace_let_anothers_go_next() {
    for operation in [Operation::Plan, Operation::Apply] {
        let world = World::new("[[pools]]\nmax = 1").await;
        let first = world.submit(&request(operation, "flood")).await;
        for _ in 1..1000 {
            world.enqueue(&request(operation, "flood")).await.unwrap();
        }
        let other = world.plan("other").await;
        world.after(1).await;
        world.complete(&first).await;
        assert!(world.has_runner(&other).await, "{operation:?}");
    }
}

#[tokio::test]
async fn workspace_at_its_queue_depth_refuses_until_a_job_ends() {
    let world = World::new("[jobs]\nqueue_depth = 2").await;
    let (first, _) = (world.apply("w").await, world.plan("w").await);
    let refused = refusal(world.enqueue(&request(Operation::Plan, "w")).await);
    assert_eq!(refused.message, "workspace `w` is at the limit of 2 unfinished jobs");
    world.plan("other").await;
    world.complete(&first).await;
    world.plan("w").await;
}

#[tokio::test]
async fn token_over_its_rate_is_refused_alone_and_only_for_a_moment() {
    let world = World::new("").await;
    let request = TokenRequest {
        user: "ann".parse().unwrap(),
        role: Role::Viewer,
        expires_in_ms: Some(5000),
    };
    let make = async || {
        world
            .control
            .identity()
            .create_token(&admin(), &TeamName::default(), &request, None)
            .await
            .unwrap()
            .token
    };
    let (eager, calm) = (make().await, make().await);
    for _ in 0..limits::CALLS_AT_ONCE {
        world.control.identity().authenticate(&eager).await.unwrap();
    }
    assert_eq!(
        refusal(world.control.identity().authenticate(&eager).await).code,
        ProblemCode::RateLimited
    );
    assert_eq!(world.control.identity().authenticate(&calm).await.unwrap().name, "ann");
    world.after(1).await;
    assert!(world.control.identity().authenticate(&eager).await.is_ok());
    world.after(4).await;
    assert_eq!(
        refusal(world.control.identity().authenticate(&calm).await).code,
        ProblemCode::Unauthenticated
    );
}

#[tokio::test]
async fn pool_that_keeps_failing_tries_one_runner_at_a_time_says_why_and_gives_up() {
    let world = World::new("").await;
    for _ in 0..1000 {
        world.compute.fail_next(LaunchError::NoCapacity("sold out".into()));
    }
    let mut jobs = Vec::new();
    for workspace in ["a", "b", "c", "d", "e"] {
        jobs.push(world.plan(workspace).await);
    }
    let waiting = world.job(&jobs[4]).await.waiting_for.unwrap();
    assert_eq!(waiting, "pool `default`, whose runners are not starting (no capacity: sold out)");
    for minute in 1..30 {
        world.after(60).await;
        assert!(
            minute < 7 || world.runners().await.len() <= 2,
            "one on trial, and one on its way out"
        );
        assert_eq!(world.status(&jobs[0]).await, JobStatus::Queued);
    }
    for _minute in 0..8 {
        world.after(60).await;
    }
    for job in &jobs {
        let message = world.job(job).await.error.unwrap().message;
        assert_eq!(
            message,
            "pool `default` could not start a runner for 30m: no capacity: sold out"
        );
    }
}

#[tokio::test]
async fn pool_at_its_quota_is_only_full_and_opens_up_once_a_launch_goes_well() {
    let world = World::new("").await;
    let (_, _agent) = world.applying("long").await;
    for _ in 0..45 {
        world.compute.fail_next(LaunchError::NoCapacity("quota".into()));
    }
    let job = world.plan("a").await;
    for _minute in 0..100 {
        world.after(60).await;
        if world.compute.launches() == 2 {
            break;
        }
    }
    world.complete(&job).await;
    let later = [world.plan("b").await, world.plan("c").await];
    assert!(world.has_runner(&later[0]).await && world.has_runner(&later[1]).await);
}

#[tokio::test]
async fn freeze_refuses_webhooks_and_queued_applies_and_spares_the_plan() {
    let world = World::new(
        "repositories = [{ name = 'infra', url = '/infra', apply_refs = ['main'], team = 'web' }]",
    )
    .await;
    let plan = world.plan("w").await;
    world.complete(&plan).await;
    let agent = world.start(&world.submit(&apply_of(&plan)).await).await;
    let scope = FreezeScope { all_teams: true, ..FreezeScope::default() };
    let freeze = FreezeRequest { scope: scope.clone(), reason: "an incident".into() };
    assert_eq!(
        refusal(world.control.jobs().freeze(&user(Role::Applier), &freeze).await).code,
        ProblemCode::Forbidden
    );
    world.control.jobs().freeze(&admin(), &freeze).await.unwrap();

    let refused = refusal(world.permit(&agent, "nonce").await);
    assert!(refused.code == ProblemCode::Frozen && refused.message.ends_with("an incident"));
    world.finish(&agent, Outcome::Failed { error: refused }, None).await.unwrap();
    let payload =
        serde_json::from_str(r#"{"repository": "infra", "operation": "destroy", "ref": "main"}"#)
            .unwrap();
    let delivered = world
        .control
        .jobs()
        .submit_webhook(&world.control.config().repositories[0], "1", payload)
        .await;
    assert_eq!(refusal(delivered).code, ProblemCode::Frozen);

    world.control.jobs().unfreeze(&admin(), &scope).await.unwrap();
    world.complete(&world.submit(&apply_of(&plan)).await).await;
}
