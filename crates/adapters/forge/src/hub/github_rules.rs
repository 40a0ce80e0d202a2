//! Works out why GitHub calls a pull request `blocked`. GitHub gives no reason, and the only cause
//! may be tfleet's own statuses.

use serde::Deserialize;
use serde_json::Value;
use tfleet_ports::{ForgeError, ForgeResult, Pull};

use super::GitHubLike;
use super::github_reviews::ReviewRule;
use super::pull::PullRequest;
use super::reviews::Review;
use crate::api::{escape_parts, not_ready_error};
use crate::obstacle::{Obstacle, Outcome, is_ours, unmet};

const FIELDS: &str = "reviewDecision
  baseRef { refUpdateRule { requiresConversationResolution viewerCanPush } }
  reviewRequests(first: 100) { nodes { asCodeOwner } }
  reviewThreads(last: 100) { nodes { isResolved } }";

/// What branch protection and rulesets ask for, together.
#[derive(Default)]
struct Rules {
    checks: Vec<String>,
    /// The file paths of the required workflows.
    workflows: Vec<String>,
    reviews: Vec<ReviewRule>,
    restricts_updates: bool,
}

#[derive(Deserialize)]
struct Rule {
    #[serde(rename = "type")]
    kind: String,
    parameters: Option<Parameters>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    required_status_checks: Vec<RequiredCheck>,
    workflows: Vec<RequiredWorkflow>,
    #[serde(flatten)]
    reviews: ReviewRule,
}

#[derive(Deserialize)]
struct RequiredCheck {
    context: String,
}

#[derive(Deserialize)]
struct RequiredWorkflow {
    path: String,
}

impl GitHubLike {
    pub(super) async fn github_obstacle(
        &self,
        pull: &Pull,
        found: &PullRequest,
        verdicts: &[Review],
    ) -> ForgeResult<Option<Obstacle>> {
        match found.mergeable_state.as_str() {
            "clean" | "unstable" | "has_hooks" => return Ok(None),
            "behind" => return Ok(Some(Obstacle::Behind)),
            "unknown" => return Err(not_ready_error("GitHub is still testing the merge")),
            "blocked" => {}
            other => return Ok(Some(Obstacle::Other(format!("GitHub calls it `{other}`")))),
        }
        let rules = self.rules(&found.base.branch).await?;
        let mut checks = self.statuses(&pull.head).await?;
        let waits_for_us = rules.checks.iter().filter(|name| is_ours(name)).any(|name| {
            !checks.iter().any(|check| check.name == *name && check.outcome == Outcome::Passed)
        });
        // Not every credential may read check runs, so ask only if a required check has no status.
        let is_known = |name: &String| is_ours(name) || checks.iter().any(|c| c.name == *name);
        if !rules.checks.iter().all(is_known) {
            checks.extend(self.check_runs(&pull.head).await?);
        }
        let lacking = |required: &String| unmet(required, &checks, |name| name == required);
        if let Some(obstacle) = rules.checks.iter().find_map(lacking) {
            return Ok(Some(obstacle));
        }
        if let Some(obstacle) = self.workflow_obstacle(&pull.head, &rules.workflows).await? {
            return Ok(Some(obstacle));
        }

        let state = self.query_pull(pull.number, FIELDS).await?;
        let obstacle = self.review_obstacle(pull, found, verdicts, &rules.reviews, &state).await?;
        // To an account that may not merge, GitHub calls every pull request blocked.
        let is_restricted =
            rules.restricts_updates || state["baseRef"]["refUpdateRule"]["viewerCanPush"] == false;
        let unexplained = || Obstacle::Other("a rule of its base branch blocks it".into());
        Ok(obstacle.or_else(|| (!waits_for_us && !is_restricted).then(unexplained)))
    }

    async fn rules(&self, branch: &str) -> ForgeResult<Rules> {
        let name = escape_parts(branch);
        let branch: Value =
            self.api.get(&self.api.in_repository(&format!("/branches/{name}"))).await?;
        let contexts = branch["protection"]["required_status_checks"]["contexts"].as_array();
        let checks = contexts.into_iter().flatten().filter_map(Value::as_str).map(Into::into);
        let mut rules = Rules { checks: checks.collect(), ..Rules::default() };
        let url = self.api.in_repository(&format!("/rules/branches/{name}"));
        let from_rulesets = match self.api.list(&url).await {
            // An Enterprise Server from before rulesets.
            Err(ForgeError::Gone(_)) => Vec::new(),
            other => other?,
        };
        for Rule { kind, parameters } in from_rulesets {
            let asked = parameters.unwrap_or_default();
            rules.checks.extend(asked.required_status_checks.into_iter().map(|it| it.context));
            rules.workflows.extend(asked.workflows.into_iter().map(|it| it.path));
            rules.reviews.extend((kind == "pull_request").then_some(asked.reviews));
            rules.restricts_updates |= kind == "update";
        }
        Ok(rules)
    }
}
