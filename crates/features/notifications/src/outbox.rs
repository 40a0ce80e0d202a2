//! Messages that have not yet been delivered to all their channels.

use std::collections::BTreeSet;
use std::time::Duration;
use tfleet_config::Target;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tfleet_config::Config;
use tfleet_control::feature::{Db, Features, Record, Tx};
use tfleet_control::{Control, Error, Result, timed};
use tfleet_ports::{Function, Key};
use tfleet_types::{ChannelName, Job, TeamName, Timestamp};

use crate::Message;
use crate::sender::Sender;

const DUE: &str = "due-notices";
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);
/// How long one sender owns a message. It is longer than sending to every channel can take.
const CLAIM: Duration = Duration::from_secs(240);
/// How long a sent message is kept, since another server may still be handling the same event.
const REMEMBERED: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Notification {
    message: Message,
    channels: Vec<ChannelName>,
    due_at: Timestamp,
    failures: u32,
}

impl Record for Notification {
    type Owner = Features;
    type Id = (TeamName, String);

    fn id(&self) -> Self::Id {
        (self.message.about.team.clone(), self.message.id())
    }

    fn key((team, id): &Self::Id) -> Key {
        Key::new(format!("notice#{team}#{id}"), "notice")
    }

    fn indexes(&self) -> Vec<Key> {
        vec![timed(DUE, self.due_at, &self.message.about.team, &self.message.id())]
    }

    fn wakes(before: Option<&Self>, _after: Option<&Self>) -> Vec<Function> {
        before.is_none().then_some(Function::Reporter).into_iter().collect()
    }
}

/// Queues `message` in `tx` for the channels that want this kind of message about `job`.
pub fn post(config: &Config, job: &Job, message: &Message, tx: &mut Tx) -> Result<()> {
    post_about(config, &Target::of_job(job, config), message, tx)
}

pub(crate) fn post_about(
    config: &Config,
    target: &Target<'_>,
    message: &Message,
    tx: &mut Tx,
) -> Result<()> {
    let wanting = config.notifications.iter().filter(|it| it.wants(message.kind, target));
    let channels: Vec<_> = wanting.map(|channel| channel.name.clone()).collect();
    if channels.is_empty() {
        return Ok(());
    }
    tx.create(&Notification { message: message.clone(), channels, due_at: message.at, failures: 0 })
}

pub(crate) async fn holds(db: &Db, message: &Message) -> Result<bool> {
    Ok(db.get::<Notification>(&(message.about.team.clone(), message.id())).await?.is_some())
}

pub(crate) async fn send_due(control: &Control, sender: &Sender) -> Result<()> {
    // A channel that fails gets no second try in a pass, or its timeouts would hold up the rest.
    let failing = &Mutex::default();
    let visit = |id| async move {
        match send(control, sender, &id, failing).await {
            Err(Error::Raced) => Ok(()),
            other => other,
        }
    };
    control.db().visit_due::<Notification, _>(DUE, visit).await
}

async fn send(
    control: &Control,
    sender: &Sender,
    id: &(TeamName, String),
    failing: &Mutex<BTreeSet<ChannelName>>,
) -> Result<()> {
    let (db, now) = (control.db(), control.now());
    let Some(due) = db.get::<Notification>(id).await?.filter(|it| it.due_at <= now) else {
        return Ok(());
    };
    if due.channels.is_empty() {
        return db.change(Some(&due), None).await;
    }
    db.change(Some(&due), Some(&Notification { due_at: now + CLAIM, ..due.record.clone() }))
        .await?;

    let mut left = Vec::new();
    for channel in
        control.config().notifications.iter().filter(|it| due.channels.contains(&it.name))
    {
        if !failing.lock().contains(&channel.name) {
            let Err(cause) = sender.send(channel, &due.message).await else { continue };
            tracing::warn!(notification = %channel.name, id = due.message.id(), %cause, "not sent");
            failing.lock().insert(channel.name.clone());
        }
        left.push(channel.name.clone());
    }
    if !left.is_empty() && now.since(due.message.at) >= GIVE_UP_AFTER {
        tracing::error!(id = due.message.id(), "gave up on a notification");
        left.clear();
    }
    let pause =
        if left.is_empty() { REMEMBERED } else { Duration::from_secs(5 << due.failures.min(9)) };
    let again = Notification {
        channels: left,
        due_at: control.now() + pause,
        failures: due.failures + 1,
        ..due.record
    };
    let settle = |notification: &mut Option<Notification>| {
        *notification = Some(again.clone());
        Ok(())
    };
    db.edit(id, settle).await
}
