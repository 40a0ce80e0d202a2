//! One job's stages, in order.

mod changes;
mod cloud;
mod layers;
mod planning;
mod states;
mod workflow;

use crate::cloud_proxy::CloudProxy;
use crate::credentials::{CredentialSource, Credentials};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use tfleet_stages::CloudMode;

use bytes::Bytes;
use parking_lot::Mutex;
use tfleet_api_types::{Assignment, JobDownload, JobUploadKind};
use tfleet_cache::ToolSources;
use tfleet_client::{Client, Payload};
use tfleet_config::HookPoint;
use tfleet_files::WorkDir;
use tfleet_log::Log;
use tfleet_process::Shell;
use tfleet_sources::{ReusableTree, move_stub_out_of_tree};
use tfleet_stages::{Graph, HookContext, Parsed, Request, Root, hide_credentials};
use tfleet_template_stages::{Facts, Template, place_pins};
use tfleet_types::{
    Artifacts, Digest, JobKind, LogKind, Operation, Problem, Results, Source, Span, StageName,
    StageStatus, StateEdit, TemplateAssignment, VariableKind,
};
use tokio::task::JoinSet;

use crate::Result;
use crate::control::StopSignal;
use crate::journal::Journal;

/// Everything that a job has to report, however far it got.
#[derive(Default)]
pub(crate) struct JobOutput {
    pub(crate) results: Results,
    pub(crate) artifacts: Artifacts,
    pub(crate) state: Option<Bytes>,
    pub(crate) errored_state: Option<Bytes>,
    pub(crate) state_may_lack_resources: bool,
    /// The state's serial and summary. It goes with the report, so an outage delays no clean-up.
    pub(crate) state_summary: Option<(u64, Payload)>,
    /// The bundle that a template import made from its git source.
    pub(crate) files: Option<Digest>,
}

impl JobOutput {
    pub(crate) fn take_in(&mut self, Graph { resources, edges, outputs, topology }: Graph) {
        let results = &mut self.results;
        (results.resources, results.edges) = (resources, edges);
        (results.outputs, results.graph) = (outputs, topology);
    }
}

pub(crate) struct Pipeline<'a> {
    pub(crate) assignment: &'a Assignment,
    pub(crate) client: Client,
    pub(crate) credential_source: CredentialSource<'a>,
    pub(crate) credentials: Mutex<Credentials>,
    pub(crate) work: WorkDir,
    pub(crate) tools: ToolSources,
    pub(crate) salvage: PathBuf,
    /// The directory that keeps source trees for later jobs, if that is enabled.
    pub(crate) spare_trees: Option<PathBuf>,
    pub(crate) spare_tree: Mutex<Option<ReusableTree>>,
    /// What kind of runner this is.
    pub(crate) about: Option<&'a str>,
    pub(crate) shell: Shell,
    /// As `shell`, plus the team's environment variables, which nothing needs before init.
    pub(crate) engine_shell: Shell,
    pub(crate) log: Log,
    pub(crate) journal: &'a Journal,
    pub(crate) stop_signal: &'a StopSignal,
    pub(crate) timings: Mutex<Vec<Span>>,
    pub(crate) cloud_proxy: OnceLock<CloudProxy>,
}

pub(crate) async fn unless_stopped<T>(
    shell: &Shell,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        () = shell.stopped() => Err(Problem::failed("the job was stopped")),
        done = work => done,
    }
}

impl<'a> Pipeline<'a> {
    pub(crate) async fn run(&self, output: &mut JobOutput) -> Result<()> {
        hide_credentials(&self.engine_shell, &self.log);

        self.assignment.git_login.iter().for_each(|login| self.log.hide(&login.token));
        if let JobKind::Discover(comparison) = &self.assignment.kind {
            let found = self.stage(StageName::Parse, self.discover(comparison)).await?;
            output.artifacts.discovery = Some(found);
            return Ok(());
        }
        let parsing = async { self.diagnosed(self.parse(output).await).await };
        let (parsed, template) = self.stage(StageName::Parse, parsing).await?;
        let mut root = self.stage(StageName::Init, self.init(parsed)).await?;
        if let Some(template) = &template {
            template.brief(&mut root);
            if self.assignment.kind.operation() == Operation::ImportTemplate {
                return self.import(template, &mut root, output).await;
            }
        }
        let result = self.use_root(&mut root, output).await;
        if self.stop_signal.outcome().is_none() {
            let report = async {
                if self.stop_signal.is_applying() {
                    self.report_backend(&root).await?;
                }
                self.summarize_state(&root, output).await
            };
            // If this fails, the workspace's next job reports the state instead.
            let _ = report.await;
        }
        if !root.was_cut_off() {
            self.journal.note(|progress| progress.locker = None);
        }
        result
    }

    async fn use_root(&self, root: &mut Root, output: &mut JobOutput) -> Result<()> {
        if let Some(edit) = self.assignment.kind.edit() {
            return self.stage(StageName::Apply, self.edit(root, edit, output)).await;
        }
        match &self.assignment.kind {
            JobKind::Test { filters } => {
                return self.stage(StageName::Apply, self.test(root, filters)).await;
            }
            JobKind::Show { address } => {
                return self.stage(StageName::Plan, self.show(root, address, output)).await;
            }
            _ => {}
        }
        if !matches!(self.assignment.source, Source::Plan { .. }) {
            let will_apply = self.assignment.kind.is_change();
            let planning = Box::pin(self.stage(StageName::Plan, self.plan(root, output)));
            let planned = match self.has_hooks_from(HookPoint::BeforePlan) {
                true => planning.await?,
                false => root.plan_with_graph(planning, will_apply).await?,
            };
            if !will_apply {
                output.results.outputs = planned.outputs.clone();
                self.graph(root, root.graph_of_plan(&planned), output).await;
                return unless_stopped(&self.shell, async { Ok(()) }).await;
            }
        } else if self.has_hooks_from(HookPoint::BeforeApply) {
            root.show_plan_json().await?;
        }

        // Run these hooks before asking for the apply permit, so a failure does not
        // use up the plan.
        self.hooks(HookPoint::BeforeApply, Some(root)).await?;
        let guard = self.guard_state(root, output)?;
        self.request_permit(root).await?;
        let mut guarding = JoinSet::new();
        if let Some(guard) = &guard {
            let (looker, uploader, client) =
                (Arc::clone(guard), Arc::clone(guard), self.client.clone());
            guarding.spawn(async move { looker.keep_polling().await });
            guarding.spawn(async move { uploader.keep_uploading(&client).await });
        }
        let applied =
            self.stage(StageName::Apply, self.apply(root, guard.as_deref(), output)).await;
        if applied.is_ok() {
            self.graph(root, root.graph_of_state(), output).await;
        }
        // A hook may have run the engine, and so changed the state.
        if let Some(guard) = guard.as_ref().filter(|_| self.has_hooks_from(HookPoint::AfterApply)) {
            output.state = guard.final_state().state.or(output.state.take());
        }
        applied
    }

    fn has_hooks_from(&self, moment: HookPoint) -> bool {
        self.assignment.options.workflow.is_some()
            || self.assignment.hooks.iter().any(|hook| hook.when >= moment)
    }

    pub(crate) async fn stage<T>(
        &self,
        name: StageName,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        unless_stopped(&self.shell, async { Ok(()) }).await?;
        self.journal.begin_stage(name);
        let (start, started) = (crate::now(), Instant::now());
        let result = work.await;
        let status = match (&result, self.stop_signal.outcome()) {
            (Ok(_), _) => StageStatus::Succeeded,
            (Err(_), Some(_)) => StageStatus::Canceled,
            (Err(_), None) => StageStatus::Failed,
        };
        let (took, failed) = (started.elapsed(), result.is_err());
        self.journal.end_stage(status, took);
        let (action, source, resource) = Default::default();
        let whole =
            Span { stage: name, action, source, resource, start, end: start + took, failed };
        self.timings.lock().extend([whole].into_iter().chain(self.log.take_spans(name, failed)));
        result
    }

    fn read_template(&self, brief: &'a TemplateAssignment) -> Result<Template<'a>> {
        let Assignment { team, job, kind, options, variable_sets, .. } = &self.assignment;
        let mut template = Template::read(&self.work, Facts { brief, team, job }, options.engine)?;
        if matches!(kind, JobKind::ImportTemplate(_)) {
            let ids = variable_sets.variables.iter().map(|variable| &variable.id);
            let names =
                ids.filter(|id| id.kind == VariableKind::Terraform).map(|id| id.name.as_str());
            template.read_form(names.chain(variable_sets.withheld.iter().map(String::as_str)))?;
        }
        Ok(template)
    }

    /// Runs the hooks for `now`. Before init there is no `root`, only its files.
    async fn hooks(&self, now: HookPoint, root: Option<&Root>) -> Result<()> {
        let Assignment { hooks, job, team, workspace, kind, .. } = self.assignment;
        // These hooks may write files, but a saved plan's files must stay as they were reviewed.
        if now <= HookPoint::AfterParse && matches!(self.assignment.source, Source::Plan { .. }) {
            return Ok(());
        }
        let facts = [
            ("TFLEET_JOB", job.as_str()),
            ("TFLEET_TEAM", team.as_str()),
            ("TFLEET_WORKSPACE", workspace.as_str()),
            ("TFLEET_OPERATION", kind.operation().as_str()),
        ];
        for hook in hooks.iter().filter(|hook| hook.when == now) {
            let site = match root {
                Some(root) => HookContext::in_root(root),
                None => HookContext::in_source(&self.work, &self.shell, &self.log)?,
            };
            site.run(hook, &facts).await?;
        }
        Ok(())
    }

    async fn parse(&self, output: &mut JobOutput) -> Result<(Parsed, Option<Template<'a>>)> {
        let assignment = self.assignment;
        assignment.variable_sets.refusal.clone().map_or(Ok(()), Err)?;
        let (fetched, base_cloud_block) = self.fetch().await?.unzip();
        if assignment.kind.operation() == Operation::ImportTemplate && fetched.is_some() {
            output.files = Some(self.keep_files().await?);
        }
        move_stub_out_of_tree(&self.work)?;
        if assignment.template.as_ref().is_some_and(|brief| brief.run.pins.is_some())
            && !matches!(assignment.source, Source::Plan { .. })
        {
            place_pins(&self.download(JobDownload::Pins, "pins.tar.zst").await?, &self.work)?;
        }
        self.hooks(HookPoint::BeforeParse, None).await?;
        let template = assignment.template.as_ref().map(|it| self.read_template(it)).transpose()?;
        let shell = self.steps_before_init().await?;
        let dependency_outputs = self.prepare_dry_run()?;
        let mut inputs = self.inputs(&shell)?;
        inputs.variables.extend(template.iter().flat_map(Template::variables));
        let request = Request {
            work: self.work.clone(),
            reviewed: matches!(assignment.source, Source::Plan { .. }),
            workspace: &assignment.workspace,
            cli_workspace: &assignment.cli_workspace,
            state: &assignment.state,
            inputs: &inputs,
            kept: &assignment.variable_sets.variables,
            engine: assignment.options.engine,
            last_engine: assignment.last_engine,
            engine_version: assignment.options.engine_version.as_deref(),
            cloud: CloudMode {
                is_cloud_workspace: assignment.cloud.is_cloud_workspace,
                is_local_execution: assignment.cloud.is_local_execution,
                is_remote_run: assignment.cloud.is_remote_run,
            },
            dependency_outputs,
            mode: assignment.options.mode,
            tools: &self.tools,
        };
        let mut parsed = Parsed::new(request, shell, self.log.clone()).await?;
        self.check_root(&parsed).await?;
        self.follow_cloud_block(&parsed, &inputs, base_cloud_block.flatten()).await?;
        self.start_cloud_proxy(&mut parsed).await?;
        // Logged after parse, so that the log first says which state the job uses.
        let owners: Vec<_> =
            assignment.variable_sets.owners.iter().map(ToString::to_string).collect();
        let variables = (!owners.is_empty()).then(|| format!("Variables: {}", owners.join(", ")));
        let runner = self.about.map(|about| format!("Runner: {about}"));
        [fetched, variables, runner].iter().flatten().for_each(|fact| self.log.info(fact));
        for variable in &assignment.variable_sets.changed {
            self.log.write(
                LogKind::Warning,
                &format!("Warning: {variable} was set after this plan began"),
            );
        }
        self.journal.note(|progress| progress.backend = parsed.backend().map(str::to_owned));
        self.hooks(HookPoint::AfterParse, None).await?;
        Ok((parsed, template))
    }

    pub(crate) async fn download(&self, wanted: JobDownload, name: &str) -> Result<PathBuf> {
        let path = self.work.scratch().join(name);
        unless_stopped(&self.shell, self.client.job_download(wanted, &path)).await?;
        Ok(path)
    }

    async fn init(&self, parsed: Parsed) -> Result<Root> {
        let roles = self.credentials.lock().roles.clone();
        if let Some(roles) = roles {
            unless_stopped(&self.shell, roles.check()).await?;
        }
        let state =
            match self.assignment.state.managed.as_ref().filter(|_| parsed.backend().is_none()) {
                Some(state) => {
                    let wanted = JobDownload::State { version: state.version };
                    Some(self.download(wanted, "current.tfstate").await?)
                }
                None => None,
            };
        self.hooks(HookPoint::BeforeInit, None).await?;
        let mut root = parsed
            .init(&self.tools, state.as_deref(), &self.assignment.variable_sets.variables)
            .await?;
        root.lock_timeout =
            self.assignment.lock_timeout_ms.map_or(root.lock_timeout, Duration::from_millis);
        self.journal.note(|progress| progress.engine = Some(root.engine().version.clone()));
        if let Some(resources) = self.report_backend(&root).await? {
            self.journal.note(|progress| progress.has_no_state = resources == 0);
        }
        self.steps_after_init(&mut root).await?;
        self.check_is_reviewed(&root).await?;
        self.hooks(HookPoint::AfterInit, Some(&root)).await?;
        let unlocks = matches!(self.assignment.kind.edit(), Some(StateEdit::Unlock { .. }));
        if root.has_own_backend()
            && self.assignment.kind.is_change()
            && !unlocks
            && !self.assignment.kind.is_test()
        {
            self.prepare_to_lock(&root).await?;
        }
        Ok(root)
    }

    async fn show(&self, root: &Root, address: &str, output: &mut JobOutput) -> Result<()> {
        let shown = Payload::File(root.show_resource(address).await?);
        output.artifacts.plan_diff = Some(self.upload_artifact(shown).await?);
        Ok(())
    }

    async fn upload_artifact(&self, payload: Payload) -> Result<Digest> {
        unless_stopped(&self.shell, self.client.job_upload(JobUploadKind::Artifact, &payload)).await
    }

    /// Runs the graph stage. The job's real work is done, so a failure fails only this stage.
    async fn graph(
        &self,
        root: &Root,
        graph: impl Future<Output = Result<Graph>>,
        output: &mut JobOutput,
    ) {
        match self.stage(StageName::Graph, self.graph_with_hooks(root, graph)).await {
            Ok(graph) => output.take_in(graph),
            Err(problem) => self.log.write(LogKind::Warning, &format!("No graph: {problem}")),
        }
    }

    pub(crate) async fn graph_with_hooks(
        &self,
        root: &Root,
        graph: impl Future<Output = Result<Graph>>,
    ) -> Result<Graph> {
        self.hooks(HookPoint::BeforeGraph, Some(root)).await?;
        let graph = graph.await?;
        self.hooks(HookPoint::AfterGraph, Some(root)).await.map(|()| graph)
    }
}
