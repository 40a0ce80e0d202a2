//! The process provider, which isolates nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::process::Stdio;

use tfleet_config::Environment;
use tfleet_types::PoolName;
use tokio::process::Command;

use super::{AgentProgram, Launcher, MachineSpec, passed};
use crate::Home;

pub struct Processes {
    pub agent: AgentProgram,
    pub home: Home,
    /// Which of this process's environment variables each pool's agents get.
    pub pools: BTreeMap<PoolName, Environment>,
}

impl Launcher for Processes {
    fn command(&self, spec: &MachineSpec<'_>, log: File) -> io::Result<Command> {
        let environment = self.pools.get(&spec.shape.pool).cloned().unwrap_or_default();
        let mut command = Command::new(&self.agent.path);
        command.args(self.agent.args_for(spec.machine, spec.dir, &self.home));
        command.env_clear().envs(passed(&environment));
        command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }
}
