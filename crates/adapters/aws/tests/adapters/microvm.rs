use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use serde_json::{Value, json};
use tfleet_aws::MicroVmCompute;
use tfleet_config::Config;
use tfleet_ports::memory::ManualClock;
use tfleet_ports::{Clock, Compute, Shape, SystemClock, Terminated, contract};
use tfleet_types::{LaunchError, MachineId};

use crate::services::{MiniStack, Script, launch};

const POOL: &str =
    "[[pools]]\nprovider = 'microvm'\nmax_life = '8h'\ncompute.image_arn = 'arn:image'";
const DAY: u64 = 24 * 3600;

fn provider(sdk: &SdkConfig) -> MicroVmCompute {
    let settings = json!({"ingress_connector": "NO_INGRESS", "logs": {"role_arn": "role", "log_group": "logs"}});
    provider_with(sdk, settings, POOL)
}

fn provider_with(sdk: &SdkConfig, settings: Value, pool: &str) -> MicroVmCompute {
    let (settings, config) =
        (serde_json::from_value(settings).unwrap(), Config::parse(pool).unwrap());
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
        let error = MicroVmCompute::check(&Config::parse(&POOL.replace(from, to)).unwrap())
            .unwrap_err()
            .message;
        assert!(error.starts_with(cause), "{error}");
    }
}

#[tokio::test]
async fn launch_waits_for_an_image_that_is_being_built_and_takes_the_size_asked_for() {
    let (key, data) = launch();
    for (status, name) in [(404, "ResourceNotFoundException"), (400, "ValidationException")] {
        let script = Script::new([error(status, name), (200, json!({"state": "UPDATING"}))]).await;
        let refused = provider(&script.sdk).launch(&key, &shape(), &data).await;
        assert_eq!(
            refused,
            Err(LaunchError::NoCapacity("the image arn:image is being built".into()))
        );
    }

    let script = Script::new([(200, microvm("mvm-1", "PENDING"))]).await;
    let pool = format!("{POOL}\ncompute.sizes.4096 = 'arn:large'");
    let provider = provider_with(&script.sdk, json!({"ingress_connector": "NO_INGRESS"}), &pool);
    let mut shape = shape();
    shape.asked.set("memory_mib=4096").unwrap();
    provider.launch(&key, &shape, &data).await.unwrap();
    assert_eq!(script.sent("imageIdentifier"), ["arn:large"]);
    assert_eq!(script.sent("executionRoleArn"), [Value::Null]);
}

fn days_ago(days: u64) -> u64 {
    ManualClock::default().now().as_millis() / 1000 - days * DAY
}

/// Runs housekeeping on the image. Returns the warning, and any call made after the two listings.
async fn maintain(
    settings: Value,
    versions: &[(&str, &str, u64)],
) -> (String, Option<(String, Value)>) {
    let version = |(number, &(base, state, age)): (usize, &(&str, &str, u64))| {
        json!({
            "imageArn": "arn:image", "imageVersion": format!("{}.0", number + 1), "state": state,
            "status": "ACTIVE", "createdAt": days_ago(age), "baseImageArn": "arn:base",
            "baseImageVersion": base, "buildRoleArn": "builder", "hooks": {"port": 9000},
            "codeArtifact": {"uri": "s3://source"},
        })
    };
    let bases = [("3", "RECALLED", 1), ("2", "AVAILABLE", 10), ("1", "DEPRECATED", 99)]
        .map(|(it, status, age)| json!({"imageVersion": it, "status": status, "createdAt": days_ago(age)}));
    let versions: Vec<_> = versions.iter().enumerate().map(version).collect();
    let script = Script::new(
        [json!({"items": versions}), json!({"items": bases}), json!({})].map(|it| (200, it)),
    )
    .await;
    let (_, warning) = provider_with(&script.sdk, settings, POOL).maintain().await.remove(0);
    let change =
        script.requests.lock().get(2).map(|it| (format!("{} {}", it.method, it.path), it.fields()));
    (warning.unwrap_or_default(), change)
}

#[tokio::test]
async fn built_image_follows_its_base_and_sheds_old_versions_and_any_other_is_warned_of() {
    let given = json!({"ingress_connector": "NO_INGRESS"});
    let built = || json!({"ingress_connector": "NO_INGRESS", "built_images": ["arn:image"], "follows_base_image": true});
    let old = ("1.0", "SUCCESSFUL", 30);

    let (warning, change) = maintain(given, &[old]).await;
    let expiry = ManualClock::default().now() + Duration::from_secs(80 * DAY);
    assert!(
        warning
            .ends_with(&format!("version 1 of its base image, which stops running about {expiry}")),
        "{warning}"
    );
    assert_eq!(change, None);

    let (call, fields) = maintain(built(), &[old]).await.1.unwrap();
    assert!(call.starts_with("PUT") && fields["baseImageVersion"].is_null(), "{call} {fields}");
    assert_eq!(
        (&fields["hooks"]["port"], &fields["codeArtifact"]["uri"]),
        (&json!(9000), &json!("s3://source"))
    );

    let (warning, change) = maintain(built(), &[old, ("2.0", "FAILED", 0)]).await;
    assert!(
        warning.starts_with("the last build of arn:image failed") && change.is_none(),
        "{warning}"
    );
    assert_eq!(maintain(built(), &[old, ("2.0", "SUCCESSFUL", 0)]).await, (String::new(), None));
    let (call, _) = maintain(built(), &[old, ("2.0", "SUCCESSFUL", 1)]).await.1.unwrap();
    assert!(call.starts_with("DELETE") && call.ends_with("/versions/1.0"), "{call}");
}
