//! Where a job's files come from.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    CliWorkspace, Digest, InvalidText, JobId, Secret, WorkspaceName, checked_text, require,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Source {
    /// A bundle that the caller uploaded.
    Upload {
        bundle: Digest,
        /// The root, within the bundle.
        #[serde(default)]
        dir: RelativePath,
        /// The names of the directories above the bundle, which `abspath()` may look at.
        #[serde(default)]
        location: RelativePath,
    },
    Git(GitSource),
    /// The tree and plan file that a plan job saved.
    Plan {
        job: JobId,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GitSource {
    pub url: GitUrl,
    /// A branch, tag or full ref; the default branch when absent.
    #[serde(rename = "ref")]
    pub reference: Option<GitRef>,
    /// With a ref, the commit must be in the ref's history. Always set once the job has fetched.
    pub commit: Option<CommitHash>,
    #[serde(default)]
    pub dir: RelativePath,
    /// If set, the job runs on the result of merging the commit into this base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Revision>,
}

impl GitSource {
    /// Moves to the latest commit of the branch, which for a pull request is its base. A source with no
    /// ref may be pinned to its commit on purpose.
    pub fn follow_branch(&mut self) {
        if self.reference.is_some() {
            self.reference = self.base.take().map(|base| base.reference).or(self.reference.take());
            self.commit = None;
        }
    }
}

/// A commit, and the ref that it is fetched by.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Revision {
    #[serde(rename = "ref")]
    pub reference: GitRef,
    pub commit: CommitHash,
}

/// The credentials that git uses to fetch a job's source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GitLogin {
    pub user: String,
    pub token: Secret,
}

checked_text!(CommitHash, "commit", |text| require(
    (7..=64).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_hexdigit()),
    "use 7 to 64 hex digits"
));

checked_text!(GitRef, "git ref", |text| require(
    (1..=255).contains(&text.len())
        && !text.starts_with(['-', '+', '/'])
        && !text.contains("..")
        && !text.contains("@{")
        && !text.chars().any(|c| c.is_control() || " ~^:?*[\\".contains(c)),
    "give a branch, a tag or a full ref"
));

impl GitRef {
    /// A branch's name, or else the whole ref.
    pub fn short(&self) -> &str {
        self.0.strip_prefix("refs/heads/").unwrap_or(&self.0)
    }
}

impl CommitHash {
    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

/// A repository's address. It never holds a credential, so it may be stored and shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct GitUrl(String);

impl TryFrom<String> for GitUrl {
    type Error = InvalidText;

    fn try_from(text: String) -> Result<Self, InvalidText> {
        let parts = UrlParts::of(&text);
        let over_ssh = matches!(parts.scheme, "ssh" | "");
        if parts.user.is_some_and(|user| user.contains(':') || !over_ssh) {
            let rule = "it holds a credential; keep that with `tfleet secret set --kind git-token`";
            return Err(InvalidText::new("git URL", &repository_identity(&text), rule));
        }
        let well_formed = text.len() <= 1000
            && !text.starts_with('-')
            && !parts.host.starts_with('-')
            && !text.contains(char::is_control)
            && !parts.path.starts_with(':')
            && matches!(parts.scheme, "https" | "http" | "ssh" | "git" | "file" | "")
            && (!parts.host.is_empty() || parts.path.starts_with('/'));
        if !well_formed {
            let rule = "use https://, ssh://, git@host:path or an absolute path";
            return Err(InvalidText::new("git URL", &text, rule));
        }
        Ok(Self(text))
    }
}

impl std::str::FromStr for GitUrl {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        text.to_owned().try_into()
    }
}

impl std::fmt::Display for GitUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl GitUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_local(&self) -> bool {
        UrlParts::of(&self.0).host.is_empty()
    }

    pub fn identity(&self) -> String {
        repository_identity(&self.0)
    }

    /// The likely origin of the git host's web interface.
    pub fn web_origin(&self) -> String {
        let UrlParts { scheme, host, .. } = UrlParts::of(&self.0);
        match scheme {
            "http" | "https" => format!("{scheme}://{host}"),
            _ => format!("https://{}", host.split(':').next().unwrap_or(host)),
        }
        .to_ascii_lowercase()
    }
}

struct UrlParts<'a> {
    scheme: &'a str,
    user: Option<&'a str>,
    host: &'a str,
    path: &'a str,
}

impl<'a> UrlParts<'a> {
    /// Splits as git does, which also knows `user@host:path` and plain paths.
    fn of(url: &'a str) -> Self {
        let (scheme, authority, path) = match (url.split_once("://"), url.split_once(':')) {
            (Some((scheme, rest)), _) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (scheme, authority, path)
            }
            (None, Some((authority, path))) if !authority.contains('/') => ("", authority, path),
            _ => ("", "", url),
        };
        match authority.rsplit_once('@') {
            Some((user, host)) => Self { scheme, user: Some(user), host, path },
            None => Self { scheme, user: None, host: authority, path },
        }
    }
}

/// Normalises a repository's URL to `host/path`, without credentials.
pub fn repository_identity(url: &str) -> String {
    let parts = UrlParts::of(url);
    let host = parts.host.rsplit_once(':').map_or(parts.host, |(host, _port)| host);
    let path = parts.path.trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/');
    format!("{}/{path}", host.to_ascii_lowercase())
}

/// The last part of a [`repository_identity`]: the directory that `git clone` would make.
pub fn repository_basename(identity: &str) -> &str {
    identity.rsplit('/').next().unwrap_or(identity)
}

/// The name of a root's workspace when the user gives none. Stored state is found by this name, so
/// the algorithm must never change.
pub fn default_workspace_name(
    repository_identity: &str,
    dir: &RelativePath,
    cli_workspace: &CliWorkspace,
) -> WorkspaceName {
    let hash = Digest::of(format!("{repository_identity}\0{}\0{cli_workspace}", dir.0));
    let suffix = if cli_workspace.is_default() { "" } else { cli_workspace.as_str() };
    let slug = format!("{}/{}/{suffix}", repository_basename(repository_identity), dir.0);
    WorkspaceName::derived(&slug, &hash.as_str()[..8])
}

/// The workspace in which a repository's discover jobs run. It never has a state.
pub fn discovery_workspace_name(repository_identity: &str) -> WorkspaceName {
    let slug = format!("{}/discover", repository_basename(repository_identity));
    WorkspaceName::derived(&slug, &Digest::of(repository_identity).as_str()[..8])
}

/// A path that stays inside the directory it is joined to. Empty means that directory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct RelativePath(String);

impl TryFrom<String> for RelativePath {
    type Error = InvalidText;

    fn try_from(text: String) -> Result<Self, InvalidText> {
        let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.len() > 1000
            || text.starts_with('/')
            || text.contains('\0')
            || parts.contains(&"..")
        {
            let rule = "use a relative path of up to 1000 bytes, without `..`";
            return Err(InvalidText::new("directory", &text, rule));
        }
        Ok(Self(parts.join("/")))
    }
}

impl std::str::FromStr for RelativePath {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        text.to_owned().try_into()
    }
}

impl std::fmt::Display for RelativePath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.0.is_empty() { "." } else { &self.0 })
    }
}

impl AsRef<std::path::Path> for RelativePath {
    fn as_ref(&self) -> &std::path::Path {
        self.0.as_ref()
    }
}

impl RelativePath {
    /// Empty for the base directory itself.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[must_use]
    pub fn join(&self, other: &Self) -> Self {
        Self(format!("{}/{}", self.0, other.0).trim_matches('/').to_owned())
    }

    /// The path to which `suffix` must be joined to give `self`.
    pub fn strip_suffix(&self, suffix: &Self) -> Option<Self> {
        let rest = Self(self.0.strip_suffix(&suffix.0)?.trim_end_matches('/').to_owned());
        (rest.join(suffix) == *self).then_some(rest)
    }
}

/// Where a runner puts a job's files: `tree` within the workspace's directory, and the root at
/// `dir` within `tree`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Layout {
    pub tree: RelativePath,
    pub dir: RelativePath,
}

impl Layout {
    pub fn root(&self) -> RelativePath {
        self.tree.join(&self.dir)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(url: &str, dir: &str, cli_workspace: &str) -> String {
        let (dir, cli_workspace) = (dir.parse().unwrap(), cli_workspace.parse().unwrap());
        default_workspace_name(&repository_identity(url), &dir, &cli_workspace).to_string()
    }

    #[test]
    fn every_spelling_of_a_repository_gives_one_name() {
        for url in [
            "https://example.com/acme/infra.git",
            "https://token@EXAMPLE.com/acme/infra/",
            "git@example.com:acme/infra.git",
            "ssh://git@example.com:2222/acme/infra",
        ] {
            assert_eq!(name(url, "./envs//prod/", "default"), "infra-envs-prod-747defce", "{url}");
        }
    }

    #[test]
    fn roots_that_look_alike_get_different_names() {
        let names = std::collections::BTreeSet::from([
            name("/x/infra", "a/prod", "default"),
            name("/x/infra", "b/prod", "default"),
            name("/x/infra", "a-prod", "default"),
            name("/x/infra", "a", "prod"),
            name("/y/infra", "a/prod", "default"),
        ]);
        assert_eq!(names.len(), 5);
    }

    #[test]
    fn url_with_a_credential_is_refused_without_quoting_it() {
        for url in ["https://me:hunter2@example.com/r", "https://hunter2@example.com/r"] {
            let error = url.parse::<GitUrl>().unwrap_err().to_string();
            assert!(error.contains("credential") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn url_that_git_would_run_or_take_for_a_flag_is_refused() {
        for url in ["ext::sh -c id", "--upload-pack=id", "ssh://-oProxyCommand=id/x", "repo", ""] {
            assert!(url.parse::<GitUrl>().is_err(), "{url}");
        }
    }

    #[test]
    fn suffix_is_stripped_by_whole_names_only() {
        let path = |text: &str| text.parse::<RelativePath>().unwrap();
        assert_eq!(path("a/b/prod").strip_suffix(&path("b/prod")), Some(path("a")));
        assert_eq!(path("a/prod").strip_suffix(&path("")), Some(path("a/prod")));
        assert_eq!(path("a/preprod").strip_suffix(&path("prod")), None);
        assert!("a/../../b".parse::<RelativePath>().is_err());
    }
}
