//! The paths and locks in `TFLEET_HOME`.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use tfleet_types::{PoolName, Problem, ProviderName, Scope, Secret};

use crate::durable::{create_private_dir, if_found, names_in, stage};
use crate::secrets::read_secret;

/// The layout of `TFLEET_HOME`, which a server and any number of one-shot commands may share.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

/// Held for as long as a process lives, and released by the kernel however it dies.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "dropping it releases the lock")] File);

fn open_lock(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).write(true).open(path)
}

fn try_lock(file: File) -> io::Result<Option<Lock>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Listens at `socket`, replacing any earlier socket file, so hold a lock to call it. Linux only.
pub fn listen_at(socket: &Path) -> io::Result<tokio::net::UnixListener> {
    let (dir, name) = socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    create_private_dir(dir)?;
    if_found(fs::remove_file(socket))?;
    // A socket's path is limited to 107 bytes, and the home's path may be longer.
    let dir = File::open(dir)?;
    tokio::net::UnixListener::bind(
        Path::new(&format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name),
    )
}

impl Home {
    pub fn open(path: &Path) -> io::Result<Self> {
        // The home may already exist with any mode, so its subdirectories are made private.
        for name in ["commands", "work"] {
            create_private_dir(&path.join(name))?;
        }
        path.canonicalize().map(Self)
    }

    /// Whether `path` is a home that has been used. Creates nothing there.
    pub fn holds_data(path: &Path) -> bool {
        let home = Self(path.to_owned());
        home.database().exists() || home.holds_states()
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("tfleet.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("tfleet.db")
    }

    pub fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }

    pub fn secrets(&self) -> PathBuf {
        self.0.join("secrets")
    }

    pub fn engines(&self) -> PathBuf {
        self.0.join("engines")
    }

    /// The providers that the server has unpacked for its sandboxes.
    pub fn unpacked_providers(&self) -> PathBuf {
        self.engines().join("unpacked")
    }

    /// Where process runners lay out each workspace's tree.
    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    /// The directory of a scope's process runners.
    pub fn machines(&self, scope: &Scope) -> PathBuf {
        self.0.join("machines").join(scope.to_string())
    }

    /// The directory of the server's runners on any provider but `process`.
    pub fn machines_of(&self, provider: &ProviderName) -> PathBuf {
        self.0.join("machines").join(provider.as_str())
    }

    /// Where `make image` puts the image of QEMU runners.
    pub fn image(&self) -> PathBuf {
        self.0.join("image")
    }

    /// Where sandboxes and microVMs reach the server. Its directory holds nothing else.
    pub fn socket(&self) -> PathBuf {
        self.0.join("run/api.sock")
    }

    /// Locks the directory of `runner start`. Returns `None` if another process holds the lock.
    pub fn lock_runner(&self) -> io::Result<Option<(PathBuf, Lock)>> {
        let dir = self.0.join("runner");
        create_private_dir(&dir)?;
        Ok(try_lock(open_lock(&dir.join("lock"))?)?.map(|lock| (dir, lock)))
    }

    /// Names this disk, among servers that share a store.
    pub fn host_id(&self) -> io::Result<tfleet_types::HostId> {
        let (path, fresh) = (
            self.0.join("host-id"),
            format!("{:032x}", tfleet_ports::Entropy::draw(&tfleet_ports::SystemEntropy)),
        );
        crate::durable::publish(stage(&self.0, fresh.as_bytes())?, &self.0, &path)?;
        fs::read_to_string(path)?.trim().parse().map_err(io::Error::other)
    }

    pub fn admin_token(&self) -> PathBuf {
        self.0.join("admin.token")
    }

    pub fn read_admin_token(&self) -> io::Result<Option<Secret>> {
        read_secret(&self.admin_token())
    }

    pub fn write_admin_token(&self, token: &Secret) -> io::Result<()> {
        let file = stage(&self.0, format!("{}\n", token.expose()).as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.admin_token())?;
        Ok(())
    }

    /// Waits until no other process is making the admin token.
    pub fn lock_admin_token(&self) -> io::Result<Lock> {
        let file = open_lock(&self.0.join("admin.lock"))?;
        file.lock()?;
        Ok(Lock(file))
    }

    /// Returns `None` if another server is running in this home.
    pub fn lock_server(&self) -> io::Result<Option<Lock>> {
        try_lock(open_lock(&self.0.join("server.lock"))?)
    }

    /// Whether a server has ever run here.
    pub fn has_served(&self) -> bool {
        self.0.join("server.lock").exists()
    }

    /// Whether a server or a command is running here.
    pub fn is_in_use(&self) -> bool {
        let pools = names_in::<PoolName>(&self.0.join("commands"), ".lock").unwrap_or_default();
        let commands = pools.iter().map(|pool| self.command_lock(pool));
        let mut locks = commands.chain([self.0.join("server.lock")]);
        locks.any(|lock| matches!(File::open(lock).and_then(try_lock), Ok(None)))
    }

    fn command_lock(&self, pool: &PoolName) -> PathBuf {
        self.0.join(format!("commands/{pool}.lock"))
    }

    /// Creates the lock file of a running one-shot command, with the address that its agents call.
    pub fn lock_command(&self, pool: &PoolName, address: SocketAddr) -> io::Result<Lock> {
        // Lock the file before naming it, or another process could take this command for dead.
        let file = stage(&self.0.join("commands"), address.to_string().as_bytes())?;
        file.as_file().lock()?;
        Ok(Lock(file.persist(self.command_lock(pool))?))
    }

    /// The pools of commands that ended without cleaning up, each now locked by the caller.
    pub fn abandoned_commands(&self) -> io::Result<Vec<(PoolName, Lock)>> {
        let mut abandoned = Vec::new();
        for pool in names_in::<PoolName>(&self.0.join("commands"), ".lock")? {
            if let Some(file) = if_found(File::open(self.command_lock(&pool)))?
                && pool.is_private()
            {
                abandoned.extend(try_lock(file)?.map(|lock| (pool, lock)));
            }
        }
        Ok(abandoned)
    }

    pub fn address_of_command(&self, pool: &PoolName) -> Option<SocketAddr> {
        fs::read_to_string(self.command_lock(pool)).ok()?.parse().ok()
    }

    /// Removes the last traces of a command that has no jobs or runners left.
    pub fn forget_command(&self, pool: &PoolName, _held: Lock) -> io::Result<()> {
        if_found(fs::remove_dir_all(self.machines(&pool.scope())))?;
        if_found(fs::remove_file(self.command_lock(pool))).map(drop)
    }
}

/// `TFLEET_HOME`, or else `~/.tfleet`.
pub fn home_path() -> Result<PathBuf, Problem> {
    let named = std::env::var_os("TFLEET_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    named.or_else(|| Some(std::env::home_dir()?.join(".tfleet"))).ok_or_else(|| {
        Problem::invalid("there is no home directory to keep data in").hint("set TFLEET_HOME")
    })
}
