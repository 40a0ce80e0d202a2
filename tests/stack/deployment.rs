use serde_json::{Value, json};

use crate::fleet::*;
use crate::support::*;

#[test]
fn terraform_state_holds_no_secret() {
    let fleet = Fleet::shared();
    let state = fleet.terraform("state pull").stdout;
    let admin_token = text(&fleet.outputs()["admin_token_parameter"]["value"]).to_owned();
    let server_key =
        json!({"Name": admin_token.replace("admin-token", "server-key"), "WithDecryption": true});
    let server_key = fleet.aws("ssm", "AmazonSSM.GetParameter", &server_key);
    assert_has(&state, &admin_token);
    for secret in [
        &setting("TFLEET_TOKEN"),
        &setting("TFLEET_WEBHOOK_SECRET"),
        text(&server_key["Parameter"]["Value"]),
    ] {
        assert!(!state.contains(secret));
    }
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
fn config_changes_under_a_running_apply_and_every_function_has_the_grants_it_needs() {
    let fleet = Fleet::alone();
    fleet.write("main.tf", gate(&fleet, ""));
    let running = fleet.json("apply --workspace during --auto-approve --detach");
    poll("the apply is under way", || fleet.path("started").exists().then_some(()));
    fleet.terraform("apply -auto-approve -input=false -var warm=true");
    fleet.write("go", "");
    fleet.succeeded(&running);

    let outputs = fleet.outputs();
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

    // A wake-up that is refused costs only time, so nothing else would show it.
    for (function, group) in outputs["log_groups"]["value"].as_object().unwrap() {
        let refused = |line: &&Value| {
            line["error"]
                .as_str()
                .is_some_and(|e| e.contains("AccessDenied") || e.contains("not authorized"))
        };
        assert_eq!(fleet.function_log(group).iter().find(refused), None, "{function}");
    }
}
