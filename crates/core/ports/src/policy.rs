//! The port for evaluating policies.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tfleet_types::{PolicySet, Result, Violation};

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct PolicyLimits {
    pub time: Duration,
    pub memory_mib: u32,
}

#[async_trait]
pub trait PolicyEngine: Send + Sync {
    /// Returns how many policies the set has. Refuses a set that cannot be evaluated, or has none.
    async fn check(&self, set: &PolicySet, limits: PolicyLimits) -> Result<usize>;

    /// `plan` is the engine's JSON, and `run` says who asked for it, and where. An error in a set is a
    /// violation that refuses.
    async fn evaluate(
        &self,
        sets: &[PolicySet],
        plan: &[u8],
        run: &Value,
        limits: PolicyLimits,
    ) -> Result<Vec<Violation>>;
}
