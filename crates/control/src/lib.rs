//! The control plane: jobs, leases, runners and state.
//!
//! Each operation reads records, asks `tfleet_model::decide` what should change, and commits that
//! on the condition that nothing it read has moved. It knows the world only through
//! `tfleet_ports`, and finishes its work before it returns, since a Lambda freezes after.

pub mod db;
pub mod feature;

mod agent;
mod audit;
mod backend_states;
mod blob_keys;
mod boot;
mod bundles;
mod cache;
mod changed_files;
mod changes;
mod checkpoints;
mod credentials;
mod error;
mod external;
mod freezes;
mod functions;
mod idempotency;
mod inventory;
mod jobs;
mod keys;
mod last_apply;
mod lost_records;
mod management;
mod masked_values;
mod members;
mod names;
mod new_job;
mod outputs;
mod own_keys;
mod pools;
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
mod tokens;
mod variables;
mod vault;
mod views;
mod workspaces;

use std::time::Duration;

pub use audit::Act;
pub use error::{Error, Result};
pub use feature::{Extensions, Feature, LeaveCheck, Subscriber};
pub use inventory::Inventory;
pub use jobs::LogLines;
pub use keys::KeyAccess;
pub use last_apply::LastApply;
pub use lost_records::{RecoveredWorkspace, STATE_RECORDS};
pub use names::Named;
pub use new_job::{ExtraWrites, Idempotency, NewJob};
pub use own_keys::cost_of_losing;
pub use records::timed;
pub use sessions::{SESSION_LIFE, Session};
pub use states::StateFile;
pub use status::PoolLoad;
pub use submit::Submitted;
use tfleet_model::config::Config;
use tfleet_model::limits::{CALLS_AT_ONCE, CALLS_PER_SECOND};
use tfleet_model::{Digest, JobId, Scope, Timestamp};
use tfleet_ports::{Ports, RateLimiter};
pub use tokens::{JobAccess, LaunchAccess, RunnerAccess};
use tokio::sync::OnceCell;
pub use views::{next_cursor, page_query};
pub use workspaces::workspace_of;

use crate::db::Db;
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
    features_db: feature::Db,
    signer: OnceCell<Signer>,
    vault: OnceCell<Vault>,
    /// Each user token's calls. Counting them in the store would make every read a write.
    calls: RateLimiter<Digest>,
}

impl Control {
    pub fn new(ports: Ports, settings: Settings, extensions: Extensions) -> Self {
        let features_db = feature::Db::new(&ports);
        Self {
            db: features_db.core(),
            features_db,
            ports,
            settings,
            extensions,
            signer: OnceCell::new(),
            vault: OnceCell::new(),
            calls: RateLimiter::new(Duration::from_secs(1) / CALLS_PER_SECOND, CALLS_AT_ONCE),
        }
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    /// The records of features.
    pub fn db(&self) -> &feature::Db {
        &self.features_db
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
