//! Recovers missed webhook deliveries, since no forge resends one by itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_config::Repository;
use tfleet_control::feature::Stored;
use tfleet_control::{Control, Error, Result};
use tfleet_ports::{MissedDeliveries, Query};
use tfleet_types::{RepositoryName, Timestamp};

use crate::Pulls;
use crate::records::CATCH_UPS;

/// A little under the reporter's timer on AWS, so that each tick finds it due.
const PERIOD: Duration = Duration::from_secs(280);
/// How far to look back past the last catch-up. A delivery is listed only once it has ended, and
/// the forge's clock may differ from ours.
const OVERLAP: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct CatchUp {
    pub(crate) repository: RepositoryName,
    /// Every delivery missed before this time has been recovered.
    done_until: Timestamp,
    due: Timestamp,
}

impl Pulls {
    pub(crate) async fn catch_up(&self, control: &Control) -> Result<()> {
        if self.forges.is_empty() {
            return Ok(());
        }
        let known = self.db.list::<CatchUp>(&Query::new(CATCH_UPS, usize::MAX)).await?;
        for repository in &control.config().repositories {
            let last = known.iter().find(|it| it.repository == repository.name);
            match self.catch_up_with(repository, last).await {
                Ok(()) | Err(Error::Raced) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn catch_up_with(
        &self,
        repository: &Repository,
        last: Option<&Stored<CatchUp>>,
    ) -> Result<()> {
        let (name, now) = (&repository.name, self.ports.clock.now());
        let is_due = last.is_none_or(|last| last.due <= now);
        let Some(forge) = self.forges.get(name).filter(|_| is_due) else { return Ok(()) };
        let done_until = last.map_or(now, |last| last.done_until);
        let mut next = CatchUp { repository: name.clone(), done_until, due: now + PERIOD };
        self.db.change(last, Some(&next)).await?;

        match forge.catch_up(done_until - OVERLAP).await {
            Ok(MissedDeliveries { redelivered, events }) => {
                if redelivered > 0 {
                    tracing::info!(repository = %name, redelivered, "asked for missed deliveries");
                }
                for event in events {
                    self.record(repository, event).await?;
                }
                next.done_until = now;
            }
            Err(error) => {
                tracing::warn!(repository = %name, %error, "could not look for missed deliveries");
            }
        }
        self.db.edit(name, |record| Ok(record.replace(next.clone()))).await.map(drop)
    }
}
