//! A pull request as an earlier release stored it. `fixtures/README.md` says what that holds.

use tfleet_test_forges::Kind;

use super::project::{Project, holding, row};
use super::world::{LAX, World};
use crate::support::*;

#[test]
fn pull_request_of_format_1_still_holds_what_it_applied() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("old.tfleet", include_bytes!("../../fixtures/format-1-features.tfleet"));
    sandbox.json("restore old.tfleet");
    let project = Project::start(Kind::GitHub, &[("a/main.tf", &holding("1"))]);
    // The pull request exists before the server starts, as it would after an upgrade.
    let (pull, _) = project.propose("change", &[("b/main.tf", &holding("2"))]);
    let config = project.config(LAX);
    let world = World::serve_in(sandbox, project, &config);

    let head = world.push("change", &[("b/main.tf", &holding("3"))]);
    world.status(&head, "tfleet/plan", "success");
    let comment = world.comment(pull, "holds 1 workspace");
    assert_has(row(&comment, "a"), "No changes");
}
