//! Reading the workspaces that were made from templates, and setting their schedules.

use std::collections::BTreeMap;

use tfleet_api_types::{BuildView, LifecycleFilter, LifecycleView, Page, PageQuery};
use tfleet_control::feature::{Record, Stored};
use tfleet_control::{Control, Result, next_cursor, page_query};
use tfleet_types::{Principal, Problem, Schedule, WorkspaceName, WorkspaceRef};

use crate::lifecycle::{Build, Lifecycle};
use crate::settle::settled_lifecycle;
use crate::{catalog, records};

pub(crate) fn no_such_lifecycle(name: &WorkspaceName) -> Problem {
    Problem::not_found(format!("there is no workspace `{name}` that was made from a template"))
        .hint("see `tfleet workspace list`")
}

async fn lifecycle(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
) -> Result<Stored<Lifecycle>> {
    let at = WorkspaceRef { team: principal.team.clone(), name: name.clone() };
    Ok(settled_lifecycle(control, &at).await?.ok_or_else(|| no_such_lifecycle(name))?)
}

async fn active_version(control: &Control, lifecycle: &Lifecycle) -> Result<Option<u32>> {
    Ok(catalog::template(control, &lifecycle.template_ref()).await?.active)
}

/// Also shows a deleted workspace, until its name is used again.
pub async fn show_lifecycle(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
) -> Result<LifecycleView> {
    let lifecycle = lifecycle(control, principal, name).await?;
    Ok(lifecycle.view(active_version(control, &lifecycle).await?))
}

/// Sorted by name. With a filter, a page may be short although more follow.
pub async fn list_lifecycles(
    control: &Control,
    principal: &Principal,
    filter: &LifecycleFilter,
    page: &PageQuery,
) -> Result<Page<LifecycleView>> {
    let query = page_query(records::lifecycles(&principal.team), page)?;
    let mut entries = control.db().entries::<Lifecycle>(&query).await?;
    let next = next_cursor(&mut entries, &query, |entry| entry.sort.clone());
    let mut found = control.db().follow(entries).await?;
    found.retain(|it| {
        filter.template.as_ref().is_none_or(|template| *template == it.template)
            && filter.owner.as_ref().is_none_or(|owner| *owner == it.owner)
    });
    let (mut items, mut active) = (Vec::new(), BTreeMap::new());
    for mut it in found {
        if !it.pending.is_empty() {
            it = lifecycle(control, principal, &it.at.name).await?;
        }
        if !active.contains_key(&it.template) {
            active.insert(it.template.clone(), active_version(control, &it).await?);
        }
        items.extend((!it.is_deleted()).then(|| it.view(active[&it.template])));
    }
    Ok(Page { items, next })
}

/// Newest first, including the builds of deleted workspaces that had the same name.
pub async fn list_builds(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
    page: &PageQuery,
) -> Result<Page<BuildView>> {
    let at = lifecycle(control, principal, name).await?.record.at;
    let query = page_query(records::builds(&at), page)?.descending();
    let mut builds = control.db().list::<Build>(&query).await?;
    let next = next_cursor(&mut builds, &query, |build| Build::key(&build.id()).sort);
    Ok(Page { items: builds.into_iter().map(|build| build.record.about).collect(), next })
}

/// Merges `change` into the workspace's schedule, as [`Schedule::over`] does.
pub async fn set_schedule(
    control: &Control,
    principal: &Principal,
    name: &WorkspaceName,
    change: &Schedule,
) -> Result<LifecycleView> {
    let set = || async {
        let before = lifecycle(control, principal, name).await?;
        before.check_may_change(principal)?;
        if before.is_deleted() || before.prebuilt {
            return Err(
                Problem::conflict(format!("workspace `{name}` is deleted or prebuilt")).into()
            );
        }
        change.over(&before.schedule).check()?;
        let mut after = before.record.clone();
        after.reschedule(change, control.now());
        control.db().change(Some(&before), Some(&after)).await
    };
    control.db().retrying(set).await?;
    show_lifecycle(control, principal, name).await
}
