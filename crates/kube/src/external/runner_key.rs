//! Reconciles a RunnerKey. As with a Token, the write to the Secret decides a race between replicas.

use std::collections::BTreeMap;

use crate::Result;
use crate::connection::Connection;
use crate::kinds::{Common, RunnerKey, RunnerKeyObservation};
use crate::managed::{Managed, Outcome, Pass, Reference, parsed};

impl Managed for RunnerKey {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    fn references(&self) -> Vec<Reference<'_>> {
        vec![Reference::Secret(&self.spec.write_connection_secret_to_ref.name)]
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let wanted = &pass.resource.spec.for_provider;
        let mut connection = pass.connection().await?;
        pass.confirm().await?;
        let team = pass.team(wanted.team.as_deref(), &pass.seen.team).await?;
        let noted = connection.note::<RunnerKeyObservation>();
        let mut keys = pass.fleet.keys(&team).await?.into_iter();
        let key = keys.find(|key| noted.as_ref().is_some_and(|it| it.id == key.id.as_str()));
        let current = match (key, &noted) {
            (Some(key), Some(noted))
                if key.pool.as_str() == wanted.pool || !pass.may_write(true)? =>
            {
                noted.clone()
            }
            _ => {
                pass.may_write(false)?;
                let made = pass.fleet.create_key(&team, parsed(&wanted.pool)?).await?;
                let new =
                    RunnerKeyObservation { team: team.to_string(), id: made.about.id.to_string() };
                let data = BTreeMap::from([
                    ("key".into(), made.key.expose().into()),
                    ("url".into(), pass.fleet.url().into()),
                ]);
                if let Err(problem) = connection.write(data, &new).await {
                    return pass.revoke(&new).await.and(Err(problem));
                }
                new
            }
        };
        for old in noted.iter().chain([&pass.seen]).filter(|old| **old != current) {
            pass.revoke(old).await?;
        }
        (pass.seen, pass.is_managing) = (current, true);
        Ok(Outcome::Done)
    }

    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let noted = pass.connection().await.ok().and_then(|it| it.note());
        for key in noted.iter().chain([&pass.seen]) {
            pass.revoke(key).await?;
        }
        Ok(Outcome::Done)
    }
}

impl<'a> Pass<'a, RunnerKey> {
    async fn connection(&self) -> Result<Connection<'a>> {
        let secret = &self.resource.spec.write_connection_secret_to_ref.name;
        Connection::open(self.namespace, self.resource, secret).await
    }

    async fn revoke(&self, key: &RunnerKeyObservation) -> Result<()> {
        if !key.id.is_empty() {
            self.fleet.revoke_key(&parsed(&key.team)?, &parsed(&key.id)?).await?;
        }
        Ok(())
    }
}
