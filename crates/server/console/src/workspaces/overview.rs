//! A workspace's first page.

use maud::{Markup, html};
use tfleet_api_types::{JobFilter, PageQuery, WorkspaceStatus, WorkspaceView};
use tfleet_control::Error;
use tfleet_types::{PlanMode, Role, WorkspaceKey, WorkspaceName};

use super::{Loaded, drift, lifecycle, recovery, states};
use crate::failure::{Answer, changed};
use crate::form::Form;
use crate::frame::Area;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::{fact, job_link};
use crate::{frame, freezes, jobs, outputs, widgets};

pub(crate) async fn page(visitor: Visitor, Path(name): Path<WorkspaceName>) -> Answer {
    let (control, who, query) = (&visitor.control, visitor.who(), &visitor.query);
    let (loaded, may_reveal) = (Loaded::named(&visitor, &name).await?, visitor.is(Role::Applier));
    if let Some(output) = query.text("output") {
        let mut all = control.states().public_outputs(who, &name).await?;
        if all.get(output).is_some_and(|it| it.sensitive) {
            all = control.states().show_outputs(who, &name).await?;
        }
        return loaded.page(&visitor, "Output", &outputs::whole(&all, output)?);
    }
    let Loaded { workspace, lifecycle, drift } = &loaded;
    let filter = JobFilter { workspace: Some(name.clone()), ..JobFilter::default() };
    let (few, page) =
        (PageQuery { after: None, limit: Some(5) }, PageQuery { limit: Some(10), ..query.page() });
    let (jobs, states) = tokio::try_join!(
        control.jobs().list_jobs(who, &filter, &few),
        control.states().list_states(who, &name, &page)
    )?;
    let outputs = match control.states().public_outputs(who, &name).await {
        Err(Error::Refused(problem)) => html! { p.empty { (widgets::sentence(&problem.message)) } },
        all => outputs::table(query, &all?, may_reveal),
    };
    let (buttons, preview) = match lifecycle {
        Some(lifecycle) => (
            lifecycle::buttons(&visitor, lifecycle),
            lifecycle::preview(&visitor, lifecycle).await?,
        ),
        None => (plan_buttons(&visitor, workspace), html! {}),
    };
    let is_busy = jobs.items.iter().any(|job| !job.status.is_final())
        || drift.running.is_some()
        || lifecycle.as_ref().is_some_and(lifecycle::is_busy);
    let content = html! {
        #workspace data-replace data-wait="2" data-follow=[is_busy.then(|| format!("/ui/workspaces/{name}{}", query.again()))] {
            (loaded.head(&visitor, "Overview", &buttons))
            @if let Some(frozen) = freezes::notices(&visitor, &name).await? { (frozen) }
            (notices(&visitor, &loaded))
            (preview)
            dl.facts.card {
                (fact("Made from", loaded.origin()))
                @if let Some(lifecycle) = lifecycle { (lifecycle::facts(&visitor, lifecycle)) }
                @if let Some(engine) = workspace.engine { (fact("Engine", engine.to_string())) }
                (fact("State", loaded.state(&visitor)))
                @if let Some(id) = &workspace.applied_by { (fact("Last apply", visitor.job_links(vec![id]).await?(id))) }
                @if let Some(id) = &workspace.held_by { (fact("Held by", job_link(id))) }
            }
            @if !workspace.deleted { (drift::section(&visitor, workspace, lifecycle.as_ref(), drift)) }
            section #outputs { h2 { "Outputs" } (outputs) }
            .title { h2 { "Latest jobs" } .actions { a href={ "/ui/jobs?workspace=" (name) } { "All its jobs" } } }
            (jobs::table(&visitor, &jobs.items, "There are none."))
            h2 { "State versions" }
            (states::table(&visitor, &name, &states.items).await?)
            (widgets::next_page(query, states.next.as_deref()))
        }
    };
    frame::page(&visitor, Area::Workspaces, name.as_str(), &content)
}

fn notices(visitor: &Visitor, Loaded { workspace, lifecycle, .. }: &Loaded) -> Markup {
    html! {
        @if let Some(id) = &workspace.interrupted { (recovery::notice(&workspace.name, id)) }
        @if let (WorkspaceStatus::ApplyFailed, Some(id)) = (workspace.status, &workspace.applied_by) {
            p.notice.bad { "Its last apply, " (job_link(id)) ", did not succeed. That job's page says what was done." }
        }
        @if let Some(lock) = &workspace.lock {
            .notice.wary {
                p { "An engine of " b { (lock.by) } " locked it " (visitor.when(lock.since)) ". Changes wait until it is released." }
                @if visitor.is(Role::Applier) {
                    (visitor.form(&format!("/ui/workspaces/{}/unlock", workspace.name), "", html! {
                        button.small name="lock" value=(lock.to_string()) data-ask="Unlock only if that engine has stopped. Go on?" { "Unlock" }
                    }))
                }
            }
        }
        @if let Some(glass) = workspace.break_glass.as_ref().filter(|it| visitor.control.now() < it.until) {
            p.notice.wary { "The glass is broken by " (glass.cause.to_string()) ". That ends " (visitor.when(glass.until)) "." }
        }
        @if workspace.settings.importing { p.notice.bad { "Its import has not finished. Run " code { "tfleet migrate hcp" } " again." } }
        @if let Some(error) = lifecycle.as_ref().and_then(|it| it.error.as_ref()) { p.notice.bad { (widgets::sentence(error)) } }
    }
}

fn plan_buttons(visitor: &Visitor, workspace: &WorkspaceView) -> Markup {
    let action = format!("/ui/workspaces/{}/plan", workspace.name);
    html! {
        @if visitor.is(Role::Planner) && workspace.generation > 0 && !workspace.deleted {
            (Form::new(visitor, &action).of("destroy").dialog("Destroy…", html! {
                p { "This only plans the destroy. Nothing is destroyed until someone approves that plan." }
                button.danger { "Plan the destroy" }
            }))
            (visitor.form(&action, "", html! { button.primary { "Plan" } }))
        }
    }
}

pub(crate) async fn plan(
    Path(name): Path<WorkspaceName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let mode =
        if form.text("of") == Some("destroy") { PlanMode::Destroy } else { PlanMode::Normal };
    let job =
        visitor.control.jobs().plan_again(visitor.who(), &name, mode, form.text("once")).await?;
    redirect_to(&format!("/ui/jobs/{}", job.id))
}

pub(crate) async fn unlock(
    Path(name): Path<WorkspaceName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let WorkspaceView { team, id, lock, .. } =
        visitor.control.workspaces().show_workspace(visitor.who(), &name).await?;
    if let Some(lock) = lock {
        if form.text("lock") != Some(&lock.to_string()) {
            return Err(changed("the lock"));
        }
        visitor.control.states().unlock(visitor.who(), &WorkspaceKey { team, id }, true).await?;
    }
    redirect_to(&format!("/ui/workspaces/{name}"))
}
