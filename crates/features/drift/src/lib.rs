//! Scheduled plans that find drift, and its correction.
//!
//! A workspace's [`DriftWatch`] holds its settings, its next check and what the last one found. The
//! reporter [starts](checks) a check when it is due, and [settles](settle) it when it has ended.

mod checks;
mod routes;
mod rules;
mod settle;
mod status;
mod watch;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
pub use checks::{check_now, set_drift};
pub use routes::routes;
pub use status::show_drift;
use tfleet_config::Config;
use tfleet_control::feature::{Db, Tx};
use tfleet_control::{ApplyGate, Control, Feature, Result, Subscriber};
use tfleet_decisions::JobSnapshot;
use tfleet_ports::{Ports, Unavailable};
use tfleet_types::{Event, Problem, ProblemCode, Scope};

use crate::watch::{ACTOR, DUE, DriftWatch};

pub struct Drift {
    db: Db,
    config: Config,
    /// Whether to run schedules. A one-shot command leaves them to the server.
    runs_schedules: bool,
    has_applied_rules: AtomicBool,
}

impl Drift {
    pub fn new(ports: &Ports, config: &Config, scope: &Scope) -> Self {
        Self {
            db: Db::new(ports),
            config: config.clone(),
            runs_schedules: *scope == Scope::Server,
            has_applied_rules: AtomicBool::new(false),
        }
    }

    async fn note_end(&self, event: &Event) -> Result<()> {
        let at = event.workspace_key();
        if event.operation.applies_a_plan() {
            let is_moot =
                self.config.drift.is_empty() && self.db.get::<DriftWatch>(&at).await?.is_none();
            if !is_moot && let Some(workspace) = self.db.workspace(&at).await? {
                rules::reschedule(&self.db, &self.config, &workspace, event.at).await?;
            }
            return Ok(());
        }
        let mark_due = |watch: &mut Option<DriftWatch>| {
            let running = watch.as_mut().and_then(|watch| watch.running.as_mut());
            if let Some(running) = running.filter(|running| running.job == event.job.id) {
                running.look_at = event.at;
            }
            Ok(())
        };
        self.db.edit(&at, mark_due).await
    }
}

#[async_trait]
impl Subscriber for Drift {
    fn name(&self) -> &'static str {
        "drift"
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        if !event.status.is_final() {
            return Ok(());
        }
        let noted = self.note_end(event).await;
        noted.map_err(|error| {
            Unavailable::because(format!("note the end of {}", event.job.id), error)
        })
    }
}

#[async_trait]
impl Feature for Drift {
    async fn work(&self, control: &Control) -> Result<()> {
        if !self.runs_schedules {
            return Ok(());
        }
        if !self.has_applied_rules.load(Ordering::Relaxed) {
            rules::sweep(control).await?;
            self.has_applied_rules.store(true, Ordering::Relaxed);
        }
        let visit =
            |at| async move { control.db().retrying(|| checks::process_due(control, &at)).await };
        control.db().visit_due::<DriftWatch, _>(DUE, visit).await
    }
}

/// A template's workspace has no saved plan, so its correction plans again. This gate refuses that
/// plan if it is stale or would destroy or forget something.
#[async_trait]
impl ApplyGate for Drift {
    async fn check(&self, snapshot: &JobSnapshot<'_>, db: &Db, _: &mut Tx) -> Result<()> {
        let job = &snapshot.job;
        if job.actor != ACTOR || job.spec.kind.template().is_none() {
            return Ok(());
        }
        let at = job.workspace_key();
        let (watch, stored) = (db.get::<DriftWatch>(&at).await?, db.workspace(&at).await?);
        let finding = watch.and_then(|watch| watch.record.finding);
        let last_apply = stored.and_then(|workspace| workspace.applied);
        if finding.map(|it| it.apply) != last_apply.map(|it| it.job) {
            let message = "the workspace has been applied since its drift was found";
            return Err(Problem::new(ProblemCode::Stale, message).into());
        }
        match job.plan_summary().is_none_or(settle::loses_something) {
            true => Err(Problem::conflict(settle::WOULD_DESTROY).into()),
            false => Ok(()),
        }
    }
}
