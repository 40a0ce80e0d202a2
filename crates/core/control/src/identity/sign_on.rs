//! Links user names to single sign-on accounts. A name such as an e-mail address can change owner
//! at the identity provider, so it is tied to the account (`sub`) that first signed in with it.

use serde::{Deserialize, Serialize};
use tfleet_ports::{Key, Query};
use tfleet_types::{AuditAction, Digest, Principal, Problem, ProblemCode, UserName};

use crate::storage::db::{Core, Record};
use crate::{AuditEvent, Identity, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Link {
    /// A hash of the issuer and the client id, since Entra ID gives each client its own subjects.
    provider: Digest,
    subject: Digest,
    user: UserName,
}

fn links_of(provider: &Digest, subject: &Digest) -> Query {
    Query::new(format!("subjects#{provider}"), 1).prefix(subject.as_str())
}

/// Ignores case, since a provider may capitalize an e-mail address differently.
fn link_id(provider: &Digest, user: &UserName) -> (Digest, String) {
    (provider.clone(), user.as_str().to_ascii_lowercase())
}

impl Record for Link {
    type Owner = Core;
    type Id = (Digest, String);

    fn id(&self) -> Self::Id {
        link_id(&self.provider, &self.user)
    }

    fn key((provider, user): &Self::Id) -> Key {
        Key::new(format!("sign-on#{provider}"), user.as_str())
    }

    fn indexes(&self) -> Vec<Key> {
        let Query { partition, prefix, .. } = links_of(&self.provider, &self.subject);
        vec![Key::new(partition, prefix)]
    }
}

impl Identity {
    fn identity_provider(&self) -> Result<Digest, Problem> {
        let oidc = self.config().oidc.as_ref();
        let oidc = oidc.ok_or_else(|| Problem::not_found("this server has no single sign-on"))?;
        Ok(Digest::of(format!("{}\0{}", oidc.issuer.trim_end_matches('/'), oidc.client_id)))
    }

    /// The name that `subject` first signed in with. A new subject gets `claimed`, if that is free.
    pub(crate) async fn linked_name(&self, subject: &str, claimed: &UserName) -> Result<UserName> {
        let (provider, subject) = (self.identity_provider()?, Digest::of(subject));
        let link = || async {
            let own = self.db.entries::<Link>(&links_of(&provider, &subject)).await?;
            if let Some(link) = self.db.follow(own).await?.pop() {
                return Ok(link.record.user);
            }
            match self.db.get::<Link>(&link_id(&provider, claimed)).await? {
                Some(link) if link.subject == subject => return Ok(link.record.user),
                Some(_) => return Err(taken(claimed).into()),
                None => {}
            }
            let (provider, subject) = (provider.clone(), subject.clone());
            self.db.change(None, Some(&Link { provider, subject, user: claimed.clone() })).await?;
            Ok(claimed.clone())
        };
        self.db.retrying(link).await
    }

    /// Frees `user` for the next account that signs in with that name.
    pub async fn unlink_user(&self, principal: &Principal, user: &UserName) -> Result<()> {
        principal.require_fleet_admin("unlink a user")?;
        let id = link_id(&self.identity_provider()?, user);
        if self.db.edit(&id, |link: &mut Option<Link>| Ok(link.take())).await?.is_none() {
            return Err(Problem::not_found(format!("nobody has signed in as {user}")).into());
        }
        let what = format!("{user} is unlinked from their single sign-on account");
        self.audit_log().audit(principal, AuditEvent::new(AuditAction::ChangedAccess, what)).await
    }
}

fn taken(user: &UserName) -> Problem {
    let message = format!("{user} belongs to another account at the identity provider");
    Problem::new(ProblemCode::Forbidden, message)
        .hint(format!("an admin can hand the name over with `tfleet member unlink {user}`"))
}
