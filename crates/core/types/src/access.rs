//! The cloud roles that a job runs with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Secret, Timestamp, checked_text, require};

checked_text!(RoleArn, "role ARN", |text| {
    let parts: Vec<_> = text.splitn(6, ':').collect();
    let well_formed = matches!(
        parts[..],
        ["arn", partition, "iam", "", account, role]
            if partition.starts_with("aws")
                && account.len() == 12
                && account.bytes().all(|b| b.is_ascii_digit())
                && role.strip_prefix("role/").is_some_and(|name| !name.is_empty())
    );
    require(
        well_formed && text.len() <= 2048 && text.bytes().all(|b| b.is_ascii_graphic()),
        "write it as arn:aws:iam::ACCOUNT:role/NAME",
    )
});

checked_text!(
    /// An AWS profile name, as in a provider's `profile`. It needs no quoting in a config file or
    /// shell.
    ProfileName,
    "profile name",
    |text| require(
        text.len() <= 64
            && text != "default"
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._@+-".contains(c)),
        "use 1 to 64 letters, digits or any of `._@+-`; the binding's own roles are `default`"
    )
);

checked_text!(Region, "region", |text| require(
    (1..=32).contains(&text.len())
        && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-')),
    "write it as in eu-west-1"
));

/// The roles that one job may ask for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Access {
    /// The role for providers and backends that name no profile.
    pub default: Option<Grant>,
    pub profiles: BTreeMap<ProfileName, Grant>,
    /// The engine assumes the roles itself, with the job's identity token.
    #[serde(default)]
    pub by_web_identity: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    pub role: RoleArn,
    pub region: Option<Region>,
}

impl Access {
    pub fn is_empty(&self) -> bool {
        self.default.is_none() && self.profiles.is_empty()
    }

    pub fn grant(&self, profile: Option<&ProfileName>) -> Option<&Grant> {
        profile.map_or(self.default.as_ref(), |name| self.profiles.get(name))
    }
}

/// A role's short-lived keys. They are never stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    pub session_token: Secret,
    pub expires_at: Timestamp,
}
