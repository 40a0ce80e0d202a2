//! Recovering a workspace whose apply was cut off.

use maud::{Markup, html};
use tfleet_api_types::PageQuery;
use tfleet_types::{JobId, JobStatus, Problem, StateEdit, WorkspaceName};

use super::{Loaded, states};
use crate::failure::{Answer, Failure, changed};
use crate::job::outcomes;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::{self, job_link};

pub(crate) fn notice(name: &WorkspaceName, job: &JobId) -> Markup {
    html! {
        p.notice.bad {
            (job_link(job)) " was cut off, and may have made things that the state lacks. The workspace takes no applies until you "
            a href={ "/ui/workspaces/" (name) "/recovery" } { "recover it" } "."
        }
    }
}

async fn may_be_running(visitor: &Visitor, loaded: &Loaded) -> Result<bool, Failure> {
    let Some(holder) = &loaded.workspace.held_by else { return Ok(false) };
    Ok(visitor.control.jobs().show_job(visitor.who(), holder).await?.status == JobStatus::Lost)
}

pub(crate) async fn page(visitor: Visitor, Path(name): Path<WorkspaceName>) -> Answer {
    let (control, who, loaded) =
        (&visitor.control, visitor.who(), Loaded::named(&visitor, &name).await?);
    let Some(job) = &loaded.workspace.interrupted else {
        return loaded.page(&visitor, "Recovery", &widgets::empty("It needs no recovery."));
    };
    let mut aside = control.states().list_states(who, &name, &PageQuery::default()).await?.items;
    aside.retain(|state| state.aside && state.job.as_ref() == Some(job));
    let step = |step: &str, inside: Markup| {
        let inside = html! { input type="hidden" name="job" value=(job); (inside) };
        visitor.form(&format!("/ui/workspaces/{name}/recovery/{step}"), "", inside)
    };
    let content = html! {
        @if may_be_running(&visitor, &loaded).await? {
            p.notice.bad { "Its machine is not confirmed dead, and may still be applying. End that machine first." }
        }
        .card.stack {
            p {
                (job_link(job)) " was cut off. Import what it made and the state lacks; "
                code { "tfleet workspace recover " (name) " --imports imports.tf" } " writes the blocks."
            }
            .actions {
                @for state in &aside {
                    (step("state", html! { button name="version" value=(state.version) { "Use state " (state.version) ", with " (states::size(state)) } }))
                }
                @if loaded.workspace.dead_locker.is_some() { (step("unlock", html! { button { "Release the backend's lock" } })) }
                (step("resume", html! { button.primary { "Allow applies again" } }))
            }
        }
        (outcomes::list(&control.jobs().outcomes(who, job).await?))
    };
    loaded.page(&visitor, "Recovery", &content)
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    State,
    Unlock,
    Resume,
}

pub(crate) async fn act(
    Path((name, step)): Path<(WorkspaceName, Step)>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let (states, who, job) = (visitor.control.states(), visitor.who(), form.required("job")?);
    let loaded = Loaded::named(&visitor, &name).await?;
    let edit = match step {
        Step::Resume => {
            states.resume_workspace(who, &name, Some(&job)).await?;
            return redirect_to(&format!("/ui/workspaces/{name}"));
        }
        _ if loaded.workspace.interrupted != Some(job) => return Err(changed("the workspace")),
        Step::State if loaded.workspace.backend.is_none() => {
            visitor.once(&form, states.roll_back(who, &name, form.required("version")?)).await?;
            return redirect_to(&format!("/ui/workspaces/{name}/recovery"));
        }
        _ if may_be_running(&visitor, &loaded).await? => {
            return Err(
                Problem::conflict("the job's machine may still be using the backend").into()
            );
        }
        Step::State => StateEdit::Push { version: form.required("version")? },
        Step::Unlock => StateEdit::Unlock { id: None },
    };
    let edit = states.submit_recovery(who, &name, edit, form.text("once")).await?;
    redirect_to(&format!("/ui/jobs/{}", edit.job.id))
}
