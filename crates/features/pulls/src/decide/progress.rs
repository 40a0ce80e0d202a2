//! Applies roots in dependency order, and replans outdated ones.

use std::collections::BTreeMap;

use super::PullState;
use crate::markdown::code;
use crate::pull_record::RootSearch;
use crate::root::{ApplyRequest, Consent, Root, Step};

/// A root's effect on the roots that follow it. With several predecessors, the variant that is
/// listed last wins.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Readiness {
    #[default]
    Settled,
    Planning,
    Changing,
    /// The named root will not be applied unless someone acts.
    Stuck(String),
}

fn readiness(root: &Root, ahead: Readiness) -> Readiness {
    if root.apply_request.is_some() || root.is_applying() {
        Readiness::Changing
    } else if root.outdated || root.running_job().is_some() {
        ahead.max(Readiness::Planning)
    } else if root.is_settled() {
        ahead
    } else {
        Readiness::Stuck(root.found.name.clone())
    }
}

impl PullState<'_> {
    /// Starts each plan and apply that no longer waits for an earlier root.
    pub(crate) fn advance(&mut self) {
        let is_live = self.pull_record.live_round().is_some();
        self.roots.iter_mut().for_each(|root| root.watches_holds = is_live);
        if !matches!(self.pull_record.root_search(), Some(RootSearch::Done { .. })) {
            return;
        }
        let mut in_order: Vec<_> = (0..self.roots.len()).collect();
        in_order.sort_by_key(|&index| self.roots[index].found.group);
        let mut standings = BTreeMap::<String, Readiness>::new();
        let (mut lower_groups, mut so_far, mut group) = Default::default();
        for index in in_order {
            let found = &self.roots[index].found;
            if Option::replace(&mut group, found.group) != Some(found.group) {
                Readiness::clone_from(&mut lower_groups, &so_far);
            }
            let followed = found.after.iter().filter_map(|name| standings.get(name));
            let ahead = followed.fold(&lower_groups, Ord::max).clone();
            self.advance_root(index, &ahead);

            let root = &self.roots[index];
            let own = readiness(root, ahead);
            so_far = own.clone().max(so_far);
            standings.insert(root.found.name.clone(), own);
        }
    }

    fn advance_root(&mut self, index: usize, ahead: &Readiness) {
        if self.roots[index].outdated && *ahead != Readiness::Changing {
            self.start_plan(index);
            // A push that arrived during the root's apply could not set an apply request then.
            let applies = self.applies_pushes();
            let root = &mut self.roots[index];
            if applies && !root.is_applying() {
                root.apply_request.get_or_insert(ApplyRequest::of_a_push());
            }
        }
        let root = &mut self.roots[index];
        if root.apply_request.is_none() || root.is_applying() {
            return;
        }
        // A merge or a push is not the apply command that the group waits for.
        if root.found.stage > 0 && root.apply_request.as_ref().is_some_and(|it| it.by.is_none()) {
            root.note = Some(super::AWAITS_PROMOTION.into());
            return self.drop_apply_request(index);
        }
        match ahead {
            Readiness::Stuck(name) => {
                if !root.is_settled() {
                    root.note = Some(format!("Not applied: it follows {}.", code(name)));
                }
                self.drop_apply_request(index);
            }
            Readiness::Settled if root.running_job().is_none() => self.start_requested_apply(index),
            _ => {}
        }
    }

    fn start_requested_apply(&mut self, index: usize) {
        let holder = self.holder_of(&self.roots[index]);
        let root = &mut self.roots[index];
        let latest = root.unspent_plan().filter(|plan| plan.summary.has_changes);
        let (Some(latest), Some(apply_request)) = (latest.cloned(), &root.apply_request) else {
            return self.drop_apply_request(index);
        };
        let agreed = match &apply_request.consent {
            Consent::Plan(plan) => Some(&**plan).filter(|it| it.fingerprint == latest.fingerprint),
            Consent::Same(fingerprint) => Some(&latest).filter(|it| it.fingerprint == *fingerprint),
            // The apply of a push cannot be requested again, so it waits for the hold to end.
            Consent::Any if holder.is_some() => return,
            Consent::Any => Some(&latest),
        };
        // The holder may have been merged since the base was read, and this plan would undo its
        // work.
        let was_held = root.was_held && matches!(apply_request.consent, Consent::Plan(_));
        match (agreed.cloned(), holder) {
            (Some(_), None) if was_held => {
                root.note = Some("Not applied: its workspace was held by another pull request when you asked. Ask again.".into());
                self.drop_apply_request(index);
            }
            (Some(plan), None) => {
                self.cancellations.withdraw.extend((plan.job != latest.job).then_some(latest.job));
                root.step = Step::Applying { job: (self.new_job)(), plan };
                (root.touched, root.note) = (true, None);
            }
            (Some(_), Some(_)) => {
                root.note = Some("Not applied.".into());
                self.drop_apply_request(index);
            }
            (None, _) => {
                root.note =
                    Some("It differs from the reviewed plan, and waits for approval.".into());
                self.drop_apply_request(index);
            }
        }
    }
}
