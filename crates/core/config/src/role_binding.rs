//! Role bindings, which give cloud roles and a pool to a repository's roots.

use std::collections::BTreeMap;

use serde::Deserialize;
use tfleet_types::{
    Access, Binding, Grant, Operation, PathPattern, PoolName, ProfileName, Region, RepositoryName,
    RoleArn, checked_text, require,
};

use crate::{Config, ConfigError, route_bound};

/// The roles and the pool of some of a repository's roots.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoleBinding {
    pub repository: RepositoryName,
    pub paths: Vec<PathPattern>,
    /// Overrides the pool that the repository's tags choose.
    pub pool: Option<PoolName>,
    pub plan_role: Option<RoleArn>,
    pub apply_role: Option<RoleArn>,
    pub region: Option<Region>,
    /// More roles, for providers and backends that name a profile.
    #[serde(default)]
    pub profiles: BTreeMap<ProfileName, Profile>,
    pub external_id: Option<ExternalId>,
    /// This and `session_tags` each need their own permission in the role's trust policy.
    #[serde(default)]
    pub source_identity: bool,
    #[serde(default)]
    pub session_tags: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub plan_role: Option<RoleArn>,
    pub apply_role: Option<RoleArn>,
    /// Defaults to the binding's region.
    pub region: Option<Region>,
}

checked_text!(ExternalId, "external id", |text| require(
    (2..=1224).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@:/-".contains(c)),
    "use 2 to 1224 letters, digits or any of `_+=,.@:/-`"
));

impl RoleBinding {
    pub(crate) fn covers(&self, root: &Binding) -> bool {
        self.repository == root.repository && self.paths.iter().any(|it| it.matches(&root.dir))
    }

    pub fn has_roles(&self) -> bool {
        [Operation::Plan, Operation::Apply].into_iter().any(|job| !self.access(job).is_empty())
    }

    /// The roles for `operation`. A change never falls back to the plan role, nor a plan to the
    /// apply role.
    pub fn access(&self, operation: Operation) -> Access {
        let grant = |plan: &Option<RoleArn>, apply: &Option<RoleArn>, region: &Option<Region>| {
            let role = if operation.is_change() { apply } else { plan }.clone()?;
            Some(Grant { role, region: region.clone().or_else(|| self.region.clone()) })
        };
        let profiles = self.profiles.iter().filter_map(|(name, profile)| {
            Some((name.clone(), grant(&profile.plan_role, &profile.apply_role, &profile.region)?))
        });
        Access {
            default: grant(&self.plan_role, &self.apply_role, &None),
            profiles: profiles.collect(),
            by_web_identity: false,
        }
    }

    pub(crate) fn validate(&self, config: &Config) -> Result<(), ConfigError> {
        let repository = config.repository(&self.repository);
        let repository = repository
            .ok_or_else(|| ConfigError::new("it names a repository that is not listed"))?;
        if self.paths.is_empty() {
            return Err(ConfigError::at(
                "paths",
                "`paths` is empty; write [\"**\"] for the whole repository",
            ));
        }
        let pool = route_bound(config, repository, Some(self))
            .map_err(|problem| ConfigError::at("pool", problem.to_string()))?;
        let fallbacks = pool.fallback.iter().filter_map(|name| config.pool(name));
        if let Some(pool) = fallbacks.chain([pool]).find(|pool| pool.reuse && self.has_roles()) {
            return Err(ConfigError::at(
                "pool",
                format!(
                    "pool `{}` has `reuse`, so one job could take the credentials of the next",
                    pool.name
                ),
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(pattern: &str, dir: &str) -> bool {
        let text = format!("repository = 'infra'\npaths = ['{pattern}']");
        let root = Binding { repository: "infra".parse().unwrap(), dir: dir.parse().unwrap() };
        toml::from_str::<RoleBinding>(&text).unwrap().covers(&root)
    }

    #[test]
    fn pattern_covers_its_own_directories_and_no_look_alike() {
        for (pattern, dir, expected) in [
            ("prod/**", "prod", true),
            ("prod/**", "prod/eu/net", true),
            ("prod/**", "production", false),
            ("prod/**", "test/prod", false),
            ("prod/*", "prod/eu", true),
            ("prod/*", "prod/eu/net", false),
            ("./prod/", "prod", true),
            ("prod", "Prod", false),
            ("{eu,us}/net", "us/net", true),
            (".", "", true),
            (".", "prod", false),
            ("**", "", true),
        ] {
            assert_eq!(covers(pattern, dir), expected, "{pattern} on {dir}");
        }
    }
}
