//! Request and response bodies for approvals, policies, workload identity and keys.

use serde::{Deserialize, Serialize};
use tfleet_types::{
    Enforcement, GroupName, KeyKind, KeyVersion, Override, PathPattern, PlanApproval, PolicyFiles,
    PolicyName, Problem, RepositoryName, Secret, Tags, Timestamp, Verdict, Violation,
    WorkspaceGlob,
};
use utoipa::ToSchema;

/// Where a plan stands with the rules and policies that cover it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ReviewView {
    pub verdict: Option<Verdict>,
    pub policy_override: Option<Override>,
    pub approvals: Vec<PlanApproval>,
    /// Empty once the plan can no longer be applied.
    pub rules: Vec<RuleView>,
    /// Why the plan may not be applied now.
    pub blocker: Option<Problem>,
    pub break_glass: Option<Override>,
}

impl ReviewView {
    /// Each thing that is worth saying, with its heading.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = Vec::from_iter(self.verdict.iter().map(|it| ("Policies", it.to_string())));
        facts.extend(self.policy_override.iter().map(|it| ("Overridden by", it.to_string())));
        facts.extend(self.rules.iter().map(|it| ("Approvals", it.to_string())));
        let approvers =
            Vec::from_iter(self.approvals.iter().map(|it| it.by.name.as_str())).join(", ");
        facts.extend((!approvers.is_empty()).then_some(("Approved by", approvers)));
        facts.extend(self.break_glass.iter().map(|it| ("Glass broken by", it.to_string())));
        facts
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuleView {
    /// Such as "rule `prod`".
    pub rule: String,
    /// Null if any applier may approve.
    pub group: Option<GroupName>,
    pub count: usize,
    pub approved_by: Vec<String>,
}

impl RuleView {
    pub fn is_met(&self) -> bool {
        self.approved_by.len() >= self.count
    }

    pub fn approvers(&self) -> String {
        self.group.as_ref().map_or("appliers".into(), |group| format!("group `{group}`"))
    }
}

impl std::fmt::Display for RuleView {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rule, count, approved_by, .. } = self;
        write!(f, "{rule} has {} of {count} approvals from {}", approved_by.len(), self.approvers())
    }
}

/// The answer to an agent that has made a plan. The messages are not yet masked.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PlanReview {
    pub review: ReviewView,
    pub violations: Vec<Violation>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OverrideRequest {
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BreakGlassRequest {
    pub reason: String,
    /// An hour when absent. Zero ends a break.
    pub duration_ms: Option<u64>,
}

/// Selects the workspaces of a policy set. An empty list allows all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyScope {
    pub workspaces: Vec<WorkspaceGlob>,
    pub repositories: Vec<RepositoryName>,
    pub paths: Vec<PathPattern>,
    pub tags: Tags,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyPush {
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub files: PolicyFiles,
    /// When absent, this and `scope` stay as they were. A new set is hard-mandatory, for all workspaces.
    pub enforcement: Option<Enforcement>,
    pub scope: Option<PolicyScope>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PolicySetView {
    pub name: PolicyName,
    pub enforcement: Enforcement,
    pub scope: PolicyScope,
    /// This and `pushed_at` are null for a set of the server's config.
    pub pushed_by: Option<String>,
    pub pushed_at: Option<Timestamp>,
    /// In the answer to a push, the globs that match no workspace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IdentityRequest {
    pub audience: String,
    /// The token is read only once, so it must last as long as the job may.
    pub lasts_the_job: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IdentityToken {
    pub token: Secret,
    pub life_ms: u64,
}

/// What a cloud must trust, for a workspace's jobs to get in.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WorkspaceIdentity {
    pub issuer: String,
    pub id: String,
    pub plan_subject: String,
    pub apply_subject: String,
    /// False unless the workspace is bound or trusted.
    pub gets_tokens: bool,
}

/// The files that are served below the issuer's `/.well-known/`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DiscoveryFiles {
    pub openid_configuration: serde_json::Value,
    pub jwks: serde_json::Value,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct KeyRingView {
    pub kind: KeyKind,
    /// Oldest first.
    pub versions: Vec<KeyVersion>,
    /// The index of the version that signs or encrypts now.
    pub active: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RotateRequest {
    /// When the new key takes over: a day for the identity key when absent, and at least 10 seconds.
    pub after_ms: Option<u64>,
}
