//! The contract suite for [`Compute`].

use std::time::Duration;

use tfleet_api_types::LaunchData;
use tfleet_types::{MachineId, RunnerId, Timestamp};

use crate::{Clock, Compute, LaunchKey, Shape};

/// `shape` must be a shape that the provider can launch.
pub async fn compute(compute: &dyn Compute, shape: &Shape, clock: &dyn Clock) {
    let launch = async |n| {
        let runner = RunnerId::generate(Timestamp::from_millis(0), n);
        let data = LaunchData {
            api_url: "http://127.0.0.1:1".into(),
            runner: runner.clone(),
            launch_token: "token".into(),
        };
        compute.launch(&LaunchKey { runner, attempt: 1 }, shape, &data).await.unwrap()
    };
    let listed = async || -> Vec<MachineId> {
        let mut ids: Vec<_> = compute.list().await.unwrap().into_iter().map(|m| m.id).collect();
        ids.sort();
        ids
    };
    let dead = async |id: &MachineId| {
        compute.terminate(std::slice::from_ref(id)).await.unwrap().dead.contains(id)
    };

    let (first, replay) = futures_util::join!(launch(1), launch(1));
    assert_eq!(replay, first, "a replay gives the same machine");
    let second = launch(2).await;
    assert_ne!(second, first);

    let mut both = vec![first.clone(), second.clone()];
    both.sort();
    eventually(clock, "both machines are listed", async || listed().await == both).await;
    assert!(compute.list().await.unwrap().iter().all(|machine| !machine.stopped));

    eventually(clock, "termination is confirmed", async || dead(&first).await).await;
    assert!(dead(&first).await, "a dead machine stays confirmed dead");
    let only_second = async || listed().await == std::slice::from_ref(&second);
    eventually(clock, "only the other machine is listed", only_second).await;

    eventually(clock, "termination is confirmed", async || dead(&second).await).await;
    eventually(clock, "nothing is listed", async || listed().await.is_empty()).await;
}

/// Waits for a condition, and panics if it does not come.
pub async fn eventually(clock: &dyn Clock, what: &str, holds: impl AsyncFn() -> bool) {
    let deadline = clock.now() + Duration::from_secs(120);
    while !holds().await {
        assert!(clock.now() < deadline, "gave up waiting until {what}");
        clock.sleep(Duration::from_millis(50)).await;
    }
}
