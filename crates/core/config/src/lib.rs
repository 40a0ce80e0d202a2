//! The model of `tfleet.toml`. `docs/reference/configuration.md` describes each key for users.

mod approvals;
mod channel;
mod drift;
mod error;
mod forge;
mod hook;
mod job_limits;
mod oidc;
mod policies;
mod pool;
mod repository;
mod role_binding;
mod routing;
mod schedule;
mod selector;
mod shapes;
mod storage;
mod validation;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;
use tfleet_types::GroupName;
use tfleet_types::UserName;

pub use approvals::{ApprovalRule, ChangeKind};
pub use channel::{Channel, ChannelFormat, NoticeKind};
pub use drift::{DriftRule, DriftSettings};
pub use error::ConfigError;
pub use forge::{
    ApplyTime, ForgeAddress, ForgeKind, ForgeSettings, OnPush, Permission, PullRules, Requirement,
};
pub use hook::{Hook, HookCall, HookPoint};
pub use job_limits::JobLimits;
pub use oidc::{GroupGrant, Oidc};
pub use policies::ConfiguredPolicies;
pub use pool::{Environment, Network, Pool};
pub use repository::{RefPattern, Repository, full_ref};
pub use role_binding::{ExternalId, Profile, RoleBinding};
pub use routing::{fallbacks_of, route, route_bound};
pub use schedule::WarmPeriod;
pub use selector::{Selector, Target};
use serde::{Deserialize, Deserializer, Serialize};
pub use shapes::{NameRule, NumberRule, ShapeGlob, ShapePolicy};
pub use storage::{Bucket, SharedStorage};
use tfleet_types::{Binding, PoolName, RepositoryName, RootId, TeamName};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where people reach the server, for links in comments.
    pub public_url: Option<String>,
    pub pools: Vec<Pool>,
    pub repositories: Vec<Repository>,
    /// A root uses the first binding that covers it.
    pub role_bindings: Vec<RoleBinding>,
    pub approvals: Vec<ApprovalRule>,
    pub policies: Vec<ConfiguredPolicies>,
    pub groups: BTreeMap<GroupName, Vec<UserName>>,
    /// For each git host, the member that each login is tied to.
    pub forge_accounts: BTreeMap<String, BTreeMap<String, UserName>>,
    pub identity: IdentitySettings,
    /// Without it, the data is in the server's home.
    pub storage: Option<SharedStorage>,
    pub hooks: Vec<Hook>,
    pub drift: Vec<DriftRule>,
    pub notifications: Vec<Channel>,
    pub jobs: JobSettings,
    pub engines: EngineMirrors,
    pub oidc: Option<Oidc>,
    pub audit: AuditSettings,
    pub cloud: CloudSettings,
    pub tls: Option<TlsFiles>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            public_url: None,
            pools: vec![Pool::default()],
            repositories: Vec::new(),
            role_bindings: Vec::new(),
            approvals: Vec::new(),
            policies: Vec::new(),
            groups: BTreeMap::new(),
            forge_accounts: BTreeMap::new(),
            identity: IdentitySettings::default(),
            storage: None,
            hooks: Vec::new(),
            drift: Vec::new(),
            notifications: Vec::new(),
            jobs: JobSettings::default(),
            engines: EngineMirrors::default(),
            oidc: None,
            audit: AuditSettings::default(),
            cloud: CloudSettings::default(),
            tls: None,
        }
    }
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let config: Self = toml::from_str(text)
            .map_err(|error| ConfigError::of_parser(error.message(), error.span()))?;
        config.validate().map_err(|error| error.locate(text))?;
        Ok(config)
    }

    /// Parses the same settings from JSON, which Terraform can write.
    pub fn parse_json(json: &[u8]) -> Result<Self, ConfigError> {
        let config: Self = serde_json::from_slice(json)
            .map_err(|error| ConfigError::of_parser(&error.to_string(), None))?;
        config.validate()?;
        Ok(config)
    }

    pub fn pool(&self, name: &PoolName) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == *name)
    }

    pub fn repository(&self, name: &RepositoryName) -> Option<&Repository> {
        self.repositories.iter().find(|repository| repository.name == *name)
    }

    /// The repository of `team` that `root` is in.
    pub fn repository_of(&self, team: &TeamName, root: &RootId) -> Option<&Repository> {
        self.repositories.iter().find(|it| it.team == *team && it.url.identity() == root.repository)
    }

    pub fn role_binding(&self, root: &Binding) -> Option<&RoleBinding> {
        self.role_bindings.iter().find(|binding| binding.covers(root))
    }

    /// The longest that a job can hold its lease.
    pub fn longest_lease(&self) -> Duration {
        let timeouts = self.pools.iter().map(|pool| pool.timeout(&self.jobs));
        timeouts.max().unwrap_or(self.jobs.timeout).saturating_add(self.jobs.patience())
    }

    pub fn has_roles(&self) -> bool {
        self.role_bindings.iter().any(RoleBinding::has_roles)
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobSettings {
    /// The longest a job may run. A request may ask for less.
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    /// The longest a job may wait to start.
    #[serde(deserialize_with = "duration")]
    pub queue_timeout: Duration,
    /// How many unfinished jobs one workspace may have.
    pub queue_depth: NonZeroU32,
    /// How long an interrupted engine has to finish before it is killed.
    #[serde(deserialize_with = "duration")]
    pub cancel_grace: Duration,
    /// How long an agent may be silent before its job is queued again.
    #[serde(deserialize_with = "duration")]
    pub lease: Duration,
    /// How long finished jobs, their logs and their plans are kept. State is kept for good.
    #[serde(deserialize_with = "duration")]
    pub retention: Duration,
    /// When false, the cache and other speed-ups are off, and the engine runs as it would by hand.
    pub speed_ups: bool,
    pub limits: JobLimits,
    /// How long the policies may take for one plan.
    #[serde(deserialize_with = "duration")]
    pub policy_timeout: Duration,
    pub policy_memory_mib: u32,
}

impl Default for JobSettings {
    fn default() -> Self {
        const HOUR: u64 = 3600;
        Self {
            timeout: Duration::from_secs(6 * HOUR),
            queue_timeout: Duration::from_secs(24 * HOUR),
            queue_depth: const { NonZeroU32::new(5000).unwrap() },
            cancel_grace: Duration::from_secs(180),
            lease: Duration::from_secs(30),
            retention: Duration::from_secs(30 * 24 * HOUR),
            speed_ups: true,
            limits: JobLimits::default(),
            policy_timeout: Duration::from_secs(45),
            policy_memory_mib: 768,
        }
    }
}

impl JobSettings {
    /// Six heartbeats per lease, so that a few dropped requests do not cost a runner its job.
    pub fn heartbeat(&self) -> Duration {
        (self.lease / 6).min(Duration::from_secs(10))
    }

    /// How long the server waits for an agent's report after asking the agent to stop.
    pub fn patience(&self) -> Duration {
        self.cancel_grace.saturating_add(self.lease.saturating_mul(4))
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditSettings {
    #[serde(deserialize_with = "duration")]
    pub retention: Duration,
}

impl Default for AuditSettings {
    /// Over a year, so that a yearly audit still finds all of its entries.
    fn default() -> Self {
        Self { retention: Duration::from_secs(400 * 24 * 3600) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CloudSettings {
    /// The hosts that this fleet stands in for in `cloud` blocks and module sources.
    pub replaces: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IdentitySettings {
    /// Where clouds find the discovery document. Defaults to the server's own URL.
    pub issuer: Option<String>,
    /// The life of a token that the agent renews.
    #[serde(deserialize_with = "duration")]
    pub token_life: Duration,
}

impl Default for IdentitySettings {
    fn default() -> Self {
        Self { issuer: None, token_life: Duration::from_secs(3600) }
    }
}

/// The PEM files with which a server on one machine serves HTTPS.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// Mirrors from which runners download engines, instead of the official sites.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EngineMirrors {
    pub terraform_mirror: Option<String>,
    pub tofu_mirror: Option<String>,
    /// ASCII-armored RSA public keys that sign the releases, instead of the official key.
    pub terraform_signing_key: Option<String>,
    pub tofu_signing_key: Option<String>,
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    tfleet_types::parse_duration(&String::deserialize(deserializer)?)
        .map_err(serde::de::Error::custom)
}

fn optional_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.as_deref().map(tfleet_types::parse_duration).transpose().map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_file_gives_one_default_pool_with_no_warm_runners() {
        let config = Config::parse("").unwrap();
        assert_eq!(config, Config::default());
        assert_eq!((config.pools.len(), config.pools[0].warm), (1, 0));
    }

    #[test]
    fn file_saved_on_windows_reads_the_same() {
        let clean = "[[pools]]\nname = \"a\"\nmax = 2\n";
        let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        assert_eq!(Config::parse(&saved).unwrap(), Config::parse(clean).unwrap());
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("[[pools]]\nmaxx = 2", "unknown field `maxx`"),
            ("[[pools]]\n[[pools]]", "more than one pool named `default`"),
            ("hooks = [{ name = 'a', when = 'after_plan', run = ' ' }]", "a shell command"),
            ("hooks = [{ name = 'a', when = 'after_plan', run = 'b', pools = ['c'] }]", "no pool"),
            ("pools = [{ fallback = ['a'] }]", "not listed"),
            ("pools = [{ fallback = ['default'] }]", "tried already"),
            ("pools = [{ fallback = ['a'] }, { name = 'a', reserved = true }]", "is reserved"),
            ("pools = [{ fallback = ['a'] }, { name = 'a', job_timeout = '1m' }]", "is shorter"),
            ("[[pools]]\nmax = 1\nwarm = 2", "`warm` is more than `max`"),
            ("pools = [{ provider = 'external' }]", "one team"),
            (
                "pools = [{ provider = 'external', teams = ['a'], reuse = true }]",
                "takes no `reuse`",
            ),
            ("pools = [{ shapes = { blocked = ['gpu'] } }]", "unknown variant `gpu`"),
            ("[[pools]]\nmax = 0", "`max` must be from 1"),
            ("[[pools]]\nname = \"command-x\"", "reserved"),
            ("[[pools]]\nmax_life = \"6h\"", "`max_life` must be at least 6h 10m 30s"),
            ("[[pools]]\njob_timeout = \"0s\"", "`job_timeout` must be more than zero"),
            ("[[pools]]\nreserved = true\ndefault = true", "both `reserved` and `default`"),
            ("drift = [{ every = '0s' }]", "from 1s to"),
            ("notifications = [{ name = 'a' }]", "`url` must be"),
            ("notifications = [{ name = 'a', format = 'slack', url = 'https://a' }]", "`notify-a`"),
            ("[jobs]\ntimeout = \"soon\"", "not a duration"),
            ("[[repositories]]\nname = \"r\"\nurl = \"/r\"\ntags = { a = \"b\" }", "a=b"),
            ("[[repositories]]\nname = \"r\"\nurl = \"/r\"\napply_refs = [\"[\"]", "glob"),
        ] {
            let error = Config::parse(text).unwrap_err();
            assert!(error.message.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn json_gives_the_same_config_as_toml() {
        let toml = "[[pools]]\nmax_life = '8h'\ncompute = { spot = 'never' }";
        let json = r#"{"pools": [{"max_life": "480m", "job_timeout": null, "compute": {"spot": "never"}}]}"#;
        assert_eq!(Config::parse_json(json.as_bytes()).unwrap(), Config::parse(toml).unwrap());
        assert!(Config::parse_json(br#"{"pools": [{"max": 0}]}"#).is_err());
    }

    #[test]
    fn each_mistake_in_a_role_binding_is_named() {
        let base =
            "pools = [{}, { name = 'shared', reuse = true }, { name = 'ops', teams = ['ops'] }]
            repositories = [{ name = 'infra', url = '/infra' }]";
        let role = "'arn:aws:iam::111122223333:role/plan'";
        for (binding, cause) in [
            ("repository = 'infra', paths = []".into(), "`paths` is empty"),
            ("repository = 'infra', paths = ['../a']".into(), "without `..`"),
            ("repository = 'infra', paths = ['[']".into(), "glob"),
            ("repository = 'other', paths = ['**']".into(), "role binding 1, of `other`"),
            ("repository = 'infra', paths = ['**'], pool = 'gone'".into(), "no pool `gone`"),
            ("repository = 'infra', paths = ['**'], pool = 'ops'".into(), "team `default`"),
            ("repository = 'infra', paths = ['**'], plan_role = 'plan'".into(), "role ARN"),
            ("repository = 'infra', paths = ['**'], profiles.'a b' = {}".into(), "profile name"),
            (
                format!(
                    "repository = 'infra', paths = ['**'], pool = 'shared', plan_role = {role}"
                ),
                "`reuse`",
            ),
        ] {
            let error =
                Config::parse(&format!("{base}\nrole_bindings = [{{ {binding} }}]")).unwrap_err();
            assert!(error.message.contains(cause), "{binding}: {error}");
        }
    }
}
