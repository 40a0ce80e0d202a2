use serde_json::{Value, json};
use tfleet_api_types::LifecycleStatus;
use tfleet_ports::Clock;
use tfleet_templates::set_schedule;
use tfleet_types::Timestamp;

use crate::world::*;

const NOTHING: [&str; 0] = [];

fn at(time: &str) -> Timestamp {
    serde_json::from_value(time.into()).unwrap()
}

impl World {
    /// With the workspace `a`, on Monday the 7th of January 2041, at noon in Berlin.
    async fn scheduled(schedule: Value) -> Self {
        let world = Self::of(&blueprint()).await;
        world.until("2041-01-07T11:00:00Z").await;
        world.build(&developer("ann"), "create", "a", json!({"schedule": schedule})).await.unwrap();
        world
    }

    async fn until(&self, time: &str) -> Vec<&'static str> {
        self.clock.advance(at(time).since(self.clock.now()));
        self.after("0s").await;
        self.work_off().await
    }
}

fn office_hours() -> Value {
    json!({"start_at": "0 8 * * MON-FRI", "stop_at": "0 18 * * *", "time_zone": "Europe/Berlin"})
}

#[tokio::test]
async fn workspace_keeps_office_hours_by_its_own_clock() {
    let world = World::scheduled(office_hours()).await;
    assert_eq!(world.until("2041-01-07T16:59:59Z").await, NOTHING);
    assert_eq!(world.until("2041-01-07T17:00:00Z").await, ["stop"]);
    assert_eq!(world.until("2041-01-08T06:59:59Z").await, NOTHING);
    assert_eq!(world.until("2041-01-08T07:00:00Z").await, ["start"]);

    // The owner's manual start or stop holds until the next scheduled time.
    world.build(&developer("ann"), "stop", "a", json!({})).await.unwrap();
    assert_eq!(world.until("2041-01-08T18:00:00Z").await, NOTHING);
    world.build(&developer("ann"), "start", "a", json!({})).await.unwrap();
    assert_eq!(world.until("2041-01-09T08:00:00Z").await, NOTHING);
    assert_eq!(world.lifecycle("a").await.next.stop, Some(at("2041-01-09T17:00:00Z")));
}

#[tokio::test]
async fn after_an_outage_the_later_of_a_missed_start_and_stop_counts() {
    let world = World::scheduled(office_hours()).await;
    assert_eq!(world.until("2041-01-09T09:00:00Z").await, NOTHING);
    assert_eq!(world.until("2041-01-12T09:00:00Z").await, ["stop"]);
    assert_eq!(world.until("2041-01-14T20:00:00Z").await, NOTHING);
    assert_eq!(world.until("2041-01-16T09:00:00Z").await, ["start"]);
}

#[tokio::test]
async fn timers_run_from_the_start_and_from_their_setting() {
    let hours = |count: u64| count * 3_600_000;
    let world =
        World::scheduled(json!({"stop_after_ms": hours(2), "delete_after_ms": hours(24)})).await;
    world.until("2041-01-07T12:00:00Z").await;
    world.build(&developer("ann"), "update", "a", json!({})).await.unwrap();
    assert_eq!(world.until("2041-01-07T13:00:01Z").await, ["stop"]);

    let longer = serde_json::from_value(json!({"delete_after_ms": hours(48)})).unwrap();
    let change = async |by| {
        set_schedule(&world.control, &developer(by), &"a".parse().unwrap(), &longer).await
    };
    assert_has(&refusal(change("bob").await), "belongs to ann");
    assert_eq!(change("ann").await.unwrap().schedule.stop_after_ms, Some(hours(2)));
    assert_eq!(world.until("2041-01-09T13:00:00Z").await, NOTHING);
    assert_eq!(world.until("2041-01-09T13:00:01Z").await, ["destroy"]);
    assert_eq!(
        (world.lifecycle("a").await.status, world.spent().await),
        (LifecycleStatus::Deleted, 0)
    );
}

#[tokio::test]
async fn stop_that_is_refused_or_fails_is_tried_again() {
    let world = World::scheduled(office_hours()).await;
    let freeze =
        serde_json::from_value(json!({"reason": "audit", "scope": {"glob": "*"}})).unwrap();
    world.control.jobs().freeze(&admin(), &freeze).await.unwrap();
    assert_eq!(world.until("2041-01-07T17:00:00Z").await, NOTHING);
    assert_has(&world.lifecycle("a").await.error.unwrap(), "scheduled stop was refused");
    world.control.jobs().unfreeze(&admin(), &freeze.scope).await.unwrap();

    world.after("1h").await;
    let stop = world.claim(&world.queued().await[0].id).await;
    world.permit(&stop).await.unwrap();
    world.fail(&stop).await;
    assert_eq!(world.until("2041-01-07T18:59:00Z").await, NOTHING);
    assert_eq!(world.until("2041-01-07T19:00:01Z").await, ["stop"]);
}
