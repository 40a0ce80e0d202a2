//! Publishing and listing modules.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{ModuleVersion, Page, PageQuery, PublishRequest};
use tfleet_cloud::check_archive;
use tfleet_control::feature::Record;
use tfleet_control::{AuditEvent, Control, next_cursor, page_query};
use tfleet_http::extract::{Body, Query, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{AuditAction, Problem, Role, TeamName, limits};

use crate::{Published, partition};

/// The routes that this feature adds to tfleet's own API.
pub fn api() -> Routes {
    routes![list_modules, publish_module]
}

/// List every version of the team's modules.
#[utoipa::path(get, path = "/modules", params(PageQuery),
    responses((status = 200, description = "A page of versions", body = Page<ModuleVersion>)))]
async fn list_modules(
    State(control): State<Arc<Control>>,
    User(user): User,
    Query(page): Query<PageQuery>,
) -> Answer<Page<ModuleVersion>> {
    Ok(Json(modules(&control, &user.team, &page).await?))
}

pub async fn modules(
    control: &Control,
    team: &TeamName,
    page: &PageQuery,
) -> tfleet_control::Result<Page<ModuleVersion>> {
    let query = page_query(partition(team), page)?;
    let mut all = control.db().list::<Published>(&query).await?;
    let next = next_cursor(&mut all, &query, |it| Published::key(&it.id()).sort);
    Ok(Page { items: all.into_iter().map(|it| it.record.module).collect(), next })
}

/// Publish a version of a module. The same files may be published again, but no others.
#[utoipa::path(post, path = "/modules", request_body = PublishRequest,
    responses((status = 200, description = "The version", body = ModuleVersion)))]
async fn publish_module(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(PublishRequest { name, version, archive }): Body<PublishRequest>,
) -> Answer<ModuleVersion> {
    // A root with a version range runs the new code with no review, also in a bound workspace.
    user.require(Role::Admin, "publish a module")?;
    limits::check("the version", version.to_string().len() as u64, limits::LABEL_BYTES)?;
    let (team, storage) = (&user.team, control.storage());
    let bytes = storage.read_bundle(team, &archive, limits::CHECKED_ARCHIVE_BYTES).await?;
    let bytes = bytes.ok_or_else(|| Problem::invalid("the module's archive was not uploaded"))?;
    let checked = tokio::task::spawn_blocking(move || check_archive(&bytes)).await;
    checked.map_err(|error| Problem::failed(error.to_string()))??;

    let module = ModuleVersion {
        name,
        version,
        archive,
        published_by: user.name.clone(),
        published_at: control.now(),
    };
    let (label, new) =
        (format!("{} {}", module.name, module.version), Published { team: team.clone(), module });
    let publish = || async {
        if let Some(old) = control.db().get::<Published>(&new.id()).await? {
            return Ok(old.record.module);
        }
        storage.keep_bundle_forever(team, &new.module.archive).await?;
        control.db().change(None, Some(&new)).await?;
        let event =
            AuditEvent::new(AuditAction::ChangedSettings, format!("published the module {label}"));
        control.audit_log().audit(&user, event).await?;
        Ok(new.module.clone())
    };
    let stored = control.db().retrying(publish).await?;
    if stored.archive != new.module.archive {
        let message =
            format!("{label} is already published with other files, and a version never changes");
        return Err(Problem::conflict(message).hint("publish a new version").into());
    }
    Ok(Json(stored))
}
