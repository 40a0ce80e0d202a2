//! Cases that Coder's recorded plans lack: modules with counts, ties, and each error.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tfleet_topology::convert;
use tfleet_types::without_indexes;

/// A state with these instances, and a graph with a node for each and these edges.
fn files(instances: &[(&str, Value)], edges: &[(&str, &str)]) -> (String, String) {
    let instance = |(address, values): &(&str, Value)| {
        let label = without_indexes(address);
        let mut parts = label.rsplit('.');
        let (name, kind) = (parts.next(), parts.next());
        let mode = if parts.next() == Some("data") { "data" } else { "managed" };
        json!({"address": address, "mode": mode, "type": kind, "name": name, "values": values})
    };
    let resources: Vec<_> = instances.iter().map(instance).collect();
    let show =
        json!({"format_version": "1.0", "values": {"root_module": {"resources": resources}}});
    let labels: BTreeSet<_> =
        instances.iter().map(|(address, _)| without_indexes(address)).collect();
    let nodes =
        labels.iter().map(|it| format!("\"{it} (expand)\" [label = \"{it}\", shape = \"box\"]\n"));
    let edges =
        edges.iter().map(|(from, to)| format!("\"{from} (expand)\" -> \"{to} (expand)\"\n"));
    (show.to_string(), format!("digraph {{\n{}}}\n", nodes.chain(edges).collect::<String>()))
}

fn converted(instances: &[(&str, Value)], edges: &[(&str, &str)]) -> Value {
    let (show, dot) = files(instances, edges);
    json!(convert(&show, &dot).unwrap())
}

#[test]
fn agent_in_a_counted_module_gets_its_apps_and_the_nearest_host() {
    let instances = [
        (
            "module.m[0].coder_agent.main",
            json!({"auth": "aws-instance-identity", "login_before_ready": false, "startup_script": "go"}),
        ),
        ("module.m[0].coder_app.web", json!({"name": "Web"})),
        ("module.m[0].aws_instance.z[0]", json!({"id": "i-0", "instance_type": "t3.micro"})),
        ("module.m[0].aws_instance.z[1]", json!({"id": "i-1"})),
        ("module.m[0].zone.tied", json!({})),
        ("a.far", json!({})),
    ];
    let agent = "module.m.coder_agent.main";
    let edges = [
        ("a.far", "local.between"),
        ("local.between", agent),
        ("module.m.zone.tied", agent),
        ("module.m.aws_instance.z", agent),
        ("module.m.coder_app.web", agent),
    ];
    let resources = &converted(&instances, &edges)["resources"];
    let logins: Vec<_> = (0..4).map(|n| &resources[n]["agents"][0]["instance_id"]).collect();
    assert_eq!(json!(logins), json!([null, "i-0", "i-1", null]));
    assert_eq!(resources[1]["instance_type"], "t3.micro");
    let agent = &resources[1]["agents"][0];
    assert_eq!(
        (&agent["apps"][0]["slug"], &agent["apps"][0]["display_name"]),
        (&json!("web"), &json!("Web"))
    );
    assert_eq!(agent["scripts"][0]["start_blocks_login"], true);
}

#[test]
fn metadata_goes_to_the_one_host_with_its_id_and_else_to_the_nearest() {
    for (ids, costs) in [(["1", "2"], [0, 7]), (["2", "2"], [7, 0]), (["", ""], [7, 0])] {
        let instances = [
            ("a.near", json!({"id": ids[0]})),
            ("b.named", json!({"id": ids[1]})),
            ("coder_metadata.m", json!({"resource_id": ids[1], "daily_cost": 7})),
        ];
        let edges = [("coder_metadata.m", "a.near"), ("a.near", "b.named")];
        let found = converted(&instances, &edges);
        assert_eq!([0, 1].map(|n| found["resources"][n]["daily_cost"].clone()), costs, "{ids:?}");
    }
}

#[test]
fn old_providers_bounds_count_unless_both_are_zero() {
    for (block, bounds) in [
        (json!({"min": 0, "max": 5}), json!([0, 5])),
        (json!({"min": 0, "max": 0}), json!([null, null])),
        (
            json!({"min": 0, "max": 0, "min_disabled": false, "max_disabled": true}),
            json!([0, null]),
        ),
    ] {
        let found = converted(&[("data.coder_parameter.p", json!({"validation": [block]}))], &[]);
        let validation = &found["parameters"][0]["validation"];
        assert_eq!(json!([validation["min"], validation["max"]]), bounds);
    }
}

#[test]
fn each_refusal_names_the_kind_of_thing_and_the_offender() {
    let named = |name: &str| json!({"name": name, "default": true, "slug": name});
    let none = || json!({});
    for (instances, cause) in [
        (vec![("coder_agent.my_agent", none())], "invalid agent name `my_agent`"),
        (vec![("coder_agent.A", none()), ("coder_agent.a", none())], "duplicate agent name `a`"),
        (vec![("coder_agent.a[0]", none()), ("coder_agent.a[1]", none())], "duplicate agent name"),
        (vec![("coder_app.a", named("Web"))], "invalid app slug `Web`"),
        (vec![("coder_app.a", named("a--b"))], "invalid app slug `a--b`"),
        (vec![("coder_app.a", named("b")), ("coder_app.b", none())], "duplicate app slug `b`"),
        (
            vec![("data.coder_parameter.a", named("p")), ("data.coder_parameter.b", named("p"))],
            "duplicate parameter name `p`",
        ),
        (
            vec![("data.coder_parameter.a", json!({"name": "p", "form_type": "dial"}))],
            "`p` has the unknown form_type `dial`",
        ),
        (
            vec![
                ("data.coder_workspace_preset.a", named("x")),
                ("data.coder_workspace_preset.b", named("x")),
            ],
            "duplicate preset name `x`",
        ),
        (
            vec![
                ("data.coder_workspace_preset.a", named("x")),
                ("data.coder_workspace_preset.b", named("y")),
            ],
            "more than one preset is the default: `x`, `y`",
        ),
        (
            vec![
                ("a.host", none()),
                ("coder_metadata.m[0]", none()),
                ("coder_metadata.m[1]", none()),
            ],
            "duplicate metadata on resource `a.host`",
        ),
    ] {
        let (show, dot) = files(&instances, &[("coder_metadata.m", "a.host")]);
        let message = convert(&show, &dot).unwrap_err().message;
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn file_that_is_cut_or_of_another_kind_is_refused_and_one_from_windows_is_not() {
    let (show, dot) =
        files(&[("coder_agent.a", json!({})), ("a.b", json!({}))], &[("a.b", "coder_agent.a")]);
    for (show, dot, cause) in [
        (&*show, "digraph {\n}", "agent `coder_agent.a` has no node"),
        (&show, "", "it has no `digraph`"),
        (&show, &dot[..dot.len() - 2], "it is cut off"),
        (&show, &dot[..dot.len() - 6], "line 4 is neither"),
        (&show[..40], &dot, "JSON of the plan or state cannot be read"),
        (r#"{"version": 4, "resources": []}"#, &dot, "no `format_version`"),
    ] {
        let message = convert(show, dot).unwrap_err().message;
        assert!(message.contains(cause), "{cause}: {message}");
    }
    let saved = |text: &str| {
        tfleet_types::decode_lossy(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes())
    };
    assert_eq!(convert(&saved(&show), &saved(&dot)), convert(&show, &dot));
    assert_eq!(convert(r#"{"format_version": "1.0"}"#, &dot).unwrap().resources, []);
}
