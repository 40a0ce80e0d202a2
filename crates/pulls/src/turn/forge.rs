//! What a turn reads from the forge, and the commands that it obeys.

use tfleet_control::Error;
use tfleet_model::CommitHash;
use tfleet_model::config::{Permission, Requirement};
use tfleet_ports::{Account, ForgeError, ForgeResult, Pull, PullState};

use super::{Result, Turn};
use crate::agenda::Agenda;
use crate::command::{Refusal, Verb};
use crate::decide::Spoken;
use crate::errands::discovery_of;
use crate::markdown::code;
use crate::review::{Closure, Request, Survey};
use crate::topic::About;

/// The topic, as the forge had it when the turn began.
pub(crate) enum Seen {
    Pull(Box<Pull>),
    Branch(Option<CommitHash>),
}

impl Seen {
    /// Whether the pull request is closed, or the branch is gone.
    pub(crate) fn is_over(&self) -> bool {
        match self {
            Self::Pull(pull) => pull.state != PullState::Open,
            Self::Branch(head) => head.is_none(),
        }
    }
}

/// Turns a refusal into words for whoever asked, since trying again would only keep them waiting.
fn or_excuse<T>(answer: ForgeResult<T>) -> Result<std::result::Result<T, Refusal>> {
    match answer {
        Err(error @ ForgeError::Unavailable { .. }) => Err(error.into()),
        answer => Ok(answer.map_err(|error| Refusal(code(&error.to_string())))),
    }
}

impl Turn<'_> {
    pub(super) async fn follow_forge(&mut self, agenda: &Agenda) -> Result<Seen> {
        match &agenda.topic.about {
            About::Pull(number) => {
                let pull = match self.forge.pull(*number).await {
                    Err(gone @ ForgeError::Gone(_)) => {
                        self.close_if_deleted().await?;
                        return Err(gone.into());
                    }
                    answer => answer?,
                };
                self.board.follow_pull(&pull);
                Ok(Seen::Pull(Box::new(pull)))
            }
            About::Branch(branch) => {
                let head = self.forge.branch_head(branch).await?;
                if let Some(head) = &head {
                    self.board.follow_branch(branch, head, agenda.before.as_ref());
                }
                Ok(Seen::Branch(head))
            }
        }
    }

    /// Nobody can comment on a deleted pull request, so its holds would never end.
    async fn close_if_deleted(&mut self) -> Result<()> {
        let Some(round) = self.board.review.live_round() else { return Ok(()) };
        // It fails if the whole repository is out of our sight, which looks the same.
        self.forge.branch_head(&round.base).await?;
        self.board.close(Closure::Closed);
        self.undo().await?;
        Ok(self.save().await?)
    }

    pub(super) async fn obey(&mut self, comments: &[Spoken], seen: &Seen) -> Result<()> {
        let pull = match seen {
            Seen::Pull(pull) => pull,
            Seen::Branch(head) => {
                if self.board.wanted_base().is_some() {
                    self.board.take_base(head.clone());
                }
                return Ok(());
            }
        };
        let mut comments: Vec<_> = comments.iter().collect();
        comments.sort_by_key(|spoken| spoken.comment);
        comments.retain(|spoken| !self.board.review.has_heard(spoken.comment));
        if !comments.is_empty() {
            self.board.review.answers.clear();
        }
        for spoken in comments {
            let account = Account { id: spoken.account, login: spoken.login.clone() };
            let permission =
                or_excuse(self.forge.permission(&account).await)?.map_err(|Refusal(cause)| {
                    Refusal(format!("Your permission could not be read: {cause}"))
                });
            self.board.hear(spoken, permission, pull);
        }
        loop {
            if let Some(request) = self.board.next_request() {
                self.serve(request, pull).await?;
            } else if let Some(base) = self.board.wanted_base() {
                let commit = self.forge.branch_head(base).await?;
                self.board.take_base(commit);
            } else {
                return Ok(());
            }
        }
    }

    async fn serve(&mut self, request: Request, pull: &Pull) -> Result<()> {
        if request.command.verb == Verb::Apply {
            let unmet = or_excuse(self.unmet_requirements(pull).await)?;
            let unmet =
                unmet.unwrap_or_else(|Refusal(cause)| vec![format!("the forge answered {cause}")]);
            self.board.serve_apply(&request, &unmet);
            return Ok(());
        }
        let Some(Survey::Done { job }) = self.board.review.survey() else { return Ok(()) };
        let discovery = match self.job(job).await? {
            Some(job) => Some(discovery_of(self.control, &job).await),
            None => None,
        };
        match discovery {
            Some(Ok(discovery)) => self.board.serve_plan(&request, &discovery),
            // It has expired.
            None | Some(Err(Error::Refused(_))) => {
                self.board.review.requests.insert(0, request);
                self.board.review.set_survey(Survey::Wanted);
            }
            Some(Err(error)) => return Err(error.into()),
        }
        Ok(())
    }

    async fn unmet_requirements(&self, pull: &Pull) -> ForgeResult<Vec<String>> {
        let (required, mut unmet) = (&self.board.repository.pulls.require, Vec::new());
        if required.contains(&Requirement::Approved) && !self.is_approved(pull).await? {
            let head = pull.head.short();
            unmet
                .push(format!("`{head}` needs the approval of someone else with write permission"));
        }
        if required.contains(&Requirement::Mergeable) && pull.state == PullState::Open {
            let obstacle = self.forge.merge_obstacle(pull).await?;
            unmet.extend(obstacle.map(|why| format!("it cannot be merged: {}", code(&why))));
        }
        Ok(unmet)
    }

    /// Anyone may approve on a public repository. Under another base, the same head is another change.
    async fn is_approved(&self, pull: &Pull) -> ForgeResult<bool> {
        for approver in self.forge.approvers(pull, self.board.review.retargeted_at).await? {
            if approver.id != pull.author.id
                && self.forge.permission(&approver).await? >= Permission::Write
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
