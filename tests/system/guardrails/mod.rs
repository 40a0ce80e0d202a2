//! Approval rules, policies, workload identity and the rotation of keys.

mod approvals;
mod corpus;
mod doors;
mod identity;
mod keys;
mod policies;
mod vault;

use crate::pulls::project::Project;
use std::collections::BTreeMap;
use std::ops::Deref;

use serde_json::Value;

use crate::support::*;

/// Alice asks for changes. Bob and Dana may approve them, and Carol may not.
const SRE: &str = "groups.sre = ['alice', 'bob', 'dana']\n";
const RULE: &str = "[[approvals]]\nname = 'prod'\ngroup = 'sre'\nworkspaces = ['prod*']\n";

const LAX: &str = "require = []\non_push = 'ignore'";

/// A server, and a token for each member of its team.
struct Company {
    server: Server,
    sandbox: Sandbox,
    tokens: BTreeMap<&'static str, String>,
}

impl Deref for Company {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Company {
    fn start(config: &str) -> Self {
        Self::start_in(Sandbox::with_root(TERRAFORM, ECHO), config)
    }

    fn start_in(mut sandbox: Sandbox, config: &str) -> Self {
        let server = sandbox.serve(&format!("{SRE}{config}"));
        let roles =
            [("alice", "applier"), ("bob", "applier"), ("carol", "applier"), ("dana", "admin")];
        roles.iter().for_each(|(user, role)| {
            drop(sandbox.json(&format!("member set {user} --role {role}")))
        });
        let tokens = roles.map(|(user, role)| (user, sandbox.token_of(user, role))).into();
        Self { server, sandbox, tokens }
    }

    /// `before` goes ahead of the project's config. `accounts` ties its logins to members.
    fn with_project(
        sandbox: Sandbox,
        project: &Project,
        accounts: &str,
        before: &str,
        rules: &str,
    ) -> Self {
        let url = reqwest::Url::parse(&project.site.clone_url()).unwrap();
        let accounts = format!("forge_accounts.'{}' = {{ {accounts} }}", url.host_str().unwrap());
        let company =
            Self::start_in(sandbox, &format!("{accounts}\n{before}\n{}", project.config(rules)));
        company.write("../home/secrets/forge-infra", project.site.credential());
        project
            .site
            .add_webhook(&company.server.url, company.read("../home/secrets/webhook-infra").trim());
        company
    }

    /// `user` is a member's name, or else a token.
    fn start_as(&self, user: &str, line: &str) -> Running {
        let token = self.tokens.get(user).map_or(user, String::as_str);
        Running::start(self.command(&Vec::from_iter(line.split(' '))).env("TFLEET_TOKEN", token))
    }

    fn run_as(&self, user: &str, line: &str) -> Ran {
        self.start_as(user, line).finish()
    }

    /// The id of a plan that Alice has made.
    #[track_caller]
    fn planned(&self, arguments: &str) -> String {
        let plan = self.run_as("alice", &format!("plan {arguments} --json")).exits(0).json();
        text(&plan["id"]).to_owned()
    }

    /// Alice plans, Bob approves, and Alice applies.
    #[track_caller]
    fn apply_approved(&self, arguments: &str) -> Value {
        let plan = self.planned(arguments);
        self.run_as("bob", &format!("approve {plan}")).exits(0);
        self.run_as("alice", &format!("apply --plan {plan} --json")).exits(0).json()
    }

    /// Waits until a plan in the workspace lacks an approval or an override, and returns its id.
    fn unapproved_plan(&self, workspace: &str) -> String {
        wait_for(&format!("a plan in {workspace} lacks approval"), || {
            let jobs = self.server.get("jobs");
            let mut jobs = items(&jobs["items"]).iter().filter(|job| job["workspace"] == workspace);
            let plan = jobs.find(|job| job["review"]["blocker"]["code"] == "needs_approval")?;
            Some(text(&plan["id"]).to_owned())
        })
    }

    /// Each entry as `ACTOR ACTION DETAIL`, one to a line.
    fn audit(&self, workspace: &str) -> String {
        let line =
            |it: &Value| ["actor", "deed", "detail"].map(|field| text(&it[field])).join(" ") + "\n";
        items(&self.json(&format!("audit --workspace {workspace}"))).iter().map(line).collect()
    }
}
