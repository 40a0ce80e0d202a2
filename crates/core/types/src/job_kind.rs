//! What a job does, with the data that only such a job has.

use crate::edit::check_argument;
use crate::{JobId, JobRef};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

use crate::{Comparison, Operation, Problem, StateEdit, TemplateRun};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredKind", into = "StoredKind")]
pub enum JobKind {
    Plan,
    Apply,
    Destroy,
    EditState {
        edit: StateEdit,
        /// Set when the edit recovers a template's build, whose files and values it needs.
        template: Option<Box<TemplateRun>>,
    },
    /// Runs the test files in `filters`, or else all.
    Test {
        filters: Vec<String>,
    },
    Show {
        address: String,
    },
    /// A plan that is only looked at, and is not saved.
    DryRun(Box<DryRun>),
    /// Finds the roots that a change affects.
    Discover(Box<Comparison>),
    ImportTemplate(Box<TemplateRun>),
    /// A dry run of a build. It saves no plan.
    PlanTemplate(Box<TemplateRun>),
    /// Starts, stops or destroys a workspace that was made from a template.
    BuildTemplate(Box<TemplateRun>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum DryRun {
    /// Reads the outputs that the plans in `upstream` would give, in place of the current ones.
    Preview {
        upstream: Vec<JobRef>,
        /// The pull request that shows the preview.
        subject: Option<String>,
    },
    /// The plan that a rehearsal is compared with.
    Baseline,
    Rehearsal {
        baseline: JobId,
        /// Ignore the root's `required_version`.
        any_engine: bool,
        /// If set, ignore the lock file, and take these version constraints for the root's providers.
        providers: Option<BTreeMap<String, String>>,
    },
}

impl JobKind {
    /// The kind that an API request asks for. Only features can create the other kinds.
    pub fn requested(
        operation: Operation,
        edit: Option<StateEdit>,
        arguments: Vec<String>,
    ) -> Result<Self, Problem> {
        arguments.iter().try_for_each(|word| check_argument(word))?;
        match (operation, edit) {
            (Operation::Test, None) => Ok(Self::Test { filters: arguments }),
            (Operation::Show, None) => match <[_; 1]>::try_from(arguments) {
                Ok([address]) => Ok(Self::Show { address }),
                Err(_) => {
                    Err(Problem::invalid("the operation `show` takes one address in `arguments`"))
                }
            },
            _ if !arguments.is_empty() => {
                Err(Problem::invalid("only the operations `test` and `show` take `arguments`"))
            }
            (Operation::EditState, Some(edit)) => Ok(Self::EditState { edit, template: None }),
            (Operation::EditState, None) | (_, Some(_)) => {
                Err(Problem::invalid("the operation `edit_state`, and no other, takes an `edit`"))
            }
            (Operation::Plan, None) => Ok(Self::Plan),
            (Operation::Apply, None) => Ok(Self::Apply),
            (Operation::Destroy, None) => Ok(Self::Destroy),
            (Operation::Discover, None) => {
                Err(Problem::invalid("only a pull request or a push starts a discover job")
                    .hint("`tfleet affected` does the same in a clone"))
            }
            (Operation::ImportTemplate | Operation::Start | Operation::Stop, None) => {
                let message = format!("only a template has `{}` jobs", operation.as_str());
                Err(Problem::invalid(message).hint("see `tfleet template` and `tfleet workspace`"))
            }
        }
    }

    /// The name that users see.
    pub fn operation(&self) -> Operation {
        match self {
            Self::Plan | Self::PlanTemplate(_) | Self::DryRun(_) => Operation::Plan,
            Self::Apply => Operation::Apply,
            Self::Destroy => Operation::Destroy,
            Self::EditState { .. } => Operation::EditState,
            Self::Test { .. } => Operation::Test,
            Self::Show { .. } => Operation::Show,
            Self::Discover(_) => Operation::Discover,
            Self::ImportTemplate(_) => Operation::ImportTemplate,
            Self::BuildTemplate(run) => run.transition.operation(),
        }
    }

    /// Whether the job may change the state, and so waits in its workspace's queue.
    pub fn is_change(&self) -> bool {
        self.operation().is_change()
    }

    /// Whether the job may change infrastructure.
    pub fn applies_a_plan(&self) -> bool {
        self.operation().applies_a_plan()
    }

    /// A test waits in its workspace's queue and needs the apply permit, but has states of its own.
    pub fn is_test(&self) -> bool {
        matches!(self, Self::Test { .. })
    }

    pub fn arguments(&self) -> &[String] {
        match self {
            Self::Test { filters } => filters,
            Self::Show { address } => std::slice::from_ref(address),
            _ => &[],
        }
    }

    pub fn dry_run(&self) -> Option<&DryRun> {
        match self {
            Self::DryRun(run) => Some(run),
            _ => None,
        }
    }

    pub fn edit(&self) -> Option<&StateEdit> {
        match self {
            Self::EditState { edit, .. } => Some(edit),
            _ => None,
        }
    }

    pub fn template(&self) -> Option<&TemplateRun> {
        match self {
            Self::ImportTemplate(run) | Self::PlanTemplate(run) | Self::BuildTemplate(run) => {
                Some(run)
            }
            Self::EditState { template, .. } => template.as_deref(),
            _ => None,
        }
    }
}

/// The JSON form of a [`JobKind`], whose fields are flattened into the job's spec.
#[derive(Serialize, Deserialize)]
struct StoredKind {
    operation: Operation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    edit: Option<StateEdit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    comparison: Option<Box<Comparison>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    template: Option<Box<TemplateRun>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dry_run: Option<Box<DryRun>>,
}

impl TryFrom<StoredKind> for JobKind {
    type Error = Problem;

    fn try_from(stored: StoredKind) -> Result<Self, Problem> {
        let StoredKind { operation, edit, arguments, comparison, template, dry_run } = stored;
        if let Some(run) = dry_run {
            return Ok(Self::DryRun(run));
        }
        Ok(match (operation, edit, comparison, template) {
            (Operation::EditState, Some(edit), _, template) => Self::EditState { edit, template },
            (Operation::Discover, _, Some(comparison), _) => Self::Discover(comparison),
            (Operation::ImportTemplate, _, _, Some(run)) => Self::ImportTemplate(run),
            (Operation::Plan, _, _, Some(run)) => Self::PlanTemplate(run),
            (_, _, _, Some(run)) => Self::BuildTemplate(run),
            (operation, edit, _, None) => Self::requested(operation, edit, arguments)?,
        })
    }
}

impl From<JobKind> for StoredKind {
    fn from(kind: JobKind) -> Self {
        Self {
            operation: kind.operation(),
            edit: kind.edit().cloned(),
            arguments: kind.arguments().to_vec(),
            template: kind.template().cloned().map(Box::new),
            dry_run: kind.dry_run().cloned().map(Box::new),
            comparison: match kind {
                JobKind::Discover(comparison) => Some(comparison),
                _ => None,
            },
        }
    }
}
