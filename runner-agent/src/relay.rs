//! Relays one connection from a microVM to the server. It runs on the host.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

/// Each connection is a process on the host, and a job can open connections just as its agent can.
const MOST_CONNECTIONS: usize = 32;

/// QEMU gives us the guest's connection as standard input, output and error alike. So errors are
/// not printed, and the guest sees only that the connection closed.
pub(crate) fn run(socket: &Path) {
    if let Some(_turn) = lock_relay() {
        let _ = connect(socket).and_then(join);
    }
}

/// Takes a free connection slot. The lock files are per machine, since QEMU runs us
/// in its directory.
fn lock_relay() -> Option<File> {
    let mut files = (0..MOST_CONNECTIONS).filter_map(|n| File::create(format!("relay-{n}")).ok());
    files.find(|file| file.try_lock().is_ok())
}

fn connect(socket: &Path) -> io::Result<UnixStream> {
    // A socket's path is limited to 107 bytes, so connect from inside its directory.
    std::env::set_current_dir(socket.parent().unwrap_or(socket))?;
    UnixStream::connect(socket.file_name().unwrap_or_default())
}

fn join(server: UnixStream) -> io::Result<()> {
    let to_server = server.try_clone()?;
    std::thread::spawn(move || {
        let _ = pass_on(io::stdin(), &to_server);
        to_server.shutdown(Shutdown::Both)
    });
    // Bypass standard output's line buffer, which would hold back a response without
    // a final newline.
    pass_on(server, File::from(io::stdout().as_fd().try_clone_to_owned()?))
}

fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    io::copy(&mut from, &mut to).map(drop)
}
