//! What the control plane needs from the world.
//!
//! Each port has a trait here, a fake in [`memory`] and a suite in [`contract`] that every adapter
//! passes; [`Forge`]'s suite and fakes are with its adapters. The limits are AWS's, so what works on
//! a laptop works there.

pub mod contract;
pub mod memory;

mod blobs;
mod clock;
mod compute;
mod forge;
mod queue;
mod rate_limit;
mod roles;
mod secrets;
mod store;
mod system;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use blobs::*;
pub use clock::*;
pub use compute::*;
pub use forge::*;
pub use queue::*;
pub use rate_limit::*;
pub use roles::*;
pub use secrets::*;
pub use store::*;
pub use system::*;
use tfleet_model::ProviderName;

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
    /// None where there is no cloud to ask.
    pub roles: Option<Arc<dyn Roles>>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
}

/// An adapter could not do what was asked. A write may have happened all the same.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

impl Unavailable {
    pub fn because(doing: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self(format!("could not {doing}: {cause}"))
    }
}
