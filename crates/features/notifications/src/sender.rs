//! Makes one attempt to send a message to a channel.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, redirect};
use tfleet_config::{Channel, ChannelFormat};
use tfleet_http::signature::SigningKey;
use tfleet_ports::{Clock, Ports, Secrets, Unavailable};
use tfleet_types::{is_loopback, root_cause};
use url::Url;

use crate::Message;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Sender {
    secrets: Arc<dyn Secrets>,
    clock: Arc<dyn Clock>,
}

impl Sender {
    pub(crate) fn new(ports: &Ports) -> Self {
        Self { secrets: ports.secrets.clone(), clock: ports.clock.clone() }
    }

    /// The error never holds the URL, which may be a credential.
    pub(crate) async fn send(
        &self,
        channel: &Channel,
        message: &Message,
    ) -> Result<(), Unavailable> {
        let name = channel.secret();
        let secret =
            self.secrets.get(&name).await.map_err(|error| Unavailable(error.to_string()))?;
        let secret = secret.ok_or_else(|| Unavailable(format!("there is no secret `{name}`")))?;
        let url = channel.url.as_deref().unwrap_or(secret.expose());
        let url = Url::parse(url)
            .map_err(|error| Unavailable(format!("its URL is not valid: {error}")))?;
        let request = client_for(&url).map_err(|error| Unavailable(describe(error)))?.post(url);
        let request = match channel.format {
            ChannelFormat::Slack => request.json(&message.for_slack()),
            ChannelFormat::Webhook => {
                let key = SigningKey::parse(&secret)
                    .ok_or_else(|| Unavailable(format!("secret `{name}` is not a `whsec_` key")))?;
                let (id, body) = (message.id(), message.for_webhook().to_string());
                let timestamp = (self.clock.now().as_millis() / 1000).to_string();
                request
                    .header("content-type", "application/json")
                    .header("webhook-signature", key.sign(&id, &timestamp, body.as_bytes()))
                    .header("webhook-id", id)
                    .header("webhook-timestamp", timestamp)
                    .body(body)
            }
        };
        let status = request.send().await.map_err(|error| Unavailable(describe(error)))?.status();
        if status.is_success() { Ok(()) } else { Err(Unavailable(format!("it answered {status}"))) }
    }
}

fn client_for(url: &Url) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .user_agent(concat!("tfleet/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(TIMEOUT);
    if url.host_str().is_some_and(is_loopback) { builder.no_proxy() } else { builder }.build()
}

fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}
