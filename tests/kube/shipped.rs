//! The manifests, the package and the health check.

use serde_json::{Value, json};

use crate::site::*;
use crate::support::*;

#[test]
fn controller_of_one_namespace_works_there_and_has_no_right_elsewhere() {
    let site = Site::of_one_namespace();
    site.connect();
    let _controller = site.start_controller();
    let example = shipped("kubernetes/examples/provider-config.yaml");
    site.kubectl(&format!("apply --dry-run=server -f {}", example.display())).exits(0);
    site.apply(&workspace("w", ECHO, json!({})));
    site.ready("workspace/w");
    let may = |what: &str| {
        let account = "system:serviceaccount:tfleet:tfleet-kube";
        site.kubectl(&format!("auth can-i --as={account} {what}")).code == Some(0)
    };
    assert!(may("get secrets"));
    for what in ["get secrets -n default", "delete secrets", "create workspaces", "create pods"] {
        assert!(!may(what), "{what}");
    }
}

fn as_lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[==[{text}]==]"),
        Value::Array(all) => table(all.iter().map(as_lua).collect()),
        Value::Object(all) => {
            table(all.iter().map(|(key, it)| format!("[{key:?}] = {}", as_lua(it))).collect())
        }
        other => other.to_string(),
    }
}

#[test]
fn argo_cd_s_health_check_tells_each_state_of_a_workspace() {
    let site = Site::new();
    let patch = shipped("kubernetes/examples/argocd-health.yaml");
    site.kubectl("create configmap argocd-cm").exits(0);
    site.kubectl(&format!("patch configmap argocd-cm --patch-file {}", patch.display())).exits(0);
    let settings = site.get("configmap/argocd-cm");
    let check = text(&settings["data"]["resource.customizations"]).split_once("health.lua: |");
    let health = |resource: Value| {
        let (resource, check) = (as_lua(&resource), check.unwrap().1);
        let script = format!("obj = {resource}\nio.write((function() {check} end)().status)");
        Running::start(&mut site.sandbox.program(tool("gitops/bin/lua"), &["-e", &script]))
            .finish()
            .exits(0)
            .stdout
    };

    site.apply(&workspace("w", ECHO, json!({})));
    let unseen = site.get("workspace/w");
    // Flux takes a resource for ready unless this differs from its generation.
    assert_eq!(unseen["status"]["observedGeneration"], -1);
    assert_eq!(health(unseen), "Progressing");
    let _controller = site.start_controller();
    assert_eq!(health(site.ready("workspace/w")), "Healthy");
    site.apply(&workspace("w", "", json!({"approval": "Manual"})));
    assert_eq!(
        health(site.wait("workspace/w", |it| seen(it)["pendingPlan"].is_object())),
        "Suspended"
    );
    site.apply(&workspace("w", "resource {", json!({})));
    assert_eq!(health(site.failing("workspace/w", "main.tf")), "Degraded");
}

#[test]
fn package_is_an_image_whose_base_layer_holds_the_provider_and_its_crds() {
    let mut sandbox = Sandbox::without_engine();
    sandbox.set("PATH", std::env::var_os("PATH").unwrap());
    let run = |program, args: &[&str]| {
        Running::start(&mut sandbox.program(program, args)).finish().exits(0).stdout
    };
    run(shipped("scripts/xpkg.sh"), &[controller_program().to_str().unwrap(), "it.xpkg"]);
    // A copy checks every digest.
    for format in ["docker", "oci"] {
        let (from, to) = (format!("{format}-archive:it.xpkg"), format!("dir:{format}"));
        run(tool("gitops/bin/skopeo"), &["--tmpdir=.", "--insecure-policy", "copy", &from, &to]);
    }
    let manifest: Value = sandbox.read("oci/manifest.json").parse().unwrap();
    let [runtime, base] = items(&manifest["layers"]) else { panic!("{manifest}") };
    assert_eq!(base["annotations"]["io.crossplane.xpkg"], "base");
    for layer in [runtime, base] {
        run(on_path("tar"), &["-xzf", &text(&layer["digest"]).replace("sha256:", "oci/")]);
    }
    let package = sandbox.read("package.yaml");
    assert!(package.starts_with("apiVersion: meta.pkg.crossplane.io/v1\nkind: Provider\n"));
    assert_eq!(package.matches("\nkind: CustomResourceDefinition\n").count(), 11);
    assert!(package.ends_with(&run(sandbox.path("tfleet-kube"), &["crds"])));
}
