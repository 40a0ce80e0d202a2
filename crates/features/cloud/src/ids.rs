//! The protocol's ids. Each holds tfleet's own id, so none needs a record.

use tfleet_types::{Digest, JobId, JobRef, Problem, TeamName, WorkspaceKey};

pub(crate) fn unknown(id: &str) -> Problem {
    Problem::not_found(format!("nothing has the id {:?}", tfleet_types::shorten(id, 200)))
}

/// A workspace's own id is unique only within its team. Without this mark, another team's id could
/// mean one of the caller's workspaces.
fn team_mark(team: &TeamName) -> String {
    format!("ws-{}-", &Digest::of(team.as_str()).as_str()[..12])
}

pub(crate) fn workspace(key: &WorkspaceKey) -> String {
    format!("{}{}", team_mark(&key.team), key.id)
}

pub(crate) fn workspace_key(team: &TeamName, id: &str) -> Result<WorkspaceKey, Problem> {
    let own = id.strip_prefix(&team_mark(team)).and_then(|own| own.parse().ok());
    Ok(WorkspaceKey { team: team.clone(), id: own.ok_or_else(|| unknown(id))? })
}

/// The id of a `part` of a workspace, such as a state version. The part must have no dash.
pub(crate) fn of_part(kind: &str, part: impl std::fmt::Display, key: &WorkspaceKey) -> String {
    format!("{kind}-{part}-{}", workspace(key))
}

pub(crate) fn part_in<'a>(
    kind: &str,
    team: &TeamName,
    id: &'a str,
) -> Result<(&'a str, WorkspaceKey), Problem> {
    match id.splitn(3, '-').collect::<Vec<_>>()[..] {
        [own, part, workspace] if own == kind => Ok((part, workspace_key(team, workspace)?)),
        _ => Err(unknown(id)),
    }
}

/// A run, its plan and its apply all have the id of the run's first job, under another prefix.
pub(crate) fn of_job(kind: &str, job: &JobId) -> String {
    format!("{kind}-{}", job.as_str().trim_start_matches("job-"))
}

pub(crate) fn job_in(kind: &str, id: &str) -> Result<JobId, Problem> {
    let own = id.split_once('-').filter(|(own, _)| *own == kind);
    own.and_then(|(_, rest)| format!("job-{rest}").parse().ok()).ok_or_else(|| unknown(id))
}

pub(crate) fn job_of(kind: &str, team: &TeamName, id: &str) -> Result<JobRef, Problem> {
    Ok(JobRef { team: team.clone(), id: job_in(kind, id)? })
}

/// Text as a part of an id.
pub(crate) fn encode(text: &str) -> String {
    hex::encode(text)
}

pub(crate) fn decode(part: &str) -> Result<String, Problem> {
    hex::decode(part)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .ok_or_else(|| unknown(part))
}
