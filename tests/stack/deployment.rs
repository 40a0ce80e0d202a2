//! The deployment itself: its secrets, IAM grants, queues and config changes.

use serde_json::{Value, json};

use crate::fleet::*;
use crate::support::*;

#[test]
fn terraform_state_holds_no_secret() {
    let fleet = Fleet::shared();
    let state = fleet.terraform("state pull").stdout;
    assert_has(&state, "secrets/");
    let server_key = fleet.secret("GET", "server-key", "");
    for secret in [setting("TFLEET_TOKEN"), setting("TFLEET_WEBHOOK_SECRET"), server_key] {
        assert!(!state.contains(&secret));
    }
}

#[test]
fn role_that_may_read_every_bucket_cannot_read_the_admin_token() {
    let fleet = Fleet::shared();
    let bucket = fleet.outputs()["bucket"]["value"].take();
    let reading = |key: &str| {
        format!(
            "provider aws {{ s3_use_path_style = true }}\ndata aws_s3_object it {{\nbucket = {bucket}\nkey = \"{key}\"\n}}"
        )
    };
    fleet.commit("accounts/prod/config", &reading("config/tfleet.json"));
    fleet.commit("accounts/prod/token", &reading("secrets/admin-token"));
    let [config, token] =
        ["config", "token"].map(|it| fleet.webhook("plan", &format!("accounts/prod/{it}")));
    fleet.succeeded(&config);
    assert_eq!(fleet.ended(&token)["status"], "failed");
    assert_has(&fleet.job_log(&token), "403");
}

#[test]
fn deployment_refuses_a_key_that_is_not_the_datas_own() {
    let fleet = Fleet::alone();
    let housekeeping = fleet.outputs()["functions"]["value"]["housekeeping"].take();
    let key = fleet.secret("GET", "variables-key", "");
    fleet.secret("PUT", "variables-key", "another");
    let answer = fleet.invoke(text(&housekeeping));
    fleet.secret("PUT", "variables-key", &key);
    assert_has(&answer.to_string(), "`variables-key` is not the key");
}

#[test]
fn unreadable_message_alone_goes_to_the_dead_letter_queue() {
    let fleet = Fleet::shared();
    let outputs = fleet.outputs();
    let entries = [("junk", "not a wake-up"), ("good", r#"{"wake":"scale-up"}"#)];
    let entries = entries.map(|(id, body)| json!({"Id": id, "MessageBody": body}));
    let batch = json!({"QueueUrl": outputs["queue_url"]["value"], "Entries": entries});
    fleet.aws("sqs", "AmazonSQS.SendMessageBatch", &batch);

    let receive =
        json!({"QueueUrl": outputs["dead_letter_url"]["value"], "MaxNumberOfMessages": 10});
    let dead = poll("there is a dead letter", || {
        let messages = fleet.aws("sqs", "AmazonSQS.ReceiveMessage", &receive)["Messages"].take();
        messages.get(0).is_some().then_some(messages)
    });
    assert_eq!(column(&dead, "Body"), ["not a wake-up"]);
}

#[test]
fn config_changes_under_a_running_apply_a_destroy_does_not_and_every_function_has_the_grants_it_needs()
 {
    let fleet = Fleet::alone();
    fleet.write("main.tf", gate(&fleet, ""));
    let running = fleet.json("apply --workspace during --auto-approve --detach");
    poll("the apply is under way", || fleet.path("started").exists().then_some(()));
    fleet.terraform("apply -auto-approve -input=false -var warm=true");
    let api = "module.fleet.module.api.aws_lambda_function.this";
    let destroy = fleet.try_terraform(&format!(
        "destroy -auto-approve -no-color -refresh=false -var warm=true -target {api}"
    ));
    assert_has(&destroy.exits(1).stderr, text(&running["id"]));
    fleet.write("go", "");
    fleet.succeeded(&running);

    let outputs = fleet.outputs();
    let scale_up = fleet.invoke(text(&outputs["functions"]["value"]["scale-up"]));
    assert_eq!(scale_up, json!({"batchItemFailures": []}));
    for timed in ["pool", "scale-down", "job-retry", "reporter", "housekeeping"] {
        assert_eq!(
            fleet.invoke(text(&outputs["functions"]["value"][timed])),
            Value::Null,
            "{timed}"
        );
    }
    let warm = poll("a runner is warm", || {
        let runners = fleet.json("runner list");
        items(&runners)
            .iter()
            .find(|runner| runner["pool"] == "warm" && runner["status"] == "idle")
            .cloned()
    });
    assert_eq!(fleet.json("plan --workspace during --tag pool=warm")["runner"], warm["id"]);

    // A wake-up call that is denied only causes a delay, so only the logs would show it.
    for (function, group) in outputs["log_groups"]["value"].as_object().unwrap() {
        let refused = |line: &&Value| {
            line["error"]
                .as_str()
                .is_some_and(|e| e.contains("AccessDenied") || e.contains("not authorized"))
        };
        assert_eq!(fleet.function_log(group).iter().find(refused), None, "{function}");
    }
}

#[test]
fn backup_through_the_api_opens_on_a_laptop() {
    let (fleet, laptop) = (Fleet::alone(), Sandbox::without_engine());
    std::fs::create_dir(fleet.path("kept")).unwrap();
    fleet.write("kept/main.tf", ECHO);
    fleet.json("apply kept --workspace w --auto-approve");
    laptop.install("age-keygen", &tool("policy/bin/age-keygen"));
    laptop.by_hand("age-keygen", "", &["-o", "key"]);
    let (file, recipient) =
        (laptop.path("backup.age"), laptop.by_hand("age-keygen", "", &["-y", "key"]));
    let backup = fleet.json(&format!("backup {} --server --recipient {recipient}", file.display()));
    assert_has(&backup["left_out"].to_string(), "webhook-");
    laptop.json("restore backup.age --identity key");
    assert_eq!(laptop.resources_in_state(), ["echo"]);
}
