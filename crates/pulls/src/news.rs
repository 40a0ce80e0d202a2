//! Putting what a forge reports on the agenda.

use serde::Serialize;
use tfleet_control::{Error, Result};
use tfleet_model::config::{OnPush, Repository};
use tfleet_model::{Problem, ProblemCode, shorten};
use tfleet_ports::{Comment, News};
use utoipa::ToSchema;

use crate::agenda::Agenda;
use crate::command::addressed_line;
use crate::decide::Spoken;
use crate::limits::{UNREAD_COMMANDS, WAITING_COMMANDS};
use crate::review::Review;
use crate::topic::{About, Topic};
use crate::{Pulls, records};

/// What became of a delivery. A forge shows it in the hook's history.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Receipt {
    /// The pull request or branch that will be looked at.
    Accepted(String),
    /// Why nothing comes of it.
    Ignored(String),
}

impl Pulls {
    pub(crate) async fn record(&self, repository: &Repository, news: News) -> Result<Receipt> {
        let ignored = |why: &str| Ok(Receipt::Ignored(why.into()));
        let topic = |about| Topic { repository: repository.name.clone(), about };
        match news {
            News::Ignored(why) => ignored(&why),
            News::Pull { number } => self.accept(&topic(About::Pull(number)), |_| Ok(())).await,
            News::Queued { number } => {
                let add = |agenda: &mut Agenda| {
                    agenda.was_queued = true;
                    Ok(())
                };
                self.accept(&topic(About::Pull(number)), add).await
            }
            News::Pipeline { commit } => {
                let mut receipt = ignored("no open pull request has the pipeline's commit");
                let query = records::pulls_at(&repository.name, &commit);
                for entry in self.db.entries::<Review>(&query).await? {
                    receipt = Ok(self.accept(&entry.id, |_| Ok(())).await?);
                }
                receipt
            }
            News::Comment { number, comment: Comment { id, author, body, written_at } } => {
                let Some(line) = addressed_line(&body, &repository.pulls) else {
                    return ignored("the comment is no command");
                };
                let (account, login) = (author.id, shorten(&author.login, 255));
                let spoken = Spoken { comment: id, account, login, line, at: written_at };
                self.accept(&topic(About::Pull(number)), |it| add_command(it, &spoken)).await
            }
            News::Push { .. } if repository.pulls.on_push == OnPush::Ignore => {
                ignored("`pulls.on_push` is \"ignore\"")
            }
            News::Push { branch, .. } if !repository.may_apply(&branch) => {
                ignored("the branch is not in `apply_refs`")
            }
            News::Push { branch, before } => {
                let add = |agenda: &mut Agenda| {
                    agenda.before = agenda.before.take().or_else(|| before.clone());
                    Ok(())
                };
                self.accept(&topic(About::Branch(branch)), add).await
            }
        }
    }

    async fn accept(
        &self,
        topic: &Topic,
        add: impl Fn(&mut Agenda) -> Result<()> + Sync,
    ) -> Result<Receipt> {
        match self.stir(topic, add).await {
            Ok(true) => self.wake().await,
            Ok(false) => {}
            // GitLab disables a hook that is answered with errors, so anyone could silence it.
            Err(Error::Refused(problem)) => return Ok(Receipt::Ignored(problem.message)),
            Err(error) => return Err(error),
        }
        Ok(Receipt::Accepted(topic.to_string()))
    }
}

fn add_command(agenda: &mut Agenda, spoken: &Spoken) -> Result<()> {
    if agenda.spoken.iter().any(|it| it.comment == spoken.comment) {
        return Ok(());
    }
    // Each account has a limit too, so that one stranger cannot keep a maintainer from being heard.
    let theirs = agenda.spoken.iter().filter(|it| it.account == spoken.account).count();
    if agenda.spoken.len() >= UNREAD_COMMANDS || theirs >= WAITING_COMMANDS {
        let message = format!(
            "the pull request is at its limit of {UNREAD_COMMANDS} unread commands, or {WAITING_COMMANDS} of one account"
        );
        return Err(Problem::new(ProblemCode::RateLimited, message).into());
    }
    agenda.spoken.push(spoken.clone());
    Ok(())
}
