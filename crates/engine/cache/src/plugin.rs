//! One provider process, started as an engine would start it.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use tfleet_process::Helper;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::grpc::{Call, WINDOW};

/// Tells a provider that it was not started by mistake. It is not a secret.
const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// Both timeouts match the engines' own.
const START_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const HANDSHAKE_BYTES: u64 = 4096;

pub(crate) struct Plugin {
    pub(crate) protocol: u32,
    pub(crate) client: SendRequest<Bytes>,
    /// Some providers work only after they have been asked for their schema.
    pub(crate) has_given_schema: bool,
    process: Helper,
    _socket: Socket,
    _background: JoinSet<()>,
}

/// Removes the socket file on drop, since a killed provider leaves it behind.
struct Socket(PathBuf);

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Plugin {
    pub(crate) async fn start(command: Command) -> io::Result<Self> {
        timeout(START_TIMEOUT, Self::connect(command)).await?
    }

    async fn connect(mut command: Command) -> io::Result<Self> {
        command.env("TF_PLUGIN_MAGIC_COOKIE", MAGIC_COOKIE).env("PLUGIN_PROTOCOL_VERSIONS", "5,6");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = Helper::start(&mut command)?;
        let stdout = process.child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (mut stdout, mut line) = (BufReader::new(stdout), String::new());
        (&mut stdout).take(HANDSHAKE_BYTES).read_line(&mut line).await?;
        let (protocol, path) = read_handshake(&line).ok_or(io::ErrorKind::InvalidData)?;
        let stream = UnixStream::connect(path).await?;
        let socket = Socket(path.into());

        let mut settings = h2::client::Builder::new();
        settings.initial_window_size(WINDOW).initial_connection_window_size(WINDOW);
        let (client, connection) = settings.handshake(stream).await.map_err(io::Error::other)?;
        // A provider blocks once nobody reads what it prints.
        let printed = Call::to("/plugin.GRPCStdio/StreamStdio")?.drain(client.clone());
        let mut background = JoinSet::new();
        background.spawn(async move {
            let mut nowhere = tokio::io::sink();
            let _ = tokio::join!(connection, printed, tokio::io::copy(&mut stdout, &mut nowhere));
        });
        Ok(Self {
            protocol,
            client,
            has_given_schema: false,
            process,
            _socket: socket,
            _background: background,
        })
    }

    /// Asks the provider to shut down, and waits briefly for it to exit.
    pub(crate) async fn close(mut self) {
        let exited = async {
            let _ = Call::to("/plugin.GRPCController/Shutdown")?.send(self.client.clone()).await;
            self.process.child.wait().await
        };
        let _ = timeout(EXIT_TIMEOUT, exited).await;
    }
}

/// Reads the protocol version and socket path from a line such as `1|5|unix|/tmp/plugin1|grpc|`.
fn read_handshake(line: &str) -> Option<(u32, &str)> {
    match line.trim_end().split('|').collect::<Vec<_>>()[..] {
        ["1", protocol @ ("5" | "6"), "unix", path, "grpc"]
        | ["1", protocol @ ("5" | "6"), "unix", path, "grpc", ""] => {
            Some((protocol.parse().ok()?, path))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_grpc_on_a_unix_socket_is_accepted() {
        assert_eq!(read_handshake("1|5|unix|/tmp/p|grpc|\n"), Some((5, "/tmp/p")));
        assert_eq!(read_handshake("1|6|unix|/tmp/p|grpc\n"), Some((6, "/tmp/p")));
        for other in
            ["", "hello", "1|4|unix|/p|netrpc|", "1|5|tcp|:1|grpc|", "1|5|unix|/p|grpc|CERT"]
        {
            assert_eq!(read_handshake(other), None, "{other}");
        }
    }
}
