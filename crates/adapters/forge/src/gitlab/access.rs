//! What the token and the project's webhook lack.

use serde_json::Value;
use tfleet_api_types::ForgeGap;
use tfleet_config::Permission;
use tfleet_ports::{Forge, ForgeError, ForgeResult};

use super::{GitLab, User};
use crate::access::{optional, required};

const EVENTS: [(&str, &str, &str); 4] = [
    ("push_events", "Push events", "plan pushes at once"),
    ("merge_requests_events", "Merge request events", "plan merge requests at once"),
    ("note_events", "Comments", "receive comment commands without delay"),
    ("pipeline_events", "Pipeline events", "keep a new pipeline from passing without an apply"),
];

impl GitLab {
    pub(super) async fn access_gaps(&self) -> ForgeResult<Vec<ForgeGap>> {
        let mut gaps = Vec::new();
        match self.api.get::<Value>(&self.api.at_root("/personal_access_tokens/self")).await {
            Ok(token)
                if !token["scopes"].as_array().is_some_and(|it| it.contains(&"api".into())) =>
            {
                gaps.push(required("the scope `api`", "comment and set statuses"));
            }
            Err(error @ ForgeError::Unavailable { .. }) => return Err(error),
            // Other kinds of token cannot describe themselves.
            _ => {}
        }
        let us: User = self.api.get(&self.api.at_root("/user")).await?;
        match self.permission(&us.into()).await? {
            Permission::Read => gaps.push(required("the role Developer", "set statuses")),
            Permission::Write => {
                gaps.push(optional("the role Maintainer", "set statuses on a protected branch"));
            }
            Permission::Admin => gaps.extend(self.webhook_gaps().await?),
        }
        Ok(gaps)
    }

    /// A group's webhook is not listed here, so finding no webhook is not reported as a gap.
    async fn webhook_gaps(&self) -> ForgeResult<Vec<ForgeGap>> {
        let hooks: Vec<Value> = self.api.list(&self.api.in_repository("/hooks")).await?;
        let is_ours =
            |hook: &&Value| hook["url"].as_str().is_some_and(|it| it.ends_with("/webhooks/gitlab"));
        let Some(hook) = hooks.iter().find(is_ours) else { return Ok(Vec::new()) };
        let unsent = EVENTS.iter().filter(|(field, ..)| hook[field] != true);
        let mut gaps: Vec<_> = unsent
            .map(|(_, name, need)| required(&format!("the webhook's trigger `{name}`"), need))
            .collect();
        if hook["alert_status"].as_str().is_some_and(|status| status != "executable") {
            gaps.push(required(
                "a webhook that GitLab has not disabled",
                "receive events without delay",
            ));
        }
        Ok(gaps)
    }
}
