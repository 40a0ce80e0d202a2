//! Triggers and searches in a team with many workspaces.

use std::time::Instant;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tfleet_api_types::{EdgeRequest, JobRequest, SearchQuery};
use tfleet_client::{Client, Payload};
use tfleet_ports::Function;
use tfleet_types::{Operation, Principal};

use crate::measure::median;
use crate::plane::Plane;

async fn push(client: &Client, name: &str, serial: usize, resources: usize) {
    let instance = |n| {
        json!({"index_key": n, "attributes": {
            "id": format!("i-{name}-{n}"), "arn": format!("arn:aws:ec2:eu-west-1:123456789012:instance/i-{name}-{n}"), "name": format!("web-{n}"),
        }})
    };
    let block = json!({"mode": "managed", "type": "aws_instance", "name": "web", "instances": Value::from_iter((0..resources).map(instance))});
    let state = json!({"version": 4, "lineage": name, "serial": serial, "outputs": {"zone": {"value": serial}}, "resources": [block]});
    client
        .push_state(&name.parse().unwrap(), &Payload::Bytes(state.to_string().into()), false, None)
        .await
        .unwrap();
}

/// Each workspace has 100 resources, and reads the one before it in a chain of ten.
async fn with_workspaces(count: usize) -> (Plane, Client) {
    let plane = Plane::start("").await;
    let (client, control) = (plane.new_user().await, plane.app.control());
    stream::iter(0..count)
        .for_each_concurrent(8, async |n| push(&client, &format!("w{n}"), 1, 100).await)
        .await;
    control.fleet().run(Function::Reporter).await.unwrap();
    for n in (0..count).filter(|n| n % 10 > 0) {
        link(&plane, &format!("w{n}"), &format!("w{}", n - 1)).await;
    }
    control.fleet().run(Function::Reporter).await.unwrap();
    (plane, client)
}

async fn link(plane: &Plane, reader: &str, source: &str) {
    let request = EdgeRequest { source: source.into(), outputs: Vec::new(), remove: false };
    tfleet_dependencies::change_manual_edge(
        plane.app.control(),
        &Principal::admin(),
        &reader.parse().unwrap(),
        &request,
    )
    .await
    .unwrap();
}

pub(crate) async fn run() {
    for count in [10, 1000] {
        let (plane, client) = with_workspaces(count).await;
        let control = plane.app.control();
        let functions = plane.keep_functions_running();
        client
            .submit(&JobRequest {
                operation: Operation::Apply,
                workspace: "app".parse().ok(),
                ..crate::plan(0)
            })
            .await
            .unwrap();
        plane.agents.have_finished(1).await;
        drop(functions);
        push(&client, "net", 1, 0).await;
        link(&plane, "app", "net").await;
        control.fleet().run(Function::Reporter).await.unwrap();

        push(&client, "net", 2, 0).await;
        let before = plane.store_calls();
        control.fleet().run(Function::Reporter).await.unwrap();
        let [reads, commits] = [0, 1].map(|kind| plane.store_calls()[kind] - before[kind]);
        let trigger = client.trigger(&"app".parse().unwrap()).await.unwrap().unwrap();
        assert!(trigger.job.is_some(), "{trigger:?}");
        println!("a trigger among {count} workspaces: {reads} reads and {commits} commits");

        for text in ["i-w7-42", "aws_instance"] {
            let mut times = Vec::new();
            for _ in 0..11 {
                let started = Instant::now();
                assert!(
                    !client
                        .search(&SearchQuery { text: text.into() })
                        .await
                        .unwrap()
                        .items
                        .is_empty()
                );
                times.push(started.elapsed());
            }
            println!("a search for {text} among {} resources: {:.3} s", count * 100, median(times));
        }
    }
}
