//! ProviderConfigs and ClusterProviderConfigs: their clients, conditions and finalizers.

use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::PartialObjectMeta;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::ListParams;
use kube::runtime::controller::Action;
use parking_lot::Mutex;
use tfleet_client::Client;
use tfleet_types::{Problem, ProblemCode, Secret};

use crate::Result;
use crate::context::{Context, Namespace, ask, backoff, now};
use crate::kinds::{
    Caller, ClusterProviderConfig, ProviderConfig, ProviderConfigKind, ProviderConfigRef, Server,
    each_managed_kind,
};
use crate::managed::{FINALIZER, Managed};
use crate::objects::{HasStatus, has_finalizer, save_status, set_finalizer};
use crate::status::{Reason, format_problem};
use crate::values::secret_text;

const IN_USE: &str = "in-use.crossplane.io";
pub(crate) const USER_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Cached clients, by the uid of their ProviderConfig.
#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<String, Known>>);

struct Known {
    url: String,
    token: Secret,
    client: Client,
}

pub(crate) trait Config: HasStatus<Observation = Caller> {
    const KIND: ProviderConfigKind;

    fn server(&self) -> &Server;
}

impl Config for ProviderConfig {
    const KIND: ProviderConfigKind = ProviderConfigKind::ProviderConfig;

    fn server(&self) -> &Server {
        &self.spec.server
    }
}

impl Config for ClusterProviderConfig {
    const KIND: ProviderConfigKind = ProviderConfigKind::ClusterProviderConfig;

    fn server(&self) -> &Server {
        &self.spec.server
    }
}

/// The client for a resource in `namespace`. One that `is_deleted` falls back on the last token
/// that was read, since its Secret may have been deleted a moment earlier.
pub(crate) async fn client(
    context: &Context,
    namespace: &Namespace,
    ProviderConfigRef { kind, name }: &ProviderConfigRef,
    is_deleted: bool,
) -> Result<Client> {
    let client = match kind {
        ProviderConfigKind::ProviderConfig => {
            client_of(context, &namespace.get::<ProviderConfig>(name).await?, is_deleted).await
        }
        ProviderConfigKind::ClusterProviderConfig if context.options.namespace.is_some() => {
            Err(Problem::invalid("the controller runs with --namespace, and cannot read it"))
        }
        ProviderConfigKind::ClusterProviderConfig => {
            let is_allowed = |it: &ClusterProviderConfig| {
                it.spec.namespaces.as_ref().is_none_or(|all| all.contains(&namespace.name))
            };
            match namespace.find(name).await?.filter(is_allowed) {
                Some(config) => client_of(context, &config, is_deleted).await,
                None => Err(Problem::not_found(format!(
                    "there is none for namespace `{}`",
                    namespace.name
                ))),
            }
        }
    };
    client.map_err(|problem| Problem {
        message: format!("{kind:?} `{name}`: {}", problem.message),
        ..problem
    })
}

async fn client_of(context: &Context, config: &impl Config, may_recall: bool) -> Result<Client> {
    let (uid, Server { url, credentials }) = (config.uid().unwrap_or_default(), config.server());
    let namespace = match (config.namespace(), credentials.secret_ref.namespace.clone()) {
        (Some(own), Some(named)) if own != named => {
            return Err(Problem::invalid(format!(
                "it cannot read a Secret in namespace `{named}`"
            ))
            .hint("a ClusterProviderConfig can"));
        }
        (own, named) => {
            own.or(named).filter(|it| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
        }
    };
    let namespace =
        namespace.ok_or_else(|| Problem::invalid("`secretRef.namespace` must name a namespace"))?;
    let token = secret_text(&context.namespace(&namespace), &credentials.secret_ref.key).await;
    let mut connections = context.connections.0.lock();
    let known = connections.get(&uid).filter(|known| known.url == *url);
    let token: Secret = match (token, known) {
        (Ok(token), _) => token.trim().into(),
        (Err(problem), Some(known)) if may_recall && problem.code == ProblemCode::NotFound => {
            known.token.clone()
        }
        (Err(problem), _) => return Err(problem),
    };
    if let Some(known) = known.filter(|known| known.token == token) {
        return Ok(known.client.clone());
    }
    let client = Client::new(url, token.clone())?;
    connections.insert(uid, Known { url: url.clone(), token, client: client.clone() });
    Ok(client)
}

/// Adapts a client error for a resource's status. The client's hints name environment variables,
/// which do not apply in a cluster.
pub(crate) fn adapt_for_status(mut problem: Problem) -> Problem {
    // Drop the quoted response. The URL may point to a service that the controller can reach but
    // the resource's author may not read.
    if let Some((start, _)) = problem.message.split_once(tfleet_client::FOREIGN_ANSWER) {
        problem.message = start.to_owned();
    }
    match problem.code {
        ProblemCode::Unauthenticated => {
            problem.hint("check the Secret that the ProviderConfig names")
        }
        ProblemCode::Unavailable => Problem { hint: None, ..problem },
        _ => problem,
    }
}

pub(crate) async fn reconcile<C: Config>(config: Arc<C>, context: Arc<Context>) -> Result<Action> {
    let (config, namespace) = (&*config, &context.namespace_of(&*config));
    let mut status = config.status().cloned().unwrap_or_default();
    status.observed_generation = config.meta().generation;
    let requeue_after =
        match (config.meta().deletion_timestamp.is_some(), has_finalizer(config, IN_USE)) {
            (true, false) => return Ok(Action::await_change()),
            (false, false) => {
                return set_finalizer(namespace, config, IN_USE, true)
                    .await
                    .map(|()| Action::await_change());
            }
            (true, true) => {
                let Some(user) = find_config_user(namespace, config).await? else {
                    protect_secret(namespace, config, false).await?;
                    set_finalizer(namespace, config, IN_USE, false).await?;
                    context.connections.0.lock().remove(&config.uid().unwrap_or_default());
                    context.forget_failures(config);
                    return Ok(Action::await_change());
                };
                status.set(Reason::Deleting, Some(&format!("{user} uses it")), now());
                USER_POLL_INTERVAL
            }
            (false, true) => match caller(&context, namespace, config).await {
                Ok(caller) => {
                    context.forget_failures(config);
                    status.at_provider = Some(caller);
                    status.set(Reason::Available, None, now());
                    status.set(Reason::ReconcileSuccess, None, now());
                    context.options.poll
                }
                Err(problem) => {
                    let text = format_problem(&adapt_for_status(problem));
                    status.set(Reason::Unavailable, Some(&text), now());
                    status.set(Reason::ReconcileError, Some(&text), now());
                    backoff(context.count_failure(config))
                }
            },
        };
    save_status(namespace, config, status, Vec::new()).await?;
    Ok(Action::requeue(requeue_after.max(backoff(1))))
}

async fn caller(context: &Context, namespace: &Namespace, config: &impl Config) -> Result<Caller> {
    protect_secret(namespace, config, true).await?;
    let caller = client_of(context, config, false).await?.caller().await?;
    Ok(Caller {
        team: caller.team.to_string(),
        user: caller.name,
        role: caller.role.as_str().into(),
    })
}

/// Deleting a namespace deletes everything in it at once, and its resources need the token to be
/// destroyed. So a finalizer keeps the token's Secret then, but lets it go at any other time.
async fn protect_secret(namespace: &Namespace, config: &impl Config, is_used: bool) -> Result<()> {
    if config.namespace().is_none() {
        return Ok(());
    }
    let finalizer = format!("fleet.m.tfleet.io/in-use-{}", config.uid().unwrap_or_default());
    let secrets = namespace.api::<PartialObjectMeta<core::Secret>>();
    for secret in ask(secrets.list(&ListParams::default())).await? {
        let mut is_wanted =
            is_used && secret.name_any() == config.server().credentials.secret_ref.key.name;
        let has_it = has_finalizer(&secret, &finalizer);
        if is_wanted && secret.metadata.deletion_timestamp.is_some() {
            is_wanted = has_it && namespace.is_terminating().await?;
        }
        if is_wanted != has_it {
            set_finalizer(namespace, &secret, &finalizer, is_wanted).await?;
        }
    }
    Ok(())
}

/// Describes a resource that still needs a token. `has_it` selects the ProviderConfigs that use the
/// token. The ProviderConfig of `resource` is skipped, or `resource` would wait for itself.
pub(crate) async fn find_token_user(
    namespace: &Namespace,
    resource: &impl Managed,
    has_it: impl Fn(&ProviderConfig) -> bool,
) -> Result<Option<String>> {
    for config in ask(namespace.api::<ProviderConfig>().list(&ListParams::default())).await? {
        let name = config.name_any();
        if name != resource.common().provider_config_ref.name
            && has_it(&config)
            && let Some(user) = find_config_user(namespace, &config).await?
        {
            return Ok(Some(format!("{user} needs its token, through ProviderConfig `{name}`")));
        }
    }
    Ok(None)
}

/// A ClusterProviderConfig's users may be in any namespace.
async fn find_config_user<C: Config>(
    Namespace { kube, .. }: &Namespace,
    config: &C,
) -> Result<Option<String>> {
    async fn among<K: Managed>(api: Api<K>, config: &ProviderConfigRef) -> Result<Option<String>> {
        let all = ask(api.list(&ListParams::default())).await?;
        let user = all
            .iter()
            .find(|it| it.common().provider_config_ref == *config && has_finalizer(*it, FINALIZER));
        Ok(user.map(|user| format!("{} `{}`", K::kind(&()), user.name_any())))
    }
    let (namespace, config) = (
        config.meta().namespace.as_deref(),
        &ProviderConfigRef { kind: C::KIND, name: config.name_any() },
    );
    let users = each_managed_kind!(K => {
        let api = namespace.map_or_else(|| Api::all(kube.clone()), |it| Api::namespaced(kube.clone(), it));
        among::<K>(api, config).await?
    });
    Ok(users.into_iter().flatten().next())
}
