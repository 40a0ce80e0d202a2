//! One pull request's whole life, on any forge and any deployment.

use serde_json::Value;
use tfleet_test_forges::User::{Author, Reviewer, Stranger};

use super::project::{Project, holding, row};
use crate::support::*;

pub(crate) const FILES: [(&str, &str); 3] = [
    ("modules/it/main.tf", "output \"value\" { value = \"none\" }"),
    (
        "envs/app/main.tf",
        "module \"it\" { source = \"../../modules/it\" }\noutput \"value\" { value = module.it.value }",
    ),
    ("envs/other/main.tf", "output \"value\" { value = \"other\" }"),
];

/// The deployment that serves a project.
pub(crate) trait Fleet {
    /// What a command prints with `--json`.
    fn tfleet(&self, line: &str) -> String;

    /// The status and the text at `url`, without a token.
    fn open(&self, url: &str) -> (u16, String);

    /// The jobs of one operation for a pull request, oldest first.
    fn jobs(&self, pull: u64, operation: &str) -> Vec<Value> {
        let jobs: Vec<Value> = serde_json::from_str(&self.tfleet("job list")).unwrap();
        let is_wanted = |job: &Value| {
            let topic = job["occasion"]["topic"].as_str().unwrap_or_default();
            topic.ends_with(&format!("#{pull}")) && job["operation"] == operation
        };
        jobs.into_iter().rev().filter(is_wanted).collect()
    }

    /// The output `value` in the state of the workspace that `job` ran in.
    fn value(&self, job: &Value) -> String {
        let state = self.tfleet(&format!("state pull --workspace {}", text(&job["workspace"])));
        text(&state.parse::<Value>().unwrap()["outputs"]["value"]["value"]).to_owned()
    }
}

pub(crate) fn from_opening_to_merge(project: &Project, fleet: &impl Fleet) {
    let site = &project.site;
    site.require_statuses(&["tfleet/plan", "tfleet/apply"]);
    let (pull, first) = project.planned("change", &[("modules/it/main.tf", &holding("\"one\""))]);
    let comment = project.comment(pull, "1 root: 1 to add");
    assert_has(row(&comment, "envs/app"), "Planned");
    assert_has(&comment, "= \"one\"");
    assert!(!comment.contains("envs/other"), "{comment}");
    project.status(&first, "tfleet/apply", "pending");
    let link = project.status(&first, "tfleet/plan: envs/app", "success").url.unwrap();
    assert_has(&comment, &link);
    let (status, plan) = fleet.open(&link);
    assert!(
        status == 200 && plan.contains("module.it.terraform_data.it will be created"),
        "{plan}"
    );
    assert_eq!(fleet.open(&format!("{link}0")).0, 401);

    // Approvals and plans each apply to one commit only.
    site.approve(Reviewer, pull);
    let second = project.push("change", &[("modules/it/main.tf", &holding("\"two\""))]);
    project.status(&second, "tfleet/plan", "success");
    assert!(!project.comment(pull, "= \"two\"").contains("\"one\""));
    let waiting: Vec<_> =
        fleet.jobs(pull, "plan").iter().map(|it| it["awaiting_approval"] == true).collect();
    assert_eq!(waiting, [false, true]);
    project.say(Author, pull, "tfleet apply", "needs the approval of someone else");

    site.approve(Reviewer, pull);
    project.say(Stranger, pull, "tfleet apply", "Commands need write permission");
    assert_eq!(fleet.jobs(pull, "apply").len(), 0);
    let comment = project.say(Author, pull, "tfleet apply", "Applied 1 of 1 root");
    assert_has(&comment, "holds 1 workspace");
    project.status(&second, "tfleet/apply", "success");
    project.status(&second, "tfleet/apply: envs/app", "success");
    let [apply] = &fleet.jobs(pull, "apply")[..] else { panic!("not one apply") };
    assert_eq!(apply["source"]["job"], fleet.jobs(pull, "plan")[1]["id"]);
    assert!(text(&apply["actor"]).ends_with(Author.login()));
    assert_eq!(fleet.value(apply), "two");

    site.merge(pull);
    assert!(!project.comment(pull, "**Merged.**").contains("holds"));
    let pushed = project.status(&project.main_commit(), "tfleet/plan", "success");
    assert_has(&pushed.description, "1 root: no changes");
}
