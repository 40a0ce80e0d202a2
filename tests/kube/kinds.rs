//! The kinds other than Workspace, from the examples that we ship.

use serde_json::json;

use crate::site::*;
use crate::support::*;

#[test]
fn change_of_a_template_makes_a_version_that_its_workspace_follows() {
    let site = Site::new();
    let _controller = site.start_controller();
    site.apply_example("template");
    assert_eq!(seen(&site.ready("template/box"))["activeVersion"], 1);
    assert_eq!(seen(&site.ready("workspace/my-box"))["outputs"]["machine"], "a large box");

    let more = json!({"more.tf": "output\"more\"{value=2}"});
    site.patch("template/box", json!({"spec": {"forProvider": {"source": {"inline": more}}}}));
    let updated = site.wait("workspace/my-box", |it| seen(it)["outputs"]["more"] == 2);
    assert_eq!(seen(&updated)["templateVersion"], 2);
    assert_eq!(seen(&site.ready("template/box"))["version"], 2);

    site.delete("workspace/my-box");
    site.delete("template/box");
    assert_eq!(site.sandbox.json("workspace list --template box"), json!([]));
    assert_eq!(site.sandbox.json("template show box")["archived"], true);
}

#[test]
fn token_works_while_its_user_is_a_member_and_its_resource_is_there() {
    let site = Site::new();
    let _controller = site.start_controller();
    let status_with = |token: &str| {
        site.server
            .send(site.server.request(reqwest::Method::GET, "/api/v1/me").bearer_auth(token))
            .0
    };
    site.apply_example("team");
    assert_eq!(*seen(&site.ready("team/web")), json!({"members": 2, "budget": 100, "spent": 0}));
    assert_eq!(seen(&site.ready("token/web-deploy"))["issued"]["role"], "applier");
    let first = site.secret("web-deploy", "token");
    assert_eq!(status_with(&first), 200);
    site.sandbox.run("member remove ann --team web").fails("is declared by kubernetes:");

    let members = json!([{"name": "ann", "role": "admin"}]);
    site.patch("team/web", json!({"spec": {"forProvider": {"members": members}}}));
    site.failing("token/web-deploy", "deploy is no member of team `web`");
    assert_eq!(status_with(&first), 401);

    let brief = json!({"user": "ann", "expiresIn": "10s"});
    site.patch("token/web-deploy", json!({"spec": {"forProvider": brief}}));
    site.wait("token/web-deploy", |it| seen(it)["issued"]["previousId"].is_string());
    site.patch("token/web-deploy", json!({"spec": {"forProvider": {"expiresIn": "1d"}}}));
    site.ready("token/web-deploy");
    let last = site.secret("web-deploy", "token");
    assert_eq!(status_with(&last), 200);
    site.delete("token/web-deploy");
    assert_eq!(status_with(&last), 401);

    site.delete("team/web");
    assert_eq!(site.sandbox.json("member list --team web")["members"], json!({}));
}

#[test]
fn team_and_token_outlast_the_workspace_that_needs_them_to_be_destroyed() {
    let site = Site::new();
    let _controller = site.start_controller();
    site.apply_example("team");
    let credentials = json!({"secretRef": {"name": "web-deploy", "key": "token"}});
    let config = json!({"url": site.server.url, "credentials": credentials});
    site.apply(&resource("ProviderConfig", "web", config));
    let mut user = workspace("w", &site.sandbox.root_with_file("made"), json!({}));
    user["spec"]["providerConfigRef"] = json!({"name": "web"});
    site.apply(&user);
    site.ready("workspace/w");
    site.ready("providerconfig/web");

    let needed = ["team/web", "token/web-deploy"];
    for what in needed {
        site.kubectl(&format!("delete {what} --wait=false")).exits(0);
        site.wait(what, |it| it["status"].to_string().contains("Workspace `w` needs its token"));
    }
    site.delete("workspace/w");
    assert!(!site.sandbox.path("made").exists());
    for what in needed {
        site.wait(what, serde_json::Value::is_null);
    }
}

/// Starts a reconcile pass, as the poll interval would.
fn nudge(site: &Site, what: &str) {
    site.kubectl(&format!("annotate {what} --overwrite crossplane.io/poll-interval=1s")).exits(0);
}

#[test]
fn versions_are_pinned_promoted_and_rolled_back_and_only_a_group_may_use_them() {
    let site = Site::new();
    let _controllers = [site.start_controller(), site.start_controller()];
    site.apply_example("versions");
    let [first, second] = ["v1", "v2"]
        .map(|it| seen(&site.ready(&format!("templateversion/lab-{it}")))["version"].clone());
    assert_eq!(seen(&site.ready("template/lab"))["activeVersion"], first);
    assert_eq!(seen(&site.ready("workspace/canary"))["outputs"]["machine"], "large, v2");
    assert_eq!(site.sandbox.json("template list")[0]["versions"], 2);
    for (name, number) in [("lab-v2", &second), ("lab-v1", &first)] {
        site.patch(
            "template/lab",
            json!({"spec": {"forProvider": {"activeVersionRef": {"name": name}}}}),
        );
        assert_eq!(seen(&site.ready("template/lab"))["activeVersion"], *number);
    }
    let edit = json!({"spec": {"forProvider": {"engine": "tofu"}}});
    site.kubectl(&format!("patch templateversion/lab-v1 --type=merge --patch={edit}"))
        .fails("never changes");

    site.ready("group/researchers");
    site.ready("user/ann");
    site.sandbox.run("member set ann --role admin").fails("member ann is declared by");
    let create = |user: &str| {
        let token = site.sandbox.json(&format!("token create {user} --role developer"));
        let mut command = site.sandbox.command(&["workspace", "create", user, "--template", "lab"]);
        Running::start(command.env("TFLEET_TOKEN", text(&token["token"]))).finish()
    };
    create("ann").exits(0);
    create("bob").fails("template `lab` is only for group researchers, admins");
    site.patch("template/lab", json!({"spec": {"forProvider": {"access": null}}}));
    site.ready("template/lab");
    create("bob").exits(0);

    for what in ["user/ann", "group/researchers", "templateversion/lab-v2"] {
        site.delete(what);
    }
    assert_eq!(site.sandbox.json("member list")["removed"], json!(["ann"]));
    assert_eq!(site.sandbox.json("group list"), json!([]));
    assert_eq!(site.server.get(&format!("templates/lab/versions/{second}"))["status"], "archived");
}

#[test]
fn template_workspace_that_is_changed_or_deleted_outside_is_put_right() {
    let site = Site::new();
    let _controller = site.start_controller();
    site.apply_example("template");
    site.ready("workspace/my-box");
    nudge(&site, "workspace/my-box");
    for outside in ["update my-box --param size=tiny --auto-approve", "delete my-box --yes"] {
        let before = site.ready("workspace/my-box");
        site.sandbox.json(&format!("workspace {outside}"));
        let after = site
            .wait("workspace/my-box", |it| is_ready(it) && seen(it)["job"] != seen(&before)["job"]);
        assert_eq!(seen(&after)["outputs"]["machine"], "a large box");
    }
    assert_eq!(site.operations("my-box").len(), 5);
}

#[test]
fn variable_set_follows_its_secret_and_runner_key_is_replaced_when_revoked() {
    let site = Site::new();
    let _controller = site.start_controller();
    site.sandbox.json("varset save production --workspaces prod-*");
    site.sandbox.json("var set old 1 --set production");
    site.set_secret("cloud", "token", "first-token");
    site.apply_example("variables");
    site.failing("variableset/production", "has `old`, which this resource lacks");
    site.sandbox.json("var unset old --set production");
    site.ready("variableset/production");
    let stored = || site.server.get("teams/default/variable-sets")["items"][0]["variables"].clone();
    let before = stored();
    assert_eq!(json!([before[0]["value"], before[1]["value"]]), json!(["eu-west-1", null]));
    site.set_secret("cloud", "token", "second-token");
    wait_until("the secret is stored", || stored()[1] != before[1]);
    assert_eq!(stored()[0], before[0]);
    site.delete("variableset/production");
    assert!(stored().is_null());

    site.apply_example("runner-key");
    let first = seen(&site.ready("runnerkey/office"))["id"].clone();
    assert_has(&site.secret("office", "key"), text(&first));
    site.sandbox.json(&format!("runner key revoke {}", text(&first)));
    nudge(&site, "runnerkey/office");
    let second = site.wait("runnerkey/office", |it| seen(it)["id"] != first);
    assert_has(&site.secret("office", "key"), text(&seen(&second)["id"]));
    site.delete("runnerkey/office");
    assert_eq!(site.server.get("teams/default/keys"), json!([]));
}

#[test]
fn only_a_cluster_config_reads_a_secret_in_another_namespace() {
    let site = Site::cluster_wide();
    let _controller = site.start_controller();
    site.cluster
        .kubectl(&format!(
            "create secret generic shared --from-literal=token={}",
            site.server.token
        ))
        .exits(0);
    let secret = json!({"namespace": "default", "name": "shared", "key": "token"});
    let mut spec =
        json!({"url": site.server.url, "credentials": {"source": "Secret", "secretRef": secret}});
    site.apply(&resource("ProviderConfig", "default", spec.clone()));
    site.failing("providerconfig/default", "cannot read a Secret in namespace `default`");

    spec["namespaces"] = json!(["other"]);
    site.apply(&resource("ClusterProviderConfig", "shared", spec));
    let mut user = workspace("w", ECHO, json!({}));
    user["spec"]["providerConfigRef"] = json!({"kind": "ClusterProviderConfig", "name": "shared"});
    site.apply(&user);
    site.failing("workspace/w", "there is none for namespace `tfleet`");
    site.patch("clusterproviderconfig/shared", json!({"spec": {"namespaces": null}}));
    site.ready("workspace/w");
    site.kubectl("delete clusterproviderconfig/shared --wait=false").exits(0);
    site.wait("clusterproviderconfig/shared", |it| {
        it["status"].to_string().contains("Workspace `w` uses it")
    });
    site.delete("workspace/w");
    site.wait("clusterproviderconfig/shared", serde_json::Value::is_null);
}

#[test]
fn namespace_that_is_deleted_while_the_controller_is_down_strands_nothing() {
    let mut site = Site::new();
    site.cluster.launch("kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --controllers=namespace");
    let controller = site.start_controller();
    let is_kept = |it: &serde_json::Value| it["metadata"]["finalizers"][0].is_string();
    site.wait("secret/tfleet", is_kept);
    site.delete("secret/tfleet");
    site.connect();
    site.wait("secret/tfleet", is_kept);
    site.apply(&workspace("w", &site.sandbox.root_with_file("made"), json!({})));
    site.ready("workspace/w");
    drop(controller);

    site.kubectl(&format!("delete namespace {NAMESPACE} --wait=false")).exits(0);
    site.wait("secret/tfleet", |it| it["metadata"]["deletionTimestamp"].is_string());
    let _controller = site.start_controller();
    site.wait(&format!("namespace/{NAMESPACE}"), serde_json::Value::is_null);
    assert!(!site.sandbox.path("made").exists());
}
