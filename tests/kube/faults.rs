//! What goes wrong, and how the resource then reads.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::site::*;
use crate::support::*;

#[test]
fn controller_killed_mid_apply_and_two_in_its_place_make_one_job_for_each_generation() {
    let site = Site::new();
    let killed = site.start_controller();
    let root = ECHO.to_owned() + &provisioned("slow", &site.sandbox.gate(), "");
    site.apply(&workspace("w", &root, json!({})));
    site.sandbox.wait_at_gate();
    killed.signal(Signal::SIGKILL);
    killed.finish();

    let mut replicas = [(); 2].map(|()| site.start_controller());
    replicas.iter_mut().for_each(|replica| drop(replica.wait_to_see("started")));
    site.sandbox.open_gate();
    site.ready("workspace/w");
    assert_eq!(site.operations("w"), ["apply"]);
    for (generation, value) in (2..).zip(["b", "c", "d"]) {
        let variables = json!([{"name": "value", "value": value}]);
        site.apply(&workspace("w", &root, json!({"variables": variables})));
        assert_eq!(seen(&site.ready("workspace/w"))["outputs"]["value"], value);
        assert_eq!(site.operations("w").len(), generation);
    }
    for replica in replicas {
        replica.signal(Signal::SIGTERM);
        let log = replica.finish().exits(0).stderr;
        assert!(!log.contains("forbidden"), "{log}");
    }
}

#[test]
fn each_fault_has_a_condition_that_names_it_and_clears_when_it_is_mended() {
    let site = Site::cluster_wide();
    let _controller = site.start_controller();
    let from = |name: &str| {
        let from = json!({"secretKeyRef": {"name": name, "key": "value"}});
        json!({"variables": [{"name": "value", "valueFrom": from}]})
    };
    site.apply(&workspace("w", ECHO, from("values")));
    site.failing("workspace/w", "there is no ProviderConfig `default` in namespace `tfleet`");
    site.apply(&site.provider_config());
    site.failing("workspace/w", "there is no Secret `tfleet`");
    site.set_secret("tfleet", "token", "not-a-token");
    site.failing("workspace/w", "check the Secret that the ProviderConfig names");
    site.failing("providerconfig/default", "check the Secret");
    // As a file saved on Windows gives it.
    site.set_secret("tfleet", "token", &format!("\u{feff}{}\r\n", site.server.token));
    assert_eq!(seen(&site.ready("providerconfig/default"))["role"], "admin");

    site.cluster
        .kubectl("create secret generic values --from-literal=value=theirs -n default")
        .exits(0);
    site.failing(
        "workspace/w",
        "variable `value`: there is no Secret `values` in namespace `tfleet`",
    );
    site.apply(&workspace("w", ECHO, from("../../default/secrets/values")));
    site.failing("workspace/w", "only those in the resource's own namespace");
    assert_eq!(site.sandbox.json("job list"), json!([]));

    site.set_secret("values", "value", "ours");
    site.apply(&workspace("w", "variable value {}\noutput a { value = var.nope }", from("values")));
    let failed = site.failing("workspace/w", "Reference to undeclared input variable");
    assert_has(text(&condition(&failed, "Synced")["message"]), "main.tf");
    assert!(seen(&failed)["retryAt"].is_string(), "{failed:#}");
    site.event("ReconcileError");

    site.set_secret("w", "precious", "data");
    site.apply(&workspace("w", ECHO, from("values")));
    site.failing("workspace/w", "Secret `w` already exists, and this resource does not own it");
    assert_eq!(site.secret("w", "precious"), "data");
    site.kubectl("delete secret w").exits(0);
    site.ready("workspace/w");
    assert_eq!(site.secret("w", "value"), "ours");

    let both = json!({"source": {"inline": {}, "git": {"url": "/r"}}});
    let refused = site.try_apply(&resource("Workspace", "x", json!({"forProvider": both})));
    refused.fails("give exactly one of git, inline and template");
}

#[test]
fn another_teams_token_makes_nothing_again_and_no_resource_stops_the_others() {
    let site = Site::new();
    let deep = (0..125).fold(json!(1), |inner, _| json!([inner]));
    site.apply(&workspace("deep", ECHO, json!({"variables": [{"name": "value", "value": deep}]})));
    let source = json!({"template": {"name": "t", "version": 5_000_000_000_u64}});
    site.try_apply(&resource("Workspace", "far", json!({"forProvider": {"source": source}})))
        .fails("less than or equal");
    let _controller = site.start_controller();
    site.apply(&workspace("w", ECHO, json!({})));
    site.ready("workspace/w");

    site.sandbox.json("team create other");
    let token = site.sandbox.json("token create olga --team other --role admin");
    site.set_secret("tfleet", "token", text(&token["token"]));
    site.patch("workspace/w", json!({"spec": {"forProvider": {"revision": "2"}}}));
    site.failing("workspace/w", "have no record of workspace `w`");
    site.connect();
    site.ready("workspace/w");
    assert_eq!(site.operations("w"), ["apply", "apply"]);
}
