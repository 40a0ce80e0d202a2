//! One provider during one engine command: its cached schemas, and a process per connection.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use std::collections::HashMap;
use tfleet_types::Digest;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::grpc::{Answer, Call, EMPTY, Status};
use crate::installed::Program;
use crate::plugin::Plugin;
use crate::proxy::{command_like, copy_command};
use crate::schema::Schema;
use crate::{KeyValueCache, TypeNames, schema};

/// A provider's schema may depend on its environment. These variables differ between jobs, enable
/// no feature and name no program, so their values stay out of the cache key. Whether they are set
/// stays in, since that can make an argument optional.
const PER_JOB_PREFIXES: [&str; 6] =
    ["TFLEET_", "TF_VAR_", "TFC_", "CODER_", "AWS_CONTAINER_", "ARM_OIDC_"];
const PER_JOB_NAMES: &[&str] = &[
    "AWS_ACCESS_KEY_ID",
    "AWS_CONFIG_FILE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOGC",
    "GOMEMLIMIT",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "HOSTNAME",
    "OLDPWD",
    "PWD",
    "SHLVL",
    "SSH_AGENT_PID",
    "SSH_AUTH_SOCK",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "TF_PLUGIN_CACHE_DIR",
    "TF_WORKSPACE",
    "VAULT_TOKEN",
    "_",
];
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Provider {
    /// A template that is never run. Each process gets a copy.
    command: Command,
    memo: KeyValueCache,
    /// The cache key: the provider's pin, and a hash of its environment.
    pub(crate) key: String,
    /// If set, the engine gets the schemas of only these types.
    types: Option<Arc<TypeNames>>,
    /// Each holds one process that no connection uses, and that none has configured.
    spares: parking_lot::Mutex<Vec<JoinSet<io::Result<Plugin>>>>,
    /// The answers that the engine has had. It asks again on each connection.
    answered: parking_lot::Mutex<HashMap<Schema, Bytes>>,
}

impl Provider {
    pub(crate) fn new(engine: &Command, program: &Program, memo: KeyValueCache) -> Self {
        let command = command_like(engine, &program.path);
        let key = format!("{} {}", program.identity, hash_environment(&command));
        Self {
            command,
            memo,
            key,
            types: None,
            spares: Default::default(),
            answered: Default::default(),
        }
    }

    pub(crate) fn trimmed_to(self, types: Option<Arc<TypeNames>>) -> Self {
        Self { types, ..self }
    }

    /// Starts `spares` processes, and returns the plugin protocol version.
    pub(crate) async fn prepare(&self, spares: usize) -> io::Result<u32> {
        (0..spares).for_each(|_| self.add_spare(Plugin::start(copy_command(&self.command))));
        let key = format!("protocol {}", self.key);
        if let Some(protocol) = self.memo.parsed(&key) {
            return Ok(protocol);
        }
        let plugin = self.take_process().await?;
        let protocol = plugin.protocol;
        self.memo.put(&key, protocol.to_string());
        self.add_spare(async { Ok(plugin) });
        Ok(protocol)
    }

    fn key_of(&self, schema: Schema) -> String {
        format!("{schema:?} {}", self.key)
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.memo.has(&self.key_of(Schema::Provider))
    }

    /// Asks a process in `dir` for its schemas, and caches them.
    pub(crate) async fn cache_schemas(mut self, dir: &Path) -> io::Result<()> {
        self.command.current_dir(dir);
        let (protocol, plugin) = (self.prepare(0).await?, self.take_process().await?);
        for schema in [Schema::Provider, Schema::Identities] {
            let answer = Call::to(&schema.path(protocol))?.send(plugin.client.clone());
            self.remember(schema, &tokio::time::timeout(SCHEMA_TIMEOUT, answer).await??);
        }
        Ok(())
    }

    fn add_spare(&self, plugin: impl Future<Output = io::Result<Plugin>> + Send + 'static) {
        let mut spare = JoinSet::new();
        spare.spawn(plugin);
        self.spares.lock().push(spare);
    }

    async fn take_process(&self) -> io::Result<Plugin> {
        let mut spare = self.spares.lock().pop().unwrap_or_default();
        match spare.join_next().await {
            Some(started) => started?,
            None => Plugin::start(copy_command(&self.command)).await,
        }
    }

    fn get_cached(&self, schema: Schema) -> Option<Answer> {
        let answer = |body: Bytes| {
            Answer::new(if body.is_empty() { Status::Unimplemented } else { Status::Ok }, body)
        };
        let mut answered = self.answered.lock();
        if let Some(body) = answered.get(&schema) {
            return Some(answer(body.clone()));
        }
        let trimmed = self.trim(schema, answer(self.memo.get(&self.key_of(schema))?.into()));
        answered.insert(schema, trimmed.body.clone());
        Some(trimmed)
    }

    fn trim(&self, schema: Schema, whole: Answer) -> Answer {
        self.types.as_ref().and_then(|types| schema.trim(&whole, types)).unwrap_or(whole)
    }

    fn remember(&self, schema: Schema, answer: &Answer) {
        if schema.is_cacheable(answer) {
            self.memo.put(&self.key_of(schema), &answer.body);
        }
    }
}

fn hash_environment(command: &Command) -> Digest {
    let is_passing = |name: &OsStr| {
        let name = name.to_string_lossy();
        PER_JOB_NAMES.contains(&&*name) || PER_JOB_PREFIXES.iter().any(|it| name.starts_with(it))
    };
    let lasting = command.as_std().get_envs().map(|(name, value)| {
        (name, value.map(|value| Some(value).filter(|it| it.is_empty() || !is_passing(name))))
    });
    Digest::of(format!("{:?}", lasting.collect::<Vec<_>>()))
}

/// The engine opens one connection per provider configuration. Connections must never share a
/// configured process, or they would mix up accounts.
pub(crate) struct Connection {
    provider: Arc<Provider>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    plugin: Option<Plugin>,
    /// The engine's schema call, kept if the provider needs it replayed to each new process.
    prelude: Option<Call>,
    is_configured: bool,
    calls_in_flight: usize,
}

impl Connection {
    pub(crate) fn new(provider: Arc<Provider>) -> Self {
        Self { provider, state: Mutex::default() }
    }

    /// Answers one call. An error means that the provider process failed.
    pub(crate) async fn answer(&self, call: Call) -> io::Result<Answer> {
        let method = call.path().rsplit('/').next().unwrap_or_default();
        if let Some(schema) = Schema::asked_by(method) {
            return self.answer_schema(schema, call).await;
        }
        if matches!(method, "Stop" | "StopProvider") && self.state.lock().await.plugin.is_none() {
            return Ok(Answer::new(Status::Ok, EMPTY));
        }
        self.state.lock().await.is_configured |=
            matches!(method, "Configure" | "ConfigureProvider");
        self.forward(call).await
    }

    async fn answer_schema(&self, schema: Schema, call: Call) -> io::Result<Answer> {
        let answer = match self.provider.get_cached(schema) {
            Some(answer) => answer,
            None => {
                let answer = self.forward(call.clone()).await?;
                self.provider.remember(schema, &answer);
                self.provider.trim(schema, answer)
            }
        };
        if schema == Schema::Provider && !schema::is_optional(&answer) {
            self.state.lock().await.prelude = Some(call);
        }
        Ok(answer)
    }

    async fn forward(&self, call: Call) -> io::Result<Answer> {
        let client = self.client_for(&call).await?;
        let answer = call.send(client).await?;
        let mut state = self.state.lock().await;
        state.calls_in_flight -= 1;
        // An engine never says when it is done with a reattached provider. An unconfigured process
        // has no state to lose, so any connection may have it next.
        if state.calls_in_flight == 0
            && !state.is_configured
            && let Some(plugin) = state.plugin.take()
        {
            self.provider.add_spare(async { Ok(plugin) });
        }
        Ok(answer)
    }

    async fn client_for(&self, call: &Call) -> io::Result<SendRequest<Bytes>> {
        let State { plugin, prelude, calls_in_flight, .. } = &mut *self.state.lock().await;
        let plugin = match plugin {
            Some(plugin) => plugin,
            None => plugin.insert(self.provider.take_process().await?),
        };
        plugin.has_given_schema |= call.path() == Schema::Provider.path(plugin.protocol);
        if let Some(prelude) = prelude.clone().filter(|_| !plugin.has_given_schema) {
            prelude.send(plugin.client.clone()).await?;
            plugin.has_given_schema = true;
        }
        *calls_in_flight += 1;
        Ok(plugin.client.clone())
    }

    pub(crate) async fn close(&self) {
        let mut state = self.state.lock().await;
        if let Some(plugin) = state.plugin.take().filter(|_| state.is_configured) {
            plugin.close().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schema_is_kept_apart_for_each_feature_switch_but_not_for_each_job() {
        let with =
            |name, value| hash_environment(Command::new("x").env("PATH", "/").env(name, value));
        assert_ne!(with("ARM_BETA", "true"), with("ARM_BETA", "false"));
        assert_eq!(with("AWS_SESSION_TOKEN", "one"), with("AWS_SESSION_TOKEN", "two"));
        assert_ne!(with("AWS_SESSION_TOKEN", "one"), with("AWS_SESSION_TOKEN", ""));
    }
}
