//! GitHub's GraphQL API, for data that the REST API lacks or shows only to administrators.

use serde_json::{Value, json};
use tfleet_ports::{ForgeError, ForgeResult};

use super::GitHubLike;

impl GitHubLike {
    /// The `fields` of a pull request.
    pub(super) async fn query_pull(&self, number: u64, fields: &str) -> ForgeResult<Value> {
        let address = &self.api.address;
        let url = format!("{}/graphql", address.api_url.trim_end_matches("/v3"));
        let (owner, name) = address.project.split_once('/').unwrap_or_default();
        let query = format!(
            "query($owner: String!, $name: String!, $number: Int!) {{
              repository(owner: $owner, name: $name) {{ pullRequest(number: $number) {{ {fields} }} }}
            }}"
        );
        let variables = json!({ "owner": owner, "name": name, "number": number });
        let answer =
            self.api.post(&url, &json!({ "query": query, "variables": variables })).await?;
        let body: Value = answer.json()?;
        let found = &body["data"]["repository"]["pullRequest"];
        if found.is_object() && body["errors"].is_null() {
            return Ok(found.clone());
        }
        // GraphQL reports errors with status 200.
        let cause =
            format!("could not read the pull request by GraphQL: {}", answer.error_message());
        Err(if answer.says("forbidden") || answer.says("insufficient_scopes") {
            ForgeError::Refused(cause)
        } else {
            ForgeError::Unavailable { cause, retry_after: answer.time_to_reset() }
        })
    }
}
