//! Reconciles a Token. The Secret records which token is current, so a race between two replicas is
//! decided by the write to the Secret, not on the server.

use std::collections::BTreeMap;
use std::time::Duration;

use tfleet_api_types::TokenRequest;
use tfleet_types::{Problem, ProblemCode, TeamName, Timestamp, millis, parse_duration};

use crate::Result;
use crate::connection::Connection;
use crate::context::now;
use crate::kinds::{Common, Issued, ProviderConfig, Token};
use crate::managed::{Managed, Outcome, Pass, Reference, parsed};
use crate::providers::{USER_POLL_INTERVAL, find_token_user};

const USUAL_LIFE: &str = "90d";
const SHORTEST_LIFE: Duration = Duration::from_secs(10);

impl Managed for Token {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    fn references(&self) -> Vec<Reference<'_>> {
        let issued = self.status.as_ref().and_then(|it| it.at_provider.as_ref()?.issued.as_ref());
        let team = self.spec.for_provider.team.as_ref().or(issued.map(|it| &it.team));
        let secret = Reference::Secret(&self.spec.write_connection_secret_to_ref.name);
        team.map(|team| Reference::Team(team))
            .into_iter()
            .chain([secret, Reference::User(&self.spec.for_provider.user)])
            .collect()
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let secret = &pass.resource.spec.write_connection_secret_to_ref.name;
        let mut connection = Connection::open(pass.namespace, pass.resource, secret).await?;
        pass.confirm().await?;
        let (team, request) = pass.wanted().await?;
        let old = connection.note::<Issued>();
        let is_as_asked = |old: &Issued| {
            (&*old.team, &*old.user, &*old.role)
                == (team.as_str(), request.user.as_str(), request.role.as_str())
                && Some(old.life_ms) == request.expires_in_ms
        };
        let works = pass.works(connection.text("token")).await?;
        let kept = old.as_ref().filter(|old| works && is_as_asked(old));
        let issued = match &old {
            Some(old)
                if kept.is_some_and(|it| now() < renewal(it))
                    || works && !pass.may_write(true)? =>
            {
                // The pass that replaced the outdated token may have ended before revoking it.
                if let Some(outdated) = pass.seen.issued.as_ref().filter(|it| it.id != old.id) {
                    pass.revoke(outdated, old.previous_id.as_deref()).await?;
                }
                old.clone()
            }
            _ => {
                pass.may_write(false)?;
                let new = pass.issue(&mut connection, (&team, &request), kept).await?;
                for outdated in old.iter().chain(&pass.seen.issued) {
                    pass.revoke(outdated, new.previous_id.as_deref()).await?;
                }
                new
            }
        };
        if now() < renewal(&issued) {
            pass.look_again_in(renewal(&issued).since(now()));
        }
        (pass.seen.issued, pass.is_managing) = (Some(issued), true);
        Ok(Outcome::Done)
    }

    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let secret = &pass.resource.spec.write_connection_secret_to_ref.name;
        let has_it =
            |config: &ProviderConfig| config.spec.server.credentials.secret_ref.key.name == *secret;
        if let Some(need) = find_token_user(pass.namespace, pass.resource, has_it).await? {
            pass.look_again_in(USER_POLL_INTERVAL);
            return Ok(Outcome::Pending(need));
        }
        let connection = Connection::open(pass.namespace, pass.resource, secret).await;
        let noted = connection.ok().and_then(|connection| connection.note::<Issued>());
        for issued in noted.iter().chain(&pass.seen.issued) {
            pass.revoke(issued, None).await?;
        }
        Ok(Outcome::Done)
    }
}

fn renewal(issued: &Issued) -> Timestamp {
    issued.expires_at - Duration::from_millis(issued.life_ms / 3)
}

impl Pass<'_, Token> {
    async fn wanted(&self) -> Result<(TeamName, TokenRequest)> {
        let wanted = &self.resource.spec.for_provider;
        let life = parse_duration(wanted.expires_in.as_deref().unwrap_or(USUAL_LIFE));
        let life = life.map_err(|fault| Problem::invalid(format!("expiresIn: {fault}")))?;
        if life < SHORTEST_LIFE {
            return Err(Problem::invalid(format!("expiresIn must be at least {SHORTEST_LIFE:?}")));
        }
        let (user, team) = match &wanted.team {
            Some(team) => (parsed(&wanted.user)?, parsed(team)?),
            None => (parsed(&wanted.user)?, self.fleet.caller().await?.team),
        };
        // Require membership. Otherwise a user removed from the team would get a new token at once.
        let highest = self.fleet.members(&team).await?.members.remove(&user).ok_or_else(|| {
            Problem::not_found(format!("{user} is no member of team `{team}`"))
                .hint("add them to its Team, or make a User")
        })?;
        let role = wanted.role.map_or(highest, Into::into);
        Ok((team, TokenRequest { user, role, expires_in_ms: Some(millis(life)) }))
    }

    async fn works(&self, token: Option<&str>) -> Result<bool> {
        let Some(token) = token.filter(|it| it.bytes().all(|byte| byte.is_ascii_graphic())) else {
            return Ok(false);
        };
        match self.fleet.with_token(token.into()).caller().await {
            Err(problem) if problem.code == ProblemCode::Unauthenticated => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    async fn issue(
        &self,
        connection: &mut Connection<'_>,
        (team, request): (&TeamName, &TokenRequest),
        renews: Option<&Issued>,
    ) -> Result<Issued> {
        let made = self.fleet.create_token(team, request).await?;
        let issued = Issued {
            id: made.about.id.to_string(),
            previous_id: renews.map(|old| old.id.clone()),
            team: team.to_string(),
            user: made.about.user,
            role: made.about.role.as_str().into(),
            life_ms: request.expires_in_ms.unwrap_or_default(),
            expires_at: made.about.expires_at.unwrap_or_else(now),
        };
        let data = BTreeMap::from([
            ("token".into(), made.token.expose().into()),
            ("url".into(), self.fleet.url().into()),
        ]);
        if let Err(problem) = connection.write(data, &issued).await {
            self.fleet.revoke_token(team, &made.about.id).await?;
            return Err(problem);
        }
        Ok(issued)
    }

    async fn revoke(&self, issued: &Issued, spare: Option<&str>) -> Result<()> {
        let team = parsed(&issued.team)?;
        let ids: Vec<_> = issued.previous_id.iter().chain([&issued.id]).collect();
        for id in ids {
            if Some(id.as_str()) != spare {
                self.fleet.revoke_token(&team, &parsed(id)?).await?;
            }
        }
        Ok(())
    }
}
