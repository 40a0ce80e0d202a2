//! The control plane in this process, for `serve` and for one-shot commands.

pub mod checkup;
mod config;
mod listener;
mod one_shot;
pub mod providers;
mod shared;
pub mod storage;
mod tls;
mod unpacker;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tfleet_config::SharedStorage;
use tfleet_local::{ServedBlobs, blob_routes};
use tfleet_ports::{Queue, Secrets};
use tfleet_types::HostId;

pub use config::ConfigFile;
use futures_util::FutureExt;
pub use listener::Listener;
pub use one_shot::OneShot;
use tfleet_app::{App, Settings, Subscriber};
use tfleet_config::{ChannelFormat, Config, ConfigError, Pool};
use tfleet_files::Context;
use tfleet_local::{ChannelQueue, Home};
use tfleet_metrics::{JobCounter, Prometheus, Sink};
use tfleet_ports::{Function, Ports, Store, SystemClock, SystemEntropy};
use tfleet_types::{Principal, Problem, Scope, Secret, TokenId};
use tokio::task::JoinSet;

use crate::listener::Api;
use crate::providers::Providers;

const HOLD: Duration = Duration::from_secs(20);
/// How long one round waits for the runners of a dead command to end.
const CLEAN_UP_ROUND: Duration = Duration::from_secs(3);

/// Why a fleet did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Other(#[from] Problem),
}

impl From<tfleet_app::Error> for StartError {
    fn from(error: tfleet_app::Error) -> Self {
        Self::Other(error.into())
    }
}

/// The adapters that every control plane on one `TFLEET_HOME` shares.
#[derive(Clone)]
pub struct Adapters {
    pub home: Home,
    store: Arc<dyn Store>,
    blobs: Arc<dyn ServedBlobs>,
    secrets: Arc<dyn Secrets>,
    queue: Arc<dyn Queue>,
    /// Where the wake-ups for this process arrive.
    woken: Arc<ChannelQueue>,
    /// This and `host` are set if other servers share the data.
    storage: Option<SharedStorage>,
    host: Option<HostId>,
    program: PathBuf,
}

impl Adapters {
    /// Builds a control plane that starts no sandbox or microVM.
    pub fn app(&self, config: Config, scope: Scope, api_url: String) -> App {
        self.app_with(Providers::default(), config, (scope, api_url), None)
    }

    fn app_with(
        &self,
        providers: Providers,
        config: Config,
        (scope, api_url): (Scope, String),
        metrics: Option<Arc<dyn Sink>>,
    ) -> App {
        let mut ports = Ports {
            store: self.store.clone(),
            queue: self.queue.clone(),
            blobs: self.blobs.clone(),
            secrets: self.secrets.clone(),
            compute: self.compute(&config, &scope, providers),
            attestors: Default::default(),

            policy: Some(Arc::new(tfleet_rego::RegoEngine::new(self.program.clone()))),
            roles: None,
            unpacker: Some(Arc::new(unpacker::HostUnpacker {
                dir: self.home.unpacked_providers(),
                blobs: self.blobs.clone(),
            })),
            clock: Arc::new(SystemClock),
            entropy: Arc::new(SystemEntropy),
        };
        let mut subscribers: Vec<Arc<dyn Subscriber>> = Vec::new();
        if let Some(sink) = metrics {
            tfleet_metrics::count_launches(&mut ports, &sink);
            subscribers.push(Arc::new(JobCounter(sink)));
        }
        App::new(ports, Settings { config, scope, api_url, hold: HOLD }, subscribers)
    }

    /// Refuses a config that a local server would refuse, whatever its `--provider`.
    pub async fn check(&self, config: &mut Config) -> Result<(), ConfigError> {
        providers::default_to(&tfleet_types::ProviderName::process(), config);
        config::check_supported_locally(config)?;
        self.prepare(config).await?;
        let checked = self.app(config.clone(), Scope::Server, String::new()).check_policies().await;
        checked.map_err(|error| Problem::from(error).into())
    }

    pub fn is_shared(&self) -> bool {
        self.storage.is_some()
    }

    pub fn secrets_dir(&self) -> PathBuf {
        self.storage
            .as_ref()
            .and_then(|it| it.secrets.clone())
            .unwrap_or_else(|| self.home.secrets())
    }

    /// Lists the missing secrets that the user must supply, each as a description and a file path.
    pub fn missing_secrets(&self, config: &Config) -> Vec<(String, PathBuf)> {
        let forges = config.repositories.iter().filter_map(|repository| {
            Some((
                format!("the forge's token or key for {}", repository.name),
                repository.forge()?.secret,
            ))
        });
        let in_slack = config.notifications.iter().filter(|it| it.format == ChannelFormat::Slack);
        let all =
            forges.chain(in_slack.map(|it| (format!("Slack's URL for {}", it.name), it.secret())));
        // A secret that tfleet makes in a shared database could not be read by whoever sets up the webhook.
        let webhooks = config
            .repositories
            .iter()
            .filter(|_| self.is_shared())
            .map(|it| (format!("a webhook secret for {}", it.name), it.webhook_secret()));
        let files =
            all.chain(webhooks).map(|(what, name)| (what, self.secrets_dir().join(name.as_str())));
        files.filter(|(_, file)| !file.exists()).collect()
    }

    /// Ends the jobs and runners of one-shot commands that died, saving what state they left.
    async fn clean_up_after_commands(&self, config: &Config) {
        for (pool, lock) in self.home.abandoned_commands().unwrap_or_default() {
            let config = Config { pools: vec![Pool::private(pool.clone())], ..config.clone() };
            let retired = async {
                let app = self.app(config, pool.scope(), String::new());
                // The dead command's agents still call its address. If we can serve it, they end
                // their jobs cleanly. Otherwise their states are salvaged from disk.
                let mut _api = None;
                if let Some(address) = self.home.address_of_command(&pool)
                    && let Ok(listener) = Listener::bind(&address.to_string()).await
                {
                    _api =
                        listener.serve(app.api().merge(blob_routes(self.blobs.clone())), None).ok();
                }
                until(CLEAN_UP_ROUND, || app.control().fleet().retire("the end of its command"))
                    .await
            };
            match retired.await {
                Ok(true) => drop(self.home.forget_command(&pool, lock)),
                Ok(false) => {}
                Err(error) => tracing::warn!(%pool, %error, "could not clean up after a command"),
            }
        }
    }
}

/// Repeats `pass` until it returns `true`. Returns `false` if `limit` elapses first.
pub async fn until<F>(limit: Duration, pass: impl Fn() -> F) -> tfleet_app::Result<bool>
where
    F: Future<Output = tfleet_app::Result<bool>>,
{
    let started = Instant::now();
    while !pass().await? {
        if started.elapsed() > limit {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(true)
}

/// A running control plane.
pub struct Fleet {
    pub app: App,
    pub url: String,
    pub(crate) admin_token: Secret,
    functions: JoinSet<()>,
    api: Api,
}

impl Fleet {
    pub async fn start(
        adapters: &Adapters,
        mut config: Config,
        scope: Scope,
        listener: &Listener,
        metrics: Option<&Arc<Prometheus>>,
    ) -> Result<Self, StartError> {
        let url = format!("http://{}", listener.address);
        if config.storage != adapters.storage {
            return Err(match scope {
                Scope::Server => {
                    ConfigError::at("storage", "`[storage]` can change only with a restart")
                }
                _ => ConfigError::at("storage", "only a server can use `[storage]`")
                    .hint("log in to one with `tfleet login URL`"),
            }
            .into());
        }
        if scope != Scope::Server {
            // A command runs with its user's own credentials.
            config.role_bindings.clear();
            config.tls = None;
        }
        let tls = config.tls.as_ref().map(tls::acceptor).transpose()?;
        config::check_supported_locally(&config)?;
        let is_https = tls.is_some();
        let providers = adapters.prepare(&mut config).await?;
        let sink = metrics.map(|metrics| Arc::clone(metrics) as _);
        let app = adapters.app_with(providers, config.clone(), (scope.clone(), url.clone()), sink);
        app.control().vault().ensure_server_keys().await?;
        app.check_policies().await?;
        let admin_token = admin_token(&app, adapters).await?;

        let mut routes = app.api().merge(blob_routes(adapters.blobs.clone()));
        if scope == Scope::Server {
            app.prepare_webhooks().await?;
            app.control().fleet().renew_leases().await?;
            routes = routes.merge(app.webhooks());
        }
        if let Some(metrics) = metrics {
            routes = routes.merge(Arc::clone(metrics).routes(Arc::clone(app.control())));
        }
        let api = listener.serve(routes, tls).doing("listen on", url.as_ref())?;

        adapters.clean_up_after_commands(&config).await;
        let mut functions = JoinSet::new();
        for function in Function::ALL {
            if let Some(period) = timer(function, &scope, adapters) {
                functions.spawn(keep_running(
                    app.clone(),
                    Arc::clone(&adapters.woken),
                    function,
                    period,
                ));
            }
        }
        let adapters = adapters.clone();
        functions.spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                adapters.clean_up_after_commands(&config).await;
            }
        });
        let url = if is_https { url.replacen("http", "https", 1) } else { url };
        Ok(Self { app, url, admin_token, functions, api })
    }

    /// Stops the background functions. The API keeps serving, so runners can still be told to exit.
    pub async fn stop_functions(&mut self) {
        self.functions.shutdown().await;
    }

    /// Answers the calls that are held open, and any more at once.
    pub fn stop_holding(&self) {
        self.app.control().storage().stop_holding();
    }

    /// Stops accepting requests, and finishes those in progress.
    pub async fn close(mut self) {
        self.stop_functions().await;
        self.api.close().await;
    }
}

/// The longest interval between passes of `function`, or `None` if it does not run here.
fn timer(
    function: Function,
    scope: &Scope,
    adapters @ Adapters { home, .. }: &Adapters,
) -> Option<Duration> {
    let one_shot = *scope != Scope::Server;
    Some(match function {
        // With several servers, each timer runs several times over.
        Function::JobRetry | Function::ScaleDown if adapters.is_shared() => Duration::from_secs(5),
        Function::Pool | Function::Reporter if adapters.is_shared() => Duration::from_secs(10),
        // Frequent, since this is how a command notices that another has released a workspace.
        Function::JobRetry if one_shot => Duration::from_millis(100),
        Function::JobRetry => Duration::from_secs(1),
        Function::ScaleDown | Function::Pool | Function::Reporter => Duration::from_secs(2),
        // Leave this to the server, whose retention may be in a config file that commands do not
        // read.
        Function::Housekeeping if one_shot && home.has_served() => return None,
        Function::ScaleUp | Function::Housekeeping => Duration::from_secs(3600),
    })
}

async fn keep_running(app: App, queue: Arc<ChannelQueue>, function: Function, period: Duration) {
    loop {
        // A pass keeps nothing in memory, so it is safe to catch a panic and run the next pass.
        let pass = AssertUnwindSafe(app.control().fleet().run(function)).catch_unwind().await;
        if let Err(error) =
            pass.unwrap_or_else(|_| Err(tfleet_app::Error::Internal("it panicked".into())))
        {
            tracing::warn!(function = function.as_str(), %error, "a pass failed");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let _ = tokio::time::timeout(period, queue.woken(function)).await;
    }
}

/// The token in `admin.token`. Deleting the file revokes it, and the next start makes another.
async fn admin_token(
    app: &App,
    adapters @ Adapters { home, .. }: &Adapters,
) -> Result<Secret, Problem> {
    let path = home.admin_token();
    if adapters.is_shared() {
        let token = app.control().identity().ensure_admin_token().await?;
        return home.write_admin_token(&token).doing("write", &path).map(|()| token);
    }
    let _turn = home.lock_admin_token().doing("lock", &path)?;
    if let Some(token) = home.read_admin_token().doing("read", &path)? {
        match app.control().identity().authenticate(&token).await {
            Ok(_) => return Ok(token),
            Err(tfleet_app::Error::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let token =
        app.control().identity().issue_token(TokenId::admin(), Principal::admin(), None).await?;
    home.write_admin_token(&token).doing("write", &path)?;
    Ok(token)
}
