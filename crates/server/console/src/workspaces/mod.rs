//! The workspace list, and each workspace's page.

mod comparison;
pub(crate) mod drift;
pub(crate) mod lifecycle;
pub(crate) mod states;

use futures_util::future::try_join_all;
use maud::{Markup, html};
use tfleet_api_types::{DriftView, JobFilter, LifecycleView, PageQuery, WorkspaceView};
use tfleet_types::WorkspaceName;

use crate::failure::{Answer, none_if_missing_or_forbidden};
use crate::frame::Area;
use crate::visitor::{Path, Visitor};
use crate::widgets::{Tone, badge, fact, job_link};
use crate::{frame, jobs, widgets};

struct WorkspaceStatus {
    workspace: WorkspaceView,
    lifecycle: Option<LifecycleView>,
    drift: DriftView,
}

impl WorkspaceStatus {
    async fn of(visitor: &Visitor, workspace: WorkspaceView) -> tfleet_control::Result<Self> {
        let (control, who, name) = (&visitor.control, visitor.who(), &workspace.name);
        let lifecycle = match workspace.template {
            Some(_) => none_if_missing_or_forbidden(
                tfleet_templates::show_lifecycle(control, who, name).await,
            )?,
            None => None,
        };
        Ok(Self {
            lifecycle,
            drift: tfleet_drift::show_drift(control, who, name).await?,
            workspace,
        })
    }

    fn status(&self) -> Markup {
        match (&self.workspace, &self.lifecycle) {
            (WorkspaceView { interrupted: Some(_), .. }, _) => badge(Tone::Bad, "interrupted"),
            (_, Some(lifecycle)) => lifecycle::status(lifecycle),
            (WorkspaceView { deleted: true, .. }, _) => badge(Tone::Plain, "deleted"),
            (WorkspaceView { held_by: Some(_), .. }, _) => badge(Tone::Busy, "changing"),
            _ => badge(Tone::Plain, "idle"),
        }
    }

    fn origin(&self) -> Markup {
        html! {
            @if let Some(name) = &self.workspace.template { a href={ "/ui/templates/" (name) } { (name) } }
            @else if let Some(binding) = &self.workspace.binding { (binding.repository) " " code { (binding.dir) } }
            @else { span.quiet { "any source" } }
        }
    }

    fn state(&self, visitor: &Visitor) -> Markup {
        html! {
            @match (&self.workspace.backend, &self.workspace.state) {
                (Some(backend), _) => { "in its " (backend) " backend" },
                (None, Some(state)) => { (states::size(state)) ", " (visitor.when(state.created_at)) },
                (None, None) => span.quiet { "none yet" },
            }
        }
    }
}

pub(crate) async fn list(visitor: Visitor) -> Answer {
    let page =
        visitor.control.workspaces().list_workspaces(visitor.who(), &visitor.query.page()).await?;
    let shown = page.items.into_iter().filter(|it| !it.name.has_template_prefix());
    let standings = try_join_all(shown.map(|it| WorkspaceStatus::of(&visitor, it))).await?;
    let when_empty =
        "There are none here. A first `tfleet plan` makes one, and so does a template.";
    let content = html! {
        .title { h1 { "Workspaces" } .actions { a.button href="/ui/templates" { "New from a template" } } }
        (widgets::table(&["Workspace", "Status", "Drift", "Made from", "Owner", "State"], &standings, when_empty, |it| html! {
            td { b { (widgets::workspace_link(&it.workspace.name)) } }
            td { (it.status()) }
            td { (drift::status(&it.drift)) }
            td { (it.origin()) }
            td { @if let Some(lifecycle) = &it.lifecycle { (lifecycle.owner) } }
            td { (it.state(&visitor)) }
        }))
        (widgets::next_page(&visitor.query, page.next.as_deref()))
    };
    frame::page(&visitor, Area::Workspaces, "Workspaces", &content)
}

pub(crate) async fn page(visitor: Visitor, Path(name): Path<WorkspaceName>) -> Answer {
    let (control, who) = (&visitor.control, visitor.who());
    let standing =
        WorkspaceStatus::of(&visitor, control.workspaces().show_workspace(who, &name).await?)
            .await?;
    let WorkspaceStatus { workspace, lifecycle, drift } = &standing;
    let (filter, few) = (
        JobFilter { workspace: Some(name.clone()), ..JobFilter::default() },
        PageQuery { after: None, limit: Some(5) },
    );
    let page = PageQuery { limit: Some(10), ..visitor.query.page() };
    let (jobs, states) = tokio::try_join!(
        control.jobs().list_jobs(who, &filter, &few),
        control.states().list_states(who, &name, &page)
    )?;
    // A job's outputs hold no secret, so every role may see them.
    let outputs = match &workspace.applied_by {
        Some(id) => none_if_missing_or_forbidden(control.jobs().show_job(who, id).await)?
            .and_then(|job| job.outputs),
        None => None,
    };
    let preview = match lifecycle {
        Some(lifecycle) => lifecycle::preview(&visitor, lifecycle).await?,
        None => html! {},
    };
    let is_busy = jobs.items.iter().any(|job| !job.status.is_final())
        || lifecycle.as_ref().is_some_and(lifecycle::is_busy);
    let content = html! {
        #workspace data-replace data-wait="2" data-follow=[is_busy.then(|| format!("/ui/workspaces/{name}{}", visitor.query.with("after", page.after.as_deref().unwrap_or_default())))] {
            .title {
                h1 { (name) }
                span #status { (standing.status()) }
                .actions { @if let Some(lifecycle) = lifecycle { (lifecycle::buttons(&visitor, lifecycle)) } }
            }
            @if let Some(id) = &workspace.interrupted {
                p.notice.bad { (job_link(id)) " was cut off, and may have made things that the state lacks. " code { "tfleet workspace recover " (name) } " shows what to do." }
            }
            @if let Some(lock) = &workspace.lock {
                p.notice { "It is " (lock) ". If that engine has stopped, run " code { "tfleet workspace unlock " (name) } "." }
            }
            @if workspace.settings.importing { p.notice.bad { "Its import has not finished. Run " code { "tfleet migrate hcp" } " again." } }
            @if let Some(error) = lifecycle.as_ref().and_then(|it| it.error.as_ref()) { p.notice.bad { (widgets::with_code_spans(error)) } }
            (preview)
            dl.facts.card {
                (fact("Made from", standing.origin()))
                @if let Some(lifecycle) = lifecycle { (lifecycle::facts(&visitor, lifecycle)) }
                @if let Some(engine) = workspace.engine { (fact("Engine", engine.to_string())) }
                (fact("State", standing.state(&visitor)))
                @if let Some(id) = &workspace.applied_by { (fact("Last apply", job_link(id))) }
            }
            (drift::section(&visitor, workspace, drift))
            h2 { "Outputs" }
            (widgets::outputs(&outputs.unwrap_or_default()))
            .title { h2 { "Latest jobs" } .actions { a href={ "/ui/jobs?workspace=" (name) } { "All its jobs" } } }
            (jobs::table(&visitor, &jobs.items, "There are none."))
            h2 { "State versions" }
            (states::table(&visitor, &name, &states.items))
            (widgets::next_page(&visitor.query, states.next.as_deref()))
        }
    };
    frame::page(&visitor, Area::Workspaces, name.as_str(), &content)
}
