//! The order in which jobs run, and what a long queue costs.

use tfleet_api_types::{Claim, JobFilter, Outcome, PageQuery};
use tfleet_control::Error;
use tfleet_ports::{Commit, Expect, Store, Version, Write};
use tfleet_types::*;

use crate::world::*;

#[tokio::test]
async fn changes_run_one_at_a_time_in_arrival_order_whatever_their_priority() {
    let world = World::new("").await;
    let mut jobs = Vec::new();
    for priority in [Priority::Low, Priority::Normal, Priority::High] {
        let mut request = request(Operation::Apply, "w");
        request.priority = priority;
        jobs.push(world.submit(&request).await);
    }
    let reason = world.job(&jobs[2]).await.waiting_for.unwrap();
    assert_eq!(reason, format!("{}, which holds workspace `w`", jobs[0]));
    for job in &jobs {
        assert_eq!(world.runners().await.len(), 1);
        world.complete(job).await;
    }
    assert_eq!(world.compute.machines().len(), 0);
}

#[tokio::test]
async fn priority_decides_between_workspaces() {
    let world = World::new("[[pools]]\nmax = 1").await;
    let (first, normal) = (world.plan("a").await, world.plan("b").await);
    let mut urgent = request(Operation::Plan, "c");
    urgent.priority = Priority::High;
    let urgent = world.submit(&urgent).await;
    for job in [&first, &urgent, &normal] {
        world.complete(job).await;
    }
    assert_eq!(world.status(&normal).await, JobStatus::Succeeded);
}

#[tokio::test]
async fn canceling_any_job_in_the_queue_lets_the_rest_go_on() {
    let world = World::new("").await;
    let (first, second, third) =
        (world.apply("w").await, world.apply("w").await, world.apply("w").await);
    for job in [&second, &first] {
        assert_eq!(
            world.control.jobs().cancel_job(&admin(), job, false).await.unwrap().status,
            JobStatus::Canceled
        );
    }
    world.settle().await;
    world.complete(&third).await;
    assert_eq!((world.workspace("w").await.held_by, world.runners().await.len()), (None, 0));
}

#[tokio::test]
async fn change_keeps_its_turn_while_the_queue_index_does_not_show_it() {
    let world = World::new("").await;
    let (holder, first, second) =
        (world.apply("w").await, world.apply("w").await, world.apply("w").await);
    let items = world.store.snapshot().await.unwrap();
    let entry = items.iter().find(|item| item.key.partition.starts_with("line#")).unwrap();
    let set_entry = async |id, body| {
        let writes = vec![Write { key: entry.key.clone(), expect: Expect::Any, body }];
        world.store.commit(&Commit { id: Version(id), writes }).await.unwrap();
    };
    let cancel_holder = async || world.control.jobs().cancel_job(&admin(), &holder, false).await;

    set_entry(1, None).await;
    assert!(matches!(cancel_holder().await, Err(Error::Raced)));
    set_entry(2, Some(entry.body.clone())).await;
    cancel_holder().await.unwrap();
    world.settle().await;
    assert!(world.has_runner(&first).await && !world.has_runner(&second).await);
}

#[tokio::test]
async fn plans_wait_for_a_running_change_and_then_run_side_by_side() {
    let world = World::new("[[pools]]\nmax = 200").await;
    let (_, agent) = world.applying("w").await;
    let mut plans = Vec::new();
    // More plans than one commit or one batch can release.
    for _ in 0..120 {
        plans.push(world.plan("w").await);
    }
    assert_eq!(world.runners().await.len(), 1);
    world.finish(&agent, Outcome::Succeeded, None).await.unwrap();
    assert_eq!(world.runners().await.len(), plans.len());
}

#[tokio::test]
async fn plan_does_not_wait_for_a_change_that_has_no_runner() {
    let world =
        World::new(r#"pools = [{ name = "small", max = 1 }, { name = "b", tags = { b = "1" } }]"#)
            .await;
    let (_busy, change) = (world.plan("other").await, world.apply("w").await);
    let mut plan = request(Operation::Plan, "w");
    plan.tags.insert("b".into(), "1".into());
    let plan = world.submit(&plan).await;
    assert!(world.has_runner(&plan).await && !world.has_runner(&change).await);
}

#[tokio::test]
async fn plan_whose_runner_boots_into_an_apply_waits_for_it() {
    let world = World::new("").await;
    let plan = world.plan("w").await;
    let (_, applier) = world.applying("w").await;
    let runner = world.register(&world.machine_of(&plan).await, "nonce").await.unwrap();
    assert!(matches!(world.control.agents().claim(&runner).await.unwrap(), Claim::Wait { .. }));

    world.finish(&applier, Outcome::Succeeded, Some(&state("a", 1))).await.unwrap();
    assert_eq!(world.start(&plan).await.assignment.state.managed.unwrap().header.serial, 1);
    assert_eq!(world.job(&plan).await.attempts, 1);
}

#[tokio::test]
async fn repeated_key_makes_one_job_even_when_the_commits_answer_was_lost() {
    let world = World::new("").await;
    let (user, request) = (admin(), request(Operation::Apply, "w"));
    world.store.lose_answers(100);
    assert!(world.control.jobs().submit_request(&user, &request, Some("key")).await.is_err());
    world.store.lose_answers(0);
    assert!(
        world.control.jobs().submit_request(&user, &request, Some("key")).await.unwrap().repeated
    );

    let listed =
        world.control.jobs().list_jobs(&user, &JobFilter::default(), &PageQuery::default()).await;
    assert_eq!(listed.unwrap().items.len(), 1);
    let other = world
        .control
        .jobs()
        .submit_request(&user, &crate::world::request(Operation::Apply, "x"), Some("key"))
        .await;
    assert_eq!(refusal(other).code, ProblemCode::Conflict);
}

#[tokio::test]
async fn store_calls_for_a_job_do_not_grow_with_backlog_or_history() {
    let mut costs = Vec::new();
    for others in [5, 300] {
        let world = World::new(
            r#"pools = [{ name = "a", max = 1 }, { name = "b", tags = { b = "1" }, max = 1 }]"#,
        )
        .await;
        for n in 0..others {
            world.complete(&world.apply("w").await).await;
            let mut waiting = request(Operation::Apply, &format!("other-{}", n % 3));
            waiting.tags.insert("b".into(), "1".into());
            world.submit(&waiting).await;
        }
        let before = world.store.calls();
        world.complete(&world.apply("w").await).await;
        costs.push(world.store.calls() - before);
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn pages_of_jobs_come_newest_first_without_gap_or_overlap() {
    let world = World::new("").await;
    let mut jobs = Vec::new();
    for _ in 0..4 {
        jobs.insert(0, world.apply("w").await);
    }
    let (mut listed, mut page) = (Vec::new(), PageQuery { after: None, limit: Some(2) });
    for more in [true, false] {
        let found =
            world.control.jobs().list_jobs(&admin(), &JobFilter::default(), &page).await.unwrap();
        assert_eq!(found.next.is_some(), more);
        listed.extend(found.items.into_iter().map(|job| job.id));
        page.after = found.next;
    }
    assert_eq!(listed, jobs);
}

#[tokio::test]
async fn plans_behind_many_changes_are_not_woken_by_each() {
    let mut costs = Vec::new();
    for plans in [1, 50] {
        let world = World::new("").await;
        let changes = [world.apply("w").await, world.apply("w").await, world.apply("w").await];
        for _ in 0..plans {
            world.plan("w").await;
        }
        let before = world.store.calls();
        world.complete(&changes[0]).await;
        costs.push(world.store.calls() - before);

        world.complete(&changes[1]).await;
        world.complete(&changes[2]).await;
        assert_eq!(world.runners().await.len(), plans.min(4));
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn parked_plan_goes_ahead_of_a_later_change() {
    let world = World::new("").await;
    let (first, plan, later) =
        (world.apply("w").await, world.plan("w").await, world.apply("w").await);
    world.complete(&first).await;
    world.complete(&plan).await;
    assert_eq!(world.status(&later).await, JobStatus::Queued);
}
