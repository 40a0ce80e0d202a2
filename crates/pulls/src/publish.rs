//! Telling the forge what it does not have yet.

use std::time::Duration;

use tfleet_control::Error;
use tfleet_model::{Digest, JobId, Timestamp};
use tfleet_ports::{Forge, ForgeError, ForgeResult, Status, StatusState, StatusTarget};

use crate::limits::COMMENT_BYTES;
use crate::render::{Excerpts, View, excerpt, marker};
use crate::review::{PostedComment, PostedStatuses};
use crate::turn::{Result, Seen, Turn, each};

/// While more roots than this are being planned, the comment is edited only so often.
const MANY_ROOTS: usize = 10;
const EDIT_PAUSE: Duration = Duration::from_secs(10);
/// After this long a turn leaves the other roots' statuses to the next.
const STATUS_TIME: Duration = Duration::from_secs(15);
/// A longer diff is only linked.
const DIFF_BYTES: u64 = 8 * 1024 * 1024;

/// Sets statuses in one place.
struct Poster<'a> {
    forge: &'a dyn Forge,
    target: &'a StatusTarget,
    /// Pending statuses are about to be canceled, so they must be set again if the topic revives.
    is_last: bool,
}

impl Poster<'_> {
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
            // If the answer is lost, the forge may have either.
            posted.insert(status.name.clone(), Digest::of(""));
            self.forge.set_status(self.target, status).await?;
            posted.insert(status.name.clone(), self.digest(status));
        }
        Ok(())
    }

    /// A refusal is passed over: it must not keep the current statuses from being set.
    async fn cancel_pending(&self, old: &StatusTarget, except: Option<u64>) -> ForgeResult<()> {
        match self.forge.cancel_statuses(&old.commit, except).await {
            Err(error @ ForgeError::Unavailable { .. }) => Err(error),
            _ => Ok(()),
        }
    }
}

impl Turn<'_> {
    fn view(&self) -> View<'_> {
        View { board: &self.board, server: self.control.public_url() }
    }

    /// Returns when to go on, if some is left. The overall statuses follow the comment, since they
    /// are what people wait for before they read it.
    pub(crate) async fn publish(
        &mut self,
        seen: &Seen,
        was_queued: bool,
    ) -> Result<Option<Timestamp>> {
        let comment = match self.publish_comment().await {
            Err(fault) if fault.may_pass() => return Err(fault),
            comment => comment,
        };
        let statuses = self.publish_statuses(seen).await?;
        if was_queued && !seen.is_over() {
            self.publish_to_merge_queue().await?;
        }
        Ok(comment?.into_iter().chain(statuses).min())
    }

    async fn publish_statuses(&mut self, seen: &Seen) -> Result<Option<Timestamp>> {
        let Some(round) = &self.board.review.round else { return Ok(None) };
        let target = match seen {
            Seen::Pull(pull) if pull.head == round.head => pull.status_target.clone(),
            _ => round.head.clone().into(),
        };
        let poster = Poster { forge: self.forge, target: &target, is_last: self.board.has_ended() };
        let view = self.view();
        let (overall, of_roots): (_, Vec<_>) =
            (view.overall_statuses(), view.root_statuses().collect());
        let review = &mut self.board.review;
        for status in overall {
            poster.post(&status, &mut review.statuses).await?;
        }
        if let Some(old) = &review.posted_to
            && (old.commit != target.commit || target.pipeline.is_some() && *old != target)
        {
            poster.cancel_pending(old, target.pipeline).await?;
        }
        review.posted_to = Some(target.clone());

        let until = self.control.now() + STATUS_TIME;
        for (index, status) in of_roots {
            let posted = &mut self.board.roots[index].statuses;
            if poster.is_posted(&status, posted) {
                continue;
            }
            let (now, delay) = (self.control.now(), self.forge.write_delay());
            if now > until || delay.is_some() {
                return Ok(Some(now + delay.unwrap_or_default()));
            }
            poster.post(&status, posted).await?;
        }
        if poster.is_last {
            poster.cancel_pending(&target, None).await?;
            self.board.review.posted_to = None;
        }
        Ok(None)
    }

    /// A merge queue asks for the required statuses again, on a commit of its own. That commit
    /// holds nothing of this pull request's but its head, so the head's verdicts stand.
    async fn publish_to_merge_queue(&mut self) -> Result<()> {
        let Some(number) = self.board.review.topic.pull() else { return Ok(()) };
        let Some(commit) = self.forge.merge_queue_commit(number).await? else { return Ok(()) };
        let poster = Poster { forge: self.forge, target: &commit.into(), is_last: false };
        for status in self.view().overall_statuses() {
            poster.post(&status, &mut self.board.review.queue_statuses).await?;
        }
        Ok(())
    }

    async fn publish_comment(&mut self) -> Result<Option<Timestamp>> {
        let (view, review, now) = (self.view(), &self.board.review, self.control.now());
        let is_wanted = review.comment.is_some() || view.has_something_to_say();
        let Some(number) = review.topic.pull().filter(|_| is_wanted) else { return Ok(None) };
        let limit = self.forge.comment_limit().min(COMMENT_BYTES);
        // A diff never changes, so its job's id, which the comment has, stands for it.
        let content = Digest::of(view.comment(&Excerpts::new(), usize::MAX / 2));
        if let Some(posted) = &review.comment {
            let is_hectic = self.board.is_busy() && self.board.roots.len() > MANY_ROOTS;
            if posted.content == content {
                return Ok(None);
            } else if is_hectic && now < posted.at + EDIT_PAUSE {
                return Ok(Some(posted.at + EDIT_PAUSE));
            }
        }

        let excerpts =
            each(view.shown_plans(limit).into_iter().map(|job| self.excerpt(job))).await?;
        let body = view.comment(&excerpts.into_iter().flatten().collect(), limit);
        let known = review.comment.as_ref().map(|posted| posted.id);
        if let Some(posted) = &mut self.board.review.comment {
            // If the answer is lost, the forge may have either.
            posted.content = Digest::of("");
        }
        let id = self.write_comment(number, known, &body).await?;
        self.board.review.comment = Some(PostedComment { id, content, at: now });
        Ok(None)
    }

    async fn write_comment(&self, number: u64, known: Option<u64>, body: &str) -> ForgeResult<u64> {
        if let Some(id) = known {
            match self.forge.edit_comment(number, id, body).await {
                Err(ForgeError::Gone(_)) => {}
                edited => return edited.map(|()| id),
            }
        }
        // We may have written one, and never heard its id.
        match self.forge.find_comment(number, &marker(&self.board.repository.name)).await? {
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
        let diff = match self.control.read_artifact(&job, digest, DIFF_BYTES).await {
            Err(Error::Refused(_)) => None,
            diff => diff?,
        };
        Ok(diff.map(|diff| (job.id, excerpt(&String::from_utf8_lossy(&diff), COMMENT_BYTES))))
    }
}
