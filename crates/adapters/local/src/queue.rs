use async_trait::async_trait;
use tfleet_ports::{Function, Queue, Unavailable};
use tokio::sync::Notify;

/// Wake-ups within one process. Those that come while a function runs merge into one.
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
