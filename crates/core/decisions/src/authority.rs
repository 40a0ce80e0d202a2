//! Who asks for a job, and whether they may.

use tfleet_config::Repository;
use tfleet_types::{JobKind, Principal, Problem, Role, VcsTrigger};

/// Who or what authorised a job.
pub enum Authority<'a> {
    /// A user, or a feature that acts as one. Their role must allow the job's kind.
    User(&'a Principal),
    /// A generic webhook whose signature was verified.
    Webhook(&'a Repository),
    /// A pull request or a push that has met the repository's rules.
    Vcs { repository: &'a Repository, actor: Principal, trigger: VcsTrigger },
}

impl<'a> Authority<'a> {
    /// The principal to whom the job and its audit entry are attributed.
    pub fn principal(&self) -> Principal {
        match self {
            Self::User(user) => (*user).clone(),
            Self::Vcs { actor, .. } => actor.clone(),
            Self::Webhook(repository) => Principal::new(
                repository.team.clone(),
                format!("webhook:{}", repository.name),
                Role::Applier,
            ),
        }
    }

    pub fn repository(&self) -> Option<&'a Repository> {
        match *self {
            Self::User(_) => None,
            Self::Webhook(repository) | Self::Vcs { repository, .. } => Some(repository),
        }
    }

    pub fn trigger(&self) -> Option<&VcsTrigger> {
        match self {
            Self::Vcs { trigger, .. } => Some(trigger),
            Self::User(_) | Self::Webhook(_) => None,
        }
    }

    pub fn check_may_start(&self, kind: &JobKind) -> Result<(), Problem> {
        let principal = self.principal();
        if kind.template().is_none() {
            principal.require(Role::Planner, "start jobs")?;
        }
        let (role, action) = match kind {
            JobKind::Plan | JobKind::DryRun(_) | JobKind::Discover(_) | JobKind::Show { .. } => {
                (Role::Planner, "plan")
            }
            JobKind::Apply | JobKind::Destroy => (Role::Applier, "apply"),
            JobKind::Test { .. } => (Role::Applier, "run tests, which create resources"),
            JobKind::EditState { .. } => (Role::Applier, "edit a state"),
            JobKind::ImportTemplate(_) => (Role::Admin, "push a template"),
            JobKind::PlanTemplate(_) | JobKind::BuildTemplate(_) => {
                (Role::Developer, "use a template")
            }
        };
        principal.require(role, action)
    }
}
