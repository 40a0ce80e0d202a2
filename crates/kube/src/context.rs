//! The state that all reconcile passes share.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use tfleet_types::{Problem, ProblemCode, Timestamp, millis, root_cause};

use crate::providers::Connections;
use crate::{Options, Result};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

pub(crate) struct Context {
    kube: kube::Client,
    pub(crate) options: Options,
    pub(crate) connections: Connections,
    /// The number of consecutive failed passes, by resource uid.
    failures: Mutex<HashMap<String, u32>>,
}

pub(crate) trait Scope {
    fn api<K: Resource<DynamicType = (), Scope = Self>>(
        kube: kube::Client,
        namespace: &str,
    ) -> Api<K>;
}

impl Scope for NamespaceResourceScope {
    fn api<K: Resource<DynamicType = (), Scope = Self>>(
        kube: kube::Client,
        namespace: &str,
    ) -> Api<K> {
        Api::namespaced(kube, namespace)
    }
}

impl Scope for ClusterResourceScope {
    fn api<K: Resource<DynamicType = (), Scope = Self>>(kube: kube::Client, _: &str) -> Api<K> {
        Api::all(kube)
    }
}

pub(crate) trait Object: Resource<DynamicType = (), Scope: Scope> {}

impl<K: Resource<DynamicType = (), Scope: Scope>> Object for K {}

impl Context {
    pub(crate) async fn new(options: Options) -> Result<Self> {
        let kube = kube::Client::try_default().await.map_err(|error| {
            Problem::failed(format!("found no cluster: {error}"))
                .hint("run it in a pod, or set KUBECONFIG")
        })?;
        Ok(Self { kube, options, connections: Connections::default(), failures: Mutex::default() })
    }

    /// The API for watches: the configured namespace, or else all namespaces.
    pub(crate) fn in_scope<K: Object>(&self) -> Api<K> {
        match &self.options.namespace {
            Some(namespace) => K::Scope::api(self.kube.clone(), namespace),
            None => Api::all(self.kube.clone()),
        }
    }

    /// The resource's namespace. Passes read and write only through this, so they cannot reach
    /// another namespace.
    pub(crate) fn namespace_of(&self, resource: &impl Resource) -> Namespace {
        // Kubernetes keeps the events of cluster-scoped objects in `default`.
        self.namespace(resource.meta().namespace.as_deref().unwrap_or("default"))
    }

    /// Only a ClusterProviderConfig may name another namespace.
    pub(crate) fn namespace(&self, name: &str) -> Namespace {
        Namespace { kube: self.kube.clone(), name: name.into() }
    }

    /// Records a failed pass, and returns the resource's number of consecutive failures.
    pub(crate) fn count_failure(&self, resource: &impl Resource) -> u32 {
        let mut failures = self.failures.lock();
        let count = failures.entry(resource.uid().unwrap_or_default()).or_default();
        *count = count.saturating_add(1);
        *count
    }

    pub(crate) fn forget_failures(&self, resource: &impl Resource) {
        self.failures.lock().remove(&resource.uid().unwrap_or_default());
    }
}

pub(crate) fn backoff(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(16)).min(LONGEST_BACKOFF)
}

pub(crate) fn now() -> Timestamp {
    Timestamp::from_millis(millis(std::time::UNIX_EPOCH.elapsed().unwrap_or_default()))
}

pub(crate) struct Namespace {
    pub(crate) kube: kube::Client,
    pub(crate) name: String,
}

impl Namespace {
    pub(crate) fn api<K: Object>(&self) -> Api<K> {
        K::Scope::api(self.kube.clone(), &self.name)
    }

    pub(crate) async fn is_terminating(&self) -> Result<bool> {
        let own = self.get::<k8s_openapi::api::core::v1::Namespace>(&self.name).await?;
        Ok(own.metadata.deletion_timestamp.is_some())
    }

    /// Reads an object from the API server, never from a cache.
    pub(crate) async fn find<K>(&self, name: &str) -> Result<Option<K>>
    where
        K: Object + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
    {
        // The kube client puts the name into the URL unescaped, so `../` could reach other objects.
        let is_plain = (1..=253).contains(&name.len())
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        if !is_plain {
            return Err(Problem::invalid(format!(
                "{name:?} is not the name of a {}",
                K::kind(&())
            ))
            .hint("only those in the resource's own namespace can be named"));
        }
        ask(self.api::<K>().get_opt(name)).await
    }

    pub(crate) async fn get<K>(&self, name: &str) -> Result<K>
    where
        K: Object + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
    {
        let missing =
            || format!("there is no {} `{name}` in namespace `{}`", K::kind(&()), self.name);
        self.find(name).await?.ok_or_else(|| Problem::not_found(missing()))
    }
}

/// Makes one call to the API server, with a timeout. A conflict becomes [`ProblemCode::Stale`].
pub(crate) async fn ask<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let (code, cause) = match tokio::time::timeout(CALL_TIMEOUT, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => match status.code {
            409 => (ProblemCode::Stale, status.message),
            404 => (ProblemCode::NotFound, status.message),
            _ => (ProblemCode::Failed, status.message),
        },
        Ok(Err(error)) => (ProblemCode::Unavailable, root_cause(&error)),
        Err(_) => (ProblemCode::Unavailable, "no answer in time".to_owned()),
    };
    Err(Problem::new(code, format!("Kubernetes: {cause}")))
}
