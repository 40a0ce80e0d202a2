//! Which job's summaries describe a workspace.

use tfleet_types::{ArtifactRef, Job, JobKind, JobStatus, PlanMode, Source};

use crate::JobSnapshot;

pub(crate) fn root_summary_of(job: &Job) -> Option<ArtifactRef> {
    Some(ArtifactRef { job: job.id.clone(), digest: job.progress.root_summary.clone()? })
}

pub(crate) fn state_summary_of(job: &Job) -> Option<(u64, ArtifactRef)> {
    let (serial, digest) = job.artifacts.state_summary.clone()?;
    Some((serial, ArtifactRef { job: job.id.clone(), digest }))
}

impl JobSnapshot<'_> {
    /// A plan may have found that someone changed the user's own backend. And if it has no changes,
    /// or the state was made elsewhere, its root is as good as applied.
    pub(crate) fn learn_from_plan(&mut self) {
        let Self { job, workspace, .. } = self;
        let is_current =
            job.generation == Some(workspace.generation) && job.status() == JobStatus::Succeeded;
        let has_state = workspace.has_state()
            || workspace.backend_state.as_ref().is_some_and(|it| it.resources > 0);
        if job.spec.kind != JobKind::Plan || !is_current || !has_state {
            return;
        }
        if let Some(summary) = state_summary_of(job) {
            workspace.state_summary = Some(summary);
            workspace.note_change();
        }
        let is_trusted = match &job.spec.source {
            Source::Git(git) => git.base.is_none(),
            _ => workspace.binding.is_none() || workspace.root_summary.is_none(),
        };
        let is_whole = job.spec.options.mode == PlanMode::Normal && job.spec.options.is_whole();
        let is_applied = workspace.applied.is_none()
            || job.progress.plan.as_ref().is_some_and(|it| !it.has_changes);
        let is_news = |new: &ArtifactRef| {
            workspace.root_summary.as_ref().is_none_or(|old| old.digest != new.digest)
        };
        if let Some(summary) =
            root_summary_of(job).filter(|it| is_trusted && is_whole && is_applied && is_news(it))
        {
            workspace.root_summary = Some(summary);
            workspace.note_change();
        }
    }
}
