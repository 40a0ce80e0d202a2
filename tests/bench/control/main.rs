//! The control plane alone, with agents that run no engine.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod agents;
mod layers;
#[path = "../measure.rs"]
mod measure;
mod plane;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../../system/support/mod.rs"]
mod support;

use std::time::Instant;

use futures_util::{StreamExt, stream};
use tfleet_api_types::{JobFilter, JobRequest};
use tfleet_ports::Function;
use tfleet_types::{Operation, Principal};

use crate::measure::{is_wanted, median};
use crate::plane::Plane;

const WORKSPACES: usize = 100;
/// Each user has a separate token, and so a separate rate limit.
const USERS: usize = 8;
const ROUNDS: usize = 101;

#[tokio::main]
async fn main() {
    if is_wanted("throughput") {
        for (runners, reuse) in [("a runner for each job", false), ("runners reused", true)] {
            println!("{runners}");
            let ratio =
                throughput(1000, reuse, None).await.recip() * throughput(10_000, reuse, None).await;
            println!("  {ratio:.1} x the time");
        }
    }
    if is_wanted("postgres") {
        println!("PostgreSQL, with a runner for each job");
        let on_postgres =
            async |jobs| throughput(jobs, false, Some(&support::Postgres::start())).await;
        println!("  {:.1} x the time", on_postgres(1000).await.recip() * on_postgres(10_000).await);
    }
    if is_wanted("layers") {
        layers::run().await;
    }
    if is_wanted("history") {
        history().await;
    }
}

fn plan(number: usize) -> JobRequest {
    let source = serde_json::json!({"type": "git", "url": "https://git.example.test/infra"});
    let mut request = JobRequest::new(Operation::Plan, serde_json::from_value(source).unwrap());
    request.workspace = format!("w{}", number % WORKSPACES).parse().ok();
    request
}

/// Returns the seconds from the first request until the last job has ended.
async fn throughput(jobs: usize, reuse: bool, postgres: Option<&support::Postgres>) -> f64 {
    let plane = Plane::start_on(postgres, &format!("[[pools]]\nmax = 32\nreuse = {reuse}")).await;
    let users: Vec<_> = stream::iter(0..USERS).then(|_| plane.new_user()).collect().await;
    let _functions = plane.keep_functions_running();
    let started = Instant::now();
    let submit =
        async |number: usize| drop(users[number % USERS].submit(&plan(number)).await.unwrap());
    stream::iter(0..jobs).for_each_concurrent(USERS, &submit).await;
    plane.agents.have_finished(jobs).await;
    let seconds = started.elapsed().as_secs_f64();
    let [reads, commits] = plane.store_calls().map(|calls| calls as f64 / jobs as f64);
    let rate = jobs as f64 / seconds;
    println!(
        "  {jobs} jobs: {seconds:.1} s, {rate:.0} a second, {reads:.1} reads and {commits:.1} commits each"
    );
    seconds
}

async fn with_finished(jobs: usize) -> Plane {
    let (plane, admin) = (Plane::start("").await, Principal::admin());
    let control = plane.app.control();
    let finish = async |number| {
        let job = control.jobs().submit_request(&admin, &plan(number), None).await.unwrap().job;
        control.jobs().cancel_job(&admin, &job.id, false).await.unwrap();
    };
    stream::iter(0..jobs).for_each_concurrent(32, &finish).await;
    control.fleet().run(Function::Reporter).await.unwrap();
    plane
}

async fn history() {
    let planes = [with_finished(1000).await, with_finished(100_000).await];
    let (mut lists, mut passes) = ([vec![], vec![]], [vec![], vec![]]);
    for round in 0..ROUNDS {
        for (side, plane) in planes.iter().enumerate() {
            let user = plane.new_user().await;
            user.submit(&plan(round)).await.unwrap();
            let started = Instant::now();
            user.jobs(&JobFilter::default(), 20).await.unwrap();
            lists[side].push(started.elapsed());

            let started = Instant::now();
            plane.app.control().fleet().run(Function::ScaleUp).await.unwrap();
            passes[side].push(started.elapsed());
            plane.agents.have_finished(round + 1).await;
            plane.app.control().fleet().run(Function::ScaleDown).await.unwrap();
        }
    }
    for (what, times) in [("job list", lists), ("a scale-up pass", passes)] {
        let [few, many] = times.map(|times| median(times) * 1000.0);
        println!(
            "{what}: {few:.2} ms with 1,000 finished jobs, {many:.2} ms with 100,000, {:.2} x",
            many / few
        );
    }
}
