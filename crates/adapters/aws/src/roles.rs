//! Assumes IAM roles through STS.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sts::Client;
use aws_sdk_sts::types::Tag;
use tfleet_ports::{RoleError, Roles, SESSION_LIFETIME, Session, Unavailable};
use tfleet_types::Credentials;

use crate::errors::{FailureKind, cause, unavailable};
use crate::timestamp;

/// Assumes roles with the credentials of the Lambda function's own role.
pub struct StsRoles {
    client: Client,
}

impl StsRoles {
    pub fn new(sdk: &SdkConfig) -> Self {
        Self { client: Client::new(sdk) }
    }
}

#[async_trait]
impl Roles for StsRoles {
    async fn assume(&self, session: &Session) -> Result<Credentials, RoleError> {
        let doing = format!("assume {}", session.role);
        let mut request = self
            .client
            .assume_role()
            .role_arn(session.role.as_str())
            .role_session_name(&session.name)
            .duration_seconds(SESSION_LIFETIME.as_secs() as i32)
            .set_external_id(session.external_id.clone())
            .set_source_identity(session.source_identity.clone());
        for (key, value) in &session.tags {
            let tag = Tag::builder().key(key).value(value).build();
            request = request.tags(tag.map_err(|error| Unavailable::because(&doing, error))?);
        }
        let answer = request.send().await.map_err(|error| match FailureKind::of(&error) {
            FailureKind::Refused => RoleError::Refused(cause(&error)),
            FailureKind::Throttled | FailureKind::Unknown => unavailable(&doing, &error).into(),
        })?;
        let given = answer
            .credentials
            .ok_or_else(|| Unavailable::because(&doing, "no credentials came"))?;
        Ok(Credentials {
            access_key_id: given.access_key_id,
            secret_access_key: given.secret_access_key.into(),
            session_token: given.session_token.into(),
            expires_at: timestamp(&given.expiration),
        })
    }
}
