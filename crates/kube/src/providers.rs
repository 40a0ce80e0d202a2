//! ProviderConfigs: their clients, their conditions and their finalizer.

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
use crate::kinds::{Caller, ProviderConfig, Team, Template, Token, Workspace};
use crate::managed::{FINALIZER, Managed};
use crate::objects::{has_finalizer, save_status, set_finalizer};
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

impl Connections {
    /// Deleting a namespace deletes the token's Secret first, so a resource that `is_deleted` falls
    /// back on the last token that was read.
    pub(crate) async fn open(
        &self,
        namespace: &Namespace,
        name: &str,
        is_deleted: bool,
    ) -> Result<Client> {
        let config = namespace.get::<ProviderConfig>(name).await?;
        self.client_of(namespace, &config, is_deleted).await.map_err(|problem| Problem {
            message: format!("ProviderConfig `{name}`: {}", problem.message),
            ..problem
        })
    }

    async fn client_of(
        &self,
        namespace: &Namespace,
        config: &ProviderConfig,
        may_recall: bool,
    ) -> Result<Client> {
        let (uid, url) = (config.uid().unwrap_or_default(), &config.spec.url);
        let token = secret_text(namespace, &config.spec.credentials.secret_ref).await;
        let mut connections = self.0.lock();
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

pub(crate) async fn reconcile(
    config: Arc<ProviderConfig>,
    context: Arc<Context>,
) -> Result<Action> {
    let (config, namespace) = (&*config, &context.namespace_of(&*config));
    let mut status = config.status.clone().unwrap_or_default();
    status.observed_generation = config.metadata.generation;
    let requeue_after =
        match (config.metadata.deletion_timestamp.is_some(), has_finalizer(config, IN_USE)) {
            (true, false) => return Ok(Action::await_change()),
            (false, false) => {
                return set_finalizer(namespace, config, IN_USE, true)
                    .await
                    .map(|()| Action::await_change());
            }
            (true, true) => {
                let Some(user) = find_config_user(namespace, &config.name_any()).await? else {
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

async fn caller(
    context: &Context,
    namespace: &Namespace,
    config: &ProviderConfig,
) -> Result<Caller> {
    let caller = context.connections.client_of(namespace, config, false).await?.caller().await?;
    Ok(Caller {
        team: caller.team.to_string(),
        user: caller.name,
        role: caller.role.as_str().into(),
    })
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
            && let Some(user) = find_config_user(namespace, &name).await?
        {
            return Ok(Some(format!("{user} needs its token, through ProviderConfig `{name}`")));
        }
    }
    Ok(None)
}

async fn find_config_user(namespace: &Namespace, config: &str) -> Result<Option<String>> {
    async fn among<K: Managed>(namespace: &Namespace, config: &str) -> Result<Option<String>> {
        let all = ask(namespace.api::<K>().list(&ListParams::default())).await?;
        let user = all.iter().find(|it| {
            it.common().provider_config_ref.name == config && has_finalizer(*it, FINALIZER)
        });
        Ok(user.map(|user| format!("{} `{}`", K::kind(&()), user.name_any())))
    }
    let (workspace, template, team, token) = tokio::try_join!(
        among::<Workspace>(namespace, config),
        among::<Template>(namespace, config),
        among::<Team>(namespace, config),
        among::<Token>(namespace, config),
    )?;
    Ok(workspace.or(template).or(team).or(token))
}
