//! The checks of mergeability that GitHub and Gitea share.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use tfleet_config::Permission;
use tfleet_ports::{Forge, ForgeResult, Pull};
use tfleet_types::CommitHash;

use super::pull::PullRequest;
use super::reviews::Review;
use super::{Dialect, GitHubLike};
use crate::api::not_ready_error;
use crate::obstacle::{Check, Obstacle, Outcome};

const LOOKS: usize = 8;
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

impl GitHubLike {
    pub(super) async fn obstacle(&self, pull: &Pull) -> ForgeResult<Option<Obstacle>> {
        let found = self.tested_pull_request(pull.number).await?;
        let plain = match found.mergeable {
            _ if found.state != "open" => Some(Obstacle::NotOpen),
            _ if found.head.sha != pull.head.as_str() => Some(Obstacle::HeadMoved),
            _ if found.draft => Some(Obstacle::Draft),
            Some(false) => Some(Obstacle::Conflicts),
            Some(true) => None,
            None => return Err(not_ready_error("the forge is still looking for conflicts")),
        };
        if plain.is_some() {
            return Ok(plain);
        }
        let verdicts = self.verdicts(pull.number).await?;
        for by in verdicts.iter().filter(|v| v.requests_changes()).filter_map(Review::author) {
            // On a public repository anyone can ask for changes.
            if self.permission(&by).await? >= Permission::Write {
                return Ok(Some(Obstacle::ChangesRequested { by: by.login }));
            }
        }
        match self.dialect {
            Dialect::GitHub => self.github_obstacle(pull, &found, &verdicts).await,
            Dialect::Gitea => self.gitea_obstacle(pull, &found, &verdicts).await,
        }
    }

    /// After a push to either branch, Gitea reports a conflict until it has tested the merge. So
    /// poll for a while before believing it.
    async fn tested_pull_request(&self, number: u64) -> ForgeResult<PullRequest> {
        for _ in 1..LOOKS {
            let found = self.pull_request(number).await?;
            let in_doubt = found.mergeable == Some(false) && found.state == "open" && !found.draft;
            if self.dialect == Dialect::GitHub || !in_doubt {
                return Ok(found);
            }
            self.api.clock.sleep(BETWEEN_LOOKS).await;
        }
        self.pull_request(number).await
    }

    pub(super) async fn statuses(&self, commit: &CommitHash) -> ForgeResult<Vec<Check>> {
        #[derive(Deserialize)]
        struct Status {
            id: u64,
            context: String,
            #[serde(alias = "status")]
            state: String,
        }
        // Gitea sorts by time in whole seconds by default, so its pages could overlap.
        let order = if self.dialect == Dialect::Gitea { "?sort=leastindex" } else { "" };
        let url = self.api.in_repository(&format!("/commits/{commit}/statuses{order}"));
        let mut history: Vec<Status> = self.api.list(&url).await?;
        history.sort_by_key(|status| status.id);
        let last: BTreeMap<_, _> = history.into_iter().map(|s| (s.context, s.state)).collect();
        let outcome = |state: &str| match state {
            "success" | "skipped" => Outcome::Passed,
            "pending" => Outcome::Pending,
            _ => Outcome::Failed,
        };
        Ok(last.into_iter().map(|(name, state)| Check { name, outcome: outcome(&state) }).collect())
    }
}
