//! The control plane: jobs, leases, runners and state.
//!
//! Each operation reads records, asks `tfleet_model::decide` what should change, and commits that
//! on the condition that nothing it read has moved. It knows the world only through
//! `tfleet_ports`, and finishes its work before it returns, since a Lambda freezes after.

pub mod db;

mod agent;
mod blob_keys;
mod boot;
mod changes;
mod credentials;
mod error;
mod freezes;
mod functions;
mod jobs;
mod rate;
mod records;
mod recovery;
mod runners;
mod secrets;
mod states;
mod step;
mod submit;
mod teams;
mod tokens;
mod views;
mod workspaces;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tfleet_model::config::Config;
use tfleet_model::decide::Situation;
use tfleet_model::{Event, Scope, Timestamp};
use tfleet_ports::{Ports, Unavailable};
use tokio::sync::OnceCell;

pub use error::{Error, Result};
pub use submit::Submitted;
pub use tokens::{JobAccess, LaunchAccess, RunnerAccess};

use crate::db::{Db, Tx};
use crate::rate::Rates;
use crate::tokens::Signer;

pub struct Settings {
    pub config: Config,
    pub scope: Scope,
    /// Where agents reach the API.
    pub api_url: String,
    /// The longest that a call may be held open for news. Zero where that costs money.
    pub hold: Duration,
}

/// What features add to the control plane, which knows none of them by name.
#[derive(Clone, Default)]
pub struct Extensions {
    pub subscribers: Vec<Arc<dyn Subscriber>>,
    pub leave_checks: Vec<Arc<dyn LeaveCheck>>,
}

/// Reacts to changes of status.
#[async_trait]
pub trait Subscriber: Send + Sync {
    /// Stored with undelivered events, so it must never change.
    fn name(&self) -> &'static str;

    /// After an error the event is offered again later.
    async fn handle(&self, event: &Event) -> Result<(), Unavailable>;
}

/// May refuse a job leave to apply.
#[async_trait]
pub trait LeaveCheck: Send + Sync {
    /// What it adds to `tx` is committed with the leave, or not at all.
    async fn check(&self, situation: &Situation<'_>, db: &Db, tx: &mut Tx) -> Result<()>;
}

pub struct Control {
    ports: Ports,
    settings: Settings,
    extensions: Extensions,
    db: Db,
    signer: OnceCell<Signer>,
    rates: Rates,
}

impl Control {
    pub fn new(ports: Ports, settings: Settings, extensions: Extensions) -> Self {
        Self {
            db: Db::new(&ports),
            ports,
            settings,
            extensions,
            signer: OnceCell::new(),
            rates: Rates::default(),
        }
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    pub fn now(&self) -> Timestamp {
        self.ports.clock.now()
    }

    fn random(&self) -> u64 {
        self.ports.entropy.draw() as u64
    }
}
