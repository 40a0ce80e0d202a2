//! The workspace list, and what each workspace's pages share.

mod comparison;
pub(crate) mod drift;
pub(crate) mod lifecycle;
pub(crate) mod list;
pub(crate) mod overview;
pub(crate) mod parameters;
pub(crate) mod recovery;
pub(crate) mod settings;
pub(crate) mod states;

use maud::{Markup, html};
use tfleet_api_types::{DriftView, LifecycleView, WorkspaceStatus, WorkspaceView};
use tfleet_types::{Role, WorkspaceName};

use crate::failure::{Answer, Failure, none_if_missing_or_forbidden};
use crate::frame::Area;
use crate::visitor::Visitor;
use crate::widgets::{Tone, badge};
use crate::{frame, widgets};

pub(crate) struct Loaded {
    workspace: WorkspaceView,
    lifecycle: Option<LifecycleView>,
    drift: DriftView,
}

impl Loaded {
    pub(crate) async fn named(visitor: &Visitor, name: &WorkspaceName) -> Result<Self, Failure> {
        let (control, who) = (&visitor.control, visitor.who());
        // Reading the lifecycle settles its last build, which may delete the workspace.
        let lifecycle = none_if_missing_or_forbidden(
            tfleet_templates::show_lifecycle(control, who, name).await,
        )?;
        let workspace = control.workspaces().show_workspace(who, name).await?;
        let lifecycle = lifecycle.filter(|_| workspace.template.is_some() || workspace.deleted);
        Ok(Self {
            lifecycle,
            drift: tfleet_drift::show_drift(control, who, name).await?,
            workspace,
        })
    }

    fn status(&self) -> Markup {
        let tone = match (self.workspace.status, &self.lifecycle) {
            (WorkspaceStatus::NeedsRecovery, _) => Tone::Bad,
            (_, Some(lifecycle)) => return lifecycle::status(lifecycle),
            (WorkspaceStatus::ApplyFailed, _) => Tone::Bad,
            (WorkspaceStatus::Locked | WorkspaceStatus::Importing, _) => Tone::Wary,
            (WorkspaceStatus::Changing, _) => Tone::Busy,
            (WorkspaceStatus::Idle | WorkspaceStatus::Deleted, _) => Tone::Plain,
        };
        badge(tone, self.workspace.status.as_str())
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
                (None, None) => span.quiet { "none" },
            }
        }
    }

    fn head(&self, visitor: &Visitor, tab: &str, buttons: &Markup) -> Markup {
        let (name, exists) = (&self.workspace.name, !self.workspace.deleted);
        let tabs = [
            ("Overview", "", true),
            (
                "Parameters",
                "/parameters",
                self.lifecycle.as_ref().is_some_and(|it| lifecycle::may_change(visitor, it)),
            ),
            (
                "Variables",
                "/variables",
                exists && visitor.is(Role::Admin) && self.lifecycle.is_none(),
            ),
            (
                "Recovery",
                "/recovery",
                self.workspace.interrupted.is_some() && visitor.is(Role::Applier),
            ),
            ("Settings", "/settings", exists && visitor.is(Role::Applier)),
        ];
        let tabs = tabs
            .into_iter()
            .filter(|tab| tab.2)
            .map(|(tab, path, _)| (tab, format!("/ui/workspaces/{name}{path}")));
        html! {
            .title { h1 { (name) } span #status { (self.status()) } .actions { (buttons) } }
            (widgets::tabs("Parts of the workspace", tab, tabs))
        }
    }

    pub(crate) fn page(&self, visitor: &Visitor, tab: &str, content: &Markup) -> Answer {
        let content = html! { (self.head(visitor, tab, &html! {})) (content) };
        frame::page(
            visitor,
            Area::Workspaces,
            &format!("{tab} of {}", self.workspace.name),
            &content,
        )
    }
}
