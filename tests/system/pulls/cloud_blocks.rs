//! Pull requests of roots with a `cloud` block.

use tfleet_test_forges::Kind;
use tfleet_test_forges::User::Author;

use super::project::*;
use super::scenario::Fleet;
use super::world::*;
use crate::support::*;

const HOST: &str = "tfe.example.test";

fn root(workspace: &str, value: &str) -> String {
    Block::Cloud.text(HOST, &format!("name = \"{workspace}\"")) + &holding(value)
}

/// The roots `app` and `db`, whose workspaces of those names have had only remote runs.
fn moved_in() -> World {
    let project = Project::start(
        Kind::GitHub,
        &[("app/main.tf", &root("app", "1")), ("db/main.tf", &root("db", "1"))],
    );
    let config = format!("cloud.replaces = ['{HOST}']\n{}", project.config(LAX));
    let world = World::serve(project, &config);
    let sandbox = &world.sandbox;
    sandbox.configure_engines(&world.server.url, &world.server.token);
    for name in ["app", "db"] {
        sandbox.write(&format!("{name}/main.tf"), root(name, "1"));
        for line in ["init", "apply -auto-approve"] {
            Running::start(&mut sandbox.engine(TERRAFORM, name, line)).finish().exits(0);
        }
    }
    world
}

#[test]
fn pull_request_runs_in_the_workspace_of_the_block_and_holds_it_against_engines() {
    let world = moved_in();
    let (pull, _) = world.planned("change", &[("app/main.tf", &root("app", "\"two\""))]);
    assert_has(row(&world.comment(pull, "1 root: 1 to change"), "app"), "| `app` |");
    world.say(Author, pull, "tfleet apply", "Applied 1 of 1");
    let apply = &world.jobs(pull, "apply")[0];
    assert_eq!((text(&apply["workspace"]), &*world.value(apply)), ("app", "two"));
    let sandbox = &world.sandbox;
    assert_eq!(column(&sandbox.json("workspace list"), "name"), ["app", "db"]);

    sandbox.write("app/main.tf", root("app", "3"));
    let engine = |line| Running::start(&mut sandbox.engine(TERRAFORM, "app", line)).finish();

    engine("apply -auto-approve").exits(1);
    engine("state rm terraform_data.it").exits(1);
    assert_eq!(world.value(apply), "two");
}

#[test]
fn edited_block_reaches_no_other_roots_workspace() {
    let world = moved_in();
    let refused = |branch, dir: &str, cause| {
        let (pull, head) = world.propose(branch, &[(&format!("{dir}/main.tf"), &root("db", "2"))]);
        world.status(&head, "tfleet/plan", "failure");
        world.comment(pull, cause);
    };
    refused("edit", "app", "which is not that root's");
    refused("copy", "new", "which is not that root's");
    for dir in ["app", "db"] {
        world.planned(dir, &[(&format!("{dir}/main.tf"), &root(dir, "2"))]);
    }
    refused("edit-again", "app", "names workspace `db`");
    refused("copy-again", "new", "which is not that root's");
    assert_eq!(items(&world.sandbox.json("job list --workspace db")).len(), 2);
}
