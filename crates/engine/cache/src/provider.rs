//! One provider during one engine command: its cached schemas, and a process per connection.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use tfleet_files::hash_file;
use tfleet_types::Digest;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use walkdir::WalkDir;

use crate::grpc::{Answer, Call, EMPTY, Status};
use crate::plugin::Plugin;
use crate::proxy::command_like;
use crate::schema::Schema;
use crate::{KeyValueCache, schema, stamp};

/// A provider's schema may depend on its environment. These variables differ between jobs and
/// enable no feature, so their values stay out of the cache key. Whether they are set stays in,
/// since that can make an argument optional.
const PER_JOB_PREFIXES: [&str; 6] =
    ["TFLEET_", "TF_VAR_", "CODER_", "AWS_CONTAINER_", "SSH_", "GIT_"];
const PER_JOB_NAMES: [&str; 13] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_CONFIG_FILE",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOGC",
    "GOMEMLIMIT",
    "OLDPWD",
    "PWD",
    "SHLVL",
    "TF_PLUGIN_CACHE_DIR",
    "TF_WORKSPACE",
    "_",
];
/// An engine never says when it is done with a reattached provider. An unconfigured process has no
/// state to lose, so it is stopped after this idle time and restarted on demand.
const UNCONFIGURED_IDLE: Duration = Duration::from_secs(2);

pub(crate) struct Provider {
    /// A template that is never run. Each process gets a copy.
    command: Command,
    memo: KeyValueCache,
    /// The cache key: a hash of the provider's files and of its environment.
    key: String,
    /// Each holds one process that was started ahead of need.
    spares: parking_lot::Mutex<Vec<JoinSet<io::Result<Plugin>>>>,
}

impl Provider {
    /// Starts `spares` processes, and returns the provider with its plugin protocol version.
    pub(crate) async fn prepare(
        command: Command,
        memo: KeyValueCache,
        spares: usize,
    ) -> io::Result<(Self, u32)> {
        let mut provider = Self { command, memo, key: String::new(), spares: Default::default() };
        (0..spares).for_each(|_| provider.add_spare(Plugin::start(provider.copy_command())));
        let (program, memo) =
            (provider.command.as_std().get_program().to_owned(), provider.memo.clone());
        let program =
            tokio::task::spawn_blocking(move || hash_package(program.as_ref(), &memo)).await??;
        provider.key = format!("{program} {}", hash_environment(&provider.command));

        let key = format!("protocol {}", provider.key);
        if let Some(protocol) = provider.memo.parsed(&key) {
            return Ok((provider, protocol));
        }
        let plugin = provider.take_process().await?;
        let protocol = plugin.protocol;
        provider.memo.put(&key, protocol.to_string());
        provider.add_spare(async { Ok(plugin) });
        Ok((provider, protocol))
    }

    fn copy_command(&self) -> Command {
        command_like(&self.command, self.command.as_std().get_program())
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
            None => Plugin::start(self.copy_command()).await,
        }
    }

    fn get_cached(&self, schema: Schema) -> Option<Answer> {
        let body = Bytes::from(self.memo.get(&format!("{schema:?} {}", self.key))?);
        Some(Answer::new(if body.is_empty() { Status::Unimplemented } else { Status::Ok }, body))
    }

    fn remember(&self, schema: Schema, answer: &Answer) {
        if schema.is_cacheable(answer) {
            self.memo.put(&format!("{schema:?} {}", self.key), &answer.body);
        }
    }
}

/// Hashes the program's whole directory: the program may be a launcher that all versions share.
fn hash_package(program: &Path, memo: &KeyValueCache) -> io::Result<Digest> {
    let (dir, mut sums) = (program.parent().unwrap_or(program), String::new());
    for entry in WalkDir::new(dir).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            sums += &format!("{} {:?}\n", hash(entry.path(), memo)?, entry.file_name());
        }
    }
    Ok(Digest::of(sums))
}

fn hash(file: &Path, memo: &KeyValueCache) -> io::Result<Digest> {
    let key = format!("hash {}", stamp(file)?);
    if let Some(digest) = memo.parsed(&key) {
        return Ok(digest);
    }
    let digest = hash_file(file)?;
    memo.put(&key, digest.as_str());
    Ok(digest)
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
/// process, or they would mix up accounts.
pub(crate) struct Connection {
    provider: Arc<Provider>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    plugin: Option<Plugin>,
    /// The engine's schema call, kept if the provider needs it replayed to each new process.
    prelude: Option<Call>,
    has_heard_prelude: bool,
    is_configured: bool,
    idle_since: Option<Instant>,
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
        let client = self.client(matches!(method, "Configure" | "ConfigureProvider")).await?;
        call.send(client).await
    }

    async fn answer_schema(&self, schema: Schema, call: Call) -> io::Result<Answer> {
        let (answer, was_heard) = match self.provider.get_cached(schema) {
            Some(answer) => (answer, false),
            None => {
                let answer = call.clone().send(self.client(false).await?).await?;
                self.provider.remember(schema, &answer);
                (answer, true)
            }
        };
        if schema == Schema::Provider && !schema::is_optional(&answer) {
            let mut state = self.state.lock().await;
            state.prelude = Some(call);
            state.has_heard_prelude |= was_heard;
        }
        Ok(answer)
    }

    async fn client(&self, configures: bool) -> io::Result<SendRequest<Bytes>> {
        let mut state = self.state.lock().await;
        state.is_configured |= configures;
        state.idle_since = None;
        let client = match &state.plugin {
            Some(plugin) => plugin.client.clone(),
            None => {
                state.has_heard_prelude = false;
                state.plugin.insert(self.provider.take_process().await?).client.clone()
            }
        };
        if let Some(prelude) = state.prelude.clone().filter(|_| !state.has_heard_prelude) {
            prelude.send(client.clone()).await?;
            state.has_heard_prelude = true;
        }
        Ok(client)
    }

    /// Stops an idle, unconfigured process. Call this periodically, while no call is in flight.
    pub(crate) fn rest(&self) {
        if let Ok(mut state) = self.state.try_lock()
            && !state.is_configured
            && state.idle_since.get_or_insert_with(Instant::now).elapsed() >= UNCONFIGURED_IDLE
        {
            state.plugin = None;
        }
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
