//! Names, roots and bindings.

use serde_json::{Value, json};
use tfleet_api_types::*;
use tfleet_ports::{Commit, Expect, Store, Version, Write};
use tfleet_types::*;

use crate::world::*;

fn config(url: &str) -> String {
    format!("repositories = [{{ name = 'infra', url = '{url}', apply_refs = ['main'] }}]")
}

fn in_root(operation: Operation, url: &str, dir: &str) -> JobRequest {
    let source = json!({"type": "git", "url": url, "ref": "main", "dir": dir});
    JobRequest::new(operation, serde_json::from_value(source).unwrap())
}

fn name(text: &str) -> WorkspaceName {
    text.parse().unwrap()
}

impl World {
    /// Runs an apply that creates one resource, and returns the workspace's name.
    async fn make_resource(&self, request: &JobRequest) -> WorkspaceName {
        let id = self.submit(request).await;
        let agent = self.start(&id).await;
        self.permit(&agent, "nonce").await.unwrap();
        let state = r#"{"version":4,"lineage":"a","serial":1,"resources":[{"instances":[{}]}]}"#;
        self.finish(&agent, Outcome::Succeeded, Some(state)).await.unwrap();
        self.job(&id).await.workspace
    }

    async fn rename(
        &self,
        old: &WorkspaceName,
        new: &str,
    ) -> tfleet_control::Result<WorkspaceView> {
        self.control
            .workspaces()
            .rename_workspace(&admin(), old, &RenameRequest { name: name(new) })
            .await
    }

    async fn bind(&self, workspace: &str, dir: &str) -> tfleet_control::Result<WorkspaceView> {
        let request = serde_json::from_value(json!({"repository": "infra", "dir": dir})).unwrap();
        self.control.workspaces().bind_workspace(&admin(), &name(workspace), &request).await
    }

    async fn default_of(&self, url: &str, dir: &str) -> String {
        let id = self.enqueue(&in_root(Operation::Plan, url, dir)).await.unwrap();
        self.job(&id).await.workspace.to_string()
    }

    /// Strips the store of the records and fields that storage format 1 does not have.
    async fn forget_roots(&self) {
        for (number, item) in self.store.items().into_iter().enumerate() {
            let mut body: Option<Value> = item.body.parse().ok();
            match item.key.partition.split('#').next().unwrap() {
                "roots" | "repositories" => body = None,
                "workspace" => {
                    let record = body.as_mut().unwrap()["value"].as_object_mut().unwrap();
                    record.retain(|field, _| !["id", "root", "is_default"].contains(&&**field));
                }
                _ => continue,
            }
            let body = body.map(|body| body.to_string());
            let writes = vec![Write { key: item.key, expect: Expect::Any, body }];
            self.store.commit(&Commit { id: Version(number as u128), writes }).await.unwrap();
        }
    }
}

#[tokio::test]
async fn workspaces_that_were_stored_without_roots_are_found_by_them() {
    let (world, url) = (World::new("").await, "https://example.com/acme/infra");
    let default = world.make_resource(&in_root(Operation::Apply, url, "net")).await;
    let workspace = Some(name("billing"));
    world.make_resource(&JobRequest { workspace, ..in_root(Operation::Apply, url, "db") }).await;
    world.forget_roots().await;

    world.rename(&default, "network").await.unwrap();
    assert_eq!(world.default_of(url, "net").await, "network");
    let forgotten = refusal(world.enqueue(&in_root(Operation::Plan, url, "db")).await);
    assert!(forgotten.message.contains("`billing` has its resources"), "{forgotten}");
}

#[tokio::test]
async fn bound_workspace_follows_its_repository_to_another_url() {
    let (old, new) = ("https://example.com/acme/infra", "https://example.org/platform/live");
    let mut world = World::new(&config(old)).await;
    world.bind("db", "db").await.unwrap();
    assert_eq!(world.make_resource(&in_root(Operation::Apply, old, "db")).await, name("db"));
    world.restart(&config(new)).await;
    assert_eq!(world.default_of(new, "db").await, "db");
}

#[tokio::test]
async fn binding_makes_the_roots_earlier_plans_stale_and_does_not_get_round_a_freeze() {
    let url = "https://example.com/acme/infra";
    let world = World::new(&config(url)).await;
    let plan = world.submit(&in_root(Operation::Plan, url, "db")).await;
    world.complete(&plan).await;
    world.bind("chosen", "db").await.unwrap();
    assert_eq!(refusal(world.enqueue(&apply_of(&plan)).await).code, ProblemCode::Stale);
    assert!(refusal(world.bind("second", "db").await).message.contains("is bound to"));

    let prod = world.make_resource(&in_root(Operation::Apply, url, "prod")).await;
    assert!(refusal(world.bind("empty", "prod").await).message.contains("has no state"));
    world.push("copy", &state("a", 1), false).await.unwrap();
    let freeze = json!({"reason": "audit", "scope": {"glob": prod}});
    world.control.jobs().freeze(&admin(), &serde_json::from_value(freeze).unwrap()).await.unwrap();
    assert_eq!(refusal(world.bind("copy", "prod").await).code, ProblemCode::Frozen);
    assert_eq!(refusal(world.rename(&prod, "thawed").await).code, ProblemCode::Frozen);
}

#[tokio::test]
async fn names_can_be_swapped_and_a_repeated_rename_changes_nothing() {
    let world = World::new("").await;
    for (workspace, serial) in [("a", 1), ("b", 2)] {
        world.push(workspace, &state("one", serial), false).await.unwrap();
    }
    for (old, new) in [("a", "spare"), ("a", "spare"), ("b", "a"), ("spare", "b")] {
        assert_eq!(world.rename(&name(old), new).await.unwrap().name, name(new));
    }
    assert_eq!([world.states("a").await[0].0, world.states("b").await[0].0], [2, 1]);
    assert_eq!(world.workspace("b").await.id.as_str(), "a");

    let (_, agent) = world.applying("a").await;
    assert!(refusal(world.rename(&name("a"), "c").await).message.contains("holds"));
    assert_eq!(agent.assignment.workspace_id.as_str(), "b");
}
