//! Which workspace a pull request's root runs in.

use tfleet_test_forges::Kind;
use tfleet_test_forges::User::Author;

use super::project::{holding, row};
use super::scenario::Fleet;
use super::world::{LAX, World};
use crate::support::*;

impl World {
    /// Runs the `workspace bind` command that the comment gives.
    fn bind_as_told(&self, comment: &str) {
        let command = comment.split('`').find(|part| part.starts_with("tfleet workspace bind"));
        self.tfleet(
            &command.unwrap_or_else(|| panic!("no command in {comment}"))["tfleet ".len()..],
        );
    }
}

#[test]
fn moved_root_is_not_planned_until_an_admin_binds_its_workspace() {
    let world = World::start(Kind::GitHub, LAX, &[]);
    let (first, _) = world.planned("add", &[("db/main.tf", &holding("1"))]);
    assert_has(row(&world.comment(first, "1 to add"), "db"), "no state yet");
    let comment = world.say(Author, first, "tfleet apply", "Applied 1 of 1");
    let name = text(&world.jobs(first, "apply")[0]["workspace"]).to_owned();
    assert!(row(&comment, "db").ends_with(&format!("| `{name}` |")), "{comment}");
    assert_eq!(column(&world.sandbox.json("workspace list"), "name"), [&name]);
    for change in [format!("rename {name} db"), format!("unbind {name}")] {
        world.sandbox.run(&format!("workspace {change}")).fails("applied but not merged");
    }
    world.site.merge(first);
    world.comment(first, "**Merged.**");

    let (pull, head) =
        world.propose("move", &[("db/main.tf", ""), ("database/main.tf", &holding("1"))]);
    world.status(&head, "tfleet/plan", "failure");
    world.bind_as_told(&world.comment(pull, &format!("workspace `{name}` has those resources")));
    let comment = world.say(Author, pull, "tfleet plan", "No changes");
    assert_has(row(&comment, "database"), &format!("| `{name}` |"));
}

#[test]
fn name_in_the_repositorys_config_chooses_no_workspace_but_an_admin_can() {
    let config = "roots: [{dir: staging/net, name: staging-network}]";
    let files = [(".tfleet.yaml", config), ("staging/net/main.tf", &holding("1"))];
    let world = World::start(Kind::GitHub, LAX, &files);
    let sandbox = &world.sandbox;
    sandbox.write("old/main.tf", holding("1"));
    sandbox.by_hand("terraform", "old", &["apply", "-auto-approve"]);
    sandbox.json("state push old/terraform.tfstate --workspace staging-network");

    let (pull, head) = world.propose("change", &[("staging/net/main.tf", &holding("2"))]);
    world.status(&head, "tfleet/plan", "failure");
    assert_eq!(world.jobs(pull, "plan").len(), 0);
    world.bind_as_told(&world.comment(pull, "workspace `staging-network` has its resources"));
    world.say(Author, pull, "tfleet plan", "1 to change");
    let bind_other = "workspace bind other --repository infra --dir staging/net";
    sandbox.run(bind_other).fails("is bound to workspace `staging-network`");

    sandbox.json("workspace rename staging-network network");
    let comment = world.say(Author, pull, "tfleet apply", "Applied 1 of 1");
    assert_has(row(&comment, "staging-network"), "| `network` |");
    assert_eq!(sandbox.json("workspace outputs network")["value"]["value"], 2);

    world.say(Author, pull, "tfleet unlock", "freed 1 workspace");
    sandbox.json("workspace unbind network");
    world.say(Author, pull, "tfleet plan", "workspace `network` has its resources");
    assert_has(
        &sandbox.run("audit").exits(0).stdout,
        "bound it to staging/net in repository infra",
    );
}
