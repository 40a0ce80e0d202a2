use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use serde_json::{Value, json};
use tfleet_aws::MicroVmCompute;
use tfleet_model::config::Config;
use tfleet_model::{LaunchError, MachineId};
use tfleet_ports::memory::ManualClock;
use tfleet_ports::{Compute, Shape, SystemClock, Terminated, contract};

use crate::services::{MiniStack, Script, launch};

const POOL: &str =
    "[[pools]]\nprovider = 'microvm'\nmax_life = '8h'\ncompute.image_arn = 'arn:image'";

fn provider(sdk: &SdkConfig) -> MicroVmCompute {
    let settings = json!({"ingress_connector": "NO_INGRESS", "logs": {"role_arn": "role", "log_group": "logs"}});
    let (settings, config) =
        (serde_json::from_value(settings).unwrap(), Config::parse(POOL).unwrap());
    MicroVmCompute::new(sdk, settings, &config, Arc::new(ManualClock::default())).unwrap()
}

fn shape() -> Shape {
    Shape { max_life: Some(Duration::from_secs(7200)), ..Shape::default() }
}

fn microvm(id: &str, state: &str) -> Value {
    json!({"microvmId": id, "state": state, "startedAt": 1_800_000_000})
}

fn error(status: u16, name: &str) -> (u16, Value) {
    (status, json!({"__type": name, "message": "in words"}))
}

#[tokio::test]
async fn microvms_keep_the_contract() {
    let stack = MiniStack::start().await;
    contract::compute(&provider(&stack.remembering_launches().await), &shape(), &SystemClock).await;
}

#[tokio::test]
async fn launch_has_a_duration_no_ingress_no_idle_policy_and_repeats_after_a_lost_answer() {
    let script =
        Script::new([error(500, "InternalServerException"), (200, microvm("mvm-1", "PENDING"))])
            .await;
    let (key, data) = launch();
    assert_eq!(
        provider(&script.sdk).launch(&key, &shape(), &data).await.unwrap().as_str(),
        "mvm-1"
    );
    let expected = json!({
        "clientToken": "runner-1-1", "imageIdentifier": "arn:image", "maximumDurationInSeconds": 7200,
        "runHookPayload": serde_json::to_string(&data).unwrap(), "ingressNetworkConnectors": ["NO_INGRESS"],
        "executionRoleArn": "role", "logging": {"cloudWatch": {"logGroup": "logs"}},
    });
    let sent: Vec<_> = script.requests.lock().iter().map(|request| request.fields()).collect();
    assert_eq!(sent, [expected.clone(), expected]);
}

#[tokio::test]
async fn launch_errors_are_told_apart_by_name_and_not_by_status() {
    use LaunchError::{Invalid, NoCapacity, Throttled, Unconfirmed};
    type Kind = fn(String) -> LaunchError;
    let quota = "; a new one has 8 GB of memory in all)";
    let cases: [(_, Kind, _); 9] = [
        (error(402, "ServiceQuotaExceededException"), NoCapacity, quota),
        (error(500, "InsufficientCapacityException"), NoCapacity, "in words"),
        (error(400, "ThrottlingException"), Throttled, "in words"),
        (error(429, "ThrottlingException"), Throttled, "in words"),
        (error(500, "InternalServerException"), Unconfirmed, "in words"),
        (error(409, "ConflictException"), Unconfirmed, "in words"),
        (error(404, "ResourceNotFoundException"), Invalid, "ResourceNotFoundException: in words"),
        (error(403, "AccessDeniedException"), Invalid, "AccessDeniedException: in words"),
        ((403, json!({})), Invalid, "HTTP 403 (this region may have no MicroVMs)"),
    ];
    for (answer, kind, words) in cases {
        let (script, (key, data)) = (Script::new([answer]).await, launch());
        let error = provider(&script.sdk).launch(&key, &shape(), &data).await.unwrap_err();
        assert_eq!(
            std::mem::discriminant(&error),
            std::mem::discriminant(&kind(String::new())),
            "{error}"
        );
        assert!(error.to_string().ends_with(words), "{error}");
    }
}

#[tokio::test]
async fn list_follows_pages_and_drops_the_dead_and_the_repeated() {
    let pages = [
        json!({"items": [microvm("a", "RUNNING"), microvm("dead", "TERMINATED")], "nextToken": "2"}),
        json!({"items": [], "nextToken": "3"}),
        json!({"items": [microvm("a", "RUNNING"), microvm("b", "TERMINATING"), microvm("dead", "RUNNING")]}),
    ];
    let script = Script::new(pages.map(|page| (200, page))).await;
    let machines = provider(&script.sdk).list().await.unwrap();
    let listed: Vec<_> =
        machines.iter().map(|machine| (machine.id.as_str(), machine.stopped)).collect();
    assert_eq!(listed, [("a", false), ("b", true)]);
    assert_eq!(
        script.requests.lock()[2].path,
        "/2025-09-09/microvms?maxResults=50&nextToken=3&imageIdentifier=arn%3Aimage"
    );

    let script = Script::new([error(404, "ResourceNotFoundException")]).await;
    assert_eq!(provider(&script.sdk).list().await, Ok(Vec::new()));
}

#[tokio::test]
async fn only_a_terminated_state_confirms_a_death() {
    let id: Vec<MachineId> = vec!["a".parse().unwrap()];
    let (asked, state) = (|| (200, json!({})), |state| (200, microvm("a", state)));
    let dead = Terminated { dead: id.clone(), ..Terminated::default() };
    for (answers, expected) in [
        (vec![asked(), state("RUNNING"), state("TERMINATING"), state("TERMINATED")], dead.clone()),
        (vec![error(409, "ConflictException"), state("TERMINATED")], dead),
        (vec![asked(), state("TERMINATING")], Terminated::default()),
        (vec![error(403, "AccessDeniedException"), state("RUNNING")], Terminated::default()),
        (
            vec![error(404, "ResourceNotFoundException")],
            Terminated { unknown: id.clone(), ..Terminated::default() },
        ),
    ] {
        let script = Script::new(answers).await;
        assert_eq!(provider(&script.sdk).terminate(&id).await, Ok(expected));
        assert_eq!(script.requests.lock()[0].method, "DELETE");
    }
}

#[test]
fn each_mistake_in_a_pool_is_named() {
    for (from, to, cause) in [
        ("8h", "9h", "pool `default`: a MicroVM's `max_life` is at most 8h"),
        ("max_life = '8h'", "", "pool `default`: it needs a `max_life`"),
        ("image_arn", "image", "pool `default`: in `compute`: unknown field `image`"),
    ] {
        let error =
            MicroVmCompute::check(&Config::parse(&POOL.replace(from, to)).unwrap()).unwrap_err();
        assert!(error.starts_with(cause), "{error}");
    }
}
