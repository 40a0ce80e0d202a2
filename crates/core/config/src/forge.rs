//! A repository's forge (GitHub, GitLab or Gitea), and the rules for its pull requests.

use serde::{Deserialize, Serialize};
use tfleet_types::{GitUrl, SecretName};

use crate::{ConfigError, Repository};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    GitLab,
    Gitea,
}

impl ForgeKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::GitHub => "github",
            Self::GitLab => "gitlab",
            Self::Gitea => "gitea",
        }
    }

    /// The character that turns a pull request's number into a link, as in `#12`.
    pub fn pull_sign(self) -> char {
        if self == Self::GitLab { '!' } else { '#' }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgeSettings {
    kind: ForgeKind,
    api_url: Option<String>,
    project: Option<String>,
    secret: Option<SecretName>,
    app_id: Option<u64>,
}

/// Where a repository is on its forge, with the defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct ForgeAddress {
    pub kind: ForgeKind,
    /// Has no trailing slash.
    pub api_url: String,
    /// `owner/name`. GitLab's may have more parts.
    pub project: String,
    /// Holds the token, or the private key of the GitHub App `app_id`.
    pub secret: SecretName,
    pub app_id: Option<u64>,
}

/// What a forge lets someone do in a repository.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    /// Anything less than write. On a public repository, everyone has this permission.
    #[serde(skip)]
    Read,
    Write,
    Admin,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyTime {
    BeforeMerge,
    AfterMerge,
    Never,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    Approved,
    Mergeable,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnPush {
    Ignore,
    Plan,
    Apply,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PullRules {
    pub apply: ApplyTime,
    pub require: Vec<Requirement>,
    /// The lowest permission that may request an apply.
    pub apply_permission: Permission,
    pub on_push: OnPush,
    /// If more roots than this are affected, they are planned only on request.
    pub ask_above: usize,
    pub plan_drafts: bool,
    /// Whether commands may start with `atlantis` too.
    pub atlantis_commands: bool,
    /// Whether the `run` and `env` steps of the workflows in `atlantis.yaml` may run.
    pub allow_custom_workflows: bool,
}

impl Default for PullRules {
    fn default() -> Self {
        Self {
            apply: ApplyTime::BeforeMerge,
            require: vec![Requirement::Approved, Requirement::Mergeable],
            apply_permission: Permission::Write,
            on_push: OnPush::Plan,
            ask_above: 50,
            plan_drafts: false,
            atlantis_commands: false,
            allow_custom_workflows: false,
        }
    }
}

fn usual_api_url(kind: ForgeKind, url: &GitUrl) -> String {
    let site = url.web_origin();
    match kind {
        ForgeKind::GitHub if site == "https://github.com" || site.ends_with(".ghe.com") => {
            site.replacen("://", "://api.", 1)
        }
        ForgeKind::GitHub => site + "/api/v3",
        ForgeKind::GitLab => site + "/api/v4",
        ForgeKind::Gitea => site + "/api/v1",
    }
}

pub(crate) fn is_web_url(text: &str) -> bool {
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    rest.is_some_and(|rest| {
        (1..=500).contains(&rest.len())
            && !rest.starts_with('/')
            && rest.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/[]%".contains(c))
    })
}

impl Repository {
    pub fn forge(&self) -> Option<ForgeAddress> {
        let ForgeSettings { kind, api_url, project, secret, app_id } = self.forge.clone()?;
        let api_url = api_url.unwrap_or_else(|| usual_api_url(kind, &self.url));
        let path = || self.url.identity().split_once('/').unwrap_or_default().1.to_owned();
        Some(ForgeAddress {
            kind,
            api_url: api_url.trim_end_matches('/').to_owned(),
            project: project.unwrap_or_else(path),
            secret: secret.unwrap_or_else(|| SecretName::forge(&self.name)),
            app_id,
        })
    }

    pub(crate) fn validate_forge(&self) -> Result<(), ConfigError> {
        let (rules, forge) = (&self.pulls, self.forge());
        let Some(ForgeAddress { kind, api_url, project, secret, app_id }) = forge else {
            let is_usual = *rules == PullRules::default();
            return if is_usual {
                Ok(())
            } else {
                Err(ConfigError::at("pulls", "`pulls` needs a `forge`"))
            };
        };
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let parts = if kind == ForgeKind::GitLab { 2..=21 } else { 2..=2 };
        let is_project =
            parts.contains(&project.split('/').count()) && project.split('/').all(is_name);
        let (key, fault) = match rules.apply {
            _ if !is_web_url(&api_url) => {
                ("forge.api_url", "`forge.api_url` must be an http(s) URL")
            }
            _ if !is_project => ("forge.project", "`forge.project` must be `owner/name`"),
            _ if app_id.is_some() && kind != ForgeKind::GitHub => {
                ("forge.app_id", "only GitHub has an `app_id`")
            }
            _ if secret.is_reserved() || secret == self.webhook_secret() => {
                ("forge.secret", "`forge.secret` names a key that has another use")
            }
            ApplyTime::BeforeMerge | ApplyTime::AfterMerge if self.apply_refs.is_empty() => (
                "apply_refs",
                "list the branches that may be applied in `apply_refs`, or set `pulls.apply` to \
                 \"never\"",
            ),
            ApplyTime::AfterMerge | ApplyTime::Never if rules.on_push == OnPush::Apply => (
                "pulls.on_push",
                "`pulls.on_push = \"apply\"` would apply every merge unchecked, so it goes only \
                 with `pulls.apply = \"before_merge\"`",
            ),
            _ => return Ok(()),
        };
        Err(ConfigError::at(key, fault))
    }
}

#[cfg(test)]
mod tests {
    use crate::Config;

    fn parse(url: &str, rest: &str) -> Result<(String, String), String> {
        let text = format!("[[repositories]]\nname = 'r'\nurl = '{url}'\n{rest}");
        let config = Config::parse(&text).map_err(|error| error.message)?;
        let forge = config.repositories[0].forge().unwrap();
        Ok((forge.api_url, forge.project))
    }

    #[test]
    fn api_and_project_follow_from_the_url() {
        for (kind, url, api, project) in [
            ("github", "git@GitHub.com:a/b.git", "https://api.github.com", "a/b"),
            ("github", "acme@acme.ghe.com:a/b.git", "https://api.acme.ghe.com", "a/b"),
            ("github", "https://git.test/a/b/", "https://git.test/api/v3", "a/b"),
            ("gitlab", "ssh://git@git.test:2222/a/b/c", "https://git.test/api/v4", "a/b/c"),
            ("gitea", "http://git.test:3000/a/b.git", "http://git.test:3000/api/v1", "a/b"),
        ] {
            let found = parse(url, &format!("apply_refs = ['main']\nforge.kind = '{kind}'"));
            assert_eq!(found, Ok((api.into(), project.into())));
        }
    }

    #[test]
    fn each_mistake_is_named() {
        let base = "apply_refs = ['main']\nforge.kind = 'gitea'\n";
        for (rest, cause) in [
            ("forge.kind = 'gitea'".into(), "`apply_refs`"),
            ("pulls.ask_above = 1".into(), "needs a `forge`"),
            (format!("{base}forge.app_id = 1"), "only GitHub"),
            (format!("{base}forge.project = 'a/../b'"), "owner/name"),
            (format!("{base}forge.api_url = 'https://me:x@git.test'"), "http(s) URL"),
            (format!("{base}forge.secret = 'server-key'"), "another use"),
            (format!("{base}pulls.apply_permission = 'read'"), "`write` or `admin`"),
            (format!("{base}pulls = {{ apply = 'after_merge', on_push = 'apply' }}"), "unchecked"),
        ] {
            let error = parse("https://git.test/a/b", &rest).unwrap_err();
            assert!(error.contains(cause), "{rest}: {error}");
        }
    }
}
