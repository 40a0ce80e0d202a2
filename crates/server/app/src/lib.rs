//! Assembles the control plane, its routes and its features from a deployment's adapters.

use std::sync::Arc;
use tfleet_cloud::Cloud;
use tfleet_dependencies::Dependencies;
use tfleet_registry::Registry;

use async_trait::async_trait;
use axum::{Extension, Router};
use tfleet_api::FeatureRoutes;
use tfleet_config::{Channel, ChannelFormat, Repository};
use tfleet_control::{Control, Extensions};
pub use tfleet_control::{
    Error, Inventory, RecoveredWorkspace, Result, STATE_RECORDS, Settings, Subscriber,
    consequence_of_losing_key,
};
use tfleet_declarations::Declarations;
use tfleet_drift::Drift;
use tfleet_http::signature::SigningKey;
use tfleet_notifications::Notifications;
use tfleet_ports::{Ports, Unavailable};
use tfleet_pulls::{Holds, Pulls};
use tfleet_templates::{Approvals, Budgets, Templates};
use tfleet_types::{Event, Problem, Scope};

#[derive(Clone)]
pub struct App {
    control: Arc<Control>,
    pulls: Arc<Pulls>,
}

impl App {
    /// `subscribers` are the deployment's own. The features' subscribers are added to them.
    pub fn new(
        ports: Ports,
        settings: Settings,
        mut subscribers: Vec<Arc<dyn Subscriber>>,
    ) -> Self {
        subscribers.push(Arc::new(StatusLog));
        let pace = tfleet_forge::WriteRateLimiter::default();
        let connect = |repository: &Repository| {
            let (secrets, clock) = (ports.secrets.clone(), ports.clock.clone());
            Some((
                repository.name.clone(),
                tfleet_forge::connect(repository.forge()?, secrets, clock, pace.clone()),
            ))
        };
        let forges = settings.config.repositories.iter().filter_map(connect).collect();
        let pulls = Arc::new(Pulls::new(&ports, forges));
        let templates = Arc::new(Templates::new(&ports, &settings.scope));
        let drift = Arc::new(Drift::new(&ports, &settings.config, &settings.scope));
        let dependencies = Arc::new(Dependencies::new(&ports, &settings.scope, pulls.clone()));
        subscribers.push(templates.clone());
        let mut extensions = Extensions {
            subscribers,
            apply_gates: vec![
                Arc::new(Holds),
                Arc::new(Declarations),
                drift.clone(),
                Arc::new(Budgets),
                Arc::new(Approvals),
            ],
            policies: Some(Arc::new(tfleet_policy::PolicySets)),
            features: vec![
                templates,
                drift.clone(),
                Arc::new(Declarations),
                Arc::new(Registry),
                Arc::new(tfleet_inventory::Inventory),
                dependencies.clone(),
            ],
        };
        // A one-shot command still runs the apply gates, but leaves pull requests, drift events and
        // notifications to the server.
        if settings.scope == Scope::Server {
            extensions.subscribers.push(pulls.clone());
            extensions.subscribers.push(drift);
            extensions.subscribers.push(dependencies);
            extensions.features.push(pulls.clone());
            extensions.features.push(Arc::new(Cloud));
            if !settings.config.notifications.is_empty() {
                let notifications = Arc::new(Notifications::new(&ports, &settings.config));
                extensions.subscribers.push(notifications.clone());
                extensions.features.push(notifications);
            }
        }
        Self { control: Arc::new(Control::new(ports, settings, extensions)), pulls }
    }

    pub fn control(&self) -> &Arc<Control> {
        &self.control
    }

    pub fn pulls(&self) -> &Pulls {
        &self.pulls
    }

    /// The routes of the `api` function, including the console.
    pub fn api(&self) -> Router {
        let v1 = || {
            tfleet_templates::routes()
                .merge(tfleet_drift::routes())
                .merge(tfleet_declarations::routes())
                .merge(tfleet_pulls::api())
                .merge(tfleet_cloud::api())
                .merge(tfleet_registry::api())
                .merge(tfleet_dependencies::routes())
                .merge(tfleet_inventory::routes())
                .merge(tfleet_rehearsals::routes())
                .merge(tfleet_policy::routes())
                .merge(tfleet_workload_identity::api())
        };
        let features = FeatureRoutes { v1, extra_openapi: tfleet_pulls::openapi };
        tfleet_api::api(Arc::clone(&self.control), features)
            .layer(Extension(Arc::clone(&self.pulls)))
            .merge(tfleet_pulls::links(Arc::clone(&self.control), Arc::clone(&self.pulls)))
            .merge(tfleet_cloud::routes(Arc::clone(&self.control)))
            .merge(tfleet_registry::routes(Arc::clone(&self.control)))
            .merge(tfleet_workload_identity::well_known(Arc::clone(&self.control)))
            .merge(tfleet_console::routes(Arc::clone(&self.control)))
    }

    /// The routes of the `webhook` function.
    pub fn webhooks(&self) -> Router {
        tfleet_api::webhooks(Arc::clone(&self.control))
            .merge(tfleet_pulls::webhooks(Arc::clone(&self.control), Arc::clone(&self.pulls)))
    }

    pub async fn check_policies(&self) -> Result<()> {
        tfleet_policy::check_configured(&self.control).await
    }

    /// Creates a secret for each incoming and outgoing webhook that lacks one. Fails if an existing
    /// secret is not a valid signing key.
    pub async fn prepare_webhooks(&self) -> Result<()> {
        let config = self.control.config();
        let outward = config.notifications.iter().filter(|it| it.format == ChannelFormat::Webhook);
        let inward = config.repositories.iter().map(Repository::webhook_secret);
        let names: Vec<_> = inward.chain(outward.map(Channel::secret)).collect();
        for name in names {
            if SigningKey::parse(&self.control.vault().ensure_signing_secret(name.clone()).await?)
                .is_none()
            {
                let message =
                    format!("secret `{name}` is not `whsec_` and 24 or more bytes in base64");
                return Err(Problem::invalid(message).hint("delete it to have one made").into());
            }
        }
        Ok(())
    }
}

/// Logs each change of a job's status.
struct StatusLog;

#[async_trait]
impl Subscriber for StatusLog {
    fn name(&self) -> &'static str {
        "log"
    }

    fn is_idempotent(&self) -> bool {
        false
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        let (operation, status) = (event.operation.as_str(), event.status.as_str());
        tracing::info!(job = %event.job.id, workspace = %event.workspace, "{operation} {status}");
        Ok(())
    }
}
