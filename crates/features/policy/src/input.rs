//! What a policy learns about a plan's job, as `input.run`. The names are those of HCP Terraform, where it
//! has one.

use serde_json::{Value, json};
use tfleet_config::Config;
use tfleet_types::{Job, PlanMode, Source, Workspace};

pub(crate) fn run_of(job: &Job, workspace: &Workspace, config: &Config) -> Value {
    let (options, settings, requester) = (&job.spec.options, &workspace.settings, job.requester());
    let git = match &job.spec.source {
        Source::Git(git) => Some(git),
        _ => None,
    };
    let pull_request =
        job.vcs_trigger.as_ref().and_then(|it| it.subject.split_once('#')?.1.parse::<u64>().ok());
    let base = git.and_then(|it| it.base.as_ref()).map(|it| it.reference.short());
    let groups = config
        .groups
        .keys()
        .chain(&requester.groups)
        .filter(|group| config.is_in_group(&requester, group));
    let repository = job.spec.binding.as_ref().and_then(|it| config.repository(&it.repository));
    let tags = settings
        .tags
        .iter()
        .map(|(key, value)| if value.is_empty() { key.clone() } else { format!("{key}:{value}") });
    json!({
        "id": job.id,
        "created_at": job.created_at,
        "created_by": {"username": requester.name, "groups": groups.collect::<Vec<_>>()},
        "source": job.origin,
        "commit_sha": git.and_then(|it| it.commit.as_ref()),
        "ref": git.and_then(|it| it.reference.as_ref()),
        "pull_request": pull_request.map(|number| json!({"number": number, "base": base, "author": requester.name})),
        "is_destroy": options.mode == PlanMode::Destroy,
        "refresh": !options.skip_refresh,
        "refresh_only": options.mode == PlanMode::RefreshOnly,
        "replace_addrs": options.replace,
        "target_addrs": options.targets,
        "speculative": !job.saves_plan(),
        "organization": {"name": job.team},
        "project": {"name": settings.project},
        "workspace": {
            "id": workspace.unique_id(),
            "name": workspace.name,
            "created_at": workspace.created_at,
            "auto_apply": job.review.planned_for.is_some(),
            "tags": tags.collect::<Vec<_>>(),
            "template": workspace.template,
            "working_directory": job.spec.binding.as_ref().map_or(&settings.working_directory, |it| &it.dir),
            "vcs_repo": repository.map(|it| json!({"name": it.name, "identifier": it.url.identity().split_once('/').unwrap_or_default().1})),
        },
    })
}
