//! Applying a saved plan, and the apply permit.

use std::sync::Arc;

use async_trait::async_trait;
use tfleet_api_types::{Outcome, PermitRequest, ProgressUpdate};
use tfleet_control::feature::{Db, Tx};
use tfleet_control::{ApplyGate, Extensions, Result};
use tfleet_decisions::JobSnapshot;
use tfleet_types::*;

use crate::world::*;

async fn reviewed(world: &World) -> JobId {
    let plan = world.plan("w").await;
    world.complete(&plan).await;
    plan
}

#[tokio::test]
async fn plan_is_spent_by_the_permit_even_when_its_apply_fails() {
    let world = World::new("").await;
    let plan = reviewed(&world).await;
    assert!(world.job(&plan).await.awaiting_approval);
    let first = world.submit(&apply_of(&plan)).await;
    assert_eq!(
        refusal(world.enqueue(&apply_of(&plan)).await).message,
        format!("user has already approved the plan, and {first} is to apply it")
    );

    let agent = world.start(&first).await;
    world.permit(&agent, "nonce").await.unwrap();
    world
        .finish(&agent, Outcome::Failed { error: Problem::failed("half done") }, None)
        .await
        .unwrap();

    let refused = refusal(world.enqueue(&apply_of(&plan)).await);
    assert_eq!(
        refused.message,
        format!("the plan of {plan} is stale: it was already applied by {first}")
    );
    assert_eq!(refused.code, ProblemCode::Stale);
    assert!(!world.job(&plan).await.awaiting_approval);
}

#[tokio::test]
async fn only_the_process_that_got_the_permit_may_ask_again() {
    let world = World::new("").await;
    let (_, agent) = world.applying("w").await;
    world.permit(&agent, "nonce").await.unwrap();
    assert_eq!(refusal(world.permit(&agent, "another").await).code, ProblemCode::Conflict);
    assert_eq!(world.workspace("w").await.generation, 1);
}

#[tokio::test]
async fn push_or_apply_makes_an_earlier_plan_stale() {
    let world = World::new("").await;
    let before_push = reviewed(&world).await;
    world.push("w", &state("a", 1), false).await.unwrap();
    assert_eq!(refusal(world.enqueue(&apply_of(&before_push)).await).code, ProblemCode::Stale);

    // Accepted while the plan is fresh, but behind another change.
    let before_apply = reviewed(&world).await;
    let (ahead, behind) = (world.apply("w").await, world.submit(&apply_of(&before_apply)).await);
    world.complete(&ahead).await;
    assert_eq!(
        refusal(world.permit(&world.start(&behind).await, "nonce").await).code,
        ProblemCode::Stale
    );
}

#[tokio::test]
async fn plan_job_gets_no_permit_and_writes_no_state() {
    let world = World::new("").await;
    let agent = world.start(&world.plan("w").await).await;
    assert_eq!(refusal(world.permit(&agent, "nonce").await).code, ProblemCode::Forbidden);
    assert_eq!(
        refusal(world.checkpoint(&agent, &state("a", 1)).await).code,
        ProblemCode::Forbidden
    );
}

#[tokio::test]
async fn only_a_finished_plan_can_be_applied_and_on_its_own_pool() {
    let world = World::new(r#"pools = [{ name = "a" }, { name = "b", tags = { b = "1" } }]"#).await;
    let mut request = request(Operation::Plan, "w");
    request.tags.insert("b".into(), "1".into());
    request.options.mode = PlanMode::Destroy;
    let plan = world.submit(&request).await;
    assert!(refusal(world.enqueue(&apply_of(&plan)).await).message.ends_with("it is queued"));

    world.complete(&plan).await;
    let apply = world.job(&world.submit(&apply_of(&plan)).await).await;
    assert_eq!((apply.pool.as_str(), apply.operation), ("b", Operation::Destroy));
    assert!(
        refusal(world.enqueue(&apply_of(&apply.id)).await).message.ends_with("is not a plan job")
    );
}

struct Frozen;

#[async_trait]
impl ApplyGate for Frozen {
    async fn check(&self, snapshot: &JobSnapshot<'_>, _: &Db, _: &mut Tx) -> Result<()> {
        Err(Problem::conflict(format!("{} is frozen", snapshot.workspace.name)).into())
    }
}

#[tokio::test]
async fn apply_gate_that_refuses_the_permit_spends_nothing() {
    let world =
        World::with("", Extensions { apply_gates: vec![Arc::new(Frozen)], ..Default::default() })
            .await;
    let plan = reviewed(&world).await;
    let agent = world.start(&world.submit(&apply_of(&plan)).await).await;
    let error = refusal(world.permit(&agent, "nonce").await);
    assert_eq!(error.message, "w is frozen");
    world.finish(&agent, Outcome::Failed { error }, None).await.unwrap();
    assert!(world.job(&plan).await.awaiting_approval);
}

#[tokio::test]
async fn apply_is_judged_by_its_saved_plan_whatever_its_agent_reports() {
    let world = World::new("").await;
    let plan = reviewed(&world).await;
    let apply = world.submit(&apply_of(&plan)).await;
    let agent = world.start(&apply).await;
    let other = PlanSummary { daily_cost: 7, ..PlanSummary::default() };
    let progress = Progress { revision: 1, plan: Some(other), ..Progress::default() };
    let update = ProgressUpdate { progress, log_chunks: 0 };
    let request = PermitRequest { nonce: "nonce".into(), update };
    world.control.agents().grant_permit(&agent.lease, &request).await.unwrap();
    assert_eq!(world.job(&apply).await.plan, world.job(&plan).await.plan);
}

#[tokio::test]
async fn canceling_a_finished_plan_discards_it_even_for_an_apply_that_waits() {
    let world = World::new("").await;
    let plan = reviewed(&world).await;
    let agent = world.start(&world.submit(&apply_of(&plan)).await).await;
    let discarded = world.control.jobs().cancel_job(&admin(), &plan, false).await.unwrap();
    assert_eq!((discarded.status, discarded.awaiting_approval), (JobStatus::Succeeded, false));
    assert!(refusal(world.permit(&agent, "nonce").await).message.ends_with("it was discarded"));
}
