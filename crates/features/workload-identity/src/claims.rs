//! What a job's token says.

use std::time::Duration;

use serde_json::{Value, json};
use tfleet_api_types::IdentityRequest;
use tfleet_control::Control;
use tfleet_types::{Binding, Job, Problem, ProblemCode, Workspace, limits};

/// Clouds refuse a token from their future.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

pub(crate) const NAMES: [&str; 16] = [
    "iss",
    "sub",
    "aud",
    "iat",
    "nbf",
    "exp",
    "jti",
    "terraform_organization_name",
    "terraform_project_name",
    "terraform_workspace_name",
    "terraform_workspace_id",
    "terraform_run_id",
    "terraform_run_phase",
    "repository",
    "dir",
    "template",
];

/// Anyone who may plan can create a workspace, and choose its name.
pub(crate) fn gets_tokens(workspace: &Workspace, control: &Control) -> bool {
    let repository =
        workspace.binding.as_ref().and_then(|it| control.config().repository(&it.repository));
    workspace.settings.trusted || repository.is_some_and(|it| it.team == workspace.team)
}

/// No part has a colon, so a wildcard in a trust policy cannot match across parts in a way that a user chooses.
pub(crate) fn subject(workspace: &Workspace, phase: &str) -> String {
    let (team, name, id) = (&workspace.team, workspace.name_in_rules(), workspace.unique_id());
    let root = workspace.binding.as_ref().map(|Binding { repository, dir }| {
        format!(
            ":repository:{repository}:dir:{}",
            dir.to_string().replace('%', "%25").replace(':', "%3A")
        )
    });
    format!("team:{team}:workspace:{name}:id:{id}:phase:{phase}{}", root.unwrap_or_default())
}

/// Returns the claims, and how long they hold.
pub(crate) fn of_job(
    control: &Control,
    issuer: &str,
    job: &Job,
    workspace: &Workspace,
    request: &IdentityRequest,
) -> Result<(Value, Duration), Problem> {
    limits::check("the audience", request.audience.len() as u64, limits::LABEL_BYTES)?;
    let (name, config, now) = (&workspace.name, control.config(), control.now());
    if !gets_tokens(workspace, control) || job.spec.binding != workspace.binding {
        let message = format!(
            "workspace `{name}` gets no identity token: it is neither bound to a repository nor trusted"
        );
        return Err(Problem::new(ProblemCode::Forbidden, message).hint(format!(
            "have an admin run `tfleet workspace set {name} --trusted true`, or bind it"
        )));
    }
    let phase = if job.permit.is_some() { "apply" } else { "plan" };
    let life = match request.lasts_the_job {
        true => (job.check_lease(job.epoch)?.stop_at + config.jobs.cancel_grace).since(now),
        false => config.identity.token_life,
    };
    let seconds = |time: tfleet_types::Timestamp| time.as_millis() / 1000;
    let binding = workspace.binding.as_ref();
    let mut claims = json!({
        "iss": issuer,
        "sub": subject(workspace, phase),
        "aud": request.audience,
        "iat": seconds(now),
        "nbf": seconds(now - CLOCK_SKEW),
        "exp": seconds(now + life),
        "jti": control.nonce(),
        "terraform_organization_name": workspace.team,
        "terraform_project_name": workspace.settings.project,
        "terraform_workspace_name": workspace.name_in_rules(),
        "terraform_workspace_id": workspace.unique_id(),
        "terraform_run_id": job.id,
        "terraform_run_phase": phase,
        "repository": binding.map(|it| &it.repository),
        "dir": binding.map(|it| it.dir.to_string()),
        "template": workspace.template,
    });
    claims.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    Ok((claims, life))
}
