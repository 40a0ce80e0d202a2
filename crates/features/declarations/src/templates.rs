//! Declaring a template.

use tfleet_api_types::{Approval, DeclarationView, Retraction, TemplateDeclaration};
use tfleet_control::{Control, Result};
use tfleet_types::{Principal, Problem, Role, TemplateName};

use crate::declaration::Subject;
use crate::reading::{LoadedDeclaration, fingerprint, show};

fn subject(principal: &Principal, name: &TemplateName) -> Subject {
    Subject::Template(principal.team.clone(), name.clone())
}

pub async fn show_template_declaration(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
) -> Result<DeclarationView> {
    show(control, &subject(principal, name)).await
}

pub async fn declare_template(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    TemplateDeclaration { manager, if_version, definition, sensitive, revision }: &TemplateDeclaration,
) -> Result<DeclarationView> {
    principal.require(Role::Admin, "declare a template")?;
    let subject = subject(principal, name);
    let fingerprint = fingerprint(control, definition, revision).await?;
    let mut definition = definition.clone();
    definition.sensitive.extend(sensitive.iter().cloned());
    let once = || async {
        let reading = LoadedDeclaration::of(control, &subject).await?;
        let changed = reading.declaration.changed_to(manager, fingerprint.clone(), *if_version)?;
        let Some(version) = reading.due(changed, principal, &Approval::Automatic).await? else {
            return Ok(());
        };
        let extra_writes = &reading.extra_writes(&version);
        tfleet_templates::push_with(control, principal, name, &definition, extra_writes).await
    };
    control.db().retrying(once).await?;
    show(control, &subject).await
}

pub async fn retract_template(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    request: &Retraction,
) -> Result<DeclarationView> {
    principal.require(Role::Admin, "retract a declaration")?;
    if request.destroy {
        return Err(Problem::invalid("a template has nothing to destroy")
            .hint("archive it")
            .into());
    }
    let subject = subject(principal, name);
    let once = || async {
        let reading = LoadedDeclaration::of(control, &subject).await?;
        let Some(manager) = &reading.declaration.manager else { return Ok(()) };
        request.manager.check_is(Some(manager), &subject.to_string())?;
        reading.save(&reading.declaration.next_version(None, None)).await
    };
    control.db().retrying(once).await?;
    show(control, &subject).await
}
