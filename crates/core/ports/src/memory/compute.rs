//! An in-memory compute provider.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tfleet_api_types::LaunchData;
use tfleet_types::{LaunchError, Machine, MachineId};

use crate::{Clock, Compute, LaunchKey, Shape, Terminated, Unavailable};

/// Machines that run nothing. A test plays their agents.
pub struct MemoryCompute {
    clock: Arc<dyn Clock>,
    fleet: Mutex<Fleet>,
}

#[derive(Default)]
struct Fleet {
    launched: BTreeMap<LaunchKey, MachineId>,
    live: BTreeMap<MachineId, (Machine, LaunchData)>,
    shapes: Vec<Shape>,
    failures: VecDeque<LaunchError>,
    hidden: Vec<MachineId>,
    ignores_terminate: bool,
}

impl MemoryCompute {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, fleet: Mutex::default() }
    }

    /// Queues a failure for a future launch. An `Unconfirmed` launch still creates its machine.
    pub fn fail_next(&self, error: LaunchError) {
        self.fleet.lock().failures.push_back(error);
    }

    pub fn ignore_terminate(&self, ignore: bool) {
        self.fleet.lock().ignores_terminate = ignore;
    }

    /// Simulates a provider that has no record of the machine, either yet or any more.
    pub fn hide(&self, id: &MachineId) {
        self.fleet.lock().hidden.push(id.clone());
    }

    /// Simulates a crash of the machine.
    pub fn stop(&self, id: &MachineId) {
        if let Some((machine, _)) = self.fleet.lock().live.get_mut(id) {
            machine.stopped = true;
        }
    }

    /// The live machines, each with its launch data.
    pub fn machines(&self) -> Vec<(MachineId, LaunchData)> {
        self.fleet.lock().live.iter().map(|(id, (_, data))| (id.clone(), data.clone())).collect()
    }

    /// The shape of every machine ever launched, oldest first.
    pub fn shapes(&self) -> Vec<Shape> {
        self.fleet.lock().shapes.clone()
    }

    /// How many machines were ever launched.
    pub fn launches(&self) -> usize {
        self.fleet.lock().launched.len()
    }
}

#[async_trait]
impl Compute for MemoryCompute {
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let mut fleet = self.fleet.lock();
        if let Some(id) = fleet.launched.get(key) {
            return Ok(id.clone());
        }
        let lost_answer = match fleet.failures.pop_front() {
            Some(error @ LaunchError::Unconfirmed(_)) => Some(error),
            Some(error) => return Err(error),
            None => None,
        };
        let id = MachineId::try_from(format!("machine-{:06}", fleet.launched.len()))
            .map_err(|error| LaunchError::Invalid(error.to_string()))?;
        let machine = Machine {
            id: id.clone(),
            runner: Some(key.runner.clone()),
            started_at: self.clock.now(),
            stopped: false,
            obstacle: None,
        };
        fleet.shapes.push(shape.clone());
        fleet.launched.insert(key.clone(), id.clone());
        fleet.live.insert(id.clone(), (machine, data.clone()));
        lost_answer.map_or(Ok(id), Err)
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        let fleet = self.fleet.lock();
        let machines = fleet.live.values().map(|(machine, _)| machine.clone());
        Ok(machines.filter(|machine| !fleet.hidden.contains(&machine.id)).collect())
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        let mut fleet = self.fleet.lock();
        if fleet.ignores_terminate {
            return Ok(Terminated::default());
        }
        let (unknown, dead): (_, Vec<_>) =
            machines.iter().cloned().partition(|id| fleet.hidden.contains(id));
        fleet.live.retain(|id, _| !dead.contains(id));
        Ok(Terminated { dead, unknown })
    }
}
