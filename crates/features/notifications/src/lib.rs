//! Signed webhooks and Slack messages about drift, failures and plans that await approval.
//!
//! A [`Message`] is [stored](outbox) with the channels that want it. The reporter retries it until
//! each channel has accepted it or a day has passed.

mod message;
mod outbox;
mod sender;

use async_trait::async_trait;
pub use message::Message;
pub use outbox::post;
use tfleet_config::Config;
use tfleet_config::Target;
use tfleet_control::feature::{Db, Tx};
use tfleet_control::{Control, Error, Feature, Result, Subscriber};
use tfleet_ports::{Ports, Unavailable};
use tfleet_types::BreakGlass;
use tfleet_types::OnTrigger;
use tfleet_types::Workspace;
use tfleet_types::{Event, JobStatus, Origin};

use crate::sender::Sender;

pub struct Notifications {
    db: Db,
    config: Config,
    sender: Sender,
}

impl Notifications {
    pub fn new(ports: &Ports, config: &Config) -> Self {
        Self { db: Db::new(ports), config: config.clone(), sender: Sender::new(ports) }
    }

    async fn note_end(&self, event: &Event) -> Result<()> {
        let Some(job) = self.db.job(&event.job).await? else { return Ok(()) };
        let has_changes = job.progress.plan.as_ref().is_some_and(|plan| plan.has_changes);
        let applies_by_itself = job.origin == Origin::Trigger
            && self
                .db
                .workspace(&job.workspace_key())
                .await?
                .is_some_and(|it| it.settings.on_trigger == OnTrigger::Apply);
        let message = match job.status() {
            _ if job.spec.kind.dry_run().is_some() => return Ok(()),
            // The apply that this plan was made for tells of a failure.
            status
                if job.review.planned_for.is_some()
                    && (status != JobStatus::Succeeded || !job.review.lacks_approval) =>
            {
                return Ok(());
            }
            JobStatus::Failed | JobStatus::Lost => Message::failure(&job, event.at),
            // A drift check's plan may be applied automatically, so the drift feature notifies.
            _ if has_changes
                && job.holds_unspent_plan()
                && !job.is_refused_by_policy()
                && (job.review.lacks_approval
                    || job.origin != Origin::Drift && !applies_by_itself) =>
            {
                Message::approval(&job, event.at)
            }
            _ => return Ok(()),
        };
        let mut tx = Tx::default();
        post(&self.config, &job, &message, &mut tx)?;
        match self.db.commit(tx).await {
            // A duplicate event: the message is already in the outbox.
            Err(Error::Raced) if outbox::holds(&self.db, &message).await? => Ok(()),
            other => other,
        }
    }
}

#[async_trait]
impl Subscriber for Notifications {
    fn name(&self) -> &'static str {
        "notices"
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        if !event.status.is_final() {
            return Ok(());
        }
        let noted = self.note_end(event).await;
        noted.map_err(|error| {
            Unavailable::because(format!("queue a notification about {}", event.job.id), error)
        })
    }
}

#[async_trait]
impl Feature for Notifications {
    fn glass_broken(
        &self,
        control: &Control,
        workspace: &Workspace,
        glass: &BreakGlass,
        tx: &mut Tx,
    ) -> Result<()> {
        let target = Target::of_workspace(workspace, &self.config);
        outbox::post_about(
            &self.config,
            &target,
            &Message::break_glass(workspace, glass, control.now()),
            tx,
        )
    }

    async fn work(&self, control: &Control) -> Result<()> {
        outbox::send_due(control, &self.sender).await
    }
}
