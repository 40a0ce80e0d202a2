//! Finds and kills all the processes of one runner, including those that left its process groups.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getsid};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::helper::HELPER_MARK;

/// Every process of a runner inherits this variable, whose value is the machine's id.
pub const MARK: &str = "TFLEET_MACHINE";

/// A snapshot of one runner's live processes, excluding the calling process.
#[derive(Debug)]
pub struct RunnerProcesses {
    machine: String,
    agent: Option<Pid>,
    members: Vec<Pid>,
    helpers: Vec<Pid>,
}

impl RunnerProcesses {
    /// Finds the runner's agent, the processes that have its [`MARK`] or share the agent's session,
    /// and all their descendants.
    pub fn of(machine: &str, agent: Option<u32>) -> Self {
        let mut system = System::new();
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let live = || {
            let processes = system.processes().values();
            processes.filter(|p| !matches!(p.status(), ProcessStatus::Zombie | ProcessStatus::Dead))
        };

        let mark = OsString::from(format!("{MARK}={machine}"));
        let mut found: BTreeSet<u32> =
            live().filter(|p| p.environ().contains(&mark)).map(|p| p.pid().as_u32()).collect();
        found.extend(agent.filter(|&agent| is_named_for(agent, machine)));
        let agent = agent.and_then(pid);
        let in_session = |id: u32| agent.is_some() && pid(id).and_then(session) == agent;
        // Process ids are reused, so the session is ours only while a marked process is in it.
        if agent == pid(std::process::id()) || found.iter().copied().any(in_session) {
            found.extend(live().map(|p| p.pid().as_u32()).filter(|&id| in_session(id)));
        }
        loop {
            let is_child = |p: &&sysinfo::Process| {
                !found.contains(&p.pid().as_u32())
                    && p.parent().is_some_and(|parent| found.contains(&parent.as_u32()))
            };
            let children: Vec<_> = live().filter(is_child).map(|p| p.pid().as_u32()).collect();
            if children.is_empty() {
                break;
            }
            found.extend(children);
        }
        found.remove(&std::process::id());
        let helper = OsString::from(format!("{HELPER_MARK}=1"));
        let helpers = live().filter(|p| p.environ().contains(&helper));
        Self {
            helpers: helpers.filter_map(|p| pid(p.pid().as_u32())).collect(),
            machine: machine.to_owned(),
            agent,
            members: found.into_iter().filter_map(pid).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn has_agent(&self) -> bool {
        self.agent.is_some_and(|agent| self.members.contains(&agent))
    }

    /// The commands that the agent started, each of which leads a process group in its session.
    fn commands(&self) -> impl Iterator<Item = Pid> {
        let leads = |id: &Pid| getpgid(Some(*id)).ok() == Some(*id) && session(*id) == self.agent;
        self.members.iter().copied().filter(|id| !self.helpers.contains(id)).filter(leads)
    }

    /// Whether the agent or one of its commands is still running, and so could still save a state.
    pub fn is_working(&self) -> bool {
        self.has_agent() || self.commands().next().is_some()
    }

    /// Asks the agent to stop or, if it has died, the engine that it left running. Call this only
    /// once: a second interrupt makes an engine exit without saving its state.
    pub fn ask_to_stop(&self) {
        match self.agent.filter(|_| self.has_agent()) {
            Some(agent) => send(agent, Signal::SIGTERM),
            None => self.commands().for_each(|command| send(command, Signal::SIGINT)),
        }
    }

    /// Kills every member, and any process that they start meanwhile. Blocks briefly, and returns
    /// false if some survive.
    pub fn kill(mut self) -> bool {
        for _ in 0..50 {
            if self.is_empty() {
                return true;
            }
            self.members.iter().for_each(|&member| send(member, Signal::SIGKILL));
            std::thread::sleep(Duration::from_millis(10));
            self = Self::of(&self.machine, self.agent.map(|agent| agent.as_raw().cast_unsigned()));
        }
        false
    }
}

/// Whether a signal such as SIGSTOP has suspended `process`.
pub fn is_suspended(process: u32) -> bool {
    let (mut system, id) = (System::new(), sysinfo::Pid::from_u32(process));
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, wanted);
    let status = system.process(id).map(sysinfo::Process::status);
    matches!(status, Some(ProcessStatus::Stop | ProcessStatus::Tracing))
}

/// Whether `process` has the machine's id as an argument. A non-dumpable agent's environment cannot
/// be read, but its arguments can. A zombie has no arguments.
fn is_named_for(process: u32, machine: &str) -> bool {
    let (mut system, id) = (System::new(), sysinfo::Pid::from_u32(process));
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, wanted);
    system.process(id).is_some_and(|process| process.cmd().iter().any(|word| word == machine))
}

/// Rejects zero, which `kill` would take to mean the caller's own process group.
pub(crate) fn pid(id: u32) -> Option<Pid> {
    i32::try_from(id).ok().filter(|&id| id > 0).map(Pid::from_raw)
}

fn session(of: Pid) -> Option<Pid> {
    getsid(Some(of)).ok()
}

fn send(to: Pid, signal: Signal) {
    // It fails only when the process has just ended or is not ours to signal.
    let _ = kill(to, signal);
}
