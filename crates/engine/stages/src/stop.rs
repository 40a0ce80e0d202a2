//! Letting an engine save its state before it is killed.
//!
//! OpenTofu on any backend, and Terraform on a remote one, keep finished resources in memory until
//! a later resource ends. Only an interrupt makes them save at once.

use std::convert::Infallible;
use std::time::Duration;

use tfleet_process::Stop;
use tokio::sync::watch;

const TIME_TO_SAVE: Duration = Duration::from_secs(3);

/// Forwards stop signals to the engine. Sends an interrupt first if a kill arrives without one.
pub(crate) async fn interrupt_first(
    mut orders: watch::Receiver<Option<Stop>>,
    to_engine: watch::Sender<Option<Stop>>,
) -> Infallible {
    loop {
        let order = *orders.borrow_and_update();
        if order == Some(Stop::Kill) && to_engine.borrow().is_none() {
            to_engine.send_replace(Some(Stop::Interrupt));
            tokio::time::sleep(TIME_TO_SAVE).await;
        }
        to_engine.send_replace(order);
        if orders.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}
