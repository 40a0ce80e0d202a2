//! Machines: what the provider says of them, and what is really so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::Mutex;
use tfleet_api_types::LaunchData;
use tfleet_decisions::{LIST_LAG, UNKNOWN_MACHINE_GRACE};
use tfleet_ports::memory::MemoryCompute;
use tfleet_ports::{BlobKey, Blobs, Compute, LaunchKey, Shape, Terminated, Unavailable};
use tfleet_types::{Digest, JobId, LaunchError, Machine, MachineId, PoolName, Timestamp, millis};

use crate::executor::Executor;
use crate::faults::Fault;
use crate::ports::{Faulty, SkewedClock};
use crate::world::World;

pub(crate) struct Cloud {
    provider: MemoryCompute,
    machines: Mutex<BTreeMap<MachineId, Truth>>,
    /// Whether each key made a machine. A replay gets the same answer, as with a client token.
    answers: Mutex<BTreeMap<LaunchKey, bool>>,
    /// As on EC2, and not on MicroVMs.
    has_tags: bool,
    /// As for processes, whose directory outlives them.
    keeps_disks: bool,
}

/// What is really so of a machine.
pub(crate) struct Truth {
    pool: PoolName,
    pub(crate) is_alive: bool,
    is_ending: bool,
    listed_from: Timestamp,
    pub(crate) cut_off_until: Timestamp,
    /// The state that its engine last wrote, and for which job.
    pub(crate) disk: Option<(JobId, String)>,
    /// It is an agent on a host of the external pool, which no provider knows of.
    pub(crate) is_external: bool,
}

impl Truth {
    fn new(pool: PoolName, listed_from: Timestamp, now: Timestamp) -> Self {
        let (is_alive, is_ending, is_external) = (true, false, false);
        Self { pool, is_alive, is_ending, listed_from, cut_off_until: now, disk: None, is_external }
    }
}

impl Cloud {
    pub(crate) fn new(time: &Arc<Executor>, rng: &mut Rng) -> Self {
        let provider = MemoryCompute::new(Arc::new(SkewedClock(Arc::clone(time), Duration::ZERO)));
        Self {
            provider,
            machines: Mutex::default(),
            answers: Mutex::default(),
            has_tags: rng.bool(),
            keeps_disks: rng.bool(),
        }
    }

    pub(crate) fn machine<T>(&self, id: &MachineId, look: impl FnOnce(&mut Truth) -> T) -> T {
        look(self.machines.lock().get_mut(id).unwrap())
    }

    pub(crate) fn add_external(&self, id: &MachineId, pool: PoolName, now: Timestamp) {
        let truth = Truth { is_external: true, ..Truth::new(pool, now, now) };
        self.machines.lock().insert(id.clone(), truth);
    }

    fn has_refused(&self, key: &LaunchKey) -> bool {
        self.answers.lock().get(key) == Some(&false)
    }

    /// When no live machine is cut off any longer.
    pub(crate) fn whole_again_at(&self) -> Option<Timestamp> {
        let machines = self.machines.lock();
        machines.values().filter(|truth| truth.is_alive).map(|truth| truth.cut_off_until).max()
    }

    /// How long a machine whose launch was never confirmed may go on holding its place in a pool.
    pub(crate) fn grace_of_strays(&self) -> Duration {
        let machines = self.machines.lock();
        let may_have_one = !self.has_tags && machines.values().any(|truth| truth.is_alive);
        if may_have_one { UNKNOWN_MACHINE_GRACE } else { Duration::ZERO }
    }

    pub(crate) fn live_machines(&self) -> usize {
        self.provider.machines().len()
    }
}

impl World {
    async fn make_machine(
        self: &Arc<Self>,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> MachineId {
        let id = self.cloud.provider.launch(key, shape, data).await.unwrap();
        self.cloud.answers.lock().insert(key.clone(), true);
        let (now, mut machines) = (self.time.now(), self.cloud.machines.lock());
        if machines.contains_key(&id) {
            return id;
        }
        let lag =
            if self.strikes(Fault::LaggingList) { self.pick(0..=millis(LIST_LAG)) } else { 0 };
        let listed_from = now + Duration::from_millis(lag);
        machines.insert(id.clone(), Truth::new(shape.pool.clone(), listed_from, now));
        self.trace(|| format!("{id} is made for {key}"));
        let in_pool =
            machines.values().filter(|other| other.is_alive && other.pool == shape.pool).count();
        self.oracle.lock().launched(&key.runner, in_pool, self.layout.max);

        let (machine, data) = (id.clone(), data.clone());
        if !(self.strikes(Fault::NeverBoots) || self.is_broken(&shape.pool)) {
            self.spawn(|world| world.run_agent(machine, data));
        }
        id
    }

    fn is_broken(&self, pool: &PoolName) -> bool {
        self.layout.has_broken_pool && pool.as_str() == "odd"
    }

    /// Stops a machine's work. It stays listed, as stopped, unless it is `gone`.
    pub(crate) async fn kill_machine(&self, id: &MachineId, gone: bool) {
        self.trace(|| format!("{id} is dead"));
        self.oracle.lock().stopped_work(id);
        let disk = self.cloud.machine(id, |truth| {
            truth.is_alive = false;
            truth.disk.take_if(|_| !truth.is_external)
        });
        if let Some((_, state)) = disk.filter(|_| self.cloud.keeps_disks) {
            self.blobs
                .put(&BlobKey::salvage(id).join(Digest::of(&state)).unwrap(), state.into())
                .await
                .unwrap();
        }
        match gone {
            true => drop(self.cloud.provider.terminate(std::slice::from_ref(id)).await),
            false => self.cloud.provider.stop(id),
        }
    }

    async fn end_machine(self: &Arc<Self>, id: &MachineId, ended: &mut Terminated) {
        let (is_alive, is_ending, listed_from) =
            self.cloud.machine(id, |it| (it.is_alive, it.is_ending, it.listed_from));
        if self.time.now() < listed_from {
            return ended.unknown.push(id.clone());
        }
        if is_alive {
            self.oracle.lock().terminating(id);
        }
        if is_alive && (is_ending || self.strikes(Fault::SlowTermination)) {
            if !self.cloud.machine(id, |truth| std::mem::replace(&mut truth.is_ending, true)) {
                let id = id.clone();
                self.spawn(async move |world| {
                    world.pause(0..=90_000).await;
                    world.kill_machine(&id, true).await;
                });
            }
            return;
        }
        self.kill_machine(id, true).await;
        ended.dead.push(id.clone());
    }
}

#[async_trait]
impl Compute for Faulty {
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let world = &self.0;
        self.travel().await;
        let is_replay = world.cloud.answers.lock().get(key) == Some(&true);
        let answer = if world.strikes(Fault::Throttle) {
            Err(LaunchError::Throttled("slow down".into()))
        } else if !is_replay
            && (world.strikes(Fault::NoCapacity)
                || world.is_broken(&shape.pool) && world.cloud.has_tags)
        {
            world.cloud.answers.lock().insert(key.clone(), false);
            Err(LaunchError::NoCapacity("sold out".into()))
        } else if world.cloud.has_refused(key) {
            Err(LaunchError::NoCapacity("sold out".into()))
        } else if world.strikes(Fault::LateLaunch) {
            let (key, shape, data) = (key.clone(), shape.clone(), data.clone());
            world.spawn(async move |world| {
                world.pause(0..=15_000).await;
                if !world.cloud.has_refused(&key) {
                    world.make_machine(&key, &shape, &data).await;
                }
            });
            Err(LaunchError::Unconfirmed("timed out".into()))
        } else {
            Ok(world.make_machine(key, shape, data).await)
        };
        self.travel().await;
        if world.strikes(Fault::LostAnswer) {
            Err(LaunchError::Unconfirmed("no answer".into()))
        } else {
            answer
        }
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        let cloud = &self.0.cloud;
        self.read(async {
            let mut machines = cloud.provider.list().await?;
            machines.retain(|machine| {
                cloud.machine(&machine.id, |truth| truth.listed_from <= self.0.time.now())
            });
            machines
                .iter_mut()
                .for_each(|machine| drop(machine.runner.take_if(|_| !cloud.has_tags)));
            Ok(machines)
        })
        .await
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        self.write(async {
            let mut ended = Terminated::default();
            for id in machines {
                self.0.end_machine(id, &mut ended).await;
            }
            Ok(ended)
        })
        .await
    }
}
