//! Whose turn it is. A topic's entry is its outbox too: it stays due until the forge has taken all
//! that there is to tell.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tfleet_control::{Control, Error, Result};
use tfleet_decisions::backoff;
use tfleet_ports::{ForgeError, Function, Query};
use tfleet_types::{CommitHash, Timestamp};

use crate::Pulls;
use crate::decide::CommentCommand;
use crate::reconcile::{Fault, Next, Reconciler};
use crate::records::INBOXES;
use crate::subject::VcsSubject;

/// How long a turn is left to whoever began it. Past that, two may overlap, and one loses its commit.
const CLAIM: Duration = Duration::from_secs(60);
/// After this long a pass begins no more turns, and leaves the rest to the next.
const PASS: Duration = Duration::from_secs(15);
const SIDE_BY_SIDE: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inbox {
    #[serde(rename = "topic")]
    pub(crate) subject: VcsSubject,
    due: Timestamp,
    /// The end of a turn that has begun, or of a forge's rate limit.
    not_before: Timestamp,
    /// Something has happened since its last turn began.
    #[serde(rename = "stirred")]
    marked_due: bool,
    #[serde(rename = "spoken")]
    pub(crate) comment_command: Vec<CommentCommand>,
    /// Where the first push that we heard of began.
    pub(crate) before: Option<CommitHash>,
    /// We have heard of a merge queue's commit for it, so each turn looks for the current one.
    #[serde(default)]
    pub(crate) was_queued: bool,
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
            comment_command: Vec::new(),
            before: None,
            was_queued: false,
            failures: 0,
            failing_since: None,
        }
    }

    pub(crate) fn next_pass(&self) -> Timestamp {
        self.due.max(self.not_before)
    }

    fn end_pass(&mut self, outcome: &Result<Timestamp, Fault>, now: Timestamp) {
        self.not_before = now;
        let next = match outcome {
            Ok(next) => {
                (self.failures, self.failing_since) = (0, None);
                *next
            }
            Err(fault) => {
                self.failures = self.failures.saturating_add(1);
                self.failing_since.get_or_insert(now);
                if let Fault::Forge(ForgeError::Unavailable { retry_after: Some(wait), .. }) = fault
                {
                    self.not_before = now + (*wait).min(LONGEST_WAIT);
                }
                // The usual back-off ends at a minute, which is too eager for what a person must mend.
                let patience = if fault.may_pass() { 1 } else { self.failures };
                now + backoff(self.failures).saturating_mul(patience).min(LONGEST_WAIT)
            }
        };
        self.due = if self.marked_due { now } else { next };
    }
}

impl Pulls {
    /// Makes sure that `topic` gets a turn that begins after now, with what `add` leaves for it.
    /// False if that was sure already.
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
            tracing::warn!(%error, "the reporter is left to its timer");
        }
    }

    pub(crate) async fn reconcile_due(&self, control: &Control) -> Result<()> {
        let began = control.now();
        loop {
            let mut due = self.db.entries::<Inbox>(&Query::new(INBOXES, 4 * SIDE_BY_SIDE)).await?;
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
            let outcomes: Vec<_> = reconciled.buffer_unordered(SIDE_BY_SIDE).collect().await;
            outcomes.into_iter().collect::<Result<()>>()?;
        }
    }

    async fn reconcile_one(&self, control: &Control, subject: VcsSubject) -> Result<()> {
        let claim = |inbox: &mut Option<Inbox>| {
            let now = control.now();
            Ok(inbox.as_mut().filter(|inbox| inbox.next_pass() <= now).map(|inbox| {
                (inbox.not_before, inbox.marked_due) = (now + CLAIM, false);
                inbox.clone()
            }))
        };
        let Some(claimed) = self.db.edit(&subject, claim).await? else { return Ok(()) };
        let (has_heard, outcome) = Reconciler::take(self, control, &claimed).await;

        // It was deleted from the forge, or its repository from the config.
        let retention = control.config().jobs.retention;
        let is_hopeless = |fault: &Fault| {
            let is_old = |since| control.now().since(since) > retention;
            !fault.may_pass() && claimed.failing_since.is_some_and(is_old)
        };
        let outcome = match outcome {
            Ok(Next::Reconciler(at)) => Ok(at),
            Err(fault) if !is_hopeless(&fault) => Err(fault),
            Ok(Next::Forget) | Err(_) => return self.forget(&subject).await,
        };
        match &outcome {
            Ok(_) | Err(Fault::Control(Error::Raced)) => {}
            Err(fault) => tracing::warn!(%subject, error = %fault, "will be tried again"),
        }
        let release = |inbox: &mut Option<Inbox>| {
            if let Some(inbox) = inbox {
                inbox.comment_command.retain(|comment_command| {
                    !(has_heard && claimed.comment_command.contains(comment_command))
                });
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
