//! Scheduled drift checks on AWS.

use crate::fleet::*;
use crate::support::*;

/// The test does not query the workspace meanwhile, so the reporter function does all the work.
#[test]
fn reporter_checks_a_workspace_with_its_variables_and_corrects_it() {
    let fleet = Fleet::shared();
    let outside = fleet.path("outside");
    std::fs::create_dir(fleet.path("root")).unwrap();
    fleet.write("outside", "one");
    let root = format!(
        "variable a {{}}\nresource terraform_data it {{ input = [var.a, file({outside:?})] }}"
    );
    fleet.write("root/main.tf", root);
    fleet.json("workspace drift drifting --every 30d");
    fleet.json("apply root --workspace drifting --auto-approve --var a=given");
    fleet.write("outside", "two");

    fleet.json("workspace drift drifting --every 1s --correct");
    let reporter = fleet.outputs()["functions"]["value"]["reporter"].take();
    let correction = poll("a correction is queued", || {
        fleet.invoke(text(&reporter));
        let jobs = fleet.json("job list --workspace drifting");
        items(&jobs)
            .iter()
            .find(|job| job["origin"] == "drift" && job["operation"] == "apply")
            .cloned()
    });
    fleet.json("workspace drift drifting --off");
    assert_eq!(changes(&fleet.succeeded(&correction)), [0, 1, 0]);
}
