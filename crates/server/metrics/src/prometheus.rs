//! `GET /metrics`, for a server that is one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tfleet_control::{Control, PoolLoad};
use tfleet_http::Refusal;
use tfleet_http::extract::User;
use tfleet_types::{Problem, ProblemCode, TeamName};

use crate::{COUNTS, DURATIONS, Metric, RUNNERS, Sample, Sink, WAITING};

const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Histogram buckets in seconds, ranging from a warm runner's start to a long apply.
const BUCKETS: [f64; 12] = [0.1, 0.5, 1., 5., 15., 30., 60., 120., 300., 900., 3600., 21600.];

pub struct Prometheus {
    counts: BTreeMap<Metric, Counter>,
    durations: BTreeMap<Metric, Histogram>,
}

impl Default for Prometheus {
    fn default() -> Self {
        Self {
            counts: COUNTS.map(|metric| (metric, Counter::default())).into(),
            durations: DURATIONS.map(|metric| (metric, Histogram::new(BUCKETS))).into(),
        }
    }
}

impl Sink for Prometheus {
    fn record(&self, sample: &Sample<'_>) {
        self.counts[&sample.count].inc();
        if let Some((metric, duration)) = &sample.duration {
            self.durations[metric].observe(duration.as_secs_f64());
        }
    }
}

impl Prometheus {
    pub fn routes(self: Arc<Self>, control: Arc<Control>) -> Router {
        let state = Arc::clone(&control);
        let scrape = async move |User(user): User| {
            if user.team != TeamName::default() {
                let message = "metrics are of all teams, so they need a token of the default team";
                return Err(Refusal::from(Problem::new(ProblemCode::Forbidden, message)));
            }
            Ok(([(CONTENT_TYPE, FORMAT)], self.text(&control.fleet().load().await?)?))
        };
        Router::new().route("/metrics", get(scrape)).with_state(state)
    }

    fn text(&self, load: &[PoolLoad]) -> Result<String, Problem> {
        let mut registry = Registry::default();
        for (Metric { name, help }, counter) in &self.counts {
            // The encoder appends `_total` itself.
            registry.register(name.trim_end_matches("_total"), *help, counter.clone());
        }
        for (Metric { name, help }, histogram) in &self.durations {
            registry.register(*name, *help, histogram.clone());
        }
        let mut by_pool = |Metric { name, help }, count: fn(&PoolLoad) -> usize| {
            let family = Family::<Vec<(&str, String)>, Gauge>::default();
            for it in load {
                family.get_or_create(&vec![("pool", it.pool.to_string())]).set(count(it) as i64);
            }
            registry.register(name, help, family);
        };
        by_pool(WAITING, |load| load.waiting);
        by_pool(RUNNERS, |load| load.runners);
        let mut text = String::new();
        encode(&mut text, &registry).map_err(|error| Problem::failed(error.to_string()))?;
        Ok(text)
    }
}
