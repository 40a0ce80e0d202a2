//! Making sure that a job has the right state, and the current outputs of the roots that it reads.

use std::collections::BTreeMap;
use std::path::Path;
use std::path::PathBuf;

use tfleet_affected::RepositoryConfig;
use tfleet_api_types::{Assignment, RootQuery};
use tfleet_stages::{Parsed, Planned, Root};
use tfleet_types::{LogKind, Problem, ProblemCode, Source, WorkspaceKey};

use super::{Pipeline, unless_stopped};
use crate::Result;
use crate::moves::NewRoot;

/// The state files written for `terraform_remote_state`, each with the workspace and the state
/// version that its outputs came from.
#[derive(Default)]
pub(super) struct PlacedOutputs(BTreeMap<PathBuf, (WorkspaceKey, u64)>);

impl PlacedOutputs {
    pub(super) fn workspace_of(&self, file: &Path) -> Option<&WorkspaceKey> {
        self.0.get(file).map(|(workspace, _)| workspace)
    }

    /// The state versions that `planned` has read. The plan goes stale when any of them changes.
    pub(super) fn read_by(
        self,
        root: &Root,
        planned: &mut Planned,
    ) -> Result<BTreeMap<WorkspaceKey, u64>> {
        let Self(mut files) = self;
        files.keys().try_for_each(|file| planned.mask_outputs_in(file))?;
        if !files.is_empty()
            && let Some(read) = root.local_states_read_by(planned)?
        {
            files.retain(|file, _| read.contains(file));
        }

        Ok(files.into_values().collect())
    }
}

impl Pipeline<'_> {
    /// For a git source, makes the checks that the CLI makes on a local directory before uploading.
    pub(super) async fn check_root(&self, parsed: &Parsed) -> Result<()> {
        let Assignment { root, source, state, is_one_shot, .. } = self.assignment;
        let has_no_state = state.managed.is_none() && state.backend.is_none();
        self.journal.note(|progress| {
            progress.addresses = parsed.module().first_addresses();
            progress.has_no_state = has_no_state;
        });
        let (Some(id), Source::Git(_)) = (root, source) else { return Ok(()) };
        let top = &self.work.tree();
        let dir = &top.join(&id.dir);
        if *is_one_shot {
            RepositoryConfig::around(dir, top)?.check_no_server()?;
        }
        if !has_no_state
            || !self.assignment.uses_default_workspace
            || parsed.module().has_cloud_block()
        {
            return Ok(());
        }
        let root = NewRoot { id, dir, top, module: Some(parsed.module()) };
        let finding = root.find_moves(|query| self.client.look_up_root_for_job(query));
        let (moves, view) = unless_stopped(&self.shell, finding).await?;
        root.check_not_moved(&moves, &view)
    }

    /// Tells the server which state the root's own backend holds. Before an apply, the server
    /// refuses a state that is not this workspace's.
    pub(super) async fn report_backend(&self, root: &Root) -> Result<Option<usize>> {
        let Some(found) = root.read_backend().await? else { return Ok(None) };
        unless_stopped(&self.shell, self.client.report_backend(&found)).await?;
        Ok(Some(found.resources))
    }

    pub(super) async fn place_outputs(&self, root: &Root) -> Result<PlacedOutputs> {
        let reads = self.assignment.root.as_ref().map(|id| root.local_reads(id)).transpose()?;
        let Some((reads, id)) = reads.flatten().zip(self.assignment.root.as_ref()) else {
            return Ok(PlacedOutputs::default());
        };
        let query = RootQuery { root: id.clone(), with_neighbours: true };
        let view = unless_stopped(&self.shell, self.client.look_up_root_for_job(query)).await?;
        let mut files = BTreeMap::new();
        for other in reads.roots_among(view.neighbours) {
            let placed = async {
                let Some(found) = self.client.root_outputs(&other.id).await? else { return Ok(()) };
                reads.place(&other.file, Some(&found.outputs))?;
                let (name, version) = (found.workspace, found.version);
                self.log.info(&format!(
                    "Outputs of {}: version {version} of workspace {name}",
                    other.id
                ));
                files.insert(
                    other.file.clone(),
                    (
                        WorkspaceKey { team: self.assignment.team.clone(), id: found.workspace_id },
                        version,
                    ),
                );
                Ok(())
            };
            match unless_stopped(&self.shell, placed).await {
                // A computed path may never point to this root. If it does, the
                // engine finds no file.
                Err(
                    problem @ Problem { code: ProblemCode::Conflict | ProblemCode::Invalid, .. },
                ) if !other.is_certain => {
                    let _ = reads.place(&other.file, None);
                    self.log.write(LogKind::Warning, &format!("Warning: {problem}"));
                }
                placed => placed?,
            }
        }
        Ok(PlacedOutputs(files))
    }
}
