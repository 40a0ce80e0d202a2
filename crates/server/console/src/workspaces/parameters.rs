//! Changing the parameters of a workspace that was made from a template.

use maud::html;
use tfleet_api_types::{Action, BuildRequest, LifecycleView};
use tfleet_types::{Blueprint, WorkspaceName};

use super::{Loaded, lifecycle};
use crate::failure::{Answer, Failure};
use crate::form::Form;
use crate::parameters::Parameters;
use crate::visitor::{Path, VerifiedForm, Visitor};

async fn blueprint(
    visitor: &Visitor,
    workspace: &LifecycleView,
    version: u32,
) -> Result<Blueprint, Failure> {
    let version = tfleet_templates::show_version(
        &visitor.control,
        visitor.who(),
        &workspace.template,
        version,
    )
    .await?;
    Ok(version.contents.unwrap_or_default())
}

pub(crate) async fn page(visitor: Visitor, Path(name): Path<WorkspaceName>) -> Answer {
    let workspace =
        tfleet_templates::show_lifecycle(&visitor.control, visitor.who(), &name).await?;
    let form = Form::new(&visitor, format!("/ui/workspaces/{name}/parameters/save"));
    let version =
        form.entered().unwrap_or(&visitor.query).optional("version")?.unwrap_or(workspace.version);
    let blueprint = blueprint(&visitor, &workspace, version).await?;
    let parameters =
        Parameters { all: &blueprint.parameters, preset: None, current: &workspace.parameters };
    let content = html! {
        @if let Some(active) = workspace.active_version.filter(|_| workspace.outdated) {
            nav.switch aria-label="Version" {
                @for (number, label) in [(workspace.version, "Stay on version "), (active, "Update to version ")] {
                    a href={ "/ui/workspaces/" (name) "/parameters?version=" (number) } aria-current=[(number == version).then_some("true")] { (label) (number) }
                }
            }
        }
        .columns {
            (form.render("card stack", html! {
                input type="hidden" name="etag" value=(workspace.etag);
                input type="hidden" name="version" value=(version);
                (parameters.fields(&form))
                button.primary { "Save and build" }
            }))
        }
    };
    Loaded::named(&visitor, &name).await?.page(&visitor, "Parameters", &content)
}

pub(crate) async fn save(
    Path(name): Path<WorkspaceName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let (workspace, version) = (
        tfleet_templates::show_lifecycle(&visitor.control, visitor.who(), &name).await?,
        form.required("version")?,
    );
    let blueprint = blueprint(&visitor, &workspace, version).await?;
    let parameters =
        Parameters { all: &blueprint.parameters, preset: None, current: &workspace.parameters }
            .given(&form);
    let request =
        BuildRequest { version: Some(version), parameters, ..BuildRequest::new(Action::Update) };
    lifecycle::order(&visitor, &name, &form, request).await
}
