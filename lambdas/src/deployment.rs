//! Reading what Terraform has deployed, and picking adapters for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::environment::{
    EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider,
};
use serde::de::DeserializeOwned;
use tfleet_app::{App, Settings, Subscriber};
use tfleet_aws::{AwsQueue, DynamoStore, S3Blobs, S3Secrets};
use tfleet_config::Config;
use tfleet_ports::{Function, Ports, SystemClock, SystemEntropy};
use tfleet_types::Scope;

use crate::Result;

/// An environment variable that must be set.
pub fn variable(name: &str) -> Result<String> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    Ok(value.ok_or_else(|| format!("{name} is not set"))?)
}

/// An environment variable that holds JSON, if it is set.
pub(crate) fn json_variable<T: DeserializeOwned>(name: &str) -> Result<Option<T>> {
    let parsed = variable(name).ok().map(|json| serde_json::from_str(&json)).transpose();
    Ok(parsed.map_err(|error| format!("{name} cannot be read: {error}"))?)
}

/// The adapters that every Lambda function has. Each function adds only the others that it uses.
pub struct Deployment {
    pub sdk: SdkConfig,
    pub ports: Ports,
    pub settings: Settings,
    pub subscribers: Vec<Arc<dyn Subscriber>>,
}

impl Deployment {
    pub async fn load() -> Result<Self> {
        // Lambda sets the credentials and region in the environment, so skip the other sources.
        let sdk = tfleet_aws::sdk_settings()
            .credentials_provider(EnvironmentVariableCredentialsProvider::new())
            .region(EnvironmentVariableRegionProvider::new())
            .load()
            .await;
        let bucket = variable("TFLEET_BUCKET")?;
        let blobs = S3Blobs::new(&sdk, &bucket);
        // Read a pinned S3 version, so that a function's code and its config change together.
        let (key, version) = (variable("TFLEET_CONFIG_KEY")?, variable("TFLEET_CONFIG_VERSION")?);
        let config = Config::parse_json(&blobs.get_version(&key, &version).await?);
        let config = config.map_err(|error| format!("the fleet's config is not valid: {error}"))?;

        let ports = Ports {
            store: Arc::new(DynamoStore::new(&sdk, variable("TFLEET_TABLE")?)),
            queue: Arc::new(AwsQueue::new(&sdk, variable("TFLEET_QUEUE_URL")?, lambdas()?)),
            blobs: Arc::new(blobs),
            secrets: Arc::new(S3Secrets::new(&sdk, &bucket, Arc::new(SystemClock))),
            compute: BTreeMap::new(),
            attestors: Default::default(),

            policy: Some(Arc::new(tfleet_rego::RegoEngine::new(std::env::current_exe()?))),
            roles: None,
            unpacker: None,
            clock: Arc::new(SystemClock),
            entropy: Arc::new(SystemEntropy),
        };
        // No long polls: each would occupy one of the account's few concurrent invocations.
        let settings =
            Settings { config, scope: Scope::Server, api_url: String::new(), hold: Duration::ZERO };
        Ok(Self { sdk, ports, settings, subscribers: Vec::new() })
    }

    pub fn app(self) -> App {
        App::new(self.ports, self.settings, self.subscribers)
    }
}

fn lambdas() -> Result<BTreeMap<Function, String>> {
    let mut names: BTreeMap<String, String> =
        json_variable("TFLEET_FUNCTIONS")?.unwrap_or_default();
    let named = Function::ALL.into_iter().filter_map(|f| Some((f, names.remove(f.as_str())?)));
    Ok(named.collect())
}
