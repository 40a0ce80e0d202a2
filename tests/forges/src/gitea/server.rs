//! The Gitea process.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use tfleet_test_loopback::ReservedPort;

use crate::{User, eventually, run};

pub(super) const PASSWORD: &str = "only-for-tests";

pub(super) struct Server {
    pub(super) address: SocketAddr,
    process: Child,
    home: TempDir,
}

impl Server {
    /// Starts Gitea with `Admin` as its only user.
    pub(super) fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let port = ReservedPort::any();
        let address = port.address();
        fs::create_dir_all(home.path().join("custom/conf")).unwrap();
        fs::write(home.path().join("custom/conf/app.ini"), settings(address)).unwrap();
        let admin = format!(
            "admin user create --admin --username {0} --password {PASSWORD} \
             --email {0}@example.test --must-change-password=false",
            User::Admin.login()
        );
        for words in ["migrate", &admin] {
            run(gitea(home.path()).args(words.split(' ')), b"").unwrap();
        }
        let log = File::create(home.path().join("web.log")).unwrap();
        let mut web = gitea(home.path());
        web.arg("web").stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = Self { address, process: web.spawn().unwrap(), home };
        eventually("Gitea's start", || {
            assert!(server.process.try_wait().unwrap().is_none(), "Gitea ended: {}", server.log());
            std::net::TcpStream::connect(address)
        });
        server
    }

    pub(super) fn repositories(&self) -> PathBuf {
        self.home.path().join("data/gitea-repositories")
    }

    fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("web.log")).unwrap_or_default()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Gitea's log:\n{}", self.log());
        }
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn gitea(home: &Path) -> Command {
    let default = || std::env::home_dir().unwrap().join(".cache/tfleet/tools");
    let bin =
        std::env::var_os("TFLEET_TOOLS").map_or_else(default, PathBuf::from).join("gitea/bin");
    assert!(bin.join("gitea").exists(), "{} is missing; `make tools` installs it", bin.display());
    let mut command = Command::new(bin.join("gitea"));
    command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    command.env("HOME", home).env("GITEA_WORK_DIR", home).env("USER", "git").current_dir(home);
    command
}

fn settings(address: SocketAddr) -> String {
    format!(
        "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
RUN_MODE = prod
[server]
HTTP_ADDR = {ip}
HTTP_PORT = {port}
ROOT_URL = http://{address}/
DISABLE_SSH = true
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
; The cheapest that it allows.
PASSWORD_HASH_ALGO = pbkdf2$2$16
[api]
; Small pages show up a client that reads only the first.
MAX_RESPONSE_ITEMS = 3
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 30
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
",
        ip = address.ip(),
        port = address.port()
    )
}
