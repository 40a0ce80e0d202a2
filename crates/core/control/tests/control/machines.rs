//! What cloud machines do and processes do not: fail to boot, get reclaimed, reach their maximum
//! life, and show up late in a provider's list.

use std::time::Duration;

use tfleet_api_types::*;
use tfleet_control::LaunchAccess;
use tfleet_ports::{BlobKey, Blobs};
use tfleet_types::*;

use crate::world::*;

const HOUR: u64 = 3600;

impl World {
    async fn launch_access(&self, job: &JobId) -> LaunchAccess {
        let machine = self.machine_of(job).await;
        let (_, data) = self.compute.machines().into_iter().find(|(id, _)| *id == machine).unwrap();
        self.control.identity().authenticate_launch(&data.launch_token).await.unwrap()
    }

    fn interruptible(&self) -> Vec<bool> {
        self.compute.shapes().iter().map(|shape| shape.interruptible).collect()
    }
}

#[tokio::test]
async fn machine_that_may_be_taken_back_never_gets_an_apply() {
    let world = World::new("[[pools]]\nmax = 1").await;
    let plan = world.plan("a").await;
    let apply = world.apply("b").await;
    world.control.jobs().cancel_job(&admin(), &plan, false).await.unwrap();
    world.settle().await;
    world.complete(&apply).await;
    assert_eq!(world.interruptible(), [true, false]);

    let world = World::new("[[pools]]\nreuse = true").await;
    world.plan("a").await;
    assert_eq!(world.interruptible(), [false]);
}

#[tokio::test]
async fn warm_runner_is_replaced_before_it_is_too_old_for_a_job() {
    let world = World::new("[[pools]]\nwarm = 1\nmax_life = '2h'\njob_timeout = '1h'").await;
    world.after(0).await;
    assert_eq!(world.compute.shapes()[0].max_life, Some(Duration::from_secs(2 * HOUR)));
    let (old, _) = world.compute.machines().remove(0);
    let runner = world.register(&old, "nonce").await.unwrap();
    world.clock.advance(Duration::from_secs(HOUR));
    world.control.agents().claim(&runner).await.unwrap();

    let job = world.apply("w").await;
    assert_ne!(world.machine_of(&job).await, old);
    assert_eq!(world.start(&job).await.assignment.timeout_ms, HOUR * 1000);
    world.after(0).await;
    assert!(world.compute.machines().iter().all(|(id, _)| *id != old));
}

#[tokio::test]
async fn job_that_would_outlast_its_machine_is_stopped_in_time_to_save_its_state() {
    let mut world = World::new("").await;
    let job = world.enqueue(&request(Operation::Apply, "w")).await.unwrap();
    world.restart("[[pools]]\nmax_life = '1h'\njob_timeout = '30m'").await;
    world.settle().await;
    let agent = world.start(&job).await;
    world.permit(&agent, "nonce").await.unwrap();
    for (minutes, stop) in [(54, None), (1, Some(StopRequest::Interrupt))] {
        world.after(minutes * 60).await;
        assert_eq!(world.heartbeat(&agent).await, Ok(stop));
    }
}

#[tokio::test]
async fn failed_boot_reaches_the_job_in_the_machines_own_words() {
    let world = World::new("").await;
    let job = world.plan("w").await;
    for _attempt in 0..3 {
        let access = world.launch_access(&job).await;
        world.control.agents().fail_boot(&access, "set-up failed:\n\x1bno disk").await.unwrap();
        world.settle().await;
    }
    let error = world.job(&job).await.error.unwrap().message;
    assert!(error.ends_with("could not be launched (set-up failed: no disk)"), "{error}");
    assert_eq!(world.compute.machines(), []);
}

#[tokio::test]
async fn spent_launch_token_cannot_end_its_runner() {
    let world = World::new("").await;
    let (job, agent) = world.applying("w").await;
    let access = world.launch_access(&job).await;
    assert_eq!(
        refusal(world.control.agents().fail_boot(&access, "no").await).code,
        ProblemCode::Fenced
    );
    world.settle().await;
    assert_eq!(world.heartbeat(&agent).await, Ok(None));
}

#[tokio::test]
async fn machine_downloads_only_an_agent_that_was_deployed() {
    let world = World::new("").await;
    let (access, digest) = (world.launch_access(&world.plan("w").await).await, Digest::of("agent"));
    assert_eq!(
        refusal(world.control.agents().agent_program(&access, &digest).await).code,
        ProblemCode::NotFound
    );
    world
        .blobs
        .put(&BlobKey::new(format!("agents/{digest}")).unwrap(), "agent".into())
        .await
        .unwrap();
    assert!(world.control.agents().agent_program(&access, &digest).await.is_ok());
}

#[tokio::test]
async fn of_two_machines_from_one_launch_the_one_that_called_in_is_kept() {
    let world = World::new("").await;
    let job = world.plan("w").await;
    let request = Register {
        nonce: "nonce".into(),
        machine: "twin".parse().unwrap(),
        build: AgentVersion::ours(),
    };
    world.control.agents().register(world.launch_access(&job).await, &request).await.unwrap();
    world.compute.stop(&world.machine_of(&job).await);
    world.after(1).await;
    let runners = world.runners().await;
    assert_eq!(
        (runners[0].machine.clone(), &runners[0].status),
        (Some(request.machine), &RunnerStatus::Busy)
    );
    assert_eq!(world.compute.machines(), []);
}

#[tokio::test]
async fn machine_that_its_provider_cannot_find_is_dead_only_once_lists_have_caught_up() {
    let world = World::new("").await;
    let job = world.plan("w").await;
    world.compute.hide(&world.machine_of(&job).await);
    world.complete(&job).await;
    for (seconds, runners) in [(60, 1), (30, 0)] {
        world.after(seconds).await;
        assert_eq!(world.runners().await.len(), runners);
    }
}

#[tokio::test]
async fn only_a_failed_launch_is_worth_waiting_for() {
    let world = World::new("").await;
    world.plan("a").await;
    assert_eq!(world.control.fleet().next_relaunch().await, Ok(None));
    world.compute.fail_next(LaunchError::Throttled("slow down".into()));
    world.plan("b").await;
    assert_eq!(world.control.fleet().next_relaunch().await, Ok(Some(Duration::from_secs(1))));
    world.after(1).await;
    assert_eq!(world.control.fleet().next_relaunch().await, Ok(None));
}

#[tokio::test]
async fn runner_that_nothing_can_end_gives_up_its_place_once_its_life_is_surely_over() {
    for provider_is_gone in [false, true] {
        let mut world = World::new("[[pools]]\nmax_life = '1h'\njob_timeout = '30m'").await;
        let (job, agent) = world.applying("w").await;
        world.compute.hide(&agent.machine);
        world.compute.ignore_terminate(true);
        if provider_is_gone {
            world.restart_without_providers().await;
        }
        for (minutes, runners) in [(74, 1), (1, 0)] {
            world.after(minutes * 60).await;
            assert_eq!(world.runners().await.len(), runners);
        }
        assert_eq!(world.status(&job).await, JobStatus::Lost);
    }
}

#[tokio::test]
async fn silent_machine_is_not_taken_for_gone_until_the_list_must_show_its_last_launch() {
    let world = World::new("").await;
    world.compute.fail_next(LaunchError::NoCapacity("none".into()));
    let job = world.apply("w").await;
    world.after(120).await;
    let agent = world.start(&job).await;
    world.permit(&agent, "nonce").await.unwrap();
    world.compute.hide(&agent.machine);

    world.after(65).await;
    assert_eq!(world.runners().await[0].status, RunnerStatus::Busy);
    world.after(60).await;
    assert_eq!(world.status(&job).await, JobStatus::Lost);
}

/// Accepts a bare machine id as proof of identity.
struct TrustingAttestor;

impl tfleet_ports::Attestor for TrustingAttestor {
    fn machine(&self, proof: &str) -> Option<MachineId> {
        proof.parse().ok()
    }
}

#[tokio::test]
async fn launch_token_works_only_from_the_machine_that_was_launched() {
    let mut world = World::new("").await;
    world.ports.attestors.insert(ProviderName::auto(), std::sync::Arc::new(TrustingAttestor));
    world.restart("").await;
    world.apply("w").await;
    let (machine, data) = world.compute.machines().remove(0);
    let with = |proof: &str| Secret::from(format!("{}{proof}", data.launch_token.expose()));
    for (proof, cause) in [("", "is missing"), ("~", "is missing"), ("~other", "not for other")] {
        let refused = refusal(world.call_in(&with(proof), &machine, "thief").await);
        assert!(refused.message.contains(cause), "{refused}");
    }
    let runner = world.call_in(&with(&format!("~{machine}")), &machine, "own").await.unwrap();
    world.claim(machine, runner).await;
}

#[tokio::test]
async fn destroy_is_refused_under_an_apply_and_otherwise_drains_until_the_next_deployment() {
    let world = World::new("pools = [{}, { name = 'spare', tags = { a = 'b' } }]").await;
    let modes = async || -> Vec<_> {
        world
            .control
            .fleet()
            .list_pools(&admin())
            .await
            .unwrap()
            .iter()
            .map(|pool| pool.mode)
            .collect()
    };
    let drain = || world.control.fleet().drain_for_destroy(Duration::from_secs(10));
    world
        .control
        .fleet()
        .set_pool_mode(&admin(), &"spare".parse().unwrap(), PoolMode::Paused)
        .await
        .unwrap();
    let (job, agent) = world.applying("w").await;
    assert!(refusal(drain().await).message.contains(&format!("{job} is changing workspace `w`")));
    assert_eq!(modes().await, [PoolMode::Open, PoolMode::Paused]);

    world.finish(&agent, Outcome::Succeeded, Some(&state("a", 1))).await.unwrap();
    world.after(60).await;
    drain().await.unwrap();
    let late = world.apply("w").await;
    assert!(!world.has_runner(&late).await);

    world.control.fleet().undo_drain().await.unwrap();
    world.settle().await;
    assert_eq!(modes().await, [PoolMode::Open, PoolMode::Paused]);
    assert!(world.has_runner(&late).await);
}
