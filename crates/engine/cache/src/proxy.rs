//! A proxy between one engine command and its providers, through `TF_REATTACH_PROVIDERS`.
//!
//! An engine starts most provider processes only to ask for schemas, which never change. The proxy
//! answers those calls from a [`KeyValueCache`], and forwards all others.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::Request;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tfleet_process::Helper;
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::grpc::{Answer, Call, Status, WINDOW};
use crate::plugin::EXIT_TIMEOUT;
use crate::provider::{Connection, Provider};
use crate::{InstalledProviders, KeyValueCache, TypeNames};

const REATTACH: &str = "TF_REATTACH_PROVIDERS";

/// A running provider proxy. Dropping it kills every process that it started.
pub struct Proxy {
    listeners: JoinSet<()>,
    ending: watch::Sender<()>,
    has_failed: Arc<AtomicBool>,
    _stand_in: Helper,
    _sockets: TempDir,
}

/// Builds a command for `program` with the directory and environment of `command`.
pub(crate) fn command_like(command: &Command, program: impl AsRef<OsStr>) -> Command {
    let (model, mut copy) = (command.as_std(), Command::new(program));
    copy.env_clear().envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
    copy.current_dir(model.get_current_dir().unwrap_or(".".as_ref()));
    copy
}

pub fn copy_command(command: &Command) -> Command {
    let mut copy = command_like(command, command.as_std().get_program());
    copy.args(command.as_std().get_args());
    copy
}

impl Proxy {
    /// Returns the proxy, and a copy of the `engine` command that connects to it. It proxies all
    /// providers or none, so that no child of the engine inherits `TF_REATTACH_PROVIDERS`.
    pub async fn start(
        engine: &Command,
        installed: &InstalledProviders,
        memo: &KeyValueCache,
        types: Option<&Arc<TypeNames>>,
        spares: usize,
    ) -> io::Result<(Self, Command)> {
        // An engine logs a provider's output only if it started the provider itself.
        let is_debugging =
            |name: &OsStr| name == REATTACH || name.as_encoded_bytes().starts_with(b"TF_LOG");
        if engine.as_std().get_envs().any(|(name, _)| is_debugging(name)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // The engine watches the process id that we give it, and kills that process if it cannot
        // connect. So give it a placeholder, which lives until we close its standard input.
        let mut stand_in = command_like(engine, "/bin/sh");
        stand_in.args(["-c", "read line"]).stdin(Stdio::piped());
        let stand_in = Helper::start(stand_in.stdout(Stdio::null()).stderr(Stdio::null()))?;
        // Not in the job's directory, whose path may be too long for a socket.
        let private = Permissions::from_mode(0o700);
        let sockets = tempfile::Builder::new().prefix("tfleet-").permissions(private).tempdir()?;

        let mut preparing = JoinSet::new();
        for program in &installed.programs {
            let (address, provider) = (
                program.address.clone(),
                Provider::new(engine, program, memo.clone()).trimmed_to(types.cloned()),
            );
            preparing.spawn(async move { (address, provider.prepare(spares).await, provider) });
        }
        let (ending, has_failed) = (watch::Sender::new(()), Arc::new(AtomicBool::new(false)));
        let (mut listeners, mut ways) = (JoinSet::new(), Map::new());
        while let Some(prepared) = preparing.join_next().await {
            let (address, protocol, provider) = prepared?;
            let socket = sockets.path().join(ways.len().to_string());
            let listener = UnixListener::bind(&socket)?;
            listeners.spawn(listen(
                listener,
                provider.into(),
                has_failed.clone(),
                ending.subscribe(),
            ));
            let way = json!({
                "Protocol": "grpc",
                "ProtocolVersion": protocol?,
                "Pid": stand_in.child.id(),
                "Test": true,
                "Addr": {"Network": "unix", "String": socket.to_str().ok_or(io::ErrorKind::InvalidFilename)?},
            });
            ways.insert(address, way);
        }
        let mut command = copy_command(engine);
        command.env(REATTACH, Value::from(ways).to_string());
        Ok((
            Self { listeners, ending, has_failed, _stand_in: stand_in, _sockets: sockets },
            command,
        ))
    }

    /// Call after the command has ended. Returns false if a provider failed behind the proxy, in
    /// which case the command might succeed without the proxy.
    pub async fn end(mut self) -> bool {
        self.ending.send_replace(());
        let closed = async { while self.listeners.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(EXIT_TIMEOUT, closed).await;
        !self.has_failed.load(Ordering::Relaxed)
    }
}

async fn listen(
    listener: UnixListener,
    provider: Arc<Provider>,
    has_failed: Arc<AtomicBool>,
    mut ending: watch::Receiver<()>,
) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = ending.changed() => break,
        };
        let Ok((stream, _)) = accepted else {
            return has_failed.store(true, Ordering::Relaxed);
        };
        connections.spawn(serve(
            stream,
            Connection::new(provider.clone()).into(),
            has_failed.clone(),
        ));
    }
    while connections.join_next().await.is_some() {}
}

async fn serve(stream: UnixStream, connection: Arc<Connection>, has_failed: Arc<AtomicBool>) {
    let mut settings = h2::server::Builder::new();
    settings.initial_window_size(WINDOW).initial_connection_window_size(WINDOW);
    // The engine's first connection only checks that the socket is open.
    let Ok(mut engine) = settings.handshake(stream).await else { return };
    let mut calls = JoinSet::new();
    loop {
        tokio::select! {
            accepted = engine.accept() => {
                let Some(Ok((request, respond))) = accepted else { break };
                calls.spawn(pass_on(request, respond, connection.clone(), has_failed.clone()));
            }
            Some(_) = calls.join_next() => {}
        }
    }
    calls.shutdown().await;
    connection.close().await;
}

async fn pass_on(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    connection: Arc<Connection>,
    has_failed: Arc<AtomicBool>,
) {
    let answering = async {
        // The engine does not need the plugin system's own services, which are endless streams.
        if !request.uri().path().starts_with("/tfplugin") {
            return Ok(Answer::failure(Status::Unimplemented));
        }
        match Call::read(request).await {
            Ok(call) => connection.answer(call).await,
            Err(_) => Ok(Answer::failure(Status::Unavailable)),
        }
    };
    let answer = tokio::select! {
        biased;
        _ = std::future::poll_fn(|context| respond.poll_reset(context)) => return,
        answer = answering => answer,
    };
    let answer = answer.unwrap_or_else(|_: io::Error| {
        has_failed.store(true, Ordering::Relaxed);
        Answer::failure(Status::Unavailable)
    });
    // Sending fails only if the engine has abandoned the call.
    let _ = answer.give(&mut respond);
}
