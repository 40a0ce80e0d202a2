//! Templates on AWS.

use crate::fleet::*;
use crate::support::*;

/// The reporter function alone finishes the import, prebuilds a workspace and plans its claim.
#[test]
fn prebuilt_workspace_is_made_claimed_and_deleted() {
    let fleet = Fleet::shared();
    std::fs::create_dir(fleet.path("root")).unwrap();
    fleet.write(
        "root/main.tf",
        format!(
            "{ECHO}variable key {{ sensitive = true }}\noutput tfleet_daily_cost {{ value = 2 }}"
        ),
    );
    fleet.write(
        "root/tfleet-template.yaml",
        "presets: [{name: quick, default: true, prebuilds: {instances: 1}}]",
    );
    fleet.json("template push box root --var key=top-secret");
    poll("a claim has been planned", || {
        let template = fleet.json("template show box");
        assert!(template["prebuild_error"].is_null(), "{template}");
        template["prebuilds"][0]["claim_replaces"].is_array().then_some(())
    });

    let claim = fleet.json("workspace create claimed --template box --param value=mine");
    assert_has(text(&claim["build"]["claimed"]), "prebuilt.box.");
    assert_eq!((changes(&claim), text(&claim["outputs"]["value"]["value"])), ([0, 1, 0], "mine"));
    fleet.json("template archive box");
    fleet.json("workspace delete claimed --yes");
    poll("nothing is spent", || {
        items(&fleet.json("workspace list --template box")).is_empty().then_some(())
    });
    assert_eq!(fleet.json("budget show")["spent"], 0);
}
