//! The keys of external runners.

use serde::{Deserialize, Serialize};
use tfleet_api_types::{IssuedKey, KeyRequest, KeyView};
use tfleet_ports::{Key, Query};
use tfleet_types::{
    AuditAction, Digest, Principal, Problem, ProblemCode, Runner, Secret, TeamName, TokenId, limits,
};

use crate::identity::tokens::record_id;
use crate::storage::db::{Core, Record, Tx};
use crate::storage::idempotency::already_revoked_error;
use crate::{AuditEvent, Identity, Result};

const PREFIX: &str = "tfleet-key.";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct RunnerKey {
    about: KeyView,
    hash: Digest,
}

fn partition(team: &TeamName) -> String {
    format!("keys#{team}")
}

impl Record for RunnerKey {
    type Owner = Core;
    type Id = (TeamName, TokenId);

    fn id(&self) -> Self::Id {
        (self.about.team.clone(), self.about.id.clone())
    }

    fn key((team, id): &Self::Id) -> Key {
        Key::new(partition(team), id.as_str())
    }
}

/// Proof that a runner key was verified, with the key's team, pool and tags.
#[derive(Debug)]
pub struct KeyAccess(pub(crate) KeyView);

fn unknown_key() -> Problem {
    Problem::new(ProblemCode::Unauthenticated, "the runner's key is not valid, or was revoked")
        .hint("`tfleet runner key create --pool NAME` makes one")
}

impl Identity {
    async fn keys_of(&self, team: &TeamName) -> Result<Vec<KeyView>> {
        let keys = self.db.list::<RunnerKey>(&Query::new(partition(team), usize::MAX)).await?;
        Ok(keys.into_iter().map(|key| key.record.about).collect())
    }

    pub async fn list_keys(&self, principal: &Principal, team: &TeamName) -> Result<Vec<KeyView>> {
        self.check_admin_of(principal, team, "list the runner keys").await?;
        self.keys_of(team).await
    }

    /// A request that repeats `idempotency_key` gets the same runner key, unless it was revoked.
    pub async fn create_key(
        &self,
        principal: &Principal,
        team: &TeamName,
        KeyRequest { pool: name }: &KeyRequest,
        idempotency_key: Option<&str>,
    ) -> Result<IssuedKey> {
        self.check_admin_of(principal, team, "make the runner keys").await?;
        let pool = self.config().pool(name).filter(|pool| pool.fits_key(team, &pool.tags));
        let pool = pool.ok_or_else(|| {
            Problem::invalid(format!("team `{team}` has no external pool `{name}`"))
                .hint("pass the pool's team with --team; in the config, the pool must have `provider = \"external\"`")
        })?;
        let create = || async {
            let (request, mut tx) = (format!("runner key of {team} for {name}"), Tx::default());
            let seed = self.storage().seed(principal, &request, idempotency_key, &mut tx).await?;
            let id = TokenId::of_a_key(&seed.id);
            let key = Secret::from(format!("{PREFIX}{team}.{id}.{}", seed.secret));
            if seed.is_repeat {
                let first = self.db.get::<RunnerKey>(&(team.clone(), id.clone())).await?;
                let first = first.filter(|first| first.hash == key.digest());
                let first = first.ok_or_else(|| already_revoked_error(id.as_str()))?;
                return Ok(IssuedKey { key, about: first.record.about });
            }
            let count = self.keys_of(team).await?.len();
            limits::check_count("runner keys", count + 1, limits::RUNNER_KEYS)?;

            let act =
                AuditEvent::new(AuditAction::ChangedAccess, format!("made {id} for pool {name}"));
            let about = KeyView {
                id,
                team: team.clone(),
                pool: name.clone(),
                tags: pool.tags.clone(),
                created_by: principal.name.clone(),
                created_at: self.now(),
            };
            tx.create(&RunnerKey { about: about.clone(), hash: key.digest() })?;
            self.db.commit(tx).await?;
            self.audit_log().audit(principal, act.in_team(team)).await?;
            Ok(IssuedKey { key, about })
        };
        self.db.retrying(create).await
    }

    /// Revokes a key and ends the runners that enrolled with it. A running apply continues, so that
    /// its state is saved. Returns `false` if there was no such key.
    pub async fn revoke_key(
        &self,
        principal: &Principal,
        team: &TeamName,
        id: &TokenId,
    ) -> Result<bool> {
        self.check_admin_of(principal, team, "revoke the runner keys").await?;
        let remove = |key: &mut Option<RunnerKey>| Ok(key.take().is_some());
        let was_there = self.db.edit(&(team.clone(), id.clone()), remove).await?;
        for runner in self.fleet().all_runners().await? {
            if runner.external.as_ref().is_some_and(|it| it.team == *team && it.key == *id) {
                self.end_revoked_runner(&runner).await?;
            }
        }
        if was_there {
            self.audit_log()
                .audit(
                    principal,
                    AuditEvent::new(AuditAction::ChangedAccess, format!("revoked {id}"))
                        .in_team(team),
                )
                .await?;
        }
        Ok(was_there)
    }

    async fn end_revoked_runner(&self, runner: &Runner) -> Result<()> {
        self.fleet()
            .edit_runner(&runner.at, |runner| runner.end("its key was revoked"))
            .await
            .map(drop)
    }

    /// Rechecks the key after `runner` is recorded, since an earlier revocation would have missed
    /// it.
    pub(crate) async fn check_key_not_revoked(&self, key: &KeyView, runner: &Runner) -> Result<()> {
        if self.db.get::<RunnerKey>(&(key.team.clone(), key.id.clone())).await?.is_none() {
            self.end_revoked_runner(runner).await?;
            return Err(unknown_key().into());
        }
        Ok(())
    }

    pub async fn authenticate_key(&self, key: &Secret) -> Result<KeyAccess> {
        let id = record_id(PREFIX, key).ok_or_else(|| Problem {
            message: format!("that is not a runner's key, which starts with `{PREFIX}`"),
            ..unknown_key()
        })?;
        let stored = self.db.get::<RunnerKey>(&id).await?;
        let valid = stored.filter(|stored| stored.hash == key.digest());
        let RunnerKey { about, hash } = valid.ok_or_else(unknown_key)?.record;
        self.count_call(hash, false)?;
        Ok(KeyAccess(about))
    }
}
