//! The port for assuming cloud roles.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use tfleet_types::{Credentials, RoleArn};

use crate::Unavailable;

/// The longest session that AWS gives to a caller that is itself a role, such as a Lambda.
pub const SESSION_LIFETIME: Duration = Duration::from_secs(3600);

/// Gives out the credentials of cloud roles.
#[async_trait]
pub trait Roles: Send + Sync {
    /// Each call gives new credentials, good for [`SESSION_LIFETIME`].
    async fn assume(&self, session: &Session) -> Result<Credentials, RoleError>;
}

/// A request to assume a role, with the identity that the cloud's audit log will show.
#[derive(Debug, Clone, PartialEq)]
pub struct Session {
    pub role: RoleArn,
    pub name: String,
    pub external_id: Option<String>,
    pub source_identity: Option<String>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum RoleError {
    /// The role is missing or does not trust the server. Holds the cloud's own message.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}
