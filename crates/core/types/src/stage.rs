//! Stages and what they produce.

use crate::OutputNames;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{MaskedValues, Timestamp, Topology};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageName {
    Parse,
    Init,
    Plan,
    Apply,
    Graph,
}

impl StageName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Parse => "parse",
            Self::Init => "init",
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Graph => "graph",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
    Canceled,
    Skipped,
}

impl StageStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stage {
    pub name: StageName,
    pub status: StageStatus,
    pub duration_ms: u64,
}

impl Stage {
    pub fn pending(name: StageName) -> Self {
        Self { name, status: StageStatus::Pending, duration_ms: 0 }
    }
}

/// Resource counts, as in the engine's summary: a replacement adds one and destroys one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    pub add: u32,
    pub change: u32,
    pub destroy: u32,
}

impl Changes {
    /// Such as `+2 ~0 -1`.
    pub fn in_short(self) -> String {
        format!("+{} ~{} -{}", self.add, self.change, self.destroy)
    }
}

impl std::fmt::Display for Changes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to add, {} to change, {} to destroy", self.add, self.change, self.destroy)
    }
}

/// A plan's counts and other small facts. The long lists are in [`Results`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlanSummary {
    /// Also true when only outputs change, or resources are imported, moved or forgotten.
    pub has_changes: bool,
    pub changes: Changes,
    pub imports: u32,
    pub forgets: u32,
    #[serde(default)]
    pub moves: u32,
    /// The first few `check` blocks and conditions that fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_checks: Vec<String>,
    pub daily_cost: u64,
    pub ai_task_count: u32,
    /// Ephemeral variables that the plan was given, and that its apply needs again.
    pub ephemeral_variables: Vec<String>,
    /// In a template's job, the addresses that the plan destroys or replaces. A truncated list ends
    /// in `*`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub destroyed: Vec<String>,
    #[serde(default, skip_serializing_if = "OutputNames::is_empty")]
    pub changed_outputs: OutputNames,
    /// The changed outputs of which some part is unknown until the apply.
    #[serde(default, skip_serializing_if = "OutputNames::is_empty")]
    pub unknown_outputs: OutputNames,
}

/// The size limit of a list of resource addresses in a record.
pub const ADDRESS_LIST_BYTES: u64 = 8 * 1024;
/// In a list of addresses, this stands for every address that is not listed.
pub const ANY_RESOURCE: &str = "*";

/// Returns as many addresses as fit in a record, and whether all of them fit.
pub fn fit_addresses(addresses: impl Iterator<Item = String>) -> (Vec<String>, bool) {
    let (mut kept, mut bytes) = (Vec::new(), 0);
    for address in addresses {
        bytes += address.len() as u64;
        if bytes > ADDRESS_LIST_BYTES {
            return (kept, false);
        }
        kept.push(address);
    }
    (kept, true)
}

/// What a job found. Nothing in it is secret.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Results {
    pub outputs: BTreeMap<String, Output>,
    pub resources: Vec<Resource>,
    pub edges: Vec<Edge>,
    pub replacements: Vec<Replacement>,
    pub planned: Vec<PlannedChange>,
    /// Set for a template, and for any other root that has Coder resources.
    pub graph: Option<Topology>,
    pub timings: Vec<Span>,
    pub violations: Vec<crate::Violation>,
    /// Hashes of the secret values in the states that the job read and wrote. Never shown to users.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub masked_values: Option<MaskedValues>,
    /// Whether the largest parts were left out to stay within the size limit.
    pub truncated: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Output {
    /// Null when sensitive or not yet known. Kept as raw JSON, so that large numbers lose no
    /// digits.
    #[serde(default)]
    #[schema(value_type = Value)]
    pub value: Option<Box<RawValue>>,
    pub sensitive: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Resource {
    pub address: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
}

/// Removes the indexes from an address: `module.a["x]"].b.c[0]` becomes `module.a.b.c`.
pub fn without_indexes(address: &str) -> String {
    let (mut plain, mut chars) = (String::new(), address.chars());
    let (mut in_index, mut in_key) = (false, false);
    while let Some(c) = chars.next() {
        match c {
            '\\' if in_key => drop(chars.next()),
            '"' if in_index => in_key = !in_key,
            '[' | ']' if !in_key => in_index = c == '[',
            _ if in_index => {}
            _ => plain.push(c),
        }
    }
    plain
}

/// How long a stage, a step of init or the work on a resource took.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Span {
    pub stage: StageName,
    /// Such as `create`, `provision` or `refresh`; empty for the stage as a whole.
    pub action: String,
    /// The provider.
    pub source: String,
    /// An address, or what init was installing.
    pub resource: String,
    pub start: Timestamp,
    pub end: Timestamp,
    pub failed: bool,
}

/// `from` depends on `to`. Both are addresses without an index.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Edge {
    pub from: String,
    pub to: String,
}

/// What a plan does to one resource.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlannedChange {
    pub address: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub action: ChangeAction,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeAction {
    Destroy,
    Replace,
    /// The resource is removed from the state, but not destroyed.
    Forget,
    Update,
    Create,
}

impl ChangeAction {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Destroy => "destroy",
            Self::Replace => "replace",
            Self::Forget => "forget",
            Self::Update => "update",
            Self::Create => "create",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Replacement {
    pub address: String,
    /// The engine's own word, such as `replace_because_tainted`.
    pub reason: Option<String>,
    /// The attributes that force the replacement.
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogKind {
    Info,
    Warning,
    Error,
    /// A line of the plan's diff.
    Diff,
}

/// One line of a job's log. A log chunk holds these as JSON, one to a line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogLine {
    pub stage: StageName,
    pub kind: LogKind,
    pub text: String,
    /// What the line says was done to a resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<crate::Step>,
}

impl LogLine {
    /// Stands in for a chunk that cannot be read.
    pub fn gap(cause: impl std::fmt::Display) -> Self {
        let text = format!("Warning: part of this log is left out: {cause}");
        Self { stage: StageName::Parse, kind: LogKind::Warning, text, step: None }
    }
}
