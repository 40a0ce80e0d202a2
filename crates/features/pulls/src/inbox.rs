//! Schedules reconcile passes. Each pull request or tracked branch has an inbox, which also acts as
//! its outbox: it stays due until the forge has accepted every comment and status.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tfleet_control::{Control, Error, Result};
use tfleet_decisions::backoff;
use tfleet_ports::{ForgeError, Function, Query};
use tfleet_types::{CommitHash, Timestamp};

use crate::Pulls;
use crate::decide::CommentCommand;
use crate::reconcile::{Next, ReconcileError, Reconciler};
use crate::records::INBOXES;
use crate::subject::VcsSubject;

/// How long one process owns a reconcile pass. After that two may overlap, and one fails to commit.
const CLAIM: Duration = Duration::from_secs(60);
/// After this long, a reporter run starts no more passes and leaves the rest to its next run.
const PASS: Duration = Duration::from_secs(15);
const PARALLEL_PASSES: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inbox {
    #[serde(rename = "topic")]
    pub(crate) subject: VcsSubject,
    due: Timestamp,
    /// When the claim of a running pass expires, or when a forge's rate limit ends.
    not_before: Timestamp,
    /// Whether an event has arrived since the last pass began.
    #[serde(rename = "stirred")]
    marked_due: bool,
    #[serde(rename = "spoken")]
    pub(crate) commands: Vec<CommentCommand>,
    /// The branch's commit before the first push that we received.
    pub(crate) before: Option<CommitHash>,
    /// Whether the pull request has been in a merge queue. If so, each pass looks for the queue's
    /// current commit.
    #[serde(default)]
    pub(crate) was_queued: bool,
    /// A pass may have written to the forge and not saved that it did. The forge may then show
    /// something else than the records say, so the next pass sends everything again.
    #[serde(default)]
    pub(crate) has_unsaved_writes: bool,
    failures: u32,
    failing_since: Option<Timestamp>,
}

impl Inbox {
    fn new(subject: VcsSubject, now: Timestamp) -> Self {
        Self {
            subject,
            due: now,
            not_before: now,
            marked_due: false,
            commands: Vec::new(),
            before: None,
            was_queued: false,
            has_unsaved_writes: false,
            failures: 0,
            failing_since: None,
        }
    }

    pub(crate) fn next_pass(&self) -> Timestamp {
        self.due.max(self.not_before)
    }

    fn end_pass(&mut self, outcome: &Result<Timestamp, ReconcileError>, now: Timestamp) {
        self.not_before = now;
        let next = match outcome {
            Ok(next) => {
                (self.failures, self.failing_since) = (0, None);
                *next
            }
            Err(fault) => {
                self.failures = self.failures.saturating_add(1);
                self.failing_since.get_or_insert(now);
                if let ReconcileError::Forge(ForgeError::Unavailable {
                    retry_after: Some(wait),
                    ..
                }) = fault
                {
                    self.not_before = now + (*wait).min(LONGEST_WAIT);
                }
                // The usual backoff stops at a minute, too short for an error that a person must
                // fix.
                let patience = if fault.is_transient() { 1 } else { self.failures };
                now + backoff(self.failures).saturating_mul(patience).min(LONGEST_WAIT)
            }
        };
        self.due = if self.marked_due { now } else { next };
    }
}

impl Pulls {
    /// Ensures that `subject` gets a reconcile pass that begins after now. `add` edits its inbox.
    /// Returns false if it was already marked as due.
    pub(crate) async fn mark_due(
        &self,
        subject: &VcsSubject,
        add: impl Fn(&mut Inbox) -> Result<()> + Sync,
    ) -> Result<bool> {
        let mark_due = |inbox: &mut Option<Inbox>| {
            let now = self.ports.clock.now();
            let inbox = inbox.get_or_insert_with(|| Inbox::new(subject.clone(), now));
            inbox.due = inbox.due.min(now);
            add(inbox)?;
            Ok(!std::mem::replace(&mut inbox.marked_due, true))
        };
        self.db.edit(subject, mark_due).await
    }

    pub(crate) async fn wake(&self) {
        if let Err(error) = self.ports.queue.wake(Function::Reporter).await {
            tracing::warn!(%error, "could not wake the reporter; it will run on its timer");
        }
    }

    pub(crate) async fn reconcile_due(&self, control: &Control) -> Result<()> {
        let began = control.now();
        loop {
            let mut due =
                self.db.entries::<Inbox>(&Query::new(INBOXES, 4 * PARALLEL_PASSES)).await?;
            let now = control.now().sort_key();
            due.retain(|entry| entry.sort.split('#').next() <= Some(&now));
            if due.is_empty() {
                return Ok(());
            }
            if control.now().since(began) > PASS {
                self.wake().await;
                return Ok(());
            }
            let reconciled = stream::iter(due).map(|entry| self.reconcile_one(control, entry.id));
            let outcomes: Vec<_> = reconciled.buffer_unordered(PARALLEL_PASSES).collect().await;
            outcomes.into_iter().collect::<Result<()>>()?;
        }
    }

    async fn reconcile_one(&self, control: &Control, subject: VcsSubject) -> Result<()> {
        let claim = |inbox: &mut Option<Inbox>| {
            let now = control.now();
            Ok(inbox.as_mut().filter(|inbox| inbox.next_pass() <= now).map(|inbox| {
                (inbox.not_before, inbox.marked_due) = (now + CLAIM, false);
                let claimed = inbox.clone();
                // It stays set if this process dies.
                inbox.has_unsaved_writes = true;
                claimed
            }))
        };
        let Some(claimed) = self.db.edit(&subject, claim).await? else { return Ok(()) };
        let (has_processed, outcome) = Reconciler::take(self, control, &claimed).await;

        // Give up after a lasting error: the subject was deleted, or its repository left the
        // config.
        let retention = control.config().jobs.retention;
        let is_hopeless = |fault: &ReconcileError| {
            let is_old = |since| control.now().since(since) > retention;
            !fault.is_transient() && claimed.failing_since.is_some_and(is_old)
        };
        let outcome = match outcome {
            Ok(Next::At(at)) => Ok(at),
            Err(fault) if !is_hopeless(&fault) => Err(fault),
            Ok(Next::Forget) | Err(_) => return self.forget(&subject).await,
        };
        match &outcome {
            Ok(_) | Err(ReconcileError::Control(Error::Raced)) => {}
            Err(fault) => tracing::warn!(%subject, error = %fault, "will be tried again"),
        }
        let release = |inbox: &mut Option<Inbox>| {
            if let Some(inbox) = inbox {
                inbox
                    .commands
                    .retain(|posted| !(has_processed && claimed.commands.contains(posted)));
                inbox.has_unsaved_writes = match outcome {
                    Ok(_) => false,
                    Err(ReconcileError::Forge(_)) => claimed.has_unsaved_writes,
                    Err(ReconcileError::Control(_)) => true,
                };
                inbox.end_pass(&outcome, control.now());
            }
            Ok(())
        };
        self.db.edit(&subject, release).await
    }

    async fn forget(&self, subject: &VcsSubject) -> Result<()> {
        self.delete_records(subject).await?;
        let remove = |inbox: &mut Option<Inbox>| Ok(inbox.take_if(|it| !it.marked_due));
        self.db.edit(subject, remove).await.map(drop)
    }
}
