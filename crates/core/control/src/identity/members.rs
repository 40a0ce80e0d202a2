//! Team membership. A member's tokens never have a higher role than the member.

use std::collections::BTreeSet;
use tfleet_config::Repository;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{
    MemberDeclaration, MembersRequest, MembersView, TokenRequest, check_version,
};
use tfleet_ports::{Key, Query};
use tfleet_types::{
    AuditAction, Principal, Problem, ProblemCode, Role, TeamName, Token, TokenId, UserName, limits,
};

use crate::storage::db::{Core, Record, Stored, committed_unless_raced};
use crate::storage::records::{Membership, partition};
use crate::{AuditEvent, Identity, Result};

/// A user who was removed from a team. Single sign-on refuses them unless they are a member again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Removal {
    team: TeamName,
    user: UserName,
}

fn removals(team: &TeamName) -> String {
    format!("removed#{team}")
}

impl Record for Removal {
    type Owner = Core;
    type Id = (TeamName, String);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.user.as_str().to_ascii_lowercase())
    }

    fn key((team, user): &Self::Id) -> Key {
        Key::new(removals(team), user.as_str())
    }
}

/// Ignores case, since an identity provider may capitalize an e-mail address differently.
pub(super) fn is_same(user: &str, other: &str) -> bool {
    user.eq_ignore_ascii_case(other)
}

impl Membership {
    fn empty(team: &TeamName) -> Self {
        let (manager, members, declared) = Default::default();
        Self { team: team.clone(), version: 0, manager, members, declared }
    }

    fn role_of(&self, user: &str) -> Option<Role> {
        let theirs = self.members.iter().filter(|(it, _)| is_same(it.as_str(), user));
        theirs.map(|(_, role)| *role).min()
    }

    fn changed_by(&self, request: &MembersRequest) -> Result<Self, Problem> {
        let manager = request.manager.clone().filter(|_| !request.release);
        let mut after = Self { manager, members: request.members.clone(), ..self.clone() };
        if let Some(user) = &request.remove {
            after.members.retain(|member, _| !is_same(member.as_str(), user.as_str()));
        }
        for (user, holder) in &self.declared {
            let Some(role) = self.role_of(user.as_str()) else { continue };
            let is_removed = request.remove.iter().any(|it| is_same(it.as_str(), user.as_str()));
            if is_removed || after.role_of(user.as_str()).is_some_and(|new| new != role) {
                return Err(Problem::conflict(format!("member {user} is declared by {holder}"))
                    .hint("change them there, or run `tfleet member release` first"));
            }
            after.members.insert(user.clone(), role);
        }
        if request.release {
            after.declared.clear();
        }
        if after == *self {
            return Ok(after);
        }
        let what = format!("the membership of team `{}`", self.team);
        match (&request.manager, &self.manager) {
            (Some(asker), holder) => asker.check_is(holder.as_ref(), &what)?,
            (None, Some(holder)) => {
                return Err(Problem::conflict(format!("{what} is declared by {holder}"))
                    .hint("change the members there, or run `tfleet member release` to manage them here again"));
            }
            (None, None) => {}
        }
        check_version(request.if_version, self.version, &what)?;
        Ok(Self { version: self.version + 1, ..after })
    }

    fn with_declared(&self, request: &MemberDeclaration) -> Result<Self, Problem> {
        let MemberDeclaration { user, role, manager, release } = request;
        let is_other = |other: &UserName| !is_same(other.as_str(), user.as_str());
        let own = self.declared.iter().find(|(it, _)| !is_other(it)).map(|(_, holder)| holder);
        let of_list = self.role_of(user.as_str()).and(self.manager.as_ref());
        manager.check_is(own.or(of_list), &format!("member {user}"))?;
        let mut after = self.clone();
        after.members.retain(|it, _| is_other(it));
        after.declared.retain(|it, _| is_other(it));
        if let Some(role) = role {
            after.members.insert(user.clone(), *role);
            after.declared.extend((!release).then(|| (user.clone(), manager.clone())));
        }
        after.version += u64::from(after != *self);
        Ok(after)
    }

    fn changes_since(&self, before: &Self, gone: &BTreeSet<&UserName>) -> String {
        let new =
            self.members.iter().filter(|(name, role)| before.members.get(*name) != Some(role));
        let changes = new.map(|(name, role)| format!("{name} is {}", role.as_str()));
        let gone = gone.iter().map(|name| format!("{name} is out"));
        let changes: Vec<_> = changes.chain(gone).collect();
        format!("members, version {}: {}", self.version, changes.join(", "))
    }
}

impl Identity {
    async fn membership(&self, team: &TeamName) -> Result<Membership> {
        Ok(self.db.get(team).await?.map_or_else(|| Membership::empty(team), |it| it.record))
    }

    async fn tokens_of(&self, team: &TeamName) -> Result<Vec<Stored<Token>>> {
        let mut tokens =
            self.db.list::<Token>(&Query::new(partition::tokens(team), usize::MAX)).await?;
        tokens.retain(|token| token.id != TokenId::admin());
        Ok(tokens)
    }

    async fn members_view(&self, membership: Membership) -> Result<MembersView> {
        let all = Query::new(removals(&membership.team), usize::MAX);
        let removed = self.db.list::<Removal>(&all).await?.into_iter().map(|it| it.record.user);
        let removed = removed.filter(|user| membership.role_of(user.as_str()).is_none()).collect();
        let Membership { team, version, manager, members, .. } = membership;
        Ok(MembersView { team, version, manager, members, removed })
    }

    pub async fn show_members(
        &self,
        principal: &Principal,
        team: &TeamName,
    ) -> Result<MembersView> {
        if *team != principal.team {
            self.check_admin_of(principal, team, "see the members").await?;
        }
        self.members_view(self.membership(team).await?).await
    }

    /// Replaces a team's members. A request that matches the current members changes nothing.
    pub async fn set_members(
        &self,
        principal: &Principal,
        team: &TeamName,
        request: &MembersRequest,
    ) -> Result<MembersView> {
        self.check_admin_of(principal, team, "change the members").await?;

        if let Some(user) = &request.remove {
            self.check_has_access(team, user).await?;
        }
        self.change_members(principal, team, request.remove.as_ref(), |it| it.changed_by(request))
            .await
    }

    pub async fn declare_member(
        &self,
        principal: &Principal,
        team: &TeamName,
        request: &MemberDeclaration,
    ) -> Result<MembersView> {
        self.check_admin_of(principal, team, "change the members").await?;
        self.change_members(principal, team, None, |it| it.with_declared(request)).await
    }

    /// `remove` loses their access even if they were no member.
    async fn change_members(
        &self,
        principal: &Principal,
        team: &TeamName,
        remove: Option<&UserName>,
        change: impl Fn(&Membership) -> Result<Membership, Problem>,
    ) -> Result<MembersView> {
        let set = || async {
            let stored = self.db.get::<Membership>(team).await?;
            let before = stored.as_deref().cloned().unwrap_or_else(|| Membership::empty(team));
            let after = change(&before)?;
            limits::check_count("members", after.members.len(), limits::MEMBERS)?;
            limits::check_json("the list of members", &after, limits::USER_LIST_BYTES)?;
            let mut gone: BTreeSet<_> = before.members.keys().chain(remove).collect();
            gone.retain(|user| after.role_of(user.as_str()).is_none());
            if after == before && gone.is_empty() {
                return Ok(after);
            }
            for &user in &gone {
                let removal = Removal { team: team.clone(), user: user.clone() };
                committed_unless_raced(self.db.change(None, Some(&removal)).await)?;
            }
            // Revoke before the write, since after a crash nothing would show who had left. Revoke
            // again after it, to catch a token created in between.
            self.revoke_outgrown(&after, &gone).await?;
            self.db.change(stored.as_ref(), Some(&after)).await?;
            self.revoke_outgrown(&after, &gone).await?;
            let act =
                AuditEvent::new(AuditAction::ChangedAccess, after.changes_since(&before, &gone));
            self.audit_log().audit(principal, act.in_team(team)).await?;
            Ok(after)
        };
        self.members_view(self.db.retrying(set).await?).await
    }

    /// Refuses to remove an unknown name, since a typo would leave the intended user with access.
    /// If the team uses single sign-on, any name could be a user's, so all are accepted.
    async fn check_has_access(&self, team: &TeamName, user: &UserName) -> Result<()> {
        let mut groups = self.config().oidc.iter().flat_map(|oidc| &oidc.groups);
        let is_theirs = |token: &Stored<Token>| is_same(user.as_str(), &token.principal.name);
        if groups.any(|group| group.team == *team)
            || self.membership(team).await?.role_of(user.as_str()).is_some()
            || self.tokens_of(team).await?.iter().any(is_theirs)
        {
            return Ok(());
        }
        let message = format!("{user} is no member of team `{team}`, and has no token there");
        Err(Problem::not_found(message).hint("see `tfleet member list` and `token list`").into())
    }

    /// Revokes the tokens of removed users, and tokens above their member's role. Repeats until
    /// none is left, since a session can create a token until it is revoked.
    async fn revoke_outgrown(
        &self,
        membership: &Membership,
        gone: &BTreeSet<&UserName>,
    ) -> Result<()> {
        let is_outgrown = |Principal { name, role, .. }: &Principal| match membership.role_of(name)
        {
            Some(highest) => *role > highest,
            None => gone.iter().any(|user| is_same(user.as_str(), name)),
        };
        loop {
            let mut tokens = self.tokens_of(&membership.team).await?;
            tokens.retain(|token| is_outgrown(&token.principal));
            if tokens.is_empty() {
                return Ok(());
            }
            for token in tokens {
                self.db.edit(&token.id(), |it: &mut Option<Token>| Ok(it.take())).await?;
            }
        }
    }

    /// Who an account at the repository's forge is: a member, if the config ties it to one.
    pub async fn forge_user(&self, repository: &Repository, login: &str) -> Result<Principal> {
        let team = repository.team.clone();
        Ok(match self.config().member_for(repository, login) {
            Some(user) => {
                let role = self.membership(&team).await?.role_of(user.as_str());
                let gone = || {
                    Problem::new(
                        ProblemCode::Forbidden,
                        format!("{login} is tied to {user}, who is no member of team `{team}`"),
                    )
                    .hint("`tfleet member set` adds them")
                };
                Principal::new(team.clone(), user.as_str(), role.ok_or_else(gone)?)
            }
            None => repository.untied_account(login),
        })
    }

    /// The role that the user's groups grant, capped at their role as a member. Returns `None` for
    /// a user who was removed.
    pub(crate) async fn role_by_sign_on(
        &self,
        team: &TeamName,
        user: &str,
        granted: Role,
    ) -> Result<Option<Role>> {
        if let Some(highest) = self.membership(team).await?.role_of(user) {
            return Ok(Some(granted.min(highest)));
        }
        let removal = self.db.get::<Removal>(&(team.clone(), user.to_ascii_lowercase())).await?;
        Ok(removal.is_none().then_some(granted))
    }

    pub(crate) async fn check_within_membership(
        &self,
        team: &TeamName,
        TokenRequest { user, role, .. }: &TokenRequest,
    ) -> Result<()> {
        let highest = self.membership(team).await?.role_of(user.as_str());
        let Some(highest) = highest.filter(|highest| role > highest) else { return Ok(()) };
        let message = format!("{user} is a member of team `{team}` as {}", highest.as_str());
        Err(Problem::new(ProblemCode::Forbidden, message)
            .hint("ask for that role or a lower one, or raise theirs with `tfleet member set`")
            .into())
    }
}
