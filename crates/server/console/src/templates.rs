//! Templates, and making a workspace from one.

use axum::response::IntoResponse;
use maud::{Markup, html};
use tfleet_api_types::{Action, BuildRequest, PageQuery, TemplateView, VersionStatus, VersionView};
use tfleet_http::{Refusal, status_of};
use tfleet_types::{Blueprint, Preset, Problem, Role, TemplateName, Values, WorkspaceName};

use crate::failure::{Answer, Failure};
use crate::fields::Fields;
use crate::frame::Area;
use crate::markdown::markdown;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::{Tone, badge, table};
use crate::{frame, parameters, widgets};

pub(crate) async fn list(visitor: Visitor) -> Answer {
    let page =
        tfleet_templates::list_templates(&visitor.control, visitor.who(), &visitor.query.page())
            .await?;
    let when_empty = "There are none yet. An admin adds one with `tfleet template push NAME DIR`.";
    let content = html! {
        h1 { "Templates" }
        (table(&["Template", "Status", "Active version", "Prebuilt and ready", "Added"], &page.items, when_empty, |it| html! {
            td { a href={ "/ui/templates/" (it.name) } { b { (it.name) } } }
            td { (status(it)) }
            td { @if let Some(number) = it.active_version { (number) " of " (it.versions) } }
            td { (it.prebuilds.iter().map(|stock| stock.ready).sum::<u32>()) }
            td { (visitor.when(it.created_at)) }
        }))
        (widgets::next_page(&visitor.query, page.next.as_deref()))
    };
    frame::page(&visitor, Area::Templates, "Templates", &content)
}

fn status(template: &TemplateView) -> Markup {
    match (template.archived, template.active_version) {
        (true, _) => badge(Tone::Plain, "archived"),
        (false, None) => badge(Tone::Wary, "no active version"),
        (false, Some(_)) => badge(Tone::Good, "ready"),
    }
}

struct TemplatePage {
    template: TemplateView,
    blueprint: Blueprint,
}

impl TemplatePage {
    async fn of(visitor: &Visitor, name: &TemplateName) -> Result<Self, Failure> {
        let template =
            tfleet_templates::show_template(&visitor.control, visitor.who(), name).await?;
        let contents = match template.active_version {
            Some(number) => {
                tfleet_templates::show_version(&visitor.control, visitor.who(), name, number)
                    .await?
                    .contents
            }
            None => None,
        };
        Ok(Self { template, blueprint: contents.unwrap_or_default() })
    }

    /// The preset that `fields` names, or else the template's default. An empty name means no
    /// preset.
    fn preset(&self, fields: &Fields) -> Option<&Preset> {
        let name = fields.all("preset").next();
        self.blueprint.presets.iter().find(|it| name.map_or(it.default, |name| it.name == name))
    }

    fn given(&self, form: &Fields) -> Values {
        parameters::given(&self.blueprint.parameters, self.preset(form), form)
    }

    async fn order(&self, visitor: &Visitor, form: &Fields) -> Result<WorkspaceName, Refusal> {
        if form.optional("version")? != self.template.active_version {
            return Err(Problem::conflict(
                "the template has a new version; check the form and submit it again",
            )
            .into());
        }
        let name = form.required("name")?;
        let request = BuildRequest {
            template: Some(self.template.name.clone()),
            version: self.template.active_version,
            preset: Some(form.text("preset").unwrap_or_default().to_owned()),
            parameters: self.given(form),
            ..BuildRequest::new(Action::Create)
        };
        tfleet_templates::request_build(
            &visitor.control,
            visitor.who(),
            &name,
            &request,
            form.text("once"),
        )
        .await?;
        Ok(name)
    }

    fn form(&self, visitor: &Visitor, refused: Option<(&Fields, &Problem)>) -> Markup {
        let fields = refused.map_or(&visitor.query, |(form, _)| form);
        let (preset, given) =
            (self.preset(fields), refused.map(|(form, _)| self.given(form)).unwrap_or_default());
        let chosen = preset.map_or("", |preset| &preset.name);
        let inside = html! {
            @if let Some((_, problem)) = refused { (widgets::problem(problem)) }
            @if !self.blueprint.presets.is_empty() {
                nav.switch aria-label="Preset" {
                    @for name in self.blueprint.presets.iter().map(|it| it.name.as_str()).chain([""]) {
                        a href=(Fields::default().with("preset", name)) aria-current=[(name == chosen).then_some("true")] {
                            @if name.is_empty() { "No preset" } @else { (name) }
                        }
                    }
                }
            }
            input type="hidden" name="preset" value=(chosen);
            input type="hidden" name="version" value=[self.template.active_version];
            label { "Name" input name="name" value=[fields.text("name")] required maxlength="100" autocomplete="off"; }
            (parameters::fields(&self.blueprint.parameters, preset, &given))
            button.primary { "Create workspace" }
        };
        visitor.form(&format!("/ui/templates/{}", self.template.name), "card stack", inside)
    }

    async fn page(&self, visitor: &Visitor, refused: Option<(&Fields, &Problem)>) -> Answer {
        let (template, page) =
            (&self.template, PageQuery { limit: Some(10), ..visitor.query.page() });
        let versions =
            tfleet_templates::list_versions(&visitor.control, visitor.who(), &template.name, &page)
                .await?;
        let content = html! {
            .title { h1 { (template.name) } (status(template)) }
            @if let Some(error) = &template.prebuild_error { p.notice.bad { (widgets::with_code_spans(error)) } }
            .columns {
                @if template.active_version.is_some() && !template.archived && visitor.is(Role::Developer) {
                    section { h2 { "New workspace" } (self.form(visitor, refused)) }
                } @else if let Some((_, problem)) = refused { (widgets::problem(problem)) }
                @if let Some(readme) = &self.blueprint.readme { section { h2 { "About it" } .card.readme { (markdown(readme)) } } }
            }
            h2 { "Versions" }
            (table(&["Version", "Status", "Message", "By", "Pushed", "Import"], &versions.items, "There are none.", |it| version(visitor, it)))
            (widgets::next_page(&visitor.query, versions.next.as_deref()))
        };
        frame::page(visitor, Area::Templates, template.name.as_str(), &content)
    }
}

fn version(visitor: &Visitor, version: &VersionView) -> Markup {
    let tone = match version.status {
        VersionStatus::Active => Tone::Good,
        VersionStatus::Importing => Tone::Busy,
        VersionStatus::Failed => Tone::Bad,
        VersionStatus::Ready | VersionStatus::Archived => Tone::Plain,
    };
    html! {
        td { b { (version.version) } }
        td { (badge(tone, version.status.as_str())) }
        td.long { (version.message) }
        td { (version.actor) }
        td { (visitor.when(version.created_at)) }
        td { (widgets::job_link(&version.job)) }
    }
}

pub(crate) async fn page(visitor: Visitor, Path(name): Path<TemplateName>) -> Answer {
    TemplatePage::of(&visitor, &name).await?.page(&visitor, None).await
}

/// If the request is refused, shows the form again with the user's values.
pub(crate) async fn create_workspace(
    Path(name): Path<TemplateName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let offer = TemplatePage::of(&visitor, &name).await?;
    match offer.order(&visitor, &form).await {
        Ok(workspace) => redirect_to(&format!("/ui/workspaces/{workspace}")),
        Err(Refusal(problem)) => {
            Ok((status_of(problem.code), offer.page(&visitor, Some((&form, &problem))).await?)
                .into_response())
        }
    }
}
