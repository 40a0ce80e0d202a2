//! Names and ids. Each is checked once, on the way in, and is then safe in a key, a path or a URL.

use crate::KeyKind;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a valid {kind}: {rule}")]
pub struct InvalidText {
    kind: &'static str,
    text: String,
    rule: &'static str,
}

impl InvalidText {
    pub fn new(kind: &'static str, text: &str, rule: &'static str) -> Self {
        Self { kind, text: text.chars().take(120).collect(), rule }
    }
}

/// Defines a string type that holds only what `$check` accepts.
#[macro_export]
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $check:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::InvalidText;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                let check: fn(&str) -> Result<(), &'static str> = $check;
                match check(&text) {
                    Ok(()) => Ok(Self(text)),
                    Err(rule) => Err($crate::InvalidText::new($kind, &text, rule)),
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::InvalidText;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.to_owned().try_into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

pub fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(rule) }
}

fn is_a_name(text: &str, most_bytes: usize) -> bool {
    text.len() <= most_bytes
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn name(text: &str) -> Result<(), &'static str> {
    require(
        is_a_name(text, 100),
        "use 1 to 100 letters, digits, `.`, `_` or `-`, starting with a letter or digit",
    )
}

checked_text!(TeamName, "team name", name);
checked_text!(WorkspaceName, "workspace name", name);
checked_text!(
    /// A workspace's id, which survives a rename. It is the workspace's first name, or is generated
    /// if another workspace had that name first.
    WorkspaceId,
    "workspace id",
    |text| name(text.strip_prefix('_').unwrap_or(text))
);
checked_text!(TemplateName, "template name", |text| require(
    is_a_name(text, 64),
    "use 1 to 64 letters, digits, `.`, `_` or `-`, starting with a letter or digit"
));
checked_text!(PoolName, "pool name", name);
checked_text!(HookName, "hook name", name);
checked_text!(ChannelName, "notification name", |text| require(
    is_a_name(text, 64),
    "use 1 to 64 letters, digits, `.`, `_` or `-`, starting with a letter or digit"
));
checked_text!(RepositoryName, "repository name", name);
checked_text!(SetName, "name of a variable set", name);
checked_text!(RunnerName, "runner name", name);
checked_text!(
    /// A secret's name. It may be longer than other names, to fit a prefix and a repository's name.
    SecretName,
    "secret name",
    |text| require(
        is_a_name(text, 120),
        "use 1 to 120 letters, digits, `.`, `_` or `-`, starting with a letter or digit"
    )
);
checked_text!(
    /// A kind of compute, such as `process`.
    ProviderName,
    "provider name",
    name
);
checked_text!(
    /// What a compute provider calls one of its machines.
    MachineId,
    "machine id",
    name
);
checked_text!(HostId, "host id", name);
checked_text!(JobId, "job id", name);
checked_text!(GroupName, "group name", |text| require(
    (1..=100).contains(&text.len()) && !text.contains(char::is_control),
    "use 1 to 100 bytes of text"
));
checked_text!(PolicyName, "policy set name", name);
checked_text!(RuleName, "rule name", name);
checked_text!(
    /// Names a file whose sender does not say its hash beforehand.
    UploadId,
    "upload id",
    |text| require(name(text).is_ok() && !text.contains('-'), "use letters and digits")
);
checked_text!(
    /// A module in a team's registry, as `NAME/SYSTEM`.
    ModuleName,
    "module name",
    |text| require(
        text.split_once('/').is_some_and(|(name, system)| {
            is_a_name(name, 64)
                && !name.contains('.')
                && (1..=64).contains(&system.len())
                && system.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
        }),
        "write it as NAME/SYSTEM, such as `vpc/aws`; NAME takes letters, digits, `_` or `-`, and SYSTEM lower-case letters or digits"
    )
);
checked_text!(RunnerId, "runner id", name);
checked_text!(UserName, "user name", |text| require(
    text.len() <= 100
        && text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || " ._@+-'".contains(c)),
    "use up to 100 bytes of letters, digits, spaces or any of `._@+-'`"
));
checked_text!(TokenId, "token id", |text| require(
    name(text).is_ok() && !text.contains('.'),
    "use 1 to 100 letters, digits, `_` or `-`"
));
checked_text!(
    /// One of the engine's own workspaces, as in `terraform workspace select`.
    CliWorkspace,
    "CLI workspace",
    |text| require(
        (1..=100).contains(&text.len())
            && !matches!(text, "." | "..")
            && !text.starts_with('-')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~$&+=:@".contains(c)),
        "use 1 to 100 characters that need no escaping in a URL path"
    )
);

const OF_A_TEMPLATE: &str = "template.";
const PREBUILT: &str = "prebuilt.";

impl TemplateName {
    /// The workspace in which the template's imports run. All of the template's jobs get the
    /// variable sets that select this name.
    pub fn workspace(&self) -> WorkspaceName {
        WorkspaceName(format!("{OF_A_TEMPLATE}{self}"))
    }

    pub fn prebuilt_workspace(&self, seed: &crate::Digest) -> WorkspaceName {
        WorkspaceName(format!("{PREBUILT}{self}.{}", &seed.as_str()[..10]))
    }
}

impl WorkspaceName {
    /// Whether the name has a prefix reserved for templates: `template.` or `prebuilt.`.
    pub fn has_template_prefix(&self) -> bool {
        self.0.starts_with(OF_A_TEMPLATE) || self.0.starts_with(PREBUILT)
    }
}

impl Default for TeamName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl Default for PoolName {
    fn default() -> Self {
        Self("default".into())
    }
}

/// The variable set that every workspace of a team gets, unless the set is given a selector.
impl Default for SetName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl Default for CliWorkspace {
    fn default() -> Self {
        Self("default".into())
    }
}

impl CliWorkspace {
    pub fn is_default(&self) -> bool {
        self.0 == "default"
    }
}

impl ProviderName {
    /// The safest of `sandbox` and `process` that works on the server's machine.
    pub fn auto() -> Self {
        Self("auto".into())
    }

    pub fn sandbox() -> Self {
        Self("sandbox".into())
    }

    pub fn kubernetes() -> Self {
        Self("kubernetes".into())
    }

    pub fn qemu() -> Self {
        Self("qemu".into())
    }

    /// Launches nothing: the pool's runners enrol themselves.
    pub fn external() -> Self {
        Self("external".into())
    }

    pub fn process() -> Self {
        Self("process".into())
    }

    pub fn ec2() -> Self {
        Self("ec2".into())
    }

    pub fn microvm() -> Self {
        Self("microvm".into())
    }
}

impl TokenId {
    /// The token in `admin.token`.
    pub fn admin() -> Self {
        Self("admin".into())
    }

    pub fn derived(seed: &crate::Digest) -> Self {
        Self(format!("token-{}", &seed.as_str()[..12]))
    }

    pub fn of_a_session(seed: &crate::Digest) -> Self {
        Self(format!("session-{}", &seed.as_str()[..12]))
    }

    pub fn of_a_key(seed: &crate::Digest) -> Self {
        Self(format!("key-{}", &seed.as_str()[..12]))
    }
}

impl SecretName {
    /// The key from which launch, runner and job tokens derive.
    pub fn server_key() -> Self {
        Self("server-key".into())
    }

    /// The secret that holds the admin token in a deployment without a disk.
    pub fn admin_token() -> Self {
        Self("admin-token".into())
    }

    /// The key that signs the URLs of embedded blobs.
    pub fn blob_url_key() -> Self {
        Self("blob-url-key".into())
    }

    /// The key that the secrets of variable sets are encrypted with.
    pub fn variables_key() -> Self {
        Self("variables-key".into())
    }

    pub fn oidc_client_secret() -> Self {
        Self("oidc-client-secret".into())
    }

    pub fn is_reserved(&self) -> bool {
        [Self::admin_token(), Self::blob_url_key()].contains(self) || self.key_kind().is_some()
    }

    /// The key of which this secret is a version.
    pub fn key_kind(&self) -> Option<KeyKind> {
        KeyKind::ALL.into_iter().find(|kind| self.0.starts_with(kind.first_secret().as_str()))
    }

    pub fn identity_key() -> Self {
        Self("identity-key".into())
    }

    pub fn key_version(kind: KeyKind, now: Timestamp, random: u64) -> Self {
        Self(sortable(&format!("{}.", kind.first_secret()), now, random))
    }

    pub fn webhook(repository: &RepositoryName) -> Self {
        Self(format!("webhook-{repository}"))
    }

    pub fn notification(channel: &ChannelName) -> Self {
        Self(format!("notify-{channel}"))
    }

    pub fn forge(repository: &RepositoryName) -> Self {
        Self(format!("forge-{repository}"))
    }
}

impl WorkspaceName {
    /// Builds a valid name from any `slug`, for readability, and `hash`, for uniqueness.
    pub fn derived(slug: &str, hash: &str) -> Self {
        let words: Vec<_> =
            slug.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
        let joined = words.join("-").to_ascii_lowercase();
        // Keep the end of a long path, which says more than its start.
        let tail = joined[joined.len().saturating_sub(60)..].trim_start_matches('-');
        Self(format!("{}-{hash}", if tail.is_empty() { "root" } else { tail }))
    }
}

/// An id that sorts by time: nine characters of milliseconds, then nine random characters.
fn sortable(prefix: &str, now: Timestamp, random: u64) -> String {
    const CROCKFORD: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let digits = |n: u64| (0..9).rev().map(move |i| CROCKFORD[(n >> (5 * i)) as usize % 32]);
    let tail: String = digits(now.as_millis()).chain(digits(random)).map(char::from).collect();
    format!("{prefix}{tail}")
}

impl JobId {
    pub fn generate(now: Timestamp, random: u64) -> Self {
        Self(sortable("job-", now, random))
    }
}

impl UploadId {
    pub fn generate(now: Timestamp, random: u64) -> Self {
        Self(sortable("", now, random))
    }
}

impl From<&WorkspaceName> for CliWorkspace {
    fn from(name: &WorkspaceName) -> Self {
        Self(name.0.clone())
    }
}

impl WorkspaceId {
    /// Starts with `_`, which no name can, so it never collides with an id taken from a name.
    pub fn generate(now: Timestamp, random: u64) -> Self {
        Self(sortable("_", now, random))
    }
}

impl From<&WorkspaceName> for WorkspaceId {
    fn from(first_name: &WorkspaceName) -> Self {
        Self(first_name.0.clone())
    }
}

impl RunnerId {
    pub fn generate(now: Timestamp, random: u64) -> Self {
        Self(sortable("runner-", now, random))
    }
}

impl From<&RunnerId> for MachineId {
    fn from(runner: &RunnerId) -> Self {
        Self(runner.0.clone())
    }
}

const PRIVATE_POOL_PREFIX: &str = "command-";

impl PoolName {
    /// A new pool for a one-shot command, which runs without a server.
    pub fn private(now: Timestamp, random: u64) -> Self {
        Self(sortable(PRIVATE_POOL_PREFIX, now, random))
    }

    pub fn is_private(&self) -> bool {
        self.0.starts_with(PRIVATE_POOL_PREFIX)
    }

    pub fn scope(&self) -> Scope {
        if self.is_private() { Scope::Command(self.clone()) } else { Scope::Server }
    }
}

/// Which control plane manages a pool and its jobs. Several control planes may share one store, and
/// each acts only within its own scope.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Server,
    Command(PoolName),
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Server => f.write_str("server"),
            Self::Command(pool) => pool.fmt(f),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobRef {
    pub team: TeamName,
    pub id: JobId,
}

/// Identifies a workspace by its current name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkspaceRef {
    pub team: TeamName,
    pub name: WorkspaceName,
}

/// Identifies a workspace by its id, which survives a rename.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
pub struct WorkspaceKey {
    pub team: TeamName,
    /// Records of format 1 store this as `name`.
    #[serde(alias = "name")]
    pub id: WorkspaceId,
}

/// A runner and its numbered place in a pool. Places are reused, so `id` tells their runners apart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunnerRef {
    pub pool: PoolName,
    pub place: u32,
    pub id: RunnerId,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_escape_a_key_or_path_are_refused() {
        for text in ["", "..", "-x", "a/b", "a#b", "a b", "é", &"a".repeat(101)] {
            assert!(text.parse::<WorkspaceName>().is_err(), "{text:?}");
        }
        assert!(serde_json::from_str::<WorkspaceName>(r#""../x""#).is_err());
    }

    #[test]
    fn secrets_of_the_longest_repository_name_can_be_read_back() {
        let repository = "r".repeat(100).parse().unwrap();
        for name in [SecretName::webhook(&repository), SecretName::forge(&repository)] {
            assert_eq!(name.as_str().parse(), Ok(name));
        }
    }

    #[test]
    fn job_ids_sort_by_time() {
        let early = JobId::generate(Timestamp::from_millis(31), u64::MAX);
        let late = JobId::generate(Timestamp::from_millis(32), 0);
        assert!(early < late);
    }

    #[test]
    fn derived_names_are_valid_whatever_the_path() {
        for slug in ["", "日本語", "a b/ü", &"long/".repeat(100)] {
            let name = WorkspaceName::derived(slug, "0123abcd");
            assert_eq!(name.as_str().parse(), Ok(name));
        }
    }
}
