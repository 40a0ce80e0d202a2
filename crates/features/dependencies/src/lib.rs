//! Which workspace reads which, the plans that follow a change of outputs, and previews of those.
//!
//! A [`Reader`] holds a hash of the outputs that it last took in, and a [`Source`](records::Source)
//! the hashes of its current ones. A trigger is due while the two differ, and the commit that queues
//! its plan makes them equal. So events only say when to look, and no trigger is lost or doubled.

mod graph;
mod learning;
mod preview;
mod records;
mod routes;
mod triggers;

use std::sync::Arc;

use async_trait::async_trait;
use tfleet_control::feature::Db;
use tfleet_control::{Control, Feature, Result, Subscriber, Summaries};
use tfleet_ports::{Ports, Unavailable};
use tfleet_types::{Event, Scope, Workspace};

pub use crate::learning::change_manual_edge;
pub use crate::preview::preview;
use crate::records::{DUE, Reader, mark_due, wake_waiters};
pub use crate::routes::{preview_plan, routes, show_graph};

/// Tells whether a reader needs no trigger, because a pull request or a push plans it anyway.
#[async_trait]
pub trait PullRequests: Send + Sync {
    /// `None` if `subject` has no root in `reader`, and otherwise whether it is done with that root.
    async fn has_settled(&self, subject: &str, reader: &Workspace) -> Result<Option<bool>>;
}

pub struct Dependencies {
    db: Db,
    pulls: Arc<dyn PullRequests>,
    /// A one-shot command keeps the graph, but leaves triggers to the server.
    runs_triggers: bool,
}

impl Dependencies {
    pub fn new(ports: &Ports, scope: &Scope, pulls: Arc<dyn PullRequests>) -> Self {
        Self { db: Db::new(ports), pulls, runs_triggers: *scope == Scope::Server }
    }

    async fn note_end(&self, event: &Event) -> Result<()> {
        let at = event.workspace_key();
        mark_due(&self.db, &at).await?;
        // A change that never began to apply leaves the workspace as it was, but frees it.
        if event.operation.is_change() && event.status != tfleet_types::JobStatus::Succeeded {
            wake_waiters(&self.db, &at).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Subscriber for Dependencies {
    fn name(&self) -> &'static str {
        "dependencies"
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        if !event.status.is_final() {
            return Ok(());
        }
        self.note_end(event).await.map_err(|error| {
            Unavailable::because(format!("note the end of {}", event.job.id), error)
        })
    }
}

#[async_trait]
impl Feature for Dependencies {
    async fn work(&self, control: &Control) -> Result<()> {
        if !self.runs_triggers {
            return Ok(());
        }
        let visit = |at| async move {
            control.db().retrying(|| triggers::advance(control, &*self.pulls, &at)).await
        };
        control.db().visit_due::<Reader, _>(DUE, visit).await
    }

    async fn workspace_changed(
        &self,
        control: &Control,
        workspace: &Workspace,
        summaries: &Summaries,
    ) -> Result<()> {
        learning::learn(control, workspace, summaries).await
    }
}
