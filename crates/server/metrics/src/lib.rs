//! The fleet's metrics. Each deployment supplies its own [`Sink`], but all use the same names.

mod prometheus;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use prometheus::Prometheus;
use tfleet_api_types::LaunchData;
use tfleet_control::Subscriber;
use tfleet_ports::{Compute, LaunchKey, Ports, Shape, Terminated, Unavailable};
use tfleet_types::{Event, JobStatus, LaunchError, Machine, MachineId, PoolName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub name: &'static str,
    help: &'static str,
}

const fn metric(name: &'static str, help: &'static str) -> Metric {
    Metric { name, help }
}

const QUEUED: Metric = metric("tfleet_jobs_queued_total", "Jobs accepted, or put back");
const STARTED: Metric = metric("tfleet_jobs_started_total", "Jobs that a runner began");
const SUCCEEDED: Metric = metric("tfleet_jobs_succeeded_total", "Jobs that succeeded");
const FAILED: Metric = metric("tfleet_jobs_failed_total", "Jobs that failed");
const CANCELED: Metric = metric("tfleet_jobs_canceled_total", "Jobs that were canceled");
const LOST: Metric = metric("tfleet_jobs_lost_total", "Applies whose runner died or went silent");
const LAUNCHES: Metric = metric("tfleet_launches_total", "Runners launched");
const LAUNCH_FAILURES: Metric = metric("tfleet_launch_failures_total", "Launches that failed");
const TO_START: Metric =
    metric("tfleet_time_to_start_seconds", "From a job's acceptance to its start");
const TO_SUCCEED: Metric =
    metric("tfleet_time_to_succeed_seconds", "From a job's acceptance to its success");
pub const WAITING: Metric = metric("tfleet_jobs_waiting", "Jobs that need only a runner");
pub const RUNNERS: Metric = metric("tfleet_runners", "Live runners");

pub const COUNTS: [Metric; 8] =
    [QUEUED, STARTED, SUCCEEDED, FAILED, CANCELED, LOST, LAUNCHES, LAUNCH_FAILURES];
pub const DURATIONS: [Metric; 2] = [TO_START, TO_SUCCEED];

/// One event to count, with its duration if it has one.
pub struct Sample<'a> {
    /// The log field and id that identify the event, such as `("job", id)`.
    pub subject: (&'static str, &'a str),
    pub count: Metric,
    pub duration: Option<(Metric, Duration)>,
}

impl<'a> From<&'a Event> for Sample<'a> {
    fn from(event: &'a Event) -> Self {
        let (count, timed) = match event.status {
            JobStatus::Queued => (QUEUED, None),
            JobStatus::Running => (STARTED, Some(TO_START)),
            JobStatus::Succeeded => (SUCCEEDED, Some(TO_SUCCEED)),
            JobStatus::Failed => (FAILED, None),
            JobStatus::Canceled => (CANCELED, None),
            JobStatus::Lost => (LOST, None),
        };
        let duration = timed.map(|metric| (metric, Duration::from_millis(event.age_ms)));
        Self { subject: ("job", event.job.id.as_str()), count, duration }
    }
}

/// A destination for metrics, such as Prometheus or CloudWatch.
pub trait Sink: Send + Sync {
    fn record(&self, sample: &Sample<'_>);
}

/// Records a sample for each change of a job's status.
pub struct JobCounter(pub Arc<dyn Sink>);

#[async_trait]
impl Subscriber for JobCounter {
    fn is_idempotent(&self) -> bool {
        false
    }

    fn name(&self) -> &'static str {
        "metrics"
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        self.0.record(&event.into());
        Ok(())
    }
}

/// Wraps each compute provider so that its launches are recorded in `sink`.
pub fn count_launches(ports: &mut Ports, sink: &Arc<dyn Sink>) {
    for compute in ports.compute.values_mut() {
        *compute = Arc::new(Counted { compute: Arc::clone(compute), sink: Arc::clone(sink) });
    }
}

struct Counted {
    compute: Arc<dyn Compute>,
    sink: Arc<dyn Sink>,
}

#[async_trait]
impl Compute for Counted {
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let launched = self.compute.launch(key, shape, data).await;
        let count = if launched.is_ok() { LAUNCHES } else { LAUNCH_FAILURES };
        self.sink.record(&Sample {
            subject: ("runner", key.runner.as_str()),
            count,
            duration: None,
        });
        launched
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        self.compute.list().await
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        self.compute.terminate(machines).await
    }

    async fn kill(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        self.compute.kill(machines).await
    }

    fn host(&self) -> Option<&tfleet_types::HostId> {
        self.compute.host()
    }

    async fn maintain(&self) -> Vec<(PoolName, Option<String>)> {
        self.compute.maintain().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manual_and_dashboard_have_every_metric() {
        let manual = include_str!("../../../../docs/guides/operations.md");
        let dashboard = include_str!("../../../../infra/modules/runner-stack/dashboard.tf");
        for Metric { name, .. } in COUNTS.iter().chain(&DURATIONS).chain(&[WAITING, RUNNERS]) {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
            assert!(dashboard.contains(&format!("\"{name}\"")), "{name}");
        }
    }
}
