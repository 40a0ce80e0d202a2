//! Browser sessions. Each is stored as a token, so it is listed, revoked and expired like one.

use std::collections::BTreeSet;
use std::time::Duration;
use tfleet_types::GroupName;

use tfleet_api_types::{IssuedToken, SignInTicket};
use tfleet_types::{
    AuditAction, Digest, Grants, Principal, Problem, ProblemCode, Secret, SecretName, TeamName,
    Timestamp, Token, TokenId, TokenKind, UserName,
};

use crate::identity::tokens::{USER_TOKEN_PREFIX, record_id, unauthenticated};
use crate::storage::db::{Record, Stored, Tx, committed_unless_raced};
use crate::{AuditEvent, Error, Identity, Result};

pub const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
/// Short, because a ticket appears in a URL and on a browser's command line.
const TICKET_LIFE: Duration = Duration::from_secs(120);

pub struct Session(pub(super) Stored<Token>);

impl Session {
    /// The prefix of a session's secret, which identifies the session but grants no access.
    pub fn name_in(secret: &Secret) -> &str {
        secret.expose().trim_end_matches(|c| c != '.')
    }

    pub fn principal(&self) -> &Principal {
        &self.0.principal
    }

    /// The teams that the session may switch to. Empty unless it began by single sign-on.
    pub fn teams(&self) -> &Grants {
        &self.0.teams
    }
}

fn forbidden(message: impl Into<String>) -> Problem {
    Problem::new(ProblemCode::Forbidden, message)
}

fn removed(user: &str, team: &TeamName) -> Problem {
    forbidden(format!("{user} was removed from team `{team}`"))
        .hint("an admin can add them again with `tfleet member set`")
}

impl Identity {
    pub async fn session(&self, cookie: &Secret) -> Result<Session> {
        self.verify(cookie, TokenKind::Session).await.map(Session)
    }

    pub(super) fn draft(
        &self,
        kind: TokenKind,
        principal: Principal,
        until: Timestamp,
    ) -> (Secret, Token) {
        let id = TokenId::of_a_session(&Digest::of(self.nonce()));
        let secret = self.generate_token(&principal.team, &id);
        let token = Token { kind, ..Token::new(id, principal, secret.digest(), Some(until)) };
        (secret, token)
    }

    fn draft_from(&self, from: &Token, kind: TokenKind, life: Duration) -> (Secret, Token) {
        let (secret, token) = self.draft(kind, from.principal.clone(), self.now() + life);
        let parent = from.parent.clone().unwrap_or_else(|| (from.id.clone(), from.hash.clone()));
        (secret, Token { parent: Some(parent), ..token })
    }

    pub async fn issue_ticket(&self, token: &Secret) -> Result<SignInTicket> {
        let from = self.verify(token, TokenKind::Api).await?;
        let (ticket, record) = self.draft_from(&from, TokenKind::Ticket, TICKET_LIFE);
        self.db.change(None, Some(&record)).await?;
        Ok(SignInTicket { ticket, expires_at: self.now() + TICKET_LIFE })
    }

    /// Whether `ticket` is for a different user than the session with this
    /// [name](Session::name_in).
    pub async fn would_change_user(&self, session: &str, ticket: &Secret) -> bool {
        let Some(id) = record_id(USER_TOKEN_PREFIX, &session.into()) else { return false };
        let both = futures_util::try_join!(
            self.db.get::<Token>(&id),
            self.verify(ticket, TokenKind::Ticket)
        );
        both.is_ok_and(|(old, ticket)| old.is_some_and(|old| old.principal != ticket.principal))
    }

    /// Exchanges a user's token, or a ticket, for a session cookie.
    pub async fn sign_in(&self, secret: &Secret, kind: TokenKind) -> Result<Secret> {
        let from = self.verify(secret, kind).await?;
        let (cookie, session) = self.draft_from(&from, TokenKind::Session, SESSION_LIFE);
        let how =
            format!("with the token `{}`", from.parent.as_ref().map_or(&from.id, |(id, _)| id));
        self.open_session(&session, &how, Some(&from).filter(|_| kind != TokenKind::Api)).await?;
        Ok(cookie)
    }

    /// Signs in a user verified by the identity provider, with the teams that `groups` grants.
    /// Returns the name that the user first signed in with, and the session cookie.
    pub async fn sign_in_as(
        &self,
        subject: &str,
        claimed: &UserName,
        groups: &[&str],
    ) -> Result<(UserName, Secret)> {
        let (named, groups) = (
            self.config().named_groups(groups),
            self.config().oidc.iter().flat_map(|it| it.grants(groups)).collect::<Grants>(),
        );
        let mut refusal = forbidden(format!("{claimed} is in no group that has a team here"))
            .hint("an admin maps groups to teams in `oidc.groups`");
        // Check before linking the name, so that a user with no team cannot claim one.
        if groups.is_empty() {
            return Err(refusal.into());
        }
        let user = self.linked_name(subject, claimed).await?;
        let mut teams = Grants::new();
        for (team, role) in groups {
            match self.role_by_sign_on(&team, user.as_str(), role).await? {
                Some(_) => drop(teams.insert(team, role)),
                None => refusal = removed(user.as_str(), &team),
            }
        }
        let first = teams.keys().next().cloned().ok_or(refusal)?;
        let cookie = self.enter((user.as_str(), named), teams, &first, None).await?;
        Ok((user, cookie))
    }

    /// The new session ends when the old would have.
    pub async fn switch_team(&self, Session(old): &Session, team: &TeamName) -> Result<Secret> {
        self.enter(
            (&old.principal.name, old.principal.groups.clone()),
            old.teams.clone(),
            team,
            Some(old),
        )
        .await
    }

    async fn enter(
        &self,
        (user, groups): (&str, BTreeSet<GroupName>),
        teams: Grants,
        team: &TeamName,
        old: Option<&Stored<Token>>,
    ) -> Result<Secret> {
        let granted =
            *teams.get(team).ok_or_else(|| forbidden(format!("{user} is not in team `{team}`")))?;
        let current_role = || self.role_by_sign_on(team, user, granted);
        let role = current_role().await?.ok_or_else(|| removed(user, team))?;
        let principal = Principal { groups, ..Principal::new(team.clone(), user, role) };
        let until = old.and_then(|old| old.expires_at).unwrap_or(self.now() + SESSION_LIFE);
        let (cookie, session) = self.draft(TokenKind::Session, principal, until);
        let how = format!("by single sign-on, as {}", role.as_str());
        self.open_session(&Token { teams, ..session }, &how, old).await?;
        // A membership change since the first check would have missed this session, so check again.
        if current_role().await? < Some(role) {
            return Err(Error::Raced);
        }
        Ok(cookie)
    }

    async fn open_session(
        &self,
        session: &Token,
        how: &str,
        spent: Option<&Stored<Token>>,
    ) -> Result<()> {
        let mut tx = Tx::default();
        tx.create(session)?;
        tx.change(spent, None)?;
        tx.create(
            &self
                .audit_log()
                .audit_entry(&session.principal, AuditEvent::new(AuditAction::SignedIn, how)),
        )?;
        Ok(committed_unless_raced(self.db.commit(tx).await)?
            .then_some(())
            .ok_or_else(unauthenticated)?)
    }

    pub async fn sign_out(&self, Session(session): &Session) -> Result<()> {
        committed_unless_raced(self.db.change(Some(session), None).await).map(drop)
    }

    /// Issues a token for the CLI. Only single sign-on sessions may ask: a user who signed in with
    /// a token could otherwise extend their access past that token's end.
    pub async fn issue_own_token(
        &self,
        Session(session): &Session,
        idempotency_key: Option<&str>,
    ) -> Result<IssuedToken> {
        let oidc = self.config().oidc.as_ref().filter(|_| session.parent.is_none());
        let oidc =
            oidc.ok_or_else(|| forbidden("only single sign-on gives a token of your own"))?;
        let grant = || async {
            // A session that is revoked meanwhile must leave no token behind.
            let mut tx = Tx::default();
            tx.require(&self.db.get::<Token>(&session.id()).await?.ok_or_else(unauthenticated)?)?;
            let user = &session.principal;
            self.grant_token(user, user, oidc.token_life, idempotency_key, tx).await
        };
        self.db.retrying(grant).await
    }

    /// Returns `None` for a public OIDC client, which has no secret.
    pub async fn oidc_client_secret(&self) -> Result<Option<Secret>> {
        Ok(self.ports.secrets.get(&SecretName::oidc_client_secret()).await?)
    }
}
