//! Checkpoints, pushes and state versions.

use tfleet_api_types::{JobUploadKind, Outcome};
use tfleet_ports::Blobs;
use tfleet_ports::contract::Transfer;
use tfleet_types::StateKind::{Checkpoint, Final, Push};
use tfleet_types::*;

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
async fn apply_of_any_length_keeps_one_checkpoint_and_then_only_its_final_state() {
    let world = World::new("").await;
    world.push("w", &state("a", 1), false).await.unwrap();
    let (_, agent) = world.applying("w").await;
    for serial in 2..=30 {
        world.checkpoint(&agent, &state("a", serial)).await.unwrap();
        assert_eq!(world.states("w").await, [(1, Push, false), (serial, Checkpoint, false)]);
        assert_eq!(world.blobs.keys().len(), 2);
    }
    // One checkpoint is uploaded but not recorded before the apply ends. Another arrives later.
    world.upload(&agent, JobUploadKind::Checkpoint, &state("a", 3)).await.unwrap();
    world.finish(&agent, Outcome::Succeeded, Some(&state("a", 30))).await.unwrap();
    assert_eq!(world.blobs.keys().len(), 2);
    world.checkpoint(&agent, &state("a", 4)).await.unwrap();
    assert_eq!(world.states("w").await, [(1, Push, false), (30, Final, false)]);
    let keys = world.blobs.keys();
    assert!(keys.len() == 2 && keys.iter().all(|key| key.as_str().starts_with("states/")));
}

#[tokio::test]
async fn late_checkpoints_replace_neither_the_current_state_nor_one_that_was_taken() {
    let world = World::new("").await;
    let (job, agent) = world.applying("w").await;
    world.checkpoint(&agent, &state("a", 1)).await.unwrap();
    world.compute.stop(&agent.machine);
    world.after(0).await;
    assert_eq!(world.status(&job).await, JobStatus::Lost);
    for serial in 2..=3 {
        world.checkpoint(&agent, &state("a", serial)).await.unwrap();
    }
    assert_eq!(world.states("w").await, [(1, Checkpoint, false), (3, Checkpoint, true)]);

    let name = "w".parse().unwrap();
    world.control.states().roll_back(&admin(), &name, 3).await.unwrap();
    world.checkpoint(&agent, &state("a", 4)).await.unwrap();
    let pulled = world.control.states().pull_state(&admin(), &name, None).await.unwrap();
    assert_eq!(world.blobs.download(&pulled.download.from).await.unwrap(), state("a", 3));
}

#[tokio::test]
async fn state_that_was_overwritten_in_the_bucket_is_named_when_it_is_read() {
    let world = World::new("").await;
    world.push("w", &state("a", 1), false).await.unwrap();
    let key = &world.blobs.keys()[0];
    world.blobs.delete(key).await.unwrap();
    world.blobs.put(key, state("a", 2).into()).await.unwrap();
    let refused =
        refusal(world.control.states().show_outputs(&admin(), &"w".parse().unwrap()).await);
    assert!(refused.message.starts_with("version 1 of the state of workspace `w` is damaged"));
}

#[tokio::test]
async fn state_of_a_failed_or_canceled_apply_becomes_current() {
    let world = World::new("").await;
    let failed = Outcome::Failed { error: Problem::failed("half done") };
    for (serial, outcome) in [(1, failed), (2, Outcome::Stopped)] {
        let (job, agent) = world.applying("w").await;
        world.control.jobs().cancel_job(&admin(), &job, false).await.unwrap();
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
