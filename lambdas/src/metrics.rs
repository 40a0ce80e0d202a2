//! CloudWatch metrics, embedded in the log. A metric costs money only in the hours that have a
//! value for it, so a sweep that finds no work writes none.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use metrique::emf::Emf;
use metrique::writer::format::Format;
use metrique::writer::{Entry, EntryWriter};
use tfleet_app::App;
use tfleet_metrics::{Metric, RUNNERS, Sample, Sink, WAITING};

use crate::{Result, variable};

/// The only dimension, since each extra one would multiply the cost.
const FLEET: &str = "Fleet";

pub struct Metrics {
    namespace: String,
    fleet: String,
}

struct Line<'a> {
    fleet: &'a str,
    subject: Option<(&'static str, &'a str)>,
    values: Vec<(Metric, f64)>,
}

impl Entry for Line<'_> {
    fn write<'a>(&'a self, writer: &mut impl EntryWriter<'a>) {
        writer.timestamp(SystemTime::now());
        writer.value(FLEET, self.fleet);
        if let Some((field, id)) = self.subject {
            writer.value(field, id);
        }
        for (metric, value) in &self.values {
            writer.value(metric.name, value);
        }
    }
}

impl Metrics {
    /// Returns `None` if metrics are turned off.
    pub fn from_environment() -> Option<Arc<Self>> {
        let [namespace, fleet] = ["TFLEET_METRICS_NAMESPACE", "TFLEET_FLEET"].map(variable);
        Some(Arc::new(Self { namespace: namespace.ok()?, fleet: fleet.ok()? }))
    }

    pub async fn record_load(&self, app: &App) -> Result<()> {
        let load = app.control().fleet().load().await?;
        let sums = load.iter().fold((0, 0), |sum, it| (sum.0 + it.waiting, sum.1 + it.runners));
        if sums != (0, 0) {
            let values = vec![(WAITING, sums.0 as f64), (RUNNERS, sums.1 as f64)];
            self.write(&Line { fleet: &self.fleet, subject: None, values }, &mut std::io::stdout());
        }
        Ok(())
    }

    fn line<'a>(&'a self, sample: &Sample<'a>) -> Line<'a> {
        let duration = sample.duration.map(|(metric, it)| (metric, Duration::as_secs_f64(&it)));
        let values = [(sample.count, 1.0)].into_iter().chain(duration).collect();
        Line { fleet: &self.fleet, subject: Some(sample.subject), values }
    }

    fn write(&self, line: &Line<'_>, to: &mut impl Write) {
        let mut format = Emf::all_validations(self.namespace.clone(), vec![vec![FLEET.into()]]);
        if let Err(error) = format.format(line, to) {
            tracing::warn!(%error, "a metric was lost");
        }
    }
}

impl Sink for Metrics {
    fn record(&self, sample: &Sample<'_>) {
        self.write(&self.line(sample), &mut std::io::stdout());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn event_becomes_one_line_that_cloudwatch_can_read() {
        let event = json!({
            "job": {"team": "default", "id": "job-1"}, "sequence": 2, "workspace": "w",
            "operation": "plan", "status": "running", "at": "2026-01-01T00:00:00Z", "age_ms": 1500,
        });
        let (metrics, mut line) =
            (Metrics { namespace: "tfleet".into(), fleet: "prod".into() }, Vec::new());
        let event: tfleet_types::Event = serde_json::from_value(event).unwrap();
        metrics.write(&metrics.line(&Sample::from(&event)), &mut line);

        assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
        let mut line: Value = serde_json::from_slice(&line).unwrap();
        assert!(line["_aws"]["Timestamp"].take().is_u64());
        let metrics = json!([{"Name": "tfleet_jobs_started_total"}, {"Name": "tfleet_time_to_start_seconds"}]);
        let directive =
            json!({"Namespace": "tfleet", "Dimensions": [["Fleet"]], "Metrics": metrics});
        let expected = json!({
            "_aws": {"CloudWatchMetrics": [directive], "Timestamp": null},
            "Fleet": "prod", "job": "job-1", "tfleet_jobs_started_total": 1, "tfleet_time_to_start_seconds": 1.5,
        });
        assert_eq!(line, expected);
    }
}
