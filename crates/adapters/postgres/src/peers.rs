//! Tells the other servers what has changed, with `LISTEN` and `NOTIFY`.
//!
//! A notification is not part of a commit, because PostgreSQL flushes such commits one at a time. So it
//! can be lost, which costs only time.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tfleet_ports::{Changes, Function, Queue, Unavailable};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::AsyncMessage;

use crate::Database;
use crate::connections::{TIMEOUT, failed};

/// The number that stands for a wake-up of scale-down. Lower ones are channels of [`Changes`].
const SCALE_DOWN: usize = Changes::CHANNELS;
/// Lets a burst of commits share one notification.
const GATHER: Duration = Duration::from_millis(5);
/// A connection that is cut off looks like a quiet one, until something is sent on it.
const PING: Duration = Duration::from_secs(30);

struct Link {
    changes: Arc<Changes>,
    own: Arc<dyn Queue>,
    unsent: Mutex<BTreeSet<usize>>,
    has_unsent: Notify,
}

pub(crate) struct Peers {
    link: Arc<Link>,
    _listening: JoinSet<()>,
}

/// Any server can do a function's work, except that only a runner's own host can end it.
pub struct SharedQueue(Arc<Link>);

#[async_trait]
impl Queue for SharedQueue {
    async fn wake(&self, function: Function) -> Result<(), Unavailable> {
        self.0.tell((function == Function::ScaleDown).then_some(SCALE_DOWN));
        self.0.own.wake(function).await
    }
}

impl Peers {
    pub(crate) fn join(database: Database, own: Arc<dyn Queue>) -> (Self, SharedQueue) {
        let link = Arc::new(Link {
            changes: Changes::new(true).into(),
            own,
            unsent: Mutex::default(),
            has_unsent: Notify::new(),
        });
        let (mut listening, ours) = (JoinSet::new(), Arc::clone(&link));
        listening.spawn(async move {
            loop {
                let Err(error) = ours.exchange(&database).await;
                tracing::warn!(%error, "cannot hear the other servers, and will try again");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        (Self { link: Arc::clone(&link), _listening: listening }, SharedQueue(link))
    }

    pub(crate) fn tell(&self, channels: impl IntoIterator<Item = usize>) {
        self.link.tell(channels);
    }

    pub(crate) fn changes(&self) -> Arc<Changes> {
        Arc::clone(&self.link.changes)
    }
}

impl Link {
    fn tell(&self, numbers: impl IntoIterator<Item = usize>) {
        for number in numbers {
            self.unsent.lock().insert(number);
            self.has_unsent.notify_one();
        }
    }

    async fn exchange(&self, database: &Database) -> Result<std::convert::Infallible, Unavailable> {
        let (client, mut connection) =
            timeout(TIMEOUT, database.config.connect(database.tls.clone()))
                .await
                .map_err(failed)?
                .map_err(failed)?;
        let run = async |sql: &str| {
            timeout(TIMEOUT, client.batch_execute(sql)).await.map_err(failed)?.map_err(failed)
        };
        let sender = format!("{} ", tfleet_ports::Entropy::draw(&tfleet_ports::SystemEntropy));
        let listen = async {
            while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
                let AsyncMessage::Notification(heard) = message.map_err(failed)? else { continue };
                let numbers = heard
                    .payload()
                    .split(' ')
                    .skip(1)
                    .filter(|_| !heard.payload().starts_with(&sender));
                for number in Vec::from_iter(numbers.flat_map(str::parse)) {
                    match number {
                        SCALE_DOWN => self.own.wake(Function::ScaleDown).await?,
                        channel => self.changes.announce(channel),
                    }
                }
            }
            Err(Unavailable("the database closed the connection".into()))
        };
        let speak = async {
            run("SET synchronous_commit = off; LISTEN tfleet").await?;
            self.changes.announce_all();
            loop {
                let _ = timeout(PING, self.has_unsent.notified()).await;
                let numbers = Vec::from_iter(
                    std::mem::take(&mut *self.unsent.lock()).iter().map(ToString::to_string),
                );
                run(&format!("NOTIFY tfleet, '{sender}{}'", numbers.join(" "))).await?;
                tokio::time::sleep(GATHER).await;
            }
        };
        tokio::select! { ended = listen => ended, ended = speak => ended }
    }
}
