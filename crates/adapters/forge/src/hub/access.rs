//! What a credential for GitHub or Gitea lacks.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use tfleet_api_types::ForgeGap;
use tfleet_ports::{ForgeError, ForgeResult};

use crate::access::{optional, required};
use crate::api::Api;

const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

pub(super) async fn of_github_app(api: &Api) -> ForgeResult<Vec<ForgeGap>> {
    #[derive(Deserialize)]
    struct Installation {
        permissions: BTreeMap<String, String>,
        events: Vec<String>,
    }
    let Installation { permissions, events } = api.app_installation().await?;
    let needs = [
        ("pull_requests", "write", required("Pull requests: write", "comment")),
        ("statuses", "write", required("Commit statuses: write", "set statuses")),
        ("contents", "read", required("Contents: read", "fetch commits")),
        ("issues", "read", required("Issues: read", "receive comment commands")),
        ("checks", "read", optional("Checks: read", "read required checks")),
        ("actions", "read", optional("Actions: read", "read required workflows")),
    ];
    let is_granted =
        |name, least| permissions.get(name).is_some_and(|it| it == least || it == "write");
    let denied = needs.into_iter().filter(|(name, least, _)| !is_granted(*name, *least));
    let needs = [
        ("push", required("the event Push", "plan pushes")),
        ("pull_request", required("the event Pull request", "plan pull requests")),
        ("issue_comment", required("the event Issue comment", "receive comment commands")),
    ];
    let unsent = needs.into_iter().filter(|(name, _)| !events.iter().any(|event| event == name));
    Ok(denied.map(|it| it.2).chain(unsent.map(|it| it.1)).collect())
}

/// A fine-grained token cannot be asked what it may do, so each permission is tried.
pub(super) async fn of_github_token(api: &Api) -> ForgeResult<Vec<ForgeGap>> {
    api.repository_id().await?;
    let status = format!("/statuses/{NO_COMMIT}");
    let probes = [
        (Method::POST, "/pulls", required("Pull requests: write", "comment")),
        (Method::POST, &status, required("Commit statuses: write", "set statuses")),
        (Method::GET, "/commits?per_page=1", required("Contents: read", "fetch commits")),
        (
            Method::GET,
            "/actions/runs?per_page=1",
            optional("Actions: read", "read required checks"),
        ),
        (Method::GET, "/hooks", optional("Webhooks: write", "fetch missed deliveries")),
    ];
    api.forbidden(probes.map(|(method, path, gap)| (method, api.in_repository(path), gap))).await
}

pub(super) async fn of_gitea_token(api: &Api) -> ForgeResult<Vec<ForgeGap>> {
    let scope = |name, need| required(&format!("the scope `{name}`"), need);
    let probes = [
        (Method::POST, api.in_repository("/branches"), scope("write:repository", "set statuses")),
        (Method::POST, api.in_repository("/labels"), scope("write:issue", "comment")),
        (Method::GET, api.at_root("/user"), scope("read:user", "find its own comment")),
    ];
    let repository = match api.get::<Value>(&api.in_repository("")).await {
        // The token lacks the repository scope. The probes below report that.
        Err(ForgeError::Refused(cause)) if cause.contains("scope") => None,
        other => Some(other?),
    };
    let mut gaps = api.forbidden(probes).await?;
    if repository.is_some_and(|it| it["permissions"]["admin"] != true) {
        gaps.push(required("administrator access", "read who may give commands"));
    }
    Ok(gaps)
}
