//! The people who approve plans under a rule, and the invariant that they are heard.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tfleet_api_types::Assignment;
use tfleet_types::{JobId, Principal};

use crate::functions::call;
use crate::world::World;

/// A workspace of people, one that is checked for drift too, one of a template, and one that is triggered.
pub(crate) const GUARDED: [&str; 4] = ["w2", "w3", "t1", "left"];
pub(crate) const APPROVALS: usize = 2;

/// Who has tried to approve each plan. An approval whose answer was lost may have been recorded.
pub(crate) type Approvers = BTreeMap<JobId, BTreeSet<String>>;

impl World {
    /// Each of them may approve twice, and `admin` has asked for most plans.
    pub(crate) async fn keep_approving(self: Arc<Self>) {
        loop {
            self.pause(2000..=15_000).await;
            let plans = self.oracle.lock().plans_to_approve();
            for plan in plans {
                let name = ["admin", "ann", "ben"][self.pick(0..=2) as usize];
                self.approvers.lock().entry(plan.clone()).or_default().insert(name.into());
                let by = Principal { name: name.into(), ..Principal::admin() };
                if self
                    .insist(call!([by, plan] | api | api.jobs().approve(&by, &plan).await))
                    .await
                    .is_err()
                {
                    self.count("approval refused");
                }
            }
        }
    }

    /// Checks an apply that begins.
    pub(crate) fn check_approvals(&self, Assignment { job, workspace, .. }: &Assignment) {
        if !self.layout.has_rule || !GUARDED.contains(&workspace.as_str()) {
            return;
        }
        let mut oracle = self.oracle.lock();
        let (plan, requester) = oracle.plan_of(job);
        let mut approvers = self.approvers.lock().get(&plan).cloned().unwrap_or_default();
        approvers.remove(&requester);
        if approvers.len() < APPROVALS {
            oracle.fail(
                11,
                format!("{job} applies the plan of {requester}, approved by {approvers:?}"),
            );
        }
        self.count("applied with its approvals");
    }
}
