//! Runs the contract suites against the in-memory adapters.

use std::sync::Arc;

use tfleet_ports::memory::{
    ManualClock, MemoryBlobs, MemoryCompute, MemoryQueue, MemoryRoles, MemorySecrets, MemoryStore,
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
    let shape = Shape::default();
    contract::compute(&MemoryCompute::new(clock.clone()), &shape, &*clock).await;
}

#[tokio::test]
async fn roles_keep_the_contract() {
    let clock = Arc::new(ManualClock::default());
    let [trusting, distrusting]: [tfleet_types::RoleArn; 2] =
        ["a", "b"].map(|name| format!("arn:aws:iam::111122223333:role/{name}").parse().unwrap());
    let roles = MemoryRoles::new(clock.clone());
    roles.refuse(distrusting.clone());
    contract::roles(&roles, trusting, distrusting, &*clock).await;
}
