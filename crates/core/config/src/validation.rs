//! The rules that span several parts of a config.

use std::collections::BTreeSet;
use std::time::Duration;
use tfleet_types::Address;

use tfleet_types::limits;

use crate::forge::is_web_url;
use crate::{Config, ConfigError, Oidc, Repository, Selector, route};

impl Config {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        self.validate_lists()?;
        for pool in &self.pools {
            pool.validate(&self.jobs).map_err(|error| error.in_pool(&pool.name))?;
        }
        for pool in &self.pools {
            pool.validate_fallback(self).map_err(|error| error.in_pool(&pool.name))?;
        }
        each(
            "hooks",
            &self.hooks,
            |_, it| format!("hook `{}`", it.name),
            |hook| hook.validate(self).and(self.validate_selector(&hook.selector())),
        )?;
        each(
            "approvals",
            &self.approvals,
            |_, it| format!("approval rule `{}`", it.name),
            |rule| rule.validate(self).and(self.validate_selector(&rule.selector())),
        )?;
        each(
            "policies",
            &self.policies,
            |_, it| format!("policy set `{}`", it.name),
            |set| set.validate(self).and(self.validate_selector(&set.selector())),
        )?;
        each(
            "drift",
            &self.drift,
            |number, _| format!("drift rule {number}"),
            |rule| {
                rule.settings()
                    .check()
                    .map_err(|problem| ConfigError::at("every", problem.message))?;
                self.validate_selector(&rule.selector())
            },
        )?;
        each(
            "notifications",
            &self.notifications,
            |_, it| format!("notification `{}`", it.name),
            |channel| channel.validate().and(self.validate_selector(&channel.selector())),
        )?;
        each(
            "repositories",
            &self.repositories,
            |_, it| format!("repository `{}`", it.name),
            |it| self.validate_repository(it),
        )?;
        each(
            "role_bindings",
            &self.role_bindings,
            |number, it| format!("role binding {number}, of `{}`", it.repository),
            |it| it.validate(self),
        )?;
        self.oidc.iter().try_for_each(Oidc::validate)?;

        let (key, rule) = if !self.public_url.as_deref().is_none_or(is_web_url) {
            ("public_url", "an http(s) URL")
        } else if !self.cloud.replaces.iter().all(|host| is_host(host)) {
            ("cloud.replaces", "a list of hosts, such as [\"app.terraform.io\"]")
        } else if self.storage.is_some() && self.public_url.is_none() {
            ("public_url", "set with `[storage]`, so that all servers give the same links")
        } else if !self.storage.iter().flat_map(|it| &it.s3.endpoint).all(|it| is_web_url(it)) {
            ("storage.s3.endpoint", "an http(s) URL")
        } else if !self.identity.issuer.as_deref().is_none_or(is_web_url) {
            ("identity.issuer", "an http(s) URL")
        } else if !(5..=12 * 3600).contains(&self.identity.token_life.as_secs()) {
            ("identity.token_life", "from 5s to 12h")
        } else if !(1..=50).contains(&self.jobs.policy_timeout.as_secs()) {
            ("jobs.policy_timeout", "from 1s to 50s")
        } else if self.jobs.policy_memory_mib < 256 {
            ("jobs.policy_memory_mib", "at least 256")
        } else if !self
            .forge_accounts
            .keys()
            .all(|host| self.repositories.iter().any(|it| it.is_on(host)))
        {
            (
                "forge_accounts",
                "keyed by the hosts of repositories, without a port, such as \"github.com\"",
            )
        } else if self.jobs.lease < Duration::from_secs(1) {
            ("jobs.lease", "at least 1s")
        } else if self.jobs.timeout.is_zero() {
            ("jobs.timeout", "more than zero")
        } else if self.jobs.queue_timeout.is_zero() {
            ("jobs.queue_timeout", "more than zero")
        } else {
            return Ok(());
        };
        Err(ConfigError::at(key, format!("`{key}` must be {rule}")))
    }

    fn validate_lists(&self) -> Result<(), ConfigError> {
        if self.pools.is_empty() {
            return Err(ConfigError::at(
                "pools",
                "`pools` is empty; leave it out to get the default pool",
            ));
        }
        limits::check_count("hooks", self.hooks.len(), limits::HOOKS)?;
        limits::check_count("drift rules", self.drift.len(), limits::DRIFT_RULES)?;
        limits::check_count("notifications", self.notifications.len(), limits::NOTIFICATIONS)?;
        limits::check_count("approval rules", self.approvals.len(), limits::APPROVAL_RULES)?;
        limits::check_count("policy sets", self.policies.len(), limits::POLICY_SETS)?;
        unique("approvals", "approval rule", self.approvals.iter().map(|it| it.name.as_str()))?;
        unique("policies", "policy set", self.policies.iter().map(|it| it.name.as_str()))?;
        unique("pools", "pool", self.pools.iter().map(|it| it.name.as_str()))?;
        unique("repositories", "repository", self.repositories.iter().map(|it| it.name.as_str()))?;
        unique("hooks", "hook", self.hooks.iter().map(|it| it.name.as_str()))?;
        unique(
            "notifications",
            "notification",
            self.notifications.iter().map(|it| it.name.as_str()),
        )
    }

    fn validate_repository(&self, repository: &Repository) -> Result<(), ConfigError> {
        route(&self.pools, &repository.team, &repository.tags)
            .map_err(|problem| ConfigError::at("tags", problem.to_string()))?;
        // A root's identity leaves out the port, so that its SSH and HTTPS addresses agree.
        let is_twin = |it: &&Repository| {
            it.team == repository.team
                && it.url.identity() == repository.url.identity()
                && it.url.web_origin() != repository.url.web_origin()
        };
        if let Some(twin) = self.repositories.iter().find(is_twin) {
            let message = format!(
                "its URL differs from that of `{}` only in its port or scheme, so their roots would share states",
                twin.name
            );
            return Err(
                ConfigError::at("url", message).hint("give each server a host name of its own")
            );
        }
        if repository.webhook_secret().is_reserved() {
            return Err(ConfigError::at(
                "webhook_secret",
                "`webhook_secret` names one of tfleet's own keys",
            ));
        }
        repository.validate_forge()
    }

    /// With a misspelt repository name, the rule would silently select nothing.
    fn validate_selector(&self, selector: &Selector<'_>) -> Result<(), ConfigError> {
        match selector.repositories.iter().find(|name| self.repository(name).is_none()) {
            Some(name) => {
                Err(ConfigError::at("repositories", format!("there is no repository `{name}`")))
            }
            None => Ok(()),
        }
    }
}

fn is_host(text: &str) -> bool {
    text.len() <= 255 && Address::parse(text).is_some_and(|it| it.authority() == text)
}

/// Validates each entry of `list`. `label` names an entry, given its number from 1.
fn each<T>(
    list: &'static str,
    entries: &[T],
    label: impl Fn(usize, &T) -> String,
    validate: impl Fn(&T) -> Result<(), ConfigError>,
) -> Result<(), ConfigError> {
    entries.iter().enumerate().try_for_each(|(index, entry)| {
        validate(entry).map_err(|error| error.in_entry(list, index, &label(index + 1, entry)))
    })
}

fn unique<'a>(
    list: &'static str,
    kind: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<(), ConfigError> {
    let mut seen = BTreeSet::new();
    let Some((index, name)) = names.enumerate().find(|(_, name)| !seen.insert(*name)) else {
        return Ok(());
    };
    let message = format!("there is more than one {kind} named `{name}`");
    Err(ConfigError::at_entry(list, index, message))
}
