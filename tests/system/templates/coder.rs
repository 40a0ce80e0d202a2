//! Templates for Coder, with its own provider.

use serde_json::json;

use crate::support::*;

const ROOT: &str = include_str!("../../fixtures/coder/main.tf");
const PASSWORD: &str = "metadata-password";

fn with_coder() -> Sandbox {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ROOT);
    sandbox.take_providers_from(&tool("go/plugins"));
    sandbox.set("CODER_WORKSPACE_IS_PREBUILD", "true");
    sandbox
}

fn agent_token(sandbox: &Sandbox, workspace: &str) -> String {
    let state = sandbox.json(&format!("state pull --workspace {workspace}"));
    let agent = items(&state["resources"]).iter().find(|it| it["type"] == "coder_agent").unwrap();
    text(&agent["instances"][0]["attributes"]["token"]).to_owned()
}

#[test]
fn provider_is_told_the_workspace_and_only_the_plan_gets_parameters() {
    let sandbox = with_coder();
    let login = "data coder_external_auth it { id = \"github\" }\n\
                 output login { value = nonsensitive(sensitive(length(data.coder_external_auth.it.access_token))) }";
    sandbox.write("root/login.tf", login);
    sandbox.write("token", "forge-token");
    sandbox.json("secret set CODER_EXTERNAL_AUTH_ACCESS_TOKEN_github --kind env --workspace template.box --file token");
    sandbox.json("template push box root");
    let build = |line: &str, cpu: &str| {
        let args = Vec::from_iter(line.split(' ').chain(["--json", "--param", cpu]));
        Running::start(&mut sandbox.command(&args)).finish()
    };
    let job = build("workspace create w --template box --owner ann@example.com", "CPU count=4")
        .exits(0)
        .json();
    let output = |name: &str| &job["outputs"][name]["value"];
    assert_eq!(
        *output("workspace"),
        json!({
            "id": sandbox.json("workspace show w")["lifecycle"]["id"], "name": "w", "transition": "start",
            "template_name": "box", "template_version": "1", "is_prebuild": false, "is_prebuild_claim": false,
        })
    );
    assert_eq!(
        *output("owner"),
        json!(["ann-example-com-71d4f55f72fa", "ann@example.com", ["default"]])
    );
    assert_eq!(json!([output("cpu"), output("login")]), json!(["4", 11]));
    let log = sandbox.log(text(&job["id"]));
    assert_has(&log, "CODER_WORKSPACE");
    assert!(!log.contains("CODER_PARAMETER") && !log.contains("CODER_EXTERNAL"), "{log}");

    build("workspace update w", "CPU count=3").fails("CPU count");
    assert_eq!(sandbox.json("workspace update w --preset big")["outputs"]["cpu"]["value"], "8");
    let stopped = sandbox.json("workspace stop w");
    assert_eq!(stopped["outputs"]["workspace"]["value"]["transition"], "stop");
    assert_eq!(stopped["changes"]["destroy"], 2);
    sandbox.json("workspace delete w --yes");
}

#[test]
fn jobs_show_agents_and_apps_and_never_a_token_or_sensitive_metadata() {
    let sandbox = with_coder();
    let mut shown = vec![sandbox.run("template push box root --json").exits(0).all()];
    let created = sandbox.run("workspace create w --template box --json").exits(0);
    let job = created.json();
    let pod = &job["graph"]["resources"][0];
    assert_eq!(
        json!([
            pod["name"],
            pod["daily_cost"],
            job["daily_cost"],
            pod["agents"][0]["apps"][0]["slug"]
        ]),
        json!(["pod", 3, 3, "web"])
    );
    assert_eq!(column(&pod["metadata"], "value"), ["", "linux"]);

    let id = text(&job["id"]);
    let drawn = sandbox.run(&format!("job graph {id}")).exits(0).stdout;
    assert_has(
        &drawn,
        "n1[\"terraform_data.pod\"]\n  n2([\"agent main\"])\n  n3>\"#60;b#62;#34;#93;\"]\n",
    );
    assert_has(
        &sandbox.run(&format!("job graph {id} --format dot")).stdout,
        "n1 -> n2\n  n2 -> n3\n}",
    );
    assert_has(&sandbox.run("workspace show w").stdout, "login: (sensitive)");
    let commands = [
        format!("job logs {id}"),
        format!("job plan {id}"),
        format!("job graph {id} --json"),
        "template show box --json".into(),
    ];
    shown.extend(
        commands.iter().map(|line| sandbox.run(line).exits(0).all()).chain([created.all()]),
    );
    let first = agent_token(&sandbox, "w");
    let mut update = sandbox.command(&["workspace", "update", "w", "--param", "CPU count=3"]);
    let updated = Running::start(&mut update).finish().exits(0).all();
    assert_has(&updated, "(local-exec): token ***");
    let second = agent_token(&sandbox, "w");
    for text in shown.iter().chain([&updated]) {
        assert!(
            !text.contains(&first) && !text.contains(&second) && !text.contains(PASSWORD),
            "{text}"
        );
    }
}

#[test]
fn parameter_that_is_made_from_a_secret_fails_the_import() {
    let sandbox = with_coder();
    sandbox.write(
        "root/leak.tf",
        "data coder_parameter leak {\n name = \"leak\"\n default = var.password\n}",
    );
    let refused =
        sandbox.run("template push box root --json").fails("parameter `leak` holds a secret");
    assert!(!refused.all().contains(PASSWORD));
}

#[test]
fn claim_keeps_the_running_agents_token() {
    let mut sandbox = with_coder();
    let server = sandbox.serve("pools = [{ provider = 'process' }]");
    sandbox.json("template push box root");
    wait_until("a claim has been planned", || {
        server.get("templates/box")["prebuilds"][0]["claim_replaces"].is_array()
    });
    let prebuilt = text(&sandbox.json("workspace list")[0]["name"]).to_owned();
    let told = |outputs: &serde_json::Value| {
        let workspace = &outputs["workspace"]["value"];
        json!([workspace["is_prebuild"], workspace["is_prebuild_claim"]])
    };
    assert_eq!(
        told(&sandbox.json(&format!("state pull --workspace {prebuilt}"))["outputs"]),
        json!([true, false])
    );
    let token = agent_token(&sandbox, &prebuilt);

    let claim = sandbox.json("workspace create w --template box --preset big");
    assert_eq!(told(&claim["outputs"]), json!([false, true]));
    assert_eq!(agent_token(&sandbox, "w"), token);
}
