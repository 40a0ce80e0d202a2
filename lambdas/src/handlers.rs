//! Turning Lambda's events into requests and passes.

use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use lambda_http::http::StatusCode;
use lambda_http::tower::ServiceExt;
use lambda_http::{Request, RequestExt};
use lambda_runtime::{Context, Diagnostic, LambdaEvent, service_fn};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tfleet_api_types::ErrorBody;
use tfleet_app::App;
use tfleet_ports::Function;
use tfleet_types::{Problem, ProblemCode};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::{Prepared, Result};

/// The API's extractors fill in the job and the runner.
fn span(context: Option<&Context>) -> Span {
    let request = context.map(|context| context.request_id.as_str());
    tracing::error_span!("invocation", request, job = Empty, runner = Empty)
}

/// Serves a Lambda function URL with the routes that `make` builds.
pub async fn http<F>(make: impl Fn() -> F + Sync) -> Result<()>
where
    F: Future<Output = Result<Router>> + Send,
{
    let routes = &Prepared::new(make).await;
    let answer = |request: Request| {
        let span = span(request.lambda_context_ref());
        let answer = async move {
            match routes.get().await {
                Ok(routes) => routes.clone().oneshot(request).await,
                Err(error) => {
                    tracing::error!(%error, "could not start");
                    Ok(not_started())
                }
            }
        };
        answer.instrument(span)
    };
    lambda_http::run(service_fn(answer)).await
}

/// The caller is not authenticated, so the cause goes only to the log.
fn not_started() -> Response {
    let error = Problem::new(ProblemCode::Unavailable, "the fleet could not read its config")
        .hint("the function's log says why");
    (StatusCode::SERVICE_UNAVAILABLE, Json(ErrorBody { error })).into_response()
}

/// Answers each event with `handle`.
pub async fn events<Event, Answer>(
    handle: impl AsyncFn(Event, &Context) -> Result<Answer>,
) -> Result<()>
where
    Event: DeserializeOwned,
    Answer: Serialize,
{
    let handle = &handle;
    let answer = |LambdaEvent { payload, context }| async move {
        let answer = handle(payload, &context).instrument(span(Some(&context))).await;
        answer.map_err(|error| Diagnostic {
            error_type: "Failed".into(),
            error_message: error.to_string(),
        })
    };
    lambda_runtime::run(service_fn(answer)).await
}

/// Runs one pass of `function` for each timer or wake-up event, ignoring its payload.
pub async fn passes<F>(function: Function, make: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<App>>,
{
    let app = Prepared::new(make).await;
    events(async |_: IgnoredAny, _| Ok(app.get().await?.control().fleet().run(function).await?))
        .await
}
