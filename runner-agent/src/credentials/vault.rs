//! Logs in to Vault with a job's identity token, so that a root's `provider "vault"` needs no settings.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_types::{Problem, Result, Secret, root_cause, shorten};

use super::clouds::Login;
use super::identity::{Identity, keep_renewing};
use super::settings::Settings;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Answer {
    auth: Option<Auth>,
    #[serde(default)]
    errors: Vec<String>,
}

#[derive(Deserialize)]
struct Auth {
    client_token: Secret,
    lease_duration: u64,
    renewable: bool,
}

struct Vault {
    http: reqwest::Client,
    address: String,
    namespace: String,
}

impl Vault {
    async fn ask(&self, path: &str, token: Option<&Secret>, body: &Value) -> Result<Auth> {
        let failed = |cause: String| {
            Problem::failed(format!(
                "Vault at {} refused auth/{path}: {}",
                self.address,
                shorten(&cause, 500)
            ))
        };
        let mut request = self
            .http
            .post(format!("{}/v1/auth/{path}", self.address))
            .json(body)
            .header("x-vault-namespace", &self.namespace);
        if let Some(token) = token {
            request = request.header("x-vault-token", token.expose());
        }
        let unreachable = |error: reqwest::Error| {
            Problem::failed(format!(
                "could not reach Vault at {}: {}",
                self.address,
                root_cause(&error)
            ))
        };
        let Answer { auth, errors } =
            request.send().await.map_err(unreachable)?.json().await.map_err(unreachable)?;
        auth.ok_or_else(|| failed(errors.join("; ")))
    }
}

pub(super) async fn log_in(identity: &mut Identity, settings: &Settings<'_>) -> Result<Login> {
    let (address, namespace) = (
        settings.require("ADDR")?.trim_end_matches('/'),
        settings.get("NAMESPACE").unwrap_or_default(),
    );
    let (mut http, mut ca_file) = (reqwest::Client::builder().timeout(TIMEOUT), String::new());
    if let Some(encoded) = settings.get("ENCODED_CACERT") {
        let pem =
            STANDARD.decode(encoded.split_whitespace().collect::<String>()).unwrap_or_default();
        let certificates =
            reqwest::Certificate::from_pem_bundle(&pem).ok().filter(|it| !it.is_empty());
        http = http.tls_certs_only(certificates.ok_or_else(|| {
            Problem::invalid("TFC_VAULT_ENCODED_CACERT is no PEM certificate in base64")
        })?);
        ca_file = identity.write(&settings.file(".pem"), pem)?;
    }
    let http = http.build().map_err(|error| Problem::failed(root_cause(&error)))?;
    let vault = Vault { http, address: address.into(), namespace: namespace.into() };

    let (role, path) =
        (settings.of_phase("ROLE")?, settings.get("AUTH_PATH").unwrap_or("jwt").trim_matches('/'));
    let jwt = identity.token(settings.audience("vault.workload.identity"), false).await?.token;
    let Auth { client_token: token, lease_duration, renewable } =
        vault.ask(&format!("{path}/login"), None, &json!({"role": role, "jwt": jwt})).await?;
    identity.log.hide(&token);
    let paths = json!({"token_filename": identity.write(&settings.file(".token"), token.expose())?, "address": address, "namespace": namespace, "ca_cert_file": ca_file});
    let mut environment = vec![
        ("VAULT_ADDR", address.into()),
        ("VAULT_TOKEN", token.expose().into()),
        ("VAULT_NAMESPACE", namespace.into()),
        ("VAULT_CACERT", ca_file),
    ];
    environment.retain(|(_, value)| !value.is_empty());

    if renewable {
        let log = identity.log.clone();
        identity.tasks.spawn(async move {
            let renew = || async {
                Ok(Duration::from_secs(
                    vault.ask("token/renew-self", Some(&token), &json!({})).await?.lease_duration,
                ))
            };
            keep_renewing(Duration::from_secs(lease_duration), log, renew).await;
        });
    }
    Ok(Login { environment, rivals: &[], paths })
}
