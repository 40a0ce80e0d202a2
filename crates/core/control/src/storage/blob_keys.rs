//! The key of each blob. Keys start with the kind, so a bucket can have rules for each kind.

use tfleet_ports::BlobKey;
use tfleet_types::SecretName;
use tfleet_types::UploadId;
use tfleet_types::{Digest, JobId, JobRef, TeamName};

use crate::Result;

fn key(text: String) -> Result<BlobKey> {
    Ok(BlobKey::new(text)?)
}

/// The agent binary, which is uploaded when the fleet is deployed.
pub(crate) fn agent_program(digest: &Digest) -> Result<BlobKey> {
    key(format!("agents/{digest}"))
}

pub(crate) fn bundle(team: &TeamName, digest: &Digest) -> Result<BlobKey> {
    key(format!("bundles/{team}/{digest}"))
}

pub(crate) fn all_uploads() -> Result<BlobKey> {
    key("uploads".into())
}

pub(crate) fn upload(team: &TeamName, id: &UploadId) -> Result<BlobKey> {
    key(format!("uploads/{team}/{id}"))
}

pub(crate) fn all_cached() -> Result<BlobKey> {
    key("cache".into())
}

pub(crate) fn cached(team: &TeamName, digest: &Digest) -> Result<BlobKey> {
    key(format!("cache/{team}/{digest}"))
}

pub(crate) fn pushed_state(team: &TeamName, digest: &Digest) -> Result<BlobKey> {
    key(format!("states/{team}/pushed/{digest}"))
}

pub(crate) fn job_state(job: &JobRef, epoch: u32, digest: &Digest) -> Result<BlobKey> {
    key(format!("states/{}/{}/{epoch}/{digest}", job.team, job.id))
}

/// Stored with the states that it describes, so that it is kept as long as they are.
pub(crate) fn masked_values(job: &JobRef) -> Result<BlobKey> {
    key(format!("states/{}/{}/masked-values", job.team, job.id))
}

/// Checkpoints have their own prefix, since they are the only states that are ever deleted.
pub(crate) fn checkpoints(job: &JobRef) -> Result<BlobKey> {
    key(format!("checkpoints/{}/{}", job.team, job.id))
}

pub(crate) fn checkpoint(job: &JobRef, epoch: u32, digest: &Digest) -> Result<BlobKey> {
    key(format!("{}/{epoch}/{digest}", checkpoints(job)?))
}

pub(crate) fn is_checkpoint(key: &str) -> bool {
    key.starts_with("checkpoints/")
}

pub(crate) fn all_states() -> Result<[BlobKey; 2]> {
    Ok([key("states".into())?, key("checkpoints".into())?])
}

/// The team that a state belongs to, and the job and epoch that saved it, if one did.
pub(crate) fn origin_of_state(key: &BlobKey) -> Option<(TeamName, Option<(JobId, u32)>)> {
    match key.as_str().split('/').collect::<Vec<_>>()[1..] {
        [team, "pushed", _] => Some((team.parse().ok()?, None)),
        [team, job, epoch, _] => {
            Some((team.parse().ok()?, Some((job.parse().ok()?, epoch.parse().ok()?))))
        }
        _ => None,
    }
}

pub(crate) fn all_inputs() -> Result<BlobKey> {
    key("inputs".into())
}

pub(crate) fn inputs(job: &JobRef) -> Result<BlobKey> {
    key(format!("inputs/{}/{}", job.team, job.id))
}

/// A blob is written once, so inputs that are sealed with another version of the key get another name.
pub(crate) fn sealed_inputs(job: &JobRef, version: &SecretName) -> Result<BlobKey> {
    let suffix = version.as_str().trim_start_matches(SecretName::variables_key().as_str());
    key(format!("{}-sealed{suffix}", inputs(job)?))
}

pub(crate) fn job_of_inputs(key: &BlobKey) -> Option<JobRef> {
    let (team, id) = key.as_str().strip_prefix("inputs/")?.split_once('/')?;
    let id = id.split("-sealed").next()?;
    Some(JobRef { team: team.parse().ok()?, id: id.parse().ok()? })
}

pub(crate) fn artifacts(job: &JobRef) -> Result<BlobKey> {
    key(format!("artifacts/{}/{}", job.team, job.id))
}

pub(crate) fn artifact(job: &JobRef, epoch: u32, digest: &Digest) -> Result<BlobKey> {
    key(format!("{}/{epoch}/{digest}", artifacts(job)?))
}

pub(crate) fn logs(job: &JobRef) -> Result<BlobKey> {
    key(format!("logs/{}/{}", job.team, job.id))
}

pub(crate) fn log_chunk(job: &JobRef, epoch: u32, chunk: u32) -> Result<BlobKey> {
    key(format!("{}/{epoch}/{chunk}", logs(job)?))
}
