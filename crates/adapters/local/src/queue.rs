//! Wakes functions within one process.

use async_trait::async_trait;
use tfleet_ports::{Function, Queue, Unavailable};
use tokio::sync::Notify;

/// An in-process queue. Wake-ups that arrive while a function runs are merged into one.
#[derive(Default)]
pub struct ChannelQueue([Notify; Function::ALL.len()]);

impl ChannelQueue {
    pub async fn woken(&self, function: Function) {
        self.0[function as usize].notified().await;
    }
}

#[async_trait]
impl Queue for ChannelQueue {
    async fn wake(&self, function: Function) -> Result<(), Unavailable> {
        self.0[function as usize].notify_one();
        Ok(())
    }
}
