//! Builds a host that can run jobs from the flags of `runner start`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Uri;
use tfleet_client::{Client, Route, nonce};
use tfleet_config::{Environment, JobSettings, Network};
use tfleet_embedded::providers::{agent_program, require_sandboxes};
use tfleet_files::Context;
use tfleet_local::{
    ChannelQueue, FileBlobs, Home, HostCompute, HostSettings, Lock, Processes, SandboxSettings,
    Sandboxes, home_path,
};
use tfleet_ports::SystemClock;
use tfleet_types::{PoolName, Problem, ProviderName, is_loopback};
use tokio::sync::watch;

use crate::{Host, Options, Phase, failed, relay};

impl Host {
    pub(crate) async fn open(options: &Options) -> Result<(Self, Lock), Problem> {
        let url = options.url.clone();
        let absolute = |path: &Path| std::path::absolute(path).doing("find", path);
        let route =
            Route { socket: None, ca_file: options.ca_file.as_deref().map(absolute).transpose()? };
        let client = Client::by(&route, &url, options.key.clone())?.retrying_for(Duration::ZERO);
        if client.is_unencrypted() {
            let problem =
                Problem::invalid("a runner gets secrets, so its server's URL must be https");
            return Err(problem.hint("for a private CA, give --ca-file"));
        }
        // A job that runs as a plain process could otherwise read the key from our memory.
        if cfg!(target_os = "linux") {
            tfleet_agent::shield()?;
        }

        let path = home_path()?;
        let home = Home::open(&path).doing("open", &path)?;
        let (dir, lock) = home.lock_runner().doing("lock", &path)?.ok_or_else(|| {
            Problem::conflict(format!("another runner is using {}", path.display()))
                .hint("give that one more --jobs, or set TFLEET_HOME to another directory")
        })?;
        let unreported = dir.join("unreported");
        std::fs::create_dir_all(&unreported).doing("make", &unreported)?;
        let salvage =
            FileBlobs::open(dir.join("blobs"), nonce(), Arc::new(SystemClock)).map_err(failed)?;
        let settings = HostSettings {
            dir: dir.join("machines"),
            stop_grace: JobSettings::default().patience(),
            shares_log: true,
            blobs: Arc::new(salvage.clone()),
            queue: Arc::new(ChannelQueue::default()),
        };
        let compute = compute(options, (&url, &route), home, settings).await?;
        let phase = watch::Sender::new(Phase::Working);
        Ok((
            Self { client, url, name: options.name.clone(), compute, salvage, unreported, phase },
            lock,
        ))
    }
}

async fn compute(
    options: &Options,
    (url, route): (&str, &Route),
    home: Home,
    settings: HostSettings,
) -> Result<HostCompute, Problem> {
    let mut agent = agent_program(std::env::current_exe().doing("find", "tfleet".as_ref())?);
    agent.args.extend(route.ca_file.iter().flat_map(|file| ["--ca-file".into(), file.into()]));
    // The agent gives the engine only what the pool's `pass_env` names.
    let environment = Environment { pass: vec!["*".into()], ..Environment::default() };

    let mut sandboxes = Sandboxes { agent, home, socket: None, pools: BTreeMap::new() };
    let read_only = options.read_only.iter().chain(&route.ca_file).cloned().collect();
    let network = if options.host_network { Network::Host } else { Network::Outbound };
    let mut view = (SandboxSettings { network, read_only }, environment.clone());
    if options.provider != ProviderName::process() {
        require_sandboxes(&sandboxes, &mut view).await?;
        let server = url.parse::<Uri>().map_err(failed)?;
        if network == Network::Outbound
            && let Some(host) = server.host().filter(|it| is_loopback(it))
        {
            let socket = sandboxes.socket.insert(settings.dir.with_file_name("run/api.sock"));
            let usual_port = if server.scheme_str() == Some("https") { 443 } else { 80 };
            let address = format!("{host}:{}", server.port_u16().unwrap_or(usual_port));
            relay::start(socket, address).doing("listen on", socket)?;
        }
        tracing::info!("jobs run in sandboxes");
        sandboxes.pools.insert(PoolName::default(), view);
        return Ok(HostCompute::new(sandboxes, settings));
    }
    if !options.read_only.is_empty() {
        return Err(Problem::invalid("--read-only is for sandboxes, and jobs would run in none"));
    }
    let Sandboxes { mut agent, home, .. } = sandboxes;
    agent.args.extend(cfg!(target_os = "linux").then(|| "--shield".into()));
    let pools = BTreeMap::from([(PoolName::default(), environment)]);
    Ok(HostCompute::new(Processes { agent, home, pools }, settings))
}
