//! Blob storage in S3.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::SdkError;
use aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder;
use aws_sdk_s3::presigning::{PresignedRequest, PresigningConfig};
use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use backon::Retryable;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use tfleet_api_types::{BlobUrl, Content};
use tfleet_ports::{BlobError, BlobKey, Blobs, URL_LIFETIME, Unavailable};

use crate::contention_pauses;
use crate::errors::{format_error, unavailable};

const NOT_FOUND: u16 = 404;
/// Another conditional write to the key is under way.
const RACING: u16 = 409;
const ALREADY_THERE: u16 = 412;
const DELETES_PER_CALL: usize = 1000;

/// Blobs in an S3 bucket. The role needs `s3:ListBucket`, or S3 reports a missing key as access
/// denied.
pub struct S3Blobs {
    client: Client,
    bucket: String,
}

fn has_status<E>(error: &SdkError<E>, status: u16) -> bool {
    error.raw_response().is_some_and(|response| response.status().as_u16() == status)
}

fn presigning() -> Result<PresigningConfig, Unavailable> {
    PresigningConfig::expires_in(URL_LIFETIME)
        .map_err(|error| Unavailable::because("sign a URL", error))
}

fn blob_url(signed: &PresignedRequest) -> BlobUrl {
    let headers = signed.headers().map(|(name, value)| (name.to_owned(), value.to_owned()));
    BlobUrl { url: signed.uri().to_owned(), headers: headers.collect() }
}

impl S3Blobs {
    pub fn new(sdk: &SdkConfig, bucket: impl Into<String>) -> Self {
        Self { client: Client::new(sdk), bucket: bucket.into() }
    }

    /// Reads one version of an object that tfleet did not write. Retries a 404, since S3 may not
    /// find the version at once.
    pub async fn get_version(&self, key: &str, version: &str) -> Result<Bytes, Unavailable> {
        let doing = format!("read {key}");
        let request = self.client.get_object().bucket(&self.bucket).key(key).version_id(version);
        let read = || request.clone().send();
        let object =
            read.retry(contention_pauses()).when(|error| has_status(error, NOT_FOUND)).await;
        let object = object.map_err(|error| unavailable(&doing, &error))?;
        let body = object.body.collect().await;
        Ok(body.map_err(|error| Unavailable::because(doing, error))?.into_bytes())
    }

    /// A write that S3 takes only once, and only with this size and hash.
    fn write_once(&self, key: &BlobKey, content: &Content) -> PutObjectFluentBuilder {
        let checksum = STANDARD.encode(hex::decode(content.digest.as_str()).unwrap_or_default());
        let request = self.client.put_object().bucket(&self.bucket).key(key.as_str());
        request
            .if_none_match("*")
            .content_length(content.size.cast_signed())
            .checksum_sha256(checksum)
    }
}

#[async_trait]
impl Blobs for S3Blobs {
    async fn put(&self, key: &BlobKey, bytes: Bytes) -> Result<(), BlobError> {
        let content = Content::of(&bytes);
        let write = || self.write_once(key, &content).body(bytes.clone().into()).send();
        match write.retry(contention_pauses()).when(|error| has_status(error, RACING)).await {
            Ok(_) => Ok(()),
            Err(error) if has_status(&error, ALREADY_THERE) => match self.get(key).await? {
                Some(stored) if stored == bytes => Ok(()),
                Some(_) => Err(BlobError::Taken(key.clone())),
                None => {
                    Err(Unavailable::because(format!("write {key}"), "it was just deleted").into())
                }
            },
            Err(error) => Err(unavailable(&format!("write {key}"), &error).into()),
        }
    }

    async fn get(&self, key: &BlobKey) -> Result<Option<Bytes>, BlobError> {
        let doing = format!("read {key}");
        match self.client.get_object().bucket(&self.bucket).key(key.as_str()).send().await {
            // The SDK times out a body that stalls.
            Ok(object) => match object.body.collect().await {
                Ok(body) => Ok(Some(body.into_bytes())),
                Err(error) => Err(Unavailable::because(doing, error).into()),
            },
            // A missing bucket is a 404 too, and must not be mistaken for a missing state.
            Err(error) if error.as_service_error().is_some_and(|e| e.is_no_such_key()) => Ok(None),
            Err(error) => Err(unavailable(&doing, &error).into()),
        }
    }

    async fn size(&self, key: &BlobKey) -> Result<Option<u64>, BlobError> {
        match self.client.head_object().bucket(&self.bucket).key(key.as_str()).send().await {
            Ok(head) => Ok(Some(head.content_length.unwrap_or(0).unsigned_abs())),
            Err(error) if has_status(&error, NOT_FOUND) => Ok(None),
            Err(error) => Err(unavailable(&format!("look for {key}"), &error).into()),
        }
    }

    async fn list(&self, prefix: &BlobKey) -> Result<Vec<BlobKey>, BlobError> {
        let request =
            self.client.list_objects_v2().bucket(&self.bucket).prefix(format!("{prefix}/"));
        let (mut pages, mut keys) = (request.into_paginator().send(), Vec::new());
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| unavailable(&format!("list {prefix}"), &error))?;
            keys.extend(
                page.contents().iter().filter_map(|object| BlobKey::new(object.key()?).ok()),
            );
        }
        Ok(keys)
    }

    async fn delete(&self, key: &BlobKey) -> Result<(), BlobError> {
        let deleted =
            self.client.delete_object().bucket(&self.bucket).key(key.as_str()).send().await;
        Ok(deleted.map(drop).map_err(|error| unavailable(&format!("delete {key}"), &error))?)
    }

    async fn delete_all(&self, keys: &[BlobKey]) -> Result<(), BlobError> {
        const DOING: &str = "delete blobs";
        for batch in keys.chunks(DELETES_PER_CALL) {
            let objects =
                batch.iter().map(|key| ObjectIdentifier::builder().key(key.as_str()).build());
            let delete = objects.collect::<Result<_, _>>().and_then(|objects| {
                Delete::builder().set_objects(Some(objects)).quiet(true).build()
            });
            let delete = delete.map_err(|error| Unavailable::because(DOING, error))?;
            let answer =
                self.client.delete_objects().bucket(&self.bucket).delete(delete).send().await;
            // A call that succeeds may still have failed for some keys.
            if let [first, ..] = answer.map_err(|error| unavailable(DOING, &error))?.errors() {
                let cause = format_error(first.code().unwrap_or_default(), first.message());
                return Err(Unavailable::because(DOING, cause).into());
            }
        }
        Ok(())
    }

    async fn upload_url(&self, key: &BlobKey, content: &Content) -> Result<BlobUrl, BlobError> {
        let signed = self.write_once(key, content).presigned(presigning()?).await;
        Ok(blob_url(&signed.map_err(|error| unavailable("sign a URL", &error))?))
    }

    async fn open_upload_url(&self, key: &BlobKey, _limit: u64) -> Result<BlobUrl, BlobError> {
        let request = self.client.put_object().bucket(&self.bucket).key(key.as_str());
        let signed = request.presigned(presigning()?).await;
        Ok(blob_url(&signed.map_err(|error| unavailable("sign a URL", &error))?))
    }

    async fn download_url(&self, key: &BlobKey) -> Result<BlobUrl, BlobError> {
        let request = self.client.get_object().bucket(&self.bucket).key(key.as_str());
        let signed = request.presigned(presigning()?).await;
        Ok(blob_url(&signed.map_err(|error| unavailable("sign a URL", &error))?))
    }
}
