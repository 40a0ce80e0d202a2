//! The dependency graph, and the plans that follow a change of outputs.

use serde_json::json;

use super::Estate;
use crate::pulls::applies::state_server;
use crate::support::*;

on_both_engines!(changed_output_plans_its_reader_with_the_variables_of_its_last_apply);

fn changed_output_plans_its_reader_with_the_variables_of_its_last_apply(engine: Engine) {
    let estate = Estate::start(engine, &[("net", NETWORK)]);
    let secret =
        "variable \"key\" { default = \"default\" }\noutput \"length\" { value = length(var.key) }";
    estate.write("app/main.tf", reading(&["net"]) + secret);
    estate.apply("app", "--var key=open-sesame");
    let edge = json!({"reader": "app", "source": "net", "outputs": ["zone"], "manual": false});
    assert_eq!(estate.json("workspace dependencies")["edges"], json!([edge]));
    let chart = estate.run("workspace dependencies net --mermaid").exits(0).stdout;
    assert_eq!(chart, "flowchart LR\n  w0[\"app\"]\n  w1[\"net\"]\n  w1 -->|\"zone\"| w0\n");
    let kept: Vec<_> = walkdir::WalkDir::new(estate.path("../home/blobs/inputs"))
        .into_iter()
        .flatten()
        .filter(|it| it.path().is_file())
        .collect();
    let stored = zstd::decode_all(std::fs::File::open(kept[0].path()).unwrap()).unwrap();
    assert!(kept.len() == 1 && !String::from_utf8_lossy(&stored).contains("open-sesame"));

    estate.apply("net", "--var other=new");
    estate.wait_for_no_triggers();
    assert_eq!(estate.triggered(), [""; 0]);

    let apply = estate.apply("net", "--var zone=first");
    let first = estate.trigger("app", "awaiting_approval");
    let cause = format!("`net` changed its outputs `other`, `zone` in {}", text(&apply["id"]));
    assert_eq!(text(&first["cause"]), cause.replace("outputs `other`,", "output"));
    estate
        .run(&format!("job show {}", text(&first["job"])))
        .exits(0)
        .says("changed its output `zone`");

    estate.apply("net", "--var zone=second");
    wait_until("the plan is replaced", || estate.triggered().len() == 2);
    estate.run(&format!("apply --plan {}", text(&first["job"]))).fails("stale");
    estate.approve("app").exits(0);
    estate.wait_for_no_triggers();
    assert_eq!(
        (estate.zone("app"), estate.json("output length --workspace app")),
        (json!("second"), json!(11))
    );
    assert_eq!(estate.triggered(), ["plan app"; 2]);
}

#[test]
fn trigger_stays_open_while_its_approved_apply_waits_for_a_runner() {
    let estate = Estate::start(TERRAFORM, &[("net", NETWORK), ("app", &reading(&["net"]))]);
    estate.apply("net", "--var zone=new");
    let plan = estate.trigger("app", "awaiting_approval");
    estate.json("pool pause default");
    let apply = estate.start(&format!("apply --plan {}", text(&plan["job"])));
    assert_ne!(estate.trigger("app", "running")["job"], plan["job"]);
    estate.json("pool resume default");
    apply.finish().exits(0);
    estate.wait_for_no_triggers();
    assert_eq!(estate.zone("app"), "new");
}

fn diamond(left: &str) -> Estate {
    let (side, bottom) = (reading(&["net"]), reading(&["left", "right"]));
    Estate::start(
        TERRAFORM,
        &[("net", NETWORK), ("left", &(side.clone() + left)), ("right", &side), ("app", &bottom)],
    )
}

#[test]
fn diamond_waits_for_both_sides_and_is_planned_once() {
    let estate = diamond("");
    for name in ["left", "app"] {
        estate.json(&format!("workspace set {name} --on-trigger apply"));
    }
    estate.apply("net", "--var zone=new");
    estate.trigger("app", "`right` has a plan that awaits approval");
    estate.approve("right").exits(0);
    estate.wait_for_no_triggers();
    assert_eq!(estate.zone("app"), "new+new");
    let triggered = estate.triggered();
    assert_eq!(
        (triggered.len(), &triggered[3..]),
        (5, &["plan app", "apply app"].map(String::from)[..])
    );

    // Discarding a plan lets go of what waits for it.
    estate.apply("net", "--var zone=newer");
    estate.trigger("app", "awaits approval");
    estate.json(&format!(
        "job cancel {}",
        text(&estate.trigger("right", "awaiting_approval")["job"])
    ));
    estate.wait_for_no_triggers();
    assert_eq!(estate.zone("app"), "newer+new");
}

#[test]
fn failure_stops_what_is_below_it_until_it_is_mended() {
    let estate = diamond(&provisioned(
        "check",
        "test ${local.zone} != bad",
        "triggers_replace = local.zone",
    ));
    estate.apply("net", "--var zone=bad");
    estate.approve("right").exits(0);
    estate.approve("left").exits(1);
    estate.trigger("app", "`left` has");
    estate.run("workspace dependencies").exits(0).says("left failed");
    assert!(!estate.triggered().contains(&"plan app".into()));

    estate.write("left/main.tf", reading(&["net"]));
    estate.apply("left", "");
    estate.approve("app").exits(0);
    assert_eq!(estate.zone("app"), "bad+bad");
}

#[test]
fn missing_variables_and_cycles_are_reported_and_nothing_is_planned() {
    let estate = Estate::start(
        TERRAFORM,
        &[("net", NETWORK), ("app", &(reading(&["net"]) + "variable \"a\" { default = 1 }"))],
    );
    estate.apply("app", "--var a=2");
    std::fs::remove_dir_all(estate.path("../home/blobs/inputs")).unwrap();
    estate.apply("net", "--var zone=new");
    estate.trigger("app", "the variables of its last apply");
    estate.run("workspace show app").exits(0).says("not planned");

    estate.run("workspace dependencies net --add app").fails("cycle");
    estate.write(
        "net/cycle.tf",
        local_state("app")
            + "output \"back\" { value = data.terraform_remote_state.app.outputs.zone }",
    );
    estate.apply("net", "--var zone=newer");
    estate.trigger("app", "`app`, `net` read each other in a cycle");
    assert_eq!(estate.json("workspace dependencies")["cycles"], json!([["app", "net"]]));
    assert_eq!(estate.triggered(), [""; 0]);
}

#[test]
fn own_backends_pushed_states_and_manual_edges_trigger_too() {
    let address = format!("address = \"{}/net\"", state_server());
    let net = format!("terraform {{\n backend \"http\" {{ {address} }}\n}}\n{NETWORK}");
    let read = format!(
        "data \"terraform_remote_state\" \"net\" {{\n backend = \"http\"\n config = {{ {address} }}\n}}\n"
    );
    let estate = Estate::start(
        TERRAFORM,
        &[("net", &net), ("app", &(read + &passing_on(&["net"]))), ("docs", ECHO)],
    );
    estate.json("workspace dependencies docs --add app --output zone");
    estate.apply("net", "--var zone=new");
    estate.approve("app").exits(0);
    estate.wait_for_no_triggers();
    assert_eq!(estate.triggered(), ["plan app", "plan docs"]);

    let mut state = estate.state_of("app");
    (state["serial"], state["outputs"]["zone"]["value"]) = (100.into(), "pushed".into());
    estate.write("pushed.json", state.to_string());
    estate.json("state push pushed.json --workspace app");
    estate.wait_for_no_triggers();
    assert_eq!(estate.triggered().len(), 3);
    assert_eq!(items(&estate.json("workspace dependencies docs --remove app")["edges"]).len(), 0);
}

#[test]
fn another_team_reads_and_is_triggered_only_by_a_grant() {
    let estate = Estate::start(TERRAFORM, &[("net", NETWORK)]);
    estate.json("team create web");
    let token = text(&estate.json("token create ann --role admin --team web")["token"]).to_owned();
    let as_web = |line: &str| {
        Running::start(estate.command(&Vec::from_iter(line.split(' '))).env("TFLEET_TOKEN", &token))
            .finish()
    };
    let apply = "apply app --workspace app --auto-approve";
    for name in ["missing", "net"] {
        estate.write("app/main.tf", cloud_state("default", name) + &passing_on(&[name]));
        as_web(apply)
            .exits(1)
            .says(&format!("team `default` has granted no outputs of a workspace `{name}`"));
    }
    as_web("workspace dependencies app --add default/net").fails("grants its outputs");

    estate.json("workspace set net --share-outputs-with web/app");
    as_web(apply).exits(0);
    as_web("workspace dependencies").exits(0).says("app default/net zone");
    assert_eq!(column(&estate.json("workspace dependencies")["edges"], "reader"), ["web/app"]);
    let preview = || {
        estate.json("plan net --workspace net --var zone=new --downstream")["downstream"]["previews"][0].take()
    };
    assert_eq!(preview()["status"], "skipped");
    as_web("workspace set app --allow-previews true").exits(0);
    let preview = preview();
    assert_eq!((&preview["replacements"], &preview["resources"]), (&json!(1), &json!([])));

    estate.apply("net", "--var zone=new");
    wait_until("the reader is planned", || {
        as_web("workspace show app").stdout.contains("awaiting approval")
    });
    estate.json("workspace set net --unshare-outputs-with web/app");
    as_web("workspace dependencies").exits(0).says("No workspace reads another");
}

#[test]
fn terragrunt_dependency_is_previewed_and_triggered() {
    let (estate, states) = (Estate::start(TERRAFORM, &[]), state_server());
    estate.install("terragrunt", &tool("terragrunt/bin/terragrunt"));
    let app = "variable \"zone\" {}\noutput \"zone\" { value = var.zone }\nresource \"terraform_data\" \"db\" { triggers_replace = var.zone }";
    let dependency = "dependency \"net\" { config_path = \"../net\" }\ninputs = { zone = dependency.net.outputs.zone }";
    for (dir, main, more) in [("net", NETWORK, ""), ("app", app, dependency)] {
        estate.write(
            &format!("{dir}/main.tf"),
            format!(
                "terraform {{\n backend \"http\" {{ address = \"{states}/{dir}\" }}\n}}\n{main}"
            ),
        );
        estate.write(&format!("{dir}/terragrunt.hcl"), more);
        estate.apply(dir, "");
    }
    estate
        .run("plan net --workspace net --var zone=new --downstream")
        .exits(0)
        .says("replace terraform_data.db");
    estate.apply("net", "--var zone=new");
    estate.approve("app").exits(0);
    assert_eq!(estate.zone("app"), "new");
}

#[test]
fn plan_that_an_unused_output_makes_stale_is_made_again() {
    let estate = Estate::start(TERRAFORM, &[("net", NETWORK), ("app", &reading(&["net"]))]);
    estate.apply("net", "--var zone=new");
    estate.trigger("app", "awaiting_approval");
    estate.apply("net", "--var zone=new --var other=new");
    wait_until("the plan is replaced", || estate.triggered().len() == 2);
    estate.approve("app").exits(0);
    estate.wait_for_no_triggers();
    assert_eq!((estate.zone("app"), estate.triggered().len()), (json!("new"), 2));
}
