//! People and their scripts.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tfleet_api_types::{Content, JobRequest, StatePush, UploadKind, UploadRequest};
use tfleet_ports::contract::Transfer;
use tfleet_types::{
    Digest, JobId, JobStatus, Operation, Principal, ProblemCode, Source, WorkspaceName, millis,
};

use crate::functions::call;
use crate::world::{JOB_TIMEOUT, STORM, World};

/// Long enough for a machine of the storm to end, and for timers to do what no message does.
const PROBE_TIME: Duration = Duration::from_secs(600);

pub(crate) fn state(serial: u64, author: &str) -> String {
    json!({"version": 4, "lineage": "one", "serial": serial, "author": author}).to_string()
}

pub(crate) fn on_git(operation: Operation, workspace: &str, pool: Option<&str>) -> JobRequest {
    let source = serde_json::from_value(json!({"type": "git", "url": "/repository"})).unwrap();
    let mut request = JobRequest::new(operation, source);
    request.workspace = workspace.parse().ok();
    request.tags.extend(pool.map(|pool| ("pool".into(), pool.into())));
    request.inputs.environment_variables.insert("name".into(), "value".into());
    request
}

impl World {
    pub(crate) async fn storm_of_requests(self: &Arc<Self>) {
        // In some runs they all come at once.
        let span = if self.one_in(3) { 2000 } else { millis(STORM) / 2 };
        let act = async |_| {
            self.pause(0..=span).await;
            self.act().await;
        };
        join_all((0..self.pick(4..=14)).map(act)).await;
    }

    async fn act(self: &Arc<Self>) -> Option<()> {
        let workspace = format!("w{}", self.pick(1..=3));
        let pool = match self.pick(1..=4) {
            1 => Some("odd"),
            2 | 3 if self.layout.has_features => Some("rack"),
            _ => None,
        };
        match self.pick(1..=11) {
            11 => self.apply_under_a_lock(workspace.parse().unwrap()).await,
            1 => self.push_state(workspace.parse().unwrap()).await,
            2..=5 => {
                let plan = self.submit(on_git(Operation::Plan, &workspace, pool)).await?;
                self.time.sleep(Duration::from_secs(self.pick(30..=200))).await;
                // Two people approve it, or one does twice.
                let apply = JobRequest::new(Operation::Apply, Source::Plan { job: plan });
                join_all((0..self.pick(1..=2)).map(|_| self.submit(apply.clone()))).await;
                Some(())
            }
            _ => self.submit(on_git(Operation::Apply, &workspace, pool)).await.map(drop),
        }
    }

    /// None if it was refused. Its timeout tells it from every other request.
    pub(crate) async fn submit(self: &Arc<Self>, mut request: JobRequest) -> Option<JobId> {
        let (number, earlier) = self.oracle.lock().asking();
        request.timeout_ms = Some(millis(JOB_TIMEOUT) - number);
        request.wait_for_approval = !number.is_multiple_of(4);
        let key = number.to_string();
        let submitted = self
            .insist(call!(
                [request, key]
                    | api
                    | api.jobs().submit_request(&Principal::admin(), &request, Some(&key)).await
            ))
            .await;
        let submitted = submitted
            .inspect_err(|problem| {
                self.count(if problem.code == ProblemCode::Stale {
                    "stale plan"
                } else {
                    "refused"
                })
            })
            .ok()?;
        if submitted.repeated {
            self.count("repeated request");
        }
        self.oracle.lock().accepted(&submitted.job, &earlier);

        let id = submitted.job.id;
        if self.time.elapsed() < STORM && self.one_in(8) {
            let id = id.clone();
            self.spawn(async move |world| {
                world.pause(0..=60_000).await;
                world
                    .insist(call!(
                        [id] | api | api.jobs().cancel_job(&Principal::admin(), &id, false).await
                    ))
                    .await
                    .unwrap();
            });
        }
        Some(id)
    }

    pub(crate) async fn upload(self: &Arc<Self>, kind: UploadKind, text: String) -> Option<Digest> {
        let upload = UploadRequest { kind, content: Content::of(text.as_bytes()) };
        let offer =
            call!([upload] | api | api.states().begin_upload(&Principal::admin(), &upload).await);
        if let Some(url) = self.insist(offer).await.ok()?.upload {
            assert!(self.blobs.upload(&url, text.into()).await);
        }
        Some(upload.content.digest)
    }

    async fn push_state(self: &Arc<Self>, workspace: WorkspaceName) -> Option<()> {
        let state = state(self.oracle.lock().serial_of(&workspace) + 1, "a person");
        let push = StatePush {
            digest: self.upload(UploadKind::State, state).await?,
            force: false,
            import: None,
            root: None,
        };
        self.insist(call!(
            [workspace, push]
                | api
                | api.states().push_state(&Principal::admin(), &workspace, &push).await
        ))
        .await
        .ok()?;
        self.oracle.lock().delivered(&push.digest, None);
        Some(())
    }

    /// A careful operator, who frees a workspace only once its engine or its lost machine is dead.
    pub(crate) async fn keep_recovering(self: Arc<Self>) {
        loop {
            self.pause(10_000..=60_000).await;
            let locks = self.oracle.lock().abandoned_locks();
            for (user, at) in locks {
                self.count("lock left behind");
                self.unlock(user, at).await;
            }
            let interrupted = self.oracle.lock().recoverable();
            for (name, job) in interrupted {
                let resume = call!(
                    [name, job]
                        | api
                        | api
                            .states()
                            .resume_workspace(&Principal::admin(), &name, Some(&job))
                            .await
                );
                let _ = self.insist(resume).await;
            }
        }
    }

    /// With only the queue's faults left, a job must succeed in good time, although the other
    /// pool is full and may be broken.
    pub(crate) async fn probe(self: &Arc<Self>) {
        for _ in 0..=self.layout.max {
            self.submit(on_git(Operation::Plan, "crowd", Some("odd"))).await.unwrap();
        }
        let job = self.submit(on_git(Operation::Apply, "probe", None)).await.unwrap();
        let deadline = self.time.now() + PROBE_TIME + self.cloud.grace_of_strays();
        while !self.oracle.lock().status_of(&job).is_final() && self.time.now() < deadline {
            self.time.sleep(Duration::from_secs(5)).await;
        }
        let mut oracle = self.oracle.lock();
        let status = oracle.status_of(&job);
        if status != JobStatus::Succeeded {
            let invariant = if self.layout.has_broken_pool { 8 } else { 10 };
            oracle.fail(
                invariant,
                format!(
                    "{job} is {} in a sound pool, with no fault but the queue's",
                    status.as_str()
                ),
            );
        }
    }
}
