//! Kubernetes Events. They use the core API, because Crossplane lets a provider write only those.

use k8s_openapi::api::core::v1::{Event, EventSource};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ObjectMeta, PostParams};
use tfleet_types::{shorten, split_at_most};

use crate::context::{Namespace, Object, ask};
use crate::kinds::Status;
use crate::status::Reason;

pub(crate) struct EventText {
    pub(crate) is_bad: bool,
    pub(crate) reason: String,
    pub(crate) message: String,
}

/// Returns an event for each condition whose reason or message changed, except `ReconcileSuccess`.
pub(crate) fn condition_events<O>(before: &Status<O>, after: &Status<O>) -> Vec<EventText> {
    let mut news = Vec::new();
    for new in after.conditions.iter().filter(|new| !new.is(Reason::ReconcileSuccess)) {
        if before
            .condition(&new.kind)
            .is_none_or(|old| (&old.reason, &old.message) != (&new.reason, &new.message))
        {
            let message = new.message.clone().unwrap_or_else(|| new.reason.clone());
            news.push(EventText {
                is_bad: new.is(Reason::ReconcileError),
                reason: new.reason.clone(),
                message,
            });
        }
    }
    news
}

/// Creates the event. A failure is only logged.
pub(crate) async fn publish<K: Object>(namespace: &Namespace, resource: &K, news: EventText) {
    let (EventText { is_bad, reason, message }, name) = (news, resource.name_any());
    tracing::info!(kind = %K::kind(&()), namespace = namespace.name, name, reason, "{}", message.escape_debug());
    let now = Time(Timestamp::now());
    let prefix = split_at_most(&name, 50).0.trim_end_matches(['.', '-']);
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{prefix}-")), ..ObjectMeta::default() },
        involved_object: resource.object_ref(&()),
        type_: Some(if is_bad { "Warning" } else { "Normal" }.into()),
        reason: Some(reason),
        message: Some(shorten(&message, 1000)),
        source: Some(EventSource { component: Some("tfleet-kube".into()), host: None }),
        count: Some(1),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        ..Event::default()
    };
    if let Err(problem) = ask(namespace.api().create(&PostParams::default(), &event)).await {
        tracing::warn!(%problem, "an event was lost");
    }
}
