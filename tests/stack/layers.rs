//! Previews, triggers, searches and rehearsals, with the reporter on Lambda.

use crate::fleet::*;
use crate::support::*;

#[test]
fn reader_is_previewed_triggered_found_and_rehearsed() {
    let fleet = Fleet::shared();
    let app = reading(&["net"]) + "variable \"kept\" {}";
    for (dir, main) in [("net", NETWORK), ("app", &app)] {
        std::fs::create_dir(fleet.path(dir)).unwrap();
        fleet.write(&format!("{dir}/main.tf"), main);
    }
    fleet.json("apply net --workspace layer-net --auto-approve");
    fleet.json("apply app --workspace layer-app --auto-approve --var kept=sealed");
    fleet.json("workspace set layer-app --on-trigger apply");
    let plan = fleet.json("plan net --workspace layer-net --var zone=new --downstream");
    assert_eq!(plan["downstream"]["previews"][0]["replacements"], 1, "{plan:#}");

    fleet.json(&format!("apply --plan {}", text(&plan["id"])));
    let is_applied = |job: &serde_json::Value| {
        job["origin"] == "trigger" && job["operation"] == "apply" && job["status"] == "succeeded"
    };
    poll("the reader is applied", || {
        Some(()).filter(|()| is_applied(&fleet.json("job list --workspace layer-app")[0]))
    });
    let state = fleet.tfleet("state pull --workspace layer-app").exits(0).json();
    assert_eq!(state["outputs"]["zone"]["value"], "new");
    let id = text(&state["resources"][1]["instances"][0]["attributes"]["id"]).to_owned();
    assert_eq!(column(&fleet.json(&format!("search {id}")), "workspace"), ["layer-app"]);
    assert_eq!(fleet.json("rehearse layer-app --upgrade")["same"], 1);
}
