//! Records a forge's event in the inbox of its pull request or branch.

use serde::Serialize;
use tfleet_config::{OnPush, Repository};
use tfleet_control::{Error, Result};
use tfleet_ports::{Comment, ForgeEvent};
use tfleet_types::{Problem, ProblemCode, shorten};
use utoipa::ToSchema;

use crate::command::addressed_line;
use crate::decide::CommentCommand;
use crate::inbox::Inbox;
use crate::limits::{UNREAD_COMMANDS, WAITING_COMMANDS};
use crate::pull_record::PullRecord;
use crate::subject::{PullOrBranch, VcsSubject};
use crate::{Pulls, records};

/// The outcome of a webhook delivery. The forge shows it in the webhook's history.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    /// The pull request or branch that will be processed.
    Accepted(String),
    /// Why the delivery was ignored.
    Ignored(String),
}

impl Pulls {
    /// Records an event whose delivery has been verified.
    pub async fn record(&self, repository: &Repository, event: ForgeEvent) -> Result<Receipt> {
        let ignored = |why: &str| Ok(Receipt::Ignored(why.into()));
        let subject = |about| VcsSubject { repository: repository.name.clone(), about };
        match event {
            ForgeEvent::Ignored(why) => ignored(&why),
            ForgeEvent::Pull { number } => {
                self.accept(&subject(PullOrBranch::Pull(number)), |_| Ok(())).await
            }
            ForgeEvent::Queued { number } => {
                let add = |inbox: &mut Inbox| {
                    inbox.was_queued = true;
                    Ok(())
                };
                self.accept(&subject(PullOrBranch::Pull(number)), add).await
            }
            ForgeEvent::Pipeline { commit } => {
                let mut receipt = ignored("no open pull request has the pipeline's commit");
                let query = records::pulls_at(&repository.name, &commit);
                for entry in self.db.entries::<PullRecord>(&query).await? {
                    receipt = Ok(self.accept(&entry.id, |_| Ok(())).await?);
                }
                receipt
            }
            ForgeEvent::Comment { number, comment: Comment { id, author, body, written_at } } => {
                let Some(line) = addressed_line(&body, &repository.pulls) else {
                    return ignored("the comment is no command");
                };
                let (account, login) = (author.id, shorten(&author.login, 255));
                let posted = CommentCommand { comment: id, account, login, line, at: written_at };
                self.accept(&subject(PullOrBranch::Pull(number)), |it| add_command(it, &posted))
                    .await
            }
            ForgeEvent::Push { .. } if repository.pulls.on_push == OnPush::Ignore => {
                ignored("`pulls.on_push` is \"ignore\"")
            }
            ForgeEvent::Push { branch, .. } if !repository.may_apply(&branch) => {
                ignored("the branch is not in `apply_refs`")
            }
            ForgeEvent::Push { branch, before } => {
                let add = |inbox: &mut Inbox| {
                    inbox.before = inbox.before.take().or_else(|| before.clone());
                    Ok(())
                };
                self.accept(&subject(PullOrBranch::Branch(branch)), add).await
            }
        }
    }

    async fn accept(
        &self,
        subject: &VcsSubject,
        add: impl Fn(&mut Inbox) -> Result<()> + Sync,
    ) -> Result<Receipt> {
        match self.mark_due(subject, add).await {
            Ok(true) => self.wake().await,
            Ok(false) => {}
            // Return no error: GitLab disables a failing hook, so any commenter could disable it.
            Err(Error::Refused(problem)) => return Ok(Receipt::Ignored(problem.message)),
            Err(error) => return Err(error),
        }
        Ok(Receipt::Accepted(subject.to_string()))
    }
}

fn add_command(inbox: &mut Inbox, posted: &CommentCommand) -> Result<()> {
    if inbox.commands.iter().any(|it| it.comment == posted.comment) {
        return Ok(());
    }
    // Each account has a limit too, so that one stranger cannot crowd out a maintainer's commands.
    let theirs = inbox.commands.iter().filter(|it| it.account == posted.account).count();
    if inbox.commands.len() >= UNREAD_COMMANDS || theirs >= WAITING_COMMANDS {
        let message = format!(
            "the pull request is at its limit of {UNREAD_COMMANDS} unread commands, or {WAITING_COMMANDS} of one account"
        );
        return Err(Problem::new(ProblemCode::RateLimited, message).into());
    }
    inbox.commands.push(posted.clone());
    Ok(())
}
