//! Saves the files that an apply changed, before the job's directory is removed.

use std::path::Path;

use tempfile::{NamedTempFile, TempPath};
use tfleet_api_types::JobUploadKind;
use tfleet_client::{Client, Payload};
use tfleet_files::{Context, WorkDir};
use tfleet_log::Log;
use tfleet_sources::pack_changes;
use tfleet_types::{Digest, JobId, LogKind, Problem, ProblemCode};

use crate::Result;

/// Packs the changed files, if any, into an archive in `dir`. A failure does not fail the job,
/// whose state must still be reported.
pub(crate) fn keep(job: &JobId, work: &WorkDir, dir: &Path, log: &Log) -> Option<TempPath> {
    let packed = NamedTempFile::new_in(dir).doing("write in", dir).and_then(|archive| {
        Ok(pack_changes(work, log, archive.path())?.then(|| archive.into_temp_path()))
    });
    match &packed {
        Ok(Some(_)) => log.info(&format!("The apply changed files; see `tfleet job files {job}`")),
        Ok(None) => {}
        Err(problem) => warn(problem, log),
    }
    packed.ok().flatten()
}

/// Uploads the archive. Fails only if the control plane is unavailable; other errors are warnings.
pub(crate) async fn upload(
    archive: Option<&TempPath>,
    client: &Client,
    log: &Log,
) -> Result<Option<Digest>> {
    let Some(archive) = archive else { return Ok(None) };
    match client.job_upload(JobUploadKind::Artifact, &Payload::File(archive.to_path_buf())).await {
        Err(problem) if problem.code != ProblemCode::Unavailable => {
            warn(&problem, log);
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn warn(problem: &Problem, log: &Log) {
    log.write(LogKind::Warning, &format!("Changed files were not kept: {problem}"));
}
