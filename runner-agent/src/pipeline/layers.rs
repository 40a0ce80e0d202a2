//! What a job tells the server about the outputs that it reads and gives, and previews of those.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tfleet_client::Payload;
use tfleet_files::relative;
use tfleet_stages::{Place, Planned, RemoteState, Root, prepare_rehearsal};
use tfleet_types::{
    Digest, DryRun, JobKind, LogKind, OutputHashes, OutputNames, OutputRead, PlannedOutput,
    Problem, Result, RootId, RootSummary, StateAddress, limits,
};

use super::states::PlacedOutputs;
use super::{JobOutput, Pipeline};

impl Pipeline<'_> {
    fn address_of(
        &self,
        state: &RemoteState,
        root: &Root,
        placed: &PlacedOutputs,
    ) -> Option<StateAddress> {
        match state.place(root)? {
            Place::File(file) => placed.workspace_of(&file).map(StateAddress::of_workspace),
            Place::Cloud { host, address } => {
                host.is_none_or(|it| self.cloud_hosts().contains(&it)).then_some(address)
            }
            Place::Backend(address) => Some(address),
        }
    }

    /// The root at `way` from the job's own, in the same repository.
    fn neighbour(&self, way: &Path) -> Option<RootId> {
        let own = self.assignment.root.as_ref()?;
        let mut dir: Vec<_> = own.dir.as_str().split('/').filter(|it| !it.is_empty()).collect();
        for step in way {
            if step == ".." {
                dir.pop()?;
            } else {
                dir.push(step.to_str()?);
            }
        }
        let (repository, cli_workspace) = (own.repository.clone(), own.cli_workspace.clone());
        Some(RootId {
            repository,
            dir: dir.join("/").parse().ok()?,
            cli_workspace,
            ..RootId::default()
        })
    }

    fn json_within(
        &self,
        what: &str,
        value: &impl Serialize,
        limit: u64,
    ) -> Result<Option<Payload>> {
        let json = serde_json::to_vec(value).map_err(|error| Problem::failed(error.to_string()))?;
        if let Err(problem) = limits::check(what, json.len() as u64, limit) {
            self.log.write(LogKind::Warning, &format!("Warning: {problem}, and is left out"));
            return Ok(None);
        }
        Ok(Some(Payload::Bytes(json.into())))
    }

    async fn upload_json(&self, what: &str, value: &impl Serialize) -> Result<Option<Digest>> {
        match self.json_within(what, value, limits::RESULTS_BYTES)? {
            Some(json) => self.upload_artifact(json).await.map(Some),
            None => Ok(None),
        }
    }

    /// Uploads what the plan reads and uses, and the outputs that it changes.
    pub(super) async fn summarize_plan(
        &self,
        root: &Root,
        planned: &Planned,
        placed: &PlacedOutputs,
        output: &mut JobOutput,
    ) -> Result<()> {
        if !planned.changed_outputs.is_empty() && !self.assignment.kind.is_change() {
            output.artifacts.planned_outputs =
                self.upload_json("the list of planned outputs", &planned.changed_outputs).await?;
        }
        if self.assignment.kind.dry_run().is_some() {
            return Ok(());
        }
        let mut found = BTreeMap::<_, (OutputNames, OutputHashes)>::new();
        for (state, names) in root.remote_states_read_by(&planned.json)? {
            let Some(address) = self.address_of(&state, root, placed) else { continue };
            let (all, _) =
                found.entry(address).or_insert_with(|| (OutputNames::default(), state.outputs()));
            *all = all.iter().chain(names.iter()).cloned().collect();
        }
        for (way, hashes) in root.dependency_outputs() {
            let address =
                self.neighbour(&way).map(|it| StateAddress::of_root(&self.assignment.team, &it));
            found.extend(address.map(|it| (it, (OutputNames::all(), hashes))));
        }
        let read = |(from, (outputs, hashes)): (_, (_, OutputHashes))| OutputRead {
            from,
            hash: hashes.hash_of(&outputs),
            outputs,
        };
        let dir = self.assignment.root.as_ref().map_or(&self.assignment.layout.dir, |it| &it.dir);
        let summary = RootSummary {
            reads: found.into_iter().map(read).collect(),
            uses: root.uses(dir.as_ref())?,
        };
        let digest = self.upload_json("the summary of the root", &summary).await?;
        self.journal.note(|progress| progress.root_summary = digest);
        Ok(())
    }

    /// Only a change can alter a managed state, but anyone can alter the user's own backend.
    pub(super) async fn summarize_state(&self, root: &Root, output: &mut JobOutput) -> Result<()> {
        let has_changed = self.stop_signal.is_applying();
        if !(has_changed || root.has_own_backend() && self.assignment.kind == JobKind::Plan) {
            return Ok(());
        }
        let is_news =
            |serial| has_changed || self.assignment.state.summarized_serial != Some(serial);
        if let Some(summary) = root.summarize_state().await?.filter(|it| is_news(it.serial)) {
            let json =
                self.json_within("the summary of the state", &summary, limits::SUMMARY_BYTES)?;
            output.state_summary = json.map(|json| (summary.serial, json));
        }
        Ok(())
    }

    /// Prepares the files of a preview or a rehearsal. Returns the planned outputs of the other roots
    /// in the repository, by their paths from the job's own.
    pub(super) fn prepare_dry_run(
        &self,
    ) -> Result<BTreeMap<PathBuf, BTreeMap<String, PlannedOutput>>> {
        let upstream = &self.assignment.planned_outputs;
        match self.assignment.kind.dry_run() {
            Some(DryRun::Rehearsal { any_engine, providers, .. }) => {
                prepare_rehearsal(&self.work.find_root()?, *any_engine, providers.as_ref())?
            }
            Some(DryRun::Preview { .. }) => self
                .log
                .info("This is a preview with the outputs of other plans. It cannot be applied."),
            _ => {}
        }
        self.log.mask_marked(
            upstream
                .iter()
                .flat_map(|it| it.outputs.values())
                .filter(|it| it.sensitive)
                .map(|it| &it.value),
        );
        let way = |to: &RootId| {
            let own =
                self.assignment.root.as_ref().filter(|own| own.repository == to.repository)?;
            Some(relative(&Path::new("/").join(&own.dir), &Path::new("/").join(&to.dir)))
        };
        Ok(upstream
            .iter()
            .filter_map(|it| Some((way(it.root.as_ref()?)?, it.outputs.clone())))
            .collect())
    }

    pub(super) async fn read_planned_outputs(
        &self,
        root: &Root,
        placed: &PlacedOutputs,
    ) -> Result<()> {
        match &self.assignment.planned_outputs[..] {
            [] => Ok(()),
            upstream => {
                root.read_planned_outputs(upstream, |state| self.address_of(state, root, placed))
                    .await
            }
        }
    }
}
