//! Workspaces that read each other, and the commands that span many.

mod previews;
mod rehearsals;
mod search;
mod triggers;

use std::ops::Deref;

use serde_json::Value;

use crate::support::*;

/// A server, and a repository whose roots are applied in workspaces named after their directories.
struct Estate {
    server: Server,
    sandbox: Sandbox,
}

impl Deref for Estate {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Estate {
    #[track_caller]
    fn start(engine: Engine, roots: &[(&str, &str)]) -> Self {
        let mut sandbox = Sandbox::new(engine);
        sandbox.commit("");
        let estate = Self { server: sandbox.serve(""), sandbox };
        for (dir, main) in roots {
            estate.write(&format!("{dir}/main.tf"), main);
            estate.apply(dir, "");
        }
        estate
    }

    #[track_caller]
    fn apply(&self, dir: &str, flags: &str) -> Value {
        self.json(format!("apply {dir} --workspace {dir} --auto-approve {flags}").trim_end())
    }

    /// The workspace and operation of each job that a trigger has started, oldest first.
    fn triggered(&self) -> Vec<String> {
        let jobs = self.json("job list");
        let own = items(&jobs).iter().rev().filter(|job| job["origin"] == "trigger");
        own.map(|job| format!("{} {}", text(&job["operation"]), text(&job["workspace"]))).collect()
    }

    /// Waits until the workspace's trigger has `part` in its status or reason, and returns it.
    #[track_caller]
    fn trigger(&self, workspace: &str, part: &str) -> Value {
        wait_for(part, || {
            let trigger = self.server.get(&format!("workspaces/{workspace}/trigger"));
            format!("{} {}", trigger["status"], trigger["reason"]).contains(part).then_some(trigger)
        })
    }

    fn approve(&self, workspace: &str) -> Ran {
        self.run(&format!(
            "apply --plan {}",
            text(&self.trigger(workspace, "awaiting_approval")["job"])
        ))
    }

    /// The graph's route first takes in the latest changes, so no trigger can be on its way after this.
    fn wait_for_no_triggers(&self) {
        wait_until("no trigger is open", || {
            items(&self.server.get("dependencies")["triggers"]).is_empty()
        });
    }

    fn zone(&self, workspace: &str) -> Value {
        self.json(&format!("output zone --workspace {workspace}"))
    }
}
