use tfleet_model::StateKind::{Checkpoint, Final, Push};
use tfleet_model::wire::Outcome;
use tfleet_model::*;

use crate::world::*;

#[tokio::test]
async fn checkpoint_counts_only_if_it_parses_and_follows() {
    let world = World::new("").await;
    let (_, agent) = world.applying("w").await;
    for broken in ["", "{\"version\":4,", "[]"] {
        assert_eq!(refusal(world.checkpoint(&agent, broken).await).code, ProblemCode::Invalid);
    }
    for state in [state("a", 5), state("a", 5), state("a", 4), state("other", 9)] {
        world.checkpoint(&agent, &state).await.unwrap();
    }
    assert_eq!(
        world.states("w").await,
        [(5, Checkpoint, false), (4, Checkpoint, true), (9, Checkpoint, true)]
    );
    assert_eq!(world.workspace("w").await.state.unwrap().version, 1);
}

#[tokio::test]
async fn state_of_a_failed_or_canceled_apply_becomes_current() {
    let world = World::new("").await;
    let failed = Outcome::Failed { error: Problem::failed("half done") };
    for (serial, outcome) in [(1, failed), (2, Outcome::Stopped)] {
        let (job, agent) = world.applying("w").await;
        world.control.cancel_job(&admin(), &job, false).await.unwrap();
        world.finish(&agent, outcome, Some(&state("a", serial))).await.unwrap();
    }
    assert_eq!(world.states("w").await, [(1, Final, false), (2, Final, false)]);
}

#[tokio::test]
async fn final_state_that_does_not_follow_fails_the_job_and_stops_applies() {
    let world = World::new("").await;
    world.push("w", &state("a", 1), false).await.unwrap();
    let (job, agent) = world.applying("w").await;
    world.finish(&agent, Outcome::Succeeded, Some(&state("other", 2))).await.unwrap();
    assert_eq!(world.states("w").await, [(1, Push, false), (2, Final, true)]);
    assert_eq!(
        (world.status(&job).await, world.workspace("w").await.interrupted),
        (JobStatus::Failed, Some(job))
    );
}

#[tokio::test]
async fn push_needs_force_to_go_back_or_sideways_and_keeps_every_version() {
    let world = World::new("").await;
    for _ in 0..2 {
        assert_eq!(world.push("w", &state("a", 5), false).await.unwrap().version, 1);
    }
    let same_serial = state("a", 5) + "\n";
    for (state, cause) in
        [(state("a", 4), "serial is 4"), (state("b", 6), "lineage"), (same_serial, "same serial")]
    {
        assert!(refusal(world.push("w", &state, false).await).message.contains(cause));
    }
    world.push("w", &state("b", 1), true).await.unwrap();
    assert_eq!(world.states("w").await, [(5, Push, false), (1, Push, false)]);
}

#[tokio::test]
async fn push_is_refused_while_a_change_runs_even_with_force() {
    let world = World::new("").await;
    let job = world.apply("w").await;
    assert!(refusal(world.push("w", &state("a", 1), true).await).message.starts_with(job.as_str()));
}
