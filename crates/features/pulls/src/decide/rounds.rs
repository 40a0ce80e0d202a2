//! Follows the forge: each new commit begins a round, and a root search finds its affected roots.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tfleet_config::{ApplyTime, OnPush};
use tfleet_ports::{Pull, PullStatus};
use tfleet_types::{CommitHash, Discovery, FoundRoot, GitRef, JobId, limits};

use super::PullState;
use super::requests::CLOCK_TOLERANCE;
use crate::command::{Command, Verb};
use crate::limits::{ERROR_BYTES, REMARKS, ROOT_BYTES};
use crate::markdown::{code, printable};
use crate::pull_record::{Closure, Request, RootSearch, Round, RoundKind, ShortList, keep_latest};
use crate::root::{ApplyRequest, Root, Step, id_of};

/// An older merge is never applied, whatever event reports it.
const RECENT_MERGE: Duration = Duration::from_secs(7 * 24 * 3600);
const REMARK_BYTES: usize = 400;

impl PullState<'_> {
    pub(crate) fn follow_pull(&mut self, pull: &Pull) {
        match (&pull.state, self.pull_record.closure) {
            (PullStatus::Open, _) => self.follow_open(pull),
            (PullStatus::Closed, None) => self.close(Closure::Closed),
            (PullStatus::Merged { at, .. }, None | Some(Closure::Closed)) => {
                let applies_now = self.repository.pulls.apply == ApplyTime::AfterMerge
                    && self.repository.may_apply(&pull.base)
                    && self.now.since(*at) < RECENT_MERGE;
                let is_reviewed = self.is_current(pull);
                for root in self.roots.iter_mut().filter(|it| is_reviewed && it.step != Step::Void)
                {
                    let seen = root.unspent_plan().filter(|plan| plan.at <= *at + CLOCK_TOLERANCE);
                    root.reviewed = seen.map(|plan| plan.fingerprint.clone());
                }
                self.close(Closure::Merged);
                if applies_now {
                    self.begin_merged(pull);
                    let command = Command::new(Verb::Apply);
                    let request = Request { command, by: None, at: *at, base_checked: false };
                    self.pull_record.requests.push(request);
                }
            }
            _ => {}
        }
    }

    fn is_current(&self, pull: &Pull) -> bool {
        self.pull_record.live_round().is_some_and(|it| it.head == pull.head && it.base == pull.base)
    }

    fn follow_open(&mut self, pull: &Pull) {
        let root_search = match pull {
            Pull { is_fork: true, .. } => RootSearch::Fork,
            Pull { is_draft: true, .. } if !self.repository.pulls.plan_drafts => RootSearch::Draft,
            _ => RootSearch::Wanted,
        };
        if !self.is_current(pull) {
            self.pull_record.closure = None;
            if self.pull_record.round.as_ref().is_some_and(|round| round.base != pull.base) {
                self.pull_record.retargeted_at = Some(self.now);
            }
            self.roots.iter_mut().for_each(|root| root.kept = root.touched);
            let kind = RoundKind::Proposed { head_ref: pull.head_ref.clone() };
            self.begin(&pull.head, &pull.base, kind, root_search);
        } else if self.pull_record.root_search() == Some(&RootSearch::Draft) {
            self.pull_record.set_root_search(root_search);
        }
    }

    pub(super) fn begin_merged(&mut self, pull: &Pull) {
        let PullStatus::Merged { base_before, .. } = pull.state.clone() else { return };
        for root in &mut self.roots {
            root.kept = root.touched || root.reviewed.is_some();
        }
        let kind = RoundKind::Merged { head_ref: pull.head_ref.clone(), base_before };
        self.begin(&pull.head, &pull.base, kind, RootSearch::Wanted);
    }

    /// `before` is the branch's commit before the first push that we received.
    pub(crate) fn follow_branch(
        &mut self,
        branch: &GitRef,
        head: &CommitHash,
        before: Option<&CommitHash>,
    ) {
        let since = match &self.pull_record.round {
            Some(round) if round.head == *head => return,
            // The last round's root search never succeeded, so keep its starting commit.
            Some(Round { base_commit: None, kind: RoundKind::Pushed { since }, .. }) => {
                since.clone()
            }
            Some(round) => Some(round.head.clone()),
            None => before.cloned(),
        };
        let applies = self.applies_pushes();
        for root in &mut self.roots {
            root.kept = match root.step {
                Step::Void => root.kept,
                Step::Unasked => false,
                _ if applies => !root.is_settled(),
                _ => root.running_job().is_some(),
            };
        }
        self.begin(head, branch, RoundKind::Pushed { since }, RootSearch::Wanted);
    }

    /// A new branch is only planned, since nothing says which of its roots are meant.
    pub(crate) fn applies_pushes(&self) -> bool {
        let kind = self.pull_record.round.as_ref().map(|round| &round.kind);
        self.repository.pulls.on_push == OnPush::Apply
            && matches!(kind, Some(RoundKind::Pushed { since: Some(_) }))
    }

    fn begin(
        &mut self,
        head: &CommitHash,
        base: &GitRef,
        kind: RoundKind,
        root_search: RootSearch,
    ) {
        self.withdraw_all();
        for root in &mut self.roots {
            match root.is_applying() {
                true => (root.kept, root.outdated) = (true, true),
                false => root.step = Step::Void,
            }
        }
        self.pull_record.answers.clear();
        self.pull_record.round = Some(Round {
            head: head.clone(),
            base: base.clone(),
            kind,
            root_search,
            base_commit: None,
            removed: ShortList::default(),
            warnings: ShortList::default(),
            automerge: false,
        });
    }

    fn withdraw_all(&mut self) {
        self.withdraw_root_search();
        (0..self.roots.len()).for_each(|index| self.withdraw(index));
    }

    pub(crate) fn close(&mut self, closure: Closure) {
        self.withdraw_all();
        self.pull_record.closure = Some(closure);
        self.pull_record.answers.clear();
        // Also release applied roots, since an apply may have taken a hold after holds were read.
        let touched = self.roots.iter().filter(|root| root.touched).map(|root| &root.workspace);
        let held: BTreeSet<_> = self.own_holds().chain(touched).cloned().collect();
        self.cancellations.release.extend(held);
    }

    /// The branch whose commit [`PullState::set_base_commit`] needs now.
    pub(crate) fn wanted_base(&self) -> Option<&GitRef> {
        let round = self.pull_record.live_round()?;
        let is_wanted = match round.root_search {
            RootSearch::Wanted => true,
            RootSearch::Done { .. } => self.pull_record.requests.iter().any(|it| !it.base_checked),
            _ => false,
        };
        is_wanted.then_some(&round.base)
    }

    /// Starts a root search against `commit`, unless one is already done for that base commit.
    pub(crate) fn set_base_commit(&mut self, commit: Option<CommitHash>) {
        self.pull_record.requests.iter_mut().for_each(|request| request.base_checked = true);
        for index in 0..self.roots.len() {
            let root = &self.roots[index];
            // A pending apply request was checked against an earlier base, so it keeps `was_held`.
            self.roots[index].was_held =
                self.holder_of(root).is_some() || root.was_held && root.apply_request.is_some();
        }
        let Some(round) = &mut self.pull_record.round else { return };
        match commit {
            None => self.root_search_failed(None, "the base branch is gone".into()),
            Some(_) if round.root_search != RootSearch::Wanted && commit == round.base_commit => {}
            Some(base_commit) => {
                round.root_search = RootSearch::Running { job: (self.new_job)(), base_commit };
            }
        }
    }

    pub(crate) fn root_search_failed(&mut self, job: Option<JobId>, error: String) {
        self.pull_record.requests.clear();
        self.pull_record.set_root_search(RootSearch::Failed { job, error });
        for index in 0..self.roots.len() {
            if !self.roots[index].is_applying() {
                self.drop_apply_request(index);
            }
        }
    }

    /// Updates the roots from the result of the running root search.
    pub(crate) fn apply_discovery(
        &mut self,
        Discovery { roots, removed, warnings, automerge, .. }: &Discovery,
    ) {
        let Some(round) = &mut self.pull_record.round else { return };
        let RootSearch::Running { job, base_commit } = round.root_search.clone() else { return };
        (round.root_search, round.base_commit) = (RootSearch::Done { job }, Some(base_commit));
        (round.warnings, round.automerge) = (remarks(warnings), *automerge);
        let base_moved = format!("Planned again: {} has changed it.", code(round.base.short()));

        let state_of = |found: &FoundRoot| id_of(found, &self.repository.url).default_name();
        let kept: BTreeSet<_> =
            self.roots.iter().filter(|it| it.kept).map(|it| state_of(&it.found)).collect();
        let is_in =
            |found: &&FoundRoot| !found.because.is_empty() || kept.contains(&state_of(found));
        let found: Vec<_> = roots.iter().filter(is_in).collect();
        let is_small = found.len() <= self.repository.pulls.ask_above
            || self.pull_record.may_be_large
            || self.pull_record.subject.pull().is_none();
        self.replace_roots(found);
        let abandoned = self.pull_record.abandoned.iter().filter(|name| !removed.contains(name));
        let removed = remarks(&abandoned.chain(removed).cloned().collect::<Vec<_>>());
        self.pull_record.round.iter_mut().for_each(|round| round.removed = removed.clone());

        let applies = self.applies_pushes();
        for index in 0..self.roots.len() {
            let root = &mut self.roots[index];
            match root.step {
                Step::Void if root.kept || is_small && !root.found.manual => {
                    root.apply_request = applies.then(ApplyRequest::of_a_push);
                    self.start_plan(index);
                }
                Step::Void => root.step = Step::Unasked,
                Step::Unasked | Step::Canceled => {}
                _ if root.found.moved => {
                    root.note = Some(base_moved.clone());
                    self.drop_apply_request(index);
                    self.start_plan(index);
                }
                _ => {}
            }
        }
    }

    fn replace_roots(&mut self, found: Vec<&FoundRoot>) {
        let url = &self.repository.url;
        let state_of = |found: &FoundRoot| id_of(found, url).default_name();
        let states: BTreeSet<_> = found.iter().map(|it| (&it.name, state_of(it))).collect();
        for index in 0..self.roots.len() {
            let root = &self.roots[index];
            if !states.contains(&(&root.found.name, state_of(&root.found))) {
                self.withdraw(index);
            }
        }
        let earlier = std::mem::take(&mut self.roots).into_iter();
        let mut earlier: BTreeMap<_, _> = earlier.map(|it| (state_of(&it.found), it)).collect();
        for found in found {
            let mut root = self.new_root(found);
            match earlier.remove(&state_of(&root.found)) {
                Some(same) if same.found.name == found.name || same.is_applying() => {
                    root = Root { found: root.found, position: root.position, ..same };
                }
                Some(renamed) => (root.kept, root.touched) = (renamed.kept, renamed.touched),
                None => {}
            }
            self.roots.push(root);
        }
        // A root search cannot report a root as removed if this pull request also added it.
        let is_a_pull = self.pull_record.subject.pull().is_some();
        let abandoned = &mut self.pull_record.abandoned;
        abandoned.retain(|name| self.roots.iter().all(|root| root.found.name != *name));
        for gone in
            earlier.into_values().filter(|root| root.touched && is_a_pull && !root.found.is_removed)
        {
            keep_latest(abandoned, printable(&gone.found.name, REMARK_BYTES), REMARKS);
        }
    }

    /// Makes a root whose position is after all the others.
    pub(super) fn new_root(&self, found: &FoundRoot) -> Root {
        let mut root =
            Root::new(self.pull_record.subject.clone(), found.clone(), &self.repository.url);
        root.position = self.roots.last().map_or(0, |last| last.position + 1);
        root.found.refusal = found.refusal.as_ref().map(|why| printable(why, ERROR_BYTES));
        if let Err(problem) = limits::check_json("the root's config", found, ROOT_BYTES) {
            let (name, dir, because) = (found.name.clone(), found.dir.clone(), Vec::new());
            let refusal = Some(problem.message);
            root.found = FoundRoot { name, dir, because, refusal, ..FoundRoot::default() };
        }
        root
    }
}

fn remarks(all: &[String]) -> ShortList {
    let first = all.iter().take(REMARKS).map(|text| printable(text, REMARK_BYTES)).collect();
    ShortList { first, more: all.len().saturating_sub(REMARKS) }
}
