//! CloudWatch metrics, embedded in the log. A metric costs money only in the hours that have a
//! value for it, so a sweep that finds no work writes none.

use std::io::Write;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use metrique::emf::Emf;
use metrique::writer::format::Format;
use metrique::writer::{Entry, EntryWriter};
use tfleet_app::Subscriber;
use tfleet_model::{Event, JobStatus, RunnerId};
use tfleet_ports::Unavailable;

use crate::variable;

/// The only dimension, since each more would multiply the cost.
const FLEET: &str = "Fleet";

#[derive(Clone)]
pub struct Metrics {
    namespace: String,
    fleet: String,
}

/// One thing that happened.
struct Sample<'a> {
    fleet: &'a str,
    /// The field and the id by which to find it in the log.
    subject: (&'static str, &'a str),
    count: &'static str,
    duration: Option<(&'static str, Duration)>,
}

impl Entry for Sample<'_> {
    fn write<'a>(&'a self, writer: &mut impl EntryWriter<'a>) {
        writer.timestamp(SystemTime::now());
        writer.value(FLEET, self.fleet);
        writer.value(self.subject.0, self.subject.1);
        writer.value(self.count, &1_u64);
        if let Some((name, duration)) = &self.duration {
            writer.value(*name, duration);
        }
    }
}

impl Metrics {
    /// None if they are turned off.
    pub fn from_environment() -> Option<Self> {
        let [namespace, fleet] = ["TFLEET_METRICS_NAMESPACE", "TFLEET_FLEET"].map(variable);
        Some(Self { namespace: namespace.ok()?, fleet: fleet.ok()? })
    }

    pub(crate) fn launch(&self, runner: &RunnerId, succeeded: bool) {
        let count = if succeeded { "Launches" } else { "LaunchFailures" };
        let sample = Sample {
            fleet: &self.fleet,
            subject: ("runner", runner.as_str()),
            count,
            duration: None,
        };
        self.write(&sample, &mut std::io::stdout());
    }

    fn of_event<'a>(&'a self, event: &'a Event) -> Sample<'a> {
        let (count, timed) = match event.status {
            JobStatus::Queued => ("JobsQueued", None),
            JobStatus::Running => ("JobsStarted", Some("TimeToStart")),
            JobStatus::Succeeded => ("JobsSucceeded", Some("TimeToSucceed")),
            JobStatus::Failed => ("JobsFailed", None),
            JobStatus::Canceled => ("JobsCanceled", None),
            JobStatus::Lost => ("JobsLost", None),
        };
        let duration = timed.map(|name| (name, Duration::from_millis(event.age_ms)));
        Sample { fleet: &self.fleet, subject: ("job", event.job.id.as_str()), count, duration }
    }

    fn write(&self, sample: &Sample<'_>, to: &mut impl Write) {
        let mut format = Emf::all_validations(self.namespace.clone(), vec![vec![FLEET.into()]]);
        if let Err(error) = format.format(sample, to) {
            tracing::warn!(%error, "a metric was lost");
        }
    }
}

#[async_trait]
impl Subscriber for Metrics {
    fn name(&self) -> &'static str {
        "metrics"
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        self.write(&self.of_event(event), &mut std::io::stdout());
        Ok(())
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
        metrics.write(&metrics.of_event(&serde_json::from_value(event).unwrap()), &mut line);

        assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
        let mut line: Value = serde_json::from_slice(&line).unwrap();
        assert!(line["_aws"]["Timestamp"].take().is_u64());
        let metrics =
            json!([{"Name": "JobsStarted"}, {"Name": "TimeToStart", "Unit": "Milliseconds"}]);
        let directive =
            json!({"Namespace": "tfleet", "Dimensions": [["Fleet"]], "Metrics": metrics});
        let expected = json!({
            "_aws": {"CloudWatchMetrics": [directive], "Timestamp": null},
            "Fleet": "prod", "job": "job-1", "JobsStarted": 1, "TimeToStart": 1500,
        });
        assert_eq!(line, expected);
    }
}
