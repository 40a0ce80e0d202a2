//! GitHub, GitLab and Gitea behind the `Forge` port.

mod access;
mod api;
mod gitlab;
mod hub;
mod obstacle;
mod status;
mod webhook;

use std::sync::Arc;

use api::Api;
pub use api::WriteRateLimiter;
use gitlab::GitLab;
use hub::{Dialect, GitHubLike};
use tfleet_config::{ForgeAddress, ForgeKind};
use tfleet_ports::{Clock, Forge, ForgeError, ForgeResult, Secrets};
use tfleet_types::{GitRef, Secret};

/// Does no I/O: the credential is read, and the HTTP client built, when a call needs them.
/// All repositories share one `pace`.
pub fn connect(
    address: ForgeAddress,
    secrets: Arc<dyn Secrets>,
    clock: Arc<dyn Clock>,
    pace: WriteRateLimiter,
) -> Arc<dyn Forge> {
    let kind = address.kind;
    let api = Api::new(address, secrets, clock, pace);
    match kind {
        ForgeKind::GitHub => Arc::new(GitHubLike { api, dialect: Dialect::GitHub }),
        ForgeKind::Gitea => Arc::new(GitHubLike { api, dialect: Dialect::Gitea }),
        ForgeKind::GitLab => Arc::new(GitLab { api }),
    }
}

/// The secret without the trailing newline of the file that it came from.
fn trimmed(secret: &Secret) -> &str {
    secret.expose().trim()
}

/// `main` for `refs/heads/main`.
fn branch_name(branch: &GitRef) -> Option<&str> {
    branch.as_str().strip_prefix("refs/heads/").filter(|name| !name.is_empty())
}

/// Parses a ref name that came from a forge.
fn git_ref(text: String) -> ForgeResult<GitRef> {
    text.try_into().map_err(|error| ForgeError::Refused(format!("{error}")))
}
