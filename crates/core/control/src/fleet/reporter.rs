//! Hands outbox events to the features that subscribe to them.

use tfleet_decisions::backoff;
use tfleet_ports::Query;

use super::BATCH;
use crate::storage::db::{Stored, Tx, committed_unless_raced};
use crate::storage::records::{OutboxEntry, partition};
use crate::{Fleet, Result};

impl Fleet {
    pub(super) async fn report(&self) -> Result<()> {
        let mut outcome = self.empty_outbox().await;
        outcome = outcome.and(self.workspaces().report_all_changes().await);
        for feature in &self.extensions.features {
            outcome = outcome.and(feature.work(self).await);
        }
        outcome
    }

    async fn empty_outbox(&self) -> Result<()> {
        let (outbox, cutoff) = (partition::outbox(&self.settings.scope), self.now());
        loop {
            let mut entries = self.db.list::<OutboxEntry>(&Query::new(&outbox, BATCH)).await?;
            entries.retain(|entry| entry.not_before <= cutoff);
            for entry in &entries {
                self.deliver(entry).await?;
            }
            if entries.len() < BATCH {
                return Ok(());
            }
        }
    }

    /// If a subscriber fails, the event is queued again with a backoff, for that subscriber only.
    async fn deliver(&self, entry: &Stored<OutboxEntry>) -> Result<()> {
        let (mut again, mut failed) = (entry.record.clone(), false);
        let (idempotent, others): (Vec<_>, Vec<_>) =
            self.extensions.subscribers.iter().partition(|it| it.is_idempotent());
        for subscriber in idempotent {
            let name = subscriber.name();
            if again.delivered_to.iter().any(|delivered| delivered == name) {
                continue;
            }
            match subscriber.handle(&entry.event).await {
                Ok(()) => again.delivered_to.push(name.to_owned()),
                Err(error) => {
                    tracing::warn!(job = %entry.event.job.id, name, %error, "will report again");
                    failed = true;
                }
            }
        }
        let mut tx = Tx::default();
        tx.change(Some(entry), None)?;
        if failed {
            again.failures += 1;
            again.not_before = self.now() + backoff(again.failures);
            tx.create(&again)?;
        }
        if committed_unless_raced(self.db.commit(tx).await)? && entry.failures == 0 {
            for subscriber in others {
                if let Err(error) = subscriber.handle(&entry.event).await {
                    tracing::warn!(name = subscriber.name(), %error, "an event was not reported");
                }
            }
        }
        Ok(())
    }
}
