//! One job's stages, in order.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tfleet_client::{Client, Payload, nonce};
use tfleet_model::wire::{Assignment, Checkpoint, JobDownload, JobUploadKind, LeaveRequest};
use tfleet_model::{
    Artifacts, Locker, LogKind, Problem, Results, Source, StageName, StageStatus, StateEdit,
    StateHeader,
};
use tfleet_process::Shell;
use tfleet_terraform::engine::Supply;
use tfleet_terraform::stages::{Graph, Parsed, Planned, Request, Root, WorkDir};
use tfleet_terraform::{Log, remove_tree, source};
use tokio::task::JoinSet;

use crate::Result;
use crate::checkpoint::{StateGuard, keep_for_salvage, read_state};
use crate::control::Brake;
use crate::credentials::RoleServer;
use crate::journal::Journal;

/// What a job has to report, however far it came.
#[derive(Default)]
pub(crate) struct Harvest {
    pub(crate) results: Results,
    pub(crate) artifacts: Artifacts,
    pub(crate) state: Option<Bytes>,
    pub(crate) errored_state: Option<Bytes>,
    pub(crate) state_may_lack_resources: bool,
}

pub(crate) struct Pipeline<'a> {
    pub(crate) assignment: &'a Assignment,
    pub(crate) client: Client,
    pub(crate) roles: Option<&'a RoleServer<'a>>,
    pub(crate) work: WorkDir,
    pub(crate) supply: Supply,
    pub(crate) salvage: PathBuf,
    pub(crate) shell: Shell,
    pub(crate) log: Log,
    pub(crate) journal: &'a Journal,
    pub(crate) brake: &'a Brake,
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

impl Pipeline<'_> {
    pub(crate) async fn run(&self, harvest: &mut Harvest) -> Result<()> {
        let parsed = self.stage(StageName::Parse, self.parse()).await?;
        let root = self.stage(StageName::Init, self.init(parsed)).await?;
        let result = self.use_root(&root, harvest).await;
        if !root.was_cut_off() {
            self.journal.note(|progress| progress.locker = None);
        }
        result
    }

    async fn use_root(&self, root: &Root, harvest: &mut Harvest) -> Result<()> {
        if let Some(edit) = &self.assignment.edit {
            return self.stage(StageName::Apply, self.edit(root, edit, harvest)).await;
        }
        if !matches!(self.assignment.source, Source::Plan { .. }) {
            let planned = self.stage(StageName::Plan, self.plan(root, harvest)).await?;
            if !self.assignment.operation.is_change() {
                harvest.results.outputs = planned.outputs.clone();
                self.graph(root.graph_of_plan(&planned), harvest).await;
                return unless_stopped(&self.shell, async { Ok(()) }).await;
            }
        }

        // Made before leave, so that a failure here does not spend the plan.
        let guard = self.guard_state(root)?;
        self.ask_leave().await?;
        let mut guarding = JoinSet::new();
        if let Some(guard) = &guard {
            let (looker, uploader, client) =
                (Arc::clone(guard), Arc::clone(guard), self.client.clone());
            guarding.spawn(async move { looker.keep_looking().await });
            guarding.spawn(async move { uploader.keep_uploading(&client).await });
        }
        self.stage(StageName::Apply, self.apply(root, guard.as_deref(), harvest)).await?;
        self.graph(root.graph_of_state(), harvest).await;
        Ok(())
    }

    async fn stage<T>(&self, name: StageName, work: impl Future<Output = Result<T>>) -> Result<T> {
        unless_stopped(&self.shell, async { Ok(()) }).await?;
        self.journal.begin_stage(name);
        let started = Instant::now();
        let result = work.await;
        let status = match (&result, self.brake.outcome()) {
            (Ok(_), _) => StageStatus::Succeeded,
            (Err(_), Some(_)) => StageStatus::Canceled,
            (Err(_), None) => StageStatus::Failed,
        };
        self.journal.end_stage(status, started.elapsed());
        result
    }

    async fn parse(&self) -> Result<Parsed> {
        let assignment = self.assignment;
        let mut fetched = None;
        match &assignment.source {
            Source::Git(git) => {
                let commit = source::fetch(git, &self.work.tree(), &self.shell).await?;
                fetched = Some(format!("Source: {} at {commit}", git.url));
                self.journal.note(|progress| progress.commit = Some(commit));
            }
            Source::Upload { .. } => self.unpack_source(&self.work.tree()).await?,
            Source::Plan { .. } => self.unpack_source(self.work.base()).await?,
        }
        let request = Request {
            work: self.work.clone(),
            reviewed: matches!(assignment.source, Source::Plan { .. }),
            workspace: &assignment.workspace,
            cli_workspace: &assignment.cli_workspace,
            state: &assignment.state,
            inputs: &assignment.inputs,
            engine: assignment.options.engine,
            last_engine: assignment.last_engine,
        };
        let parsed = Parsed::new(request, self.shell.clone(), self.log.clone())?;
        // After parse, since a job first says which state it uses.
        fetched.iter().for_each(|source| self.log.info(source));
        self.journal.note(|progress| progress.backend = parsed.backend().map(str::to_owned));
        Ok(parsed)
    }

    async fn download(&self, wanted: JobDownload, name: &str) -> Result<PathBuf> {
        let path = self.work.scratch().join(name);
        unless_stopped(&self.shell, self.client.job_download(wanted, &path)).await?;
        Ok(path)
    }

    async fn unpack_source(&self, to: &Path) -> Result<()> {
        let bundle = self.download(JobDownload::Source, "source.tar.zst").await?;
        source::unpack(&bundle, to)?;
        remove_tree(&bundle)
    }

    async fn init(&self, parsed: Parsed) -> Result<Root> {
        if let Some(roles) = self.roles {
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
        let root = parsed.init(&self.supply, state.as_deref()).await?;
        self.journal.note(|progress| progress.engine = Some(root.engine().version.clone()));
        let unlocks = matches!(self.assignment.edit, Some(StateEdit::Unlock { .. }));
        if root.has_own_backend() && self.assignment.operation.is_change() && !unlocks {
            self.prepare_to_lock(&root).await?;
        }
        Ok(root)
    }

    /// Fails at once where the job would wait an hour for a dead runner's lock, and leaves word of
    /// how a lock of our own could be known.
    async fn prepare_to_lock(&self, root: &Root) -> Result<()> {
        if let Some(dead) = &self.assignment.state.dead_locker {
            root.check_no_orphaned_lock(dead).await?;
        }
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        self.journal.note(|progress| progress.locker = Some(Locker { host, since: crate::now() }));
        unless_stopped(&self.shell, self.journal.commit(&self.client)).await
    }

    async fn edit(&self, root: &Root, edit: &StateEdit, harvest: &mut Harvest) -> Result<()> {
        let pushed = match edit {
            &StateEdit::Push { version } => {
                Some(self.download(JobDownload::State { version }, "pushed.tfstate").await?)
            }
            _ => None,
        };
        let dead_locker = self.assignment.state.dead_locker.as_ref();
        let command = root.prepare_edit(edit, dead_locker, pushed.as_deref()).await?;
        let guard = self.guard_state(root)?;
        self.ask_leave().await?;
        // A managed state is stored already.
        if root.has_own_backend() {
            unless_stopped(&self.shell, self.back_up(root)).await?;
        }
        let edited = root.edit(command).await;
        harvest.state = guard.and_then(|guard| guard.final_state().state);
        harvest.errored_state = read_state(&root.errored_state_file()).map(|(_, state)| state);
        edited?;
        // A recovery compares with the latest copy.
        if pushed.is_some() {
            unless_stopped(&self.shell, self.back_up(root)).await?;
        }
        Ok(())
    }

    async fn back_up(&self, root: &Root) -> Result<()> {
        let state = root.pull_state().await?;
        // A backend with no state gives nothing, or one without a lineage.
        if state.trim_ascii().is_empty()
            || StateHeader::parse(&state).is_ok_and(|state| state.lineage.is_empty())
        {
            return Ok(());
        }
        let digest =
            self.client.job_upload(JobUploadKind::State, &Payload::Bytes(state.into())).await?;
        self.client.checkpoint(&Checkpoint { digest, backup: true }).await?;
        self.log.info("Saved the backend's state; see `tfleet state list`");
        Ok(())
    }

    async fn plan(&self, root: &Root, harvest: &mut Harvest) -> Result<Planned> {
        let will_apply = self.assignment.operation.is_change();
        let planned = root.plan(&self.assignment.options, will_apply).await?;
        self.journal.note(|progress| progress.plan = Some(planned.summary.clone()));
        harvest.results.replacements.clone_from(&planned.replacements);

        let upload = async |path: &Path| {
            let payload = Payload::File(path.to_owned());
            let digest = self.client.job_upload(JobUploadKind::Artifact, &payload);
            unless_stopped(&self.shell, digest).await.map(Some)
        };
        let artifacts = &mut harvest.artifacts;
        (artifacts.plan_json, artifacts.plan_diff) =
            tokio::try_join!(upload(&planned.json), upload(&planned.diff))?;
        self.journal.note(|progress| progress.plan_json.clone_from(&artifacts.plan_json));
        if !will_apply {
            let saved = self.work.scratch().join("saved-plan.tar.zst");
            root.save_plan(&planned, &saved)?;
            artifacts.saved_plan = upload(&saved).await?;
        }
        Ok(planned)
    }

    fn guard_state(&self, root: &Root) -> Result<Option<Arc<StateGuard>>> {
        let current = self.assignment.state.managed.as_ref().map(|state| state.header.clone());
        root.state_file()
            .map(|file| StateGuard::new(file, current, &self.salvage).map(Arc::new))
            .transpose()
    }

    async fn ask_leave(&self) -> Result<()> {
        // The answer may be lost after leave was given, so we ask until we hear or are stopped.
        let client = self.client.with_patience(Duration::MAX);
        unless_stopped(&self.shell, async {
            let update = self.journal.flush(&client).await?;
            client.leave(&LeaveRequest { nonce: nonce(), update }).await
        })
        .await?;
        self.brake.begin_apply();
        Ok(())
    }

    async fn apply(
        &self,
        root: &Root,
        guard: Option<&StateGuard>,
        harvest: &mut Harvest,
    ) -> Result<()> {
        // If we die, the engine may yet write this file.
        let _ = std::os::unix::fs::symlink(
            root.errored_state_file(),
            self.salvage.join("errored.tfstate"),
        );
        let applied = root.apply(&self.assignment.options, self.salvage.join("apply.log")).await;
        harvest.errored_state = read_state(&root.errored_state_file()).map(|(_, state)| state);
        if let Some(state) = &harvest.errored_state {
            keep_for_salvage(&self.salvage, "errored.tfstate", state);
        }
        let last = guard.map(StateGuard::final_state);
        let damaged = last.as_ref().is_some_and(|last| last.damaged);
        harvest.state = last.and_then(|last| last.state);
        if let Some(state) = &harvest.state {
            keep_for_salvage(&self.salvage, "final.tfstate", state);
        }
        harvest.state_may_lack_resources = applied.cut_off || damaged;
        if harvest.state_may_lack_resources {
            let workspace = &self.assignment.workspace;
            let warning =
                format!("The state may lack resources; see `tfleet workspace recover {workspace}`");
            self.log.write(LogKind::Warning, &warning);
        }
        harvest.results.outputs = applied.outputs?;
        if damaged {
            Err(Problem::failed("the engine left its state file damaged"))
        } else {
            Ok(())
        }
    }

    /// The work is done by now, so a failure here fails the stage alone.
    async fn graph(&self, graph: impl Future<Output = Result<Graph>>, harvest: &mut Harvest) {
        match self.stage(StageName::Graph, graph).await {
            Ok(Graph { resources, edges, outputs }) => {
                let results = &mut harvest.results;
                (results.resources, results.edges, results.outputs) = (resources, edges, outputs);
            }
            Err(problem) => self.log.write(LogKind::Warning, &format!("No graph: {problem}")),
        }
    }
}
