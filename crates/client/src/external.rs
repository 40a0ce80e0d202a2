//! The calls that manage runner keys, and the calls that authenticate with a runner key.

use reqwest::Method;
use tfleet_api_types::{
    Departure, Enrol, Enrolled, IssuedKey, KeyRequest, KeyView, Revoked, RunnerDirective,
    SalvageUpload,
};
use tfleet_types::{Digest, JobId, PoolName, RunnerId, TeamName, TokenId};

use crate::{Client, Payload, Result};

impl Client {
    pub async fn keys(&self, team: &TeamName) -> Result<Vec<KeyView>> {
        self.get(&format!("teams/{team}/keys"), &()).await
    }

    pub async fn create_key(&self, team: &TeamName, pool: PoolName) -> Result<IssuedKey> {
        self.post_once(&format!("teams/{team}/keys"), &KeyRequest { pool }).await
    }

    pub async fn revoke_key(&self, team: &TeamName, id: &TokenId) -> Result<Revoked> {
        self.post(&format!("teams/{team}/keys/{id}/revoke"), &()).await
    }

    pub async fn enrol(&self, request: &Enrol) -> Result<Enrolled> {
        self.post("agent/external", request).await
    }

    pub async fn runner_directive(&self, runner: &RunnerId) -> Result<RunnerDirective> {
        self.get(&format!("agent/external/{runner}/order"), &()).await
    }

    pub async fn dismiss(&self, runner: &RunnerId) -> Result<()> {
        self.post(&format!("agent/external/{runner}/dismiss"), &()).await
    }

    pub async fn salvage_upload(
        &self,
        runner: &RunnerId,
        job: JobId,
        payload: &Payload,
    ) -> Result<Digest> {
        let request = SalvageUpload { job, content: payload.content().await? };
        let path = format!("agent/external/{runner}/uploads");
        let ask = || self.request(Method::POST, &path).json(&request);
        self.upload(payload, request.content.size, ask).await?;
        Ok(request.content.digest)
    }

    pub async fn depart(&self, runner: &RunnerId, departure: &Departure) -> Result<()> {
        self.post(&format!("agent/external/{runner}/depart"), departure).await
    }
}
