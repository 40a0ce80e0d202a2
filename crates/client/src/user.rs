//! The calls that take a user's token.

use std::collections::BTreeMap;
use std::path::Path;
use tfleet_api_types::Content;
use tfleet_api_types::StateImport;
use tfleet_api_types::UploadAnswer;
use tfleet_types::RootId;

use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tfleet_api_types::{
    BlobUrl, CancelRequest, Download, JobFilter, JobRequest, JobView, LogPage, LogQuery, Page,
    PageQuery, PlanFormat, Rollback, RunnerView, StateDownload, StatePush, StateQuery, UploadKind,
    UploadRequest, WorkspaceView,
};
use tfleet_types::{
    Digest, JobId, LogLine, Output, ProblemCode, StateEdit, StateVersion, WorkspaceName, limits,
};

use crate::{Client, Payload, Result};

impl Client {
    /// Uploads the payload, unless the server has it already.
    pub async fn put(&self, kind: UploadKind, payload: &Payload) -> Result<Digest> {
        let request = UploadRequest { kind, content: payload.content().await? };
        let ask = || self.request(Method::POST, "uploads").json(&request);
        self.upload(payload, request.content.size, ask).await?;
        Ok(request.content.digest)
    }

    /// Whether [`Self::put`] would have nothing to send.
    pub async fn has(&self, kind: UploadKind, content: Content) -> Result<bool> {
        let answer: UploadAnswer = self.post("uploads", &UploadRequest { kind, content }).await?;
        Ok(answer.upload.is_none())
    }

    pub async fn submit(&self, request: &JobRequest) -> Result<JobView> {
        self.post_once("jobs", request).await
    }

    /// Submits with an idempotency key. Any later call with the same `key` gets the first job.
    pub async fn submit_once(&self, request: &JobRequest, key: &str) -> Result<JobView> {
        self.post_with_key("jobs", request, key).await
    }

    pub async fn job(&self, id: &JobId) -> Result<JobView> {
        self.get(&format!("jobs/{id}"), &()).await
    }

    /// The newest jobs, up to `most`.
    pub async fn jobs(&self, filter: &JobFilter, most: usize) -> Result<Page<JobView>> {
        self.pages("jobs", filter, most).await
    }

    pub async fn cancel(&self, id: &JobId, force: bool) -> Result<JobView> {
        self.post(&format!("jobs/{id}/cancel"), &CancelRequest { force }).await
    }

    pub async fn log_page(&self, id: &JobId, query: &LogQuery) -> Result<LogPage> {
        self.get(&format!("jobs/{id}/logs"), query).await
    }

    /// Returns the lines of one chunk, skipping any that this version cannot parse. A damaged or
    /// missing chunk yields one line that says so.
    pub async fn log_chunk(&self, chunk: &BlobUrl) -> Result<Vec<LogLine>> {
        let bytes = match self.fetch(chunk).await {
            Err(problem) if problem.code == ProblemCode::Failed => {
                return Ok(vec![LogLine::gap(problem)]);
            }
            bytes => bytes?,
        };
        let lines = bytes.split(|&byte| byte == b'\n');
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    pub async fn download_plan(&self, id: &JobId, format: PlanFormat, to: &Path) -> Result<()> {
        let path = match format {
            PlanFormat::Diff => format!("jobs/{id}/plan/diff"),
            PlanFormat::Json => format!("jobs/{id}/plan/json"),
            PlanFormat::Config => format!("jobs/{id}/plan/config"),
        };
        self.download_from(&path, to).await
    }

    pub async fn download_changed_files(&self, id: &JobId, to: &Path) -> Result<()> {
        self.download_from(&format!("jobs/{id}/files"), to).await
    }

    /// `path` is a route that answers with a [`Download`].
    async fn download_from(&self, path: &str, to: &Path) -> Result<()> {
        self.retry(|| async {
            self.download_once(&self.call_once(self.request(Method::GET, path)).await?, to).await
        })
        .await
    }

    pub async fn workspace(&self, name: &WorkspaceName) -> Result<WorkspaceView> {
        self.get(&format!("workspaces/{name}"), &()).await
    }

    pub async fn outputs(&self, name: &WorkspaceName) -> Result<BTreeMap<String, Output>> {
        self.get(&format!("workspaces/{name}/outputs"), &()).await
    }

    pub async fn workspaces(&self) -> Result<Vec<WorkspaceView>> {
        Ok(self.pages("workspaces", &(), usize::MAX).await?.items)
    }

    pub async fn resume_workspace(
        &self,
        name: &WorkspaceName,
        seen: &JobId,
    ) -> Result<WorkspaceView> {
        self.post(&format!("workspaces/{name}/resume?job={seen}"), &()).await
    }

    pub async fn salvaged_steps(&self, name: &WorkspaceName) -> Result<Option<Download>> {
        self.get(&format!("workspaces/{name}/recovery/steps"), &()).await
    }

    pub async fn submit_recovery(&self, name: &WorkspaceName, edit: &StateEdit) -> Result<JobView> {
        self.post_once(&format!("workspaces/{name}/recovery/jobs"), edit).await
    }

    pub async fn roll_back(&self, name: &WorkspaceName, version: u64) -> Result<StateVersion> {
        self.post(&format!("workspaces/{name}/rollback"), &Rollback { version }).await
    }

    /// The newest versions, up to `most`.
    pub async fn states(&self, name: &WorkspaceName, most: usize) -> Result<Page<StateVersion>> {
        self.pages(&format!("workspaces/{name}/states"), &(), most).await
    }

    pub async fn pull_state(
        &self,
        name: &WorkspaceName,
        version: Option<u64>,
        to: &Path,
    ) -> Result<()> {
        let path = format!("workspaces/{name}/state");
        let pull = || async {
            let ask = self.request(Method::GET, &path).query(&StateQuery { version });
            self.download_once(&self.call_once::<StateDownload>(ask).await?.download, to).await
        };
        match self.retry(pull).await {
            // During an apply, a newer checkpoint may have replaced the one that we were offered.
            Err(problem) if problem.code == ProblemCode::Failed && version.is_none() => {
                self.retry(pull).await
            }
            pulled => pulled,
        }
    }

    pub async fn push_state(
        &self,
        name: &WorkspaceName,
        state: &Payload,
        force: bool,
        root: Option<RootId>,
    ) -> Result<StateVersion> {
        let digest = self.put(UploadKind::State, state).await?;
        self.post(
            &format!("workspaces/{name}/states"),
            &StatePush { digest, force, import: None, root },
        )
        .await
    }

    pub async fn import_state(
        &self,
        name: &WorkspaceName,
        state: &Payload,
        import: StateImport,
    ) -> Result<StateVersion> {
        let push = StatePush {
            digest: self.put(UploadKind::State, state).await?,
            force: false,
            import: Some(import),
            root: None,
        };
        self.post(&format!("workspaces/{name}/states"), &push).await
    }

    pub async fn runners(&self) -> Result<Vec<RunnerView>> {
        self.get("runners", &()).await
    }

    pub(crate) async fn pages<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &impl Serialize,
        most: usize,
    ) -> Result<Page<T>> {
        let mut all = Page { items: Vec::new(), next: None };
        while all.items.len() < most {
            let limit = Some((most - all.items.len()).min(limits::PAGE_ITEMS));
            let query = PageQuery { after: all.next.take(), limit };
            let page: Page<T> =
                self.call(|| self.request(Method::GET, path).query(filter).query(&query)).await?;
            all.items.extend(page.items);
            all.next = page.next;
            if all.next.is_none() {
                break;
            }
        }
        Ok(all)
    }
}
