//! Templates, the workspaces that are made from them, and their budgets.
//!
//! A request commits its job together with a [version](template) or a [build](lifecycle). When the
//! job has ended, its outcome is copied into that record ([settled](settle)) by whoever next reads
//! it: a request, or the reporter, which the job's end wakes. The reporter also runs
//! [schedules](timers) and maintains [prebuilt workspaces](prebuilds).

mod access;
mod alarms;
mod approval;
mod budgets;
mod build_requests;
mod catalog;
mod draft;
mod lifecycle;
mod prebuilds;
mod push;
mod records;
mod routes;
mod settle;
mod stock;
mod template;
mod timers;
mod username;
mod workspaces;

pub use access::{check_may_use, set_access};
pub use approval::Approvals;
use async_trait::async_trait;
pub use budgets::{Budgets, set_budget, show_budgets};
pub use build_requests::{request_build, request_build_with};
pub use catalog::{archive, list_templates, list_versions, promote, show_template, show_version};
pub use push::{push, push_with};
pub use routes::routes;
use tfleet_control::feature::Db;
use tfleet_control::{Control, Feature, Result, Subscriber};
use tfleet_ports::{Ports, Unavailable};
use tfleet_types::{Event, Job, Operation, Scope, VariableInput, WorkspaceRef};
pub use workspaces::{list_builds, list_lifecycles, set_schedule, show_lifecycle};

use crate::lifecycle::Lifecycle;
use crate::template::TemplateRef;

pub struct Templates {
    db: Db,
    /// Whether to run schedules and prebuilds. A one-shot command leaves them to the server.
    runs_schedules: bool,
}

impl Templates {
    pub fn new(ports: &Ports, scope: &Scope) -> Self {
        Self { db: Db::new(ports), runs_schedules: *scope == Scope::Server }
    }

    async fn mark_due(&self, event: &Event, template: TemplateRef) -> Result<()> {
        if matches!(event.operation, Operation::ImportTemplate | Operation::Plan) {
            return prebuilds::mark_due(&self.db, &template, event.at).await;
        }
        let at = WorkspaceRef { team: template.team, name: event.workspace.clone() };
        let mark_due = |lifecycle: &mut Option<Lifecycle>| {
            lifecycle.iter_mut().for_each(|lifecycle| lifecycle.mark_due(event.at));
            Ok(())
        };
        self.db.edit(&at, mark_due).await
    }
}

#[async_trait]
impl Subscriber for Templates {
    fn name(&self) -> &'static str {
        "templates"
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        let name =
            event.template.clone().filter(|_| self.runs_schedules && event.status.is_final());
        let Some(name) = name else { return Ok(()) };
        let marked_due =
            self.mark_due(event, TemplateRef { team: event.job.team.clone(), name }).await;
        marked_due.map_err(|error| {
            Unavailable::because(format!("note the end of {}", event.job.id), error)
        })
    }
}

#[async_trait]
impl Feature for Templates {
    async fn reseal(&self, control: &Control) -> Result<()> {
        push::reseal_all(control).await
    }

    async fn work(&self, control: &Control) -> Result<()> {
        if !self.runs_schedules {
            return Ok(());
        }
        // Workspaces first, since settling a prebuilt workspace marks its template as due.
        let workspaces = timers::process_all_due(control).await;
        workspaces.and(prebuilds::process_all_due(control).await)
    }

    async fn extra_variables(&self, control: &Control, job: &Job) -> Result<Vec<VariableInput>> {
        let Some(run) = job.spec.kind.template() else { return Ok(Vec::new()) };
        let at = TemplateRef { team: job.team.clone(), name: run.template.clone() };
        push::variables_of(control, &*catalog::version(control, &at, run.version).await?).await
    }
}
