//! A pull request that is applied but not merged holds its workspaces: an apply of any other commit
//! would undo it.

use crate::pull_record::PullRecord;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tfleet_control::feature::{Db, Tx};
use tfleet_control::{ApplyGate, Result};
use tfleet_decisions::JobSnapshot;
use tfleet_types::JobKind;
use tfleet_types::{Problem, RepositoryName, Source, Workspace, WorkspaceName};

use crate::root::Root;
use crate::subject::VcsSubject;
use crate::{Pulls, records};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub(crate) repository: RepositoryName,
    pub(crate) workspace: WorkspaceName,
    pub(crate) pull: u64,
}

impl Hold {
    fn refusal(&self) -> Problem {
        let Self { repository, workspace, pull } = self;
        Problem::conflict(format!(
            "workspace `{workspace}` is held by {repository}#{pull}, which is applied but not merged"
        ))
        .hint("merge or close that pull request, or comment `tfleet unlock` there")
    }
}

/// The apply gate for holds. It takes a hold in the transaction that grants the apply permit, and
/// refuses the permit if another pull request holds the workspace.
pub struct Holds;

#[async_trait]
impl ApplyGate for Holds {
    async fn check(&self, snapshot: &JobSnapshot<'_>, db: &Db, tx: &mut Tx) -> Result<()> {
        let JobSnapshot { job, plan, config, .. } = snapshot;
        let root = job.spec.binding.as_ref().filter(|_| job.spec.kind.applies_a_plan());
        let repository = root.and_then(|root| config.repository(&root.repository));
        let Some(repository) = repository.filter(|it| it.forge().is_some()) else { return Ok(()) };

        let (repository, workspace) = (repository.name.clone(), job.workspace.clone());
        let own = VcsSubject::of(job).and_then(|subject| subject.pull());
        let source = plan.as_ref().map(|plan| &plan.spec.source);
        let mut is_unmerged = matches!(source, Some(Source::Git(git)) if git.base.is_some());
        // A removed root is destroyed from the base's files, which would create it again.
        if let (JobKind::Destroy, Some(subject)) = (&job.spec.kind, VcsSubject::of(job)) {
            is_unmerged =
                db.get::<PullRecord>(&subject).await?.is_some_and(|it| it.closure.is_none());
        }
        match (db.get::<Hold>(&(repository.clone(), workspace.clone())).await?, own) {
            (Some(hold), own) if Some(hold.pull) != own => Err(hold.refusal().into()),
            (None, Some(pull)) if is_unmerged => tx.create(&Hold { repository, workspace, pull }),
            _ => Ok(()),
        }
    }

    async fn check_changeable(&self, workspace: &Workspace, db: &Db) -> Result<()> {
        let Some(binding) = &workspace.binding else { return Ok(()) };
        let hold = db.get::<Hold>(&(binding.repository.clone(), workspace.name.clone())).await?;
        hold.map_or(Ok(()), |hold| Err(hold.refusal().into()))
    }
}

impl Pulls {
    /// Releases `subject`'s hold on `workspace`, if it has one.
    pub(crate) async fn release(
        &self,
        subject: &VcsSubject,
        workspace: &WorkspaceName,
    ) -> Result<()> {
        let remove =
            |hold: &mut Option<Hold>| Ok(hold.take_if(|it| Some(it.pull) == subject.pull()));
        let ended = self.db.edit(&(subject.repository.clone(), workspace.clone()), remove).await?;
        match ended {
            Some(_) => self.notify_watchers(subject, workspace).await,
            None => Ok(()),
        }
    }

    /// Marks as due the other pull requests and branches with a root in `workspace`, since its hold
    /// has changed.
    pub(crate) async fn notify_watchers(
        &self,
        by: &VcsSubject,
        workspace: &WorkspaceName,
    ) -> Result<()> {
        let watchers = records::watchers_of(&by.repository, workspace);
        for (subject, _) in self.db.entries::<Root>(&watchers).await?.iter().map(|it| &it.id) {
            if subject != by {
                self.mark_due(subject, |_| Ok(())).await?;
            }
        }
        Ok(())
    }
}
