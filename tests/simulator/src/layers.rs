//! A diamond of workspaces whose triggers apply by themselves.

use std::sync::Arc;

use serde_json::{Value, json};
use tfleet_api_types::{Assignment, EdgeRequest, SettingsRequest};
use tfleet_types::{OnTrigger, Operation, Principal};

use crate::functions::call;
use crate::users::on_git;
use crate::world::World;

/// Each reader with a source of it.
pub(crate) const EDGES: [(&str, &str); 4] =
    [("left", "top"), ("right", "top"), ("bottom", "left"), ("bottom", "right")];

/// Every apply in the diamond changes its workspace's output.
pub(crate) fn with_outputs(state: String, job: &Assignment) -> String {
    if EDGES.iter().all(|(_, source)| *source != job.workspace.as_str()) {
        return state;
    }
    let mut state: Value = state.parse().unwrap();
    state["outputs"] = json!({"by": {"value": job.job}});
    state.to_string()
}

impl World {
    pub(crate) async fn use_layers(self: &Arc<Self>) {
        let applies = ["top", "left", "right", "bottom"].map(async |name| {
            let job = self.submit(on_git(Operation::Apply, name, None)).await;
            while job.as_ref().is_some_and(|job| !self.oracle.lock().status_of(job).is_final()) {
                self.pause(1000..=10_000).await;
            }
        });
        futures_util::future::join_all(applies).await;
        for (reader, source) in EDGES {
            let link = call!(
                [] | api | {
                    let (admin, reader) = (Principal::admin(), reader.parse().unwrap());
                    let settings = SettingsRequest {
                        on_trigger: Some(OnTrigger::Apply),
                        ..SettingsRequest::default()
                    };
                    api.workspaces().change_settings(&admin, &reader, &settings).await?;
                    let request =
                        EdgeRequest { source: source.into(), outputs: Vec::new(), remove: false };
                    tfleet_dependencies::change_manual_edge(api, &admin, &reader, &request).await
                }
            );
            self.insist(link).await.unwrap();
        }
        // A repeat of a request may still be on its way, and would take in the next change.
        self.pause(120_000..=120_000).await;
        self.oracle.lock().linked_layers();
        for _ in 0..self.pick(1..=3) {
            self.submit(on_git(Operation::Apply, "top", None)).await;
            self.pause(0..=120_000).await;
        }
    }

    /// Waits until no trigger can go on, and then checks that none was lost.
    pub(crate) async fn check_triggers(self: &Arc<Self>) {
        use tfleet_api_types::TriggerStatus::{Running, Waiting};
        for _ in 0..100 {
            self.drain(false).await;
            // The graph shows a trigger only once the change has been reported to the feature.
            let is_graph_current = !self.oracle.lock().has_unreported_changes();
            let read =
                call!([] | api | tfleet_dependencies::show_graph(api, &Principal::admin()).await);
            let open = self.insist(read).await.unwrap().triggers;
            // One that waits for another open trigger goes on only if that one does.
            let is_stopped = |reason: &String| {
                let mut others = open.iter().map(|it| format!("`{}` has a trigger", it.workspace));
                reason.contains("has failed")
                    || reason.contains("awaits approval")
                    || others.any(|other| reason.starts_with(&other))
            };
            let goes_on = open.iter().any(|it| {
                it.status == Running
                    || it.status == Waiting && !it.reason.as_ref().is_some_and(is_stopped)
            });
            if is_graph_current && !goes_on && !self.oracle.lock().has_open_jobs() {
                let stopped: Vec<_> = open.into_iter().map(|it| it.workspace).collect();
                return self.oracle.lock().check_no_trigger_is_lost(&stopped);
            }
            self.pause(60_000..=60_000).await;
        }
        self.oracle.lock().check_rule(false, || "a trigger waits for ever".into());
    }
}
