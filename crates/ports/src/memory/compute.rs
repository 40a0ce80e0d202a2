use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tfleet_model::wire::LaunchData;
use tfleet_model::{LaunchError, Machine, MachineId};

use crate::{Clock, Compute, LaunchKey, Shape, Unavailable};

/// Machines that run nothing. A test plays their agents.
pub struct MemoryCompute {
    clock: Arc<dyn Clock>,
    fleet: Mutex<Fleet>,
}

#[derive(Default)]
struct Fleet {
    launched: BTreeMap<LaunchKey, MachineId>,
    live: BTreeMap<MachineId, (Machine, LaunchData)>,
    failures: VecDeque<LaunchError>,
    ignores_terminate: bool,
}

impl MemoryCompute {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, fleet: Mutex::default() }
    }

    /// Fails a coming launch. An unconfirmed one makes its machine all the same.
    pub fn fail_next(&self, error: LaunchError) {
        self.fleet.lock().failures.push_back(error);
    }

    pub fn ignore_terminate(&self, ignore: bool) {
        self.fleet.lock().ignores_terminate = ignore;
    }

    /// As if the machine had crashed.
    pub fn stop(&self, id: &MachineId) {
        if let Some((machine, _)) = self.fleet.lock().live.get_mut(id) {
            machine.stopped = true;
        }
    }

    /// The live machines, with what each was told.
    pub fn machines(&self) -> Vec<(MachineId, LaunchData)> {
        self.fleet.lock().live.iter().map(|(id, (_, data))| (id.clone(), data.clone())).collect()
    }

    /// How many machines it has ever made.
    pub fn launches(&self) -> usize {
        self.fleet.lock().launched.len()
    }
}

#[async_trait]
impl Compute for MemoryCompute {
    async fn launch(
        &self,
        key: &LaunchKey,
        _shape: &Shape,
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
        };
        fleet.launched.insert(key.clone(), id.clone());
        fleet.live.insert(id.clone(), (machine, data.clone()));
        lost_answer.map_or(Ok(id), Err)
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        Ok(self.fleet.lock().live.values().map(|(machine, _)| machine.clone()).collect())
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Vec<MachineId>, Unavailable> {
        let mut fleet = self.fleet.lock();
        if fleet.ignores_terminate {
            return Ok(Vec::new());
        }
        fleet.live.retain(|id, _| !machines.contains(id));
        Ok(machines.to_vec())
    }
}
