//! What people do on a forge, with one interface for all kinds of forge.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::fake::{APP_ID, Fake};
use crate::gitea::Gitea;
use crate::{Kind, PROJECT, SeenStatus, User, eventually};

pub(crate) enum Edit<'a> {
    Close,
    Reopen,
    Ready,
    Base(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Approve,
    RequestChanges,
}

/// The fakes support only the first two styles.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MergeStyle {
    Commit,
    Squash,
    RebaseAndCommit,
    Rebase,
    FastForward,
}

pub(crate) trait Host: Send + Sync {
    fn address(&self) -> SocketAddr;
    fn credential(&self) -> String;
    fn token(&self, user: User) -> String;
    fn add_webhook(&self, url: &str, secret: &str);
    fn fork(&self, user: User);
    fn open(&self, user: User, branch: &str, base: &str, is_draft: bool) -> u64;
    fn edit(&self, number: u64, edit: Edit<'_>);
    fn comment(&self, user: User, number: u64, text: &str);
    fn review(&self, user: User, number: u64, verdict: Verdict);
    fn try_merge(&self, number: u64, style: MergeStyle) -> Result<(), String>;
    fn require_statuses(&self, names: &[&str]);
    fn set_status(&self, commit: &str, name: &str, state: &str);
    fn bot_comments(&self, number: u64) -> Vec<String>;
    fn delete_bot_comments(&self, number: u64);
    fn statuses(&self, commit: &str) -> BTreeMap<String, SeenStatus>;

    fn repository_dir(&self) -> PathBuf {
        panic!("only Gitea can do this")
    }

    fn token_with(&self, _scopes: &[&str]) -> String {
        panic!("only Gitea can do this")
    }

    fn as_fake(&self) -> &Fake {
        panic!("only a fake forge can do this")
    }
}

/// A forge with a bot account for tfleet, and one empty private repository, `acme/infra`, whose
/// default branch is `main`. The forge stops when this is dropped.
pub struct Site {
    kind: Kind,
    host: Box<dyn Host>,
}

impl Site {
    pub fn start(kind: Kind) -> Self {
        match kind {
            Kind::Gitea => Self { kind, host: Box::new(Gitea::start()) },
            _ => Self { kind, host: Box::new(Fake::start(kind)) },
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The repository's URL, without a credential.
    pub fn clone_url(&self) -> String {
        format!("http://{}/{PROJECT}.git", self.host.address())
    }

    /// The TOML inline table for `forge = ...`.
    pub fn forge_config(&self) -> String {
        let (version, app) = match self.kind {
            Kind::Gitea => (1, String::new()),
            Kind::GitHub => (3, String::new()),
            Kind::GitHubApp => (3, format!(", app_id = {APP_ID}")),
            Kind::GitLab => (4, String::new()),
        };
        let (kind, address) = (self.kind.name(), self.host.address());
        format!(r#"{{ kind = "{kind}", api_url = "http://{address}/api/v{version}"{app} }}"#)
    }

    /// The bot's token, or the App's private key.
    pub fn credential(&self) -> String {
        self.host.credential()
    }

    /// Gitea only: a token of the bot's with just these scopes.
    pub fn token_with(&self, scopes: &[&str]) -> String {
        self.host.token_with(scopes)
    }

    /// Adds a webhook that posts to `{base_url}/webhooks/{github|gitlab|gitea}`.
    pub fn add_webhook(&self, base_url: &str, secret: &str) {
        let url = format!("{}/webhooks/{}", base_url.trim_end_matches('/'), self.kind.name());
        self.host.add_webhook(&url, secret);
    }

    /// The repository's URL, with the user's credential.
    pub fn push_url(&self, user: User) -> String {
        self.url_as(user, PROJECT)
    }

    /// Makes the user's fork, and returns the URL to push to it.
    pub fn fork(&self, user: User) -> String {
        self.host.fork(user);
        self.url_as(user, &user.fork())
    }

    fn url_as(&self, user: User, project: &str) -> String {
        let (token, address) = (self.host.token(user), self.host.address());
        format!("http://{}:{token}@{address}/{project}.git", user.login())
    }

    /// Opens a pull request, from the user's fork if they have one.
    pub fn open(&self, user: User, branch: &str, base: &str) -> u64 {
        self.host.open(user, branch, base, false)
    }

    pub fn open_draft(&self, user: User, branch: &str, base: &str) -> u64 {
        self.host.open(user, branch, base, true)
    }

    pub fn mark_ready(&self, number: u64) {
        self.host.edit(number, Edit::Ready);
    }

    pub fn change_base(&self, number: u64, base: &str) {
        self.host.edit(number, Edit::Base(base));
    }

    pub fn close(&self, number: u64) {
        self.host.edit(number, Edit::Close);
    }

    pub fn reopen(&self, number: u64) {
        self.host.edit(number, Edit::Reopen);
    }

    pub fn comment(&self, user: User, number: u64, text: &str) {
        self.host.comment(user, number, text);
    }

    pub fn approve(&self, user: User, number: u64) {
        self.host.review(user, number, Verdict::Approve);
    }

    pub fn request_changes(&self, user: User, number: u64) {
        self.host.review(user, number, Verdict::RequestChanges);
    }

    pub fn merge(&self, number: u64) {
        self.merge_as(number, MergeStyle::Commit);
    }

    /// Merges the pull request, retrying until the forge allows it.
    pub fn merge_as(&self, number: u64, style: MergeStyle) {
        eventually("the merge", || self.host.try_merge(number, style));
    }

    /// Gitea's bare repository, for making changes that bypass Gitea.
    pub fn repository_dir(&self) -> PathBuf {
        self.host.repository_dir()
    }

    /// Protects `main` from all but `Admin`. GitLab can only require that the whole pipeline
    /// succeeds, so there every status that has been set counts.
    pub fn require_statuses(&self, names: &[&str]) {
        self.host.require_statuses(names);
    }

    /// Sets a status as another CI system would. `state` is `pending`, `success` or `failure`.
    pub fn set_status(&self, commit: &str, name: &str, state: &str) {
        assert!(matches!(state, "pending" | "success" | "failure"), "{state} is not a state");
        self.host.set_status(commit, name, state);
    }

    /// The bot's comments, oldest first.
    pub fn bot_comments(&self, number: u64) -> Vec<String> {
        self.host.bot_comments(number)
    }

    pub fn delete_bot_comments(&self, number: u64) {
        self.host.delete_bot_comments(number);
    }

    /// The commit's latest status of each name.
    pub fn statuses(&self, commit: &str) -> BTreeMap<String, SeenStatus> {
        self.host.statuses(commit)
    }
}

/// Features that only the fakes have.
impl Site {
    /// On GitLab: runs a pipeline whose own job succeeds, for the branch or for the merged result.
    pub fn run_pipeline(&self, number: u64, tests_the_merge: bool) {
        self.host.as_fake().world.lock().run_pipeline(number, tests_the_merge);
    }

    /// On GitLab: the jobs that decide whether the merge request can be merged.
    pub fn head_pipeline(&self, number: u64) -> BTreeMap<String, SeenStatus> {
        self.host.as_fake().world.lock().head_pipeline_jobs(number)
    }

    pub fn running_pipelines(&self) -> usize {
        self.host.as_fake().world.lock().running_pipelines()
    }

    /// On GitHub: adds the pull request to a merge queue. Returns the commit that needs statuses.
    pub fn enqueue(&self, number: u64) -> String {
        self.host.as_fake().world.lock().enqueue(number)
    }

    /// Takes away a permission, a scope or a webhook's trigger, by the API's name for it.
    pub fn withhold(&self, name: &str) {
        self.host.as_fake().world.lock().withheld.insert(name.into());
    }

    /// How many deliveries tfleet has answered with an error.
    pub fn refused_deliveries(&self) -> usize {
        self.host.as_fake().world.lock().hooks.refused()
    }
}

/// Faults, which only the fakes have. Git, and what people do through a [`Site`], go on working.
impl Site {
    pub fn set_api_down(&self, is_down: bool) {
        self.host.as_fake().world.lock().faults.is_down = is_down;
    }

    /// Rate-limits the next `calls` API calls, telling each to wait for a second.
    pub fn rate_limit_next(&self, calls: u32) {
        self.host.as_fake().world.lock().faults.to_limit = calls;
    }

    /// How many calls were refused by an outage or a rate limit.
    pub fn refused_calls(&self) -> u32 {
        self.host.as_fake().world.lock().faults.refused
    }

    /// While set, deliveries are recorded as failed and not sent. GitHub's can be redelivered.
    pub fn set_webhooks_failing(&self, are_failing: bool) {
        self.host.as_fake().world.lock().hooks.are_failing = are_failing;
    }

    /// Sends all past deliveries again, newest first, and waits for the answers.
    pub fn replay_deliveries(&self) {
        self.host.as_fake().replay_deliveries();
    }
}
