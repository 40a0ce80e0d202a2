//! The watches. A reconcile pass starts when a resource or an object that it references changes, or
//! when the resource's timer fires.

use std::fmt::Debug;
use std::sync::Arc;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::PartialObjectMeta;
use kube::runtime::controller::{Action, Config, Error};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, watcher};
use tfleet_types::{Problem, ProblemCode};

use crate::context::{Context, Object, backoff};
use crate::kinds::*;
use crate::managed::{Managed, Reference, external_name};
use crate::objects::HasStatus;
use crate::reconcile::reconcile;
use crate::{Result, providers};

const PASSES_AT_ONCE: u16 = 8;
/// Small pages keep a first listing from taking much memory.
const PAGE: u32 = 100;

/// Runs all controllers until a shutdown signal arrives.
pub(crate) async fn run(context: Arc<Context>) {
    let cluster_configs = async {
        if context.options.namespace.is_none() {
            Builder::<ClusterProviderConfig>::config(&context).run(providers::reconcile).await;
        }
    };
    tokio::join!(
        cluster_configs,
        Builder::<ProviderConfig>::config(&context).run(providers::reconcile),
        Builder::<Workspace>::managed(&context)
            .with_values()
            .reconcile_on_change::<Template>(|_, name| Reference::Template(name))
            .reconcile_on_change::<TemplateVersion>(|name, _| Reference::TemplateVersion(name))
            .run(reconcile),
        Builder::<Template>::managed(&context)
            .with_values()
            .reconcile_on_change::<TemplateVersion>(|name, _| Reference::TemplateVersion(name))
            .run(reconcile),
        Builder::<TemplateVersion>::managed(&context).run(reconcile),
        Builder::<Team>::managed(&context).run(reconcile),
        Builder::<User>::managed(&context).run(reconcile),
        Builder::<Group>::managed(&context).run(reconcile),
        Builder::<Token>::managed(&context)
            .with_secrets()
            .reconcile_on_change::<Team>(|_, name| Reference::Team(name))
            .reconcile_on_change::<User>(|_, name| Reference::User(name))
            .run(reconcile),
        Builder::<RunnerKey>::managed(&context).with_secrets().run(reconcile),
        Builder::<VariableSet>::managed(&context).with_values().run(reconcile),
    );
}

struct Builder<K: HasStatus> {
    controller: Controller<K>,
    context: Arc<Context>,
    references: fn(&K) -> Vec<Reference<'_>>,
}

fn watch() -> watcher::Config {
    watcher::Config::default().page_size(PAGE)
}

impl<K: Managed> Builder<K> {
    fn managed(context: &Arc<Context>) -> Self {
        let builder = Self::new(context, |resource| {
            let ProviderConfigRef { kind, name } = &resource.common().provider_config_ref;
            let config = match kind {
                ProviderConfigKind::ProviderConfig => Reference::ProviderConfig(name),
                ProviderConfigKind::ClusterProviderConfig => Reference::ClusterProviderConfig(name),
            };
            [resource.references(), vec![config]].concat()
        });
        let builder = builder
            .reconcile_on_change::<ProviderConfig>(|name, _| Reference::ProviderConfig(name));
        if context.options.namespace.is_some() {
            return builder;
        }
        builder.reconcile_on_change::<ClusterProviderConfig>(|name, _| {
            Reference::ClusterProviderConfig(name)
        })
    }
}

impl<K: providers::Config> Builder<K> {
    fn config(context: &Arc<Context>) -> Self {
        Self::new(context, |config| {
            vec![Reference::Secret(&config.server().credentials.secret_ref.key.name)]
        })
        .with_secrets()
    }
}

impl<K: HasStatus> Builder<K> {
    fn new(context: &Arc<Context>, references: fn(&K) -> Vec<Reference<'_>>) -> Self {
        let controller = Controller::new(context.in_scope(), watch());
        let controller = controller.with_config(Config::default().concurrency(PASSES_AT_ONCE));
        Self { controller, context: Arc::clone(context), references }
    }

    fn with_secrets(self) -> Self {
        self.reconcile_on_change::<Secret>(|name, _| Reference::Secret(name))
    }

    fn with_values(self) -> Self {
        self.with_secrets()
            .reconcile_on_change::<ConfigMap>(|name, _| Reference::ConfigMap(name))
            .reconcile_on_change::<Workspace>(|name, _| Reference::Workspace(name))
    }

    /// Reconciles a resource when an `Other` that it references changes. `reference` receives the
    /// changed object's name and external name. Only metadata is watched, so a Secret's data is
    /// fetched only if a resource names that Secret.
    fn reconcile_on_change<Other>(
        mut self,
        reference: for<'a> fn(&'a str, &'a str) -> Reference<'a>,
    ) -> Self
    where
        Other: Object + Clone + Debug + Send + 'static,
    {
        let (store, references) = (self.controller.store(), self.references);
        let concerned = move |other: PartialObjectMeta<Other>| {
            let (name, external) = (other.name_any(), external_name(&other));
            let is_concerned = |resource: &K| {
                resource.namespace().zip(other.namespace()).is_none_or(|(own, other)| own == other)
                    && references(resource).contains(&reference(&name, &external))
            };
            store
                .state_filter(is_concerned)
                .iter()
                .map(|it| ObjectRef::from_obj(&**it))
                .collect::<Vec<_>>()
        };
        self.controller = self.controller.watches(self.context.in_scope(), watch(), concerned);
        self
    }

    async fn run<F>(self, reconcile: fn(Arc<K>, Arc<Context>) -> F)
    where
        F: Future<Output = Result<Action>> + Send + 'static,
    {
        let retry = |resource: Arc<K>, problem: &Problem, context: Arc<Context>| {
            Action::requeue(backoff(if is_a_race(problem) {
                1
            } else {
                context.count_failure(&*resource)
            }))
        };
        let passes = self.controller.shutdown_on_signal().run(reconcile, retry, self.context);
        passes
            .for_each(async |pass| match pass {
                Ok(_) | Err(Error::ObjectNotFound(_)) => {}
                Err(Error::ReconcilerFailed(problem, _)) if is_a_race(&problem) => {}
                Err(Error::ReconcilerFailed(problem, resource)) => tracing::warn!(%resource, %problem, "a pass failed"),
                Err(Error::QueueError(error)) => {
                    tracing::warn!(kind = %K::kind(&()), %error, "cannot watch; are the CRDs and the RBAC applied?");
                }
                Err(error) => tracing::warn!(%error, "a pass did not run"),
            })
            .await;
    }
}

/// Someone else has changed or deleted the resource first.
fn is_a_race(problem: &Problem) -> bool {
    matches!(problem.code, ProblemCode::Stale | ProblemCode::NotFound)
}
