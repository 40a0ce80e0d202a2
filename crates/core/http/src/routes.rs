//! Routes with their OpenAPI description. The description is built only on demand, because that
//! would take most of a command's start-up.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, MethodRouter, on};
use tfleet_control::Control;
use utoipa::openapi::{HttpMethod, OpenApi};

/// Makes [`Routes`] of handlers that have a `#[utoipa::path]`.
#[macro_export]
macro_rules! routes {
    ($($handler:ident),+ $(,)?) => {{
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($handler),+))]
        struct Description;

        $crate::Routes::new(<Description as utoipa::OpenApi>::openapi)
            $(.route::<$crate::paste!([<__path_ $handler>]), _>($handler))+
    }};
}

type Describe = fn() -> OpenApi;

/// Each handler has its path, and each description the prefix of its paths.
#[must_use]
pub struct Routes<S = Arc<Control>> {
    handlers: Vec<(String, MethodRouter<S>)>,
    descriptions: Vec<(String, Describe)>,
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    pub fn new(describe: Describe) -> Self {
        Self { handlers: Vec::new(), descriptions: vec![(String::new(), describe)] }
    }

    pub fn route<P: utoipa::Path, T: 'static>(mut self, handler: impl Handler<T, S>) -> Self {
        let route = |method| (P::path(), on(filter_of(&method), handler.clone()));
        self.handlers.extend(P::methods().into_iter().map(route));
        self
    }

    pub fn merge(self, other: Self) -> Self {
        self.nest("", other)
    }

    pub fn nest(mut self, prefix: &str, other: Self) -> Self {
        let below = |path: String| format!("{prefix}{path}");
        self.handlers.extend(other.handlers.into_iter().map(|(at, it)| (below(at), it)));
        self.descriptions.extend(other.descriptions.into_iter().map(|(at, it)| (below(at), it)));
        self
    }

    pub fn into_openapi(self) -> OpenApi {
        let add = |all: OpenApi, (prefix, describe): (_, Describe)| all.nest(prefix, describe());
        self.descriptions.into_iter().fold(OpenApi::default(), add)
    }
}

impl<S: Clone + Send + Sync + 'static> From<Routes<S>> for Router<S> {
    fn from(routes: Routes<S>) -> Self {
        routes.handlers.into_iter().fold(Self::new(), |router, (path, it)| router.route(&path, it))
    }
}

fn filter_of(method: &HttpMethod) -> MethodFilter {
    match method {
        HttpMethod::Get => MethodFilter::GET,
        HttpMethod::Post => MethodFilter::POST,
        HttpMethod::Put => MethodFilter::PUT,
        HttpMethod::Delete => MethodFilter::DELETE,
        HttpMethod::Options => MethodFilter::OPTIONS,
        HttpMethod::Head => MethodFilter::HEAD,
        HttpMethod::Patch => MethodFilter::PATCH,
        HttpMethod::Trace => MethodFilter::TRACE,
    }
}
