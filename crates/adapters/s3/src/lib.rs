//! Blobs in any S3-compatible service.
//!
//! Their URLs lead to the server, which checks each upload's hash. So runners need no way to the bucket,
//! and the service needs no more than conditional writes.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, WriteMultipart,
};
use tfleet_api_types::{BlobUrl, Content};
use tfleet_config::Bucket;
use tfleet_local::{Allowed, Pieces, Refusal, ServedBlobs, Urls, gather};
use tfleet_ports::{BlobError, BlobKey, Blobs, Unavailable};
use tfleet_types::Secret;

/// A larger upload is passed on in parts, and not held in memory.
const WHOLE_BYTES: u64 = 32 << 20;
const STALLED_AFTER: Duration = Duration::from_secs(30);

pub struct BucketBlobs {
    store: PrefixStore<AmazonS3>,
    urls: Urls,
}

fn failed(error: object_store::Error) -> BlobError {
    Unavailable::because("use the bucket", error).into()
}

fn if_found<T>(result: object_store::Result<T>) -> Result<Option<T>, BlobError> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some).map_err(failed),
    }
}

fn path(key: &BlobKey) -> Path {
    key.as_str().into()
}

impl BucketBlobs {
    /// Without `keys`, an access key's id and its secret, the `AWS_` variables say how to sign in.
    pub fn new(
        Bucket { bucket, endpoint, region, prefix }: &Bucket,
        keys: Option<(Secret, Secret)>,
        urls: Urls,
    ) -> Result<Self, BlobError> {
        let options = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(STALLED_AFTER);
        let retry =
            RetryConfig { max_retries: 3, retry_timeout: STALLED_AFTER, ..RetryConfig::default() };
        let mut builder = keys.map_or_else(AmazonS3Builder::from_env, |(id, secret)| {
            AmazonS3Builder::new()
                .with_access_key_id(id.expose())
                .with_secret_access_key(secret.expose())
        });
        builder = endpoint
            .iter()
            .fold(builder, |builder, url| builder.with_endpoint(url.trim_end_matches('/')));
        builder = region.iter().fold(builder, AmazonS3Builder::with_region);
        let store = builder
            .with_bucket_name(bucket)
            .with_client_options(options)
            .with_retry(retry)
            .build()
            .map_err(failed)?;
        Ok(Self { store: PrefixStore::new(store, prefix.as_str()), urls })
    }

    async fn write_in_parts(
        &self,
        key: &BlobKey,
        mut pieces: Pieces<Refusal>,
    ) -> Result<(), Refusal> {
        let mut upload =
            WriteMultipart::new(self.store.put_multipart(&path(key)).await.map_err(failed)?);
        let send = async {
            while let Some(piece) = pieces.try_next().await? {
                upload.wait_for_capacity(2).await.map_err(failed)?;
                upload.put(piece);
            }
            Ok(())
        };
        if let Err(refusal) = send.await {
            let _ = upload.abort().await;
            return Err(refusal);
        }
        Ok(upload.finish().await.map(drop).map_err(failed)?)
    }
}

#[async_trait]
impl Blobs for BucketBlobs {
    async fn put(&self, key: &BlobKey, bytes: Bytes) -> Result<(), BlobError> {
        match self.store.put_opts(&path(key), bytes.clone().into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => match self.get(key).await? {
                Some(stored) if stored == bytes => Ok(()),
                Some(_) => Err(BlobError::Taken(key.clone())),
                None => Err(Unavailable(format!("another write to {key} is under way")).into()),
            },
            put => put.map(drop).map_err(failed),
        }
    }

    async fn get(&self, key: &BlobKey) -> Result<Option<Bytes>, BlobError> {
        if_found(async { self.store.get(&path(key)).await?.bytes().await }.await)
    }

    async fn size(&self, key: &BlobKey) -> Result<Option<u64>, BlobError> {
        Ok(if_found(self.store.head(&path(key)).await)?.map(|it| it.size))
    }

    async fn list(&self, prefix: &BlobKey) -> Result<Vec<BlobKey>, BlobError> {
        let found: Vec<_> =
            self.store.list(Some(&path(prefix))).try_collect().await.map_err(failed)?;
        let mut keys = Vec::from_iter(found.into_iter().flat_map(|it| BlobKey::new(it.location)));
        keys.sort();
        Ok(keys)
    }

    async fn delete(&self, key: &BlobKey) -> Result<(), BlobError> {
        self.delete_all(std::slice::from_ref(key)).await
    }

    async fn delete_all(&self, keys: &[BlobKey]) -> Result<(), BlobError> {
        let paths =
            futures_util::stream::iter(Vec::from_iter(keys.iter().map(path))).map(Ok).boxed();
        self.store.delete_stream(paths).map(if_found).try_for_each(async |_| Ok(())).await
    }

    async fn upload_url(&self, key: &BlobKey, content: &Content) -> Result<BlobUrl, BlobError> {
        Ok(self.urls.url(key, &Allowed::Upload(content.clone())))
    }

    async fn open_upload_url(&self, key: &BlobKey, limit: u64) -> Result<BlobUrl, BlobError> {
        Ok(self.urls.url(key, &Allowed::OpenUpload { limit }))
    }

    async fn download_url(&self, key: &BlobKey) -> Result<BlobUrl, BlobError> {
        Ok(self.urls.url(key, &Allowed::Download))
    }
}

#[async_trait]
impl ServedBlobs for BucketBlobs {
    fn urls(&self) -> &Urls {
        &self.urls
    }

    async fn read(&self, key: &BlobKey) -> Result<Option<(u64, Pieces<io::Error>)>, BlobError> {
        let found = if_found(self.store.get(&path(key)).await)?;
        Ok(found.map(|it| (it.meta.size, it.into_stream().map_err(io::Error::other).boxed())))
    }

    async fn write(
        &self,
        key: &BlobKey,
        content: &Content,
        pieces: Pieces<Refusal>,
    ) -> Result<(), Refusal> {
        // A write in parts has no condition. It is safe where the key holds the hash, and so can hold nothing else.
        if content.size > WHOLE_BYTES && key.digest().as_ref() == Some(&content.digest) {
            return self.write_in_parts(key, pieces).await;
        }
        Ok(self.put(key, gather(pieces, content.size).await?).await?)
    }
}
