//! Single sign-on.

use std::time::Duration;

use serde::Deserialize;
use tfleet_types::{Grants, Role, TeamName, limits};

use crate::forge::is_web_url;
use crate::{ConfigError, duration};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub groups: Vec<GroupGrant>,
    /// The scopes to request in addition to `openid`.
    #[serde(default = "usual_scopes")]
    pub scopes: Vec<String>,
    #[serde(default = "email")]
    pub user_claim: String,
    #[serde(default = "groups")]
    pub groups_claim: String,
    /// The lifetime of tokens that users create for themselves. Such a token can outlast its user's
    /// group membership by this long.
    #[serde(default = "a_week", deserialize_with = "duration")]
    pub token_life: Duration,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupGrant {
    pub group: String,
    #[serde(default)]
    pub team: TeamName,
    pub role: Role,
}

fn usual_scopes() -> Vec<String> {
    vec!["profile".into(), email()]
}

fn email() -> String {
    "email".into()
}

fn groups() -> String {
    "groups".into()
}

fn a_week() -> Duration {
    Duration::from_secs(7 * 24 * 3600)
}

impl Oidc {
    /// The highest role that any of `groups` gives in each team.
    pub fn grants(&self, groups: &[&str]) -> Grants {
        let mut grants = Grants::new();
        for grant in self.groups.iter().filter(|grant| groups.contains(&grant.group.as_str())) {
            let role = grants.entry(grant.team.clone()).or_insert(grant.role);
            *role = grant.role.max(*role);
        }
        grants
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if !is_web_url(&self.issuer) {
            return Err(ConfigError::at("oidc.issuer", "`oidc.issuer` must be an http(s) URL"));
        }
        if !(1..=limits::OIDC_GROUPS).contains(&self.groups.len()) {
            return Err(ConfigError::at(
                "oidc.groups",
                format!("`oidc.groups` must have from 1 to {} entries", limits::OIDC_GROUPS),
            ));
        }
        if self.token_life.is_zero() || self.token_life > limits::TOKEN_LIFE {
            return Err(ConfigError::at(
                "oidc.token_life",
                "`oidc.token_life` must be more than zero, and at most 366 days",
            ));
        }
        Ok(())
    }
}
