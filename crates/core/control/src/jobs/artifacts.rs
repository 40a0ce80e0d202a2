//! Reading a job's artifacts and log, for the feature that started the job.

use tfleet_types::{Digest, Job, LogLine, limits};

use crate::storage::blob_keys;
use crate::{Jobs, Result};

impl Jobs {
    /// Returns `None` if the artifact was deleted. Fails if it is larger than `limit` bytes.
    pub async fn read_artifact(
        &self,
        job: &Job,
        digest: &Digest,
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let key = blob_keys::artifact(&job.reference(), job.epoch, digest)?;
        let Some(size) = self.ports.blobs.size(&key).await? else { return Ok(None) };
        limits::check("the job's result", size, limit)?;
        Ok(self.storage().read_blob(&key).await?)
    }

    /// Returns the end of the job's log: as many chunks as fit in `limit` bytes.
    pub async fn read_log_end(&self, job: &Job, limit: u64) -> Result<String> {
        const MOST_CHUNKS: usize = 200;
        let (mut pieces, mut room) = (Vec::new(), limit);
        let chunks: Vec<_> = job.log_from(0).collect();
        for &(epoch, chunk) in chunks.iter().rev().take(MOST_CHUNKS) {
            let json = self.storage().read_log_chunk(&job.reference(), epoch, chunk).await?;
            let Some(left) = room.checked_sub(json.len() as u64) else { break };
            room = left;
            let lines = serde_json::Deserializer::from_slice(&json).into_iter::<LogLine>();
            pieces.push(lines.map_while(Result::ok).map(|line| line.text + "\n").collect());
        }
        if pieces.len() < chunks.len() {
            pieces.push(format!("`tfleet job logs {}` has the start of this log.\n", job.id));
        }
        Ok(pieces.into_iter().rev().collect())
    }
}
