//! Writes a resource's status and finalizers, only if it has not changed since it was read.

use std::fmt::Debug;

use kube::api::{Patch, PatchParams, PostParams};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::Result;
use crate::context::{Namespace, Object, ask};
use crate::events::{self, EventText};
use crate::kinds::*;

pub(crate) trait HasStatus:
    Object + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
    type Observation: Default + Clone + PartialEq + Send + Sync;

    fn status(&self) -> Option<&Status<Self::Observation>>;

    fn status_mut(&mut self) -> &mut Option<Status<Self::Observation>>;
}

macro_rules! have_status {
    ($($kind:ty: $observation:ty),+) => {$(
        impl HasStatus for $kind {
            type Observation = $observation;

            fn status(&self) -> Option<&Status<$observation>> {
                self.status.as_ref()
            }

            fn status_mut(&mut self) -> &mut Option<Status<$observation>> {
                &mut self.status
            }
        }
    )+};
}

have_status!(
    ProviderConfig: Caller,
    ClusterProviderConfig: Caller,
    TemplateVersion: TemplateVersionObservation,
    User: UserObservation,
    Group: GroupObservation,
    RunnerKey: RunnerKeyObservation,
    VariableSet: VariableSetObservation,
    Workspace: WorkspaceObservation,
    Template: TemplateObservation,
    Team: TeamObservation,
    Token: TokenObservation
);

/// Saves the status, and then publishes the events. If two replicas race, only one write succeeds,
/// so the events are published once.
pub(crate) async fn save_status<K: HasStatus>(
    namespace: &Namespace,
    resource: &K,
    status: Status<K::Observation>,
    more_news: Vec<EventText>,
) -> Result<()> {
    let before = resource.status().cloned().unwrap_or_default();
    if status == before {
        return Ok(());
    }
    let (news, mut changed) = (events::condition_events(&before, &status), resource.clone());
    *changed.status_mut() = Some(status);
    ask(namespace.api::<K>().replace_status(
        &resource.name_any(),
        &PostParams::default(),
        &changed,
    ))
    .await?;
    for news in news.into_iter().chain(more_news) {
        events::publish(namespace, resource, news).await;
    }
    Ok(())
}

pub(crate) fn has_finalizer(resource: &impl Resource, finalizer: &str) -> bool {
    resource.finalizers().iter().any(|it| it == finalizer)
}

pub(crate) async fn set_finalizer<K: Object + Clone + Debug + DeserializeOwned>(
    namespace: &Namespace,
    resource: &K,
    finalizer: &str,
    is_wanted: bool,
) -> Result<()> {
    let others = resource.finalizers().iter().map(String::as_str).filter(|it| *it != finalizer);
    let finalizers: Vec<_> = others.chain(is_wanted.then_some(finalizer)).collect();
    patch_metadata(namespace, resource, json!({"finalizers": finalizers})).await
}

pub(crate) async fn patch_metadata<K: Object + Clone + Debug + DeserializeOwned>(
    namespace: &Namespace,
    resource: &K,
    mut metadata: serde_json::Value,
) -> Result<()> {
    metadata["resourceVersion"] = json!(resource.resource_version());
    let (patch, params) = (Patch::Merge(json!({"metadata": metadata})), PatchParams::default());
    ask(namespace.api::<K>().patch_metadata(&resource.name_any(), &params, &patch)).await.map(drop)
}
