//! The `kubernetes` compute provider: a pod for each runner.

mod spec;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tfleet_api_types::LaunchData;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, WatchEvent, WatchParams};
use kube::{Api, Client, Resource, ResourceExt};
pub use spec::PodSettings;
use tfleet_ports::{Compute, Function, LaunchKey, Queue, Shape, Terminated, Unavailable};
use tfleet_types::{LaunchError, Machine, MachineId, PoolName, root_cause};
use tokio::task::JoinSet;

use crate::spec::{FLEET_LABEL, LAUNCH_FILE, NewPod};
use crate::status::{has_ended, machine_of};

/// A launch makes up to three calls, and must end within its window.
const TIMEOUT: Duration = Duration::from_secs(9);
const WATCH_SECONDS: u32 = 120;

pub struct PodCompute {
    client: Client,
    pools: BTreeMap<PoolName, PodSettings>,
    /// Tells this fleet's pods from another's in the same namespace.
    fleet: String,
    cancel_grace: Duration,
    watches: JoinSet<()>,
}

/// The status is `None` unless the API server has answered.
struct Failure {
    status: Option<u16>,
    message: String,
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            Err(Failure { status: Some(status.code), message: status.message })
        }
        Ok(Err(error)) => Err(Failure { status: None, message: root_cause(&error) }),
        Err(_) => Err(Failure { status: None, message: "the API server gave no answer".into() }),
    }
}

impl From<Failure> for Unavailable {
    fn from(failure: Failure) -> Self {
        Self::because("use Kubernetes", failure.message)
    }
}

impl From<Failure> for LaunchError {
    fn from(Failure { status, message }: Failure) -> Self {
        match status {
            Some(403) if message.contains("exceeded quota") => Self::NoCapacity(message),
            Some(400 | 403 | 404 | 422) => Self::Invalid(message),
            Some(429) => Self::Throttled(message),
            _ => Self::Unconfirmed(message),
        }
    }
}

impl PodCompute {
    /// Uses the kubeconfig, or else the pod's own service account.
    pub async fn connect(
        pools: BTreeMap<PoolName, PodSettings>,
        fleet: String,
        cancel_grace: Duration,
    ) -> Result<Self, Unavailable> {
        let client = Client::try_default()
            .await
            .map_err(|error| Unavailable::because("find a Kubernetes cluster", error))?;
        Ok(Self::new(client, pools, fleet, cancel_grace))
    }

    pub fn new(
        client: Client,
        pools: BTreeMap<PoolName, PodSettings>,
        fleet: String,
        cancel_grace: Duration,
    ) -> Self {
        Self { client, pools, fleet, cancel_grace, watches: JoinSet::new() }
    }

    /// Wakes scale-down whenever a pod ends or cannot start.
    #[must_use]
    pub fn waking(mut self, queue: &Arc<dyn Queue>) -> Self {
        for pods in self.namespaces() {
            let (queue, wanted) = (
                Arc::clone(queue),
                WatchParams::default().labels(&self.selector()).timeout(WATCH_SECONDS),
            );
            let wake = move |event| {
                let queue = Arc::clone(&queue);
                async move {
                    let is_news = match event {
                        WatchEvent::Modified(pod) => {
                            machine_of(&pod).is_some_and(|it| it.stopped || it.obstacle.is_some())
                        }
                        other => matches!(other, WatchEvent::Deleted(_)),
                    };
                    if is_news {
                        let _ = queue.wake(Function::ScaleDown).await;
                    }
                    Ok(())
                }
            };
            self.watches.spawn(async move {
                loop {
                    let watch = async { pods.watch(&wanted, "0").await?.try_for_each(&wake).await };
                    // Scale-down's own passes report a failure, and make up for it.
                    let _ = tokio::time::timeout(
                        Duration::from_secs(WATCH_SECONDS.into()) + TIMEOUT,
                        watch,
                    )
                    .await;
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
            });
        }
        self
    }

    fn selector(&self) -> String {
        format!("{FLEET_LABEL}={}", self.fleet)
    }

    fn namespace_of<'a>(&'a self, pool: &'a PodSettings) -> &'a str {
        pool.namespace.as_deref().unwrap_or(self.client.default_namespace())
    }

    fn namespaces(&self) -> Vec<Api<Pod>> {
        let names = BTreeSet::from_iter(self.pools.values().map(|it| self.namespace_of(it)));
        names.into_iter().map(|name| Api::namespaced(self.client.clone(), name)).collect()
    }

    async fn pods(&self) -> Result<Vec<Pod>, Unavailable> {
        let mut all = Vec::new();
        for pods in self.namespaces() {
            all.extend(call(pods.list(&ListParams::default().labels(&self.selector()))).await?);
        }
        Ok(all)
    }

    /// A pod's object goes only once its kubelet has stopped it, so a grace period is never zero.
    async fn delete(
        &self,
        machines: &[MachineId],
        grace: Option<u32>,
    ) -> Result<Terminated, Unavailable> {
        let (pods, mut dead) = (self.pods().await?, Vec::new());
        for machine in machines {
            let pod = pods.iter().find(|it| it.name_any() == machine.as_str());
            dead.extend(pod.is_none_or(has_ended).then(|| machine.clone()));
            let Some(pod) =
                pod.filter(|it| grace.is_some() || it.metadata.deletion_timestamp.is_none())
            else {
                continue;
            };
            let api =
                Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
            match call(api.delete(
                machine.as_str(),
                &DeleteParams { grace_period_seconds: grace, ..DeleteParams::default() },
            ))
            .await
            {
                Ok(_) | Err(Failure { status: Some(404), .. }) => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(Terminated { dead, unknown: Vec::new() })
    }
}

#[async_trait]
impl Compute for PodCompute {
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let invalid = |error: &dyn std::fmt::Display| LaunchError::Invalid(error.to_string());
        let pool =
            self.pools.get(&shape.pool).ok_or_else(|| invalid(&"the pool no longer runs pods"))?;
        let name: MachineId = key.to_string().parse().map_err(|it| invalid(&it))?;
        let new = NewPod {
            name: &name,
            runner: &key.runner,
            fleet: &self.fleet,
            shape,
            cancel_grace: self.cancel_grace,
        };
        let pods = Api::<Pod>::namespaced(self.client.clone(), self.namespace_of(pool));
        let pod = match call(
            pods.create(&PostParams::default(), &pool.pod(&new).map_err(|it| invalid(&it))?),
        )
        .await
        {
            // Admission comes first, so the repeat of a launch can be refused for its quota.
            Err(failure @ Failure { status: Some(403 | 409), .. }) => {
                call(pods.get_opt(name.as_str())).await?.ok_or(failure)?
            }
            created => created?,
        };
        // The pod owns the Secret, so that both go together. The kubelet waits for it.
        let data = LaunchData {
            api_url: pool.api_url.clone().unwrap_or_else(|| data.api_url.clone()),
            ..data.clone()
        };
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name.to_string()),
                owner_references: Some(Vec::from_iter(pod.owner_ref(&()))),
                ..ObjectMeta::default()
            },
            string_data: Some(
                [(LAUNCH_FILE.into(), serde_json::to_string(&data).map_err(|it| invalid(&it))?)]
                    .into(),
            ),
            immutable: Some(true),
            ..Secret::default()
        };
        match call(
            Api::namespaced(self.client.clone(), self.namespace_of(pool))
                .create(&PostParams::default(), &secret),
        )
        .await
        {
            Ok(_) | Err(Failure { status: Some(409), .. }) => Ok(name),
            Err(Failure { message, .. }) => Err(LaunchError::Unconfirmed(message)),
        }
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        Ok(self.pods().await?.iter().filter_map(machine_of).collect())
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        self.delete(machines, None).await
    }

    async fn kill(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        self.delete(machines, Some(1)).await
    }
}
