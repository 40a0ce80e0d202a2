//! Holding each role's credentials, and renewing them before they run out.

use std::collections::BTreeMap;
use std::time::Duration;

use tfleet_api_types::CredentialsRequest;
use tfleet_client::Client;
use tfleet_log::Log;
use tfleet_types::{Credentials, LogKind, ProblemCode, ProfileName};
use tokio::sync::{OnceCell, watch};

use crate::Result;

/// The pause after a failed renewal, and the shortest time between any two renewals.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A profile's name, or `None` for the default role.
pub(super) type Profile = Option<ProfileName>;

pub(super) struct CredentialCache {
    client: Client,
    log: Log,
    /// A role is assumed only on first use, since a role binding may name thirty roles.
    roles: BTreeMap<Profile, OnceCell<watch::Receiver<Credentials>>>,
}

fn life_left(credentials: &Credentials) -> Duration {
    credentials.expires_at.since(crate::now())
}

impl CredentialCache {
    pub(super) fn new(client: Client, log: Log, profiles: impl Iterator<Item = Profile>) -> Self {
        Self { client, log, roles: profiles.map(|profile| (profile, OnceCell::new())).collect() }
    }

    /// The role's latest credentials, or `None` if the job has no such role.
    pub(super) async fn current(&self, profile: &Profile) -> Option<Result<Credentials>> {
        let start = async || {
            let role = Role {
                client: self.client.clone(),
                log: self.log.clone(),
                request: CredentialsRequest { profile: profile.clone() },
            };
            let (renewed, latest) = watch::channel(role.assume().await?);
            tokio::spawn(async move {
                tokio::select! {
                    () = renewed.closed() => {}
                    () = role.keep_renewing(&renewed) => {}
                }
            });
            Ok(latest)
        };
        let latest = self.roles.get(profile)?.get_or_try_init(start).await;
        Some(latest.map(|latest| {
            // Report an early expiry: an SDK uses keys until then, and they must
            // outlast its last call.
            let credentials = latest.borrow().clone();
            let expires_at = credentials.expires_at - life_left(&credentials) / 6;
            Credentials { expires_at, ..credentials }
        }))
    }
}

struct Role {
    client: Client,
    log: Log,
    request: CredentialsRequest,
}

impl Role {
    async fn assume(&self) -> Result<Credentials> {
        let credentials = self.client.credentials(&self.request).await?;
        self.log.hide(&credentials.secret_access_key);
        self.log.hide(&credentials.session_token);
        Ok(credentials)
    }

    /// Renews halfway to expiry, so that an apply survives half an hour without the control plane.
    async fn keep_renewing(&self, renewed: &watch::Sender<Credentials>) {
        let mut warned = false;
        loop {
            let left = life_left(&renewed.borrow());
            // Each failure halves the wait, down to `RETRY_PAUSE`.
            tokio::time::sleep(RETRY_PAUSE.max(left / 2)).await;
            match self.assume().await {
                Ok(credentials) => {
                    renewed.send_replace(credentials);
                    warned = false;
                }
                Err(problem) if problem.code == ProblemCode::Fenced => return,
                Err(problem) if !std::mem::replace(&mut warned, true) => {
                    let warning = format!("Could not renew credentials, and will retry: {problem}");
                    self.log.write(LogKind::Warning, &warning);
                }
                Err(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::http::StatusCode;
    use axum::{Json, Router, routing};
    use parking_lot::Mutex;
    use serde_json::json;
    use tfleet_ports::contract::eventually;
    use tfleet_ports::{Clock, SystemClock};

    use super::*;

    #[tokio::test]
    async fn credentials_outlast_a_failed_renewal_and_never_reach_the_log() {
        let calls = Arc::new(Mutex::new(0));
        let issue = async move || {
            let mut calls = calls.lock();
            *calls += 1;
            let status = if *calls == 2 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
            let life = Duration::from_secs(if *calls == 1 { 2 } else { 3600 });
            let credentials = json!({
                "access_key_id": format!("key-{calls}"),
                "secret_access_key": format!("secret-{calls}"),
                "session_token": format!("token-{calls}"),
                "expires_at": SystemClock.now() + life,
            });
            (status, Json(credentials))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new().route("/api/v1/agent/credentials", routing::post(issue));
        tokio::spawn(axum::serve(listener, routes).into_future());

        let lines = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&lines);
        let log = Log::new(move |_, line, _| sink.lock().push(line.to_owned()));
        let client = Client::new(&url, "job".into()).unwrap().retrying_for(Duration::ZERO);
        let credential_cache = CredentialCache::new(client, log.clone(), [None].into_iter());
        let key = async || credential_cache.current(&None).await.unwrap().unwrap().access_key_id;

        assert_eq!(key().await, "key-1");
        eventually(&SystemClock, "they are renewed", async || key().await == "key-3").await;
        let told = life_left(&credential_cache.current(&None).await.unwrap().unwrap());
        assert!(told <= Duration::from_secs(3000), "an SDK is told {told:?} of the hour");
        assert!(credential_cache.current(&Some("other".parse().unwrap())).await.is_none());
        log.info("secret-1 token-3");
        let lines = lines.lock();
        assert!(lines[0].starts_with("Could not renew credentials"), "{lines:?}");
        assert_eq!(lines[1..], ["*** ***"]);
    }
}
