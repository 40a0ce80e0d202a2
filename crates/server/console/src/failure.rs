//! Turns errors into an error page, or a redirect to sign-in.

use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use tfleet_http::{Refusal, status_of};
use tfleet_types::{Problem, ProblemCode};

use crate::fields::Fields;
use crate::{HOME, frame, widgets};

pub(crate) type Answer = Result<Response, Failure>;

pub(crate) enum Failure {
    Refused(Problem),
    /// The form may be an attacker's, so its values are not shown again.
    Forged(Problem),
    SignedOut {
        on_the_way_to: String,
    },
}

/// On a response to a form: show the form's page again, with the form's values and any problem.
#[derive(Clone)]
pub(crate) struct ShowAgain(pub(crate) Option<Problem>);

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal(problem): Refusal) -> Self {
        problem.into()
    }
}

impl From<tfleet_control::Error> for Failure {
    fn from(error: tfleet_control::Error) -> Self {
        Refusal::from(error).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::SignedOut { on_the_way_to } => Redirect::to(&format!(
                "/ui/sign-in{}",
                Fields::default().with("next", &on_the_way_to)
            ))
            .into_response(),
            Self::Refused(problem) => {
                (axum::Extension(ShowAgain(Some(problem.clone()))), Self::Forged(problem))
                    .into_response()
            }
            Self::Forged(problem) => {
                let body = html! {
                    h1 { "That did not work" }
                    (widgets::problem(&problem))
                    p.actions { button hidden data-back { "Go back" } a.button href=(HOME) { "To the fleet" } }
                };
                (status_of(problem.code), frame::bare("Error", &body)).into_response()
            }
        }
    }
}

/// Refuses a form from a page that is out of date.
pub(crate) fn changed(what: &str) -> Failure {
    let problem =
        Problem::new(ProblemCode::Stale, format!("{what} has changed since that page was shown"));
    problem.hint("nothing was done; this is how it stands now").into()
}

/// Maps "forbidden" and "not found" to `None`, for a part of a page that can be left out.
pub(crate) fn none_if_missing_or_forbidden<T>(
    result: tfleet_control::Result<T>,
) -> tfleet_control::Result<Option<T>> {
    match result {
        Err(tfleet_control::Error::Refused(Problem {
            code: ProblemCode::Forbidden | ProblemCode::NotFound,
            ..
        })) => Ok(None),
        result => result.map(Some),
    }
}
