//! Logging in as a GitHub App.

use std::time::Duration;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tfleet_ports::{ForgeError, ForgeResult};
use tfleet_types::{Secret, Timestamp};

use super::{Api, Identified};

/// A token is renewed this long before it expires, to allow for slow calls and clock skew.
const EXPIRY_MARGIN: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Deserialize)]
pub(super) struct InstallationToken {
    token: Secret,
    expires_at: Timestamp,
}

impl Api {
    /// A JWT that authenticates as the App itself. It gives no access to a repository.
    pub(super) async fn app_jwt(&self) -> ForgeResult<Secret> {
        let pem = self.stored_credential().await?;
        let now = self.clock.now().as_millis() / 1000;
        // GitHub allows ten minutes by its own clock; this leaves a minute's slack at each end.
        let claims =
            json!({ "iss": self.address.app_id, "iat": now.saturating_sub(60), "exp": now + 540 });
        EncodingKey::from_rsa_pem(pem.expose().as_bytes())
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
            .map(Secret::from)
            .map_err(|_| self.bad_secret("is not an App's private key in PEM"))
    }

    pub(super) async fn installation_token(&self) -> ForgeResult<Secret> {
        let kept = self.installation.lock().clone();
        if let Some(kept) = kept.filter(|kept| self.clock.now() + EXPIRY_MARGIN < kept.expires_at) {
            return Ok(kept.token);
        }
        let fresh = self.mint(json!({})).await?;
        *self.installation.lock() = Some(fresh.clone());
        Ok(fresh.token)
    }

    /// A read-only token for a job's git fetch. It is always new, so it lasts the job a full hour.
    pub(super) async fn fetching_token(&self) -> ForgeResult<Secret> {
        Ok(self.mint(json!({ "permissions": { "contents": "read" } })).await?.token)
    }

    /// The App's installation on the repository.
    pub(crate) async fn app_installation<T: DeserializeOwned>(&self) -> ForgeResult<T> {
        let url = self.in_repository("/installation");
        let found = self.http.send(Method::GET, &url, self.app_jwt().await?, None).await?.json();
        found.map_err(|error| match error {
            ForgeError::Gone(cause) => {
                let project = &self.address.project;
                ForgeError::Refused(format!("the App is not installed on {project}: {cause}"))
            }
            other => other,
        })
    }

    async fn mint(&self, mut request: Value) -> ForgeResult<InstallationToken> {
        let Identified { id } = self.app_installation().await?;
        request["repositories"] = json!([self.address.project.rsplit('/').next()]);
        let url = self.at_root(&format!("/app/installations/{id}/access_tokens"));
        self.http.send(Method::POST, &url, self.app_jwt().await?, Some(&request)).await?.json()
    }
}
