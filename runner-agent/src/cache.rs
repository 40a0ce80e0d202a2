//! The team's shared cache on the control plane. A cache failure never fails or stalls a job.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tfleet_cache::SharedCache;
use tfleet_client::{Client, Payload};
use tfleet_log::Log;
use tfleet_types::{CacheLabel, CacheQuery, Digest, Problem, ProblemCode};

const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct TeamCache {
    client: Client,
    log: Log,
    is_down: AtomicBool,
}

impl TeamCache {
    pub(crate) fn new(client: &Client, log: Log) -> Self {
        Self { client: client.retrying_for(PATIENCE), log, is_down: AtomicBool::new(false) }
    }

    async fn attempt<T>(
        &self,
        verb: &str,
        call: impl Future<Output = Result<T, Problem>>,
    ) -> Option<T> {
        if self.is_down.load(Ordering::Relaxed) {
            return None;
        }
        let note = |problem: &Problem| {
            self.is_down.fetch_or(problem.code == ProblemCode::Unavailable, Ordering::Relaxed);
            self.log.info(&format!("Could not {verb} the cache: {problem}"));
        };
        call.await.inspect_err(note).ok()
    }
}

#[async_trait]
impl SharedCache for TeamCache {
    async fn fetch(&self, wanted: CacheQuery, to: &Path) -> Option<Digest> {
        self.attempt("read", self.client.cache_download(&wanted, to)).await?
    }

    async fn find(&self, wanted: CacheQuery) -> Option<Digest> {
        Some(self.attempt("read", self.client.cache_find(&wanted)).await?.download?.digest)
    }

    async fn keep(&self, label: CacheLabel, archive: &Path) {
        let payload = Payload::File(archive.to_owned());
        self.attempt("add to", self.client.cache_upload(label, &payload)).await;
    }
}
