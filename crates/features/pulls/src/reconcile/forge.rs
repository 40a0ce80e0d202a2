//! The part of a reconcile pass that reads the forge and runs comment commands.

use crate::root::Step;
use tfleet_config::Requirement;
use tfleet_control::Error;
use tfleet_ports::{Account, ForgeError, ForgeResult, Pull, PullStatus};
use tfleet_types::CommitHash;
use tfleet_types::Timestamp;

use super::{Reconciler, Result};
use crate::command::{Refusal, Verb};
use crate::decide::CommentCommand;
use crate::inbox::Inbox;
use crate::markdown::code;
use crate::new_jobs::discovery_of;
use crate::pull_record::{Closure, Request, RootSearch};
use crate::subject::PullOrBranch;

/// The pull request or branch, as the forge had it when the pass began.
pub(crate) enum ForgeView {
    Pull(Box<Pull>),
    Branch(Option<CommitHash>),
}

impl ForgeView {
    /// Whether the pull request is closed, or the branch is gone.
    pub(crate) fn is_over(&self) -> bool {
        match self {
            Self::Pull(pull) => pull.state != PullStatus::Open,
            Self::Branch(head) => head.is_none(),
        }
    }
}

/// Turns a permanent forge error into a reply to the commenter, since a retry would not help.
pub(super) fn or_refusal<T>(answer: ForgeResult<T>) -> Result<std::result::Result<T, Refusal>> {
    match answer {
        Err(error @ ForgeError::Unavailable { .. }) => Err(error.into()),
        answer => Ok(answer.map_err(|error| Refusal(code(&error.to_string())))),
    }
}

impl Reconciler<'_> {
    pub(super) async fn follow_forge(&mut self, inbox: &Inbox) -> Result<ForgeView> {
        match &inbox.subject.about {
            PullOrBranch::Pull(number) => {
                let pull = match self.forge.pull(*number).await {
                    Err(gone @ ForgeError::Gone(_)) => {
                        self.close_if_deleted().await?;
                        return Err(gone.into());
                    }
                    answer => answer?,
                };
                self.state.follow_pull(&pull);
                Ok(ForgeView::Pull(Box::new(pull)))
            }
            PullOrBranch::Branch(branch) => {
                let head = self.forge.branch_head(branch).await?;
                if let Some(head) = &head {
                    self.state.follow_branch(branch, head, inbox.before.as_ref());
                }
                Ok(ForgeView::Branch(head))
            }
        }
    }

    /// Nobody can comment on a deleted pull request, so its holds would never end.
    async fn close_if_deleted(&mut self) -> Result<()> {
        let Some(round) = self.state.pull_record.live_round() else { return Ok(()) };
        // An inaccessible repository looks like a deleted pull request. This call fails in that
        // case.
        self.forge.branch_head(&round.base).await?;
        self.state.close(Closure::Closed);
        self.cancel_unwanted().await?;
        Ok(self.save().await?)
    }

    pub(super) async fn run_commands(
        &mut self,
        comments: &[CommentCommand],
        seen: &ForgeView,
    ) -> Result<()> {
        let pull = match seen {
            ForgeView::Pull(pull) => pull,
            ForgeView::Branch(head) => {
                if self.state.wanted_base().is_some() {
                    self.state.set_base_commit(head.clone());
                }
                return Ok(());
            }
        };
        let mut comments: Vec<_> = comments.iter().collect();
        comments.sort_by_key(|posted| posted.comment);
        comments.retain(|posted| !self.state.pull_record.has_processed(posted.comment));
        if !comments.is_empty() {
            self.state.pull_record.answers.clear();
        }
        for posted in comments {
            let account = Account { id: posted.account, login: posted.login.clone() };
            let permission =
                or_refusal(self.forge.permission(&account).await)?.map_err(|Refusal(cause)| {
                    Refusal(format!("Your permission could not be read: {cause}"))
                });
            self.state.accept_command(posted, permission, pull);
        }
        loop {
            if let Some(request) = self.state.next_request() {
                self.serve(request, pull).await?;
            } else if let Some(base) = self.state.wanted_base() {
                let commit = self.forge.branch_head(base).await?;
                self.state.set_base_commit(commit);
            } else {
                return Ok(());
            }
        }
    }

    async fn serve(&mut self, request: Request, pull: &Pull) -> Result<()> {
        if request.command.verb == Verb::Apply {
            let unmet = or_refusal(self.unmet_requirements(pull).await)?;
            let unmet =
                unmet.unwrap_or_else(|Refusal(cause)| vec![format!("the forge answered {cause}")]);
            self.state.serve_apply(&request, &unmet);
            return Ok(());
        }
        let Some(RootSearch::Done { job }) = self.state.pull_record.root_search() else {
            return Ok(());
        };
        let discovery = match self.job(job).await? {
            Some(job) => Some(discovery_of(self.control, &job).await),
            None => None,
        };
        match discovery {
            Some(Ok(discovery)) => self.state.serve_plan(&request, &discovery),
            // The root search's result has expired, so search again.
            None | Some(Err(Error::Refused(_))) => {
                self.state.pull_record.requests.insert(0, request);
                self.state.pull_record.set_root_search(RootSearch::Wanted);
            }
            Some(Err(error)) => return Err(error.into()),
        }
        Ok(())
    }

    /// Merges a pull request whose config asks for that, once all its roots are applied. Returns the
    /// time of another pass, if there is something new to say.
    pub(super) async fn merge_if_wanted(&mut self, seen: &ForgeView) -> Result<Option<Timestamp>> {
        let (state, record) = (&self.state, &self.state.pull_record);
        let (ForgeView::Pull(pull), Some(round)) = (seen, record.live_round()) else {
            return Ok(None);
        };
        let is_applied = state.shown().all(|root| root.is_settled() || root.is_optional())
            && state.shown().any(|root| matches!(root.step, Step::Applied { .. }));
        // An override skips the review of an apply, and must not skip that of the merge too.
        let is_overridden = record.overrides.iter().any(|it| it.commit == pull.head);
        if !round.automerge || seen.is_over() || state.is_busy() || !is_applied || is_overridden {
            return Ok(None);
        }
        if let Err(Refusal(cause)) = or_refusal(self.forge.merge(pull).await)? {
            self.state.pull_record.answer(None, &format!("Not merged automatically: {cause}"));
        }
        self.state.pull_record.round.iter_mut().for_each(|round| round.automerge = false);
        Ok(Some(self.control.now()))
    }

    async fn unmet_requirements(&self, pull: &Pull) -> ForgeResult<Vec<String>> {
        let (required, mut unmet) = (&self.state.repository.pulls.require, Vec::new());
        if required.contains(&Requirement::Approved) && self.approvers(pull, None).await?.is_empty()
        {
            let head = pull.head.short();
            unmet
                .push(format!("`{head}` needs the approval of someone else with write permission"));
        }
        if required.contains(&Requirement::Mergeable) && pull.state == PullStatus::Open {
            let obstacle = self.forge.merge_obstacle(pull).await?;
            unmet.extend(obstacle.map(|why| format!("it cannot be merged: {}", code(&why))));
        }
        Ok(unmet)
    }
}
