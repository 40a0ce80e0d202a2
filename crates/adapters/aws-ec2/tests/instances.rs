//! The EC2 provider: its contract on MiniStack, and scripted answers for what no emulator does.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../../aws/tests/services/mod.rs"]
mod services;

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tfleet_aws_ec2::{Ec2Compute, Ec2Settings};
use tfleet_config::Config;
use tfleet_ports::memory::ManualClock;
use tfleet_ports::{Compute, LaunchKey, Shape, SystemClock, Terminated, contract};
use tfleet_types::{Digest, LaunchError, MachineId};

use crate::services::{MiniStack, Script};

const MARKET: &str = "TargetCapacitySpecification.DefaultTargetCapacityType";

/// A pool whose `compute` table has `changes` made to it.
fn config(changes: Value) -> Config {
    let mut compute = json!({
        "launch_template": {"id": "lt-1", "version": "7"}, "agent_sha256": Digest::of("agent"),
        "instance_types": ["m7i.large", "m6i.large"], "subnet_ids": ["subnet-a", "subnet-b"],
        "tags": {"team": "ops", "tfleet:fleet": "another"},
    });
    compute.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let shapes = json!({"cpu": {"max": 12}, "memory_mib": {"allowed": [4096, 65536]}});
    let pool = json!({"provider": "ec2", "max_life": "8h", "compute": compute, "shapes": shapes});
    let config = json!({"pools": [pool]});
    Config::parse_json(config.to_string().as_bytes()).unwrap()
}

fn provider(sdk: &SdkConfig, changes: Value) -> Ec2Compute {
    let settings = Ec2Settings { fleet: "fleet".into() };
    Ec2Compute::new(sdk, settings, &config(changes), Arc::new(ManualClock::default())).unwrap()
}

fn shape(interruptible: bool) -> Shape {
    Shape { interruptible, max_life: Some(Duration::from_secs(7200)), ..Shape::default() }
}

async fn launch(script: &Script, spot: &str, interruptible: bool) -> Result<String, LaunchError> {
    let ((key, data), ec2) = (services::launch(), provider(&script.sdk, json!({"spot": spot})));
    Ok(ec2.launch(&key, &shape(interruptible), &data).await?.to_string())
}

fn items<'a>(all: impl IntoIterator<Item = &'a &'a str>, item: impl Fn(&str) -> String) -> String {
    all.into_iter().map(|one| format!("<item>{}</item>", item(one))).collect()
}

fn fleet(instances: &[&str], errors: &[&str]) -> (u16, String) {
    let made = items(instances, |id| format!("<instanceIds><item>{id}</item></instanceIds>"));
    let errors = items(errors, |code| {
        format!("<errorCode>{code}</errorCode><errorMessage>in words</errorMessage>")
    });
    let body = format!("<errorSet>{errors}</errorSet><fleetInstanceSet>{made}</fleetInstanceSet>");
    (200, format!("<CreateFleetResponse>{body}</CreateFleetResponse>"))
}

fn error(status: u16, code: &str) -> (u16, String) {
    let message = "in words. Encoded authorization failure message: 4GIOHlTkIaWHQD0Q";
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    (status, format!("<Response><Errors>{error}</Errors></Response>"))
}

/// Each of `instances` is an id and a state.
fn in_state(instances: &[&str], element: &str) -> String {
    items(instances, |instance| {
        let (id, state) = instance.split_once(' ').unwrap();
        let tags = "<tagSet><item><key>tfleet:runner</key><value>runner-1</value></item></tagSet>";
        format!("<instanceId>{id}</instanceId><{element}><name>{state}</name></{element}>{tags}")
    })
}

fn described(instances: &[&str], next: &str) -> (u16, String) {
    let found = format!(
        "<item><instancesSet>{}</instancesSet></item>",
        in_state(instances, "instanceState")
    );
    let body = format!("<reservationSet>{found}</reservationSet><nextToken>{next}</nextToken>");
    (200, format!("<DescribeInstancesResponse>{body}</DescribeInstancesResponse>"))
}

fn ending(instances: &[&str]) -> (u16, String) {
    let body = format!("<instancesSet>{}</instancesSet>", in_state(instances, "currentState"));
    (200, format!("<TerminateInstancesResponse>{body}</TerminateInstancesResponse>"))
}

fn ids<const N: usize>(ids: [&str; N]) -> Vec<MachineId> {
    ids.map(|id| id.parse().unwrap()).into()
}

#[tokio::test]
async fn instances_keep_the_contract() {
    let stack = MiniStack::start().await;
    let fields = [("LaunchTemplateName", "runner"), ("LaunchTemplateData.ImageId", "ami-12345678")];
    let created = stack.query("ec2", "CreateLaunchTemplate", fields).await;
    let id = created.split(['<', '>']).find(|text| text.starts_with("lt-")).unwrap();
    let template = json!({"launch_template": {"id": id, "version": "1"}});
    let ec2 = provider(&stack.remembering_launches().await, template);
    contract::compute(&ec2, &shape(false), &SystemClock).await;
}

#[tokio::test]
async fn jobs_shape_takes_the_place_of_the_pools_types_image_disk_and_market() {
    for (asked, expected) in [
        (
            "instance_type=r7i.2xlarge image=ami-9 spot=true",
            "spot | ImageId=ami-9 InstanceType=r7i.2xlarge Priority=0.0 SubnetId=subnet-a",
        ),
        (
            "cpu=8",
            "on-demand lowest-price | InstanceRequirements.AcceleratorCount.Max=0 \
             InstanceRequirements.MemoryMiB.Max=65536 InstanceRequirements.MemoryMiB.Min=2048 \
             InstanceRequirements.VCpuCount.Max=12 InstanceRequirements.VCpuCount.Min=8 \
             SubnetId=subnet-a",
        ),
        (
            "disk_gib=200",
            "on-demand prioritized | BlockDeviceMapping.1.DeviceName=/dev/sda1 \
             BlockDeviceMapping.1.Ebs.DeleteOnTermination=true \
             BlockDeviceMapping.1.Ebs.Encrypted=true BlockDeviceMapping.1.Ebs.KmsKeyId=key \
             BlockDeviceMapping.1.Ebs.VolumeSize=200 BlockDeviceMapping.1.Ebs.VolumeType=gp3 \
             InstanceType=m7i.large Priority=0.0 SubnetId=subnet-a",
        ),
    ] {
        let (script, mut shape) = (Script::new([fleet(&["i-1"], &[])]).await, shape(false));
        asked.split(' ').for_each(|pair| shape.asked.set(pair).unwrap());
        let volume = json!({"root_volume": {"device_name": "/dev/sda1", "kms_key_arn": "key"}});
        let (key, data) = services::launch();
        provider(&script.sdk, volume).launch(&key, &shape, &data).await.unwrap();

        let fields = script.requests.lock()[0].fields();
        let market = [MARKET, "OnDemandOptions.AllocationStrategy"].map(|it| fields[it].as_str());
        let first_choice = fields.as_object().unwrap().iter().filter_map(|(name, value)| {
            let name = name.strip_prefix("LaunchTemplateConfigs.1.Overrides.1.")?;
            Some(format!("{name}={}", value.as_str()?))
        });
        let market = market.into_iter().flatten().chain(["|"]).map(str::to_owned);
        assert_eq!(market.chain(first_choice).collect::<Vec<_>>().join(" "), expected);
    }
}

#[tokio::test]
async fn one_instant_fleet_offers_every_type_in_every_subnet_with_user_data_and_our_tags_last() {
    let script = Script::new([fleet(&["i-1"], &[])]).await;
    assert_eq!(launch(&script, "plans", false).await.unwrap(), "i-1");
    let fields = script.requests.lock()[0].fields();
    let field = |name: &str| fields[name].as_str().unwrap_or_default();
    let below = |prefix: &str| -> Vec<_> {
        let all = fields.as_object().unwrap().keys();
        all.filter(|name| name.starts_with(prefix)).map(|name| field(name)).collect()
    };
    assert_eq!(
        [field("Type"), field("TargetCapacitySpecification.TotalTargetCapacity")],
        ["instant", "1"]
    );
    let choices = "m7i.large 0.0 subnet-a m7i.large 0.0 subnet-b m6i.large 1.0 subnet-a m6i.large 1.0 subnet-b";
    assert_eq!(below("LaunchTemplateConfigs.1.Overrides").join(" "), choices);
    for (number, kind) in (1..).zip(["fleet", "instance", "volume", "network-interface"]) {
        let tags = format!(
            "{kind} team ops tfleet:fleet fleet tfleet:pool default tfleet:runner runner-1"
        );
        assert_eq!(below(&format!("TagSpecification.{number}")).join(" "), tags);
    }
    let ["lt-1", user_data, "7"] = below("LaunchTemplateConfigs.1.LaunchTemplateSpecification")[..]
    else {
        panic!("{fields}")
    };
    let user_data = String::from_utf8(STANDARD.decode(user_data).unwrap()).unwrap();
    assert!(
        user_data.contains("\nlaunch_token='launch-token'\n")
            && user_data.contains("\nmax_life='7200'\n")
    );
}

#[tokio::test]
async fn applies_run_on_demand_unless_the_pool_says_otherwise() {
    for (spot, interruptible, market) in [
        ("plans", true, "spot"),
        ("plans", false, "on-demand"),
        ("always", false, "spot"),
        ("never", true, "on-demand"),
    ] {
        let script = Script::new([fleet(&["i-1"], &[])]).await;
        launch(&script, spot, interruptible).await.unwrap();
        assert_eq!(script.sent(MARKET), [market], "{spot}");
    }
}

#[tokio::test]
async fn spot_falls_back_to_on_demand_with_a_new_token() {
    for refusal in [
        fleet(&[], &["InsufficientInstanceCapacity"]),
        error(403, "AuthFailure.ServiceLinkedRoleCreationNotPermitted"),
    ] {
        let script = Script::new([refusal, fleet(&["i-1"], &[])]).await;
        assert!(matches!(launch(&script, "plans", true).await, Err(LaunchError::NoCapacity(_))));
        let ((key, data), ec2) = (services::launch(), provider(&script.sdk, json!({})));
        ec2.launch(&LaunchKey { attempt: 2, ..key }, &shape(true), &data).await.unwrap();
        assert_eq!(script.sent(MARKET), ["spot", "on-demand"]);
        assert_eq!(script.sent("ClientToken"), ["runner-1-1", "runner-1-2"]);
    }
}

#[tokio::test]
async fn launch_of_unknown_outcome_never_falls_back_and_replays_to_the_byte() {
    for answer in [
        error(500, "InternalError"),
        error(400, "IdempotentParameterMismatch"),
        (200, "cut o".into()),
    ] {
        let script = Script::new([answer]).await;
        for _replay in 0..2 {
            let launched = launch(&script, "always", true).await;
            assert!(matches!(launched, Err(LaunchError::Unconfirmed(_))), "{launched:?}");
        }
        let requests = script.requests.lock();
        assert!(requests.iter().all(|request| request.body == requests[0].body));
    }
}

#[tokio::test]
async fn errors_inside_and_outside_a_200_are_classified_and_described() {
    use LaunchError::{Invalid, NoCapacity, Throttled};
    for (answer, expected) in [
        (fleet(&["i-1"], &["InsufficientInstanceCapacity"]), Ok("i-1".into())),
        (
            fleet(&[], &["InvalidSubnetID.NotFound", "VcpuLimitExceeded", "VcpuLimitExceeded"]),
            Err(NoCapacity("VcpuLimitExceeded: in words".into())),
        ),
        (
            fleet(&[], &["RequestLimitExceeded"]),
            Err(NoCapacity("RequestLimitExceeded: in words".into())),
        ),
        (
            fleet(&[], &["InvalidAMIID.NotFound"]),
            Err(Invalid("InvalidAMIID.NotFound: in words".into())),
        ),
        (
            error(403, "UnauthorizedOperation"),
            Err(Invalid("UnauthorizedOperation: in words.".into())),
        ),
        (
            error(503, "RequestLimitExceeded"),
            Err(Throttled("RequestLimitExceeded: in words.".into())),
        ),
        (
            error(500, "InsufficientInstanceCapacity"),
            Err(NoCapacity("InsufficientInstanceCapacity: in words.".into())),
        ),
    ] {
        assert_eq!(launch(&Script::new([answer]).await, "never", false).await, expected);
    }
}

#[tokio::test]
async fn list_asks_by_tag_and_follows_empty_pages() {
    let pages = [
        described(&["i-1 pending"], "2"),
        described(&[], "3"),
        described(&["i-2 shutting-down"], ""),
    ];
    let script = Script::new(pages).await;
    let machines = provider(&script.sdk, json!({})).list().await.unwrap();
    let listed: Vec<_> =
        machines.iter().map(|machine| (machine.id.as_str(), machine.stopped)).collect();
    assert_eq!(listed, [("i-1", false), ("i-2", true)]);
    assert_eq!(machines[0].runner.as_ref().unwrap().as_str(), "runner-1");
    assert_eq!(
        (script.sent("Filter.1.Name"), script.sent("Filter.1.Value.1")),
        (vec!["tag:tfleet:fleet".into(); 3], vec!["fleet".into(); 3])
    );
}

#[tokio::test]
async fn neither_a_late_describe_nor_shutting_down_is_death() {
    let script = Script::new([
        described(&["i-dead terminated", "i-live running"], ""),
        ending(&["i-live shutting-down"]),
    ])
    .await;
    let ended =
        provider(&script.sdk, json!({})).terminate(&ids(["i-dead", "i-live", "i-new"])).await;
    assert_eq!(ended, Ok(Terminated { dead: ids(["i-dead"]), unknown: ids(["i-new"]) }));
    assert_eq!(script.sent("InstanceId.1"), [Value::Null, "i-live".into()]);
}

#[tokio::test]
async fn instance_that_cannot_be_ended_shelters_no_other() {
    let refusal = || error(400, "InvalidInstanceID.NotFound");
    let answers = [
        described(&["i-1 running", "i-2 running"], ""),
        refusal(),
        refusal(),
        ending(&["i-2 terminated"]),
    ];
    let script = Script::new(answers).await;
    let ended = provider(&script.sdk, json!({})).terminate(&ids(["i-1", "i-2"])).await;
    assert_eq!(ended, Ok(Terminated { dead: ids(["i-2"]), unknown: Vec::new() }));
}

#[test]
fn each_mistake_in_a_pool_is_named() {
    for (changes, cause) in [
        (json!({"subnet_ids": []}), "`subnet_ids` must be from 1"),
        (json!({"spot": "sometimes"}), "unknown variant `sometimes`"),
        (json!({"setup_script": "x".repeat(8193)}), "`setup_script` is over 8192 bytes"),
    ] {
        let error = Ec2Compute::check(&config(changes)).unwrap_err().message;
        assert!(error.starts_with("pool `default`: ") && error.contains(cause), "{error}");
    }
}
