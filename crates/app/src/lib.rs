//! The control plane with its routes and features, given a deployment's adapters.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use tfleet_api::signature::SigningKey;
use tfleet_control::{Control, Extensions};
use tfleet_model::{Event, Problem};
use tfleet_ports::{Ports, Unavailable};

pub use tfleet_control::{Error, Result, Settings, Subscriber};

#[derive(Clone)]
pub struct App {
    control: Arc<Control>,
}

impl App {
    /// `subscribers` are the deployment's own, beside those of the features.
    pub fn new(
        ports: Ports,
        settings: Settings,
        mut subscribers: Vec<Arc<dyn Subscriber>>,
    ) -> Self {
        subscribers.push(Arc::new(StatusLog));
        let extensions = Extensions { subscribers, ..Default::default() };
        Self { control: Arc::new(Control::new(ports, settings, extensions)) }
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    /// The `api` function.
    pub fn api(&self) -> Router {
        tfleet_api::api(Arc::clone(&self.control))
    }

    /// The `webhook` function.
    pub fn webhooks(&self) -> Router {
        tfleet_api::webhooks(Arc::clone(&self.control))
    }

    /// Gives each repository a webhook secret, and refuses one that could sign nothing.
    pub async fn prepare_webhooks(&self) -> Result<()> {
        for repository in &self.control.config().repositories {
            if SigningKey::parse(&self.control.ensure_webhook_secret(repository).await?).is_none() {
                let name = repository.webhook_secret();
                let message =
                    format!("secret `{name}` is not `whsec_` and 24 or more bytes in base64");
                return Err(Problem::invalid(message).hint("delete it to have one made").into());
            }
        }
        Ok(())
    }
}

/// Writes each change of status to the server's log.
struct StatusLog;

#[async_trait]
impl Subscriber for StatusLog {
    fn name(&self) -> &'static str {
        "log"
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        let (operation, status) = (event.operation.as_str(), event.status.as_str());
        tracing::info!(job = %event.job.id, workspace = %event.workspace, "{operation} {status}");
        Ok(())
    }
}
