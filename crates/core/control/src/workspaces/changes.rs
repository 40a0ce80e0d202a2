//! Tells the features which workspaces have changed.

use std::sync::atomic::Ordering;

use futures_util::{StreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tfleet_ports::{Key, Query};
use tfleet_types::{
    ArtifactRef, Job, JobRef, RootSummary, StateSummary, TeamName, Workspace, WorkspaceKey, limits,
};

use crate::storage::db::{Core, Record};
use crate::storage::records::partition;
use crate::{Error, Result, Workspaces};

const BATCH: usize = 50;
/// Each may hold a state in memory.
const SIDE_BY_SIDE: usize = 2;

/// What is known about a workspace. A part is `None` if it cannot be read, and so is not news.
pub struct Summaries {
    pub state: Option<StateSummary>,
    /// With the job that planned the root, unless the workspace has no root now.
    pub root: Option<(Option<Job>, RootSummary)>,
}

/// Marks that the workspaces of format 1 have been reported.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct AllReported;

impl Record for AllReported {
    type Owner = Core;
    type Id = ();

    fn id(&self) {}

    fn key((): &()) -> Key {
        Key::new("all-reported", "mark")
    }
}

impl Workspaces {
    pub(crate) async fn report_all_changes(&self) -> Result<()> {
        if !self.has_reported_old_workspaces.load(Ordering::Relaxed) {
            self.mark_old_workspaces().await?;
            self.has_reported_old_workspaces.store(true, Ordering::Relaxed);
        }
        let (mut query, mut outcome) = (Query::new(partition::CHANGED, BATCH), Ok(()));
        loop {
            let (next, reported) = self.report_batch(&query).await?;
            (query.after, outcome) = (next, outcome.and(reported));
            if query.after.is_none() {
                return outcome;
            }
        }
    }

    /// For a query that should show what its caller has just changed.
    pub async fn report_changes_of(&self, team: &TeamName) -> Result<()> {
        self.report_batch(&Query::new(partition::CHANGED, BATCH).prefix(format!("{team}#")))
            .await?
            .1
    }

    /// Returns where the next batch starts. One workspace's failure does not stop the others.
    async fn report_batch(&self, query: &Query) -> Result<(Option<String>, Result<()>)> {
        let entries = self.db.entries::<Workspace>(query).await?;
        let next = entries.get(BATCH - 1).map(|last| last.sort.clone());
        let reports: Vec<_> =
            entries.into_iter().map(|entry| self.report_change(entry.id)).collect();
        let outcomes: Vec<_> = stream::iter(reports).buffer_unordered(SIDE_BY_SIDE).collect().await;
        Ok((next, outcomes.into_iter().collect()))
    }

    async fn report_change(&self, at: WorkspaceKey) -> Result<()> {
        let workspace = self.workspace_by_key(&at).await?.record;
        if !workspace.is_unreported {
            return Ok(());
        }
        let summaries = Summaries {
            state: self.state_summary(&workspace).await?,
            root: self.root_summary(&workspace).await?,
        };
        for feature in &self.extensions.features {
            feature.workspace_changed(self, &workspace, &summaries).await?;
        }
        // A slow pass may have overwritten what a newer one told the features.
        let done = |now: &mut Option<Workspace>| {
            now.iter_mut().for_each(|it| it.is_unreported = it.revision != workspace.revision);
            Ok(())
        };
        self.db.edit(&at, done).await
    }

    async fn state_summary(&self, workspace: &Workspace) -> Result<Option<StateSummary>> {
        if let Some((_, artifact)) = &workspace.state_summary
            && let Some((_, summary)) = self.read_summary(workspace, artifact).await?
        {
            return Ok(Some(summary));
        }
        let state = match &workspace.state {
            _ if !workspace.has_state() => return Ok(Some(StateSummary::default())),
            Some(state) if workspace.backend.is_none() => state,
            _ => return Ok(None),
        };
        // A job that never reported has not said which of its state's values are secret.
        let masked = match &state.about.job {
            Some(job) => self.jobs().masked_values_of(&workspace.team, job).await?,
            None => Some(Default::default()),
        };
        let is_masked = |text: &str| masked.as_ref().is_none_or(|it| it.contains(text));
        match self.states().read_state(state.clone(), limits::SUMMARY_BYTES).await {
            Err(Error::Refused(problem)) => {
                tracing::warn!(workspace = %workspace.name, %problem, "its state was not summarised");
                Ok(None)
            }
            file => Ok(StateSummary::of(&file?.json[..], is_masked)),
        }
    }

    async fn root_summary(
        &self,
        workspace: &Workspace,
    ) -> Result<Option<(Option<Job>, RootSummary)>> {
        let Some(artifact) = &workspace.root_summary else { return Ok(Some(Default::default())) };
        Ok(self.read_summary(workspace, artifact).await?.map(|(job, summary)| (Some(job), summary)))
    }

    async fn read_summary<T: DeserializeOwned>(
        &self,
        workspace: &Workspace,
        ArtifactRef { job, digest }: &ArtifactRef,
    ) -> Result<Option<(Job, T)>> {
        let at = JobRef { team: workspace.team.clone(), id: job.clone() };
        let Some(job) = self.db.get::<Job>(&at).await? else { return Ok(None) };
        let json = match self.jobs().read_artifact(&job, digest, limits::SUMMARY_BYTES).await {
            Err(Error::Refused(_)) => None,
            json => json?,
        };
        Ok(json
            .and_then(|json| serde_json::from_slice(&json).ok())
            .map(|summary| (job.record, summary)))
    }

    async fn mark_old_workspaces(&self) -> Result<()> {
        if self.db.get::<AllReported>(&()).await?.is_some() {
            return Ok(());
        }
        let mark = |workspace: &mut Option<Workspace>| {
            workspace.iter_mut().for_each(Workspace::note_change);
            Ok(())
        };
        for team in self.identity().teams().await? {
            for old in self
                .all_workspaces(&team)
                .await?
                .iter()
                .filter(|it| it.revision == 0 && it.has_state())
            {
                self.db.edit(&old.key(), mark).await?;
            }
        }
        self.db
            .edit(&(), |mark: &mut Option<_>| {
                *mark = Some(AllReported);
                Ok(())
            })
            .await
    }
}
