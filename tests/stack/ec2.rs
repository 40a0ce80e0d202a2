//! Runners on EC2.

use serde_json::{Value, json};
use tfleet_types::Digest;

use crate::fleet::*;
use crate::support::*;

const MEGABYTES_20: usize = 20 << 20;

fn fail_launches(fleet: &Fleet, code: &str, count: u32) {
    let fault = json!({"provider": "ec2", "code": code, "message": "in words", "count": count});
    fleet.shim("POST", "faults", &fault);
}

#[test]
fn webhook_apply_runs_on_demand_and_its_instance_is_terminated() {
    let machine = Fleet::shared().apply_by_webhook("on-ec2");
    assert_eq!((text(&machine["provider"]), text(&machine["market"])), ("ec2", "on-demand"));
}

#[test]
fn command_takes_a_20_mb_bundle_and_a_20_mb_state_from_a_spot_plan_to_an_apply() {
    let fleet = Fleet::shared();
    let kept = "resource \"terraform_data\" \"kept\" {\n input = \"a\"\n lifecycle { ignore_changes = all }\n}\n";
    fleet.write("main.tf", kept);
    fleet.json("apply --workspace big --auto-approve");
    let mut state = fleet.tfleet("state pull --workspace big").exits(0).json();
    state["serial"] = json!(100);
    state["resources"][0]["instances"][0]["attributes"]["input"]["value"] =
        json!("x".repeat(MEGABYTES_20));
    fleet.write("big.json", state.to_string());
    fleet.tfleet("state push big.json --workspace big").exits(0);
    std::fs::remove_file(fleet.path("big.json")).unwrap();

    // Random, so that the packed bundle is as large.
    let mut noise = vec![0; MEGABYTES_20];
    getrandom::fill(&mut noise).unwrap();
    fleet.write("noise.bin", &noise);
    let hashed = "resource \"terraform_data\" \"new\" { input = filesha256(\"noise.bin\") }\n\
        output \"hash\" { value = terraform_data.new.output }";
    fleet.write("main.tf", format!("{kept}{hashed}"));
    let plan = fleet.json("plan --workspace big");
    let applied = fleet.json(&format!("apply --plan {}", text(&plan["id"])));

    assert_eq!(applied["outputs"]["hash"]["value"], Digest::of(noise).as_str());
    let pulled = fleet.tfleet("state pull --workspace big").exits(0);
    assert!(pulled.stdout.len() > MEGABYTES_20);
    assert_eq!(column(&pulled.json()["resources"], "name"), ["kept", "new"]);
    assert_eq!(
        [&plan, &applied].map(|job| fleet.machine(job)["market"].clone()),
        ["spot", "on-demand"]
    );
}

#[test]
fn instance_that_dies_mid_apply_loses_the_job_and_keeps_its_checkpoint() {
    let fleet = Fleet::shared();
    fleet.write("main.tf", format!("{ECHO}{}", gate(&fleet, "depends_on = [terraform_data.echo]")));
    let job = fleet.json("apply --workspace crash --auto-approve --detach");
    let resources = || {
        let pulled = fleet.tfleet("state pull --workspace crash");
        (pulled.code == Some(0)).then(|| pulled.json()["resources"].to_string())
    };
    poll("there is a checkpoint", || resources().filter(|resources| resources.contains("echo")));
    let job = fleet.json(&format!("job show {}", text(&job["id"])));
    fleet.shim(
        "POST",
        &format!("machines/{}/crash", text(&fleet.machine(&job)["id"])),
        &Value::Null,
    );

    assert_eq!(fleet.ended(&job)["status"], "lost");
    assert_has(&resources().unwrap(), "echo");
    fleet.terminated_machine(&job);
}

#[test]
fn refused_launches_reach_the_job_in_words_and_a_lack_of_spot_falls_back() {
    let fleet = Fleet::alone();
    fleet.write("main.tf", ECHO);
    fail_launches(&fleet, "UnauthorizedOperation", 1);
    fleet
        .tfleet("apply --workspace refused --auto-approve")
        .fails("UnauthorizedOperation: in words");

    fail_launches(&fleet, "InsufficientInstanceCapacity", 1);
    let plan = fleet.json("plan --workspace refused");
    assert_eq!(fleet.machine(&plan)["market"], "on-demand");
}

#[test]
fn job_gets_the_instance_that_it_asks_for_within_the_modules_policy() {
    let fleet = Fleet::shared();
    fleet.write("main.tf", ECHO);
    let plan = "plan --workspace shaped --shape instance_type=m5.xlarge --shape";
    fleet.tfleet(&format!("{plan} disk_gib=101")).fails("`shapes.disk_gib.max` is 100");
    let machine = fleet.machine(&fleet.json(&format!("{plan} disk_gib=100")));
    let asked = |name: &str| {
        text(&machine["request"][format!("LaunchTemplateConfigs.1.Overrides.1.{name}")])
    };
    assert_eq!(
        [asked("InstanceType"), asked("BlockDeviceMapping.1.Ebs.VolumeSize")],
        ["m5.xlarge", "100"]
    );
}

#[test]
fn second_instance_takes_a_pinned_module_from_the_bucket() {
    let fleet = Fleet::shared();
    let commit = fleet.commit("pinned", ECHO);
    let source = format!("git::file://{}//pinned?ref={commit}", setting("TFLEET_REPOSITORY"));
    fleet.write("main.tf", format!("module \"it\" {{ source = {source:?} }}"));
    let downloads = [(); 2].map(|()| {
        let plan = fleet.json("plan --workspace cached");
        assert_eq!(changes(&plan), [1, 0, 0]);
        let log = fleet.job_log(&plan);
        log.contains("Downloading modules") || log.contains("Downloading git::")
    });
    assert_eq!(downloads, [true, false]);
}

#[test]
fn launch_token_from_the_user_data_is_refused_without_the_instances_document() {
    let fleet = Fleet::shared();
    fleet.write("main.tf", gate(&fleet, ""));
    let job = fleet.json("apply --workspace stolen --auto-approve --detach");
    poll("the apply is under way", || fleet.path("started").exists().then_some(()));
    let machine = fleet.machine(&fleet.json(&format!("job show {}", text(&job["id"]))));
    let header = &machine["request"]["header"];
    let mut curl = std::process::Command::new("curl");
    curl.args(["--silent", "--oauth2-bearer", text(&header["launch_token"])]);
    curl.arg(format!(
        "{}/api/v1/agent/program/{}",
        setting("TFLEET_URL"),
        text(&header["agent_sha256"])
    ));
    let answer = Running::start(&mut curl).finish().stdout;
    fleet.write("go", "");
    assert_has(&answer, "identity document is missing");
}

#[test]
fn end_to_end_check_passes_on_every_pool_that_is_not_reserved() {
    let report = Fleet::alone().json("doctor --end-to-end");
    let tried: Vec<_> =
        items(&report["pools"]).iter().filter(|it| it["skipped"].is_null()).collect();
    assert!(!tried.is_empty(), "{report}");
    for pool in tried {
        assert_eq!(column(&pool["steps"], "step"), ["apply", "cancel", "destroy"]);
    }
}
