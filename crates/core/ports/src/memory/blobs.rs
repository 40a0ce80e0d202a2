//! In-memory blob storage.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tfleet_api_types::{BlobUrl, Content};

use crate::contract::Transfer;
use crate::{BlobError, BlobKey, Blobs};

/// What a URL allows.
#[derive(Clone, PartialEq)]
enum Grant {
    Download,
    Upload(Content),
    OpenUpload,
}

#[derive(Default)]
pub struct MemoryBlobs {
    blobs: Mutex<BTreeMap<BlobKey, Bytes>>,
    grants: Mutex<BTreeMap<String, (BlobKey, Grant)>>,
    hangs_below: Mutex<Option<&'static str>>,
}

impl MemoryBlobs {
    pub fn keys(&self) -> Vec<BlobKey> {
        self.blobs.lock().keys().cloned().collect()
    }

    /// Makes deletes under `prefix` hang forever, to simulate a function that runs out of time.
    pub fn hang_on_deleting(&self, prefix: &'static str) {
        *self.hangs_below.lock() = Some(prefix);
    }

    fn grant(&self, key: &BlobKey, grant: Grant) -> BlobUrl {
        let mut grants = self.grants.lock();
        let url = format!("memory:{}", grants.len());
        grants.insert(url.clone(), (key.clone(), grant));
        BlobUrl { url, headers: BTreeMap::new() }
    }
}

#[async_trait]
impl Blobs for MemoryBlobs {
    async fn put(&self, key: &BlobKey, bytes: Bytes) -> Result<(), BlobError> {
        let mut blobs = self.blobs.lock();
        let stored = blobs.entry(key.clone()).or_insert_with(|| bytes.clone());
        if *stored == bytes { Ok(()) } else { Err(BlobError::Taken(key.clone())) }
    }

    async fn get(&self, key: &BlobKey) -> Result<Option<Bytes>, BlobError> {
        Ok(self.blobs.lock().get(key).cloned())
    }

    async fn size(&self, key: &BlobKey) -> Result<Option<u64>, BlobError> {
        Ok(self.blobs.lock().get(key).map(|bytes| bytes.len() as u64))
    }

    async fn list(&self, prefix: &BlobKey) -> Result<Vec<BlobKey>, BlobError> {
        let prefix = format!("{prefix}/");
        Ok(self.keys().into_iter().filter(|key| key.as_str().starts_with(&prefix)).collect())
    }

    async fn delete(&self, key: &BlobKey) -> Result<(), BlobError> {
        if self.hangs_below.lock().is_some_and(|prefix| key.as_str().starts_with(prefix)) {
            std::future::pending::<()>().await;
        }
        self.blobs.lock().remove(key);
        Ok(())
    }

    async fn upload_url(&self, key: &BlobKey, content: &Content) -> Result<BlobUrl, BlobError> {
        Ok(self.grant(key, Grant::Upload(content.clone())))
    }

    async fn open_upload_url(&self, key: &BlobKey, _: u64) -> Result<BlobUrl, BlobError> {
        Ok(self.grant(key, Grant::OpenUpload))
    }

    async fn download_url(&self, key: &BlobKey) -> Result<BlobUrl, BlobError> {
        Ok(self.grant(key, Grant::Download))
    }
}

#[async_trait]
impl Transfer for MemoryBlobs {
    async fn upload(&self, to: &BlobUrl, bytes: Bytes) -> bool {
        let grant = self.grants.lock().get(&to.url).cloned();
        match grant {
            Some((key, grant))
                if [Grant::OpenUpload, Grant::Upload(Content::of(&bytes))].contains(&grant) =>
            {
                self.put(&key, bytes).await.is_ok()
            }
            _ => false,
        }
    }

    async fn download(&self, from: &BlobUrl) -> Option<Bytes> {
        match self.grants.lock().get(&from.url)? {
            (key, Grant::Download) => self.blobs.lock().get(key).cloned(),
            _ => None,
        }
    }
}
