//! The providers that run jobs on this machine, and what each pool needs of them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tfleet_pods::{PodCompute, PodSettings};

use axum::http::Uri;
use tfleet_config::{Config, ConfigError, Environment, Network, Pool};
use tfleet_local::{
    Accelerator, AgentProgram, Home, HostCompute, HostSettings, Processes, Qemu, QemuSettings,
    SandboxSettings, Sandboxes,
};
use tfleet_ports::Compute;
use tfleet_releases::{files_needed, shims_in};
use tfleet_types::{PoolName, Problem, ProviderName, Scope, ShapeKey, is_loopback};

use crate::Adapters;

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
const HOST_NETWORK: &str = "give jobs this machine's whole network: `compute.network = \"host\"` \
    in the pool, or `runner start --host-network`";

/// The settings of a config's pools, once they are known to work here.
#[derive(Default)]
pub(crate) struct Providers {
    sandboxes: BTreeMap<PoolName, (SandboxSettings, Environment)>,
    qemu: BTreeMap<PoolName, QemuSettings>,
    pods: Option<PodCompute>,
}

/// Adds the engines' files to the paths that `pool`'s sandboxes may read. Fails if such sandboxes
/// do not work on this host.
pub async fn require_sandboxes(
    sandboxes: &Sandboxes,
    pool: &mut (SandboxSettings, Environment),
) -> Result<(), Problem> {
    complete_view(&mut pool.0, &pool.1)?;
    sandboxes.probe(pool).await.map_err(|cause| {
        Problem::invalid(format!("sandboxes do not work here: {cause}")).hint(
            "to run jobs without isolation, as this user, give `--provider process`, or a pool \
             `provider = \"process\"`",
        )
    })?;
    require_network(pool.0.network, &sandboxes.home).await?;
    refuse_loopback_proxy(pool.0.network, |name| variable(&pool.1, name))?;
    warn_of_limits(&sandboxes.home);
    Ok(())
}

async fn require_network(network: Network, home: &Home) -> Result<(), Problem> {
    let probed = HostCompute::probe_network(network, &home.work()).await;
    probed.map_err(|problem| problem.hint(format!("install those, or {HOST_NETWORK}")))
}

/// Refuses a proxy that jobs cannot reach. Every download would fail, with an unhelpful error.
fn refuse_loopback_proxy(
    network: Network,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Result<(), Problem> {
    let is_on_loopback = |name: &&str| {
        let proxy = variable(name).and_then(|it| it.to_str()?.parse::<Uri>().ok());
        proxy.is_some_and(|proxy| proxy.host().is_some_and(is_loopback))
    };
    match PROXY_VARIABLES.into_iter().find(is_on_loopback) {
        Some(name) if network == Network::Outbound => Err(Problem::invalid(format!(
            "{name} names a proxy on loopback, which jobs cannot reach"
        ))
        .hint(format!("give the proxy another address, or {HOST_NETWORK}"))),
        _ => Ok(()),
    }
}

/// The value that a sandbox's jobs get for the environment variable `name`.
fn variable(environment: &Environment, name: &str) -> Option<OsString> {
    let ours = || std::env::var_os(name).filter(|_| environment.passes(name));
    environment.set.get(name).map(OsString::from).or_else(ours)
}

/// Gives `provider` to each pool that names none. A pool with `compute` settings is skipped: they
/// configure a sandbox, and plain processes would not enforce them.
pub fn default_to(provider: &ProviderName, config: &mut Config) {
    for pool in &mut config.pools {
        if pool.provider == ProviderName::auto() && pool.compute.is_empty() {
            pool.provider = provider.clone();
        }
    }
}

fn warn_of_limits(home: &Home) {
    if home.work().metadata().is_ok_and(|made| made.uid() == 0) {
        tracing::warn!(
            "this runs as root, so a sandbox can read root's files; run it as another user"
        );
    }
    for shim in shims_in(&std::env::var_os("PATH").unwrap_or_default()) {
        tracing::warn!(
            "a sandbox cannot run the shim {}, and may use another engine; put the real binary on PATH",
            shim.display()
        );
    }
}

/// Checks that each configured read-only path exists, and adds the paths that the engines need.
fn complete_view(settings: &mut SandboxSettings, environment: &Environment) -> Result<(), Problem> {
    let is_unusable = |path: &&PathBuf| !path.is_absolute() || !path.exists();
    if let Some(path) = settings.read_only.iter().find(is_unusable) {
        return Err(Problem::invalid(format!(
            "{} must exist, and be an absolute path",
            path.display()
        )));
    }
    settings.read_only.extend(files_needed(|name| variable(environment, name)));
    Ok(())
}

/// The repositories on this disk that the pool's jobs may have to fetch, without their work trees.
fn local_repositories(pool: &Pool, config: &Config) -> Vec<PathBuf> {
    let repositories = config.repositories.iter();
    let local = repositories.filter(|it| it.url.is_local() && pool.is_open_to(&it.team));
    let paths = local.map(|it| Path::new(it.url.as_str().trim_start_matches("file://")));
    paths.map(|dir| Some(dir.join(".git")).filter(|it| it.exists()).unwrap_or(dir.into())).collect()
}

fn prepare_pods(pool: &mut Pool, public_url: Option<&String>) -> Result<PodSettings, ConfigError> {
    let mut settings: PodSettings = pool.compute_settings()?;
    settings.api_url = settings.api_url.or(public_url.cloned());
    if settings.image.is_empty() {
        return Err(ConfigError::at(
            "provider",
            "it needs `compute.image`, an image that is built from tfleet's Containerfile",
        ));
    }
    if settings.api_url.is_none() {
        return Err(ConfigError::at(
            "provider",
            "it needs `compute.api_url` or `public_url`, at which its pods reach the server",
        ));
    }
    pool.shapes.iter_mut().for_each(|policy| policy.unsupported = vec![ShapeKey::Spot]);
    // Providers find the cluster by these.
    pool.pass_env.extend(settings.service_account.iter().map(|_| "KUBERNETES_SERVICE_*".into()));
    Ok(settings)
}

pub fn agent_program(tfleet: PathBuf) -> AgentProgram {
    AgentProgram { path: tfleet, args: vec!["agent".into(), "run".into()] }
}

impl Adapters {
    fn sandboxes(&self, pools: BTreeMap<PoolName, (SandboxSettings, Environment)>) -> Sandboxes {
        let (agent, home) = (agent_program(self.program.clone()), self.home.clone());
        Sandboxes { agent, socket: Some(home.socket()).filter(|it| it.exists()), home, pools }
    }

    pub async fn probe_sandbox(&self) -> Result<(), Problem> {
        let pool = (SandboxSettings::default(), Environment::default());
        self.sandboxes(BTreeMap::new()).probe(&pool).await?;
        HostCompute::probe_network(pool.0.network, &self.home.work()).await
    }

    /// Chooses each pool's provider, and refuses a pool that could not start a runner.
    pub(crate) async fn prepare(&self, config: &mut Config) -> Result<Providers, ConfigError> {
        let (mut providers, mut kvm_works, mut pods) =
            (Providers::default(), None, BTreeMap::new());
        for index in 0..config.pools.len() {
            let repositories = local_repositories(&config.pools[index], config);
            let pool = &mut config.pools[index];
            let name = pool.name.clone();
            let in_pool = |error: ConfigError| error.in_pool(&name);
            match pool.provider.as_str() {
                "external" => {}
                "kubernetes" => drop(pods.insert(
                    name.clone(),
                    prepare_pods(pool, config.public_url.as_ref()).map_err(in_pool)?,
                )),
                "qemu" => {
                    let settings =
                        self.prepare_qemu(pool, &mut kvm_works).await.map_err(in_pool)?;
                    providers.qemu.insert(name, settings);
                }
                "auto" | "sandbox" | "process" => {
                    if let Some(mut settings) = self.prepare_sandbox(pool).await.map_err(in_pool)? {
                        settings.read_only.extend(repositories);
                        providers.sandboxes.insert(name, (settings, pool.environment()));
                    }
                }
                other => {
                    let error =
                        ConfigError::at("provider", format!("there is no provider `{other}`"));
                    let hint = "this deployment has `sandbox`, `qemu`, `kubernetes`, `process` and `external`";
                    return Err(in_pool(error.hint(hint)));
                }
            }
        }
        if !pods.is_empty() {
            let compute =
                PodCompute::connect(pods, self.own_id("fleet-id").await?, config.jobs.cancel_grace)
                    .await;
            providers.pods = Some(
                compute
                    .map_err(|error| ConfigError::new(error.to_string()))?
                    .waking(&(self.woken.clone() as _)),
            );
        }
        Ok(providers)
    }

    /// Returns `None` if the pool uses plain processes instead of sandboxes.
    async fn prepare_sandbox(
        &self,
        pool: &mut Pool,
    ) -> Result<Option<SandboxSettings>, ConfigError> {
        super::config::make_env_paths_absolute(pool);
        if pool.shapes.is_some() {
            return Err(ConfigError::at(
                "shapes",
                "processes and sandboxes have no machine size to choose, so it takes no `shapes`",
            ));
        }
        if pool.provider == ProviderName::process() {
            return match pool.compute.keys().next() {
                Some(key) => Err(ConfigError::at(
                    "compute",
                    format!("provider `process` has no setting `compute.{key}`"),
                )),
                None => Ok(None),
            };
        }
        pool.provider = ProviderName::sandbox();
        let mut view = (pool.compute_settings()?, pool.environment());
        require_sandboxes(&self.sandboxes(BTreeMap::new()), &mut view).await?;
        Ok(Some(view.0))
    }

    async fn prepare_qemu(
        &self,
        pool: &mut Pool,
        kvm_works: &mut Option<bool>,
    ) -> Result<QemuSettings, ConfigError> {
        if !pool.pass_env.is_empty() {
            return Err(ConfigError::at(
                "pass_env",
                "a microVM has none of the server's variables for `pass_env`",
            )
            .hint("use `env`, or `tfleet secret set --kind env`"));
        }
        if let Some(policy) = &mut pool.shapes {
            policy.unsupported = vec![ShapeKey::InstanceType, ShapeKey::Spot];
        }
        let mut settings: QemuSettings = pool.compute_settings()?;
        let mut allowed = pool.shapes.iter().flat_map(|it| it.image.allowed.iter().flatten());
        let is_known =
            |name: &str| name.parse().ok().is_none_or(|it| settings.images.contains_key(&it));
        if let Some(name) = allowed.find(|name| !is_known(name.as_str())) {
            return Err(ConfigError::at(
                "shapes.image",
                format!("`compute.images` has no `{name}`, which `shapes.image.allowed` lists"),
            ));
        }
        let image = settings.image.get_or_insert_with(|| self.home.image());
        // Make image paths absolute, since QEMU runs in each machine's own directory.
        for image in settings.images.values_mut().chain([&mut *image]) {
            *image = std::path::absolute(&*image)
                .map_err(|error| ConfigError::at("compute", error.to_string()))?;
        }
        let image = image.clone();
        Qemu::check(&settings).await?;
        require_network(settings.network, &self.home).await?;
        refuse_loopback_proxy(settings.network, |name| pool.env.get(name).map(OsString::from))?;
        if settings.accelerator == Accelerator::Tcg {
            return Ok(settings);
        }

        let works = match *kvm_works {
            Some(known) => known,
            None => *kvm_works.insert(Qemu::kvm_works(&image).await),
        };
        if !works {
            return Err(ConfigError::new("its image does not boot under KVM").hint(
                "check this user's access to /dev/kvm; `compute.accelerator = \"tcg\"` emulates, \
                 which is slow and no security boundary",
            ));
        }
        Ok(settings)
    }

    /// A server gets every provider, so it can end the machines of a pool removed from the config.
    pub(crate) fn compute(
        &self,
        config: &Config,
        scope: &Scope,
        providers: Providers,
    ) -> BTreeMap<ProviderName, Arc<dyn Compute>> {
        let at = |dir| HostSettings {
            dir,
            // Longer than the agent's own grace period for the engine, so that one expires first.
            stop_grace: config.jobs.cancel_grace.saturating_add(Duration::from_secs(10)),
            shares_log: false,
            blobs: self.blobs.clone(),
            queue: self.woken.clone(),
        };
        let mut agent = agent_program(self.program.clone());
        agent.args.push("--spare-trees".into());
        let processes = Processes {
            agent,
            home: self.home.clone(),
            pools: config
                .pools
                .iter()
                .map(|pool| (pool.name.clone(), pool.environment()))
                .collect(),
        };
        let processes = HostCompute::new(processes, at(self.home.machines(scope)));
        let mut all = vec![(ProviderName::process(), processes)];
        if *scope == Scope::Server {
            let (sandbox, qemu) = (ProviderName::sandbox(), ProviderName::qemu());
            let text = |path: &Path| path.to_string_lossy().into_owned();
            let relay = vec![
                text(&self.program),
                "agent".into(),
                "relay".into(),
                text(&self.home.socket()),
            ];
            let sandboxes = self.sandboxes(providers.sandboxes);
            let sandboxes = HostCompute::new(sandboxes, at(self.home.machines_of(&sandbox)));
            let microvms = Qemu { relay, pools: providers.qemu };
            let microvms = HostCompute::new(microvms, at(self.home.machines_of(&qemu)));
            all.extend([(sandbox, sandboxes), (qemu, microvms)]);
        }
        let here = all
            .into_iter()
            .map(|(name, it)| (name, Arc::new(it.on(self.host.clone())) as Arc<dyn Compute>));
        here.chain(providers.pods.map(|it| (ProviderName::kubernetes(), Arc::new(it) as _)))
            .collect()
    }
}
