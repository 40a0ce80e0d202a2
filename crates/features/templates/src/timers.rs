//! The reporter's pass over each workspace whose build has ended or whose alarm is due.

use tfleet_api_types::BuildRequest;
use tfleet_control::{Control, Error, Result};
use tfleet_types::{Principal, Role, WorkspaceRef, shorten};

use crate::build_requests::BuildRequestHandler;
use crate::lifecycle::{Lifecycle, RECHECK_AFTER};
use crate::records::DUE_LIFECYCLES;
use crate::settle::settled_lifecycle;

pub(crate) async fn process_all_due(control: &Control) -> Result<()> {
    let visit = |at| async move { control.db().retrying(|| process_due(control, &at)).await };
    control.db().visit_due::<Lifecycle, _>(DUE_LIFECYCLES, visit).await
}

/// An alarm is advanced in the transaction that records its build, so it fires only once.
async fn process_due(control: &Control, at: &WorkspaceRef) -> Result<()> {
    let Some(before) = settled_lifecycle(control, at).await? else { return Ok(()) };
    let (mut after, now) = (before.record.clone(), control.now());
    if !after.pending.is_empty() {
        after.look_at = now + RECHECK_AFTER;
    } else if let Some(action) = after.take_due_action(now) {
        let principal = &Principal::new(at.team.clone(), "schedule", Role::Admin);
        let order = BuildRequestHandler {
            control,
            principal,
            request: &BuildRequest::new(action),
            idempotency_key: None,
        };
        let placed = async { order.change(&before, after.clone()).await?.place(control).await };
        let problem = match placed.await {
            Err(Error::Refused(problem)) => problem,
            other => return other.map(drop),
        };
        let error = format!("its scheduled {} was refused: {}", action.as_str(), problem.message);
        tracing::warn!(workspace = %at.name, error);
        after.error = Some(shorten(&error, 1000));
    }
    control.db().change(Some(&before), Some(&after)).await
}
