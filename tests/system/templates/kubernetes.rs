//! A team's real template for Coder on Kubernetes, which the tests read from the corpus.

use std::fs::read_to_string;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

tfleet_test_corpus::corpus_test!(whole_template_parses_with_its_sensitive_variable_and_validations);
fn whole_template_parses_with_its_sensitive_variable_and_validations() {
    let dir = tfleet_test_corpus::dir("k8s-workspace");
    let found = Sandbox::without_engine().json(&format!("inspect {}", dir.display()));
    let (namespace, disk) =
        (&found["variables"]["namespace"], &found["variables"]["home_disk_size"]);
    assert_eq!(
        json!([namespace["sensitive"], disk["sensitive"], disk["default"]]),
        json!([true, false, 10])
    );
    assert_has(text(&disk["validations"][0]["condition"]), "<= 20");
    assert_eq!(found["required_providers"]["coder"]["source"], "coder/coder");
    assert!(items(&found["resources"]).contains(&json!("coder_agent.main")));
}

/// Writes the template's Kubernetes half, with tfleet's values in place of those from Coder's
/// provider. No pod ever runs.
fn write_without_coder(sandbox: &Sandbox, dir: &Path) {
    for name in ["kube_pods.tf", "kube_volumes.tf", "providers.tf", "vars.tf"] {
        let mut text = read_to_string(dir.join(name)).unwrap();
        for start in ["coder = {", "provider \"coder\" {"] {
            if let Some((before, rest)) = text.split_once(start) {
                text = before.to_owned() + rest.split_once('}').unwrap().1;
            }
        }
        let text = text
            .replace("data.coder_workspace.me.", "var.tfleet_")
            .replace("coder_agent.main.", "local.agent.");
        sandbox.write(&format!("root/{name}"), text);
    }
    let facts = ["start_count", "name", "owner"]
        .map(|fact| format!("variable tfleet_{fact} {{}}\n"))
        .concat();
    sandbox.write(
        "root/facts.tf",
        facts + "locals { agent = { token = \"none\", init_script = \"true\" } }",
    );
    let rollouts = ["main", "postgres"].map(|name| {
        format!("resource kubernetes_deployment {name} {{ wait_for_rollout = false }}\n")
    });
    sandbox.write(
        "root/waits_override.tf",
        rollouts.concat() + "resource kubernetes_job prepare-home { wait_for_completion = false }",
    );
}

tfleet_test_corpus::corpus_test!(stop_takes_the_replicas_to_zero_and_keeps_the_volumes);
fn stop_takes_the_replicas_to_zero_and_keeps_the_volumes() {
    let dir = tfleet_test_corpus::dir("k8s-workspace");
    let (cluster, mut sandbox) = (Cluster::start(), Sandbox::new(TERRAFORM));
    cluster.kubectl("create namespace team-namespace").exits(0);
    write_without_coder(&sandbox, &dir);
    let mirror = tool("kubernetes/plugins");
    sandbox.write(
        "../cli.tfrc",
        format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}"),
    );
    sandbox.set("KUBE_CONFIG_PATH", cluster.config());
    let pushed = sandbox.run("template push k8s root --var namespace=team-namespace").exits(0);
    assert!(!pushed.all().contains("team-namespace"), "{}", pushed.all());
    sandbox
        .run("workspace create w --template k8s --param home_disk_size=21")
        .fails("between 1 and 20");
    assert_eq!(sandbox.job_count(), 1);

    let field = |kind: &str, pointer: &str| -> Value {
        let all = cluster.list(&format!("{kind} --namespace team-namespace"));
        items(&all).iter().map(|item| item.pointer(pointer).unwrap().clone()).collect()
    };
    assert_eq!(
        changes(&sandbox.json("workspace create w --template k8s --param home_disk_size=15")),
        [7, 0, 0]
    );
    assert_eq!(field("pvc", "/spec/resources/requests/storage"), json!(["15Gi", "1Gi", "2Gi"]));
    assert_eq!(
        field("deployments", "/metadata/name"),
        json!(["coder-admin-w", "postgres-admin-w"])
    );
    let volumes = field("pvc", "/metadata/uid");
    let seen = || json!([field("deployments", "/spec/replicas"), field("pvc", "/metadata/uid")]);
    assert_eq!(seen(), json!([[1, 1], volumes]));
    sandbox.json("workspace stop w");
    assert_eq!(seen(), json!([[0, 0], volumes]));
    sandbox.json("workspace start w");
    assert_eq!(seen(), json!([[1, 1], volumes]));
    sandbox.json("workspace delete w --yes");
    assert_eq!(field("deployments,pvc,jobs,services", "/kind"), json!([]));
}
