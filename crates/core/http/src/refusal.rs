//! Turns errors into HTTP responses.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tfleet_api_types::ErrorBody;
use tfleet_types::{Problem, ProblemCode};

/// A [`Problem`] as an HTTP response.
pub struct Refusal(pub Problem);

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<tfleet_control::Error> for Refusal {
    fn from(error: tfleet_control::Error) -> Self {
        if !matches!(error, tfleet_control::Error::Refused(_)) {
            tracing::error!(%error, "a request failed");
        }
        Self(error.into())
    }
}

pub fn status_of(code: ProblemCode) -> StatusCode {
    match code {
        ProblemCode::Invalid => StatusCode::BAD_REQUEST,
        ProblemCode::Unauthenticated => StatusCode::UNAUTHORIZED,
        ProblemCode::Forbidden => StatusCode::FORBIDDEN,
        ProblemCode::NotFound => StatusCode::NOT_FOUND,
        ProblemCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ProblemCode::Conflict
        | ProblemCode::Locked
        | ProblemCode::Frozen
        | ProblemCode::OverBudget
        | ProblemCode::NeedsApproval
        | ProblemCode::Stale
        | ProblemCode::Fenced
        | ProblemCode::Canceled
        | ProblemCode::TimedOut
        | ProblemCode::Lost => StatusCode::CONFLICT,
        ProblemCode::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        ProblemCode::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        ProblemCode::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = status_of(self.0.code);
        let mut response = (status, Json(ErrorBody { error: self.0 })).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // A new connection may reach another server, which has its store.
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        if status == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
