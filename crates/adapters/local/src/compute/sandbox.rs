//! The sandbox provider: the agent and its job run in namespaces of their own, made by bubblewrap.
//!
//! The agent is the sandbox's first process, so its job cannot kill it, and nothing outlives it.
//! The sandbox's disk is mounted at the host's `TFLEET_HOME`. That hides the real home, and gives a
//! workspace the same path as on process runners.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use async_trait::async_trait;
use serde::Deserialize;
use tfleet_config::{Environment, Network};
use tfleet_types::{PoolName, Problem};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::mounts::{Mount, Mounts};
use super::network::{self, resolv_conf};
use super::{AgentProgram, Launcher, MachineSpec, START_TIMEOUT, passed, probe};
use crate::Home;

pub(super) const SYSTEM_PATH: &str = "/usr/bin:/bin";
const SOCKET_DIR: &str = "/run/tfleet";
const PROVIDERS_DIR: &str = "/run/tfleet-providers";
const RESOLV_CONF: &str = "/etc/resolv.conf";
pub(super) const DISK: &str = "disk";
pub(super) const AGENT_DIR: &str = "agent";

/// The host's programs and libraries, and the non-secret parts of `/etc` that they need.
const SYSTEM: &[&str] = &[
    "/bin",
    "/lib",
    "/lib32",
    "/lib64",
    "/sbin",
    "/usr",
    "/etc/alternatives",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    RESOLV_CONF,
    "/etc/services",
    "/etc/ssh/ssh_known_hosts",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];

/// A pool's `compute` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub network: Network,
    /// More of the host's files and directories, for jobs to read.
    pub read_only: Vec<PathBuf>,
}

pub struct Sandboxes {
    pub agent: AgentProgram,
    pub home: Home,
    /// The API's socket, where the server is on this host.
    pub socket: Option<PathBuf>,
    pub pools: BTreeMap<PoolName, (SandboxSettings, Environment)>,
}

impl Sandboxes {
    /// Tests that the agent's program starts in a sandbox. The error says why it does not.
    pub async fn probe(&self, pool: &(SandboxSettings, Environment)) -> Result<(), Problem> {
        if !cfg!(target_os = "linux") {
            return Err(Problem::invalid("bubblewrap needs Linux"));
        }
        // `probe_network` tests the network separately, with its own error message.
        let pool = (SandboxSettings { network: Network::Off, ..pool.0.clone() }, pool.1.clone());
        let dir = tempfile::tempdir_in(self.home.work())
            .map_err(|error| Problem::invalid(error.to_string()))?;
        let mut command = self
            .bubblewrap(dir.path(), &pool)
            .map_err(|error| Problem::invalid(error.to_string()))?;
        command.arg(&self.agent.path).arg("--version");
        probe(command).await.map_err(|error| Problem::invalid(match error.kind() {
            ErrorKind::NotFound => {
                "`bwrap` is not on PATH; install the packages bubblewrap and slirp4netns".to_owned()
            }
            _ => format!(
                "{error}; on Ubuntu 24.04 and later, an AppArmor profile must grant `userns` to bwrap"
            ),
        }))
    }

    /// Prepares `dir`, and returns the bubblewrap command without the program to run.
    fn bubblewrap(
        &self,
        dir: &Path,
        (settings, environment): &(SandboxSettings, Environment),
    ) -> io::Result<Command> {
        let user_dir = self.home.path().join("user");
        fs::create_dir_all(dir.join(DISK).join("user"))?;
        fs::create_dir(dir.join("tmp"))?;
        fs::create_dir(dir.join("shm"))?;
        // Git and ssh refuse a user who has no name.
        fs::write(
            dir.join("passwd"),
            format!("tfleet:x:1000:1000::{}:/bin/sh\n", user_dir.display()),
        )?;
        fs::write(dir.join("group"), "tfleet:x:1000:\n")?;

        let mut own = vec![
            (self.home.path().to_owned(), Mount::Private(dir.join(DISK))),
            ("/tmp".into(), Mount::Private(dir.join("tmp"))),
            ("/etc/passwd".into(), Mount::ReadOnly(dir.join("passwd"))),
            ("/etc/group".into(), Mount::ReadOnly(dir.join("group"))),
            ("/proc".into(), Mount::Proc),
            ("/dev".into(), Mount::Devices),
            // Kept on disk, where it counts towards the job's disk limit.
            ("/dev/shm".into(), Mount::Private(dir.join("shm"))),
        ];
        if settings.network == Network::Outbound {
            let of_host = fs::read_to_string(RESOLV_CONF).unwrap_or_default();
            fs::write(dir.join("resolv.conf"), resolv_conf(&of_host))?;
            own.push((RESOLV_CONF.into(), Mount::ReadOnly(dir.join("resolv.conf"))));
        }
        // Mount the socket's directory, since a restarted server makes a new socket. It is
        // read-only, or a job could put its own socket there and capture the agent's tokens.
        let socket_dir = self.socket.as_deref().and_then(Path::parent);
        own.extend(socket_dir.map(|dir| (SOCKET_DIR.into(), Mount::ReadOnly(dir.to_owned()))));
        if self.socket.is_some() {
            fs::create_dir_all(self.home.unpacked_providers())?;
            own.push((PROVIDERS_DIR.into(), Mount::ReadOnly(self.home.unpacked_providers())));
        }
        let shown = SYSTEM.iter().map(Path::new).chain([self.agent.path.as_path()]);
        let mounts = Mounts::new(own, shown.chain(settings.read_only.iter().map(PathBuf::as_path)));

        let mut path = std::env::var_os("PATH").unwrap_or_default();
        path.extend([":", SYSTEM_PATH].map(std::ffi::OsStr::new));
        let mut command = network::command(settings.network, dir, "bwrap");
        command.env_clear().envs(passed(environment)).process_group(0);
        command.args(["--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000"]);
        command.args((settings.network != Network::Off).then_some("--share-net"));
        command.args(["--as-pid-1", "--new-session", "--cap-drop", "ALL", "--chdir", "/"]);
        command.args(mounts.into_args()).args(["--remount-ro", "/dev"]);
        command.args(["--setenv", "HOME"]).arg(user_dir);
        command.args(["--setenv", "PATH"]).arg(path);
        for (name, value) in [("USER", "tfleet"), ("LOGNAME", "tfleet"), ("TMPDIR", "/tmp")] {
            command.args(["--setenv", name, value]);
        }
        Ok(command)
    }
}

#[async_trait]
impl Launcher for Sandboxes {
    fn command(&self, spec: &MachineSpec<'_>, log: File) -> io::Result<Command> {
        let gone = || io::Error::new(ErrorKind::NotFound, "the pool no longer runs in sandboxes");
        let pool = self.pools.get(&spec.shape.pool).ok_or_else(gone)?;
        let mut command = self.bubblewrap(spec.dir, pool)?;
        // A backend's lock names the host that holds it.
        command.args(["--hostname", spec.machine.as_str(), "--info-fd", "1"]);

        let dir = self.home.path().join(AGENT_DIR);
        command.arg(&self.agent.path).args(self.agent.args_for(spec.machine, &dir, &self.home));
        let about = match pool.0.network {
            Network::Off => "a sandbox without network",
            Network::Outbound => "a sandbox",
            Network::Host => "a sandbox on the host's network",
        };
        command.args(["--shield", "--about", about]);
        command.args(["--own-dir", "/tmp", "--own-dir", "/dev/shm", "--own-dir"]);
        command.arg(self.home.path());
        if let Some(name) = self.socket.as_deref().and_then(Path::file_name) {
            command.arg("--socket").arg(Path::new(SOCKET_DIR).join(name));
            command.args(["--unpacked-providers", PROVIDERS_DIR]);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        Ok(command)
    }

    async fn agent(&self, bubblewrap: &mut Child) -> Option<u32> {
        #[derive(Deserialize)]
        struct Info {
            #[serde(rename = "child-pid")]
            pid: u32,
        }

        // Do not read to end-of-file: the network's helper processes keep the pipe open.
        let (mut stdout, mut info) = (BufReader::new(bubblewrap.stdout.take()?), Vec::new());
        timeout(START_TIMEOUT, stdout.read_until(b'}', &mut info)).await.ok()?.ok()?;
        serde_json::from_slice::<Info>(&info).ok().map(|info| info.pid)
    }
}
