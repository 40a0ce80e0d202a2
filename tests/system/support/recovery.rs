//! A stand-in for real infrastructure, and a careful user's recovery from an interrupted apply.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use super::{Sandbox, Server, items, text, wait_until};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Victim {
    Engine,
    Agent,
    Server,
    All,
}

/// The address of each instance in a state, with whether it is tainted.
pub(crate) fn instances(state: &Value) -> Vec<(String, bool)> {
    let of = |resource: &Value| {
        let address = |instance: &Value| {
            let index = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
            (
                format!("terraform_data.{}{index}", text(&resource["name"])),
                instance["status"] == "tainted",
            )
        };
        items(&resource["instances"]).iter().map(address).collect::<Vec<_>>()
    };
    state["resources"].as_array().into_iter().flatten().flat_map(of).collect()
}

impl Sandbox {
    /// A shell command that records `terraform_data.NAME` as existing, independently of any state.
    pub(crate) fn making(&self, name: &str) -> String {
        format!("echo 'terraform_data.{name}' >> {}", self.path("../made").display())
    }

    /// Every resource that was ever created, including repeats.
    pub(crate) fn made(&self) -> Vec<String> {
        self.read("../made").lines().map(str::to_owned).collect()
    }

    /// Queues an apply of the repository `root` in the workspace `w`.
    pub(crate) fn queue_apply(&self) -> Value {
        self.json(&format!(
            "apply --git {} --workspace w --auto-approve --detach",
            self.path("root").display()
        ))
    }

    pub(crate) fn ended(&self, job: &Value) -> Value {
        self.run(&format!("job wait {} --json", text(&job["id"]))).json()
    }

    /// Kills the victim's processes, and restarts the server if it was among them.
    pub(crate) fn strike(&mut self, victim: Victim, server: Server) -> Server {
        let is_engine = |line: &str| {
            ["/bin/terraform ", "/bin/tofu ", "/bin/git "].iter().any(|name| line.contains(name))
        };
        self.kill_at_once(|line| match victim {
            Victim::Engine => is_engine(line),
            Victim::Agent => line.contains("tfleet agent"),
            Victim::Server => line.contains("tfleet serve"),
            Victim::All => true,
        });
        if matches!(victim, Victim::Engine | Victim::Agent) {
            return server;
        }
        let address = server.address();
        server.end(Signal::SIGKILL);
        self.serve_on(&address)
    }

    /// Kills the selected processes as a power cut would: none of them sees another die.
    pub(crate) fn kill_at_once(&self, is_victim: impl Fn(&str) -> bool) {
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            for (pid, _) in self.processes().into_iter().filter(|(_, line)| is_victim(line)) {
                let _ = kill(pid, signal);
            }
        }
    }

    /// Checks that every created resource is in `state`, about to be imported, or named by
    /// `recover`. Writes import blocks for the last group into `root`, and resumes the workspace.
    /// Returns the tainted resources, which the engine will rightly create again.
    #[track_caller]
    pub(crate) fn recover(&self, workspace: &str, root: &str, state: &Value) -> Vec<String> {
        let recover = format!("workspace recover {workspace}");
        wait_until("the machine is confirmed dead", || {
            self.json(&recover)["may_be_running"] == false
        });
        let (report, stored) = (self.json(&recover), instances(state));
        let files = std::fs::read_dir(self.path(root)).unwrap().flatten();
        let imports: String = files.flat_map(|file| std::fs::read_to_string(file.path())).collect();
        let is_known = |made: &String| {
            stored.iter().any(|(stored, _)| stored == made)
                || imports.contains(&format!("\n  to = {made}\n"))
        };
        let mut by_hand = String::new();
        for address in self.made().iter().filter(|made| !is_known(made)) {
            let named =
                items(&report["missing"]).iter().find(|missing| missing["address"] == *address);
            if named.unwrap_or_else(|| panic!("{address} is lost: {report:#}"))["id"].is_null() {
                by_hand += &format!("import {{\n  to = {address}\n  id = \"looked-up\"\n}}\n");
            }
        }
        if !report["job"].is_null() {
            let name = format!("{root}/{}", text(&report["job"]["id"]));
            self.write(&format!("{name}-by-hand.tf"), by_hand);
            self.json(&format!("{recover} --imports {name}.tf --resume"));
        }
        stored
            .into_iter()
            .filter(|(_, is_tainted)| *is_tainted)
            .map(|(address, _)| address)
            .collect()
    }

    /// The managed state of `workspace`; null if it has none.
    pub(crate) fn state_of(&self, workspace: &str) -> Value {
        self.run(&format!("state pull --workspace {workspace}")).stdout.parse().unwrap_or_default()
    }

    /// The resources that were created too often. Each entry in `tainted` allows one more creation.
    pub(crate) fn made_twice(&self, tainted: &[String]) -> BTreeSet<String> {
        let made = self.made();
        let count =
            |list: &[String], address| list.iter().filter(|other| *other == address).count();
        made.iter()
            .filter(|address| count(&made, *address) > 1 + count(tainted, *address))
            .cloned()
            .collect()
    }
}
