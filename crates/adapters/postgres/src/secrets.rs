//! The secrets that tfleet makes, such as its keys. They are sealed, so the database alone reveals none.

use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::digest::{SHA256, digest};
use tfleet_ports::{SecretError, Secrets, Unavailable, check_secret_size};
use tfleet_types::{Secret, SecretName};

use crate::Database;
use crate::connections::failed;

pub struct SealedSecrets {
    database: Database,
    /// Secrets that an operator supplies. They come first, and are never written.
    files: Arc<dyn Secrets>,
    key: RandomizedNonceKey,
}

impl SealedSecrets {
    pub fn new(
        database: Database,
        files: Arc<dyn Secrets>,
        key: &Secret,
    ) -> Result<Self, Unavailable> {
        let key = RandomizedNonceKey::new(
            &AES_256_GCM,
            digest(&SHA256, key.expose().as_bytes()).as_ref(),
        )
        .map_err(failed)?;
        Ok(Self { database, files, key })
    }

    fn open(&self, name: &SecretName, mut sealed: Vec<u8>) -> Option<Secret> {
        let (nonce, body) = sealed.split_first_chunk_mut::<NONCE_LEN>()?;
        let clear =
            self.key.open_in_place(Nonce::from(&*nonce), Aad::from(name.as_str()), body).ok()?;
        str::from_utf8(clear).ok().map(Secret::from)
    }
}

#[async_trait]
impl Secrets for SealedSecrets {
    async fn get(&self, name: &SecretName) -> Result<Option<Secret>, SecretError> {
        if let Some(supplied) = self.files.get(name).await? {
            return Ok(Some(supplied));
        }
        let rows = self
            .database
            .query("SELECT sealed FROM tfleet_secrets WHERE name = $1", &[&name.as_str()])
            .await?;
        let wrong_key = || {
            Unavailable(format!(
                "`storage-key` is not the key that the secret `{name}` was stored with"
            ))
            .into()
        };
        rows.first()
            .map(|row| self.open(name, row.try_get(0).map_err(failed)?).ok_or_else(wrong_key))
            .transpose()
    }

    async fn get_or_create(&self, name: &SecretName, value: Secret) -> Result<Secret, SecretError> {
        check_secret_size(name, &value)?;
        let mut body = value.expose().as_bytes().to_vec();
        let nonce = self
            .key
            .seal_in_place_append_tag(Aad::from(name.as_str()), &mut body)
            .map_err(failed)?;
        let sealed = [&nonce.as_ref()[..], &body].concat();
        loop {
            if let Some(found) = self.get(name).await? {
                return Ok(found);
            }
            self.database
                .query(
                    "INSERT INTO tfleet_secrets VALUES ($1, $2) ON CONFLICT DO NOTHING",
                    &[&name.as_str(), &sealed],
                )
                .await?;
        }
    }

    async fn delete(&self, name: &SecretName) -> Result<(), SecretError> {
        self.database
            .query("DELETE FROM tfleet_secrets WHERE name = $1", &[&name.as_str()])
            .await?;
        Ok(())
    }
}
