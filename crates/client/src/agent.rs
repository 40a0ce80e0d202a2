//! The calls that take a launch, runner or job token.

use std::path::Path;
use tfleet_api_types::IdentityRequest;
use tfleet_api_types::IdentityToken;
use tfleet_api_types::Permit;
use tfleet_api_types::PlanReview;

use reqwest::Method;
use tfleet_api_types::{
    CacheAnswer, CacheUpload, Checkpoint, Claim, CredentialsRequest, Heartbeat, HeartbeatAnswer,
    JobDownload, JobUpload, JobUploadKind, PermitRequest, ProgressUpdate, Register, Registered,
    Report,
};
use tfleet_types::{CacheLabel, CacheQuery, Credentials, Digest};

use crate::{Client, Payload, Result};

impl Client {
    pub async fn register(&self, request: &Register) -> Result<Registered> {
        self.post("agent/register", request).await
    }

    pub async fn claim(&self) -> Result<Claim> {
        self.post("agent/claim", &()).await
    }

    pub async fn heartbeat(&self, beat: &Heartbeat) -> Result<HeartbeatAnswer> {
        self.post("agent/heartbeat", beat).await
    }

    pub async fn credentials(&self, request: &CredentialsRequest) -> Result<Credentials> {
        self.post("agent/credentials", request).await
    }

    pub async fn job_download(&self, wanted: JobDownload, to: &Path) -> Result<()> {
        self.retry(|| async {
            let ask = self.request(Method::POST, "agent/downloads").json(&wanted);
            self.download_once(&self.call_once(ask).await?, to).await
        })
        .await
    }

    pub async fn job_upload(&self, kind: JobUploadKind, payload: &Payload) -> Result<Digest> {
        let request = JobUpload { kind, content: payload.content().await? };
        let ask = || self.request(Method::POST, "agent/uploads").json(&request);
        self.upload(payload, request.content.size, ask).await?;
        Ok(request.content.digest)
    }

    pub async fn cache_find(&self, wanted: &CacheQuery) -> Result<CacheAnswer> {
        self.post("agent/cache/downloads", wanted).await
    }

    /// Downloads an archive to `to` and returns its hash, or `None` if the cache lacks it.
    pub async fn cache_download(&self, wanted: &CacheQuery, to: &Path) -> Result<Option<Digest>> {
        self.retry(|| async {
            let ask = self.request(Method::POST, "agent/cache/downloads").json(wanted);
            let CacheAnswer { download: Some(download) } = self.call_once(ask).await? else {
                return Ok(None);
            };
            self.download_once(&download, to).await.map(|()| Some(download.digest))
        })
        .await
    }

    pub async fn cache_upload(&self, label: CacheLabel, payload: &Payload) -> Result<()> {
        let request = CacheUpload { label, content: payload.content().await? };
        let ask = || self.request(Method::POST, "agent/cache/uploads").json(&request);
        self.upload(payload, request.content.size, ask).await
    }

    pub async fn progress(&self, update: &ProgressUpdate) -> Result<()> {
        self.post("agent/progress", update).await
    }

    pub async fn review_plan(&self) -> Result<PlanReview> {
        self.post("agent/review", &()).await
    }

    pub async fn identity_token(&self, request: &IdentityRequest) -> Result<IdentityToken> {
        self.post("agent/identity-token", request).await
    }

    pub async fn permit(&self, request: &PermitRequest) -> Result<Permit> {
        self.post("agent/leave", request).await
    }

    pub async fn checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.post("agent/checkpoint", checkpoint).await
    }

    pub async fn finish(&self, report: &Report) -> Result<()> {
        self.post("agent/finish", report).await
    }
}
