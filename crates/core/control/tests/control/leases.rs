//! Leases, fencing, cancellation, and jobs whose runner is lost.

use tfleet_api_types::*;
use tfleet_ports::contract::Transfer;
use tfleet_ports::{BlobKey, Blobs, Compute};
use tfleet_types::*;

use crate::world::*;

#[tokio::test]
async fn launch_token_is_good_for_one_process() {
    let world = World::new("").await;
    let machine = world.machine_of(&world.plan("w").await).await;
    for _ in 0..2 {
        world.register(&machine, "first").await.unwrap();
    }
    assert_eq!(refusal(world.register(&machine, "second").await).code, ProblemCode::Fenced);
}

#[tokio::test]
async fn repeated_claim_and_report_change_nothing() {
    let world = World::new("").await;
    let job = world.apply("w").await;
    let (agent, again) = (world.start(&job).await, world.start(&job).await);
    assert_eq!(again.assignment.job_token, agent.assignment.job_token);
    world.permit(&agent, "nonce").await.unwrap();
    let next = world.apply("w").await;
    for _ in 0..2 {
        world.finish(&agent, Outcome::Succeeded, Some(&state("a", 1))).await.unwrap();
    }
    assert_eq!(world.states("w").await, [(1, StateKind::Final, false)]);
    assert_eq!(world.workspace("w").await.held_by, Some(next));
}

#[tokio::test]
async fn expired_lease_requeues_the_job_and_fences_the_old_runner() {
    let world = World::new("").await;
    let job = world.apply("w").await;
    let old = world.start(&job).await;
    world.after(29).await;
    world.heartbeat(&old).await.unwrap();
    world.after(29).await;
    assert_eq!(world.status(&job).await, JobStatus::Running);

    world.after(1).await;
    let new = world.start(&job).await;
    assert_eq!((new.assignment.epoch, world.compute.machines().len()), (2, 1));
    assert_eq!(refusal(world.heartbeat(&old).await).code, ProblemCode::Fenced);
    assert_eq!(refusal(world.permit(&old, "nonce").await).code, ProblemCode::Fenced);
    assert_eq!(
        refusal(world.finish(&old, Outcome::Succeeded, None).await).code,
        ProblemCode::Fenced
    );
    world.permit(&new, "nonce").await.unwrap();
    assert_eq!(refusal(world.checkpoint(&old, &state("a", 1)).await).code, ProblemCode::Forbidden);
}

#[tokio::test]
async fn retry_keeps_the_commit_and_the_log_of_the_first_attempt() {
    let world = World::new("").await;
    let job = world.plan("w").await;
    let commit: CommitHash = "0123abc".parse().unwrap();
    for line in ["first", "second"] {
        let agent = world.start(&job).await;
        let Source::Git(git) = &agent.assignment.source else { panic!() };
        assert_eq!(git.commit.as_ref(), (line == "second").then_some(&commit));
        world.upload(&agent, JobUploadKind::Log { chunk: 0 }, line).await.unwrap();
        let progress =
            Progress { revision: 1, commit: Some(commit.clone()), ..Progress::default() };
        world
            .control
            .agents()
            .report_progress(&agent.lease, &ProgressUpdate { progress, log_chunks: 1 })
            .await
            .unwrap();
        world.upload(&agent, JobUploadKind::Log { chunk: 1 }, "never committed").await.unwrap();
        world.after(30).await;
    }
    for (from, expected) in [(0, &["first", "second"][..]), (1, &["second"]), (2, &[])] {
        let page = world
            .control
            .jobs()
            .read_log(&admin(), &job, &LogQuery { from, revision: None })
            .await
            .unwrap();
        assert!(
            page.retry_after > 0.0,
            "a control plane that holds no call says when to ask again"
        );
        let mut chunks = Vec::new();
        for url in &page.chunks {
            chunks.push(world.blobs.download(url).await.unwrap());
        }
        assert_eq!(chunks, expected);
    }
}

#[tokio::test]
async fn silent_apply_keeps_its_runner_and_may_still_succeed() {
    let world = World::new("").await;
    let (job, agent) = world.applying("w").await;
    world.after(3600).await;
    assert_eq!((world.status(&job).await, world.compute.machines().len()), (JobStatus::Running, 1));
    world.finish(&agent, Outcome::Succeeded, Some(&state("a", 1))).await.unwrap();
    assert_eq!(world.status(&job).await, JobStatus::Succeeded);
}

#[tokio::test]
async fn apply_on_a_dead_machine_is_lost_salvaged_and_never_retried() {
    let world = World::new("").await;
    let (job, agent) = world.applying("w").await;
    let queued = world.apply("w").await;
    for (name, content) in [("a", state("a", 5)), ("b", state("a", 4)), ("c", "{".into())] {
        world
            .blobs
            .put(&BlobKey::salvage(&agent.machine).join(name).unwrap(), content.into())
            .await
            .unwrap();
    }
    world.compute.stop(&agent.machine);
    world.after(0).await;

    assert_eq!(world.status(&job).await, JobStatus::Lost);
    assert_eq!(
        world.states("w").await,
        [(4, StateKind::Salvaged, false), (5, StateKind::Salvaged, false)]
    );
    assert!(
        refusal(world.enqueue(&request(Operation::Apply, "w")).await).message.contains("cut off")
    );
    assert!(world.job(&queued).await.error.unwrap().message.contains("cut off"));

    let name = "w".parse().unwrap();
    let late = world.control.states().resume_workspace(&admin(), &name, Some(&queued)).await;
    assert_eq!(refusal(late).code, ProblemCode::Conflict);
    world.control.states().resume_workspace(&admin(), &name, Some(&job)).await.unwrap();
    world.applying("w").await;
}

#[tokio::test]
async fn apply_on_a_vanished_machine_is_lost_once_its_lease_is_out() {
    let world = World::new("[jobs]\nlease = \"2m\"").await;
    let (job, agent) = world.applying("w").await;
    world.compute.terminate(&[agent.machine]).await.unwrap();
    world.after(119).await;
    assert_eq!(world.status(&job).await, JobStatus::Running);
    world.after(1).await;
    assert_eq!(world.status(&job).await, JobStatus::Lost);
}

#[tokio::test]
async fn unconfirmed_loss_holds_the_workspace_and_keeps_late_state_aside() {
    let world = World::new("[jobs]\ntimeout = \"1m\"").await;
    let (job, agent) = world.applying("w").await;
    let queued = world.apply("w").await;
    world.checkpoint(&agent, &state("a", 1)).await.unwrap();
    world.compute.ignore_terminate(true);
    world.after(600).await;
    assert_eq!(world.status(&job).await, JobStatus::Lost);
    assert!(world.job(&queued).await.waiting_for.unwrap().contains("workspace recover w"));

    let late = world.finish(&agent, Outcome::Succeeded, Some(&state("a", 2))).await;
    assert_eq!(refusal(late).code, ProblemCode::Fenced);
    assert_eq!(
        world.states("w").await,
        [(1, StateKind::Checkpoint, false), (2, StateKind::Final, true)]
    );
    assert_eq!(world.workspace("w").await.state.unwrap().header.serial, 1);

    world.control.states().resume_workspace(&admin(), &"w".parse().unwrap(), None).await.unwrap();
    world.settle().await;
    world.complete(&queued).await;
}

#[tokio::test]
async fn cancel_reaches_the_agent_and_denies_the_permit() {
    let world = World::new("").await;
    let job = world.apply("w").await;
    let agent = world.start(&job).await;
    assert_eq!(world.heartbeat(&agent).await.unwrap(), None);
    for (force, stop) in
        [(false, StopRequest::Interrupt), (true, StopRequest::Kill), (false, StopRequest::Kill)]
    {
        world.control.jobs().cancel_job(&admin(), &job, force).await.unwrap();
        assert_eq!(world.heartbeat(&agent).await.unwrap(), Some(stop));
    }
    assert_eq!(refusal(world.permit(&agent, "nonce").await).code, ProblemCode::Canceled);
    world.finish(&agent, Outcome::Stopped, None).await.unwrap();
    assert_eq!(
        (world.status(&job).await, world.workspace("w").await.generation),
        (JobStatus::Canceled, 0)
    );
}

#[tokio::test]
async fn timeout_ends_a_job_even_when_its_agent_will_not_stop() {
    let world = World::new("[jobs]\ntimeout = \"20s\"").await;
    let job = world.plan("w").await;
    let agent = world.start(&job).await;
    for _ in 0..15 {
        world.after(20).await;
        assert_eq!(world.heartbeat(&agent).await.unwrap(), Some(StopRequest::Interrupt));
    }
    world.after(20).await;
    assert_eq!(world.job(&job).await.error.unwrap().message, "timed out after 20s");
    assert_eq!(world.compute.machines().len(), 0);
}

#[tokio::test]
async fn runner_that_is_shut_down_hands_its_job_back_unless_it_was_applying() {
    let world = World::new("").await;
    let job = world.apply("w").await;
    world.finish(&world.start(&job).await, Outcome::RunnerShutDown, None).await.unwrap();
    let agent = world.start(&job).await;
    world.permit(&agent, "nonce").await.unwrap();
    world.finish(&agent, Outcome::RunnerShutDown, Some(&state("a", 1))).await.unwrap();
    assert_eq!((world.status(&job).await, world.compute.launches()), (JobStatus::Failed, 2));
}

#[tokio::test]
async fn runner_that_is_marked_for_termination_gets_no_permit() {
    let world = World::new("").await;
    let agent = world.start(&world.apply("w").await).await;
    world.compute.ignore_terminate(true);
    world.compute.stop(&agent.machine);
    world.after(0).await;
    assert_eq!(refusal(world.permit(&agent, "nonce").await).code, ProblemCode::Fenced);
}

#[tokio::test]
async fn salvage_does_not_undo_a_rollback_made_after_the_loss() {
    let world = World::new("[jobs]\ntimeout = \"1m\"").await;
    world.push("w", &state("a", 1), false).await.unwrap();
    let (_, agent) = world.applying("w").await;
    world.checkpoint(&agent, &state("a", 2)).await.unwrap();
    world.compute.ignore_terminate(true);
    world.after(600).await;
    world.control.states().roll_back(&admin(), &"w".parse().unwrap(), 1).await.unwrap();

    let found = BlobKey::salvage(&agent.machine).join("a").unwrap();
    world.blobs.put(&found, state("a", 9).into()).await.unwrap();
    world.compute.ignore_terminate(false);
    world.after(60).await;
    assert_eq!(
        world.states("w").await[2..],
        [(3, StateKind::Restored, false), (9, StateKind::Salvaged, true)]
    );
}

#[tokio::test]
async fn resume_also_frees_a_workspace_from_an_edit_that_was_lost_in_its_recovery() {
    let world = World::new("[jobs]\ntimeout = \"1m\"").await;
    let ((_, agent), name) = (world.applying("w").await, "w".parse().unwrap());
    world.compute.stop(&agent.machine);
    world.after(0).await;
    let unlock = world
        .control
        .states()
        .submit_recovery(&admin(), &name, StateEdit::Unlock { id: None }, None)
        .await;
    let edit = unlock.unwrap().job.id;
    world.settle().await;
    world.permit(&world.start(&edit).await, "nonce").await.unwrap();
    world.compute.ignore_terminate(true);
    world.after(600).await;
    assert_eq!(world.status(&edit).await, JobStatus::Lost);

    world.control.states().resume_workspace(&admin(), &name, None).await.unwrap();
    world.applying("w").await;
}
