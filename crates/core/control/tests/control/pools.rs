//! Warm minimums that change, and pools that are paused or drained.

use tfleet_api_types::*;
use tfleet_ports::Clock;
use tfleet_types::*;

use crate::world::*;

async fn set_mode(world: &World, mode: PoolMode) {
    world.control.fleet().set_pool_mode(&admin(), &PoolName::default(), mode).await.unwrap();
    world.settle().await;
}

#[tokio::test]
async fn schedule_raises_and_lowers_the_minimum_and_spares_a_busy_runner() {
    let schedule = "warm_schedule = [{ cron = '10-11 * * * *', warm = 2 }]";
    let world = World::new(&format!("[[pools]]\n{schedule}\n[jobs]\nlease = '1h'")).await;
    world.after(3600 - world.clock.now().as_millis() / 1000 % 3600).await;
    world.after(599).await;
    assert_eq!(world.runners().await.len(), 0);
    world.after(1).await;
    assert_eq!(world.runners().await.len(), 2);

    let (job, _agent) = world.applying("w").await;
    world.settle().await;
    assert_eq!(world.runners().await.len(), 3);
    world.after(120).await;
    let left: Vec<_> = world.runners().await.into_iter().map(|runner| runner.job).collect();
    assert_eq!(left, [Some(job)]);
}

#[tokio::test]
async fn idle_runner_is_replaced_at_its_age_and_a_busy_one_is_not() {
    let world = World::new(
        "[[pools]]\nwarm = 1\nmax_age = '2m'\nboot_timeout = '119s'\n[jobs]\nlease = '1h'",
    )
    .await;
    let (_, busy) = world.applying("w").await;
    world.after(0).await;
    world.register(&world.compute.machines()[1].0, "nonce").await.unwrap();
    world.after(119).await;
    assert_eq!(world.compute.launches(), 2);
    world.after(1).await;
    let machines = world.compute.machines();
    assert_eq!((world.compute.launches(), machines.len(), &machines[0].0), (3, 2, &busy.machine));
}

#[tokio::test]
async fn paused_pool_starts_no_job_and_a_drained_one_empties() {
    let world = World::new("[[pools]]\nwarm = 1\nreuse = true").await;
    let (_, agent) = world.applying("w").await;
    set_mode(&world, PoolMode::Paused).await;
    let waiting = world.plan("other").await;
    assert_eq!(world.job(&waiting).await.waiting_for.unwrap(), "pool `default`, which is paused");
    assert_eq!(world.runners().await.len(), 2);

    set_mode(&world, PoolMode::Draining).await;
    assert_eq!(world.runners().await.len(), 1);
    world.finish(&agent, Outcome::Succeeded, None).await.unwrap();
    world.settle().await;
    assert_eq!(world.control.fleet().list_pools(&admin()).await.unwrap()[0].runners, 0);

    set_mode(&world, PoolMode::Open).await;
    world.complete(&waiting).await;
}

const CHAIN: &str = "
    hooks = [{ name = 'policy', when = 'after_plan', run = 'true', pools = ['default'] }]
    pools = [
        { fallback = ['theirs', 'held', 'second', 'last'] },
        { name = 'theirs', teams = ['web'] }, { name = 'held' }, { name = 'second' }, { name = 'last' },
    ]";

fn sold_out(world: &World, times: usize) {
    (0..times).for_each(|_| world.compute.fail_next(LaunchError::NoCapacity("sold out".into())));
}

#[tokio::test]
async fn job_falls_back_in_order_with_its_hooks_and_its_apply_stays_where_it_was_planned() {
    let world = World::new(CHAIN).await;
    let held = "held".parse().unwrap();
    world.control.fleet().set_pool_mode(&admin(), &held, PoolMode::Paused).await.unwrap();
    sold_out(&world, 2);
    let plan = world.plan("w").await;
    assert_eq!(world.job(&plan).await.pool.as_str(), "default");
    world.after(1).await;
    let job = world.job(&plan).await;
    assert_eq!((job.pool.as_str(), job.attempts), ("second", 1));
    world.complete(&plan).await;

    sold_out(&world, 2);
    let apply = world.submit(&apply_of(&plan)).await;
    world.after(1).await;
    world.after(2).await;
    assert_eq!(world.job(&apply).await.pool.as_str(), "second");
    assert_eq!(world.start(&apply).await.assignment.hooks.len(), 1);

    sold_out(&world, 4);
    let other = world.plan("other").await;
    for _second in 0..9 {
        world.after(1).await;
    }
    assert_eq!(world.job(&other).await.pool.as_str(), "last");
    world.complete(&other).await;
}

#[tokio::test]
async fn launch_that_may_have_made_a_machine_never_falls_back() {
    let world = World::new(CHAIN).await;
    sold_out(&world, 1);
    world.compute.fail_next(LaunchError::Unconfirmed("no answer".into()));
    let job = world.plan("w").await;
    world.after(1).await;
    world.after(2).await;
    assert_eq!(world.job(&job).await.pool.as_str(), "default");
    world.complete(&job).await;
}

#[tokio::test]
async fn jobs_leave_a_pool_that_keeps_failing_without_each_trying_it() {
    let world = World::new("pools = [{ fallback = ['spare'] }, { name = 'spare', max = 9 }]").await;
    for workspace in ["a", "b", "c"] {
        sold_out(&world, 1);
        world.plan(workspace).await;
    }
    let job = world.plan("d").await;
    assert_eq!(world.job(&job).await.pool.as_str(), "spare");
}

#[tokio::test]
async fn warm_runner_from_before_a_change_of_its_pools_machines_is_given_no_job() {
    let mut world = World::new("[[pools]]\nwarm = 1").await;
    world.after(0).await;
    let old = world.runners().await.remove(0).id;
    world.restart("[[pools]]\nwarm = 1\ncompute.network = false").await;
    assert_ne!(world.job(&world.plan("w").await).await.runner, Some(old.clone()));
    world.after(0).await;
    assert!(world.runners().await.iter().all(|runner| runner.id != old));
}
