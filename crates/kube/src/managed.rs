//! The trait for managed kinds, and the state of one reconcile pass.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use kube::{Resource, ResourceExt};
use tfleet_api_types::Manager;
use tfleet_client::Client;
use tfleet_types::{Problem, ProblemCode, TeamName};

use crate::Result;
use crate::context::{Namespace, ask};
use crate::events::EventText;
use crate::kinds::{Common, EXTERNAL_NAME, Policy};
use crate::objects::HasStatus;

pub(crate) const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
/// The code for "waiting for another resource", which is not a failure. `Fenced` is free for this
/// use, because the server never returns it for a user's token.
pub(crate) const WAITING: ProblemCode = ProblemCode::Fenced;

/// An object in a resource's namespace whose changes must trigger a reconcile pass.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reference<'a> {
    ProviderConfig(&'a str),
    ClusterProviderConfig(&'a str),
    TemplateVersion(&'a str),
    Secret(&'a str),
    ConfigMap(&'a str),
    Workspace(&'a str),
    /// Templates, teams and users are identified by their names on the server.
    Template(&'a str),
    Team(&'a str),
    User(&'a str),
}

pub(crate) trait Managed: HasStatus {
    fn common(&self) -> &Common;

    /// The objects that the resource references, other than its ProviderConfig.
    fn references(&self) -> Vec<Reference<'_>> {
        Vec::new()
    }

    /// Takes the next step towards the resource's spec.
    fn converge(pass: &mut Pass<'_, Self>) -> impl Future<Output = Result<Outcome>> + Send;

    /// Takes the next step towards deleting the object on the server.
    fn delete(pass: &mut Pass<'_, Self>) -> impl Future<Output = Result<Outcome>> + Send;

    /// Stops managing the object on the server, without deleting it.
    fn release(_: &mut Pass<'_, Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Stops the changes that the server makes by itself, such as drift correction.
    fn pause(_: &mut Pass<'_, Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

pub(crate) enum Outcome {
    Done,
    /// What the resource is waiting for.
    Pending(String),
    /// Why the last job failed. The server schedules the next attempt.
    Failed(String),
}

pub(crate) struct Pass<'a, K: Managed> {
    pub(crate) resource: &'a K,
    pub(crate) namespace: &'a Namespace,
    pub(crate) fleet: Client,
    pub(crate) manager: Manager,
    pub(crate) seen: K::Observation,
    /// This resource has created or adopted the object on the server.
    pub(crate) is_managing: bool,
    pub(crate) news: Vec<EventText>,
    /// The object's name on the server.
    pub(crate) name: String,
    pub(crate) requeue_after: Duration,
}

pub(crate) fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(|error: T::Err| Problem::invalid(error.to_string()))
}

pub(crate) fn all_parsed<T: FromStr<Err: Display>, C: FromIterator<T>>(
    texts: &[String],
) -> Result<C> {
    texts.iter().map(|text| parsed(text)).collect()
}

pub(crate) fn external_name(resource: &impl Resource) -> String {
    resource.annotations().get(EXTERNAL_NAME).cloned().unwrap_or_else(|| resource.name_any())
}

impl<K: Managed> Pass<'_, K> {
    pub(crate) fn name<T: FromStr<Err: Display>>(&self) -> Result<T> {
        parsed(&self.name)
    }

    pub(crate) fn may(&self, policy: Policy) -> bool {
        self.resource.common().may(policy)
    }

    /// Whether the policies allow creating the object or, if it `exists`, updating it. Fails if the
    /// object is missing and may not be created.
    pub(crate) fn may_write(&self, exists: bool) -> Result<bool> {
        if !exists && !self.may(Policy::Create) {
            let kind = K::kind(&()).to_lowercase();
            return Err(Problem::not_found(format!("the server has no {kind} `{}`", self.name))
                .hint("`managementPolicies` does not allow Create"));
        }
        Ok(!exists || self.may(Policy::Update))
    }

    /// The team that the spec names, or else the token's. Fails if the object was made in another,
    /// where it would be left behind.
    pub(crate) async fn team(&self, named: Option<&str>, made_in: &str) -> Result<TeamName> {
        let team = match named {
            Some(team) => parsed(team)?,
            None => self.fleet.caller().await?.team,
        };
        if self.is_managing && made_in != team.as_str() {
            return Err(Problem::invalid(format!(
                "it was made in team `{made_in}`, and cannot move to `{team}`"
            ))
            .hint("delete this resource, and make another"));
        }
        Ok(team)
    }

    pub(crate) fn look_again_in(&mut self, pause: Duration) {
        self.requeue_after = self.requeue_after.min(pause);
    }

    /// Fails if our copy of the resource is stale. Call this between reading a version from the
    /// server and writing on condition of that version. A replica with a stale copy then fails
    /// either this check or the write.
    pub(crate) async fn confirm(&self) -> Result<()> {
        let live =
            ask(self.namespace.api::<K>().get_metadata_opt(&self.resource.name_any())).await?;
        match live.and_then(|live| live.resource_version()) == self.resource.resource_version() {
            true => Ok(()),
            false => Err(Problem::new(ProblemCode::Stale, "the resource keeps changing")),
        }
    }
}
