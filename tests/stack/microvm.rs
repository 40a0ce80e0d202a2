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
