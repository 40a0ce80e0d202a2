//! Moves a fleet's secrets out of SSM Parameter Store, where storage format 1 kept them.

use std::collections::BTreeSet;

use aws_config::SdkConfig;
use aws_sdk_ssm::Client;
use aws_sdk_ssm::error::ProvideErrorMetadata;
use tfleet_config::{Channel, Config, Repository};
use tfleet_ports::{SecretError, Secrets};
use tfleet_types::{Secret, SecretName};

use crate::errors::unavailable;

/// Deletes no parameter until all are copied, and overwrites no secret. It is safe to run again.
pub async fn move_parameters(
    sdk: &SdkConfig,
    path: &str,
    config: &Config,
    secrets: &dyn Secrets,
) -> Result<(), SecretError> {
    let own = [
        SecretName::server_key(),
        SecretName::variables_key(),
        SecretName::admin_token(),
        SecretName::oidc_client_secret(),
    ];
    let names = own
        .into_iter()
        .chain(config.repositories.iter().map(Repository::webhook_secret))
        .chain(config.repositories.iter().filter_map(|it| Some(it.forge()?.secret)))
        .chain(config.notifications.iter().map(Channel::secret));
    let (client, mut copied) = (Client::new(sdk), BTreeSet::new());
    for name in names {
        let parameter = format!("{path}/{name}");
        let found = match client.get_parameter().name(&parameter).with_decryption(true).send().await
        {
            Err(error) if error.code() == Some("ParameterNotFound") => continue,
            found => found.map_err(|error| unavailable(&format!("read {parameter}"), &error))?,
        };
        let Some(value) = found.parameter.and_then(|it| it.value) else { continue };
        let value = Secret::from(value.trim_end_matches(['\r', '\n']));
        if secrets.get_or_create(&name, value.clone()).await? == value {
            copied.insert(parameter);
        }
    }
    for parameter in copied {
        let deleted = client.delete_parameter().name(&parameter).send().await;
        deleted.map_err(|error| unavailable(&format!("delete {parameter}"), &error))?;
    }
    Ok(())
}
