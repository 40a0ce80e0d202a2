//! The in-memory ports, behind a network that takes time and fails.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tfleet_api_types::{BlobUrl, Content};
use tfleet_ports::{
    BlobError, BlobKey, Blobs, Clock, Commit, Function, Item, Key, Query, Queue, Store, StoreError,
    Unavailable,
};
use tfleet_types::Timestamp;

use crate::executor::Executor;
use crate::faults::Fault;
use crate::world::World;

/// A function is killed at this age. It is less than any boot timeout, as on AWS.
const FUNCTION_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct SkewedClock(pub(crate) Arc<Executor>, pub(crate) Duration);

#[async_trait]
impl Clock for SkewedClock {
    fn now(&self) -> Timestamp {
        self.0.now() + self.1
    }

    async fn sleep(&self, duration: Duration) {
        self.0.sleep(duration).await;
    }
}

pub(crate) struct Faulty(pub(crate) Arc<World>);

impl Faulty {
    /// The way to a port, or back. Other tasks run meanwhile, and the caller may die on it.
    pub(crate) async fn travel(&self) {
        let world = &self.0;
        world.pause(if world.strikes(Fault::Stall) { 1000..=15_000 } else { 1..=20 }).await;
        if world.time.has_crashed()
            || world.time.age_of_task() > FUNCTION_TIMEOUT
            || world.strikes(Fault::Crash)
        {
            world.time.crash().await;
        }
    }

    pub(crate) async fn read<T, E: From<Unavailable>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.0.count("calls to ports");
        self.travel().await;
        let answer = match self.0.strikes(Fault::Throttle) {
            true => Err(Unavailable("throttled".into()).into()),
            false => call.await,
        };
        self.travel().await;
        answer
    }

    pub(crate) async fn write<T, E: From<Unavailable>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let answer = self.read(call).await;
        if self.0.strikes(Fault::LostAnswer) {
            Err(Unavailable("no answer".into()).into())
        } else {
            answer
        }
    }
}

#[async_trait]
impl Store for Faulty {
    async fn snapshot(&self) -> Result<Vec<Item>, StoreError> {
        self.0.store.snapshot().await
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        self.read(self.0.store.get(key)).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Item>, StoreError> {
        self.read(async {
            let (world, now) = (&self.0, self.0.time.now());
            world.unlisted.lock().retain(|_, (_, until)| now < *until);
            let unlisted = world.unlisted.lock().clone();
            let wider =
                Query { limit: query.limit.saturating_add(unlisted.len()), ..query.clone() };
            let mut items = world.store.list(&wider).await?;
            items.retain(|item| !unlisted.contains_key(&item.key));
            let older = unlisted.into_values().filter_map(|(before, _)| before);
            items.extend(older.filter(|item| query.matches(&item.key)));
            items.sort_by(
                |a, b| if query.descending { b.key.cmp(&a.key) } else { a.key.cmp(&b.key) },
            );
            items.truncate(query.limit);
            Ok(items)
        })
        .await
    }

    async fn commit(&self, commit: &Commit) -> Result<(), StoreError> {
        self.write(async {
            let world = &self.0;
            let is_partial = world.strikes(Fault::PartialCommit);
            let delay = Duration::from_millis(if is_partial { world.pick(100..=3000) } else { 0 });
            let mut unlisted = Vec::new();
            for write in commit.writes.iter().filter(|_| is_partial && world.pick(0..=1) == 0) {
                let before = world.store.get(&write.key).await?;
                unlisted.push((write.key.clone(), (before, world.time.now() + delay)));
            }
            world.store.commit(commit).await?;
            world.unlisted.lock().retain(|key, _| commit.writes.iter().all(|it| it.key != *key));
            world.unlisted.lock().extend(unlisted);
            let news = self.0.oracle.lock().observe(commit);
            news.into_iter().for_each(|line| self.0.trace(|| line));
            if is_partial {
                world.time.sleep(delay).await;
            }
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl Queue for Faulty {
    async fn wake(&self, function: Function) -> Result<(), Unavailable> {
        let world = &self.0;
        self.write(async {
            let copies = if world.strikes(Fault::LostMessage) {
                0
            } else {
                1 + u8::from(world.strikes(Fault::RepeatedMessage))
            };
            for _ in 0..copies {
                let delay = world.pick(if world.strikes(Fault::LateMessage) {
                    0..=120_000
                } else {
                    0..=50
                });
                world.invoke(function, Duration::from_millis(delay));
            }
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl Blobs for Faulty {
    async fn put(&self, key: &BlobKey, bytes: Bytes) -> Result<(), BlobError> {
        self.write(self.0.blobs.put(key, bytes)).await
    }

    async fn get(&self, key: &BlobKey) -> Result<Option<Bytes>, BlobError> {
        self.read(self.0.blobs.get(key)).await
    }

    async fn size(&self, key: &BlobKey) -> Result<Option<u64>, BlobError> {
        self.read(self.0.blobs.size(key)).await
    }

    async fn list(&self, prefix: &BlobKey) -> Result<Vec<BlobKey>, BlobError> {
        self.read(self.0.blobs.list(prefix)).await
    }

    async fn delete(&self, key: &BlobKey) -> Result<(), BlobError> {
        self.write(self.0.blobs.delete(key)).await
    }

    async fn upload_url(&self, key: &BlobKey, content: &Content) -> Result<BlobUrl, BlobError> {
        self.0.blobs.upload_url(key, content).await
    }

    async fn open_upload_url(&self, key: &BlobKey, limit: u64) -> Result<BlobUrl, BlobError> {
        self.0.blobs.open_upload_url(key, limit).await
    }

    async fn download_url(&self, key: &BlobKey) -> Result<BlobUrl, BlobError> {
        self.0.blobs.download_url(key).await
    }
}
