//! Runners in MicroVMs.

use serde_json::{Value, json};

use crate::fleet::*;
use crate::support::*;

#[test]
fn webhook_apply_runs_on_its_bound_pool_and_the_control_plane_ends_the_microvm() {
    let machine = Fleet::shared().apply_by_webhook("micro/app");
    assert_eq!(
        (text(&machine["provider"]), text(&machine["terminated_by"])),
        ("microvm", "control-plane")
    );
}

#[test]
fn job_says_which_quota_it_waits_for_and_runs_once_there_is_room() {
    let fleet = Fleet::alone();
    let code = "ServiceQuotaExceededException";
    let fault = json!({"provider": "microvm", "code": code, "message": "memory", "count": 1000});
    fleet.shim("POST", "faults", &fault);
    fleet.write("main.tf", ECHO);
    let job = fleet.json("plan --workspace quota --tag provider=microvm --detach");
    poll("the job names the quota", || {
        let shown = fleet.json(&format!("job show {}", text(&job["id"])));
        shown["waiting_for"].as_str()?.contains(&format!("{code}: memory")).then_some(())
    });
    fleet.shim("DELETE", "faults", &Value::Null);
    assert_eq!(fleet.succeeded(&job)["attempts"], 1);
}

#[test]
fn microvm_whose_agent_dies_ends_itself() {
    let fleet = Fleet::shared();
    let find_agent = "a=$$; until grep -qa -e '--shiel[d]' /proc/$a/cmdline; do a=$(cut -d' ' -f4 /proc/$a/stat); done";
    fleet.write("main.tf", provisioned("fatal", &format!("{find_agent}; kill -9 $a"), ""));
    let job = fleet.json("apply --workspace dead --tag provider=microvm --auto-approve --detach");
    let shown = poll("the job has a runner", || {
        Some(fleet.json(&format!("job show {}", text(&job["id"]))))
            .filter(|it| it["runner"].is_string())
    });
    let ended_by = poll("the machine has ended", || {
        fleet.machine(&shown)["terminated_by"].as_str().map(str::to_owned)
    });
    assert_eq!(ended_by, "itself");
}
