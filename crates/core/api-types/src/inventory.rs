//! Request and response bodies for searches and rehearsals.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tfleet_types::{EngineKind, JobId, NamedResource, Usage, UsageKind, WorkspaceName};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    /// Part of an id, an ARN, a name, a type or an address, in any case.
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SearchResults {
    /// Whole matches come first.
    pub items: Vec<FoundResource>,
    /// How many more resources match.
    pub omitted: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FoundResource {
    pub workspace: WorkspaceName,
    #[serde(flatten)]
    pub resource: NamedResource,
}

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    pub kind: UsageKind,
    /// Part of a name, or the start of a version.
    pub text: String,
    /// The start of the version, such as `5` or `5.31`.
    pub version: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FoundUsage {
    pub workspace: WorkspaceName,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What to try in place of the present engine and providers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RehearsalRequest {
    pub engine: Option<EngineKind>,
    pub engine_version: Option<String>,
    /// Take the newest providers that the constraints allow.
    pub upgrade_providers: bool,
    /// Constraints in place of the root's own, by the provider's local name. Implies `upgrade_providers`.
    pub providers: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RehearsalView {
    pub workspace: WorkspaceName,
    pub job: Option<JobId>,
    /// The plan with the present engine and providers.
    pub baseline: Option<JobId>,
    pub result: RehearsalResult,
    pub details: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RehearsalResult {
    Running,
    Same,
    Differs,
    Failed,
    /// The present plan has failed or could not be made, or the workspace changed between the two.
    NotCompared,
}
