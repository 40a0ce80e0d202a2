//! Keeping the lease, and deciding when a job must stop.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tfleet_api_types::{Heartbeat, Outcome, StopRequest};
use tfleet_client::{Client, pause};
use tfleet_process::Stop;
use tfleet_types::ProblemCode;
use tokio::sync::watch;

/// The signal that tells all of a job's commands to stop.
#[derive(Default)]
pub(crate) struct StopSignal {
    order: watch::Sender<Option<Stop>>,
    /// The outcome to report. The first reason to stop wins.
    outcome: OnceLock<Outcome>,
    applying: AtomicBool,
}

impl StopSignal {
    pub(crate) fn subscribe(&self) -> watch::Receiver<Option<Stop>> {
        self.order.subscribe()
    }

    pub(crate) fn request_stop(&self, stop: Stop, outcome: Outcome) {
        self.outcome.get_or_init(|| outcome);
        self.order.send_modify(|order| *order = Some(stop).max(*order));
    }

    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    /// From here on, losing the control plane is no reason to stop.
    pub(crate) fn begin_apply(&self) {
        self.applying.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_applying(&self) -> bool {
        self.applying.load(Ordering::SeqCst)
    }
}

/// Renews the lease until it is lost. Before the apply, the job is stopped if the control plane
/// cannot be reached for `patience`.
pub(crate) async fn keep_lease(client: &Client, stop_signal: &StopSignal, patience: Duration) {
    let (mut stopping, mut last_contact) = (None, Instant::now());
    loop {
        match client.heartbeat(&Heartbeat { stopping }).await {
            Ok(answer) => {
                (stopping, last_contact) = (answer.stop, Instant::now());
                match answer.stop {
                    Some(StopRequest::Interrupt) => {
                        stop_signal.request_stop(Stop::Interrupt, Outcome::Stopped)
                    }
                    Some(StopRequest::Kill) => {
                        stop_signal.request_stop(Stop::Kill, Outcome::Stopped)
                    }
                    None => {}
                }
                tokio::time::sleep(pause(answer.retry_after)).await;
            }
            Err(problem) => {
                let fenced = matches!(problem.code, ProblemCode::Fenced | ProblemCode::NotFound);
                if fenced || !stop_signal.is_applying() && last_contact.elapsed() > patience {
                    return stop_signal.request_stop(Stop::Interrupt, Outcome::RunnerShutDown);
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}
