//! The ports: traits for everything that the control plane needs from the outside world.
//!
//! Each port has a trait here, a fake in [`memory`] and a suite in [`contract`] that every adapter
//! passes. [`Forge`]'s suite and fakes are with its adapters. All adapters enforce AWS's limits, so
//! what works on a laptop works on AWS.

pub mod contract;
pub mod memory;

mod blobs;
mod changes;
mod clock;
mod compute;
mod forge;
mod policy;
mod queue;
mod rate_limit;
mod roles;
mod secrets;
mod store;
mod system;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use blobs::{BlobError, BlobKey, Blobs, URL_LIFETIME};
pub use changes::Changes;
pub use clock::{Clock, Entropy};
pub use compute::{Attestor, Compute, LaunchKey, Shape, Terminated, Unpacker};
pub use forge::{
    Account, Comment, Delivery, Forge, ForgeError, ForgeEvent, ForgeResult, MissedDeliveries, Pull,
    PullStatus, STATUS_PREFIX, Status, StatusState, StatusTarget, WebhookEvent,
};
pub use policy::{PolicyEngine, PolicyLimits};
pub use queue::{Function, Queue};
pub use rate_limit::RateLimiter;
pub use roles::{RoleError, Roles, SESSION_LIFETIME, Session};
pub use secrets::{MAX_SECRET_BYTES, SecretError, Secrets, check_secret_size};
pub use store::{
    Commit, Expect, Item, Key, MAX_KEY_BYTES, MAX_RECORD_BYTES, MAX_WRITES, Query, REPEAT_WINDOW,
    Store, StoreError, Version, Write,
};
pub use system::{SystemClock, SystemEntropy};
use tfleet_types::ProviderName;

/// One adapter for each port.
#[derive(Clone)]
pub struct Ports {
    pub store: Arc<dyn Store>,
    pub queue: Arc<dyn Queue>,
    pub blobs: Arc<dyn Blobs>,
    pub secrets: Arc<dyn Secrets>,
    pub compute: BTreeMap<ProviderName, Arc<dyn Compute>>,
    /// For the providers whose launch data can be read from outside the machine.
    pub attestors: BTreeMap<ProviderName, Arc<dyn Attestor>>,
    /// `None` if the deployment has no cloud to assume roles in.
    pub roles: Option<Arc<dyn Roles>>,
    /// `None` where no plan is checked. A policy would then refuse every plan.
    pub policy: Option<Arc<dyn PolicyEngine>>,
    /// `None` where there are no sandboxes.
    pub unpacker: Option<Arc<dyn Unpacker>>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
}

/// An adapter could not complete a call. A write may have taken effect despite the error.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

impl Unavailable {
    pub fn because(doing: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self(format!("could not {doing}: {cause}"))
    }
}
