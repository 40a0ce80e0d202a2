//! What a managed kind is, and what one pass over such a resource has to hand.

use std::time::Duration;

use kube::{Resource, ResourceExt};
use tfleet_api_types::Manager;
use tfleet_client::Client;
use tfleet_types::{InvalidText, Problem, ProblemCode};

use crate::Result;
use crate::context::{Namespace, ask};
use crate::events::EventText;
use crate::kinds::{Common, EXTERNAL_NAME, Policy};
use crate::objects::HasStatus;

pub(crate) const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
/// Of a problem that is no fault, but a wait for another resource. No call of a user's gets it.
pub(crate) const WAITING: ProblemCode = ProblemCode::Fenced;

/// Something in a resource's namespace whose change it must hear of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reference<'a> {
    ProviderConfig(&'a str),
    Secret(&'a str),
    ConfigMap(&'a str),
    Workspace(&'a str),
    /// By its name on the server, as is the next.
    Template(&'a str),
    Team(&'a str),
}

pub(crate) trait Managed: HasStatus {
    fn common(&self) -> &Common;

    /// Besides its ProviderConfig.
    fn references(&self) -> Vec<Reference<'_>>;

    /// Takes the next step towards what the resource says.
    fn converge(pass: &mut Pass<'_, Self>) -> impl Future<Output = Result<Outcome>> + Send;

    /// Takes the next step towards there being nothing.
    fn delete(pass: &mut Pass<'_, Self>) -> impl Future<Output = Result<Outcome>> + Send;

    /// Leaves what it made for others to manage.
    fn release(_: &mut Pass<'_, Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Stops whatever the server would go on changing by itself.
    fn pause(_: &mut Pass<'_, Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

pub(crate) enum Outcome {
    Done,
    /// What it waits for.
    Pending(String),
    /// Why the last job failed. The server keeps the time for the next try.
    Failed(String),
}

pub(crate) struct Pass<'a, K: Managed> {
    pub(crate) resource: &'a K,
    pub(crate) namespace: &'a Namespace,
    pub(crate) fleet: Client,
    pub(crate) manager: Manager,
    pub(crate) seen: K::Observation,
    /// It has made the thing, or taken it over.
    pub(crate) has_hold: bool,
    pub(crate) news: Vec<EventText>,
    /// On the server.
    pub(crate) name: String,
    pub(crate) look_in: Duration,
}

pub(crate) fn parsed<T: std::str::FromStr<Err = InvalidText>>(text: &str) -> Result<T> {
    text.parse().map_err(|error: InvalidText| Problem::invalid(error.to_string()))
}

pub(crate) fn external_name(resource: &impl Resource) -> String {
    resource.annotations().get(EXTERNAL_NAME).cloned().unwrap_or_else(|| resource.name_any())
}

impl<K: Managed> Pass<'_, K> {
    pub(crate) fn name<T: std::str::FromStr<Err = InvalidText>>(&self) -> Result<T> {
        parsed(&self.name)
    }

    pub(crate) fn may(&self, policy: Policy) -> bool {
        self.resource.common().may(policy)
    }

    /// Whether to change the thing, which `exists` or not. Refuses one that may not be made.
    pub(crate) fn may_write(&self, exists: bool) -> Result<bool> {
        if !exists && !self.may(Policy::Create) {
            let kind = K::kind(&()).to_lowercase();
            return Err(Problem::not_found(format!("the server has no {kind} `{}`", self.name))
                .hint("`managementPolicies` does not allow Create"));
        }
        Ok(!exists || self.may(Policy::Update))
    }

    pub(crate) fn look_again_in(&mut self, pause: Duration) {
        self.look_in = self.look_in.min(pause);
    }

    /// Call this between reading a version from the server and asking for a change on that
    /// condition. A replica with an old copy of the resource then fails one or the other.
    pub(crate) async fn confirm(&self) -> Result<()> {
        let live =
            ask(self.namespace.api::<K>().get_metadata_opt(&self.resource.name_any())).await?;
        match live.and_then(|live| live.resource_version()) == self.resource.resource_version() {
            true => Ok(()),
            false => Err(Problem::new(ProblemCode::Stale, "the resource keeps changing")),
        }
    }
}
