//! What an apply has done to each resource, read from the engine's JSON events.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Started,
    Failed,
    Finished,
}

/// The start or the end of one action on one resource.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub address: String,
    /// The engine's own word, such as `create`, `update` or `delete`.
    pub action: String,
    pub status: StepStatus,
    /// The resource's id, if the engine reported it.
    pub id: Option<String>,
}

/// The `hook` field of an `apply -json` event, which describes a resource.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EventHook {
    pub resource: EventResource,
    pub action: String,
    id_value: Option<String>,
    /// A line from a provisioner.
    pub output: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EventResource {
    pub addr: String,
    pub implied_provider: String,
}

impl Step {
    /// From the `type` and the `hook` of a line of `apply -json`.
    pub fn of_event(kind: &str, hook: &EventHook) -> Option<Self> {
        let status = match kind {
            "apply_start" => StepStatus::Started,
            "apply_errored" => StepStatus::Failed,
            "apply_complete" => StepStatus::Finished,
            _ => return None,
        };
        let text = |text: &String| (1..=4096).contains(&text.len()).then(|| text.clone());
        let (address, action) = (text(&hook.resource.addr)?, text(&hook.action)?);
        Some(Self { address, action, status, id: hook.id_value.as_ref().and_then(text) })
    }

    /// The steps in an engine's whole output. The last line may be cut off.
    pub fn all_in(output: &[u8]) -> Vec<Self> {
        #[derive(Deserialize)]
        struct Event {
            #[serde(rename = "type")]
            kind: String,
            hook: EventHook,
        }
        let events = output.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Event>);
        events.filter_map(|event| Self::of_event(&event.kind, &event.hook)).collect()
    }
}
