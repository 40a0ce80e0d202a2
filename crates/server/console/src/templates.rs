//! Templates, and making a workspace from one.

use axum::Extension;
use axum::response::IntoResponse;
use maud::{Markup, html};
use tfleet_api_types::{Action, BuildRequest, PageQuery, TemplateView, VersionStatus, VersionView};
use tfleet_control::Error;
use tfleet_types::{Blueprint, Problem, TemplateName, Values, WorkspaceName};

use crate::failure::{Answer, Failure, ShowAgain};
use crate::fields::Fields;
use crate::form::{Form, at};
use crate::frame::Area;
use crate::markdown::markdown;
use crate::parameters::Parameters;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::{Tone, badge, fact, table};
use crate::{budgets, frame, widgets};

static NO_VALUES: Values = Values::new();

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

    /// Uses the preset that `fields` names, or else the template's default. An empty name means none.
    fn parameters(&self, fields: &Fields) -> Parameters<'_> {
        let name = fields.all("use_preset").chain(fields.all("preset")).next();
        let preset = self
            .blueprint
            .presets
            .iter()
            .find(|it| name.map_or(it.default, |name| it.name == name));
        Parameters { all: &self.blueprint.parameters, preset, current: &NO_VALUES }
    }

    fn form(&self, visitor: &Visitor, budget_left: Option<u64>) -> Markup {
        let form = Form::new(visitor, format!("/ui/templates/{}/create", self.template.name));
        let (parameters, cost) = (
            self.parameters(form.entered().unwrap_or(&visitor.query)),
            self.blueprint.started.daily_cost,
        );
        let chosen = parameters.preset.map_or("", |preset| &preset.name);
        form.render("card stack", html! {
            // Enter presses a form's first button.
            button hidden {}
            @if !self.blueprint.presets.is_empty() {
                .switch role="group" aria-label="Preset" {
                    @for name in self.blueprint.presets.iter().map(|it| it.name.as_str()).chain([""]) {
                        button name="use_preset" value=(name) formnovalidate aria-pressed=(name == chosen) {
                            @if name.is_empty() { "No preset" } @else { (name) }
                        }
                    }
                }
            }
            input type="hidden" name="preset" value=(chosen);
            input type="hidden" name="version" value=[self.template.active_version];
            (form.field("Name", "name").required())
            (parameters.fields(&form))
            @if cost > 0 || budget_left.is_some() {
                dl #cost .facts {
                    (fact("Daily cost, with the default values", cost))
                    @if let Some(left) = budget_left { (fact("Left in your budget", html! { span.red[left < cost] { (left) } })) }
                }
            }
            .actions {
                button.primary { "Create workspace" }
                button name="dry_run" value="true" { "Only plan, and show the cost" }
            }
        })
    }
}

fn version(visitor: &Visitor, version: &VersionView, import: Markup) -> Markup {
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
        td { (import) }
    }
}

pub(crate) async fn page(visitor: Visitor, Path(name): Path<TemplateName>) -> Answer {
    let (control, who, offer) =
        (&visitor.control, visitor.who(), TemplatePage::of(&visitor, &name).await?);
    let (template, page) = (&offer.template, PageQuery { limit: Some(10), ..visitor.query.page() });
    let versions = tfleet_templates::list_versions(control, who, &name, &page).await?;
    let job_link = visitor.job_links(versions.items.iter().map(|it| &it.job).collect()).await?;
    let budget_left = budgets::left_for(
        &tfleet_templates::show_budgets(control, who, &who.team).await?,
        &who.name,
    );
    let form = match tfleet_templates::check_may_use(control, who, template).await {
        Err(Error::Refused(problem)) => html! { p.empty { (widgets::sentence(&problem.message)) } },
        Err(error) => return Err(error.into()),
        Ok(()) if template.archived || template.active_version.is_none() => {
            widgets::empty("It takes no new workspaces.")
        }
        Ok(()) => offer.form(&visitor, budget_left),
    };
    let content = html! {
        .title { h1 { (name) } (status(template)) }
        @if let Some(error) = &template.prebuild_error { p.notice.bad { (widgets::with_code_spans(error)) } }
        .columns {
            section { h2 { "New workspace" } (form) }
            @if let Some(readme) = &offer.blueprint.readme { section { h2 { "About it" } .card.readme { (markdown(readme)) } } }
        }
        h2 { "Versions" }
        (table(&["Version", "Status", "Message", "By", "Pushed", "Import"], &versions.items, "There are none.", |it| version(&visitor, it, job_link(&it.job))))
        (widgets::next_page(&visitor.query, versions.next.as_deref()))
    };
    frame::page(&visitor, Area::Templates, name.as_str(), &content)
}

pub(crate) async fn create_workspace(
    Path(template): Path<TemplateName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    if form.all("use_preset").next().is_some() {
        return Ok(Extension(ShowAgain(None)).into_response());
    }
    let offer = TemplatePage::of(&visitor, &template).await?;
    if form.optional("version")? != offer.template.active_version || offer.template.archived {
        return Err(Problem::conflict(
            "the template has changed; check the form and submit it again",
        )
        .into());
    }
    let name: WorkspaceName = form.required("name")?;
    let request = BuildRequest {
        template: Some(template),
        version: offer.template.active_version,
        preset: Some(form.text("preset").unwrap_or_default().to_owned()),
        parameters: offer.parameters(&form).given(&form),
        dry_run: form.has("dry_run"),
        ..BuildRequest::new(Action::Create)
    };
    // After Back, the same form may be sent with other values, or for real after a plan.
    let key = form.digest();
    match tfleet_templates::request_build(
        &visitor.control,
        visitor.who(),
        &name,
        &request,
        Some(key.as_str()),
    )
    .await
    {
        Err(Error::Refused(problem))
            if problem.message.contains(&format!("workspace `{name}`")) =>
        {
            Err(at("name")(problem))
        }
        built => match built?.job.filter(|_| request.dry_run) {
            Some(plan) => redirect_to(&format!("/ui/jobs/{}", plan.id)),
            None => redirect_to(&format!("/ui/workspaces/{name}")),
        },
    }
}
