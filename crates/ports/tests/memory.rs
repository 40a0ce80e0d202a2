use std::sync::Arc;

use tfleet_ports::memory::{
    ManualClock, MemoryBlobs, MemoryCompute, MemoryQueue, MemorySecrets, MemoryStore,
};
use tfleet_ports::{Shape, contract};

#[tokio::test]
async fn store_keeps_the_contract() {
    contract::store(&MemoryStore::default()).await;
}

#[tokio::test]
async fn blobs_keep_the_contract() {
    let blobs = MemoryBlobs::default();
    contract::blobs(&blobs, &blobs).await;
}

#[tokio::test]
async fn queue_keeps_the_contract() {
    let queue = MemoryQueue::default();
    contract::queue(&queue, async || queue.take().into_iter().collect()).await;
}

#[tokio::test]
async fn secrets_keep_the_contract() {
    contract::secrets(&MemorySecrets::default()).await;
}

#[tokio::test]
async fn compute_keeps_the_contract() {
    let clock = Arc::new(ManualClock::default());
    let shape = Shape { pool: Default::default(), interruptible: false };
    contract::compute(&MemoryCompute::new(clock.clone()), &shape, &*clock).await;
}
