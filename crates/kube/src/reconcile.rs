//! One reconcile pass over a managed resource of any kind.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::controller::Action;
use serde_json::json;
use tfleet_types::{Problem, ProblemCode, parse_duration};

use crate::context::{Context, Namespace, backoff, now};
use crate::events::EventText;
use crate::kinds::{EXTERNAL_NAME, PAUSED, POLL_INTERVAL, Policy, Status};
use crate::managed::{FINALIZER, Managed, Outcome, Pass, WAITING, external_name, parsed};
use crate::objects::{has_finalizer, patch_metadata, save_status, set_finalizer};
use crate::providers::adapt_for_status;
use crate::status::{Reason, format_problem};
use crate::{Result, events, providers};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// How many consecutive conflicts are retried silently before the status reports an error.
const QUIET_RACES: u32 = 4;

pub(crate) async fn reconcile<K: Managed>(
    resource: Arc<K>,
    context: Arc<Context>,
) -> Result<Action> {
    let (resource, namespace) = (&*resource, &context.namespace_of(&*resource));
    let is_deleted = resource.meta().deletion_timestamp.is_some();
    if is_deleted && !has_finalizer(resource, FINALIZER) {
        context.forget_failures(resource);
        return Ok(Action::await_change());
    }
    let mut status = resource.status().cloned().unwrap_or_default();
    status.observed_generation = resource.meta().generation;
    let (mut news, mut requeue_after) = (Vec::new(), context.options.poll);
    let stepped = match begin(resource, namespace, &context, &status).await {
        Ok(mut pass) => {
            let stepped = step(&mut pass).await;
            status.managed_name = pass.is_managing.then_some(pass.name);
            status.at_provider = Some(pass.seen).filter(|seen| {
                *seen != Default::default() || matches!(stepped, Ok(Step::Reached(_)))
            });
            (news, requeue_after) = (pass.news, pass.requeue_after);
            stepped
        }
        Err(_) if is_paused(resource) && status.managed_name.is_none() => Ok(Step::Paused),
        Err(problem) => Err(problem),
    };
    let stepped = match stepped {
        // A broken server must not block the deletion of a resource that is being orphaned.
        Err(problem) if is_orphaned(resource) && problem.code != ProblemCode::Stale => {
            let message = format!("orphaned, but the server was not told: {problem}");
            events::publish(
                namespace,
                resource,
                EventText { is_bad: true, reason: "NotReleased".into(), message },
            )
            .await;
            Ok(Step::Reached(Outcome::Done))
        }
        other => other,
    };

    match stepped {
        Ok(Step::Marked) => return Ok(Action::requeue(SHORTEST_PAUSE)),
        Ok(Step::Reached(Outcome::Done)) if is_deleted => {
            set_finalizer(namespace, resource, FINALIZER, false).await?;
            context.forget_failures(resource);
            return Ok(Action::await_change());
        }
        Ok(Step::Paused) => status.set(Reason::ReconcilePaused, None, now()),
        Ok(Step::Reached(outcome)) => {
            context.forget_failures(resource);
            note_outcome(&mut status, &outcome, is_deleted);
        }
        Err(problem) => {
            let failures = context.count_failure(resource);
            requeue_after = backoff(failures);
            if problem.code == ProblemCode::Stale && failures <= QUIET_RACES {
                return Ok(Action::requeue(requeue_after));
            }
            note_problem(&mut status, &adapt_for_status(problem), is_deleted);
        }
    }
    save_status(namespace, resource, status, news).await?;
    Ok(Action::requeue(requeue_after.max(SHORTEST_PAUSE)))
}

enum Step {
    /// The finalizer was just added, and that change starts the next pass.
    Marked,
    Paused,
    Reached(Outcome),
}

fn is_paused<K: Managed>(resource: &K) -> bool {
    resource.annotations().get(PAUSED).is_some_and(|paused| paused == "true")
        || resource.common().management_policies.is_empty()
}

fn is_orphaned<K: Managed>(resource: &K) -> bool {
    resource.meta().deletion_timestamp.is_some()
        && !resource.common().may(Policy::Delete)
        && !is_paused(resource)
}

async fn begin<'a, K: Managed>(
    resource: &'a K,
    namespace: &'a Namespace,
    context: &Context,
    status: &Status<K::Observation>,
) -> Result<Pass<'a, K>> {
    let poll =
        resource.annotations().get(POLL_INTERVAL).map(|text| parse_duration(text)).transpose();
    let poll = poll.map_err(|fault| Problem::invalid(format!("{POLL_INTERVAL}: {fault}")))?;
    let is_deleted = resource.meta().deletion_timestamp.is_some();
    let config = &resource.common().provider_config_ref;
    let manager = format!(
        "kubernetes:{}/{}/{}",
        context.options.cluster,
        namespace.name,
        resource.name_any()
    );
    Ok(Pass {
        resource,
        namespace,
        fleet: providers::client(context, namespace, config, is_deleted).await?,
        manager: parsed(&manager)?,
        seen: status.at_provider.clone().unwrap_or_default(),
        is_managing: status.managed_name.is_some(),
        news: Vec::new(),
        name: status.managed_name.clone().unwrap_or_else(|| external_name(resource)),
        requeue_after: poll.unwrap_or(context.options.poll),
    })
}

async fn step<K: Managed>(pass: &mut Pass<'_, K>) -> Result<Step> {
    let resource = pass.resource;
    if is_paused(resource) {
        if pass.is_managing {
            K::pause(pass).await?;
        }
        return Ok(Step::Paused);
    }
    if resource.meta().deletion_timestamp.is_some() {
        pass.confirm().await?;
        return Ok(Step::Reached(match pass.may(Policy::Delete) {
            true => K::delete(pass).await?,
            false => K::release(pass).await.map(|()| Outcome::Done)?,
        }));
    }
    if !pass.may(Policy::Observe) {
        return Err(Problem::invalid("`managementPolicies` must include Observe"));
    }
    if pass.name != external_name(resource) {
        return Err(Problem::invalid(format!("{EXTERNAL_NAME} must stay `{}`", pass.name))
            .hint("orphan this resource, and make another with the new name"));
    }
    if !has_finalizer(resource, FINALIZER) {
        // Add the finalizer only once the server has answered, so that a resource that never worked
        // can be deleted.
        pass.fleet.caller().await?;
        let finalizers = [resource.finalizers(), &[FINALIZER.into()]].concat();
        let metadata = json!({"finalizers": finalizers, "annotations": {EXTERNAL_NAME: pass.name}});
        return patch_metadata(pass.namespace, resource, metadata).await.map(|()| Step::Marked);
    }
    K::converge(pass).await.map(Step::Reached)
}

fn note_outcome<O>(status: &mut Status<O>, outcome: &Outcome, is_deleted: bool) {
    let waiting = if is_deleted { Reason::Deleting } else { status.reason_to_wait() };
    let (ready, synced) = match outcome {
        Outcome::Done => ((Reason::Available, None), (Reason::ReconcileSuccess, None)),
        Outcome::Pending(what) => ((waiting, Some(&**what)), (Reason::ReconcileSuccess, None)),
        Outcome::Failed(why) => ((waiting, Some(&**why)), (Reason::ReconcileError, Some(&**why))),
    };
    for (reason, message) in [ready, synced] {
        status.set(reason, message, now());
    }
}

/// A Ready resource stays Ready while the server cannot be reached, unless its spec has changed.
fn note_problem<O>(status: &mut Status<O>, problem: &Problem, is_deleted: bool) {
    let text = format_problem(problem);
    if problem.code == WAITING {
        note_outcome(status, &Outcome::Pending(text), is_deleted);
    } else if status.has(Reason::Available, status.observed_generation) && !is_deleted {
        status.set(Reason::ReconcileError, Some(&text), now());
    } else {
        note_outcome(status, &Outcome::Failed(text), is_deleted);
    }
}
