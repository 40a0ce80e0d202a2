//! Scale-up, as the consumer of the job queue.

use std::time::{Duration, SystemTime};

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use serde_json::Value;
use tfleet_app::App;
use tfleet_aws::{DeadLetters, woken_by};
use tfleet_ports::{Function, Unavailable};

use crate::{Deployment, Prepared, Result, handlers, variable};

/// No further pass starts with less than this left of the invocation, so its launches can finish.
const PASS_TIME: Duration = Duration::from_secs(60);
/// A waiting invocation occupies one of the queue's two consumers, so it checks for jobs this
/// often.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub async fn consume() -> Result<()> {
    let prepared = Prepared::new(async || {
        let deployment = Deployment::load().await?.with_launchers()?;
        let dead_letters = DeadLetters::new(&deployment.sdk, variable("TFLEET_DEAD_LETTER_URL")?);
        Ok((deployment.app(), dead_letters))
    })
    .await;
    handlers::events(async |event: Value, context| {
        let (app, dead_letters) = prepared.get().await?;
        let pass = scale_up(app, context.deadline());
        // An event without `Records` is the timer, the fallback for when the queue delivers
        // nothing.
        if event.get("Records").is_none() {
            return pass.await.map(|()| SqsBatchResponse::default());
        }
        let batch: SqsEvent = serde_json::from_value(event)?;
        Ok(settle(&batch.records, pass, async |body| dead_letters.send(body).await).await)
    })
    .await
}

/// Runs a pass, and repeats while a failed launch is due for a retry soon. Messaging our own queue
/// would trip Lambda's loop detection, and waiting for job-retry could take a minute.
async fn scale_up(app: &App, deadline: SystemTime) -> Result<()> {
    loop {
        app.control().fleet().run(Function::ScaleUp).await?;
        match app.control().fleet().next_relaunch().await? {
            Some(wait) if SystemTime::now() + wait + PASS_TIME < deadline => {
                tokio::time::sleep(wait.min(LONGEST_PAUSE)).await;
            }
            _ => return Ok(()),
        }
    }
}

/// Runs one pass for all the wake-ups in a batch. Returns the messages that SQS must redeliver.
async fn settle(
    batch: &[SqsMessage],
    pass: impl Future<Output = Result<()>>,
    set_aside: impl AsyncFn(&str) -> std::result::Result<(), Unavailable>,
) -> SqsBatchResponse {
    let (mut again, mut wake_up) = (Vec::new(), None);
    for message in batch {
        let body = message.body.as_deref().unwrap_or_default();
        if woken_by(body) == Some(Function::ScaleUp) {
            wake_up = wake_up.or(Some(message));
            continue;
        }
        // Dead-letter it now, since a redelivery would be just as unreadable.
        tracing::error!(id = message.message_id, "a message cannot be read");
        if let Err(error) = set_aside(body).await {
            tracing::error!(%error, "the message is left to the queue's redrive");
            again.push(message);
        }
    }
    if wake_up.is_some()
        && let Err(error) = pass.await
    {
        tracing::error!(%error, "a pass failed");
        again.extend(wake_up);
    }
    let mut answer = SqsBatchResponse::default();
    again
        .iter()
        .filter_map(|message| message.message_id.as_ref())
        .for_each(|id| answer.add_failure(id));
    answer
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    const WAKE: &str = r#"{"wake":"scale-up"}"#;

    /// Returns the number of passes, the dead-lettered bodies, and the indexes to be redelivered.
    async fn outcome(bodies: &[&str], working: bool) -> (u32, Vec<String>, Vec<String>) {
        let message = |(place, body): (usize, &&str)| {
            let mut message = SqsMessage::default();
            (message.message_id, message.body) = (Some(place.to_string()), Some((*body).into()));
            message
        };
        let (passes, set_aside) = (Cell::new(0), RefCell::new(Vec::new()));
        let result = || if working { Ok(()) } else { Err(Unavailable("down".into())) };
        let pass = async {
            passes.set(passes.get() + 1);
            Ok(result()?)
        };
        let batch: Vec<_> = bodies.iter().enumerate().map(message).collect();
        let answer = settle(&batch, pass, async |body| {
            result().map(|()| set_aside.borrow_mut().push(body.into()))
        })
        .await;
        let again = answer.batch_item_failures.into_iter().map(|failure| failure.item_identifier);
        (passes.get(), set_aside.take(), again.collect())
    }

    #[tokio::test]
    async fn unreadable_message_is_set_aside_alone() {
        let (passes, set_aside, again) =
            outcome(&[WAKE, "junk", WAKE, r#"{"wake":"pool"}"#], true).await;
        assert_eq!((passes, again.len()), (1, 0));
        assert_eq!(set_aside, ["junk", r#"{"wake":"pool"}"#]);
        assert_eq!(outcome(&["junk"], true).await.0, 0);
    }

    #[tokio::test]
    async fn failure_keeps_one_wake_up_and_loses_no_dead_letter() {
        assert_eq!(outcome(&[WAKE, WAKE, "junk"], false).await.2, ["2", "0"]);
    }
}
