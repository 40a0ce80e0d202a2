//! Connects the speed-ups in `tfleet_cache` to the stages.

mod init_state;
mod parallelism;
mod proxied;

use std::ffi::OsStr;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tfleet_cache::{
    InstalledProviders, KeyValueCache, LinkedPackage, Modules, Packages, SharedCache, ToolSources,
    TypeNames, share_schemas, tune_go_gc,
};
use tfleet_process::{Shell, available_memory};
use tfleet_releases::is_unwrapped;
use tfleet_topology::dot::Dependencies;
use tfleet_types::Result;
use tokio::process::Command;
use tokio::sync::{Notify, OnceCell};

use crate::events::CommandOutput;
use crate::{Planned, Root};

/// Two engines may run side by side.
const ENGINES: usize = 2;

#[derive(Default)]
pub(crate) struct SpeedUps {
    pub(crate) are_on: bool,
    /// What the provider proxy needs, or `None` if the proxy must not be used.
    providers: Option<(InstalledProviders, KeyValueCache)>,
    has_proxy_failed: AtomicBool,
    types: OnceCell<Option<Arc<TypeNames>>>,
    needs_whole_schemas: AtomicBool,
    shared: Option<Arc<dyn SharedCache>>,
    _packages: Vec<LinkedPackage>,
    pub(crate) plan_ended: Notify,
    pub(crate) graph: Mutex<Option<Dependencies>>,
}

fn users_init_flags(shell: &Shell) -> impl Iterator<Item = &OsStr> {
    ["TF_CLI_ARGS", "TF_CLI_ARGS_init"].into_iter().filter_map(|name| shell.var(name))
}

/// All of init's flags, from its arguments and from `TF_CLI_ARGS` variables.
fn init_flags(init: &Command, shell: &Shell) -> String {
    let all = init.as_std().get_args().chain(users_init_flags(shell));
    all.map(|flag| flag.to_string_lossy() + " ").collect()
}

impl Root {
    /// Installs cached modules and providers, then runs `init`. `with_credentials` is the shell
    /// that has the keys and tokens.
    pub(crate) async fn init_with_speed_ups(
        &mut self,
        mut init: Command,
        tools: &ToolSources,
        with_credentials: &Shell,
        reviewed: bool,
    ) -> Result<()> {
        let (Some(shared), Some(memo)) = (tools.shared(), tools.memo()) else {
            return self.run_init(init).await?.check();
        };
        // Setting up even the default backend hashes every provider, which the installer does anyway.
        if self.backend.is_absent(&self.dir)
            && !self.may_encrypt()
            && users_init_flags(with_credentials).next().is_none()
        {
            init.arg("-backend=false");
        }
        let flags = init_flags(&init, with_credentials);
        let packages = Packages {
            root: &self.dir,
            engine: &self.engine.path,
            shell: with_credentials,
            disk_cache: tools.providers(),
            unpacked: tools.unpacked_providers.as_deref(),
            shared,
            may_change_lock_file: !reviewed && !flags.contains("-lockfile"),
            log: &self.log,
        };
        // No module cache for a unit, which has already run its own code, or for a saved plan,
        // which includes its modules.
        let modules = (self.unit.is_none() && !reviewed)
            .then(|| {
                Modules::of(&self.dir, &self.module, self.engine.version.kind, &self.work.scratch())
            })
            .flatten();
        let fetching = async {
            if let Some(modules) = modules {
                modules.install(shared, &self.engine.path, with_credentials, &self.log).await;
            }
            if flags.contains("-plugin-dir") { Vec::new() } else { packages.link_all().await }
        };
        let mut linked = self.unless_stopped(fetching).await.unwrap_or_default();
        let ran = self.run_init(init).await?;
        packages.drop_rejected(&mut linked);
        ran.check()?;
        self.speed_ups._packages = linked;
        self.enable_speed_ups(memo, &ran.command_output);
        // A read-only lock file may lack this platform's hash. The engine notices that only if it
        // starts the provider itself, so do not use the proxy.
        if !reviewed && flags.contains("-lockfile") {
            self.speed_ups.providers = None;
        }
        self.speed_ups.shared = Some(tools.shared.clone());
        Ok(())
    }

    /// This starts providers, so call it once init's credentials are gone.
    pub(crate) async fn share_schemas(&self, tools: &ToolSources) {
        let Some((installed, _)) = &self.speed_ups.providers else { return };
        // A backend and a key provider can each run a command of the root's choice during init.
        let may_have_run_code = tools.has_early_hooks
            || self.unit.is_some()
            || self.has_own_backend()
            || self.may_encrypt();
        self.unless_stopped(share_schemas(
            &self.command(&[]),
            installed,
            tools,
            !may_have_run_code,
        ))
        .await;
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            () = self.shell.stopped() => None,
        }
    }

    /// Call right after init, with init's output.
    fn enable_speed_ups(&mut self, memo: KeyValueCache, command_output: &CommandOutput) {
        let installed = InstalledProviders::find(&self.dir);
        let providers = installed.as_ref().map_or(0, InstalledProviders::count);
        let processes = ENGINES + providers.max(self.module.provider_blocks.len());
        tune_go_gc(&mut self.shell.env, available_memory(), processes);

        let runs_as_installed = is_unwrapped(&self.engine.path, self.engine.version.kind)
            && !command_output.has_overrides;
        self.speed_ups.are_on = true;
        self.speed_ups.providers = installed.filter(|_| runs_as_installed).map(|it| (it, memo));
    }

    /// Runs the engine's `graph` alongside `plan`, and keeps the result for the graph stage. The
    /// caller must ensure that no hook changes the root meanwhile.
    pub async fn plan_with_graph(
        &self,
        plan: impl Future<Output = Result<Planned>>,
        will_apply: bool,
    ) -> Result<Planned> {
        if !self.speed_ups.are_on || self.unit.is_some() {
            return plan.await;
        }
        let drawing = async {
            // Some backends lock to create their first state, and the plan would not wait for that.
            if self.has_own_backend() {
                self.speed_ups.plan_ended.notified().await;
            }
            Ok(self.try_early_graph().await)
        };
        let (planned, graph) = tokio::try_join!(plan, drawing)?;
        *self.speed_ups.graph.lock() = graph.filter(|_| !(will_apply && planned.drops_addresses));
        Ok(planned)
    }

    /// Returns `None` on any failure or warning. The graph stage then runs `graph` and reports it.
    async fn try_early_graph(&self) -> Option<Dependencies> {
        let (command, path) = (self.graph_command(), self.work.scratch().join("early.dot"));
        let (_proxy, command) =
            match self.start_proxy(&command, self.trimmed_types().await, 0).await {
                Some((proxy, led)) => (Some(proxy), led),
                None => (None, command),
            };
        let mut is_quiet = true;
        let exit =
            self.shell.run(command, Some(File::create(&path).ok()?), |_| is_quiet = false).await;
        (exit.ok()?.success() && is_quiet).then(|| super::graph::read_dot(&path).ok())?
    }
}
