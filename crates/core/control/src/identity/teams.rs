//! Teams and their users' tokens. An admin manages their own team. The default team's admins,
//! called fleet admins, manage every team.

use std::collections::BTreeSet;
use std::time::Duration;

use tfleet_api_types::{IssuedToken, Page, PageQuery, TeamView, TokenRequest, TokenView};
use tfleet_ports::Query;
use tfleet_types::{
    AuditAction, Principal, Problem, Role, TeamName, Token, TokenId, TokenKind, limits,
};

use crate::jobs::views::{next_cursor, page_query};
use crate::storage::db::{Stored, Tx, committed_unless_raced};
use crate::storage::records::{Team, partition};
use crate::{AuditEvent, Error, Identity, Result};

const USUAL_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);

impl Identity {
    async fn stored_teams(&self) -> Result<BTreeSet<TeamName>> {
        let stored = self.db.list::<Team>(&Query::new(partition::TEAMS, usize::MAX)).await?;
        Ok(stored.into_iter().map(|team| team.record.name).collect())
    }

    /// The teams that the config gives a repository, a pool or an OIDC group.
    fn configured_teams(&self) -> impl Iterator<Item = &TeamName> {
        let of_pools = self.config().pools.iter().flat_map(|pool| &pool.teams);
        let of_groups = self.config().oidc.iter().flat_map(|oidc| &oidc.groups).map(|it| &it.team);
        of_pools.chain(of_groups).chain(self.config().repositories.iter().map(|it| &it.team))
    }

    pub async fn teams(&self) -> Result<BTreeSet<TeamName>> {
        let mut teams = self.stored_teams().await?;
        teams.extend(self.configured_teams().cloned().chain([TeamName::default()]));
        Ok(teams)
    }

    /// Stores the configured teams. A team removed from the config keeps its tokens and states, so
    /// it must stay listed.
    pub(crate) async fn remember_teams(&self) -> Result<()> {
        let mut named: BTreeSet<_> = self.configured_teams().cloned().collect();
        named.remove(&TeamName::default());
        if !named.is_empty() {
            for name in named.difference(&self.stored_teams().await?) {
                committed_unless_raced(
                    self.db.change(None, Some(&Team { name: name.clone() })).await,
                )?;
            }
        }
        Ok(())
    }

    /// Fails unless `principal` is an admin of `team` or a fleet admin, and `team` exists.
    pub async fn check_admin_of(
        &self,
        principal: &Principal,
        team: &TeamName,
        action: &str,
    ) -> Result<()> {
        if principal.team == *team {
            return Ok(principal.require(Role::Admin, action)?);
        }
        principal.require_fleet_admin(&format!("{action} of another team"))?;
        if !self.teams().await?.contains(team) {
            let problem = Problem::not_found(format!("there is no team `{team}`"));
            return Err(problem
                .hint(format!(
                    "see `tfleet team list`, or make it with `tfleet team create {team}`"
                ))
                .into());
        }
        Ok(())
    }

    pub async fn list_teams(&self, principal: &Principal) -> Result<Vec<TeamView>> {
        let teams = match principal.is_fleet_admin() {
            true => self.teams().await?,
            false => BTreeSet::from([principal.team.clone()]),
        };
        Ok(teams.into_iter().map(|name| TeamView { name }).collect())
    }

    /// Creating a team that already exists changes nothing.
    pub async fn create_team(
        &self,
        principal: &Principal,
        TeamView { name }: TeamView,
    ) -> Result<TeamView> {
        principal.require_fleet_admin("make a team")?;
        let teams = self.teams().await?;
        if !teams.contains(&name) {
            limits::check_count("teams", teams.len() + 1, limits::TEAMS)?;
        }
        if committed_unless_raced(self.db.change(None, Some(&Team { name: name.clone() })).await)?
            && !teams.contains(&name)
        {
            self.audit_log()
                .audit(
                    principal,
                    AuditEvent::new(AuditAction::ChangedAccess, "made the team").in_team(&name),
                )
                .await?;
        }
        Ok(TeamView { name })
    }

    /// A request that repeats `idempotency_key` gets the same token, unless it was revoked.
    pub async fn create_token(
        &self,
        principal: &Principal,
        team: &TeamName,
        request: &TokenRequest,
        idempotency_key: Option<&str>,
    ) -> Result<IssuedToken> {
        self.check_admin_of(principal, team, "make the tokens").await?;
        self.check_within_membership(team, request).await?;
        let life = request.expires_in_ms.map_or(USUAL_LIFE, Duration::from_millis);
        if life.is_zero() || life > limits::TOKEN_LIFE {
            let days = limits::TOKEN_LIFE.as_secs() / (24 * 3600);
            let message =
                format!("a token must expire within {days} days, and its lifetime cannot be zero");
            return Err(Problem::invalid(message).into());
        }
        let issued_by = principal.as_issuer();
        limits::check_count(
            "admins who have made each other's tokens",
            issued_by.len(),
            limits::APPROVALS,
        )?;
        let user = Principal {
            issued_by,
            ..Principal::new(team.clone(), request.user.as_str(), request.role)
        };
        let grant = || self.grant_token(principal, &user, life, idempotency_key, Tx::default());
        self.db.retrying(grant).await
    }

    pub async fn list_tokens(
        &self,
        principal: &Principal,
        team: &TeamName,
        page: &PageQuery,
    ) -> Result<Page<TokenView>> {
        self.check_admin_of(principal, team, "list the tokens").await?;
        let query = page_query(partition::tokens(team), page)?;
        let mut tokens = self.db.list::<Token>(&query).await?;
        let next = next_cursor(&mut tokens, &query, |token| token.id.to_string());
        Ok(Page { items: self.without_dead_sessions(tokens).await?, next })
    }

    async fn without_dead_sessions(&self, tokens: Vec<Stored<Token>>) -> Result<Vec<TokenView>> {
        let mut listed = Vec::new();
        for Stored { record: token, .. } in tokens {
            let has_ended = token.kind != TokenKind::Api && token.expires_at <= Some(self.now());
            let is_orphan = match &token.parent {
                Some((id, hash)) => match self.live_token(&token.principal.team, id, hash).await {
                    Err(Error::Refused(_)) => true,
                    found => found.map(|_| false)?,
                },
                None => false,
            };
            if !has_ended && !is_orphan {
                listed.push(token.into());
            }
        }
        Ok(listed)
    }

    /// The team's tokens and sessions for an admin, or with `only_own` the caller's.
    pub async fn all_tokens(
        &self,
        principal: &Principal,
        team: &TeamName,
        only_own: bool,
    ) -> Result<Vec<TokenView>> {
        if !only_own || *team != principal.team {
            self.check_admin_of(principal, team, "list the tokens").await?;
        }
        let mut all =
            self.db.list::<Token>(&Query::new(partition::tokens(team), usize::MAX)).await?;
        all.retain(|it| !only_own || it.principal.name == principal.name);
        self.without_dead_sessions(all).await
    }

    /// Returns `false` if there was no such token.
    pub async fn revoke_token(
        &self,
        principal: &Principal,
        team: &TeamName,
        id: &TokenId,
    ) -> Result<bool> {
        let token = self.db.get::<Token>(&(team.clone(), id.clone())).await?;
        let is_own = |it: &Principal| {
            (&it.team, &it.name) == (&principal.team, &principal.name) && it.role <= principal.role
        };
        if !token.is_some_and(|it| is_own(&it.principal)) {
            self.check_admin_of(principal, team, "revoke the tokens").await?;
        }
        if *id == TokenId::admin() {
            let problem =
                Problem::invalid("the first admin token can be replaced, but not revoked");
            return Err(problem
                .hint("delete admin.token and restart; on AWS, delete its parameter")
                .into());
        }
        let remove = |token: &mut Option<Token>| Ok(token.take());
        let Some(token) = self.db.edit(&(team.clone(), id.clone()), remove).await? else {
            return Ok(false);
        };
        let detail = format!("revoked {id} of {}", token.principal.name);
        self.audit_log()
            .audit(principal, AuditEvent::new(AuditAction::ChangedAccess, detail).in_team(team))
            .await?;
        Ok(true)
    }
}
