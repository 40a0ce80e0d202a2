//! The repositories that the server knows, and which of their refs may be applied.

use globset::Glob;
use serde::Deserialize;
use tfleet_types::{GitRef, GitUrl, RepositoryName, SecretName, Tags, TeamName};

use crate::{ForgeSettings, PullRules};

/// A repository whose webhooks the server accepts.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repository {
    pub name: RepositoryName,
    pub url: GitUrl,
    #[serde(default)]
    pub team: TeamName,
    /// The tags of its jobs, which choose their pool.
    #[serde(default)]
    pub tags: Tags,
    /// The refs whose commits may be applied. Any ref may be planned.
    #[serde(default)]
    pub apply_refs: Vec<RefPattern>,
    webhook_secret: Option<SecretName>,
    pub(crate) forge: Option<ForgeSettings>,
    #[serde(default)]
    pub pulls: PullRules,
}

impl Repository {
    pub fn webhook_secret(&self) -> SecretName {
        self.webhook_secret.clone().unwrap_or_else(|| SecretName::webhook(&self.name))
    }

    pub fn may_apply(&self, reference: &GitRef) -> bool {
        self.apply_refs.iter().any(|pattern| pattern.matches(reference))
    }
}

/// A glob over branch names, or over full refs when it starts with `refs/`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct RefPattern(Glob);

impl TryFrom<String> for RefPattern {
    type Error = globset::Error;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        Glob::new(&full_ref(&pattern)).map(Self)
    }
}

impl RefPattern {
    /// The one ref that the pattern matches, unless it has a wildcard.
    pub fn single_ref(&self) -> Option<GitRef> {
        Some(self.0.glob()).filter(|it| !it.contains(['*', '?', '[', '{']))?.parse().ok()
    }

    fn matches(&self, reference: &GitRef) -> bool {
        tfleet_types::matcher_of(&self.0).is_match(full_ref(reference.as_str()))
    }
}

/// Expands a short name to a branch ref, so that a tag can never pass for a branch.
pub fn full_ref(name: &str) -> String {
    if name.starts_with("refs/") { name.to_owned() } else { format!("refs/heads/{name}") }
}
