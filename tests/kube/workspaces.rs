//! A Workspace's life.

use serde_json::json;

use crate::site::*;
use crate::support::*;

#[test]
fn workspace_is_applied_edited_checked_for_drift_and_destroyed() {
    let site = Site::new();
    let _controller = site.start_controller();
    let set = |value: &str| {
        let variables = json!([{"name": "value", "value": value}]);
        let root = site.sandbox.root_with_file("made")
            + "output secret {\n value = \"hidden-${var.value}\"\n sensitive = true\n}";
        site.apply(&workspace("w", &root, json!({"variables": variables})));
        site.ready("workspace/w")
    };
    let made = set("one");
    assert_eq!(site.sandbox.read("made"), "one");
    assert_eq!([site.secret("w", "value"), site.secret("w", "secret")], ["one", "hidden-one"]);
    assert_eq!(seen(&made)["outputs"], json!({"value": "one"}));
    assert_eq!(made["status"]["observedGeneration"], 1);
    assert_eq!(made["metadata"]["annotations"]["crossplane.io/external-name"], "w");
    let table = site.kubectl("get workspaces").exits(0).stdout;
    let cells: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(4).collect();
    assert_eq!(cells, ["w", "True", "True", "Applied"], "{table}");

    set("two");
    assert_eq!([site.sandbox.read("made"), site.secret("w", "value")], ["two", "two"]);
    site.kubectl("label workspace/w tier=gold").exits(0);
    site.kubectl("delete secret w").exits(0);
    site.wait("secret/w", |secret| secret["type"] == "connection.crossplane.io/v1alpha1");
    assert_eq!(site.operations("w"), ["apply", "apply"]);

    std::fs::remove_file(site.sandbox.path("made")).unwrap();
    let drift =
        |drift| site.patch("workspace/w", json!({"spec": {"forProvider": {"drift": drift}}}));
    drift(json!({"every": "5s"}));
    let drifted = site.wait("workspace/w", |it| seen(it)["drift"]["status"] == "Drifted");
    assert_eq!(seen(&drifted)["drift"]["resources"], json!(["create local_file.it"]));
    assert_has(&site.event("Drifted"), "local_file.it");
    assert_eq!(site.sandbox.read("made"), "");
    drift(json!({"correct": true}));
    site.wait("workspace/w", |it| {
        ["Corrected", "InSync"].contains(&text(&seen(it)["drift"]["status"]))
    });
    assert_eq!(site.sandbox.read("made"), "two");

    site.delete("workspace/w");
    assert!(!site.sandbox.path("made").exists());
    let changes: Vec<_> = site.operations("w").into_iter().filter(|it| it != "plan").collect();
    assert_eq!(changes, ["apply", "apply", "apply", "destroy"]);
    site.wait("secret/w", serde_json::Value::is_null);
}

#[test]
fn approval_rule_holds_for_the_controller_too() {
    let mut site = Site::new();
    let config = site.sandbox.pool(Isolation::Process, "") + "[[approvals]]\nname = 'all'";
    site.sandbox.reload(&mut site.server, &config, "reloaded");
    let [own, bob] = ["controller", "bob"].map(|user| {
        site.sandbox.json(&format!("token create {user} --role applier"))["token"].take()
    });
    site.set_secret("tfleet", "token", text(&own));
    let _controller = site.start_controller();
    site.apply(&workspace("w", &site.sandbox.root_with_file("made"), json!({})));
    let waiting = site.wait("workspace/w", |it| {
        condition(it, "Ready")["message"].to_string().contains("a rule or a policy")
    });
    let approve = format!("approve {}", text(&seen(&waiting)["pendingPlan"]["job"]));
    site.sandbox.set("TFLEET_TOKEN", text(&own));
    site.sandbox.run(&approve).fails("controller asked for this plan");
    assert_eq!(site.sandbox.read("made"), "");
    site.sandbox.set("TFLEET_TOKEN", text(&bob));
    site.sandbox.json(&approve);
    site.ready("workspace/w");
    assert_eq!(site.sandbox.read("made"), "first");
}

#[test]
fn manual_approval_applies_and_destroys_only_by_the_named_plan() {
    let site = Site::new();
    let _controller = site.start_controller();
    let set = |parameters| site.patch("workspace/w", json!({"spec": {"forProvider": parameters}}));
    let pending = |after: &str| {
        let waiting = site.wait("workspace/w", |it| {
            seen(it)["pendingPlan"]["job"].as_str().is_some_and(|job| job != after)
                && condition(it, "Ready")["status"] == "False"
        });
        assert_has(text(&condition(&waiting, "Ready")["message"]), "approvePlan");
        text(&seen(&waiting)["pendingPlan"]["job"]).to_owned()
    };
    site.apply(&workspace(
        "w",
        &site.sandbox.root_with_file("made"),
        json!({"approval": "Manual"}),
    ));
    let outdated = pending("");
    set(json!({"approvePlan": outdated, "variables": [{"name": "value", "value": "second"}]}));
    let current = pending(&outdated);
    assert_eq!(site.operations("w"), ["plan", "plan"]);
    set(json!({"approvePlan": current}));
    site.ready("workspace/w");
    assert_eq!(site.sandbox.read("made"), "second");

    site.kubectl("delete workspace/w --wait=false").exits(0);
    let destroy = pending(&current);
    assert_eq!(site.sandbox.read("made"), "second");
    set(json!({"approvePlan": destroy}));
    site.wait("workspace/w", serde_json::Value::is_null);
    assert!(!site.sandbox.path("made").exists());
}

#[test]
fn git_root_takes_values_from_secrets_config_maps_and_outputs_and_follows_their_changes() {
    let site = Site::new();
    let _controller = site.start_controller();
    let root = "variable a { sensitive = true }\nvariable b {}\nvariable c {}\nvariable d { type = list(number) }\n\
                output all { value = join(\"+\", [nonsensitive(var.a), var.b, var.c, sum(var.d)]) }";
    site.sandbox.write("repo/envs/prod/main.tf", root);
    site.sandbox.commit("repo");
    site.set_secret("values", "a", "from-a-secret");
    site.kubectl("create configmap values --from-literal=b=from-a-map").exits(0);
    let source =
        json!({"git": {"url": site.sandbox.path("repo"), "ref": "main", "dir": "envs/prod"}});
    let variables = json!([
        {"name": "a", "valueFrom": {"secretKeyRef": {"name": "values", "key": "a"}}},
        {"name": "b", "valueFrom": {"configMapKeyRef": {"name": "values", "key": "b"}}},
        {"name": "c", "valueFrom": {"outputRef": {"workspace": "service", "output": "address"}}},
        {"name": "d", "value": [1, 2]},
    ]);
    let parameters = json!({"source": source, "variables": variables});
    let spec = json!({"forProvider": parameters, "writeConnectionSecretToRef": {"name": "w"}});
    site.apply(&resource("Workspace", "w", spec));
    site.apply_example("workspaces");

    let ready = site.ready("workspace/w");
    assert_eq!(site.secret("w", "all"), "from-a-secret+from-a-map+10.0.1.10+3");
    assert!(!ready.to_string().contains("from-a-secret"), "{ready:#}");
    site.set_secret("values", "a", "rotated-since");
    site.wait("secret/w", |_| site.secret("w", "all").starts_with("rotated-since+"));
    assert_eq!(site.operations("w"), ["apply", "apply"]);

    site.kubectl("delete workspaces --all --wait=false").exits(0);
    site.wait("workspaces", |all| all["items"][0].is_null());
    let jobs = site.sandbox.json("job list --limit 3");
    assert_eq!(column(&jobs, "workspace"), ["network", "service", "w"]);
    assert_eq!(column(&jobs, "operation"), ["destroy"; 3]);
}

#[test]
fn value_from_a_secret_is_masked_although_the_root_does_not_call_it_sensitive() {
    const PASSWORD: &str = "correct-horse-battery";
    let site = Site::new();
    let _controller = site.start_controller();
    site.set_secret("db", "password", PASSWORD);
    let root = provisioned("it", "echo said ${var.password}", "input = var.password")
        + "variable password {}\noutput url { value = \"db://${var.password}\" }";
    let from = json!({"secretKeyRef": {"name": "db", "key": "password"}});
    let variables = json!([{"name": "password", "valueFrom": from}]);

    // The apply of a saved plan is not given the plan's values again.
    site.apply(&workspace("w", &root, json!({"variables": variables, "approval": "Manual"})));
    let waiting = site.wait("workspace/w", |it| seen(it)["pendingPlan"]["job"].is_string());
    let plan = &seen(&waiting)["pendingPlan"]["job"];
    site.patch("workspace/w", json!({"spec": {"forProvider": {"approvePlan": plan}}}));
    site.ready("workspace/w");
    assert_eq!(site.secret("w", "url"), format!("db://{PASSWORD}"));

    let template = json!({"source": {"inline": {"main.tf": root}}, "variables": variables});
    site.apply(&resource("Template", "box", json!({"forProvider": template})));
    site.ready("template/box");
    // The next version inherits the value.
    site.sandbox.write("box/main.tf", root);
    site.sandbox.json("template push box box");
    site.sandbox.json("workspace create mine --template box");

    let mut shown = site.sandbox.json("template show box").to_string();
    for job in column(&site.sandbox.json("job list"), "id") {
        shown += &site.sandbox.json(&format!("job show {job}")).to_string();
        shown += &site.sandbox.run(&format!("job logs {job}")).exits(0).all();
    }
    assert_eq!(shown.matches("(local-exec): said ").count(), 2, "{shown}");
    assert!(!shown.contains(PASSWORD), "{shown}");
}
