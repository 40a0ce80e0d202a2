//! Checks Gitea's branch protection, which its `mergeable` field ignores.

use globset::Glob;
use serde::Deserialize;
use tfleet_ports::{ForgeError, ForgeResult, Pull};

use super::GitHubLike;
use super::pull::PullRequest;
use super::reviews::Review;
use crate::api::{escape, escape_parts};
use crate::obstacle::{Check, Obstacle, unmet};

#[derive(Deserialize)]
struct Branch {
    protected: bool,
    effective_branch_protection_name: String,
}

#[derive(Deserialize)]
struct Protection {
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
    required_approvals: usize,
    block_on_outdated_branch: bool,
    #[serde(default)]
    ignore_stale_approvals: bool,
}

impl GitHubLike {
    pub(super) async fn gitea_obstacle(
        &self,
        pull: &Pull,
        found: &PullRequest,
        verdicts: &[Review],
    ) -> ForgeResult<Option<Obstacle>> {
        let Some(rules) = self.protection(&found.base.branch).await? else { return Ok(None) };
        let counts = |review: &&Review| {
            review.approves() && review.official && !(review.stale && rules.ignore_stale_approvals)
        };
        if verdicts.iter().filter(counts).count() < rules.required_approvals {
            return Ok(Some(Obstacle::Unapproved));
        }
        if rules.block_on_outdated_branch && found.merge_base != found.base.sha {
            return Ok(Some(Obstacle::Behind));
        }
        if !rules.enable_status_check {
            return Ok(None);
        }
        let checks = self.statuses(&pull.head).await?;
        let patterns = rules.status_check_contexts.unwrap_or_default();
        if patterns.is_empty() {
            return Ok(checks.iter().find_map(Check::obstacle));
        }
        Ok(patterns.iter().find_map(|pattern| {
            let glob = Glob::new(pattern).map(|glob| tfleet_types::matcher_of(&glob));
            unmet(pattern, &checks, |name| {
                name == pattern || glob.as_ref().is_ok_and(|glob| glob.is_match(name))
            })
        }))
    }

    async fn protection(&self, branch: &str) -> ForgeResult<Option<Protection>> {
        let url = self.api.in_repository(&format!("/branches/{}", escape_parts(branch)));
        let Branch { protected, effective_branch_protection_name: rule } =
            self.api.get(&url).await?;
        if !protected {
            return Ok(None);
        }
        if rule.is_empty() {
            let cause = "only an administrator of the repository may read its branch protection";
            return Err(ForgeError::Refused(cause.into()));
        }
        let url = self.api.in_repository(&format!("/branch_protections/{}", escape(&rule)));
        self.api.get(&url).await.map(Some)
    }
}
