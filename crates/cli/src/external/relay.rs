//! The way from a sandbox to a server on this machine's loopback, which is out of its reach.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use tokio::net::{TcpStream, UnixListener, UnixStream};

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Joins each connection at `socket` to `server`, for as long as this process lives.
pub(super) fn start(socket: &Path, server: String) -> io::Result<()> {
    let listener = listen_at(socket)?;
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

fn listen_at(socket: &Path) -> io::Result<UnixListener> {
    let (dir, name) = socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(dir)?;
    // An earlier process may have left one.
    let _ = fs::remove_file(socket);
    // A socket's path may have 107 bytes, and its directory may lie deeper.
    let dir = File::open(dir)?;
    UnixListener::bind(Path::new(&format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name))
}

/// The agent sees any failure as a closed connection, and calls again.
async fn join(mut agent: UnixStream, server: String) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut agent, &mut server).await.map(drop)
}
