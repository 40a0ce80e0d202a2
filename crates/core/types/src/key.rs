//! The fleet's own keys, which can be rotated.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{SecretName, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyKind {
    /// Signs the tokens of runners and jobs.
    Signing,
    /// Signs the tokens that jobs show to a cloud.
    Identity,
    /// Encrypts stored secrets.
    Variables,
}

impl KeyKind {
    pub const ALL: [Self; 3] = [Self::Signing, Self::Identity, Self::Variables];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Signing => "signing",
            Self::Identity => "identity",
            Self::Variables => "variables",
        }
    }

    /// The secret that holds the key until it is first rotated.
    pub fn first_secret(self) -> SecretName {
        match self {
            Self::Signing => SecretName::server_key(),
            Self::Identity => SecretName::identity_key(),
            Self::Variables => SecretName::variables_key(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeyVersion {
    pub secret: SecretName,
    /// From this time it signs or encrypts, until a later version takes over.
    pub active_at: Timestamp,
}
