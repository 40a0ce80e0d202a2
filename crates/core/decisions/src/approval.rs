//! Approving a plan, overriding its policies, and the apply that waits for that.

use tfleet_types::{
    Enforcement, Job, JobId, JobKind, JobShape, JobSpec, JobStatus, Override, Phase, PlanApproval,
    Principal, Problem, ProblemCode, Review, Role, Source, limits,
};

use crate::JobSnapshot;
use crate::admission::{check_fresh, fresh_progress, join_queue};
use crate::guardrails::{Guardrails, forbidden, outsider};

fn check_is_someone_else(first: &Principal, who: &Principal, did: &str) -> Result<(), Problem> {
    let Some(person) = first.shared_person(who) else { return Ok(()) };
    if first.name.eq_ignore_ascii_case(&who.name) {
        return Err(forbidden(format!(
            "{} {did} this plan, so someone else must do that",
            who.name
        )));
    }
    Err(forbidden(format!("{} {did} this plan, and does not count as a different person from {}: {person} made the token of one or both", first.name, who.name))
        .hint("use single sign-on, or tokens that the first admin token made for people other than its holder"))
}

impl JobSnapshot<'_> {
    fn check_may_review(&self, who: &Principal) -> Result<(), Problem> {
        let (plan, requester) = (&self.job, self.job.requester());
        if !plan.saves_plan() || plan.status() != JobStatus::Succeeded {
            let (id, operation, status) =
                (&plan.id, plan.spec.kind.operation().as_str(), plan.status().as_str());
            return Err(Problem::conflict(format!(
                "{id} has no saved plan: it is a {operation} that is {status}"
            )));
        }
        check_fresh(plan, &self.workspace)?;
        if requester.is_forge_account() {
            return Err(forbidden(format!("the pull request's author, {}, is tied to no member, and so could be you", requester.name))
                .hint("approve it with a review at the forge, or tie the author in `forge_accounts` and plan again"));
        }
        check_is_someone_else(&requester, who, "asked for")
    }

    /// Records an approval of the job's plan. Returns false if `who` had given one.
    pub fn approve(
        &mut self,
        guardrails: &Guardrails<'_>,
        who: &Principal,
    ) -> Result<bool, Problem> {
        self.check_may_review(who)?;
        let (plan, rules) = (&self.job, guardrails.tally(&self.job, None));
        guardrails
            .check_plan(plan, None)
            .or_else(|it| if it.code == ProblemCode::NeedsApproval { Ok(()) } else { Err(it) })?;
        let Some(first) = rules.first() else {
            let (id, blocker) = (&plan.id, guardrails.check_plan(plan, None).err());
            let hint = blocker
                .and_then(|it| it.hint)
                .unwrap_or(format!("apply it with `tfleet apply --plan {id}`"));
            return Err(
                Problem::conflict(format!("no rule asks for an approval of {id}")).hint(hint)
            );
        };
        if !rules.iter().any(|rule| guardrails.may_approve(who, rule.group.as_ref())) {
            return Err(forbidden(match &first.group {
                Some(group) => {
                    format!("{} needs group `{group}`, and {}", first.rule, outsider(who))
                }
                None => format!("the {} role may not approve", who.role.as_str()),
            }));
        }
        let approvals = &mut self.job.review.approvals;
        if approvals.iter().any(|it| it.by == *who) {
            return Ok(false);
        }
        // An approval from another token in the same name gives way to one that fewer people can use.
        approvals
            .retain(|it| it.by.name != who.name || it.by.people().count() <= who.people().count());
        approvals.iter().try_for_each(|it| check_is_someone_else(&it.by, who, "has approved"))?;
        limits::check_count("approvals", approvals.len() + 1, 2 * limits::APPROVALS)?;
        approvals.push(PlanApproval { by: who.clone(), at: self.now, is_review: false });
        self.workspace.note_change();
        Ok(true)
    }

    /// Returns false if the plan had an override.
    pub fn override_policies(&mut self, who: &Principal, cause: Override) -> Result<bool, Problem> {
        self.check_may_review(who)?;
        let (id, review) = (&self.job.id, &mut self.job.review);
        let Some(verdict) =
            review.verdict.as_ref().filter(|it| it.level == Some(Enforcement::SoftMandatory))
        else {
            let verdict = review.verdict.as_ref().map_or("none".into(), ToString::to_string);
            return Err(Problem::conflict(format!(
                "only a soft-mandatory policy can be overridden, and the verdict on {id} is: {verdict}"
            ))
            .hint("an error in a policy cannot be overridden either, whatever the policy's level"));
        };
        for group in &verdict.override_groups {
            match group {
                Some(group) if self.config.is_in_group(who, group) => {}
                Some(group) => {
                    return Err(forbidden(format!(
                        "the override needs group `{group}`, and {}",
                        outsider(who)
                    )));
                }
                None => who.require(Role::Admin, "override a policy")?,
            }
        }
        if review.policy_override.is_some() {
            return Ok(false);
        }
        review.policy_override = Some(cause);
        self.workspace.note_change();
        Ok(true)
    }

    /// Lets an apply go on to a runner only with a plan that has met the guardrails. If it has no plan, it
    /// gets one with the id `new_plan`.
    pub fn follow_guardrails(&mut self, guardrails: &Guardrails<'_>, new_plan: JobId) {
        match self.job.phase {
            Phase::Ready if self.job.spec.kind.applies_a_plan() && !guardrails.is_empty() => {}
            Phase::Planning | Phase::Unapproved => {}
            _ => return,
        }
        let plan = match (&self.plan, self.job.source_plan()) {
            (_, None) => return self.start_own_plan(new_plan),
            (None, Some(_)) => {
                return self.fail_queued(Problem::new(
                    ProblemCode::Stale,
                    "the plan is stale: it has expired",
                ));
            }
            (Some(plan), _) => plan.clone(),
        };
        match plan.ending() {
            None => return,
            Some(ending) if ending.status != JobStatus::Succeeded => {
                return self.end_queued(ending.status, ending.error.clone());
            }
            Some(_) if plan.cancel.is_some() => {
                return self.end_queued(JobStatus::Canceled, plan.canceled());
            }
            Some(_) => {}
        }
        let job = &mut self.job;
        (job.reviewed, job.generation) = (plan.progress.plan.clone(), plan.generation);
        (job.pool, job.first_pool) = (plan.pool.clone(), plan.first_pool.clone());

        match check_fresh(&plan, &self.workspace).and(guardrails.check_plan(&plan, Some(job))) {
            // Even an empty apply would run the root's providers with write credentials. A template's code
            // is an admin's, and its build must be recorded as applied.
            Ok(())
                if guardrails.has_approvals()
                    && guardrails.change_kind(&plan).is_none()
                    && job.spec.kind.template().is_none() =>
            {
                self.end_queued(JobStatus::Succeeded, None);
            }
            Ok(()) => self.resume(),
            Err(problem) if problem.code == ProblemCode::NeedsApproval && job.review.waits => {
                self.wait_for_approval()
            }
            Err(problem) => self.fail_queued(problem),
        }
    }

    /// The apply keeps holding the workspace, so that the next change does not make the plan stale.
    fn start_own_plan(&mut self, id: JobId) {
        let apply = &mut self.job;
        let kind = apply
            .spec
            .kind
            .template()
            .map_or(JobKind::Plan, |run| JobKind::PlanTemplate(run.clone().into()));
        let spec = JobSpec {
            kind,
            has_inputs: false,
            inputs_of: apply.inputs_holder().cloned(),
            ..apply.spec.clone()
        };
        let review = Review { planned_for: Some(apply.id.clone()), ..apply.review.clone() };
        let (progress, log_chunks) = (fresh_progress(&spec), Vec::new());
        self.plan = Some(Job {
            id: id.clone(),
            created_at: self.now,
            spec,
            review,
            progress,
            log_chunks,
            sequence: None,
            attempts: 0,
            epoch: 0,
            events: 0,
            runner: None,
            started_at: None,
            ..apply.clone()
        });
        self.workspace.open_jobs += 1;
        self.workspace.open_plans += 1;

        apply.spec.source = Source::Plan { job: id };
        apply.spec.shape = JobShape {
            spot: apply.spec.shape.spot.filter(|spot| !spot),
            ..apply.spec.shape.clone()
        };
        (apply.phase, apply.review.has_own_plan) = (Phase::Planning, true);
        apply.progress = fresh_progress(&apply.spec);
        apply.start_by = apply.start_by + std::time::Duration::from_millis(apply.spec.timeout_ms);
    }

    fn wait_for_approval(&mut self) {
        if self.job.phase != Phase::Unapproved {
            (self.job.phase, self.job.start_by) =
                (Phase::Unapproved, self.now + self.config.jobs.queue_timeout);
            self.workspace.unapproved += 1;
            self.release_workspace();
        }
    }

    fn resume(&mut self) {
        self.job.review.is_guarded = true;
        self.job.ready_at = Some(self.now);
        if self.job.phase == Phase::Unapproved {
            self.workspace.unapproved = self.workspace.unapproved.saturating_sub(1);
            (self.job.sequence, self.job.phase) = join_queue(&mut self.workspace, &self.job.id);
            self.job.start_by = self.now + self.config.jobs.queue_timeout;
        } else {
            self.job.phase = Phase::Ready;
        }
    }

    /// Runs `step` on the plan that tfleet made for the job, if there is one.
    pub(crate) fn with_own_plan(&mut self, step: impl FnOnce(&mut Self)) {
        if let Some(plan) = self.plan.take_if(|_| self.job.review.has_own_plan) {
            let apply = std::mem::replace(&mut self.job, plan);
            step(self);
            self.plan = Some(std::mem::replace(&mut self.job, apply));
        }
    }
}
