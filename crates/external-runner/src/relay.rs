//! Relays a sandbox's connections to a server on this machine's loopback, which a sandbox cannot
//! reach directly.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::net::{TcpStream, UnixStream};

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Forwards each connection at `socket` to `server`, for as long as this process lives.
pub(crate) fn start(socket: &Path, server: String) -> io::Result<()> {
    let listener = tfleet_local::listen_at(socket)?;
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((agent, _)) => drop(tokio::spawn(join(agent, server.clone()))),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    });
    Ok(())
}

/// The agent sees any failure as a closed connection, and calls again.
async fn join(mut agent: UnixStream, server: String) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut agent, &mut server).await.map(drop)
}
