//! Webhooks, and the log of their delivery.

use std::sync::Arc;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::Sha256;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Hook {
    pub(super) url: String,
    pub(super) secret: String,
}

pub(super) struct Message {
    /// The index of the hook that this delivery is for.
    pub(super) hook: usize,
    pub(super) guid: String,
    pub(super) url: String,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: String,
}

impl Message {
    /// Returns the response's status, or zero if there was no response.
    pub(super) async fn send(&self, http: &reqwest::Client) -> u16 {
        let start = http.post(&self.url).header("content-type", "application/json");
        let request = self.headers.iter().fold(start, |all, (name, text)| all.header(*name, text));
        let answer = request.body(self.body.clone()).timeout(TIMEOUT).send().await;
        answer.map_or(0, |answer| answer.status().as_u16())
    }
}

#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) message: Arc<Message>,
    pub(super) is_redelivery: bool,
    pub(super) at: Timestamp,
    pub(super) status: u16,
}

pub(super) type Log = Arc<Mutex<Vec<Attempt>>>;

pub(crate) struct Hooks {
    pub(crate) are_failing: bool,
    pub(super) all: Vec<Hook>,
    pub(super) messages: Vec<Arc<Message>>,
    /// The finished delivery attempts, oldest first.
    pub(super) log: Log,
    queue: UnboundedSender<Attempt>,
}

impl Hooks {
    pub(super) fn new(log: Log, queue: UnboundedSender<Attempt>) -> Self {
        Self { are_failing: false, all: Vec::new(), messages: Vec::new(), log, queue }
    }

    /// The number of deliveries that were answered with an error.
    pub(crate) fn refused(&self) -> usize {
        self.log.lock().iter().filter(|attempt| attempt.status >= 400).count()
    }

    /// `sign` makes the headers of a delivery from its hook's secret and its guid.
    pub(super) fn announce(
        &mut self,
        body: &str,
        sign: impl Fn(&str, &str) -> Vec<(&'static str, String)>,
    ) {
        for hook in 0..self.all.len() {
            let guid = format!("00000000-0000-4000-8000-{:012}", self.messages.len());
            let Hook { url, secret } = &self.all[hook];
            let headers = sign(secret, &guid);
            let message =
                Arc::new(Message { hook, guid, url: url.clone(), headers, body: body.into() });
            self.messages.push(message.clone());
            self.attempt(message, false);
        }
    }

    pub(super) fn attempt(&self, message: Arc<Message>, is_redelivery: bool) {
        let attempt = Attempt { message, is_redelivery, at: Timestamp::now(), status: 0 };
        if self.are_failing {
            self.log.lock().push(attempt);
        } else {
            // Sending fails only when the site is being dropped.
            _ = self.queue.send(attempt);
        }
    }
}

/// Delivers in the background, as real forges do, so that a receiver can call the API meanwhile.
pub(super) async fn deliver(mut queue: UnboundedReceiver<Attempt>, log: Log) {
    let http = crate::http_client();
    while let Some(attempt) = queue.recv().await {
        let status = attempt.message.send(&http).await;
        log.lock().push(Attempt { status, at: Timestamp::now(), ..attempt });
    }
}

pub(super) fn hmac(key: &[u8], text: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
}
