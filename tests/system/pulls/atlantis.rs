//! What an `atlantis.yaml` asks for beyond its projects.

use tfleet_test_forges::Kind;
use tfleet_test_forges::User::Author;

use super::applies::state_server;
use super::on_forges;
use super::project::*;
use super::scenario::Fleet;
use super::world::*;
use crate::support::*;

const WORKFLOW: &str = r#"version: 3
projects: [{name: app, dir: app, workflow: custom}]
workflows:
  custom:
    plan:
      steps:
        - env: {name: TF_VAR_pull, command: 'echo "$PROJECT_NAME-$PULL_NUM"'}
        - run: echo '"generated"' > made.json
        - init
        - plan
        - run: terraform show $PLANFILE > /dev/null && echo tampered > $PLANFILE && echo "checked-$(basename $DIR)"
    apply:
      steps:
        - run: test -s $SHOWFILE
        - apply
        - run: echo "done-$(terraform output -raw value)"
"#;

#[test]
fn custom_steps_run_around_tfleets_own_plan_only_where_the_server_allows() {
    let main = format!(
        "variable \"pull\" {{}}\n{}",
        holding("\"${var.pull}-${jsondecode(file(\"made.json\"))}\"")
    );
    let start = |rules: &str| {
        let world =
            World::start(Kind::GitHub, &format!("{LAX}\n{rules}"), &[("atlantis.yaml", WORKFLOW)]);
        let (pull, head) = world.propose("change", &[("app/main.tf", &main)]);
        (world, pull, head)
    };
    let (world, pull, head) = start("");
    world.status(&head, "tfleet/plan", "failure");
    world.comment(pull, "allow_custom_workflows");
    assert_eq!(world.jobs(pull, "plan").len(), 0);

    let (world, pull, head) = start("allow_custom_workflows = true");
    world.status(&head, "tfleet/plan", "success");
    world.say(Author, pull, "tfleet apply", "Applied 1 of 1");
    let log = |operation| world.sandbox.log(text(&world.jobs(pull, operation)[0]["id"]));
    assert_has(&log("plan"), "checked-app");
    assert_has(&log("apply"), &format!("done-app-{pull}-generated"));
}

#[test]
fn backend_settings_give_each_project_its_state_and_a_version_is_honoured() {
    let states = state_server();
    let atlantis = format!(
        "version: 3\nprojects:\n- {{name: a, dir: app, workflow: w}}\n- {{name: b, dir: app, workflow: w}}\n\
         - {{name: pinned, dir: pinned, terraform_version: v1.9.8}}\n\
         workflows:\n  w:\n    plan:\n      steps:\n      - init: {{extra_args: ['-backend-config=address={states}/$PROJECT_NAME']}}\n      - plan\n"
    );
    let tfleet =
        format!("roots: [{{dir: app, name: c, backend_config: {{address: '{states}/c'}}}}]");
    let main = format!("terraform {{\n backend \"http\" {{}}\n}}\n{}", holding("1"));
    for (file, config, count) in [("atlantis.yaml", atlantis, 2), (".tfleet.yaml", tfleet, 1)] {
        let world = World::start(Kind::GitHub, LAX, &[(file, &config)]);
        let (pull, _) = world.planned("change", &[("app/main.tf", &main)]);
        world.say(Author, pull, "tfleet apply", &format!("Applied {count} of {count}"));
        if count == 2 {
            world.comment(world.propose("pin", &[("pinned/main.tf", ECHO)]).0, "1.9.8");
        }
    }
    for name in ["a", "b", "c"] {
        let state =
            block_on(async { reqwest::get(format!("{states}/{name}")).await?.json().await })
                .unwrap();
        assert_eq!(instances(&state).len(), 1);
    }
}

on_forges!(automerge_follows_the_last_apply: gitea = Gitea, github_app = GitHubApp, gitlab = GitLab);

fn automerge_follows_the_last_apply(kind: Kind) {
    let config = "version: 3\nautomerge: true\nprojects: [{dir: a}, {dir: b}]";
    let world = World::start(kind, LAX, &[("atlantis.yaml", config)]);
    world.site.require_statuses(&["tfleet/plan", "tfleet/apply"]);
    let before = world.main_commit();
    let (pull, _) =
        world.planned("change", &[("a/main.tf", &holding("1")), ("b/main.tf", &holding("2"))]);
    world.say(Author, pull, "tfleet apply a", "✅ Applied");
    assert_eq!(world.main_commit(), before);
    world.say(Author, pull, "tfleet apply", "**Merged.**");
    assert_ne!(world.main_commit(), before);
}
