//! The settings of a pool of runners.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_types::{
    Digest, PoolName, Problem, ProviderName, Runner, Tags, TeamName, Timestamp, format_duration,
};
use utoipa::ToSchema;

use crate::{
    Config, ConfigError, JobLimits, JobSettings, ShapePolicy, WarmPeriod, duration,
    optional_duration,
};

/// Limited because a background pass reads all of a pool's runners at once.
const MAX_POOL_SIZE: u32 = 2000;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pool {
    pub name: PoolName,
    pub provider: ProviderName,
    /// The provider's own settings, which only the provider can parse.
    pub compute: serde_json::Map<String, Value>,
    pub tags: Tags,
    /// The pool accepts untagged jobs although it has tags.
    pub default: bool,
    /// The pool accepts only the jobs that a role binding sends to it.
    pub reserved: bool,
    /// The teams that may use the pool; all when empty.
    pub teams: Vec<TeamName>,
    pub max: u32,
    /// The pools to try, in order, when this pool's provider has no capacity.
    pub fallback: Vec<PoolName>,
    /// How many idle runners to keep.
    pub warm: u32,
    /// The first period that matches the current time overrides `warm`.
    pub warm_schedule: Vec<WarmPeriod>,
    /// At this age a runner is replaced, once it is idle.
    #[serde(deserialize_with = "optional_duration")]
    pub max_age: Option<Duration>,
    /// Which machine shapes jobs may ask for. Without a policy, they may ask for none.
    pub shapes: Option<ShapePolicy>,
    /// Lets a runner take another job after its first.
    pub reuse: bool,
    /// How long a reusable runner in excess of `warm` waits for its next job.
    #[serde(deserialize_with = "duration")]
    pub idle_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub boot_timeout: Duration,
    /// How long a job waits, while the pool's runners keep failing to start, before it fails.
    #[serde(deserialize_with = "duration")]
    pub failure_timeout: Duration,
    /// Overrides `jobs.timeout`.
    #[serde(deserialize_with = "optional_duration")]
    pub job_timeout: Option<Duration>,
    /// Overrides the limits in `jobs.limits`.
    pub limits: JobLimits,
    /// The age at which a machine shuts itself down, even if the control plane is gone.
    #[serde(deserialize_with = "optional_duration")]
    pub max_life: Option<Duration>,
    /// More of the runner's environment variables to pass to the engine. A name may end in `*`.
    pub pass_env: Vec<String>,
    /// Variables to set for the engine. They are not treated as secret.
    pub env: BTreeMap<String, String>,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            name: PoolName::default(),
            provider: ProviderName::auto(),
            compute: serde_json::Map::new(),
            tags: Tags::new(),
            default: false,
            reserved: false,
            teams: Vec::new(),
            max: 4,
            fallback: Vec::new(),
            warm: 0,
            warm_schedule: Vec::new(),
            max_age: None,
            shapes: None,
            reuse: false,
            idle_timeout: Duration::from_secs(60),
            boot_timeout: Duration::from_secs(300),
            failure_timeout: Duration::from_secs(1800),
            job_timeout: None,
            limits: JobLimits::default(),
            max_life: None,
            pass_env: Vec::new(),
            env: BTreeMap::new(),
        }
    }
}

impl Pool {
    /// The pool of a one-shot command, whose runner sees the user's whole environment.
    pub fn private(name: PoolName) -> Self {
        Self {
            name,
            provider: ProviderName::process(),
            pass_env: vec!["*".into()],
            boot_timeout: Duration::from_secs(30),
            ..Self::default()
        }
    }

    pub fn is_open_to(&self, team: &TeamName) -> bool {
        self.teams.is_empty() || self.teams.contains(team)
    }

    /// Whether the pool's runners enrol themselves instead of being launched.
    pub fn is_external(&self) -> bool {
        self.provider == ProviderName::external()
    }

    /// Whether a runner key made for `team` and `tags` covers every job that this pool could get.
    pub fn fits_key(&self, team: &TeamName, tags: &Tags) -> bool {
        self.is_external() && self.teams == std::slice::from_ref(team) && self.tags == *tags
    }

    /// A hash of the settings that define a launched machine, including what its jobs can reach.
    pub fn launch_digest(&self) -> Digest {
        Digest::of(serde_json::json!([self.compute, self.pass_env]).to_string())
    }

    /// The first launch-related key that is set. An external pool may have none.
    fn launch_setting(&self) -> Option<&'static str> {
        let settings = [
            ("compute", !self.compute.is_empty()),
            ("fallback", !self.fallback.is_empty()),
            ("warm", self.warm > 0),
            ("warm_schedule", !self.warm_schedule.is_empty()),
            ("max_life", self.max_life.is_some()),
            ("shapes", self.shapes.is_some()),
            ("reuse", self.reuse),
        ];
        settings.into_iter().find(|(_, is_set)| *is_set).map(|(name, _)| name)
    }

    /// How many idle runners to keep.
    pub fn warm_at(&self, now: Timestamp) -> u32 {
        let period = self.warm_schedule.iter().find(|period| period.holds_at(now));
        period.map_or(self.warm, |period| period.warm)
    }

    pub fn is_too_old(&self, runner: &Runner, now: Timestamp) -> bool {
        self.max_age.is_some_and(|age| now.since(runner.created_at) >= age)
    }

    pub fn environment(&self) -> Environment {
        Environment { pass: self.pass_env.clone(), set: self.env.clone() }
    }

    /// The longest that a job in this pool may run.
    pub fn timeout(&self, jobs: &JobSettings) -> Duration {
        self.job_timeout.unwrap_or(jobs.timeout)
    }

    /// The lifetime that a booted machine must have left to claim a job, run it and report.
    pub fn life_for_a_job(&self, jobs: &JobSettings) -> Duration {
        self.timeout(jobs).saturating_add(jobs.lease).saturating_add(jobs.patience())
    }

    /// Parses `compute` into the provider's own settings type.
    pub fn compute_settings<T: serde::de::DeserializeOwned>(&self) -> Result<T, ConfigError> {
        serde_json::from_value(self.compute.clone().into())
            .map_err(|error| ConfigError::at("compute", format!("in `compute`: {error}")))
    }

    pub(crate) fn validate_fallback(&self, config: &Config) -> Result<(), ConfigError> {
        let mut seen = BTreeSet::from([&self.name]);
        for name in &self.fallback {
            let fault = match config.pool(name) {
                None => "which is not listed",
                Some(_) if !seen.insert(name) => "which it would have tried already",
                Some(other) if other.reserved && !self.reserved => "which is reserved",
                Some(other) if other.timeout(&config.jobs) < self.timeout(&config.jobs) => {
                    "whose job timeout is shorter"
                }
                Some(_) => continue,
            };
            return Err(ConfigError::at(
                "fallback",
                format!("it cannot fall back to `{name}`, {fault}"),
            ));
        }
        Ok(())
    }

    pub(crate) fn validate(&self, jobs: &JobSettings) -> Result<(), ConfigError> {
        let least_life = self.boot_timeout.saturating_add(self.life_for_a_job(jobs));
        let unusable = |name: &String| name.is_empty() || name.contains(['=', '\0']);
        let (key, fault) = if self.name.is_private() {
            ("name", "names that start with `command-` are reserved".to_owned())
        } else if self.is_external() && self.teams.len() != 1 {
            (
                "teams",
                "an external pool's `teams` must name one team: the team that owns the machines"
                    .to_owned(),
            )
        } else if let Some(key) = self.launch_setting().filter(|_| self.is_external()) {
            (key, format!("an external pool launches nothing, and takes no `{key}`"))
        } else if !(1..=MAX_POOL_SIZE).contains(&self.max) {
            ("max", format!("`max` must be from 1 to {MAX_POOL_SIZE}"))
        } else if self.warm_schedule.iter().map(|period| period.warm).fold(self.warm, u32::max)
            > self.max
        {
            ("warm", "`warm` is more than `max`".to_owned())
        } else if self.max_age.is_some_and(|age| age <= self.boot_timeout) {
            ("max_age", "`max_age` must be more than `boot_timeout`".to_owned())
        } else if self.boot_timeout < Duration::from_secs(1) {
            ("boot_timeout", "`boot_timeout` must be at least 1s".to_owned())
        } else if self.reserved && self.default {
            ("default", "it cannot be both `reserved` and `default`".to_owned())
        } else if self.job_timeout.is_some_and(|timeout| timeout.is_zero()) {
            ("job_timeout", "`job_timeout` must be more than zero".to_owned())
        } else if self.max_life.is_some_and(|life| life < least_life) {
            (
                "max_life",
                format!(
                    "`max_life` must be at least {}, to boot, run a job to its timeout and report",
                    format_duration(least_life)
                ),
            )
        } else if let Some(name) = self.env.keys().find(|name| unusable(name)) {
            ("env", format!("{name:?} cannot name an environment variable"))
        } else {
            return Ok(());
        };
        Err(ConfigError::at(key, fault))
    }
}

/// What the jobs in a sandbox or a microVM can connect to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Network {
    Off,
    /// Whatever the host can reach, except its loopback, link-local addresses and metadata
    /// services.
    #[default]
    Outbound,
    Host,
}

impl TryFrom<Value> for Network {
    type Error = Problem;

    fn try_from(value: Value) -> Result<Self, Problem> {
        match value {
            Value::Bool(true) => Ok(Self::Outbound),
            Value::Bool(false) => Ok(Self::Off),
            word if word == "host" => Ok(Self::Host),
            other => Err(Problem::invalid(format!(
                "`network` must be true, false or \"host\", not {other}"
            ))),
        }
    }
}

/// The engine's environment: the runner's variables to pass on, and more variables to set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Environment {
    pub pass: Vec<String>,
    pub set: BTreeMap<String, String>,
}

/// The variables that any program needs to find its tools and the network. None is a credential.
const ALWAYS_PASSED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_*",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "TF_CLI_CONFIG_FILE",
    "CHECKPOINT_DISABLE",
    "AWS_EC2_METADATA_DISABLED",
];

impl Environment {
    pub fn passes(&self, name: &str) -> bool {
        let matches = |pattern: &str| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        };
        !name.starts_with("TFLEET_")
            && ALWAYS_PASSED
                .iter()
                .copied()
                .chain(self.pass.iter().map(String::as_str))
                .any(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_variables_pass_and_never_our_own() {
        let pool = Pool { pass_env: vec!["AWS_*".into()], ..Pool::default() }.environment();
        assert!(pool.passes("PATH") && pool.passes("AWS_PROFILE"));
        assert!(!pool.passes("GITHUB_TOKEN"));

        let private = Pool::private(PoolName::default()).environment();
        assert!(private.passes("GITHUB_TOKEN") && !private.passes("TFLEET_TOKEN"));
    }
}
