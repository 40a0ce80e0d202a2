//! One of a microVM's connections to the server, on the host's side.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

/// Each is a process on the host, and a job can make them as well as its agent.
const MOST_CONNECTIONS: usize = 32;

/// QEMU gives us the guest's connection as standard input, output and error alike. So a failure is
/// not told, and the guest sees only that the connection closed.
pub(crate) fn run(socket: &Path) {
    if let Some(_turn) = lock_relay() {
        let _ = connect(socket).and_then(join);
    }
}

/// QEMU runs us in its machine's directory.
fn lock_relay() -> Option<File> {
    let mut files = (0..MOST_CONNECTIONS).filter_map(|n| File::create(format!("relay-{n}")).ok());
    files.find(|file| file.try_lock().is_ok())
}

fn connect(socket: &Path) -> io::Result<UnixStream> {
    // A socket's path may have 107 bytes, and its directory may lie deeper.
    std::env::set_current_dir(socket.parent().unwrap_or(socket))?;
    UnixStream::connect(socket.file_name().unwrap_or_default())
}

fn join(server: UnixStream) -> io::Result<()> {
    let to_server = server.try_clone()?;
    std::thread::spawn(move || {
        let _ = pass_on(io::stdin(), &to_server);
        to_server.shutdown(Shutdown::Both)
    });
    // Standard output's own buffer would hold back an answer that ends in no newline.
    pass_on(server, File::from(io::stdout().as_fd().try_clone_to_owned()?))
}

fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    io::copy(&mut from, &mut to).map(drop)
}
