//! Runners that enrol themselves, and the version of every agent.

use tfleet_api_types::*;
use tfleet_control::{KeyAccess, Result};
use tfleet_ports::contract::Transfer;
use tfleet_types::*;

use crate::world::*;

const POOL: &str = "[[pools]]\nprovider = 'external'\nteams = ['default']\nmax = 2\n";

struct Rack<'a> {
    world: &'a World,
    key: &'a IssuedKey,
}

async fn new_key(world: &World) -> IssuedKey {
    let request = KeyRequest { pool: PoolName::default() };
    world
        .control
        .identity()
        .create_key(&admin(), &TeamName::default(), &request, None)
        .await
        .unwrap()
}

impl Rack<'_> {
    async fn access(&self) -> Result<KeyAccess> {
        self.world.control.identity().authenticate_key(&self.key.key).await
    }

    async fn enrol(&self, build: AgentVersion) -> Result<Enrolled> {
        self.world
            .control
            .agents()
            .enrol(self.access().await?, &Enrol { name: "rack".parse().unwrap(), build })
            .await
    }

    /// Enrols, and calls in as the agent.
    async fn offer(&self) -> (RunnerId, tfleet_control::RunnerAccess) {
        let enrolled = self.enrol(AgentVersion::ours()).await.unwrap();
        let machine = MachineId::from(&enrolled.runner);
        let access = self.world.call_in(&enrolled.launch_token, &machine, "nonce").await.unwrap();
        self.world.settle().await;
        (enrolled.runner, access)
    }

    async fn take_a_job(&self) -> (RunnerId, Agent) {
        let (id, runner) = self.offer().await;
        (id.clone(), self.world.claim(MachineId::from(&id), runner).await)
    }

    async fn depart(&self, runner: &RunnerId, job: &JobId, state: &str) {
        let (control, key) = (&self.world.control, self.access().await.unwrap());
        let upload = SalvageUpload { job: job.clone(), content: Content::of(state.as_bytes()) };
        if let Some(url) =
            control.agents().salvage_upload(&key, runner, &upload).await.unwrap().upload
        {
            assert!(self.world.blobs.upload(&url, state.to_owned().into()).await);
        }
        let departure = Departure { job: Some(job.clone()), files: vec![Digest::of(state)] };
        control.agents().depart(&key, runner, &departure).await.unwrap();
    }
}

#[tokio::test]
async fn job_waits_for_an_agent_that_has_called_in_and_nothing_is_launched() {
    let world = World::new(POOL).await;
    let rack = Rack { world: &world, key: &new_key(&world).await };
    let job = world.plan("w").await;
    rack.enrol(AgentVersion::ours()).await.unwrap();
    world.after(1).await;
    assert!(!world.has_runner(&job).await);

    assert_eq!(rack.take_a_job().await.1.assignment.job, job);
    assert!(refusal(rack.enrol(AgentVersion::ours()).await).message.contains("its `max`"));
    world.after(29).await;
    assert_eq!((world.runners().await.len(), world.compute.launches()), (1, 0));
}

#[tokio::test]
async fn key_opens_nothing_that_its_pool_has_gained_since() {
    let mut world = World::new(POOL).await;
    let key = new_key(&world).await;
    Rack { world: &world, key: &key }.offer().await;
    for wider in
        [format!("{POOL}default = true\ntags.env = 'prod'"), POOL.replace("'default'", "'other'")]
    {
        world.restart(&wider).await;
        let refused = refusal(Rack { world: &world, key: &key }.enrol(AgentVersion::ours()).await);
        assert_eq!(refused.code, ProblemCode::Forbidden);
    }
    world.restart(&format!("{POOL}default = true\ntags.env = 'prod'")).await;
    let job = world.plan("w").await;
    assert!(!world.has_runner(&job).await);
    world.after(0).await;
    assert_eq!(world.runners().await.len(), 0);
}

#[tokio::test]
async fn revoked_key_loses_its_plan_at_once_and_its_apply_may_still_save_its_state() {
    let world = World::new(POOL).await;
    let rack = Rack { world: &world, key: &new_key(&world).await };
    let (plan, planner) = (world.plan("a").await, rack.take_a_job().await.1);
    let (apply, applier) = (world.apply("b").await, rack.take_a_job().await.1);
    world.permit(&applier, "nonce").await.unwrap();
    world
        .control
        .identity()
        .revoke_key(&admin(), &TeamName::default(), &rack.key.about.id)
        .await
        .unwrap();
    world.settle().await;

    assert_eq!(refusal(rack.access().await).code, ProblemCode::Unauthenticated);
    assert_eq!(refusal(world.heartbeat(&planner).await).code, ProblemCode::Fenced);
    world.finish(&applier, Outcome::Succeeded, Some(&state("l", 1))).await.unwrap();
    world.after(0).await;
    let statuses = (world.status(&plan).await, world.status(&apply).await);
    assert_eq!(
        (statuses, world.runners().await.len()),
        ((JobStatus::Queued, JobStatus::Succeeded), 0)
    );
}

#[tokio::test]
async fn confirmed_death_loses_the_apply_at_once_and_only_that_runner_can_bring_its_state() {
    let world = World::new(POOL).await;
    let rack = Rack { world: &world, key: &new_key(&world).await };
    let job = world.apply("w").await;
    let (runner, agent) = rack.take_a_job().await;
    world.permit(&agent, "nonce").await.unwrap();
    rack.depart(&rack.offer().await.0, &job, &state("l", 9)).await;
    assert_eq!((world.status(&job).await, world.states("w").await), (JobStatus::Running, vec![]));

    for _ in 0..2 {
        rack.depart(&runner, &job, &state("l", 1)).await;
    }
    assert_eq!(world.states("w").await, [(1, StateKind::Salvaged, false)]);
    assert_eq!(
        (world.status(&job).await, world.workspace("w").await.held_by),
        (JobStatus::Lost, None)
    );
}

#[tokio::test]
async fn state_from_a_machine_that_comes_back_after_a_recovery_is_kept_aside() {
    let world = World::new(POOL).await;
    let rack = Rack { world: &world, key: &new_key(&world).await };
    let job = world.apply("w").await;
    let (runner, agent) = rack.take_a_job().await;
    world.permit(&agent, "nonce").await.unwrap();
    world.after(7 * 3600).await;
    assert_eq!((world.status(&job).await, world.runners().await.len()), (JobStatus::Lost, 1));

    world.control.states().resume_workspace(&admin(), &"w".parse().unwrap(), None).await.unwrap();
    world.after(0).await;
    assert_eq!(world.runners().await.len(), 0);
    rack.depart(&runner, &job, &state("l", 1)).await;
    assert_eq!(world.states("w").await, [(1, StateKind::Salvaged, true)]);
}

#[tokio::test]
async fn agent_of_another_protocol_gets_no_job_and_the_job_says_why() {
    let old = AgentVersion { version: "0.0.1".into(), protocol: 0 };
    let world = World::new(POOL).await;
    let refused =
        refusal(Rack { world: &world, key: &new_key(&world).await }.enrol(old.clone()).await);
    assert!(refused.message.contains("tfleet \"0.0.1\", with protocol 0"), "{refused}");

    let world = World::new("").await;
    let job = world.plan("w").await;
    while world.status(&job).await == JobStatus::Queued {
        if let Some((machine, data)) = world.compute.machines().pop() {
            let access =
                world.control.identity().authenticate_launch(&data.launch_token).await.unwrap();
            let request = Register { nonce: "nonce".into(), machine, build: old.clone() };
            refusal(world.control.agents().register(access, &request).await);
        }
        world.after(60).await;
    }
    assert!(world.job(&job).await.error.unwrap().message.contains("with protocol 0"));
}

#[tokio::test]
async fn job_passes_over_a_runner_that_has_gone_silent() {
    let world = World::new(POOL).await;
    let rack = Rack { world: &world, key: &new_key(&world).await };
    rack.offer().await;
    world.after(31).await;
    let (live, _) = rack.offer().await;
    assert_eq!(world.job(&world.plan("w").await).await.runner, Some(live));
}
