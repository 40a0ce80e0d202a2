//! Handles the commands in pull request comments.

use super::AWAITS_PROMOTION;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_config::{ApplyTime, Permission};
use tfleet_ports::Pull;
use tfleet_types::{Discovery, FoundRoot, Timestamp};

use super::PullState;
use crate::command::{Command, Refusal, Selection, Verb};
use crate::limits::{OVERRIDES, WAITING_COMMANDS};
use crate::markdown::{code, codes, counted};
use crate::pull_record::{Closure, Override, Request, RootSearch, keep_latest};
use crate::root::{ApplyRequest, Consent, Root, Step};

/// Forges report times in whole seconds, and their clocks may differ from ours.
pub(crate) const CLOCK_TOLERANCE: Duration = Duration::from_secs(2);

/// A comment that is addressed to us.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommentCommand {
    pub(crate) comment: u64,
    pub(crate) account: u64,
    pub(crate) login: String,
    pub(crate) line: String,
    pub(crate) at: Timestamp,
}

impl PullState<'_> {
    /// `permission` is the commenter's permission, or the reason that it could not be read.
    pub(crate) fn accept_command(
        &mut self,
        posted: &CommentCommand,
        permission: Result<Permission, Refusal>,
        pull: &Pull,
    ) {
        self.pull_record.mark_processed(posted.comment);
        if let Err(Refusal(refusal)) =
            permission.and_then(|has| self.run_command(posted, has, pull))
        {
            self.pull_record.answer(Some(&posted.login), &refusal);
        }
    }

    fn run_command(
        &mut self,
        posted: &CommentCommand,
        permission: Permission,
        pull: &Pull,
    ) -> Result<(), Refusal> {
        require(permission, Permission::Write, "Commands need")?;
        let command = Command::parse(&posted.line)?;
        if command.commit.as_ref().is_some_and(|commit| commit != pull.head.as_str()) {
            return Err(Refusal::new(format!(
                "The head is {}; `--commit` takes its whole hash.",
                pull.head
            )));
        }
        self.pull_record.shows_help = command.verb == Verb::Help;
        if matches!(command.verb, Verb::Apply | Verb::Cancel | Verb::Unlock) {
            // These commands undo each other, so a delayed one must not override a later one.
            if posted.comment < self.pull_record.last_command_by {
                return Err(Refusal::new(
                    "That reached tfleet after a later command; write it again.",
                ));
            }
            self.pull_record.last_command_by = posted.comment;
        }
        let to_apply = self.repository.pulls.apply_permission;
        match command.verb {
            Verb::Help => return Ok(()),
            Verb::Cancel => {
                return self.cancel(&command.selection, &posted.login, permission >= to_apply);
            }
            Verb::Unlock => {
                require(permission, to_apply, "Unlocking needs")?;
                return self.unlock(&command.selection, &posted.login);
            }
            _ if self.pull_record.closure == Some(Closure::Closed) => {
                return Err(Refusal::new("The pull request is closed."));
            }
            _ if self.pull_record.requests.len() >= WAITING_COMMANDS => {
                return Err(Refusal::new(format!(
                    "{WAITING_COMMANDS} commands are waiting already."
                )));
            }
            Verb::Plan => self.open_root_search(&command, pull)?,
            Verb::Apply => {
                require(permission, to_apply, "Applying needs")?;
                if command.override_reason.is_some() {
                    require(permission, Permission::Admin, "An override needs")?;
                }
                self.check_may_apply(pull)?;
            }
        }
        let by = Some(posted.login.clone());
        self.pull_record.requests.push(Request { command, by, at: posted.at, base_checked: false });
        Ok(())
    }

    fn open_root_search(&mut self, command: &Command, pull: &Pull) -> Result<(), Refusal> {
        match self.pull_record.root_search() {
            None => self.begin_merged(pull),
            // Without the hash, a push just before the comment would run code that nobody reviewed.
            Some(RootSearch::Fork) if command.commit.is_none() => {
                let line = format!("tfleet plan --commit {}", pull.head);
                return Err(Refusal::new(format!(
                    "For a fork, name the commit that you have read: `{line}`."
                )));
            }
            Some(RootSearch::Fork | RootSearch::Draft | RootSearch::Failed { .. }) => {
                self.pull_record.set_root_search(RootSearch::Wanted);
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn check_may_apply(&self, pull: &Pull) -> Result<(), Refusal> {
        let refusal = match (self.repository.pulls.apply, self.pull_record.root_search()) {
            (ApplyTime::Never, _) => "tfleet only plans in this repository.".into(),
            _ if !self.repository.may_apply(&pull.base) => {
                format!("{} is not among the branches that are applied.", code(pull.base.short()))
            }
            (ApplyTime::AfterMerge, _) if self.pull_record.closure.is_none() => {
                "This repository applies after the merge.".into()
            }
            (_, None | Some(RootSearch::Fork | RootSearch::Draft | RootSearch::Failed { .. })) => {
                "There is no plan to apply; comment `tfleet plan` first.".into()
            }
            _ => return Ok(()),
        };
        Err(Refusal(refusal))
    }

    fn select(&self, selection: &Selection) -> Result<Vec<usize>, Refusal> {
        selection.check(self.roots.iter().map(|root| &root.found))?;
        let matches = selection.matcher();
        Ok((0..self.roots.len()).filter(|&index| matches(&self.roots[index].found)).collect())
    }

    fn cancel(
        &mut self,
        selection: &Selection,
        by: &str,
        may_interrupt: bool,
    ) -> Result<(), Refusal> {
        let mut selected = self.select(selection)?;
        let is_asked_for =
            self.pull_record.requests.iter().any(|it| it.command.verb == Verb::Apply);
        selected.retain(|&index| {
            let root = &self.roots[index];
            root.running_job().is_some()
                || root.apply_request.is_some()
                || root.outdated
                || is_asked_for && !selection.is_everything() && root.unspent_plan().is_some()
        });
        if !may_interrupt && selected.iter().any(|&index| self.roots[index].is_applying()) {
            return Err(Refusal::new("Canceling an apply needs admin permission."));
        }
        let was_searching =
            matches!(self.pull_record.root_search(), Some(RootSearch::Running { .. }));
        if selection.is_everything() {
            self.withdraw_root_search();
        }
        if selected.is_empty() && !(was_searching && selection.is_everything()) {
            return Err(Refusal::new("Nothing is running."));
        }
        for index in selected {
            if let Step::Applying { job, .. } = &self.roots[index].step {
                self.cancellations.interrupt.push((job.clone(), by.to_owned()));
            }
            self.discard(index);
        }
        self.pull_record.answer(Some(by), "Canceled.");
        Ok(())
    }

    fn discard(&mut self, index: usize) {
        self.withdraw(index);
        let root = &mut self.roots[index];
        if root.unspent_plan().is_some() {
            root.step = Step::Canceled;
        }
    }

    fn unlock(&mut self, selection: &Selection, by: &str) -> Result<(), Refusal> {
        let mut freed = Vec::new();
        for index in self.select(selection)? {
            self.discard(index);
            freed.push(self.roots[index].workspace.clone());
        }
        if selection.is_everything() {
            self.pull_record.requests.clear();
            freed.extend(self.own_holds().cloned());
        }
        let held = self.own_holds().filter(|workspace| freed.contains(workspace)).count();
        self.cancellations.release.extend(freed);
        let answer = format!("Discarded the plans, and freed {}.", counted(held, "workspace"));
        self.pull_record.answer(Some(by), &answer);
        Ok(())
    }

    /// Takes the next request. It is served only once the roots are known for a base commit that
    /// was read after the request arrived.
    pub(crate) fn next_request(&mut self) -> Option<Request> {
        let is_ready = matches!(self.pull_record.root_search(), Some(RootSearch::Done { .. }))
            && self.pull_record.requests.first()?.base_checked;
        is_ready.then(|| self.pull_record.requests.remove(0))
    }

    /// `discovery` is the result of the last root search.
    pub(crate) fn serve_plan(&mut self, request: &Request, discovery: &Discovery) {
        let selection = &request.command.selection;
        if let Err(Refusal(refusal)) = selection.check(discovery.roots.iter()) {
            return self.pull_record.answer(request.by.as_deref(), &refusal);
        }
        self.pull_record.may_be_large |= selection.is_everything();
        // A root that is named is planned even if the change does not affect it.
        let matches = selection.matcher();
        let is_named = |found: &&FoundRoot| matches(found) && selection.names(found);
        for found in discovery.roots.iter().filter(is_named) {
            if !self.roots.iter().any(|root| root.found.name == found.name) {
                let mut root = self.new_root(found);
                root.kept = true;
                self.roots.push(root);
            }
        }
        let selected = match self.select(selection) {
            Ok(selected) => selected,
            Err(Refusal(refusal)) => {
                return self.pull_record.answer(request.by.as_deref(), &refusal);
            }
        };
        let answer = format!("Planning {}.", counted(selected.len(), "root"));
        self.pull_record.answer(request.by.as_deref(), &answer);
        for index in selected {
            let root = &mut self.roots[index];
            if root.running_job().is_none() {
                root.note = None;
                self.drop_apply_request(index);
                self.start_plan(index);
            }
        }
    }

    /// `unmet` names the requirements that the pull request fails, in Markdown.
    pub(crate) fn serve_apply(&mut self, request: &Request, unmet: &[String]) {
        let Request { command, by, .. } = request;
        let answer = match (unmet, &command.override_reason) {
            ([_, ..], None) => Err(Refusal(format!("Not applied: {}.", unmet.join(", and ")))),
            _ => self
                .select(&command.selection)
                .map(|selected| self.apply_request(request, selected)),
        };
        self.pull_record.answer(by.as_deref(), &answer.unwrap_or_else(|refusal| refusal.0));
    }

    fn apply_request(&mut self, request: &Request, mut selected: Vec<usize>) -> String {
        selected.retain(|&it| {
            !self.roots[it].found.is_removed
                || request.command.selection.names(&self.roots[it].found)
        });
        let unsettled = selected
            .iter()
            .map(|&it| &self.roots[it])
            .filter(|it| !it.is_settled() && !it.found.is_removed);
        let stage = unsettled.map(|it| it.found.stage).min().unwrap_or(u32::MAX);
        let (by, override_reason) = (&request.by, &request.command.override_reason);
        let (mut ordered, mut unseen) = (Vec::new(), Vec::new());
        for index in selected {
            let root = &mut self.roots[index];
            if root.found.stage > stage && root.apply_request.is_none() {
                root.note = Some(AWAITS_PROMOTION.into());
                continue;
            }
            // A comment that was slow to come must not approve a plan that its writer never saw.
            let seen = root.unspent_plan().filter(|plan| plan.at <= request.at + CLOCK_TOLERANCE);
            let consent = match by {
                _ if root.apply_request.is_some() || root.is_applying() => continue,
                None => root.reviewed.take().map(Consent::Same),
                Some(_) => {
                    seen.filter(|_| !root.outdated).map(|it| Consent::Plan(it.clone().into()))
                }
            };
            ordered.extend((consent.is_some() && !root.is_settled()).then_some(index));
            let Some(consent) = consent else {
                unseen.extend((!root.is_settled()).then(|| root.found.name.clone()));
                continue;
            };
            if let Consent::Plan(plan) = &consent {
                (root.step, root.note) = (Step::Planned { plan: (**plan).clone() }, None);
            }
            root.apply_request = Some(ApplyRequest {
                consent,
                by: by.clone(),
                override_reason: override_reason.clone(),
            });
        }

        // A hold or an unselected predecessor drops an apply request at once. Advance first, so
        // that the reply counts only the requests that remain.
        self.advance();
        let count =
            |is: fn(&Root) -> bool| ordered.iter().filter(|&&it| is(&self.roots[it])).count();
        let (started, accepted) =
            (count(Root::is_applying), count(|it| it.apply_request.is_some()));
        if let (Some(by), Some(reason), Some(round), 1..) =
            (by.clone(), override_reason.clone(), &self.pull_record.round, accepted)
        {
            let record = Override { by, reason, commit: round.head.clone() };
            keep_latest(&mut self.pull_record.overrides, record, OVERRIDES);
        }
        let applying = match (started, accepted - started) {
            _ if ordered.is_empty() => "There is nothing to apply.".to_owned(),
            _ if by.is_none() => {
                "The merge applies each plan that comes out as reviewed.".to_owned()
            }
            (0, 0) => "No apply was started; the table says why.".to_owned(),
            (_, 0) => format!("Started applying {}.", counted(started, "root")),
            (0, waiting) => format!("Queued {} to be applied in order.", counted(waiting, "root")),
            (_, waiting) => {
                format!("Started applying {}, and queued {waiting} more.", counted(started, "root"))
            }
        };
        let cause = if by.is_some() { "current plan when you asked" } else { "reviewed plan" };
        match unseen.is_empty() {
            true => applying,
            false => format!("{applying} There was no {cause} for {}.", codes(&unseen)),
        }
    }
}

fn require(has: Permission, least: Permission, what_needs: &str) -> Result<(), Refusal> {
    let name = if least == Permission::Admin { "admin" } else { "write" };
    if has >= least {
        Ok(())
    } else {
        Err(Refusal::new(format!("{what_needs} {name} permission.")))
    }
}
