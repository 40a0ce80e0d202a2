//! Reading templates, and choosing among their versions.

use tfleet_api_types::{ArchiveRequest, Page, PageQuery, TemplateView, VersionView};
use tfleet_control::feature::{Record, Stored, Tx};
use tfleet_control::{AuditEvent, Control, Error, Result, next_cursor, page_query};
use tfleet_types::{
    AuditAction, Blueprint, Digest, Principal, Problem, Role, TeamName, TemplateName, limits,
};

use crate::records;
use crate::settle::settled_template;
use crate::template::{Template, TemplateRef, Version};

pub(crate) fn template_of(principal: &Principal, name: &TemplateName) -> TemplateRef {
    TemplateRef { team: principal.team.clone(), name: name.clone() }
}

pub(crate) async fn template(control: &Control, at: &TemplateRef) -> Result<Stored<Template>> {
    let missing = || {
        Problem::not_found(format!("there is no template `{}`", at.name))
            .hint("see `tfleet template list`")
    };
    Ok(settled_template(control, at).await?.ok_or_else(missing)?)
}

pub(crate) async fn version(
    control: &Control,
    at: &TemplateRef,
    number: u32,
) -> Result<Stored<Version>> {
    let missing = || {
        Problem::not_found(format!("template `{}` has no version {number}", at.name))
            .hint(format!("see `tfleet template list {}`", at.name))
    };
    Ok(control.db().get(&(at.clone(), number)).await?.ok_or_else(missing)?)
}

pub(crate) async fn read_blueprint(
    control: &Control,
    team: &TeamName,
    digest: &Digest,
) -> Result<Option<Blueprint>> {
    let json = control.storage().read_bundle(team, digest, limits::BLUEPRINT_BYTES).await?;
    let unreadable =
        |error| Problem::failed(format!("what the import found cannot be read: {error}"));
    Ok(json.map(|json| serde_json::from_slice(&json)).transpose().map_err(unreadable)?)
}

pub(crate) async fn blueprint(control: &Control, version: &Version) -> Result<Blueprint> {
    let (digest, _) = version.ready()?;
    let gone = || {
        Error::Internal(format!("bundle {digest} of template `{}` is gone", version.template.name))
    };
    read_blueprint(control, &version.template.team, digest).await?.ok_or_else(gone)
}

pub async fn list_templates(
    control: &Control,
    principal: &Principal,
    page: &PageQuery,
) -> Result<Page<TemplateView>> {
    let query = page_query(records::templates(&principal.team), page)?;
    let mut stored = control.db().list::<Template>(&query).await?;
    let next = next_cursor(&mut stored, &query, |it| it.at.name.to_string());
    let mut items = Vec::new();
    for it in stored {
        items.push(
            if it.importing.is_empty() { it } else { template(control, &it.at).await? }.view(),
        );
    }
    Ok(Page { items, next })
}

pub async fn show_template(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
) -> Result<TemplateView> {
    Ok(template(control, &template_of(principal, name)).await?.view())
}

/// Newest first.
pub async fn list_versions(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    page: &PageQuery,
) -> Result<Page<VersionView>> {
    let template = template(control, &template_of(principal, name)).await?;
    let query = page_query(records::versions(&template.at), page)?.descending();
    let mut versions = control.db().list::<Version>(&query).await?;
    let next = next_cursor(&mut versions, &query, |it| Version::key(&it.id()).sort);
    Ok(Page { items: versions.iter().map(|version| version.view(&template)).collect(), next })
}

pub async fn show_version(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    number: u32,
) -> Result<VersionView> {
    let template = template(control, &template_of(principal, name)).await?;
    let version = version(control, &template.at, number).await?;
    let mut view = version.view(&template);
    if version.ready().is_ok() {
        view.contents = Some(blueprint(control, &version).await?);
    }
    Ok(view)
}

/// Makes version `number` the one that new workspaces and updates use. No workspace is changed.
pub async fn promote(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    number: u32,
) -> Result<TemplateView> {
    principal.require(Role::Admin, "promote a version")?;
    let at = template_of(principal, name);
    let promote = || async {
        let before = template(control, &at).await?;
        let chosen = version(control, &at, number).await?;
        chosen.ready()?;
        chosen.check_not_archived()?;
        let mut after = before.record.clone();
        after.promote(number, control.now());
        control.db().change(Some(&before), Some(&after)).await.map(|()| after.view())
    };
    let view = control.db().retrying(promote).await?;
    control
        .audit_log()
        .audit(
            principal,
            AuditEvent::new(
                AuditAction::ChangedSettings,
                format!("promoted version {number} of template {name}"),
            ),
        )
        .await?;
    Ok(view)
}

/// An archived template or version cannot be newly chosen. Existing workspaces keep using it.
pub async fn archive(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    request: &ArchiveRequest,
) -> Result<TemplateView> {
    principal.require(Role::Admin, "archive a template")?;
    let (at, archived) = (template_of(principal, name), !request.undo);
    let archive = || async {
        let (before, mut tx) = (template(control, &at).await?, Tx::default());
        let mut after = before.record.clone();
        match request.version {
            Some(number) => {
                let version = version(control, &at, number).await?;
                if archived && after.active == Some(number) {
                    return Err(version
                        .refuse("is the active one")
                        .hint("promote another first")
                        .into());
                }
                tx.change(Some(&version), Some(&Version { archived, ..version.record.clone() }))?;
            }
            None => after.archived = archived,
        }
        after.mark_due_by(control.now());
        // Always include the template, so that a concurrent promotion conflicts and retries.
        if after == *before {
            tx.require(&before)
        } else {
            tx.change(Some(&before), Some(&after))
        }?;
        control.db().commit(tx).await.map(|()| after.view())
    };
    let view = control.db().retrying(archive).await?;
    let part = request.version.map(|number| format!("version {number} of ")).unwrap_or_default();
    let detail =
        format!("{} {part}template {name}", if archived { "archived" } else { "brought back" });
    control
        .audit_log()
        .audit(principal, AuditEvent::new(AuditAction::ChangedSettings, detail))
        .await?;
    Ok(view)
}
