//! A change of version or values destroys nothing persistent unless its request allows that.
//!
//! Otherwise the build stops after its plan, which serves as the preview. The check runs on the
//! plan that would be applied, so nothing can change between the check and the apply.

use std::collections::BTreeSet;

use async_trait::async_trait;
use tfleet_control::feature::{Db, Tx};
use tfleet_control::{ApplyGate, Result};
use tfleet_decisions::JobSnapshot;
use tfleet_types::{
    ANY_RESOURCE, Blueprint, CostEstimate, Problem, ProblemCode, fit_addresses, shorten,
    without_indexes,
};

use crate::lifecycle::Build;

/// The resource blocks that a stop destroys anyway, as many as fit in a record.
pub(crate) fn gone_on_stop(blueprint: &Blueprint) -> Vec<String> {
    let blocks = |footprint: &CostEstimate| -> BTreeSet<_> {
        footprint.resources.iter().map(|it| without_indexes(&it.address)).collect()
    };
    let (started, stopped) = (blocks(&blueprint.started), blocks(&blueprint.stopped));
    fit_addresses(started.difference(&stopped).cloned()).0
}

/// The apply gate that refuses a build whose plan destroys more than its request allows.
pub struct Approvals;

#[async_trait]
impl ApplyGate for Approvals {
    async fn check(&self, snapshot: &JobSnapshot<'_>, db: &Db, _: &mut Tx) -> Result<()> {
        let job = &snapshot.job;
        let number = job.spec.kind.template().and_then(|run| run.build);
        let (Some(number), Some(plan)) = (number, job.plan_summary()) else { return Ok(()) };
        let build = db.get::<Build>(&(snapshot.workspace.reference(), number)).await?;
        let Some(allowed) = build.and_then(|it| it.record.may_destroy) else { return Ok(()) };
        let is_allowed = |address: &str| {
            let block = without_indexes(address);
            allowed.iter().any(|it| [ANY_RESOURCE, address, &block].contains(&it.as_str()))
        };
        let lost = plan.destroyed.iter().map(String::as_str).filter(|it| !is_allowed(it));
        let lost: Vec<_> = lost.map(|it| if it == ANY_RESOURCE { "more" } else { it }).collect();
        if lost.is_empty() {
            return Ok(());
        }
        let message = format!(
            "nothing was applied, since that would destroy or replace persistent resources: {}",
            shorten(&lost.join(", "), 500)
        );
        let hint = "read the plan; then approve it on the workspace's page, or ask again with \
                    --auto-approve";
        Err(Problem::new(ProblemCode::NeedsApproval, message).hint(hint).into())
    }
}
