//! Bearer tokens. A user's is random and stored hashed; the fleet's own are signed claims.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tfleet_model::config::Repository;
use tfleet_model::{
    Digest, JobRef, Principal, Problem, ProblemCode, RunnerRef, Secret, TeamName, Timestamp, Token,
    TokenId,
};
use tfleet_ports::Entropy;

use crate::{Control, Result};

const USER_TOKEN_PREFIX: &str = "tfleet.";

pub(crate) fn random_text(entropy: &dyn Entropy) -> String {
    format!("{:032x}{:032x}", entropy.draw(), entropy.draw())
}

fn unauthenticated() -> Problem {
    Problem::new(ProblemCode::Unauthenticated, "the token is not valid")
        .hint("set TFLEET_TOKEN; the server writes its admin token to $TFLEET_HOME/admin.token")
}

pub(crate) trait Claims: Serialize + DeserializeOwned {
    /// Part of what is signed, so that one kind of token never passes for another.
    const KIND: &'static str;
}

/// What a launch token says. Nothing in it is random, so a replayed launch is identical.
#[derive(Debug, Serialize, Deserialize)]
pub struct LaunchAccess {
    pub(crate) runner: RunnerRef,
    pub(crate) attempt: u32,
}

/// What a verified runner token says.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunnerAccess {
    pub(crate) runner: RunnerRef,
    pub(crate) nonce: Digest,
}

/// What a verified job token says.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobAccess {
    pub(crate) job: JobRef,
    pub(crate) epoch: u32,
}

impl Claims for LaunchAccess {
    const KIND: &'static str = "tfleet-launch";
}

impl Claims for RunnerAccess {
    const KIND: &'static str = "tfleet-runner";
}

impl Claims for JobAccess {
    const KIND: &'static str = "tfleet-job";
}

pub(crate) struct Signer(Hmac<Sha256>);

impl Signer {
    pub(crate) fn new(key: &Secret) -> Self {
        let key = Sha256::digest(key.expose());
        Self(Hmac::new_from_slice(&key).expect("HMAC takes a key of any length"))
    }

    pub(crate) fn sign<C: Claims>(&self, claims: &C) -> Result<Secret> {
        let signed = format!("{}.{}", C::KIND, URL_SAFE_NO_PAD.encode(serde_json::to_vec(claims)?));
        let signature = self.0.clone().chain_update(&signed).finalize().into_bytes();
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)).into())
    }

    pub(crate) fn verify<C: Claims>(&self, token: &Secret) -> Result<C> {
        let read = || {
            let (signed, signature) = token.expose().rsplit_once('.')?;
            let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
            self.0.clone().chain_update(signed).verify_slice(&signature).ok()?;
            let claims = signed.strip_prefix(C::KIND)?.strip_prefix('.')?;
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
        };
        Ok(read().ok_or_else(unauthenticated)?)
    }
}

/// A user's token names its own record: `tfleet.TEAM.ID.RANDOM`.
fn record_id(token: &Secret) -> Option<(TeamName, TokenId)> {
    let (named, _random) = token.expose().strip_prefix(USER_TOKEN_PREFIX)?.rsplit_once('.')?;
    let (team, id) = named.rsplit_once('.')?;
    Some((team.parse().ok()?, id.parse().ok()?))
}

impl Control {
    /// Makes a token, in place of any that the team had under `id`.
    pub async fn issue_token(
        &self,
        id: TokenId,
        principal: Principal,
        expires_at: Option<Timestamp>,
    ) -> Result<Secret> {
        let (team, random) = (principal.team.clone(), random_text(&*self.ports.entropy));
        let secret = Secret::from(format!("{USER_TOKEN_PREFIX}{team}.{id}.{random}"));
        let token = Token { id: id.clone(), principal, hash: secret.digest(), expires_at };
        let replace = |stored: &mut Option<Token>| {
            *stored = Some(token.clone());
            Ok(())
        };
        self.db.edit(&(team, id), replace).await?;
        Ok(secret)
    }

    pub async fn authenticate(&self, token: &Secret) -> Result<Principal> {
        let id = record_id(token).ok_or_else(unauthenticated)?;
        let stored = self.db.get::<Token>(&id).await?;
        let valid = stored.filter(|stored| {
            stored.hash == token.digest() && stored.expires_at.is_none_or(|at| self.now() < at)
        });
        Ok(valid.ok_or_else(unauthenticated)?.record.principal)
    }

    pub fn authenticate_launch(&self, token: &Secret) -> Result<LaunchAccess> {
        self.signer.verify(token)
    }

    pub fn authenticate_runner(&self, token: &Secret) -> Result<RunnerAccess> {
        self.signer.verify(token)
    }

    pub fn authenticate_job(&self, token: &Secret) -> Result<JobAccess> {
        self.signer.verify(token)
    }

    pub async fn webhook_secret(&self, repository: &Repository) -> Result<Option<Secret>> {
        Ok(self.ports.secrets.get(&repository.webhook_secret()).await?)
    }

    /// Makes the repository's webhook secret if it has none.
    pub async fn ensure_webhook_secret(&self, repository: &Repository) -> Result<Secret> {
        let bytes = [(); 2].map(|()| self.ports.entropy.draw().to_le_bytes()).concat();
        let fresh = format!("whsec_{}", STANDARD.encode(bytes)).into();
        Ok(self.ports.secrets.get_or_create(&repository.webhook_secret(), fresh).await?)
    }
}
