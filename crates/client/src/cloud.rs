//! The calls about `cloud` blocks and the module registry.

use reqwest::Response;
use tfleet_api_types::{CloudBlockReport, ModuleVersion, PublishRequest};
use tfleet_types::Problem;

use crate::{CALL_TIMEOUT, Client, Result};

/// The routes that a job's engine may reach. The job's token opens others too.
const FORWARDED: [&str; 2] = ["api/v2/", "api/registry/"];

impl Client {
    pub async fn cloud_hosts(&self) -> Result<Vec<String>> {
        self.get("cloud/hosts", &()).await
    }

    pub async fn modules(&self) -> Result<Vec<ModuleVersion>> {
        Ok(self.pages("modules", &(), usize::MAX).await?.items)
    }

    pub async fn publish_module(&self, request: &PublishRequest) -> Result<ModuleVersion> {
        self.post("modules", request).await
    }

    /// Needs a job token. Returns whether the job has moved to another workspace.
    pub async fn report_cloud_block(&self, report: &CloudBlockReport) -> Result<bool> {
        self.post("agent/cloud-block", report).await
    }

    /// Passes on an engine's GET of `path`, and returns the server's response whatever its status.
    pub async fn forward(&self, path: &str) -> Result<Response> {
        // The URL is checked after parsing, which resolves any `..`.
        let is_open = |url: &reqwest::Url| {
            FORWARDED.iter().any(|it| url.as_str().starts_with(&format!("{}{it}", self.base)))
        };
        let url = self.base.join(path).ok().filter(is_open);
        let url = url.ok_or_else(|| Problem::not_found("there is no such route"))?;
        let request =
            || self.connections.to_server().get(url.clone()).bearer_auth(self.token.expose());
        self.retry(|| async {
            request()
                .timeout(10 * CALL_TIMEOUT)
                .send()
                .await
                .map_err(|error| self.unreachable(error))
        })
        .await
    }
}
