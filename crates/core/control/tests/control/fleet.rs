//! Launching, reusing and ending runners.

use tfleet_api_types::{Claim, LaunchData, Outcome};
use tfleet_ports::{Compute, Function, LaunchKey, Shape};
use tfleet_types::*;

use crate::world::*;

const TWO_POOLS: &str = r#"pools = [{ name = "a", max = 2 }, { name = "b", tags = { b = "1" } }]"#;

fn on_pool_b() -> tfleet_api_types::JobRequest {
    let mut request = request(Operation::Plan, "b");
    request.tags.insert("b".into(), "1".into());
    request
}

#[tokio::test]
async fn full_pool_keeps_to_its_maximum_and_holds_up_no_other() {
    let world = World::new(TWO_POOLS).await;
    let jobs = [world.plan("x").await, world.plan("y").await, world.plan("z").await];
    assert_eq!(world.job(&jobs[2]).await.waiting_for.unwrap(), "a runner in pool `a`");
    assert!(world.has_runner(&world.submit(&on_pool_b()).await).await);

    // A place is free only when its machine is confirmed dead.
    world.compute.ignore_terminate(true);
    world.complete(&jobs[0]).await;
    assert!(!world.has_runner(&jobs[2]).await);
    world.compute.ignore_terminate(false);
    world.after(1).await;
    assert!(world.has_runner(&jobs[2]).await);
}

#[tokio::test]
async fn tags_that_no_pool_has_are_refused_and_nothing_is_stored() {
    let world = World::new("").await;
    let mut request = on_pool_b();
    request.inputs.environment_variables.insert("a".into(), "secret".into());
    assert_eq!(refusal(world.enqueue(&request).await).message, "no pool has the tags b=1");
    assert_eq!((world.store.items(), world.blobs.keys()), (vec![], vec![]));
}

#[tokio::test]
async fn lost_wake_up_costs_only_time() {
    let world = World::new("").await;
    let job = world.enqueue(&request(Operation::Plan, "w")).await.unwrap();
    world.queue.take();
    world.after(1).await;
    for _ in 0..3 {
        world.control.fleet().run(Function::ScaleUp).await.unwrap();
    }
    assert!(world.has_runner(&job).await);
    assert_eq!(world.compute.launches(), 1);
}

#[tokio::test]
async fn unconfirmed_launch_is_replayed_and_makes_one_machine() {
    let world = World::new("").await;
    world.compute.fail_next(LaunchError::Unconfirmed("timed out".into()));
    let job = world.plan("w").await;
    assert_eq!(world.runners().await[0].machine, None);
    world.after(1).await;
    assert!(world.runners().await[0].machine.is_some());
    world.complete(&job).await;
    assert_eq!((world.compute.launches(), world.compute.machines().len()), (1, 0));
}

#[tokio::test]
async fn machine_of_an_unconfirmed_launch_is_ended_when_its_job_is_canceled() {
    let world = World::new("").await;
    world.compute.fail_next(LaunchError::Unconfirmed("timed out".into()));
    let job = world.plan("w").await;
    world.control.jobs().cancel_job(&admin(), &job, false).await.unwrap();
    world.settle().await;
    assert_eq!((world.runners().await.len(), world.compute.machines().len()), (0, 0));
}

#[tokio::test]
async fn no_capacity_and_throttling_back_off_and_say_so() {
    let world = World::new("").await;
    world.compute.fail_next(LaunchError::NoCapacity("sold out".into()));
    world.compute.fail_next(LaunchError::Throttled("slow down".into()));
    let job = world.plan("w").await;
    assert!(world.job(&job).await.waiting_for.unwrap().ends_with("(no capacity: sold out)"));
    for launches in [0, 0, 1] {
        world.after(1).await;
        assert_eq!(world.compute.launches(), launches);
    }
    world.complete(&job).await;
}

#[tokio::test]
async fn invalid_launch_fails_the_job_with_the_reason_and_frees_the_place() {
    let world = World::new("").await;
    world.compute.fail_next(LaunchError::Invalid("no such image".into()));
    let job = world.job(&world.apply("w").await).await;
    assert_eq!(job.error.unwrap().message, "pool `default` cannot launch a runner: no such image");
    assert_eq!((world.runners().await.len(), world.workspace("w").await.held_by), (0, None));
}

#[tokio::test]
async fn job_whose_runners_never_boot_fails_after_three_and_leaks_none() {
    let world = World::new("").await;
    let job = world.plan("w").await;
    for _ in 0..3 {
        assert_eq!(world.status(&job).await, JobStatus::Queued);
        world.after(300).await;
    }
    let message = world.job(&job).await.error.unwrap().message;
    assert_eq!(message, "gave up after 3 attempts: its runner did not start");
    assert_eq!((world.compute.launches(), world.compute.machines().len()), (3, 0));
}

#[tokio::test]
async fn unknown_machine_is_ended_after_its_grace_and_a_busy_one_is_not() {
    let world = World::new("").await;
    let (_, agent) = world.applying("w").await;
    let runner: RunnerId = "stray".parse().unwrap();
    let data =
        LaunchData { api_url: String::new(), runner: runner.clone(), launch_token: "x".into() };
    let shape = Shape::default();
    world.compute.launch(&LaunchKey { runner, attempt: 1 }, &shape, &data).await.unwrap();

    world.after(599).await;
    assert_eq!(world.compute.machines().len(), 2);
    world.after(1).await;
    assert_eq!(
        world.compute.machines().into_iter().map(|m| m.0).collect::<Vec<_>>(),
        [agent.machine]
    );
}

#[tokio::test]
async fn warm_runner_takes_a_job_and_is_replaced() {
    let world = World::new("[[pools]]\nwarm = 1").await;
    world.after(0).await;
    let (warm, _) = world.compute.machines().remove(0);
    let runner = world.register(&warm, "nonce").await.unwrap();
    assert!(
        matches!(world.control.agents().claim(&runner).await.unwrap(), Claim::Wait { retry_after } if retry_after > 0.0)
    );

    let job = world.plan("w").await;
    assert_eq!((world.machine_of(&job).await, world.runners().await.len()), (warm, 2));
    world.complete(&job).await;
    assert_eq!(world.runners().await.len(), 1);
    assert!(matches!(world.control.agents().claim(&runner).await.unwrap(), Claim::Exit));
}

#[tokio::test]
async fn warm_pool_that_cannot_launch_does_not_spin() {
    let world = World::new("[[pools]]\nwarm = 1\nmax = 2").await;
    for _ in 0..1000 {
        world.compute.fail_next(LaunchError::Invalid("no such image".into()));
    }
    world.after(0).await;
    let runners = world.runners().await;
    assert_eq!(runners.len(), 1);
    assert_eq!(runners[0].launch_error.as_deref(), Some("no such image"));
}

#[tokio::test]
async fn reusable_runner_takes_another_job_and_ends_after_its_idle_time() {
    let world = World::new("[[pools]]\nreuse = true\nidle_timeout = \"10s\"").await;
    world.complete(&world.plan("w").await).await;
    let agent = world.start(&world.plan("w").await).await;
    for _ in 0..10 {
        world.after(20).await;
        world.heartbeat(&agent).await.unwrap();
    }
    world.finish(&agent, Outcome::Succeeded, None).await.unwrap();
    world.after(9).await;
    assert!(matches!(
        world.control.agents().claim(&agent.runner).await.unwrap(),
        Claim::Wait { .. }
    ));
    world.after(1).await;
    assert_eq!((world.compute.launches(), world.compute.machines().len()), (1, 0));
}

#[tokio::test]
async fn job_of_a_pool_that_left_the_config_fails_and_says_so() {
    let mut world = World::new(TWO_POOLS).await;
    let job = world.enqueue(&on_pool_b()).await.unwrap();
    world.restart("").await;
    world.settle().await;
    assert_eq!(
        world.job(&job).await.error.unwrap().message,
        "its pool `b` is no longer in the config"
    );
}

#[tokio::test]
async fn job_that_cannot_start_in_time_fails() {
    let world = World::new("[jobs]\nqueue_timeout = \"1m\"").await;
    let (running, _agent) = world.applying("w").await;
    let waiting = [world.apply("w").await, world.plan("w").await];
    world.after(60).await;
    for job in &waiting {
        assert_eq!(world.job(job).await.error.unwrap().code, ProblemCode::TimedOut);
    }
    assert_eq!(world.workspace("w").await.held_by, Some(running));
}

#[tokio::test]
async fn warm_runner_whose_agent_dies_at_boot_is_replaced_only_after_a_pause() {
    let world = World::new("[[pools]]\nwarm = 1\nmax = 1").await;
    world.after(0).await;
    world.compute.stop(&world.compute.machines()[0].0);
    for (seconds, launches) in [(1, 1), (29, 2)] {
        world.after(seconds).await;
        assert_eq!(world.compute.launches(), launches);
    }
}
