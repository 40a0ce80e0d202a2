//! `doctor --end-to-end`: an apply, a canceled apply and a destroy on each pool.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::Serialize;
use tfleet_api_types::{JobRequest, JobView, LogQuery, PoolView};
use tfleet_client::{Client, pause};
use tfleet_files::Context;
use tfleet_sources::LocalRoot;
use tfleet_types::{
    Digest, Inputs, JobId, JobStatus, Operation, PoolMode, Problem, ProblemCode, ProviderName,
    Role, Source, Stage, VariableInput, WorkspaceName, format_duration, millis,
};

use super::Outcome;
use crate::connection::server;
use crate::failure::Failure;
use crate::follow::Interrupts;
use crate::request::upload_root;
use crate::ui;
use crate::ui::Output;

/// The test root, which needs no provider. With `hang`, its apply waits to be canceled.
const ROOT: &str = r#"
variable "hang" { type = bool }

resource "terraform_data" "quick" {}

resource "terraform_data" "slow" {
  count = var.hang ? 1 : 0
  provisioner "local-exec" { command = "echo cancel' 'me; sleep 900" }
}
"#;
const HANGING: &str = "cancel me";
/// The time limit for one step, including the start of its runner.
const PATIENCE: Duration = Duration::from_secs(600);

/// The report names no host and no user, so that it can be pasted anywhere.
#[derive(Serialize)]
struct Report {
    client: String,
    server: String,
    pools: Vec<PoolReport>,
}

#[derive(Serialize)]
struct PoolReport {
    pool: String,
    provider: String,
    /// Why the pool was not tested.
    skipped: Option<String>,
    steps: Vec<StepReport>,
}

#[derive(Default, Serialize)]
struct StepReport {
    step: &'static str,
    duration_ms: u64,
    /// From the job's creation until a runner took it.
    queued_ms: Option<u64>,
    engine: Option<String>,
    stages: Vec<Stage>,
    error: Option<String>,
}

pub(super) async fn run(output: Output) -> Outcome {
    let hint = "start `tfleet serve`, and name it with `tfleet login` or TFLEET_URL";
    let client = &server()?.ok_or_else(|| {
        Failure::usage("--end-to-end checks a server's pools, and there is no server", hint)
    })?;
    let status = client.status().await?;
    status.caller.require(Role::Admin, "check the pools end to end")?;
    let dir = tempfile::tempdir().doing("write in", &std::env::temp_dir())?;
    std::fs::write(dir.path().join("main.tf"), ROOT).doing("write in", dir.path())?;
    let root = LocalRoot::open(dir.path()).await?;
    let (source, _) = upload_root(&root, &Inputs::default(), Vec::new(), client).await?;

    ui::note("Running three jobs on each pool. Each may wait for a runner to start.");
    let seed = format!("{} {}", status.now.as_millis(), std::process::id());
    let checks = status.pools.iter().map(|pool| check_pool(client, pool, &source, &seed));
    let pools: Vec<_> = join_all(checks).await.into_iter().collect::<Result<_, _>>()?;
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    let client = format!("{} on {os} {arch}", env!("CARGO_PKG_VERSION"));
    let report = Report { client, server: status.version, pools };
    output.result(&report, Report::describe)?;
    Ok(if report.has_passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn check_pool(
    client: &Client,
    pool: &PoolView,
    source: &Source,
    seed: &str,
) -> Result<PoolReport, Problem> {
    let (name, provider) = (pool.name.to_string(), pool.provider.to_string());
    let workspace = format!("doctor-{}", &Digest::of(format!("{name} {seed}")).as_str()[..12]);
    let mut report = PoolReport { pool: name, provider, skipped: None, steps: Vec::new() };
    report.skipped = match pool {
        PoolView { reserved: true, .. } => Some("it is reserved for bound roots".into()),
        PoolView { mode, .. } if *mode != PoolMode::Open => {
            Some(format!("it is {}", mode.as_str()))
        }
        PoolView { runners: 0, provider, .. } if *provider == ProviderName::external() => {
            Some("none of its machines runs `tfleet runner start`".into())
        }
        _ => None,
    };
    if report.skipped.is_some() {
        return Ok(report);
    }
    let workspace = workspace.parse().map_err(|error| Problem::failed(format!("{error}")))?;
    let mut trial = Trial { client, pool, source, workspace, interrupts: Interrupts::listen()? };
    for (step, operation, hang) in [
        ("apply", Operation::Apply, false),
        ("cancel", Operation::Apply, true),
        ("destroy", Operation::Destroy, false),
    ] {
        let (began, mut done) = (Instant::now(), StepReport { step, ..StepReport::default() });
        let outcome = trial.run_job(operation, hang, &mut done).await;
        // An admin of the fleet also sees the pools of other teams.
        if report.steps.is_empty()
            && outcome.as_ref().is_err_and(|it| it.code == ProblemCode::Forbidden)
        {
            report.skipped = outcome.err().map(|it| it.message);
            break;
        }
        (done.duration_ms, done.error) =
            (millis(began.elapsed()), outcome.err().map(|it| it.message));
        let has_failed = done.error.is_some();
        report.steps.push(done);
        if has_failed {
            break;
        }
    }
    // Orphaning is safe: the test's resources exist only in the workspace's state.
    match client.delete_workspace(&trial.workspace, true).await {
        Err(problem) if problem.code != ProblemCode::NotFound => {
            ui::warn(&format!(
                "could not delete workspace `{}`: {}",
                trial.workspace, problem.message
            ));
        }
        _ => {}
    }
    Ok(report)
}

struct Trial<'a> {
    client: &'a Client,
    pool: &'a PoolView,
    source: &'a Source,
    workspace: WorkspaceName,
    interrupts: Interrupts,
}

impl Trial<'_> {
    async fn run_job(
        &mut self,
        operation: Operation,
        hang: bool,
        report: &mut StepReport,
    ) -> Result<(), Problem> {
        let client = self.client;
        let mut request = JobRequest::new(operation, self.source.clone());
        (request.workspace, request.pool) =
            (Some(self.workspace.clone()), Some(self.pool.name.clone()));
        let value = hang.to_string().into();
        request.inputs.variables.push(VariableInput::Text { name: "hang".into(), value });
        let id = client.submit(&request).await?.id;

        let gave_up = tokio::select! {
            ended = watch(client, &id) => ended.map(|()| None)?,
            () = tokio::time::sleep(PATIENCE) => Some(format!("gave up after {}", format_duration(PATIENCE))),
            () = self.interrupts.next() => Some("interrupted".into()),
        };
        let job = client.job(&id).await?;
        report.queued_ms = job.started_at.map(|at| millis(at.since(job.created_at)));
        report.engine = job.engine.as_ref().map(ToString::to_string);
        report.stages.clone_from(&job.stages);
        if let Some(why) = gave_up {
            client.cancel(&id, true).await?;
            let waits = job.waiting_for.map(|it| format!("; it was waiting for {it}"));
            return Err(Problem::failed(why + &waits.unwrap_or_default()));
        }
        self.judge(job, if hang { JobStatus::Canceled } else { JobStatus::Succeeded }).await
    }

    async fn judge(&self, job: JobView, expected: JobStatus) -> Result<(), Problem> {
        if job.status != expected {
            let unexplained = || Problem::failed(format!("the job is {}", job.status.as_str()));
            return Err(job.error.unwrap_or_else(unexplained));
        }
        if job.pool != self.pool.name {
            return Err(Problem::failed(format!("the job fell back to the pool `{}`", job.pool)));
        }
        let state = self.client.workspace(&self.workspace).await?.state;
        let expected = match (job.operation, expected) {
            (Operation::Destroy, _) => 0,
            (_, JobStatus::Canceled) => 2,
            _ => 1,
        };
        match state.and_then(|state| state.header.resources) {
            Some(found) if found == expected => Ok(()),
            found => Err(Problem::failed(format!(
                "the saved state has {} resources, and not {expected}",
                found.unwrap_or_default()
            ))),
        }
    }
}

/// Reads the log until the job ends, and cancels the job once its apply hangs.
async fn watch(client: &Client, id: &JobId) -> Result<(), Problem> {
    let mut query = LogQuery::default();
    loop {
        let page = client.log_page(id, &query).await?;
        for chunk in &page.chunks {
            if client.log_chunk(chunk).await?.iter().any(|line| line.text.contains(HANGING)) {
                client.cancel(id, false).await?;
            }
        }
        if page.job.status.is_final() {
            return Ok(());
        }
        query = LogQuery { from: query.from + page.chunks.len(), revision: Some(page.revision) };
        tokio::time::sleep(pause(page.retry_after)).await;
    }
}

impl Report {
    fn has_passed(&self) -> bool {
        let mut steps = self.pools.iter().flat_map(|pool| &pool.steps).peekable();
        steps.peek().is_some() && steps.all(|step| step.error.is_none())
    }

    fn describe(&self) -> String {
        let mut text = format!("tfleet {}, server {}\n", self.client, self.server);
        for PoolReport { pool, provider, skipped, steps } in &self.pools {
            let engine = steps.iter().find_map(|step| step.engine.as_ref());
            let engine = engine.map(|it| format!(", {it}")).unwrap_or_default();
            text += &format!("\npool {pool} ({provider}{engine})\n");
            text.extend(skipped.iter().map(|why| format!("  skipped: {why}\n")));
            text.extend(steps.iter().map(StepReport::describe));
        }
        text + if self.has_passed() { "\nPassed.\n" } else { "\nFailed.\n" }
    }
}

impl StepReport {
    fn describe(&self) -> String {
        let seconds = |ms: u64| format!("{:.1}s", Duration::from_millis(ms).as_secs_f64());
        let stages = self.stages.iter().filter(|it| it.duration_ms > 0);
        let stages = stages.map(|it| (it.name.as_str(), it.duration_ms));
        let parts = self.queued_ms.map(|ms| ("queued", ms)).into_iter().chain(stages);
        let parts: Vec<_> = parts.map(|(name, ms)| format!("{name} {}", seconds(ms))).collect();
        let verdict = if self.error.is_some() { "FAILED" } else { "ok" };
        let error = self.error.as_ref().map(|it| format!("    {}\n", ui::plain(it)));
        let (step, time, parts) = (self.step, seconds(self.duration_ms), parts.join(", "));
        format!("  {step:8}{verdict:7}{time:>7}  {parts}\n{}", error.unwrap_or_default())
    }
}
