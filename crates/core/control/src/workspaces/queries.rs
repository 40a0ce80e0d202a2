//! Showing and listing workspaces.

use tfleet_api_types::{Page, PageQuery, WorkspaceStatus, WorkspaceView};
use tfleet_ports::Query;
use tfleet_types::{Principal, TeamName, Workspace, WorkspaceName, WorkspaceRef};

use crate::jobs::views::{next_cursor, page_query};
use crate::storage::records::partition;
use crate::{Result, Workspaces};

pub fn workspace_of(principal: &Principal, name: &WorkspaceName) -> WorkspaceRef {
    WorkspaceRef { team: principal.team.clone(), name: name.clone() }
}

impl Workspaces {
    pub async fn show_workspace(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
    ) -> Result<WorkspaceView> {
        Ok(view(self.workspace(&workspace_of(principal, name)).await?.record))
    }

    pub async fn list_workspaces(
        &self,
        principal: &Principal,
        page: &PageQuery,
    ) -> Result<Page<WorkspaceView>> {
        let Page { items, next } = self.team_workspaces(&principal.team, page).await?;
        Ok(Page { items: items.into_iter().map(view).collect(), next })
    }

    /// The workspaces with `text` in their names, in any case, but no prebuilt ones. Also returns how
    /// many there are in all.
    pub async fn find_workspaces(
        &self,
        principal: &Principal,
        text: &str,
        page: &PageQuery,
    ) -> Result<(Page<WorkspaceView>, usize)> {
        let (query, text) =
            (page_query(partition::workspaces(&principal.team), page)?, text.to_lowercase());
        let mut entries =
            self.db.entries::<Workspace>(&Query::new(&query.partition, usize::MAX)).await?;
        entries.retain(|it| {
            it.sort.to_lowercase().contains(&text) && !it.sort.starts_with("prebuilt.")
        });
        let count = entries.len();
        entries.retain(|it| Some(&it.sort) > query.after.as_ref());
        entries.truncate(query.limit);
        let next = next_cursor(&mut entries, &query, |entry| entry.sort.clone());
        let items = self.db.follow(entries).await?.into_iter().map(|it| view(it.record)).collect();
        Ok((Page { items, next }, count))
    }

    pub async fn team_workspaces(
        &self,
        team: &TeamName,
        page: &PageQuery,
    ) -> Result<Page<Workspace>> {
        let query = page_query(partition::workspaces(team), page)?;
        let mut entries = self.db.entries::<Workspace>(&query).await?;
        let next = next_cursor(&mut entries, &query, |entry| entry.sort.clone());
        let items = self.db.follow(entries).await?.into_iter().map(|stored| stored.record);
        Ok(Page { items: items.collect(), next })
    }

    pub async fn all_workspaces(&self, team: &TeamName) -> Result<Vec<Workspace>> {
        let entries = self.db.entries(&Query::new(partition::workspaces(team), usize::MAX)).await?;
        Ok(self.db.follow(entries).await?.into_iter().map(|stored| stored.record).collect())
    }
}

fn status(workspace: &Workspace) -> WorkspaceStatus {
    match workspace {
        Workspace { deleted: true, holder: None, .. } => WorkspaceStatus::Deleted,
        _ if workspace.settings.importing => WorkspaceStatus::Importing,
        Workspace { interrupted: Some(_), .. } => WorkspaceStatus::NeedsRecovery,
        Workspace { lock: Some(_), .. } => WorkspaceStatus::Locked,
        Workspace { holder: Some(_), .. } => WorkspaceStatus::Changing,
        Workspace { applied: Some(last), .. } if last.has_failed => WorkspaceStatus::ApplyFailed,
        _ => WorkspaceStatus::Idle,
    }
}

pub(crate) fn view(workspace: Workspace) -> WorkspaceView {
    WorkspaceView {
        id: workspace.id(),
        status: status(&workspace),
        root: workspace.root,
        state: workspace.state.filter(|_| workspace.backend.is_none()).map(|state| state.about),
        name: workspace.name,
        team: workspace.team,
        created_at: workspace.created_at,
        cli_workspace: workspace.cli_workspace,
        binding: workspace.binding,
        template: workspace.template,
        deleted: workspace.deleted,
        engine: workspace.engine,
        backend: workspace.backend,
        generation: workspace.generation,
        applied_by: workspace.applied.map(|applied| applied.job),
        held_by: workspace.holder.map(|holder| holder.job),
        lock: workspace.lock,
        break_glass: workspace.break_glass,
        settings: workspace.settings,
        interrupted: workspace.interrupted,
        dead_locker: workspace.dead_locker,
        pushed: workspace.pushed,
    }
}
