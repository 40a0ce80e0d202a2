//! The control plane: jobs, leases, runners and state.
//!
//! Each operation reads records, asks `tfleet_model::decide` what should change, and commits that
//! on the condition that nothing it read has moved. It knows the world only through
//! `tfleet_ports`, and finishes its work before it returns, since a Lambda freezes after.

pub mod db;

mod agent;
mod audit;
mod backend_states;
mod blob_keys;
mod boot;
mod cache;
mod changed_files;
mod changes;
mod checkpoints;
mod credentials;
mod error;
mod external;
mod features;
mod freezes;
mod functions;
mod idempotency;
mod inventory;
mod jobs;
mod keys;
mod last_apply;
mod lost_records;
mod management;
mod mandates;
mod masked_values;
mod members;
mod names;
mod outputs;
mod own_keys;
mod pools;
mod rate;
mod records;
mod recovery;
mod remote_state;
mod roots;
mod runners;
mod secrets;
mod selectors;
mod sessions;
mod sign_on;
mod states;
mod status;
mod step;
mod stored_files;
mod submit;
mod teams;
mod teardown;
mod templating;
mod tokens;
mod variables;
mod vault;
mod views;
mod workspaces;

use std::time::Duration;

use tfleet_model::config::Config;
use tfleet_model::{JobId, Scope, Timestamp};
use tfleet_ports::Ports;
use tokio::sync::OnceCell;

pub use audit::Act;
pub use error::{Error, Result};
pub use features::{Errand, Extensions, Feature, LeaveCheck, Subscriber};
pub use inventory::Inventory;
pub use jobs::LogLines;
pub use keys::KeyAccess;
pub use last_apply::LastApply;
pub use lost_records::{RecoveredWorkspace, STATE_RECORDS};
pub use mandates::{Mandate, Rider};
pub use names::Named;
pub use own_keys::cost_of_losing;
pub use records::timed;
pub use sessions::{SESSION_LIFE, Session};
pub use states::StateFile;
pub use status::PoolLoad;
pub use submit::Submitted;
pub use templating::Commission;
pub use tokens::{JobAccess, LaunchAccess, RunnerAccess};
pub use views::{next_cursor, page_query};
pub use workspaces::workspace_of;

use crate::db::Db;
use crate::rate::Rates;
use crate::tokens::Signer;
use crate::vault::Vault;

pub struct Settings {
    pub config: Config,
    pub scope: Scope,
    /// Where agents reach the API.
    pub api_url: String,
    /// The longest that a call may be held open for news. Zero where that costs money.
    pub hold: Duration,
}

pub struct Control {
    ports: Ports,
    settings: Settings,
    extensions: Extensions,
    db: Db,
    signer: OnceCell<Signer>,
    vault: OnceCell<Vault>,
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
            vault: OnceCell::new(),
            rates: Rates::default(),
        }
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    pub fn db(&self) -> &Db {
        &self.db
    }

    /// Where people reach the API, if this function knows.
    pub fn public_url(&self) -> Option<&str> {
        let url = self.config().public_url.as_ref().unwrap_or(&self.settings.api_url);
        Some(url.trim_end_matches('/')).filter(|url| !url.is_empty())
    }

    pub fn now(&self) -> Timestamp {
        self.ports.clock.now()
    }

    pub fn new_job_id(&self) -> JobId {
        JobId::generate(self.now(), self.random())
    }

    /// Text that nobody can guess.
    pub fn nonce(&self) -> String {
        tokens::random_text(&*self.ports.entropy)
    }

    fn random(&self) -> u64 {
        self.ports.entropy.draw() as u64
    }
}
