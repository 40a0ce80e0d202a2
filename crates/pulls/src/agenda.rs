//! Whose turn it is. A topic's entry is its outbox too: it stays due until the forge has taken all
//! that there is to tell.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tfleet_control::{Control, Error, Result};
use tfleet_model::decide::backoff;
use tfleet_model::{CommitHash, Timestamp};
use tfleet_ports::{ForgeError, Function, Query};

use crate::Pulls;
use crate::decide::Spoken;
use crate::records::AGENDA;
use crate::topic::Topic;
use crate::turn::{Fault, Next, Turn};

/// How long a turn is left to whoever began it. Past that, two may overlap, and one loses its commit.
const CLAIM: Duration = Duration::from_secs(60);
/// After this long a pass begins no more turns, and leaves the rest to the next.
const PASS: Duration = Duration::from_secs(15);
const SIDE_BY_SIDE: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agenda {
    pub(crate) topic: Topic,
    due: Timestamp,
    /// The end of a turn that has begun, or of a forge's rate limit.
    not_before: Timestamp,
    /// Something has happened since its last turn began.
    stirred: bool,
    pub(crate) spoken: Vec<Spoken>,
    /// Where the first push that we heard of began.
    pub(crate) before: Option<CommitHash>,
    /// We have heard of a merge queue's commit for it, so each turn looks for the current one.
    #[serde(default)]
    pub(crate) was_queued: bool,
    failures: u32,
    failing_since: Option<Timestamp>,
}

impl Agenda {
    fn new(topic: Topic, now: Timestamp) -> Self {
        Self {
            topic,
            due: now,
            not_before: now,
            stirred: false,
            spoken: Vec::new(),
            before: None,
            was_queued: false,
            failures: 0,
            failing_since: None,
        }
    }

    pub(crate) fn next_turn(&self) -> Timestamp {
        self.due.max(self.not_before)
    }

    fn end_turn(&mut self, outcome: &Result<Timestamp, Fault>, now: Timestamp) {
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
        self.due = if self.stirred { now } else { next };
    }
}

impl Pulls {
    /// Makes sure that `topic` gets a turn that begins after now, with what `add` leaves for it.
    /// False if that was sure already.
    pub(crate) async fn stir(
        &self,
        topic: &Topic,
        add: impl Fn(&mut Agenda) -> Result<()> + Sync,
    ) -> Result<bool> {
        let stir = |agenda: &mut Option<Agenda>| {
            let now = self.ports.clock.now();
            let agenda = agenda.get_or_insert_with(|| Agenda::new(topic.clone(), now));
            agenda.due = agenda.due.min(now);
            add(agenda)?;
            Ok(!std::mem::replace(&mut agenda.stirred, true))
        };
        self.db.edit(topic, stir).await
    }

    pub(crate) async fn wake(&self) {
        if let Err(error) = self.ports.queue.wake(Function::Reporter).await {
            tracing::warn!(%error, "the reporter is left to its timer");
        }
    }

    pub(crate) async fn give_turns(&self, control: &Control) -> Result<()> {
        let began = control.now();
        loop {
            let mut due = self.db.entries::<Agenda>(&Query::new(AGENDA, 4 * SIDE_BY_SIDE)).await?;
            let now = control.now().sort_key();
            due.retain(|entry| entry.sort.split('#').next() <= Some(&now));
            if due.is_empty() {
                return Ok(());
            }
            if control.now().since(began) > PASS {
                self.wake().await;
                return Ok(());
            }
            let turns = stream::iter(due).map(|entry| self.give_turn(control, entry.id));
            let outcomes: Vec<_> = turns.buffer_unordered(SIDE_BY_SIDE).collect().await;
            outcomes.into_iter().collect::<Result<()>>()?;
        }
    }

    async fn give_turn(&self, control: &Control, topic: Topic) -> Result<()> {
        let claim = |agenda: &mut Option<Agenda>| {
            let now = control.now();
            Ok(agenda.as_mut().filter(|agenda| agenda.next_turn() <= now).map(|agenda| {
                (agenda.not_before, agenda.stirred) = (now + CLAIM, false);
                agenda.clone()
            }))
        };
        let Some(claimed) = self.db.edit(&topic, claim).await? else { return Ok(()) };
        let (has_heard, outcome) = Turn::take(self, control, &claimed).await;

        // It was deleted from the forge, or its repository from the config.
        let retention = control.config().jobs.retention;
        let is_hopeless = |fault: &Fault| {
            let is_old = |since| control.now().since(since) > retention;
            !fault.may_pass() && claimed.failing_since.is_some_and(is_old)
        };
        let outcome = match outcome {
            Ok(Next::Turn(at)) => Ok(at),
            Err(fault) if !is_hopeless(&fault) => Err(fault),
            Ok(Next::Forget) | Err(_) => return self.forget(&topic).await,
        };
        match &outcome {
            Ok(_) | Err(Fault::Control(Error::Raced)) => {}
            Err(fault) => tracing::warn!(%topic, error = %fault, "will be tried again"),
        }
        let release = |agenda: &mut Option<Agenda>| {
            if let Some(agenda) = agenda {
                agenda.spoken.retain(|spoken| !(has_heard && claimed.spoken.contains(spoken)));
                agenda.end_turn(&outcome, control.now());
            }
            Ok(())
        };
        self.db.edit(&topic, release).await
    }

    async fn forget(&self, topic: &Topic) -> Result<()> {
        self.delete_records(topic).await?;
        let remove = |agenda: &mut Option<Agenda>| Ok(agenda.take_if(|it| !it.stirred));
        self.db.edit(topic, remove).await.map(drop)
    }
}
