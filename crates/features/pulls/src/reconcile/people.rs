//! Who asks for a pull request's jobs, and who has reviewed it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use tfleet_config::Requirement;
use tfleet_control::{Error, NewJob};
use tfleet_decisions::Authority;
use tfleet_ports::{Account, ForgeResult, Pull};
use tfleet_types::{Principal, Timestamp, WorkspaceRef};

use super::{ForgeView, Reconciler, Result};
use crate::decide::CLOCK_TOLERANCE;
use crate::root::Root;

/// The reviewers of one pass, by the time from which their reviews count.
pub(super) type Reviewers = BTreeMap<Option<Timestamp>, Vec<Principal>>;

impl Reconciler<'_> {
    /// Anyone may approve on a public repository, so an approver needs write permission. Approvals from
    /// before a change of base branch do not count.
    pub(super) async fn approvers(
        &self,
        pull: &Pull,
        since: Option<Timestamp>,
    ) -> ForgeResult<Vec<Account>> {
        let mut approvers = Vec::new();
        for account in
            self.forge.approvers(pull, since.max(self.state.pull_record.retargeted_at)).await?
        {
            if account.id != pull.author.id
                && self.forge.permission(&account).await? >= tfleet_config::Permission::Write
            {
                approvers.push(account);
            }
        }
        Ok(approvers)
    }

    /// An account that is tied to someone who has left the team counts as tied to nobody.
    async fn person(&self, login: &str) -> Result<Principal> {
        let (identity, repository) = (self.control.identity(), self.state.repository);
        match identity.forge_user(repository, login).await {
            Err(Error::Refused(_)) => Ok(repository.untied_account(login)),
            found => Ok(found?),
        }
    }

    /// Gives a root's job the people behind it, in place of the webhook.
    pub(super) async fn name_people(
        &self,
        job: &mut NewJob<'_>,
        root: &Root,
        seen: &ForgeView,
        known: &mut Reviewers,
    ) -> Result<()> {
        let (control, repository, ForgeView::Pull(pull)) =
            (self.control, self.state.repository, seen)
        else {
            return Ok(());
        };
        if !root.is_applying() {
            job.requester = Some(self.person(&pull.author.login).await?);
            return Ok(());
        }
        if let (Some(login), Authority::Vcs { actor, .. }) =
            (root.apply_request.as_ref().and_then(|it| it.by.as_ref()), &mut job.authority)
        {
            *actor = control.identity().forge_user(repository, login).await?;
        }

        let workspace = control
            .workspaces()
            .named(&WorkspaceRef { team: repository.team.clone(), name: root.workspace.clone() })
            .await?
            .workspace;
        let has_rules = control.guardrails(&workspace, None).await?.has_rules();
        if !has_rules && !repository.pulls.require.contains(&Requirement::Approved) {
            return Ok(());
        }
        let shown_at = root.shown.as_ref().map(|(_, at)| *at).or(root.plan().map(|plan| plan.at));
        let since = shown_at.filter(|_| has_rules).map(|at| at - CLOCK_TOLERANCE);
        if let Entry::Vacant(entry) = known.entry(since) {
            let mut reviewers = Vec::new();
            for account in
                super::forge::or_refusal(self.approvers(pull, since).await)?.unwrap_or_default()
            {
                reviewers.push(self.person(&account.login).await?);
            }
            entry.insert(reviewers);
        }
        job.reviewers.clone_from(&known[&since]);
        Ok(())
    }
}
