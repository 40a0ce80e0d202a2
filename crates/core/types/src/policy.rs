//! Policies, and what they say about a plan.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, GroupName, PolicyName};

/// The text of each file of a policy set, by its path within the set.
pub type PolicyFiles = BTreeMap<String, String>;

/// What follows when a policy fails.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Enforcement {
    /// The plan gets a warning.
    Advisory,
    /// The plan needs an override.
    SoftMandatory,
    /// The plan cannot be applied.
    #[default]
    HardMandatory,
}

impl Enforcement {
    pub const ALL: [Self; 3] = [Self::Advisory, Self::SoftMandatory, Self::HardMandatory];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Advisory => "advisory",
            Self::SoftMandatory => "soft-mandatory",
            Self::HardMandatory => "hard-mandatory",
        }
    }

    pub fn consequence(self) -> &'static str {
        match self {
            Self::Advisory => "warns",
            Self::SoftMandatory => "needs an override",
            Self::HardMandatory => "refuses",
        }
    }
}

/// Policies that are loaded together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PolicySet {
    pub name: PolicyName,
    pub enforcement: Enforcement,
    pub files: PolicyFiles,
}

/// One message of a policy that failed, or the error of a policy that could not be evaluated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Violation {
    pub set: PolicyName,
    /// The rule's path, or its name in `policies.hcl`. Empty for an error of the whole set.
    pub policy: String,
    pub level: Enforcement,
    pub message: String,
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { set, policy, level, message } = self;
        let slash = if policy.is_empty() { "" } else { "/" };
        write!(f, "{set}{slash}{policy} {}: {message}", level.consequence())
    }
}

/// The outcome of all policies for one plan. Only the control plane writes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    /// Identifies the policies, with their text and settings.
    pub policies: Digest,
    /// The plan's JSON.
    pub plan: Digest,
    /// The strictest level among the violations; null if there is none.
    pub level: Option<Enforcement>,
    pub violations: usize,
    /// For each set that needs an override, the group that may give it. Null stands for admins.
    pub override_groups: BTreeSet<Option<GroupName>>,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self.level {
            None => "passed",
            Some(Enforcement::Advisory) => "passed with warnings",
            Some(Enforcement::SoftMandatory) => "needs an override",
            Some(Enforcement::HardMandatory) => "refused",
        })
    }
}
