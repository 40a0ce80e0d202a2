//! One reconcile pass over a pull request or tracked branch: read, decide, act.

mod downstream;
mod forge;
mod jobs;
mod people;
mod storage;

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tfleet_control::{Control, Error};
use tfleet_ports::{Forge, ForgeError};
use tfleet_types::{JobId, Timestamp};

pub(crate) use self::downstream::Previews;
pub(crate) use self::forge::ForgeView;
use self::storage::Saved;
use crate::Pulls;
use crate::decide::PullState;
use crate::inbox::Inbox;

/// How often to poll in case an event or a webhook was lost: a job may have ended, or a pull
/// request with a hold may have been closed.
const RECHECK_AFTER: Duration = Duration::from_secs(600);
const CALLS_AT_ONCE: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReconcileError {
    #[error(transparent)]
    Forge(#[from] ForgeError),
    #[error(transparent)]
    Control(#[from] Error),
}

impl ReconcileError {
    pub(crate) fn is_transient(&self) -> bool {
        !matches!(self, Self::Forge(ForgeError::Gone(_) | ForgeError::Refused(_)))
    }
}

pub(crate) type Result<T> = std::result::Result<T, ReconcileError>;

pub(crate) enum Next {
    At(Timestamp),
    /// The pull request is closed or the branch is gone, and its jobs have expired.
    Forget,
}

pub(crate) struct Reconciler<'a> {
    pulls: &'a Pulls,
    pub(crate) control: &'a Control,
    pub(crate) forge: &'a dyn Forge,
    pub(crate) state: PullState<'a>,
    saved: Saved,
}

impl<'a> Reconciler<'a> {
    /// Runs one pass. The flag says whether the inbox's commands have been processed.
    pub(crate) async fn take(
        pulls: &Pulls,
        control: &Control,
        inbox: &Inbox,
    ) -> (bool, Result<Next>) {
        let new_job = || control.new_job_id();
        let decided = async {
            let mut reconciler = Reconciler::begin(pulls, control, inbox, &new_job).await?;
            let seen = reconciler.decide(inbox).await?;
            Ok((reconciler, seen))
        };
        match decided.await {
            Ok((mut reconciler, seen)) => (true, reconciler.finish(&seen, inbox.was_queued).await),
            Err(fault) => (false, Err(fault)),
        }
    }

    async fn begin(
        pulls: &'a Pulls,
        control: &'a Control,
        Inbox { subject, .. }: &Inbox,
        new_job: &'a (dyn Fn() -> JobId + Sync),
    ) -> Result<Self> {
        let name = &subject.repository;
        let found = control.config().repository(name).zip(pulls.forges.get(name));
        let (repository, forge) = found
            .ok_or_else(|| ForgeError::Refused(format!("the config gives `{name}` no forge")))?;
        let (saved, holds) = tokio::try_join!(pulls.load(subject), pulls.holds_in(name))?;
        let state = PullState {
            pull_record: saved.pull_record().unwrap_or_else(|| pulls.new_pull_record(subject)),
            roots: saved.roots(),
            repository,
            holds,
            now: control.now(),
            new_job,
            cancellations: Default::default(),
            previews: None,
        };
        Ok(Self { pulls, control, forge: &**forge, state, saved })
    }

    async fn decide(&mut self, inbox: &Inbox) -> Result<ForgeView> {
        if inbox.has_unsaved_writes {
            self.forget_what_was_posted();
        }
        let seen = self.follow_forge(inbox).await?;
        let root_search = self.state.pull_record.root_search().cloned();
        let mut made = self.read_jobs().await?;
        let mut search_changed = self.state.pull_record.root_search() != root_search.as_ref();
        self.run_commands(&inbox.commands, &seen).await?;
        loop {
            self.state.advance();
            self.find_workspaces(std::mem::take(&mut search_changed), &made).await?;
            self.cancel_unwanted().await?;
            self.save().await?;
            if !self.submit(&mut made, &seen).await? {
                self.preview_downstream().await?;
                return Ok(seen);
            }
        }
    }

    async fn finish(&mut self, seen: &ForgeView, was_queued: bool) -> Result<Next> {
        let (state, is_over) = (&self.state, seen.is_over());
        let waits = !is_over && state.shown().any(|root| state.holder_of(root).is_some());
        let mut published = self.publish(seen, was_queued).await;
        // The statuses go first, since the forge may require them for the merge.
        if matches!(published, Ok(None)) {
            published = self.merge_if_wanted(seen).await;
        }
        self.save().await?;
        let (state, now) = (&self.state, self.control.now());
        let expiry = state.pull_record.active_at + self.control.config().jobs.retention;
        Ok(match published? {
            Some(rest) => Next::At(rest),
            None if waits
                || state.is_busy()
                || state.previews.iter().any(|it| !it.downstream.is_done)
                || state.own_holds().next().is_some() =>
            {
                Next::At(now + RECHECK_AFTER)
            }
            None if now < expiry => Next::At(expiry),
            None if is_over => Next::Forget,
            None => Next::At(now + self.control.config().jobs.retention.max(RECHECK_AFTER)),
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
