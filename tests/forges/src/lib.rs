//! Forges for tests, on loopback: a real Gitea, and fakes of GitHub and GitLab.
//!
//! Every call blocks, so do not call from an async runtime. A call that fails panics.

#![allow(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod fake;
mod gitea;
mod site;

use std::fmt::Debug;
use std::io::{Seek, Write};
use std::process::Command;
use std::time::{Duration, Instant};

pub use gitea::IdentityProvider;
pub use site::{MergeStyle, Site};

const PROJECT: &str = "acme/infra";
const BOT: &str = "tfleet-bot";
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Gitea,
    GitHub,
    GitHubApp,
    GitLab,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Gitea, Self::GitHub, Self::GitHubApp, Self::GitLab];

    /// The forge's name in the config and in a webhook's path.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gitea => "gitea",
            Self::GitHub | Self::GitHubApp => "github",
            Self::GitLab => "gitlab",
        }
    }
}

/// `Author` and `Reviewer` may write. `Stranger` may read and fork.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum User {
    Admin,
    Author,
    Reviewer,
    Stranger,
}

impl User {
    pub const ALL: [Self; 4] = [Self::Admin, Self::Author, Self::Reviewer, Self::Stranger];

    pub fn login(self) -> &'static str {
        match self {
            // Forges reserve the name `admin`.
            Self::Admin => "chief",
            Self::Author => "author",
            Self::Reviewer => "reviewer",
            Self::Stranger => "stranger",
        }
    }

    fn fork(self) -> String {
        format!("{}/infra", self.login())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SeenStatus {
    /// `pending`, `success` or `failure`.
    pub state: String,
    pub description: String,
    pub url: Option<String>,
}

/// Repeats `attempt` until it succeeds, and panics with the last error if it never does.
pub fn eventually<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(started.elapsed() < PATIENCE, "gave up on {what}: {error:?}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Returns the command's standard output or, if it fails, all that it printed.
fn run(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, String> {
    // Pass the input in a file, because a full pipe would block both ends.
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
    let output = command.stdin(stdin).output().unwrap();
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

fn http_client() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
    builder.tls_certs_only([]).timeout(PATIENCE).build().unwrap()
}
