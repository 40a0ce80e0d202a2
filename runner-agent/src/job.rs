//! One job, from its claim to its report.

use crate::credentials::CredentialSource;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tfleet_config::HookPoint;

use bytes::Bytes;
use tempfile::TempPath;
use tfleet_api_types::{
    Assignment, Claim, JobUploadKind, Outcome, Report, SALVAGE_DIR, SalvageLabel,
};
use tfleet_cache::ToolSources;
use tfleet_client::{Client, Payload};
use tfleet_files::{Context, WorkDir, remove_tree};
use tfleet_log::Log;
use tfleet_process::{MARK, RunnerProcesses, Shell, Stop};
use tfleet_types::{Problem, ProblemCode};
use tokio::task::JoinSet;

use crate::cache::TeamCache;
use crate::checkpoint::keep_for_salvage;
use crate::control::{StopSignal, keep_lease};
use crate::journal::Journal;
use crate::pipeline::{JobOutput, Pipeline, unless_stopped};
use crate::results::within_limit;
use crate::watchdog::Watchdog;
use crate::work_dir_lock::WorkDirLock;
use crate::{Agent, Result, changed_files, results};

/// How long one call retries the control plane before its caller decides whether to go on.
const CALL_PATIENCE: Duration = Duration::from_secs(1);

struct Job<'a> {
    agent: &'a Agent,
    assignment: Assignment,
    client: Client,
    journal: Arc<Journal>,
    stop_signal: Arc<StopSignal>,
    log: Log,
    started: Instant,
    /// An archive of the files that the apply wrote or removed. It outlives the work directory.
    changed_files: OnceLock<TempPath>,
}

/// Runs one job. An error means that its outcome never reached the control plane.
pub(crate) async fn run(
    agent: &Agent,
    client: &Client,
    assignment: Assignment,
) -> Result<ControlFlow<()>> {
    let salvage = agent.options.directories.dir.join(SALVAGE_DIR);
    fs::create_dir_all(&salvage).doing("make", &salvage)?;
    let label = serde_json::to_vec(&SalvageLabel { job: assignment.job.clone() });
    keep_for_salvage(&salvage, "label.json", &label.unwrap_or_default());
    let journal =
        Arc::new(Journal::new(&agent.options.directories.dir, assignment.stages.clone())?);
    let sink = Arc::clone(&journal);
    let mut job = Job {
        agent,
        client: client
            .with_token(assignment.job_token.clone())
            .retrying_for(CALL_PATIENCE)
            .trusting_its_token(),
        assignment,
        journal,
        stop_signal: Arc::default(),
        log: Log::new(move |kind, text, step| sink.write(kind, text, step)),
        started: Instant::now(),
        changed_files: OnceLock::new(),
    };
    let _background = job.start_background();
    let mut output = JobOutput::default();
    // Held until the job is reported, so that the workspace's next job gets this job's state.
    let work_dir_lock = job.lock_work_dir(client).await;
    let result = match &work_dir_lock {
        Ok(work_dir_lock) => job.work(work_dir_lock, &mut output).await,
        Err(problem) => Err(problem.clone()),
    };
    job.journal.close();
    results::mask(&mut output.results, &job.log);
    for state in output.state.iter().chain(&output.errored_state) {
        results::note_state(&mut output.results, state, &job.log);
    }
    job.deliver(job.outcome(result), output).await?;
    remove_tree(&salvage)?;
    // Exit after a job that exceeded a limit: its leftover files could count against the next job.
    Ok(match job.stop_signal.outcome() {
        Some(Outcome::Failed { .. }) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    })
}

impl Job<'_> {
    fn patience(&self) -> Duration {
        Duration::from_millis(self.assignment.patience_ms)
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(self.assignment.timeout_ms)
    }

    /// Starts heartbeats, log shipping, and the watch for shutdown or timeout. The tasks end when
    /// the returned set is dropped.
    fn start_background(&self) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        let (client, stop_signal, patience) =
            (self.client.clone(), Arc::clone(&self.stop_signal), self.patience());
        tasks.spawn(async move { keep_lease(&client, &stop_signal, patience).await });

        let (client, journal) = (self.client.clone(), Arc::clone(&self.journal));
        tasks.spawn(async move { journal.keep_shipping(&client).await });

        let (stop_signal, mut shutdown, timeout) =
            (Arc::clone(&self.stop_signal), self.agent.shutdown.clone(), self.timeout());
        tasks.spawn(async move {
            let outcome = tokio::select! {
                _ = shutdown.wait_for(|&down| down) => Outcome::RunnerShutDown,
                () = tokio::time::sleep(timeout) => Outcome::Stopped,
            };
            stop_signal.request_stop(Stop::Interrupt, outcome);
        });
        tasks
    }

    fn shell(&self, scratch: PathBuf) -> Shell {
        let grace = Duration::from_millis(self.assignment.cancel_grace_ms);
        Shell {
            env: self.environment(),
            stop: self.stop_signal.subscribe(),
            grace,
            scratch,
            transcript: None,
        }
    }

    async fn lock_work_dir(&mut self, runner: &Client) -> Result<WorkDirLock> {
        let Assignment { team, workspace_id, .. } = &self.assignment;
        let options = &self.agent.options;
        let home = options.directories.work_dir.join(team.as_str()).join(workspace_id.as_str());
        let shell = self.shell(options.directories.dir.clone());
        let work_dir_lock =
            unless_stopped(&shell, WorkDirLock::take(&home, &options.machine, &self.log)).await?;
        // The job that we waited for may have been an apply. Claim again to get the current state.
        if work_dir_lock.waited
            && let Claim::Run(again) = unless_stopped(&shell, runner.claim()).await?
            && again.job_token == self.assignment.job_token
        {
            self.journal.note(|progress| progress.generation = Some(again.state.generation));
            self.assignment = *again;
        }
        Ok(work_dir_lock)
    }

    /// Runs the stages, and leaves no file or process behind.
    async fn work(&self, work_dir_lock: &WorkDirLock, output: &mut JobOutput) -> Result<()> {
        let Assignment { layout, mirrors, .. } = &self.assignment;
        let options = &self.agent.options;
        let work = WorkDir::new(work_dir_lock.dir.clone(), layout.clone());
        let mut shell = self.shell(work.scratch());

        remove_tree(work.base())?;
        fs::create_dir_all(work.scratch()).doing("make", &work.scratch())?;
        let to_stop = (Arc::clone(&self.stop_signal), self.log.clone());
        let watchdog = Watchdog::start(&self.assignment, &work, options, to_stop)?;
        let client = self.client.retrying_for(self.patience());
        let source = CredentialSource {
            assignment: &self.assignment,
            client: client.clone(),
            log: self.log.clone(),
            base: shell.env.clone(),
            scratch: work.scratch(),
            agent: &self.agent.program,
        };
        let credentials = unless_stopped(
            &shell,
            source.start(self.assignment.access.clone(), &self.assignment.variable_sets, false),
        )
        .await?;
        let engine_shell = Shell { env: credentials.for_engine.clone(), ..shell.clone() };
        shell.env.clone_from(&credentials.for_tools);
        let pipeline = Pipeline {
            credential_source: source,
            credentials: credentials.into(),
            assignment: &self.assignment,
            client,
            work: work.clone(),
            tools: ToolSources {
                cache: options.directories.engine_dir.clone(),
                unpacked_providers: options.unpacked_providers.clone(),
                has_early_hooks: self.assignment.options.workflow.is_some()
                    || self.assignment.hooks.iter().any(|it| it.when <= HookPoint::BeforeInit),
                mirrors: mirrors.clone(),
                speed_ups: self.assignment.speed_ups,
                shared: Arc::new(TeamCache::new(&self.client, self.log.clone())),
            },
            salvage: options.directories.dir.join(SALVAGE_DIR),
            spare_trees: (options.spare_trees && self.assignment.speed_ups)
                .then(|| options.directories.engine_dir.join("trees")),
            spare_tree: Default::default(),
            about: options.about.as_deref(),
            shell,
            engine_shell,
            log: self.log.clone(),
            journal: &self.journal,
            stop_signal: &self.stop_signal,
            timings: Default::default(),
            cloud_proxy: OnceLock::new(),
        };
        let result = pipeline.run(output).await;
        watchdog.finish(result.is_err());
        output.results.timings = pipeline.timings.into_inner();

        let have_ended = RunnerProcesses::of(options.machine.as_str(), self.agent.session).kill();
        if self.stop_signal.is_applying() && self.assignment.kind.applies_a_plan() {
            let (job, dir) = (&self.assignment.job, &options.directories.dir);
            if let Some(archive) = changed_files::keep(job, &work, dir, &self.log) {
                self.changed_files.get_or_init(|| archive);
            }
        }
        if !have_ended {
            self.log.info("Some of the job's processes could not be ended");
        } else if let Some(tree) = pipeline.spare_tree.into_inner() {
            // On failure, whatever remains of the tree is removed below.
            let _ = tree.keep_for_reuse();
        }
        if let Err(problem) = remove_tree(work.base()) {
            self.log.info(&problem.message);
        }
        result
    }

    fn environment(&self) -> BTreeMap<OsString, OsString> {
        let allowed = &self.assignment.environment;
        // If the agent runs in a Coder workspace, `CODER_*` would describe that
        // workspace to the template.
        let misleads =
            |name: &str| self.assignment.template.is_some() && name.starts_with("CODER_");
        let passed = std::env::vars_os()
            .filter(|(name, _)| name.to_str().is_some_and(|n| allowed.passes(n) && !misleads(n)));
        let set = allowed.set.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let ours = [(MARK, self.agent.options.machine.as_str()), ("GIT_TERMINAL_PROMPT", "0")];
        let mut environment: BTreeMap<_, _> = passed
            .chain(set.chain(ours).map(|(name, value)| (name.into(), value.into())))
            .collect();
        // Git sets these in its hooks. They would point every git command at the hook's repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            environment.remove(&OsString::from(name));
        }
        environment
    }

    fn outcome(&self, result: Result<()>) -> Outcome {
        match (result, self.stop_signal.outcome()) {
            (Ok(()), _) => Outcome::Succeeded,
            (Err(_), Some(stopped)) => stopped.clone(),
            // The job is not at fault, so it should get another runner.
            (Err(Problem { code: ProblemCode::Unavailable | ProblemCode::Fenced, .. }), None) => {
                Outcome::RunnerShutDown
            }
            (Err(problem), None) => {
                Outcome::Failed { error: self.log.redact(self.name_runner(problem)).bounded() }
            }
        }
    }

    /// Adds the kind of runner to a vague error, since a missing file, tool or host may only be out
    /// of this runner's reach.
    fn name_runner(&self, problem: Problem) -> Problem {
        let is_vague = problem.code == ProblemCode::Failed && problem.diagnostics.is_empty();
        let Some(about) = self.agent.options.about.as_ref().filter(|_| is_vague) else {
            return problem;
        };
        let before = problem.hint.as_ref().map(|hint| format!("{hint}; ")).unwrap_or_default();
        problem.hint(format!(
            "{before}the job ran in {about}; docs/guides/runners.md says what such a runner can reach"
        ))
    }

    /// Sends the final report, and retries until the control plane accepts it or time runs out.
    async fn deliver(&self, outcome: Outcome, output: JobOutput) -> Result<()> {
        let results = Payload::Bytes(within_limit(output.results.clone())?);
        let spare =
            if self.stop_signal.is_applying() { self.timeout() } else { self.started.elapsed() };
        let (give_up_after, ready) = (spare.saturating_add(self.patience()), Instant::now());
        loop {
            // After a shutdown signal, keep trying briefly, in case the control plane
            // is restarting.
            let last_try =
                *self.agent.shutdown.borrow() && ready.elapsed() > self.agent.options.last_chance;
            let Err(problem) = self.report(&outcome, &output, &results).await else {
                return Ok(());
            };
            match problem.code {
                // The lease is lost, but the server has still stored the job's states aside.
                ProblemCode::Fenced => return Ok(()),
                ProblemCode::Unavailable | ProblemCode::Failed
                    if !last_try && self.started.elapsed() < give_up_after =>
                {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
                _ => return Err(problem),
            }
        }
    }

    async fn report(&self, outcome: &Outcome, output: &JobOutput, results: &Payload) -> Result<()> {
        let upload_state = async |state: &Option<Bytes>| match state.clone().map(Payload::Bytes) {
            Some(state) => self.client.job_upload(JobUploadKind::State, &state).await.map(Some),
            None => Ok(None),
        };
        // Upload the files first, so that the log can say why they were refused.
        let files_and_log = async {
            let files = changed_files::upload(self.changed_files.get(), &self.client, &self.log);
            (files.await, self.journal.flush(&self.client).await)
        };
        let summary = async {
            let Some((serial, json)) = &output.state_summary else { return Ok(None) };
            let digest =
                unless_refused(self.client.job_upload(JobUploadKind::Artifact, json).await);
            digest.map(|it| Some(*serial).zip(it))
        };
        let (state, errored_state, results, summary, (changed_files, log)) = tokio::join!(
            upload_state(&output.state),
            upload_state(&output.errored_state),
            self.client.job_upload(JobUploadKind::Artifact, results),
            summary,
            files_and_log,
        );
        // A refused artifact or log must not block the state. Only an outage delays the report.
        let mut artifacts = output.artifacts.clone();
        artifacts.results = unless_refused(results)?;
        artifacts.state_summary = summary?;
        artifacts.changed_files = changed_files?;
        let update = match unless_refused(log)? {
            Some(update) => update,
            None => self.journal.uploaded().await,
        };
        let report = Report {
            outcome: outcome.clone(),
            progress: update.progress,
            log_chunks: update.log_chunks,
            artifacts,
            state: state?,
            errored_state: errored_state?,
            state_may_lack_resources: output.state_may_lack_resources,
        };
        self.client.finish(&report).await
    }
}

fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(problem) if problem.code == ProblemCode::Unavailable => Err(problem),
        other => Ok(other.ok()),
    }
}
