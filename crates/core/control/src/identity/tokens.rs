//! Bearer tokens. User tokens are random and stored hashed. Launch, runner and job tokens are
//! signed claims.

use crate::Reader;
use crate::Vault;
use std::time::Duration;
use tfleet_types::KeyKind;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tfleet_api_types::IssuedToken;
use tfleet_ports::Entropy;
use tfleet_types::limits::{ADMIN_CALLS_FACTOR, CALLS_PER_SECOND};
use tfleet_types::{
    ADMIN_TOKEN_HINT, AuditAction, Digest, JobId, JobRef, Principal, Problem, ProblemCode,
    RunnerId, RunnerRef, Secret, SecretName, TeamName, Timestamp, Token, TokenId, TokenKind,
};

use crate::storage::db::{Stored, Tx};
use crate::storage::idempotency::already_revoked_error;
use crate::{AuditEvent, Identity, Result};

pub(crate) const USER_TOKEN_PREFIX: &str = "tfleet.";

pub(crate) fn random_text(entropy: &dyn Entropy) -> String {
    format!("{:032x}{:032x}", entropy.draw(), entropy.draw())
}

pub(crate) fn unauthenticated() -> Problem {
    Problem::new(ProblemCode::Unauthenticated, "the token is not valid").hint(format!(
        "if it has expired or was revoked, ask an admin for another; or {ADMIN_TOKEN_HINT}"
    ))
}

/// What a signed token says.
pub trait Claims: Serialize + DeserializeOwned {
    /// Part of what is signed, so that one kind of token never passes for another.
    const KIND: &'static str;
}

/// The claims of a launch token. None is random, so a replayed launch gets the same token.
#[derive(Debug, Serialize, Deserialize)]
pub struct LaunchAccess {
    pub(crate) runner: RunnerRef,
    pub(crate) attempt: u32,
}

/// The claims of a verified runner token.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunnerAccess {
    pub(crate) runner: RunnerRef,
    pub(crate) nonce: Digest,
}

/// The claims of a verified job token.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobAccess {
    pub(crate) job: JobRef,
    pub(crate) epoch: u32,
}

impl LaunchAccess {
    pub fn runner(&self) -> &RunnerId {
        &self.runner.id
    }
}

impl RunnerAccess {
    pub fn runner(&self) -> &RunnerId {
        &self.runner.id
    }
}

impl JobAccess {
    pub fn job(&self) -> &JobId {
        &self.job.id
    }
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

/// Parses the record's id out of a user token or runner key: `PREFIX.TEAM.ID.RANDOM`.
pub(crate) fn record_id(prefix: &str, token: &Secret) -> Option<(TeamName, TokenId)> {
    let (named, _random) = token.expose().strip_prefix(prefix)?.rsplit_once('.')?;
    let (team, id) = named.rsplit_once('.')?;
    Some((team.parse().ok()?, id.parse().ok()?))
}

impl Vault {
    /// Signs a feature's claims, for a link that must work without a token.
    pub async fn sign<C: Claims>(&self, claims: &C) -> Result<Secret> {
        self.sign_as_of(self.now(), claims).await
    }

    /// Gives the same token each time, even across a rotation of the key.
    pub(crate) async fn sign_as_of<C: Claims>(
        &self,
        time: Timestamp,
        claims: &C,
    ) -> Result<Secret> {
        Signer::new(&self.key(self.key_ring(KeyKind::Signing).await?.secret_at(time)).await?)
            .sign(claims)
    }

    pub async fn verify<C: Claims>(&self, token: &Secret) -> Result<C> {
        for version in self.key_ring(KeyKind::Signing).await?.versions {
            if let Ok(claims) = Signer::new(&self.key(&version.secret).await?).verify(token) {
                return Ok(claims);
            }
        }
        Err(unauthenticated().into())
    }
}

fn user_token(team: &TeamName, id: &TokenId, random: &str) -> Secret {
    format!("{USER_TOKEN_PREFIX}{team}.{id}.{random}").into()
}

impl Identity {
    pub(crate) fn count_call(&self, token: Digest, is_admin: bool) -> Result<(), Problem> {
        let (calls, factor) =
            if is_admin { (&self.admin_calls, ADMIN_CALLS_FACTOR) } else { (&self.calls, 1) };
        calls.acquire(token, self.now(), Duration::ZERO).map(drop).map_err(|_| {
            let message = format!(
                "this token is over the limit of {} calls a second",
                CALLS_PER_SECOND * factor
            );
            Problem::new(ProblemCode::RateLimited, message).hint("wait a second")
        })
    }

    /// Creates a token, replacing any that the team had under `id`.
    pub async fn issue_token(
        &self,
        id: TokenId,
        principal: Principal,
        expires_at: Option<Timestamp>,
    ) -> Result<Secret> {
        let secret = self.generate_token(&principal.team, &id);
        self.record_token(Token::new(id, principal, secret.digest(), expires_at)).await?;
        Ok(secret)
    }

    /// Creates the secret `admin-token` if it is missing, and registers it as the default team's
    /// admin token. Deleting the secret therefore rotates the token.
    pub async fn ensure_admin_token(&self) -> Result<Secret> {
        let (id, principal, name) =
            (TokenId::admin(), Principal::admin(), SecretName::admin_token());
        let fresh = self.generate_token(&principal.team, &id);
        let secret = self.ports.secrets.get_or_create(&name, fresh).await?;
        if record_id(USER_TOKEN_PREFIX, &secret) != Some((principal.team.clone(), id.clone())) {
            let problem = Problem::invalid(format!("secret `{name}` does not hold an admin token"));
            return Err(problem.hint("delete it to have one made").into());
        }
        self.record_token(Token::new(id, principal, secret.digest(), None)).await.map(|()| secret)
    }

    /// Creates a token that `caller` asked for, in one commit with `tx`. A request that repeats
    /// `idempotency_key` gets the same token, unless it was revoked.
    pub(crate) async fn grant_token(
        &self,
        caller: &Principal,
        user: &Principal,
        life: Duration,
        idempotency_key: Option<&str>,
        mut tx: Tx,
    ) -> Result<IssuedToken> {
        let request = serde_json::to_string(&("token", user, life))?;
        let seed = self.storage().seed(caller, &request, idempotency_key, &mut tx).await?;
        let (team, id) = (&user.team, TokenId::derived(&seed.id));
        let token = user_token(team, &id, seed.secret.as_str());
        if seed.is_repeat {
            let first = self.db.get::<Token>(&(team.clone(), id.clone())).await?;
            let first = first.filter(|first| first.hash == token.digest());
            let first = first.ok_or_else(|| already_revoked_error(id.as_str()))?;
            return Ok(IssuedToken { token, about: first.record.into() });
        }
        let detail = format!("made {id} for {} as {}", user.name, user.role.as_str());
        let record = Token::new(id, user.clone(), token.digest(), Some(self.now() + life));
        tx.create(&record)?;
        let act = AuditEvent::new(AuditAction::ChangedAccess, &detail).in_team(team);
        tx.create(&self.audit_log().audit_entry(caller, act))?;
        self.db.commit(tx).await?;
        tracing::info!(%team, actor = caller.name, detail, "{}", AuditAction::ChangedAccess.as_str());
        Ok(IssuedToken { token, about: record.into() })
    }

    pub(crate) fn generate_token(&self, team: &TeamName, id: &TokenId) -> Secret {
        user_token(team, id, &self.nonce())
    }

    async fn record_token(&self, token: Token) -> Result<()> {
        let replace = |stored: &mut Option<Token>| {
            *stored = Some(token.clone());
            Ok(())
        };
        self.db.edit(&(token.principal.team.clone(), token.id.clone()), replace).await
    }

    pub async fn authenticate(&self, token: &Secret) -> Result<Principal> {
        Ok(self.verify(token, TokenKind::Api).await?.record.principal)
    }

    pub(crate) async fn verify(&self, token: &Secret, kind: TokenKind) -> Result<Stored<Token>> {
        let (team, id) = record_id(USER_TOKEN_PREFIX, token).ok_or_else(unauthenticated)?;
        let found = self.live_token(&team, &id, &token.digest()).await?;
        if found.kind != kind {
            return Err(unauthenticated().into());
        }
        if let Some((id, hash)) = &found.parent {
            self.live_token(&team, id, hash).await?;
        }
        self.count_call(found.hash.clone(), found.principal.role == tfleet_types::Role::Admin)?;
        Ok(found)
    }

    pub(super) async fn live_token(
        &self,
        team: &TeamName,
        id: &TokenId,
        hash: &Digest,
    ) -> Result<Stored<Token>> {
        let stored = self.db.get::<Token>(&(team.clone(), id.clone())).await?;
        let is_live =
            |it: &Stored<Token>| it.hash == *hash && it.expires_at.is_none_or(|at| self.now() < at);
        Ok(stored.filter(is_live).ok_or_else(unauthenticated)?)
    }

    /// If the provider has an attestor, the token must end with `~` and the machine's identity
    /// proof.
    pub async fn authenticate_launch(&self, token: &Secret) -> Result<LaunchAccess> {
        let (token, proof) = token.expose().split_once('~').unwrap_or((token.expose(), ""));
        let access = self.vault().verify(&token.into()).await?;
        self.agents().check_machine(&access, proof).await?;
        Ok(access)
    }

    pub async fn authenticate_runner(&self, token: &Secret) -> Result<RunnerAccess> {
        self.vault().verify(token).await
    }

    /// Accepts a user's token, or the token of a job that holds its lease.
    pub async fn authenticate_reader(&self, token: &Secret) -> Result<Reader> {
        if !token.expose().starts_with(JobAccess::KIND) {
            return self.authenticate(token).await.map(Reader::User);
        }
        let job = self.agents().leased_job(&self.authenticate_job(token).await?).await?;
        Ok(Reader::Job(Box::new(job)))
    }

    pub async fn authenticate_job(&self, token: &Secret) -> Result<JobAccess> {
        self.vault().verify(token).await
    }
}
