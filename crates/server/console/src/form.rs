//! Forms that come back with their values when they are refused.
//!
//! Every form posts to its page's path plus one segment. So after a refusal, the page is known and is
//! rendered again, and a GET of a form's address can lead back to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, Render, html};
use tfleet_types::{Problem, ProblemCode};
use tower::ServiceExt;

use crate::failure::{Answer, Failure, ShowAgain};
use crate::fields::{FORM_BYTES, Fields};
use crate::visitor::Visitor;
use crate::{HOME, widgets};

/// A form that the page is being shown again for.
pub(crate) struct Submitted {
    action: String,
    fields: Fields,
    problem: Option<Problem>,
    is_shown: AtomicBool,
}

fn page_of(action: &str) -> &str {
    action.rsplit_once('/').map(|(page, _)| page).filter(|it| it.starts_with(HOME)).unwrap_or(HOME)
}

impl Submitted {
    pub(crate) fn page(&self) -> &str {
        page_of(&self.action)
    }

    /// The problem, to the first caller only: a field, or else its form, or else the page.
    pub(crate) fn take_problem(&self) -> Option<&Problem> {
        self.problem.as_ref().filter(|_| !self.is_shown.swap(true, Ordering::Relaxed))
    }
}

pub(crate) async fn back_to_its_page(uri: Uri) -> Redirect {
    let query = uri.query().map(|it| format!("?{it}")).unwrap_or_default();
    Redirect::to(&format!("{}{query}", page_of(uri.path())))
}

pub(crate) async fn show_again_if_refused(
    State(pages): State<Router>,
    request: Request,
    next: Next,
) -> Answer {
    if request.method() != Method::POST {
        return Ok(next.run(request).await);
    }
    let (parts, body) = request.into_parts();
    let (action, headers) = (parts.uri.path().to_owned(), parts.headers.clone());
    let bytes = tfleet_http::read_body(body, FORM_BYTES).await?;
    let fields = Fields::of(&bytes);
    let mut answer = next.run(Request::from_parts(parts, bytes.into())).await;
    let (Some(ShowAgain(problem)), Ok(uri)) =
        (answer.extensions_mut().remove(), page_of(&action).parse())
    else {
        return Ok(answer);
    };
    let mut again = Request::new(Body::empty());
    (*again.uri_mut(), *again.headers_mut()) = (uri, headers);
    again.extensions_mut().insert(Arc::new(Submitted {
        action,
        fields,
        problem,
        is_shown: false.into(),
    }));
    let Ok(page): Result<Response, _> = pages.oneshot(again).await;
    Ok(if page.status().is_success() { (answer.status(), page).into_response() } else { answer })
}

/// Puts a refusal of the value in `field` at that field.
pub(crate) fn at<E: Into<Failure>>(field: &str) -> impl Fn(E) -> Failure {
    use ProblemCode::{Conflict, Invalid, NotFound, TooLarge};
    move |error| match error.into() {
        Failure::Refused(problem)
            if matches!(problem.code, Invalid | Conflict | NotFound | TooLarge) =>
        {
            Problem { message: format!("{field}: {}", problem.message), ..problem }.into()
        }
        other => other,
    }
}

pub(crate) struct Form<'a> {
    visitor: &'a Visitor,
    action: String,
    subject: Option<String>,
    submitted: Option<&'a Submitted>,
}

impl<'a> Form<'a> {
    pub(crate) fn new(visitor: &'a Visitor, action: impl Into<String>) -> Self {
        let action = action.into();
        let submitted = visitor.submitted.as_deref().filter(|it| it.action == action);
        Self { visitor, action, subject: None, submitted }
    }

    /// Tells apart a page's forms that have the same action, by their field `of`.
    pub(crate) fn of(self, subject: &str) -> Self {
        let submitted = self.submitted.filter(|it| it.fields.text("of") == Some(subject));
        Self { subject: Some(subject.into()), submitted, ..self }
    }

    pub(crate) fn entered(&self) -> Option<&'a Fields> {
        self.submitted.map(|it| &it.fields)
    }

    /// The problem, if `claim` finds that it is about a field, and returns its text.
    pub(crate) fn fault(&self, claim: impl Fn(&str) -> Option<&str>) -> Option<Markup> {
        let submitted = self.submitted?;
        let text = claim(&submitted.problem.as_ref()?.message)?;
        submitted.take_problem()?;
        Some(html! { span #fault .red role="alert" { (widgets::sentence(text)) } })
    }

    pub(crate) fn field(&'a self, label: &'a str, name: &'a str) -> Field<'a> {
        Field {
            form: self,
            label,
            name,
            input: Input::Line("text"),
            initial: String::new(),
            example: None,
            is_required: false,
        }
    }

    pub(crate) fn render(&self, class: &str, inside: Markup) -> Markup {
        self.visitor.form(&self.action, class, html! {
            @if let Some(subject) = &self.subject { input type="hidden" name="of" value=(subject); }
            @if let Some(problem) = self.submitted.and_then(Submitted::take_problem) { (widgets::problem(problem)) }
            (inside)
        })
    }

    /// The form behind a button that reveals it.
    pub(crate) fn dialog(&self, label: &str, inside: Markup) -> Markup {
        html! {
            details.confirm open[self.submitted.is_some()] {
                summary.button { (label) }
                .card { (self.render("stack", inside)) }
            }
        }
    }
}

pub(crate) enum Input<'a> {
    /// With its HTML type.
    Line(&'a str),
    Lines,
    /// Lines that a refused form does not show again.
    SecretLines,
    Checkbox,
    Select(Vec<&'a str>),
}

pub(crate) struct Field<'a> {
    form: &'a Form<'a>,
    label: &'a str,
    name: &'a str,
    input: Input<'a>,
    initial: String,
    example: Option<&'a str>,
    is_required: bool,
}

impl<'a> Field<'a> {
    pub(crate) fn input(self, input: Input<'a>) -> Self {
        Self { input, ..self }
    }

    pub(crate) fn initial(self, value: Option<impl ToString>) -> Self {
        Self { initial: value.map(|it| it.to_string()).unwrap_or_default(), ..self }
    }

    pub(crate) fn checkbox(self, is_checked: bool) -> Self {
        self.input(Input::Checkbox).initial(is_checked.then_some(true))
    }

    pub(crate) fn example(self, example: &'a str) -> Self {
        Self { example: Some(example), ..self }
    }

    pub(crate) fn required(self) -> Self {
        self.required_if(true)
    }

    pub(crate) fn required_if(self, is_required: bool) -> Self {
        Self { is_required, ..self }
    }
}

impl Render for Field<'_> {
    fn render(&self) -> Markup {
        let Self { form, label, name, example, is_required, .. } = *self;
        let value = form.entered().map_or(&*self.initial, |it| it.text(name).unwrap_or_default());
        let fault = form.fault(|message| message.strip_prefix(name)?.strip_prefix(": "));
        let (invalid, is_at_fault) = (fault.as_ref().map(|_| "true"), fault.is_some());
        html! {
            label.check[matches!(self.input, Input::Checkbox)] {
                @match &self.input {
                    Input::Checkbox => { input type="checkbox" name=(name) value="true" checked[value == "true"]; (label) },
                    Input::Line(kind) => {
                        (label)
                        input type=(kind) name=(name) value=[(*kind != "password").then_some(value)] placeholder=[example]
                            required[is_required] aria-invalid=[invalid] autofocus[is_at_fault] autocomplete="off";
                    },
                    // A browser drops a line break that comes straight after the tag.
                    Input::Lines | Input::SecretLines => {
                        (label)
                        textarea name=(name) rows="3" placeholder=[example] required[is_required] aria-invalid=[invalid]
                            autofocus[is_at_fault] autocomplete="off" spellcheck="false" { "\n" @if matches!(self.input, Input::Lines) { (value) } }
                    },
                    Input::Select(choices) => {
                        (label)
                        select name=(name) aria-invalid=[invalid] {
                            @for choice in choices {
                                option value=(choice) selected[value == *choice] {
                                    @if choice.is_empty() { (example.unwrap_or_default()) } @else { (choice.replace('_', " ")) }
                                }
                            }
                        }
                    },
                }
                @if let Some(fault) = fault { (fault) }
            }
        }
    }
}
