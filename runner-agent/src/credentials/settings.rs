//! Reads HCP Terraform's variables for dynamic credentials, such as `TFC_AWS_PLAN_ROLE_ARN`.

use std::collections::BTreeMap;

use tfleet_types::{Problem, Result};

use super::Environment;

/// The job's variables that start with `TFC_`, without that start.
pub(super) struct Variables(BTreeMap<String, String>);

/// The settings of one provider configuration.
pub(super) struct Settings<'a> {
    variables: &'a Variables,
    /// As in `AWS`.
    cloud: &'static str,
    /// `None` for the default configuration. For an alias, each variable ends in `_TAG`.
    pub(super) tag: Option<&'a str>,
    is_permitted: bool,
    will_apply: bool,
}

impl Variables {
    pub(super) fn of(environment: &Environment) -> Self {
        let all = environment.iter().filter_map(|(name, value)| {
            Some((name.to_str()?.strip_prefix("TFC_")?, value.to_str()?.trim()))
        });
        Self(
            all.filter(|(_, value)| !value.is_empty())
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    /// The variable `name` and those with a tag after it, each with its tag and its value.
    pub(super) fn tagged(&self, name: &str) -> Vec<(Option<&str>, &str)> {
        let tag_of = |own| match str::strip_prefix(own, name)? {
            "" => Some(None),
            rest => rest.strip_prefix('_').map(Some),
        };
        self.0.iter().filter_map(|(own, value)| Some((tag_of(own)?, value.as_str()))).collect()
    }

    /// The tags for which the switch `name` is on.
    pub(super) fn switched_on(&self, name: &str) -> Result<Vec<Option<&str>>> {
        let mut tags = Vec::new();
        for (tag, value) in self.tagged(name) {
            match value.to_ascii_lowercase().as_str() {
                "true" | "1" => tags.push(tag),
                "false" | "0" => {}
                _ => {
                    return Err(Problem::invalid(format!(
                        "TFC_{name}{} must be true or false",
                        suffix(tag)
                    )));
                }
            }
        }
        Ok(tags)
    }

    pub(super) fn configurations(
        &self,
        cloud: &'static str,
        is_permitted: bool,
        will_apply: bool,
    ) -> Result<Vec<Settings<'_>>> {
        let tags = self.switched_on(&format!("{cloud}_PROVIDER_AUTH"))?.into_iter();
        Ok(tags
            .map(|tag| Settings { variables: self, cloud, tag, is_permitted, will_apply })
            .collect())
    }
}

pub(super) fn suffix(tag: Option<&str>) -> String {
    tag.map(|tag| format!("_{tag}")).unwrap_or_default()
}

impl<'a> Settings<'a> {
    fn own(&self, name: &str) -> Option<&'a str> {
        self.variables
            .0
            .get(&format!("{}_{name}{}", self.cloud, suffix(self.tag)))
            .map(String::as_str)
    }

    fn default(&self, name: &str) -> Option<&'a str> {
        self.variables.0.get(&format!("DEFAULT_{}_{name}", self.cloud)).map(String::as_str)
    }

    pub(super) fn get(&self, name: &str) -> Option<&'a str> {
        self.own(name).or(self.default(name))
    }

    fn missing(&self, name: &str) -> Problem {
        let (cloud, tag) = (self.cloud, suffix(self.tag));
        Problem::invalid(format!(
            "TFC_{cloud}_PROVIDER_AUTH{tag} is on, and TFC_{cloud}_{name}{tag} is not set"
        ))
        .hint("see docs/guides/workload-identity.md")
    }

    pub(super) fn require(&self, name: &str) -> Result<&'a str> {
        self.get(name).ok_or_else(|| self.missing(name))
    }

    /// `PLAN_name` or `APPLY_name`, or else `RUN_name`. A job that will apply needs both from its start.
    pub(super) fn of_phase(&self, name: &str) -> Result<&'a str> {
        let value = |phase| {
            let (own, run) = (format!("{phase}_{name}"), format!("RUN_{name}"));
            self.own(&own)
                .or(self.own(&run))
                .or(self.default(&own))
                .or(self.default(&run))
                .ok_or_else(|| self.missing(&own))
        };
        if self.will_apply {
            value("APPLY")?;
        }
        value(if self.is_permitted { "APPLY" } else { "PLAN" })
    }

    pub(super) fn audience(&self, usual: &'a str) -> &'a str {
        self.get("WORKLOAD_IDENTITY_AUDIENCE").unwrap_or(usual)
    }

    /// The name of one of this configuration's files.
    pub(super) fn file(&self, extension: &str) -> String {
        let tag = suffix(self.tag).replace(|c: char| !c.is_alphanumeric(), "_");
        format!("{}{tag}{extension}", self.cloud.to_ascii_lowercase())
    }
}
