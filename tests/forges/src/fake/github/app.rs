//! A GitHub App, installed on every repository of `acme`.

use std::collections::BTreeMap;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use crate::fake::server::{Handled, Reply, require};
use crate::run;

pub(crate) const APP_ID: u64 = 1;

pub(super) const PERMISSIONS: [(&str, &str); 8] = [
    ("actions", "read"),
    ("checks", "read"),
    ("contents", "read"),
    ("issues", "read"),
    ("merge_queues", "read"),
    ("metadata", "read"),
    ("pull_requests", "write"),
    ("statuses", "write"),
];

pub(in crate::fake) struct App {
    /// The App's private key in PKCS#1, as GitHub issues it.
    pub(in crate::fake) pem: String,
    public_key: DecodingKey,
    /// The permissions of each issued token.
    tokens: BTreeMap<String, Value>,
}

impl App {
    pub(in crate::fake) fn generate() -> Self {
        let openssl = |words: &str, input: &[u8]| {
            run(Command::new("openssl").args(words.split(' ')), input).unwrap()
        };
        let pem = openssl("genrsa -traditional 2048", b"");
        let public_key = DecodingKey::from_rsa_pem(&openssl("rsa -pubout", &pem)).unwrap();
        Self { pem: String::from_utf8(pem).unwrap(), public_key, tokens: BTreeMap::new() }
    }

    /// Returns `None` if this App did not issue the token.
    pub(in crate::fake) fn allows(&self, token: &str, permission: &str) -> Option<bool> {
        let held = self.tokens.get(token)?;
        Some(permission == "metadata" || held.get(permission).is_some())
    }

    pub(super) fn verify(&self, jwt: &str) -> Result<(), Reply> {
        let claims =
            jsonwebtoken::decode(jwt, &self.public_key, &Validation::new(Algorithm::RS256));
        let claims: Value =
            claims.map_err(|_| Reply::error(401, "A JSON web token could not be decoded"))?.claims;
        let now = Timestamp::now().as_second();
        let is_ours = claims["iss"] == APP_ID || claims["iss"] == APP_ID.to_string().as_str();
        require(is_ours, 401, "Integration not found")?;
        require(claims["iat"].as_i64().is_some_and(|at| at <= now), 401, "'iat' is in the future")?;
        let ends_soon = claims["exp"].as_i64().is_some_and(|at| at > now && at <= now + 600);
        require(ends_soon, 401, "'exp' must be within the next ten minutes")
    }

    pub(super) fn mint(&mut self, request: &Value) -> Handled {
        // GitHub would give a token for all the repositories, which tfleet must never ask for.
        require(request["repositories"] == json!(["infra"]), 422, "Name one repository")?;
        let granted = Value::from_iter(PERMISSIONS);
        let permissions = request.get("permissions").unwrap_or(&granted);
        let is_granted = |(name, level): (&String, &Value)| {
            granted.get(name).is_some_and(|most| level == most || level == "read")
        };
        let are_granted = permissions.as_object().is_some_and(|all| all.iter().all(is_granted));
        require(are_granted, 422, "The permissions requested are not granted")?;
        let token = format!("installation-token-{}", self.tokens.len());
        self.tokens.insert(token.clone(), permissions.clone());
        let expires_at = format!("{:.0}", Timestamp::now() + SignedDuration::from_hours(1));
        let made = json!({ "token": token, "expires_at": expires_at, "permissions": permissions });
        Ok(Reply::json(201, &made))
    }
}
