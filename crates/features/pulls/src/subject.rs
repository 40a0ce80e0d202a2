//! Identifies a pull request or a tracked branch.

use serde::{Deserialize, Serialize};
use tfleet_types::{Digest, GitRef, Job, RepositoryName};

/// A pull request or a tracked branch.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct VcsSubject {
    pub(crate) repository: RepositoryName,
    pub(crate) about: PullOrBranch,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PullOrBranch {
    Pull(u64),
    /// A full ref.
    Branch(GitRef),
}

impl VcsSubject {
    /// Reads what `Display` writes.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (repository, rest) = text.split_at(text.find(['#', '@'])?);
        let about = match rest.split_at(1) {
            ("#", number) => PullOrBranch::Pull(number.parse().ok()?),
            (_, branch) => PullOrBranch::Branch(format!("refs/heads/{branch}").parse().ok()?),
        };
        Some(Self { repository: repository.parse().ok()?, about })
    }

    pub(crate) fn of(job: &Job) -> Option<Self> {
        Self::parse(&job.vcs_trigger.as_ref()?.subject)
    }

    pub(crate) fn pull(&self) -> Option<u64> {
        match self.about {
            PullOrBranch::Pull(number) => Some(number),
            PullOrBranch::Branch(_) => None,
        }
    }

    /// The subject as part of a store key. A branch's name is hashed, since it may contain `#`.
    pub(crate) fn key(&self) -> String {
        match &self.about {
            PullOrBranch::Pull(number) => format!("{}#{number}", self.repository),
            PullOrBranch::Branch(branch) => {
                format!("{}#{}", self.repository, Digest::of(branch.as_str()))
            }
        }
    }
}

impl std::fmt::Display for VcsSubject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.about {
            PullOrBranch::Pull(number) => write!(f, "{}#{number}", self.repository),
            PullOrBranch::Branch(branch) => write!(f, "{}@{}", self.repository, branch.short()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branch_named_like_a_pull_request_reads_back_as_itself() {
        for text in ["infra#12", "infra@main", "infra@fix#12", "infra@a@b/c"] {
            assert_eq!(VcsSubject::parse(text).unwrap().to_string(), text);
        }
        assert_eq!(VcsSubject::parse("infra@fix#12").unwrap().pull(), None);
    }
}
