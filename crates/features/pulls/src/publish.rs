//! Sends the forge the comment and the statuses that have changed.

use crate::decide::PullState;
use std::time::Duration;

use tfleet_control::Error;
use tfleet_ports::{Forge, ForgeError, ForgeResult, Status, StatusState, StatusTarget};
use tfleet_types::{Digest, JobId, Timestamp};

use crate::limits::COMMENT_BYTES;
use crate::pull_record::{PostedComment, PostedStatuses};
use crate::reconcile::{ForgeView, Reconciler, Result, each};
use crate::render::{Excerpts, View, excerpt, marker};

/// While jobs run for a pull request with more roots than this, its comment is edited at most once
/// per `EDIT_PAUSE`.
const MANY_ROOTS: usize = 10;
const EDIT_PAUSE: Duration = Duration::from_secs(10);
/// After this long, a pass leaves the remaining roots' statuses to the next pass.
const STATUS_TIME: Duration = Duration::from_secs(15);
/// A longer diff is only linked.
const DIFF_BYTES: u64 = 8 * 1024 * 1024;

/// Sets statuses on one commit or pipeline.
struct StatusWriter<'a> {
    forge: &'a dyn Forge,
    target: &'a StatusTarget,
    /// Pending statuses are about to be canceled, so they must be set again if work resumes.
    is_last: bool,
}

impl StatusWriter<'_> {
    fn digest(&self, Status { state, description, url, .. }: &Status) -> Digest {
        let StatusTarget { commit, pipeline } = self.target;
        let is_canceled = self.is_last && *state == StatusState::Pending;
        Digest::of(format!("{commit} {pipeline:?} {state:?} {is_canceled} {url:?} {description}"))
    }

    fn is_posted(&self, status: &Status, posted: &PostedStatuses) -> bool {
        posted.get(&status.name) == Some(&self.digest(status))
    }

    async fn post(&self, status: &Status, posted: &mut PostedStatuses) -> ForgeResult<()> {
        if !self.is_posted(status, posted) {
            // If the response is lost, the forge may have the old or the new value.
            posted.insert(status.name.clone(), Digest::of(""));
            self.forge.set_status(self.target, status).await?;
            posted.insert(status.name.clone(), self.digest(status));
        }
        Ok(())
    }

    /// Ignores a refusal, which must not keep the current statuses from being set.
    async fn cancel_pending(&self, old: &StatusTarget, except: Option<u64>) -> ForgeResult<()> {
        match self.forge.cancel_statuses(&old.commit, except).await {
            Err(error @ ForgeError::Unavailable { .. }) => Err(error),
            _ => Ok(()),
        }
    }
}

impl Reconciler<'_> {
    pub(crate) fn forget_what_was_posted(&mut self) {
        let PullState { pull_record, roots, .. } = &mut self.state;
        let overall = [&mut pull_record.statuses, &mut pull_record.queue_statuses];
        let statuses = roots.iter_mut().map(|root| &mut root.statuses).chain(overall);
        let comment = pull_record.comment.iter_mut().map(|comment| &mut comment.content);
        for digest in statuses.flat_map(|it| it.values_mut()).chain(comment) {
            *digest = Digest::of("");
        }
    }

    fn view(&self) -> View<'_> {
        View { state: &self.state, server: self.control.public_url() }
    }

    /// Returns when to continue, if something is left to publish. The comment goes first, since
    /// people wait for the overall statuses and then read it.
    pub(crate) async fn publish(
        &mut self,
        seen: &ForgeView,
        was_queued: bool,
    ) -> Result<Option<Timestamp>> {
        let comment = match self.publish_comment().await {
            Err(fault) if fault.is_transient() => return Err(fault),
            comment => comment,
        };
        let statuses = self.publish_statuses(seen).await?;
        if was_queued && !seen.is_over() {
            self.publish_to_merge_queue().await?;
        }
        Ok(comment?.into_iter().chain(statuses).min())
    }

    async fn publish_statuses(&mut self, seen: &ForgeView) -> Result<Option<Timestamp>> {
        let Some(round) = &self.state.pull_record.round else { return Ok(None) };
        let target = match seen {
            ForgeView::Pull(pull) if pull.head == round.head => pull.status_target.clone(),
            _ => round.head.clone().into(),
        };
        let writer =
            StatusWriter { forge: self.forge, target: &target, is_last: self.state.has_ended() };
        let view = self.view();
        let (overall, of_roots): (_, Vec<_>) =
            (view.overall_statuses(), view.root_statuses().collect());
        let pull_record = &mut self.state.pull_record;
        for status in overall {
            writer.post(&status, &mut pull_record.statuses).await?;
        }
        if let Some(old) = &pull_record.posted_to
            && (old.commit != target.commit || target.pipeline.is_some() && *old != target)
        {
            writer.cancel_pending(old, target.pipeline).await?;
        }
        pull_record.posted_to = Some(target.clone());

        let until = self.control.now() + STATUS_TIME;
        for (index, status) in of_roots {
            let posted = &mut self.state.roots[index].statuses;
            if writer.is_posted(&status, posted) {
                continue;
            }
            let (now, delay) = (self.control.now(), self.forge.write_delay());
            if now > until || delay.is_some() {
                return Ok(Some(now + delay.unwrap_or_default()));
            }
            writer.post(&status, posted).await?;
        }
        if writer.is_last {
            writer.cancel_pending(&target, None).await?;
            self.state.pull_record.posted_to = None;
        }
        Ok(None)
    }

    /// A merge queue requires the statuses again, on a commit of its own. All that this pull
    /// request adds to that commit is its head, so the head's statuses are reused.
    async fn publish_to_merge_queue(&mut self) -> Result<()> {
        let Some(number) = self.state.pull_record.subject.pull() else { return Ok(()) };
        let Some(commit) = self.forge.merge_queue_commit(number).await? else { return Ok(()) };
        let writer = StatusWriter { forge: self.forge, target: &commit.into(), is_last: false };
        for status in self.view().overall_statuses() {
            writer.post(&status, &mut self.state.pull_record.queue_statuses).await?;
        }
        Ok(())
    }

    async fn publish_comment(&mut self) -> Result<Option<Timestamp>> {
        let (view, pull_record, now) = (self.view(), &self.state.pull_record, self.control.now());
        let is_wanted = pull_record.comment.is_some() || view.has_something_to_say();
        let Some(number) = pull_record.subject.pull().filter(|_| is_wanted) else {
            return Ok(None);
        };
        let limit = self.forge.comment_limit().min(COMMENT_BYTES);
        // Hash the comment without diffs. A diff never changes, and the comment has its job's id.
        let content = Digest::of(view.comment(&Excerpts::new(), usize::MAX / 2));
        if let Some(posted) = &pull_record.comment {
            let is_hectic = self.state.is_busy() && self.state.roots.len() > MANY_ROOTS;
            if posted.content == content {
                return Ok(None);
            } else if is_hectic && now < posted.at + EDIT_PAUSE {
                return Ok(Some(posted.at + EDIT_PAUSE));
            }
        }

        let excerpts =
            each(view.shown_plans(limit).into_iter().map(|job| self.excerpt(job))).await?;
        let body = view.comment(&excerpts.into_iter().flatten().collect(), limit);
        let known = pull_record.comment.as_ref().map(|posted| posted.id);
        if let Some(posted) = &mut self.state.pull_record.comment {
            // If the response is lost, the forge may have the old or the new value.
            posted.content = Digest::of("");
        }
        let id = self.write_comment(number, known, &body).await?;
        self.state.pull_record.comment = Some(PostedComment { id, content, at: now });
        Ok(None)
    }

    async fn write_comment(&self, number: u64, known: Option<u64>, body: &str) -> ForgeResult<u64> {
        if let Some(id) = known {
            match self.forge.edit_comment(number, id, body).await {
                Err(ForgeError::Gone(_)) => {}
                edited => return edited.map(|()| id),
            }
        }
        // An earlier pass may have added the comment but lost the response with its id.
        match self.forge.find_comment(number, &marker(&self.state.repository.name)).await? {
            Some(id) => self.forge.edit_comment(number, id, body).await.map(|()| id),
            None => self.forge.add_comment(number, body).await,
        }
    }

    async fn excerpt(
        &self,
        id: &JobId,
    ) -> tfleet_control::Result<Option<(JobId, Vec<(char, String)>)>> {
        let Some(job) = self.job(id).await? else { return Ok(None) };
        let Some(digest) = &job.artifacts.plan_diff else { return Ok(None) };
        let diff = match self.control.jobs().read_artifact(&job, digest, DIFF_BYTES).await {
            Err(Error::Refused(_)) => None,
            diff => diff?,
        };
        Ok(diff.map(|diff| (job.id, excerpt(&String::from_utf8_lossy(&diff), COMMENT_BYTES))))
    }
}
