use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_ssm::Client;
use aws_sdk_ssm::error::ProvideErrorMetadata;
use aws_sdk_ssm::types::ParameterType;
use backon::Retryable;
use parking_lot::Mutex;
use tfleet_model::{Secret, SecretName, Timestamp};
use tfleet_ports::{Clock, SecretError, Secrets, Unavailable, check_secret_size};

use crate::contention_pauses;
use crate::errors::unavailable;

/// A whole account gets 40 reads a second, so a changed secret takes this long to count.
const CACHE_TIME: Duration = Duration::from_secs(300);

/// `SecureString` parameters below one path.
pub struct SsmSecrets {
    client: Client,
    path: String,
    /// None for the account's default key.
    kms_key: Option<String>,
    clock: Arc<dyn Clock>,
    cache: Mutex<BTreeMap<SecretName, (Secret, Timestamp)>>,
}

impl SsmSecrets {
    pub fn new(
        sdk: &SdkConfig,
        path: &str,
        kms_key: Option<String>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let path = path.trim_matches('/').to_owned();
        Self { client: Client::new(sdk), path, kms_key, clock, cache: Mutex::default() }
    }

    fn parameter(&self, name: &SecretName) -> String {
        format!("/{}/{name}", self.path)
    }

    fn remember(&self, name: &SecretName, value: Secret) -> Secret {
        self.cache.lock().insert(name.clone(), (value.clone(), self.clock.now() + CACHE_TIME));
        value
    }

    /// False if the name is taken.
    async fn create(&self, name: &SecretName, value: &Secret) -> Result<bool, SecretError> {
        let request = self.client.put_parameter().name(self.parameter(name)).value(value.expose());
        let request = request.r#type(ParameterType::SecureString).set_key_id(self.kms_key.clone());
        let write = || request.clone().overwrite(false).send();
        match write
            .retry(contention_pauses())
            .when(|error| error.code() == Some("TooManyUpdates"))
            .await
        {
            Ok(_) => Ok(true),
            Err(error) if error.code() == Some("ParameterAlreadyExists") => Ok(false),
            Err(error) => Err(unavailable(&format!("create secret `{name}`"), &error).into()),
        }
    }
}

#[async_trait]
impl Secrets for SsmSecrets {
    async fn get(&self, name: &SecretName) -> Result<Option<Secret>, SecretError> {
        let cached = self.cache.lock().get(name).cloned();
        if let Some((value, _)) = cached.filter(|(_, until)| self.clock.now() < *until) {
            return Ok(Some(value));
        }
        match self
            .client
            .get_parameter()
            .name(self.parameter(name))
            .with_decryption(true)
            .send()
            .await
        {
            Ok(answer) => {
                let value = answer.parameter.and_then(|parameter| parameter.value);
                Ok(value.map(|value| self.remember(name, value.into())))
            }
            Err(error) if error.code() == Some("ParameterNotFound") => Ok(None),
            Err(error) => Err(unavailable(&format!("read secret `{name}`"), &error).into()),
        }
    }

    async fn get_or_create(&self, name: &SecretName, value: Secret) -> Result<Secret, SecretError> {
        check_secret_size(name, &value)?;
        // Reading first lets a function that may only read use a secret that exists.
        if let Some(found) = self.get(name).await? {
            return Ok(found);
        }
        if self.create(name, &value).await? {
            return Ok(self.remember(name, value));
        }
        let lagging =
            || Unavailable::because(format!("read secret `{name}`"), "it was only just made");
        Ok(self.get(name).await?.ok_or_else(lagging)?)
    }

    async fn delete(&self, name: &SecretName) -> Result<(), SecretError> {
        let deleted = self.client.delete_parameter().name(self.parameter(name)).send().await;
        self.cache.lock().remove(name);
        match deleted {
            Err(error) if error.code() != Some("ParameterNotFound") => {
                Err(unavailable(&format!("delete secret `{name}`"), &error).into())
            }
            _ => Ok(()),
        }
    }
}
