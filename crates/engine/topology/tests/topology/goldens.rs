//! Compares every field with Coder's golden files, after translating to Coder's field names.

use std::fs::{read_dir, read_to_string};

use serde_json::{Map, Value, json};
use tfleet_topology::convert;

const SHARING: [&str; 3] = ["owner", "authenticated", "public"];
const OPEN_IN: [&str; 3] = ["window", "slim-window", "tab"];
const FORMS: [&str; 11] = [
    "",
    "error",
    "radio",
    "dropdown",
    "input",
    "textarea",
    "slider",
    "checkbox",
    "switch",
    "tag-select",
    "multi-select",
];
/// The parent field, our name, and Coder's name. Coder's name is empty if it has no such field.
const NAMES: [(&str, &str, &str); 27] = [
    ("", "resources", "Resources"),
    ("", "parameters", "Parameters"),
    ("", "presets", "Presets"),
    ("", "external_auth", "ExternalAuthProviders"),
    ("", "ai_tasks", "AITasks"),
    ("", "ai_task_count", "HasAITasks"),
    ("", "has_external_agents", "HasExternalAgents"),
    ("", "daily_cost", ""),
    ("", "warnings", ""),
    ("Resources", "address", ""),
    ("Resources", "hidden", "hide"),
    ("agents", "os", "operating_system"),
    ("agents", "arch", "architecture"),
    ("agents", "dir", "directory"),
    ("agents", "env", "extra_envs"),
    ("agents", "base_env", "env"),
    ("agents", "connection_timeout", "connection_timeout_seconds"),
    ("agents", "token", ""),
    ("agents", "instance_id", ""),
    ("devcontainers", "env", "envs"),
    ("apps", "share", "sharing_level"),
    ("scripts", "timeout", "timeout_seconds"),
    ("Parameters", "address", ""),
    ("Parameters", "default", "default_value"),
    ("Parameters", "validation", ""),
    ("Presets", "prebuilds", "prebuild"),
    ("prebuild", "ttl", ""),
];

fn translate(within: &str, value: &Value) -> Value {
    let object = match value {
        Value::Array(items) => return items.iter().map(|item| translate(within, item)).collect(),
        Value::Object(object) => object,
        plain => return plain.clone(),
    };
    let mut theirs = Map::new();
    for (key, value) in object {
        let name = NAMES.iter().find(|it| (it.0, it.1) == (within, key)).map_or(&**key, |it| it.2);
        let number_in = |all: &[&str]| json!(all.iter().position(|it| value == it).unwrap());
        let value = match name {
            "" => continue,
            "sharing_level" => number_in(&SHARING),
            "open_in" => number_in(&OPEN_IN),
            "form_type" => number_in(&FORMS),
            "HasAITasks" => json!(value != 0),
            _ => translate(name, value),
        };
        theirs.insert(name.into(), value);
    }
    match within {
        "agents" if value["token"].is_string() => {
            theirs.insert("Auth".into(), json!({"Token": value["token"]}))
        }
        "agents" => theirs.insert("Auth".into(), json!({"InstanceId": value["instance_id"]})),
        "AITasks" => theirs.insert("sidebar_app".into(), json!({"id": value["app_id"]})),
        "prebuild" => {
            let scheduling = json!({"timezone": theirs.remove("timezone"), "schedule": theirs.remove("schedule")});
            theirs.insert("scheduling".into(), scheduling);
            theirs.insert("expiration_policy".into(), json!({"ttl": value["ttl"]}))
        }
        "Parameters" => {
            let parts = value["validation"].as_object().unwrap().iter();
            theirs.extend(parts.map(|(key, part)| (format!("validation_{key}"), part.clone())));
            None
        }
        _ => None,
    };
    theirs.into()
}

/// Normalises for comparison. Drops empty values (except a bound of zero and `Auth`) and app ids,
/// which are made up. Sorts every list except the parameters.
fn normal(within: &str, value: &Value) -> Option<Value> {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> =
                items.iter().map(|it| normal(within, it).unwrap_or_default()).collect();
            if within != "Parameters" {
                items.sort_by_key(Value::to_string);
            }
            (!items.is_empty()).then(|| items.into())
        }
        Value::Object(_) if within == "Auth" => Some(value.clone()),
        Value::Object(object) => {
            let wanted = object.iter().filter(|(key, _)| (within, key.as_str()) != ("apps", "id"));
            let kept: Map<_, _> =
                wanted.filter_map(|(key, it)| Some((key.clone(), normal(key, it)?))).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Number(_) if within.starts_with("validation_") => Some(value.clone()),
        _ => (![json!(null), json!(""), json!(0), json!(false)].contains(value))
            .then(|| value.clone()),
    }
}

tfleet_test_corpus::corpus_test!(every_recorded_plan_and_state_converts_to_its_golden_file);
fn every_recorded_plan_and_state_converts_to_its_golden_file() {
    let corpus = tfleet_test_corpus::dir("coder");
    let (mut compared, mut wrong) = (0, Vec::new());
    for dir in read_dir(corpus).unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_dir())
    {
        let case = dir.file_name().unwrap().to_str().unwrap();
        for kind in ["plan", "state"] {
            let read = |name: String| read_to_string(dir.join(name)).unwrap();
            let ours = convert(
                &read(format!("{case}.tf{kind}.json")),
                &read(format!("{case}.tf{kind}.dot")),
            );
            let ours = ours.unwrap_or_else(|problem| panic!("{case}, {kind}: {problem}"));
            let golden: Value = read(format!("converted_state.{kind}.golden")).parse().unwrap();

            let costs = golden["Resources"].as_array().into_iter().flatten();
            assert_eq!(
                ours.daily_cost,
                costs.filter_map(|it| it["daily_cost"].as_u64()).sum::<u64>(),
                "{case}"
            );
            assert_eq!(
                ours.ai_task_count as usize,
                golden["AITasks"].as_array().map_or(0, Vec::len),
                "{case}"
            );
            let [ours, golden] =
                [translate("", &json!(ours)), golden].map(|it| json!(normal("", &it)));
            wrong.extend(
                (ours != golden)
                    .then(|| format!("{case}, {kind}:\n  ours   {ours}\n  golden {golden}")),
            );
            compared += 1;
        }
    }
    assert!(compared > 0 && wrong.is_empty(), "{}", wrong.join("\n"));
}
