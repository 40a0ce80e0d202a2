//! Finds the workspaces that own a resource, or use a module, a provider or an engine.

mod records;
mod search;

use async_trait::async_trait;
use tfleet_control::{Control, Feature, Result, Summaries};
use tfleet_types::Workspace;

pub use crate::search::{find_resources, find_usage, routes};

pub struct Inventory;

#[async_trait]
impl Feature for Inventory {
    async fn workspace_changed(
        &self,
        control: &Control,
        workspace: &Workspace,
        summaries: &Summaries,
    ) -> Result<()> {
        let (db, at) = (control.db(), workspace.key());
        if let Some(state) = &summaries.state {
            db.retrying(|| records::save_resources(db, &at, &state.resources)).await?;
        }
        let Some((_, root)) = &summaries.root else { return Ok(()) };
        let save = |stored: &mut Option<_>| {
            *stored = (!root.uses.is_empty())
                .then(|| records::Uses { at: at.clone(), uses: root.uses.clone() });
            Ok(())
        };
        db.edit(&at, save).await
    }
}
