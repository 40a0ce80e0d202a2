//! The control plane: jobs, leases, runners and state.
//!
//! Each operation reads records, asks `tfleet_decisions` what should change, and commits only if
//! those records are unchanged. All I/O goes through `tfleet_ports`. An operation finishes its work
//! before it returns, because Lambda freezes the process afterwards.

pub mod feature;

mod agents;
mod areas;
mod audit;
mod error;
mod fleet;
mod identity;
mod jobs;
mod states;
mod storage;
mod vault;
mod workspaces;

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use tfleet_types::KeyKind;
use tfleet_types::Secret;
use tfleet_types::SecretName;

pub use areas::{Agents, AuditLog, Fleet, Identity, Jobs, States, Storage, Vault, Workspaces};
pub use audit::AuditEvent;
pub use error::{Error, Result};
pub use feature::{ApplyGate, Extensions, Feature, Policies, Subscriber};
pub use fleet::status::PoolLoad;
pub use identity::runner_keys::KeyAccess;
pub use identity::sessions::{SESSION_LIFE, Session};
pub use identity::tokens::{Claims, JobAccess, LaunchAccess, RunnerAccess};
pub use jobs::inbox::PlanActions;
pub use jobs::last_apply::LastApply;
pub use jobs::last_apply::Rerun;
pub use jobs::new_job::{ExtraWrites, Idempotency, NewJob};
pub use jobs::queries::LogLines;
pub use jobs::submit::Submitted;
pub use jobs::views::{next_cursor, page_query};
pub use states::client_locks::SavedState;
pub use states::readers::{Reader, StateOutline, StateOutput};
pub use states::versions::StateFile;
pub use storage::inventory::Inventory;
pub use storage::lost_records::{RecoveredWorkspace, STATE_RECORDS};
pub use storage::records::timed;
use tfleet_config::Config;
pub use tfleet_decisions::Bypass;
use tfleet_ports::{Ports, RateLimiter};
use tfleet_types::limits::{ADMIN_CALLS_FACTOR, CALLS_AT_ONCE, CALLS_PER_SECOND};
use tfleet_types::{Digest, JobId, Scope, Timestamp};
pub use vault::rotation::KeyRing;
pub use vault::server_keys::consequence_of_losing_key;
pub use workspaces::changes::Summaries;
pub use workspaces::names::WorkspaceLookup;
pub use workspaces::queries::workspace_of;

use crate::storage::db::Db;

pub struct Settings {
    pub config: Config,
    pub scope: Scope,
    /// Where agents reach the API.
    pub api_url: String,
    /// The longest that a long poll may stay open. Zero where open calls cost money.
    pub hold: Duration,
}

pub struct Control {
    ports: Ports,
    settings: Settings,
    extensions: Extensions,
    db: Db,
    features_db: feature::Db,
    keys: Mutex<BTreeMap<SecretName, Secret>>,
    /// With the time when each was read.
    key_rings: Mutex<BTreeMap<KeyKind, (Timestamp, KeyRing)>>,
    /// Rate-limits each token in memory. Counting in the store would make every read a write.
    calls: RateLimiter<Digest>,
    admin_calls: RateLimiter<Digest>,
    has_reported_old_workspaces: AtomicBool,
    is_closing: AtomicBool,
}

impl Control {
    pub fn new(ports: Ports, settings: Settings, extensions: Extensions) -> Self {
        let features_db = feature::Db::new(&ports);
        let limiter = |factor| {
            RateLimiter::new(
                Duration::from_secs(1) / CALLS_PER_SECOND / factor,
                CALLS_AT_ONCE * factor,
            )
        };
        Self {
            db: features_db.core(),
            features_db,
            ports,
            settings,
            extensions,
            keys: Mutex::default(),
            key_rings: Mutex::default(),
            has_reported_old_workspaces: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
            calls: limiter(1),
            admin_calls: limiter(ADMIN_CALLS_FACTOR),
        }
    }

    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    /// The database handle for features' own records.
    pub fn db(&self) -> &feature::Db {
        &self.features_db
    }

    /// The URL at which users reach the API, if this process knows it.
    pub fn public_url(&self) -> Option<&str> {
        let url = self.config().public_url.as_ref().unwrap_or(&self.settings.api_url);
        Some(url.trim_end_matches('/')).filter(|url| !url.is_empty())
    }

    pub fn policy_engine(&self) -> Result<&dyn tfleet_ports::PolicyEngine> {
        self.ports
            .policy
            .as_deref()
            .ok_or_else(|| Error::Internal("this process cannot evaluate policies".into()))
    }

    pub fn now(&self) -> Timestamp {
        self.ports.clock.now()
    }

    pub fn new_job_id(&self) -> JobId {
        JobId::generate(self.now(), self.random())
    }

    /// Returns an unguessable random string.
    pub fn nonce(&self) -> String {
        identity::tokens::random_text(&*self.ports.entropy)
    }

    fn random(&self) -> u64 {
        self.ports.entropy.draw() as u64
    }
}
