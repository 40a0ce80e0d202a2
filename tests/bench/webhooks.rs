//! How long a forge waits for the response to a webhook.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../system/pulls/project.rs"]
mod project;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tfleet_test_forges::{Kind, User};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::project::Project;
use crate::support::{Sandbox, Server};

const PULLS: usize = 50;
const PER_SECOND: u32 = 200;
const SECONDS: u32 = 30;

fn main() {
    let project = Project::start(Kind::GitLab, &[]);
    let open = |n| {
        let branch = format!("change-{n}");
        project.push(&branch, &[("notes.txt", &branch)]);
        project.site.open_draft(User::Author, &branch, "main")
    };
    let pulls: Vec<_> = (0..PULLS).map(open).collect();
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve(&project.config(""));
    sandbox.write("../home/secrets/forge-infra", project.site.credential());
    let secret = sandbox.read("../home/secrets/webhook-infra");

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut waits = runtime.block_on(deliver(&server, secret.trim(), &pulls));
    waits.sort();
    let at = |percent: usize| waits[(waits.len() - 1) * percent / 100];
    println!(
        "{} deliveries: p50 {:.1?}, p99 {:.1?}, worst {:.1?}",
        waits.len(),
        at(50),
        at(99),
        at(100)
    );
    pulls.iter().for_each(|&pull| drop(project.comment(pull, "Commands need write permission")));
}

/// A new comment command, which the server must store before it responds. Each has a different
/// author, because one account may have only a few commands waiting.
fn comment(id: u32, pull: u64) -> Value {
    json!({
        "object_kind": "note",
        "project": {"path_with_namespace": "acme/infra"},
        "user": {"username": "visitor"},
        "merge_request": {"iid": pull, "description": "words ".repeat(4000)},
        "object_attributes":
            {"id": id, "note": "tfleet plan", "author_id": 1000 + id, "created_at": "2026-01-01T00:00:00Z"},
    })
}

/// Each wait counts from when its delivery was due, so a slow response cannot hide later delays.
async fn deliver(server: &Server, secret: &str, pulls: &[u64]) -> Vec<Duration> {
    let (start, mut deliveries) = (Instant::now(), JoinSet::new());
    for (id, &pull) in (1..=PER_SECOND * SECONDS).zip(pulls.iter().cycle()) {
        let request = server.request(Method::POST, "/webhooks/gitlab");
        let request = request.header("x-gitlab-token", secret).json(&comment(id, pull));
        let due = start + Duration::from_secs(1) * id / PER_SECOND;
        tokio::time::sleep_until(due).await;
        deliveries.spawn(async move {
            assert_eq!(request.send().await.unwrap().status(), 202);
            due.elapsed()
        });
    }
    deliveries.join_all().await
}
