//! Who may create workspaces from a template.

use tfleet_api_types::{TemplateAccess, TemplateView};
use tfleet_control::{AuditEvent, Control, Result};
use tfleet_types::{AuditAction, Principal, Problem, ProblemCode, Role, TemplateName, limits};

use crate::catalog::{template, template_of};

/// Existing workspaces stay with their owners.
pub async fn set_access(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    access: Option<TemplateAccess>,
) -> Result<TemplateView> {
    principal.require(Role::Admin, "say who may use a template")?;
    limits::check_json("the template's access", &access, limits::TEMPLATE_ACCESS_BYTES)?;
    let set = || async {
        let before = template(control, &template_of(principal, name)).await?;
        let mut after = before.record.clone();
        after.access.clone_from(&access);
        control.db().change(Some(&before), Some(&after)).await.map(|()| after.view())
    };
    let view = control.db().retrying(set).await?;
    let detail = format!("template {name} is for {}", view.audience());
    control
        .audit_log()
        .audit(principal, AuditEvent::new(AuditAction::ChangedAccess, detail))
        .await?;
    Ok(view)
}

pub async fn check_may_use(
    control: &Control,
    who: &Principal,
    template: &TemplateView,
) -> Result<()> {
    who.require(Role::Developer, "have workspaces")?;
    let Some(access) = template.access.as_ref().filter(|_| who.role < Role::Admin) else {
        return Ok(());
    };
    if access.users.iter().any(|user| user.as_str().eq_ignore_ascii_case(&who.name)) {
        return Ok(());
    }
    for group in &access.groups {
        if control.identity().is_in_group(who, group).await? {
            return Ok(());
        }
    }
    let message = format!("template `{}` is only for {}", template.name, template.audience());
    Err(Problem::new(ProblemCode::Forbidden, message).hint("ask an admin of your team").into())
}
