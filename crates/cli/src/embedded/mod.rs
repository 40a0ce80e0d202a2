//! The control plane in this process, for `serve` and for one-shot commands.

mod config;
mod listener;
mod one_shot;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tfleet_app::{App, Settings};
use tfleet_local::{
    ChannelQueue, FileBlobs, FileSecrets, Home, ProcessCompute, ProcessSettings, SqliteStore,
};
use tfleet_model::config::{Config, Pool};
use tfleet_model::{Principal, ProviderName, Scope, Secret, SecretName, TokenId};
use tfleet_ports::{Compute, Function, Ports, Secrets, SystemClock, SystemEntropy};
use tfleet_terraform::Context;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub(crate) use config::load_config;
pub(crate) use listener::Listener;
pub(crate) use one_shot::OneShot;

use self::listener::serve;
use crate::connection::home_path;
use crate::failure::Failure;

const HOLD: Duration = Duration::from_secs(20);
/// How long one round waits for the runners of a dead command to end.
const CLEAN_UP_ROUND: Duration = Duration::from_secs(3);

/// The adapters that every control plane on one `TFLEET_HOME` shares.
#[derive(Clone)]
pub(crate) struct Adapters {
    pub(crate) home: Home,
    store: Arc<SqliteStore>,
    blobs: FileBlobs,
    secrets: Arc<FileSecrets>,
    queue: Arc<ChannelQueue>,
    program: PathBuf,
}

impl Adapters {
    pub(crate) async fn open() -> Result<Self, Failure> {
        Self::open_at(&home_path()?).await
    }

    pub(crate) async fn open_at(path: &Path) -> Result<Self, Failure> {
        let home = Home::open(path).doing("open", path)?;
        let store = SqliteStore::open(&home.database()).map_err(tfleet_app::Error::from)?;
        let secrets = FileSecrets::new(home.secrets());
        let url_key =
            secrets.get_or_create(&SecretName::blob_url_key(), tfleet_client::nonce()).await;
        let url_key = url_key.map_err(tfleet_app::Error::from)?;
        let blobs = FileBlobs::open(home.blobs(), url_key, Arc::new(SystemClock));
        Ok(Self {
            home,
            store: Arc::new(store),
            blobs: blobs.map_err(tfleet_app::Error::from)?,
            secrets: Arc::new(secrets),
            queue: Arc::default(),
            program: std::env::current_exe().doing("find", "tfleet".as_ref())?,
        })
    }

    pub(crate) fn app(&self, config: Config, scope: Scope, api_url: String) -> App {
        let blobs = Arc::new(self.blobs.clone());
        let (work, engines) = (self.home.work().into(), self.home.engines().into());
        let settings = ProcessSettings {
            dir: self.home.machines(&scope),
            program: self.program.clone(),
            args: vec![
                "agent".into(),
                "run".into(),
                "--work-dir".into(),
                work,
                "--engine-dir".into(),
                engines,
            ],
            environments: config.pools.iter().map(|p| (p.name.clone(), p.environment())).collect(),
            // The agent's own wait for the engine comes first.
            stop_grace: config.jobs.cancel_grace.saturating_add(Duration::from_secs(10)),
        };
        let process: Arc<dyn Compute> =
            Arc::new(ProcessCompute::new(settings, blobs.clone(), self.queue.clone()));
        let ports = Ports {
            store: self.store.clone(),
            queue: self.queue.clone(),
            blobs,
            secrets: self.secrets.clone(),
            compute: BTreeMap::from([(ProviderName::process(), process)]),
            roles: None,
            clock: Arc::new(SystemClock),
            entropy: Arc::new(SystemEntropy),
        };
        App::new(ports, Settings { config, scope, api_url, hold: HOLD }, Vec::new())
    }

    /// Ends the jobs and runners of one-shot commands that died, saving what state they left.
    async fn clean_up_after_commands(&self, config: &Config) {
        for (pool, lock) in self.home.abandoned_commands().unwrap_or_default() {
            let config = Config { pools: vec![Pool::private(pool.clone())], ..config.clone() };
            let retired = async {
                let app = self.app(config, pool.scope(), String::new());
                // Its agents are still calling its address. Answered there, they end their jobs in
                // good order; otherwise their states are salvaged.
                let mut api = JoinSet::new();
                if let Some(address) = self.home.address_of_command(&pool)
                    && let Ok(listener) = TcpListener::bind(address).await
                {
                    api.spawn(serve(listener, app.api().merge(self.blobs.routes())));
                }
                until(CLEAN_UP_ROUND, || app.control().retire("the end of its command")).await
            };
            match retired.await {
                Ok(true) => drop(self.home.forget_command(&pool, lock)),
                Ok(false) => {}
                Err(error) => tracing::warn!(%pool, %error, "could not clean up after a command"),
            }
        }
    }
}

/// Repeats `pass` until it says that it is done, or time is up.
pub(crate) async fn until<F>(limit: Duration, pass: impl Fn() -> F) -> tfleet_app::Result<bool>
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
pub(crate) struct Fleet {
    pub(crate) app: App,
    pub(crate) url: String,
    pub(crate) admin_token: Secret,
    functions: JoinSet<()>,
}

impl Fleet {
    pub(crate) async fn start(
        adapters: &Adapters,
        mut config: Config,
        scope: Scope,
        Listener { socket: listener, address }: Listener,
    ) -> Result<Self, Failure> {
        let url = format!("http://{address}");
        config.pools.iter_mut().for_each(config::anchor_paths);
        if scope != Scope::Server {
            // A command runs with its user's own credentials.
            config.role_bindings.clear();
        }
        config::check_runs_here(&config)?;
        let app = adapters.app(config.clone(), scope.clone(), url.clone());
        app.control().ensure_server_key().await?;
        let admin_token = admin_token(&app, &adapters.home).await?;

        let mut routes = app.api().merge(adapters.blobs.routes());
        if scope == Scope::Server {
            app.prepare_webhooks().await?;
            routes = routes.merge(app.webhooks());
        }
        tokio::spawn(serve(listener, routes));

        adapters.clean_up_after_commands(&config).await;
        let mut functions = JoinSet::new();
        for function in Function::ALL {
            if let Some(period) = timer(function, &scope, &adapters.home) {
                functions.spawn(keep_running(
                    app.clone(),
                    Arc::clone(&adapters.queue),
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
        Ok(Self { app, url, admin_token, functions })
    }

    /// The API goes on answering, so that runners can still be told to end.
    pub(crate) async fn stop_functions(&mut self) {
        self.functions.shutdown().await;
    }
}

/// The longest that `function` goes without a pass; none if it does not run here.
fn timer(function: Function, scope: &Scope, home: &Home) -> Option<Duration> {
    let one_shot = *scope != Scope::Server;
    Some(match function {
        // This is how a command notices that another has finished with its workspace.
        Function::JobRetry if one_shot => Duration::from_millis(100),
        Function::JobRetry => Duration::from_secs(1),
        Function::ScaleDown | Function::Pool | Function::Reporter => Duration::from_secs(2),
        // A server's retention may be in a config file that a command knows nothing of.
        Function::Housekeeping if one_shot && home.has_served() => return None,
        Function::ScaleUp | Function::Housekeeping => Duration::from_secs(3600),
    })
}

async fn keep_running(app: App, queue: Arc<ChannelQueue>, function: Function, period: Duration) {
    loop {
        if let Err(error) = app.control().run(function).await {
            tracing::warn!(function = function.as_str(), %error, "a pass failed");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let _ = tokio::time::timeout(period, queue.woken(function)).await;
    }
}

/// The token in `admin.token`. Deleting the file revokes it, and the next start makes another.
async fn admin_token(app: &App, home: &Home) -> Result<Secret, Failure> {
    let path = home.admin_token();
    let _turn = home.lock_admin_token().doing("lock", &path)?;
    if let Some(token) = home.read_admin_token().doing("read", &path)? {
        match app.control().authenticate(&token).await {
            Ok(_) => return Ok(token),
            Err(tfleet_app::Error::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let token = app.control().issue_token(TokenId::admin(), Principal::admin(), None).await?;
    home.write_admin_token(&token).doing("write", &path)?;
    Ok(token)
}
