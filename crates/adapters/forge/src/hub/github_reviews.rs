//! The reviews that GitHub's rules ask for.
//!
//! GitHub's `reviewDecision` can be null while a ruleset still blocks the merge. The ruleset is
//! then checked here, and a rule that cannot be verified counts as unmet.

use std::path::Path;

use globset::Glob;
use serde::Deserialize;
use serde_json::Value;
use tfleet_config::Permission;
use tfleet_ports::{Account, Forge, ForgeResult, Pull};
use tfleet_types::matcher_of;

use super::pull::PullRequest;
use super::reviews::Review;
use super::{GitHubLike, User};
use crate::api::{Identified, escape};
use crate::obstacle::Obstacle;

/// A ruleset's `pull_request` rule.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ReviewRule {
    required_approving_review_count: usize,
    require_code_owner_review: bool,
    require_last_push_approval: bool,
    dismiss_stale_reviews_on_push: bool,
    required_review_thread_resolution: bool,
    required_reviewers: Vec<RequiredTeam>,
}

#[derive(Deserialize)]
struct RequiredTeam {
    file_patterns: Vec<String>,
    minimum_approvals: usize,
    reviewer: Identified,
}

fn nodes<'a>(state: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> {
    state[list]["nodes"].as_array().into_iter().flatten()
}

impl GitHubLike {
    /// `state` is the pull request as GraphQL gives it.
    pub(super) async fn review_obstacle(
        &self,
        pull: &Pull,
        found: &PullRequest,
        verdicts: &[Review],
        rules: &[ReviewRule],
        state: &Value,
    ) -> ForgeResult<Option<Obstacle>> {
        match state["reviewDecision"].as_str() {
            Some("APPROVED") => {}
            Some(_) => return Ok(Some(Obstacle::Unapproved)),
            None => {
                let awaits_owner =
                    nodes(state, "reviewRequests").any(|it| it["asCodeOwner"] == true);
                for rule in rules {
                    let unmet = self.unmet_rule(pull, found, verdicts, rule, awaits_owner).await?;
                    if unmet.is_some() {
                        return Ok(unmet);
                    }
                }
            }
        }
        let must_resolve = rules.iter().any(|rule| rule.required_review_thread_resolution)
            || state["baseRef"]["refUpdateRule"]["requiresConversationResolution"] == true;
        let is_open = nodes(state, "reviewThreads").any(|thread| thread["isResolved"] == false);
        Ok((must_resolve && is_open).then_some(Obstacle::Unresolved))
    }

    async fn unmet_rule(
        &self,
        pull: &Pull,
        found: &PullRequest,
        verdicts: &[Review],
        rule: &ReviewRule,
        awaits_owner: bool,
    ) -> ForgeResult<Option<Obstacle>> {
        let lacks =
            |what: &str| Ok(Some(Obstacle::Other(format!("it lacks the approval of {what}"))));
        let approvers = match rule.dismiss_stale_reviews_on_push {
            true => self.approvers_of_head(pull, None).await?,
            false => {
                verdicts.iter().filter(|it| it.approves()).filter_map(Review::author).collect()
            }
        };
        let approvals = self.writers(approvers).await?.len();
        if approvals < rule.required_approving_review_count {
            return Ok(Some(Obstacle::Unapproved));
        }
        if rule.require_code_owner_review && (awaits_owner || approvals == 0) {
            return lacks("a code owner");
        }
        for team in rule.required_reviewers.iter().filter(|it| it.minimum_approvals > 0) {
            let is_asked =
                found.requested_teams.iter().flatten().any(|it| it.id == team.reviewer.id);
            if (is_asked || approvals < team.minimum_approvals)
                && self.changes_any(pull.number, &team.file_patterns).await?
            {
                return lacks("a team that must review its files");
            }
        }
        if rule.require_last_push_approval {
            let pusher = self.last_pusher(pull, found).await?;
            let of_head = self.writers(self.approvers_of_head(pull, None).await?).await?;
            if of_head.iter().all(|approver| approver.id == pusher.id) {
                return lacks("someone other than its last pusher");
            }
        }
        Ok(None)
    }

    /// Keeps the accounts with write permission. GitHub counts no other approvals.
    async fn writers(&self, accounts: Vec<Account>) -> ForgeResult<Vec<Account>> {
        let mut writers = Vec::new();
        for account in accounts {
            if self.permission(&account).await? >= Permission::Write {
                writers.push(account);
            }
        }
        Ok(writers)
    }

    async fn changes_any(&self, number: u64, patterns: &[String]) -> ForgeResult<bool> {
        #[derive(Deserialize)]
        struct File {
            filename: String,
            previous_filename: Option<String>,
        }
        let url = self.api.in_repository(&format!("/pulls/{number}/files"));
        let files: Vec<File> = self.api.list(&url).await?;
        let names = files.iter().flat_map(|it| it.previous_filename.iter().chain([&it.filename]));
        Ok(patterns.iter().any(|pattern| {
            // A pattern may name a directory, and may match at any depth.
            let pattern = pattern.trim_matches('/').trim_start_matches("**/");
            let glob = Glob::new(&format!("**/{pattern}"));
            glob.map_or(true, |glob| {
                let matcher = matcher_of(&glob);
                names
                    .clone()
                    .flat_map(|name| Path::new(name).ancestors())
                    .any(|it| matcher.is_match(it))
            })
        }))
    }

    /// Who pushed the head. Falls back to the author, as for a fork, whose pushes we cannot list.
    async fn last_pusher(&self, pull: &Pull, found: &PullRequest) -> ForgeResult<Account> {
        #[derive(Deserialize)]
        struct Push {
            after: String,
            actor: Option<User>,
        }
        let url = self.api.in_repository(&format!("/activity?ref={}", escape(&found.head.branch)));
        let pushes: Vec<Push> = self.api.get(&url).await?;
        let pusher =
            pushes.into_iter().find(|it| it.after == pull.head.as_str()).and_then(|it| it.actor);
        Ok(pusher.map_or_else(|| pull.author.clone(), Into::into))
    }
}
