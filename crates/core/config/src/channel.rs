//! Notification channels, for drift, failures and plans that await approval.

use serde::{Deserialize, Serialize};
use tfleet_types::{ChannelName, PathPattern, RepositoryName, SecretName, TeamName, WorkspaceGlob};

use crate::forge::is_web_url;
use crate::{ConfigError, Selector, Target};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    Drift,
    Failure,
    Approval,
    BreakGlass,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChannelFormat {
    #[default]
    Webhook,
    Slack,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    pub name: ChannelName,
    #[serde(default)]
    pub format: ChannelFormat,
    /// The webhook's URL. A Slack URL is kept in a secret instead.
    pub url: Option<String>,
    /// This list and those below filter the notifications. An empty list allows all.
    #[serde(default)]
    pub on: Vec<NoticeKind>,
    #[serde(default)]
    pub teams: Vec<TeamName>,
    #[serde(default)]
    pub workspaces: Vec<WorkspaceGlob>,
    #[serde(default)]
    pub repositories: Vec<RepositoryName>,
    #[serde(default)]
    pub paths: Vec<PathPattern>,
}

impl Channel {
    /// The secret that holds a webhook's signing key, or the Slack URL.
    pub fn secret(&self) -> SecretName {
        SecretName::notification(&self.name)
    }

    pub(crate) fn selector(&self) -> Selector<'_> {
        let Self { teams, workspaces, repositories, paths, .. } = self;
        Selector { teams, workspaces, repositories, paths, tags: None }
    }

    pub fn wants(&self, kind: NoticeKind, target: &Target<'_>) -> bool {
        (self.on.is_empty() || self.on.contains(&kind)) && self.selector().selects(target)
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        let fault = match (self.format, self.url.as_deref()) {
            (ChannelFormat::Webhook, url) if !url.is_some_and(is_web_url) => {
                "`url` must be an http(s) URL".to_owned()
            }
            (ChannelFormat::Slack, Some(_)) => {
                format!("Slack's URL is a credential: keep it in the secret `{}`", self.secret())
            }
            _ => return Ok(()),
        };
        Err(ConfigError::at("url", fault))
    }
}
