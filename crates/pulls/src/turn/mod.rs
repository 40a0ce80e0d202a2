//! One turn of one topic: read, decide, and carry that out.

mod forge;
mod jobs;
mod storage;

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tfleet_control::{Control, Error};
use tfleet_model::{JobId, Timestamp};
use tfleet_ports::{Forge, ForgeError};

pub(crate) use self::forge::Seen;
use self::storage::Saved;
use crate::Pulls;
use crate::agenda::Agenda;
use crate::decide::Board;

/// How often a topic looks for itself at what an event or a delivery should have told it: that a
/// job has ended, or that a pull request with a hold was closed.
const LOOK_AGAIN: Duration = Duration::from_secs(600);
const CALLS_AT_ONCE: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Forge(#[from] ForgeError),
    #[error(transparent)]
    Control(#[from] Error),
}

impl Fault {
    pub(crate) fn may_pass(&self) -> bool {
        !matches!(self, Self::Forge(ForgeError::Gone(_) | ForgeError::Refused(_)))
    }
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

pub(crate) enum Next {
    Turn(Timestamp),
    /// It is over, and its jobs have expired.
    Forget,
}

pub(crate) struct Turn<'a> {
    pulls: &'a Pulls,
    pub(crate) control: &'a Control,
    pub(crate) forge: &'a dyn Forge,
    pub(crate) board: Board<'a>,
    saved: Saved,
}

impl<'a> Turn<'a> {
    /// Also says whether the agenda's commands have been dealt with.
    pub(crate) async fn take(
        pulls: &Pulls,
        control: &Control,
        agenda: &Agenda,
    ) -> (bool, Result<Next>) {
        let new_job = || control.new_job_id();
        let decided = async {
            let mut turn = Turn::begin(pulls, control, agenda, &new_job).await?;
            let seen = turn.decide(agenda).await?;
            Ok((turn, seen))
        };
        match decided.await {
            Ok((mut turn, seen)) => (true, turn.finish(&seen, agenda.was_queued).await),
            Err(fault) => (false, Err(fault)),
        }
    }

    async fn begin(
        pulls: &'a Pulls,
        control: &'a Control,
        Agenda { topic, .. }: &Agenda,
        new_job: &'a (dyn Fn() -> JobId + Sync),
    ) -> Result<Self> {
        let name = &topic.repository;
        let found = control.config().repository(name).zip(pulls.forges.get(name));
        let (repository, forge) = found
            .ok_or_else(|| ForgeError::Refused(format!("the config gives `{name}` no forge")))?;
        let (saved, holds) = tokio::try_join!(pulls.load(topic), pulls.holds_in(name))?;
        let board = Board {
            review: saved.review().unwrap_or_else(|| pulls.new_review(topic)),
            roots: saved.roots(),
            repository,
            holds,
            now: control.now(),
            new_job,
            undoing: Default::default(),
        };
        Ok(Self { pulls, control, forge: &**forge, board, saved })
    }

    async fn decide(&mut self, agenda: &Agenda) -> Result<Seen> {
        let seen = self.follow_forge(agenda).await?;
        let survey = self.board.review.survey().cloned();
        let mut made = self.read_jobs().await?;
        let mut is_surveyed = self.board.review.survey() != survey.as_ref();
        self.obey(&agenda.spoken, &seen).await?;
        loop {
            self.board.advance();
            self.find_workspaces(std::mem::take(&mut is_surveyed), &made).await?;
            self.undo().await?;
            self.save().await?;
            if !self.submit(&mut made).await? {
                return Ok(seen);
            }
        }
    }

    async fn finish(&mut self, seen: &Seen, was_queued: bool) -> Result<Next> {
        let (board, is_over) = (&self.board, seen.is_over());
        let waits = !is_over && board.shown().any(|root| board.holder_of(root).is_some());
        let published = self.publish(seen, was_queued).await;
        self.save().await?;
        let (board, now) = (&self.board, self.control.now());
        let expiry = board.review.active_at + self.control.config().jobs.retention;
        Ok(match published? {
            Some(rest) => Next::Turn(rest),
            None if waits || board.is_busy() || board.own_holds().next().is_some() => {
                Next::Turn(now + LOOK_AGAIN)
            }
            None if now < expiry => Next::Turn(expiry),
            None if is_over => Next::Forget,
            None => Next::Turn(now + self.control.config().jobs.retention.max(LOOK_AGAIN)),
        })
    }
}

/// Runs a few of `calls` at a time, and gives their answers in order.
pub(crate) fn each<T, F>(
    calls: impl IntoIterator<Item = F>,
) -> impl Future<Output = tfleet_control::Result<Vec<T>>>
where
    F: Future<Output = tfleet_control::Result<T>>,
{
    // Collected first, or the compiler cannot tell that the closures behind them are `Send`.
    stream::iter(calls.into_iter().collect::<Vec<_>>()).buffered(CALLS_AT_ONCE).try_collect()
}
