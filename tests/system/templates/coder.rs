//! Templates for Coder. Its provider is not available to tests, so a real engine runs a plain root,
//! and a wrapper adds what that provider's resources would add to the engine's output.

use serde_json::{Value, json};
use tfleet_types::Digest;

use crate::support::*;

const TOKEN: &str = "0a1b2c3d-agent-token";
const PASSWORD: &str = "metadata-password";

fn with_coder(mut sandbox: Sandbox) -> Sandbox {
    let instance = |address: &str, values: Value| {
        let (mode, rest) =
            address.strip_prefix("data.").map_or(("managed", address), |it| ("data", it));
        let (kind, name) = rest.split_once('.').unwrap();
        json!({"address": address, "mode": mode, "type": kind, "name": name, "values": values})
    };
    let items = json!([{"key": "login", "value": PASSWORD, "sensitive": true}, {"key": "os", "value": "linux"}]);
    let agent =
        json!({"id": "1", "auth": "token", "token": TOKEN, "init_script": "", "env": {"T": TOKEN}});
    let instances = [
        instance("coder_agent.main", agent),
        instance(
            "coder_app.web",
            json!({"agent_id": "1", "display_name": "<b>\"]", "url": format!("/?p={PASSWORD}")}),
        ),
        instance("coder_metadata.info", json!({"daily_cost": 3, "item": items})),
        instance(
            "data.coder_parameter.cpu",
            json!({"name": "CPU count", "type": "number", "default": "2", "optional": true, "mutable": true}),
        ),
        instance(
            "data.coder_workspace_preset.big",
            json!({"name": "big", "parameters": {"CPU count": "8"}, "prebuilds": [{"instances": 1}]}),
        ),
    ];
    let change = |it: &Value| {
        let change = json!({"actions": ["no-op"], "after": it["values"]});
        format!(
            "{},",
            json!({"address": it["address"], "mode": it["mode"], "type": it["type"], "change": change})
        )
    };
    let (listed, changes): (String, String) =
        instances.iter().map(|it| (format!("{it},"), change(it))).unzip();
    let dot = r#""[root] coder_agent.main (expand)" [label = "coder_agent.main"]\
"[root] coder_metadata.info (expand)" [label = "coder_metadata.info"]\
"[root] coder_metadata.info (expand)" -> "[root] terraform_data.pod (expand)"\
"[root] terraform_data.pod (expand)" -> "[root] coder_agent.main (expand)""#;
    let (listed, changes) = (listed.replace('\\', "\\\\"), changes.replace('\\', "\\\\"));
    let into_json = format!(
        "s|\"root_module\":{{\"resources\":\\[|&{listed}|\ns|\"resource_changes\":\\[|&{changes}|\n"
    );
    sandbox.write("../json.sed", into_json);
    sandbox.write("../dot.sed", format!("/subgraph/a\\\n{dot}\n"));
    let (real, base) = (TERRAFORM.path(), sandbox.path("../"));
    let base = base.display();
    std::fs::remove_file(sandbox.path("../bin/terraform")).unwrap();
    sandbox.write_script(
        "../bin/terraform",
        &format!(
            "case \"$1 $2\" in\n\
             'show -json') {real:?} \"$@\" | sed -f {base}/json.sed; exit ;;\n\
             graph*) {real:?} \"$@\" | sed -f {base}/dot.sed; exit ;;\n\
             plan*|apply*) env -0 > {base}/$CODER_WORKSPACE_NAME.$1 ;;\n\
             esac\nexec {real:?} \"$@\""
        ),
    );
    sandbox.write("root/main.tf", provisioned("pod", &format!("echo {TOKEN} {PASSWORD}"), ""));
    sandbox.set("CODER_WORKSPACE_IS_PREBUILD", "inherited");
    sandbox
}

/// The environment of an engine command in the workspace `w`, without the `CODER_` prefix.
fn environment(sandbox: &Sandbox, command: &str) -> Value {
    let all = sandbox.read(&format!("../w.{command}"));
    all.split('\0').filter_map(|pair| pair.strip_prefix("CODER_")?.split_once('=')).collect()
}

#[test]
fn provider_gets_its_environment_and_only_the_plan_gets_parameters() {
    let sandbox = with_coder(Sandbox::new(TERRAFORM));
    sandbox.write("token", "forge-token");
    let set = "secret set CODER_EXTERNAL_AUTH_ACCESS_TOKEN_github --kind env --workspace template.box --file token";
    sandbox.json(set);
    sandbox.json("template push box root");
    let create = [
        "workspace",
        "create",
        "w",
        "--template",
        "box",
        "--owner",
        "ann@example.com",
        "--param",
        "CPU count=4",
    ];
    Running::start(&mut sandbox.command(&create)).finish().exits(0);
    sandbox.json("workspace update w --preset big");

    let (plan, apply, hash) =
        (environment(&sandbox, "plan"), environment(&sandbox, "apply"), Digest::of("CPU count"));
    let only_planned: Value = plan
        .as_object()
        .unwrap()
        .clone()
        .into_iter()
        .filter(|(name, it)| apply[name] != *it)
        .collect();
    let (now, before) = (format!("PARAMETER_{hash}"), format!("PARAMETER_PREVIOUS_{hash}"));
    assert_eq!(
        only_planned,
        json!({now: "8", before: "4", "EXTERNAL_AUTH_ACCESS_TOKEN_github": "forge-token"})
    );
    let told = [
        "TRANSITION",
        "NAME",
        "OWNER",
        "OWNER_EMAIL",
        "OWNER_GROUPS",
        "TEMPLATE_NAME",
        "TEMPLATE_VERSION",
        "OWNER_SESSION_TOKEN",
        "IS_PREBUILD",
    ];
    assert_eq!(
        json!(told.map(|name| &apply[format!("WORKSPACE_{name}")])),
        json!([
            "start",
            "w",
            "ann-example-com-71d4f55f72fa",
            "ann@example.com",
            r#"["default"]"#,
            "box",
            "1",
            "",
            null
        ])
    );
    assert_eq!(apply["WORKSPACE_ID"], sandbox.json("workspace show w")["lifecycle"]["id"]);
    assert!(
        text(&apply["AGENT_URL"]).starts_with("http://")
            && text(&apply["AGENT_SCRIPT_linux_armv7"]).starts_with("#!")
    );
    for (command, transition) in [("stop w", "stop"), ("delete w --yes", "destroy")] {
        sandbox.json(&format!("workspace {command}"));
        assert_eq!(environment(&sandbox, "apply")["WORKSPACE_TRANSITION"], transition);
    }
}

#[test]
fn jobs_show_agents_and_apps_and_never_a_token_or_sensitive_metadata() {
    let sandbox = with_coder(Sandbox::new(TERRAFORM));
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
    for text in shown {
        assert!(!text.contains(TOKEN) && !text.contains(PASSWORD), "{text}");
    }
}

#[test]
fn parameter_that_is_made_from_a_secret_fails_the_import() {
    let sandbox = with_coder(Sandbox::new(TERRAFORM));
    let edits = sandbox
        .read("../json.sed")
        .replace(r#""default":"2""#, &format!(r#""default":"{PASSWORD}""#));
    sandbox.write("../json.sed", edits);
    let refused =
        sandbox.run("template push box root --json").fails("parameter `CPU count` holds a secret");
    assert!(!refused.all().contains(PASSWORD));
}

#[test]
fn claim_keeps_the_running_agents_token() {
    let mut sandbox = with_coder(Sandbox::new(TERRAFORM));
    let server = sandbox.serve("pools = [{ provider = 'process' }]");
    sandbox.json("template push box root");
    wait_until("a claim has been planned", || {
        server.get("templates/box")["prebuilds"][0]["claim_replaces"].is_array()
    });
    let prebuilt = text(&sandbox.json("workspace list")[0]["name"]).to_owned();
    assert_has(&sandbox.read(&format!("../{prebuilt}.apply")), "CODER_WORKSPACE_IS_PREBUILD=true");

    // The engine cannot plan with this state, but it is still started with the state's agent token.
    let mut state = sandbox.json(&format!("state pull --workspace {prebuilt}"));
    state["resources"][0]["type"] = "coder_agent".into();
    state["resources"][0]["instances"][0]["attributes"] =
        json!({"id": "1", "token": "running-token"});
    sandbox.write("state.json", state.to_string());
    sandbox.json(&format!("state push state.json --workspace {prebuilt} --force"));
    sandbox.run("workspace create w --template box --preset big").fails("coder_agent");
    let told = environment(&sandbox, "plan");
    assert_eq!(told[format!("RUNNING_WORKSPACE_AGENT_TOKEN_{}", Digest::of(""))], "running-token");
    assert_eq!(
        (&told["WORKSPACE_IS_PREBUILD_CLAIM"], &told["WORKSPACE_IS_PREBUILD"]),
        (&json!("true"), &Value::Null)
    );
}
