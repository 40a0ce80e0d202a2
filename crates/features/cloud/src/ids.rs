//! The protocol's ids. Each holds tfleet's own id, so none needs a record.

use tfleet_control::Reader;
use tfleet_types::{JobId, JobRef, Problem, TeamName, WorkspaceKey};

pub(crate) fn unknown(id: &str) -> Problem {
    Problem::not_found(format!("nothing has the id {:?}", tfleet_types::shorten(id, 200)))
}

/// A workspace's own id is unique only within its team.
pub(crate) fn workspace(key: &WorkspaceKey) -> String {
    format!("ws-{}-{}", encode(key.team.as_str()), key.id)
}

/// A user's ids are all of their own team. A job may have a grant from another team.
pub(crate) fn workspace_key(reader: &Reader, id: &str) -> Result<WorkspaceKey, Problem> {
    let read = || {
        let (team, own) = id.strip_prefix("ws-")?.split_once('-')?;
        Some(WorkspaceKey { team: decode(team).ok()?.parse().ok()?, id: own.parse().ok()? })
    };
    read()
        .filter(|key| matches!(reader, Reader::Job(_)) || key.team == *reader.team())
        .ok_or_else(|| unknown(id))
}

/// The id of a `part` of a workspace, such as a state version. The part must have no dash.
pub(crate) fn of_part(kind: &str, part: impl std::fmt::Display, key: &WorkspaceKey) -> String {
    format!("{kind}-{part}-{}", workspace(key))
}

pub(crate) fn part_in<'a>(
    kind: &str,
    reader: &Reader,
    id: &'a str,
) -> Result<(&'a str, WorkspaceKey), Problem> {
    match id.splitn(3, '-').collect::<Vec<_>>()[..] {
        [own, part, workspace] if own == kind => Ok((part, workspace_key(reader, workspace)?)),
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
