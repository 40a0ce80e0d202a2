//! Secret storage in S3.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use parking_lot::Mutex;
use tfleet_ports::{
    BlobError, BlobKey, Blobs, Clock, SecretError, Secrets, Unavailable, check_secret_size,
};
use tfleet_types::{Secret, SecretName, Timestamp, decode_text};

use crate::S3Blobs;

/// A change to a secret can take this long to have effect.
const CACHE_TIME: Duration = Duration::from_secs(300);
/// How many times to try a read. For 15 minutes after versioning is turned on for a bucket, S3 may
/// report an existing object as missing.
const LOOKS: usize = 3;

/// Secrets as objects below `secrets/`. The bucket's policy hides them from the rest of the
/// account. SSM parameters would need a paid KMS key for that.
pub struct S3Secrets {
    bucket: S3Blobs,
    clock: Arc<dyn Clock>,
    cache: Mutex<BTreeMap<SecretName, (Secret, Timestamp)>>,
}

fn key(name: &SecretName) -> Result<BlobKey, SecretError> {
    BlobKey::new(format!("secrets/{name}")).map_err(failed)
}

fn failed(error: BlobError) -> SecretError {
    Unavailable(error.to_string()).into()
}

impl S3Secrets {
    pub fn new(sdk: &SdkConfig, bucket: &str, clock: Arc<dyn Clock>) -> Self {
        Self { bucket: S3Blobs::new(sdk, bucket), clock, cache: Mutex::default() }
    }

    fn remember(&self, name: &SecretName, value: Secret) -> Result<Secret, SecretError> {
        check_secret_size(name, &value)?;
        self.cache.lock().insert(name.clone(), (value.clone(), self.clock.now() + CACHE_TIME));
        Ok(value)
    }
}

#[async_trait]
impl Secrets for S3Secrets {
    async fn get(&self, name: &SecretName) -> Result<Option<Secret>, SecretError> {
        let cached = self.cache.lock().get(name).cloned();
        if let Some((value, _)) = cached.filter(|(_, until)| self.clock.now() < *until) {
            return Ok(Some(value));
        }
        for _ in 0..LOOKS {
            if let Some(bytes) = self.bucket.get(&key(name)?).await.map_err(failed)? {
                let not_text =
                    || Unavailable::because(format!("read secret `{name}`"), "it is not text");
                let text = decode_text(&bytes).ok_or_else(not_text)?;
                return self.remember(name, text.trim_end_matches(['\r', '\n']).into()).map(Some);
            }
        }
        Ok(None)
    }

    async fn get_or_create(&self, name: &SecretName, value: Secret) -> Result<Secret, SecretError> {
        check_secret_size(name, &value)?;
        // Reading first lets a function that may only read use a secret that exists.
        if let Some(found) = self.get(name).await? {
            return Ok(found);
        }
        match self.bucket.put(&key(name)?, value.expose().to_owned().into()).await {
            Ok(()) => self.remember(name, value),
            Err(taken @ BlobError::Taken(_)) => self.get(name).await?.ok_or_else(|| failed(taken)),
            Err(error) => Err(failed(error)),
        }
    }

    async fn delete(&self, name: &SecretName) -> Result<(), SecretError> {
        let deleted = self.bucket.delete(&key(name)?).await;
        self.cache.lock().remove(name);
        deleted.map_err(failed)
    }
}
