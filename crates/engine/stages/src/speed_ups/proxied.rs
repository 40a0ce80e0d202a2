//! Runs engine commands through the provider proxy, and without it when in doubt.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tfleet_cache::{InstalledProviders, Proxy, TypeNames};
use tfleet_types::Result;
use tokio::process::Command;

use crate::{FinishedCommand, Root};

/// How the engines say that they lack a type's schema, in lower case.
const LACKS_A_SCHEMA: &[&str] = &[
    "does not support resource type",
    "does not support data source",
    "does not support ephemeral resource",
    "missing resource schema",
    "missing schema",
    "no schema",
    "unknown resource type",
    "unsupported resource type",
];

impl Root {
    pub(super) async fn types(&self) -> Option<&Arc<TypeNames>> {
        self.speed_ups.are_on.then_some(())?;
        let read = async || {
            let state = self.state_in_clear().await.ok()?;
            TypeNames::read(&self.dir, &state).map(Arc::new)
        };
        self.speed_ups.types.get_or_init(read).await.as_ref()
    }

    pub(super) async fn trimmed_types(&self) -> Option<&Arc<TypeNames>> {
        self.speed_ups.providers.as_ref()?;
        self.types().await.filter(|_| !self.speed_ups.needs_whole_schemas.load(Relaxed))
    }

    pub(super) async fn start_proxy(
        &self,
        command: &Command,
        types: Option<&Arc<TypeNames>>,
        spares: usize,
    ) -> Option<(Proxy, Command)> {
        let (installed, memo) = self.speed_ups.providers.as_ref()?;
        let has_failed = &self.speed_ups.has_proxy_failed;
        if has_failed.load(Relaxed)
            || InstalledProviders::find(&self.dir).as_ref() != Some(installed)
        {
            return None;
        }
        let started =
            self.unless_stopped(Proxy::start(command, installed, memo, types, spares)).await?.ok();
        has_failed.fetch_or(started.is_none(), Relaxed);
        started
    }

    /// As [`Root::run`], through the provider proxy. The command must change nothing, since it is
    /// run again if the proxy may have made it fail.
    pub(crate) async fn run_by_proxy(
        &self,
        command: impl Fn() -> Command,
        answer: Option<&Path>,
        spares: usize,
    ) -> Result<FinishedCommand> {
        loop {
            let (command, types) = (command(), self.trimmed_types().await);
            let Some((proxy, proxied)) = self.start_proxy(&command, types, spares).await else {
                return self.run(command, answer).await;
            };
            let ran = self.run(proxied, answer).await;
            let has_crashed = !proxy.end().await;
            if self.shell.stop.borrow().is_some() {
                return ran;
            } else if has_crashed {
                // The engine gives the best error for a provider that it started itself.
                self.speed_ups.has_proxy_failed.store(true, Relaxed);
                self.log.info("A provider ended unexpectedly; trying again without speed-ups");
            } else if let (Some(types), Ok(ran)) = (types, &ran)
                && ran.errors_with(LACKS_A_SCHEMA).any(|it| types.has_hidden_one_in(&it))
            {
                self.speed_ups.needs_whole_schemas.store(true, Relaxed);
                self.log.info("The engine lacked a type; trying again with whole schemas");
            } else {
                return ran;
            }
        }
    }

    /// An apply cannot be run again, so it gets a proxy only where that adds no way to fail.
    pub(crate) async fn proxy_for_apply(&self, command: &Command) -> Option<(Proxy, Command)> {
        // Elsewhere an engine outlives a killed agent, and needs its providers to finish.
        let ends_with_agent = std::process::id() == 1;
        // An engine that a provisioner runs would inherit our providers.
        if !ends_with_agent || self.types().await?.contains("provisioner") {
            return None;
        }
        // `show` decodes the whole plan, which proves that the trimmed schemas are enough.
        let is_shown = self.plan_json_file().exists()
            || self.trimmed_types().await.is_some() && self.show_plan_json().await.is_ok();
        self.start_proxy(command, self.trimmed_types().await.filter(|_| is_shown), 1).await
    }
}
