//! Approval rules and policies, at each point where the control plane must ask them.

use std::collections::BTreeSet;
use tfleet_api_types::{JobView, PlanReview, ReviewView};
use tfleet_decisions::{Bypass, Guardrails, JobSnapshot, recorded_review};
use tfleet_ports::Query;
use tfleet_types::Review;
use tfleet_types::{
    AuditAction, Inputs, Job, JobId, JobRef, Override, Principal, Problem, ProblemCode, Workspace,
};

use crate::jobs::step::StepRunner;
use crate::storage::db::Tx;
use crate::storage::records::partition;
use crate::{Agents, AuditEvent, Control, JobAccess, Jobs, Result};

impl Control {
    /// What covers the workspace, or `job` in it.
    pub async fn guardrails(
        &self,
        workspace: &Workspace,
        job: Option<&Job>,
    ) -> Result<Guardrails<'_>> {
        let policies = match &self.extensions.policies {
            Some(policies) => policies.version(self, workspace, job).await?,
            None => None,
        };
        Ok(Guardrails::new(workspace, job, policies, self.config()))
    }

    /// Refuses `action`, which has no plan that could be reviewed, unless `who` has broken the glass.
    pub async fn check_bypass(
        &self,
        who: &Principal,
        workspace: &Workspace,
        bypass: Bypass,
        action: &str,
    ) -> Result<()> {
        if workspace.glass_broken_by(who, self.now()).is_none() {
            self.guardrails(workspace, None).await?.check_bypass(bypass, action)?;
        }
        Ok(())
    }
}

fn check_job_without_plan(job: &Job, guardrails: &Guardrails<'_>) -> Result<(), Problem> {
    match job.review.break_glass {
        Some(_) => Ok(()),
        None if job.spec.kind.is_test() => guardrails.check_bypass(Bypass::Resources, "run tests"),
        None => guardrails.check_bypass(Bypass::State, "edit its state"),
    }
}

/// Says who asked for a guarded apply, who approved it and who overrode anything.
fn describe_permit(apply: &Job, plan: &Job) -> String {
    let approvals = plan.review.approvals.iter().chain(&apply.review.approvals);
    let approvers = BTreeSet::from_iter(approvals.map(|it| it.by.name.as_str()));
    let approvers = Vec::from_iter(approvers).join(", ");
    let mut text =
        format!("began to apply the plan {}, which {} asked for", plan.id, plan.requester().name);
    text.extend((!approvers.is_empty()).then(|| format!("; approved by {approvers}")));
    text.extend(
        plan.review.policy_override.iter().map(|it| format!("; policies overridden by {it}")),
    );
    text.extend(apply.review.break_glass.iter().map(|it| format!("; glass broken by {it}")));
    text
}

impl Jobs {
    /// Refuses at once what would be refused later. Returns whether approval rules cover the job.
    pub(crate) async fn check_new_job(
        &self,
        job: &mut Job,
        plan: Option<&Job>,
        workspace: &Workspace,
        given: &Inputs,
    ) -> Result<bool> {
        if !job.spec.kind.is_change() || job.spec.kind.applies_a_plan() && plan.is_none() {
            return Ok(false);
        }
        let guardrails = self.guardrails(workspace, Some(job)).await?;
        let Some(plan) = plan.filter(|_| job.spec.kind.applies_a_plan()) else {
            return Ok(check_job_without_plan(job, &guardrails).map(|()| false)?);
        };
        match guardrails.check_plan(plan, Some(job)) {
            Err(problem) if problem.code != ProblemCode::NeedsApproval || !job.review.waits => {
                return Err(problem.into());
            }
            _ => {}
        }
        if guardrails.has_approvals() {
            self.keep_reviewed_inputs(job, plan, given).await?;
        }
        Ok(guardrails.has_approvals())
    }

    /// An ephemeral value is not in the plan, and could point a provider at another account.
    async fn keep_reviewed_inputs(&self, job: &mut Job, plan: &Job, given: &Inputs) -> Result<()> {
        if plan.progress.plan.as_ref().is_some_and(|it| !it.ephemeral_variables.is_empty()) {
            (job.spec.has_inputs, job.spec.inputs_of) = (false, plan.inputs_holder().cloned());
        }
        if *given == Inputs::default() {
            return Ok(());
        }
        let planned = self.agents().stored_inputs(plan).await?.unwrap_or_default();
        let is_known = |(name, value)| planned.environment_variables.get(name) == Some(value);
        if given.variables.iter().all(|it| planned.variables.contains(it))
            && given.environment_variables.iter().all(is_known)
        {
            return Ok(());
        }
        Err(Problem::invalid(
            "a plan that needs approval is applied with the values that it was made with",
        )
        .hint("leave out --var, --var-file and TF_VAR_ variables")
        .into())
    }

    /// The last check, whose reads the commit of the permit depends on. It adds an audit entry to `tx`.
    pub(crate) async fn check_may_begin(
        &self,
        JobSnapshot { job, plan, workspace, .. }: &JobSnapshot<'_>,
        tx: &mut Tx,
    ) -> Result<()> {
        let guardrails = self.guardrails(workspace, Some(job)).await?;
        if !job.spec.kind.is_change() || guardrails.is_empty() {
            return Ok(());
        }
        if !job.spec.kind.applies_a_plan() {
            return Ok(check_job_without_plan(job, &guardrails)?);
        }
        let is_new = || {
            Problem::new(
                ProblemCode::Stale,
                "a rule or a policy has come to cover the workspace since the job began",
            )
            .hint("run it again")
        };
        let plan = plan.as_ref().filter(|_| job.review.is_guarded).ok_or_else(is_new)?;
        guardrails.check_plan(plan, Some(job))?;
        tx.create(&self.audit_log().audit_entry(
            &job.requester(),
            AuditEvent::new(AuditAction::Ran, describe_permit(job, plan)).of_job(job),
        ))
    }

    /// Like [`Self::step`], but an apply first follows its guardrails.
    pub(crate) async fn guarded_step<T>(
        &self,
        job: &JobRef,
        about: StepRunner<'_>,
        decide: impl Fn(&mut JobSnapshot<'_>) -> Result<T, Problem> + Sync,
    ) -> Result<T> {
        let once = || async {
            let (before, mut snapshot) = self.read_snapshot(job, about).await?;
            if snapshot.job.spec.kind.applies_a_plan() {
                let guardrails = self.guardrails(&snapshot.workspace, Some(&snapshot.job)).await?;
                snapshot.follow_guardrails(&guardrails, self.new_job_id());
            }
            let answer = decide(&mut snapshot)?;
            self.commit_snapshot(&before, snapshot, Tx::default()).await.map(|()| answer)
        };
        self.db.retrying(once).await
    }

    /// Advances the applies that wait for their plan or its approval. Returns false if it may have missed one.
    pub(crate) async fn advance_waiting_applies(&self, workspace: &Workspace) -> Result<bool> {
        let mut waiting = Vec::new();
        if workspace.unapproved > 0 {
            waiting = self
                .db
                .follow(
                    self.db
                        .entries::<Job>(&Query::new(
                            partition::unapproved(&workspace.key()),
                            usize::MAX,
                        ))
                        .await?,
                )
                .await?;
        }
        let mut has_seen_all = waiting.len() >= workspace.unapproved as usize;
        if let Some(holder) = &workspace.holder {
            let holder =
                self.job(&JobRef { team: workspace.team.clone(), id: holder.job.clone() }).await?;
            waiting.extend(Some(holder).filter(|it| it.phase == tfleet_types::Phase::Planning));
        }
        for job in waiting {
            // Another control plane has another config.
            match job.pool.scope() == self.settings.scope {
                true => {
                    self.guarded_step(&job.reference(), StepRunner::OwnRunner, |_| Ok(())).await?
                }
                false => has_seen_all = false,
            }
        }
        Ok(has_seen_all)
    }

    /// Lets `decide` change the plan that `id` is or waits for. It returns the audit entry, if it changed anything.
    async fn review_plan(
        &self,
        who: &Principal,
        id: &JobId,
        decide: impl Fn(
            &mut JobSnapshot<'_>,
            &Guardrails<'_>,
        ) -> Result<Option<(AuditAction, String)>, Problem>
        + Sync,
    ) -> Result<JobView> {
        let plan = self.planner_of(who, id).await?.reference();
        let once = || async {
            let (before, mut snapshot) = self.read_snapshot(&plan, StepRunner::OwnRunner).await?;
            let (guardrails, mut tx) =
                (self.guardrails(&snapshot.workspace, Some(&snapshot.job)).await?, Tx::default());
            if let Some((action, detail)) = decide(&mut snapshot, &guardrails)? {
                tx.create(
                    &self
                        .audit_log()
                        .audit_entry(who, AuditEvent::new(action, detail).of_job(&snapshot.job)),
                )?;
            }
            self.commit_snapshot(&before, snapshot, tx).await
        };
        self.db.retrying(once).await?;
        self.show_job(who, &plan.id).await
    }

    pub async fn approve(&self, who: &Principal, id: &JobId) -> Result<JobView> {
        self.review_plan(who, id, |snapshot, guardrails| {
            let detail = format!(
                "the plan {}, which {} asked for",
                snapshot.job.id,
                snapshot.job.requester().name
            );
            Ok(snapshot.approve(guardrails, who)?.then_some((AuditAction::Approved, detail)))
        })
        .await
    }

    pub async fn override_policies(
        &self,
        who: &Principal,
        id: &JobId,
        reason: &str,
    ) -> Result<JobView> {
        let cause = Override::new(who, reason)?;
        self.review_plan(who, id, |snapshot, _| {
            let detail = format!("the policies of the plan {}: {}", snapshot.job.id, cause.reason);
            Ok(snapshot
                .override_policies(who, cause.clone())?
                .then_some((AuditAction::Overrode, detail)))
        })
        .await
    }

    /// `is_open` says whether the job is a plan that is fresh and has changes.
    pub(super) async fn review_of(
        &self,
        job: &Job,
        workspace: &Workspace,
        is_open: bool,
    ) -> Result<Option<ReviewView>> {
        let view = match is_open {
            true => self.guardrails(workspace, Some(job)).await?.view(job, None),
            false => recorded_review(job),
        };
        Ok(Some(view).filter(|it| *it != ReviewView::default()))
    }

    /// What an apply that waits for approval lacks.
    pub(super) async fn lack_of(
        &self,
        apply: &Job,
        plan: &JobRef,
        workspace: &Workspace,
    ) -> Result<String> {
        let guardrails = self.guardrails(workspace, Some(apply)).await?;
        let lacking = self
            .db
            .get::<Job>(plan)
            .await?
            .and_then(|plan| guardrails.check_plan(&plan, Some(apply)).err());
        Ok(format!("approval{}", lacking.map(|it| format!(", since {it}")).unwrap_or_default()))
    }
}

impl Agents {
    /// Evaluates the policies on the plan that the job has uploaded, and records their verdict.
    pub async fn review_plan(&self, access: &JobAccess) -> Result<PlanReview> {
        let job = self.leased_job(access).await?;
        let workspace = self.workspaces().workspace_by_key(&job.workspace_key()).await?;
        let evaluated = match &self.extensions.policies {
            Some(policies) => policies.evaluate(self, &workspace, &job).await?,
            None => None,
        };
        let (verdict, violations) = evaluated.unzip();
        // A pull request meets its repository's `require` at the forge.
        let meets_requirements = job.vcs_trigger.is_some() || job.review.meets_requirements;
        let job = Job { review: Review { verdict, meets_requirements, ..job.review }, ..job };
        let review = match job.saves_plan() {
            true => self.guardrails(&workspace, Some(&job)).await?.view(&job, None),
            false => recorded_review(&job),
        };
        let record = |job: &mut Job| {
            job.review.verdict.clone_from(&review.verdict);
            job.review.lacks_approval =
                review.blocker.as_ref().is_some_and(|it| it.code == ProblemCode::NeedsApproval);
            job.check_lease(access.epoch)
        };
        self.edit_job(access, record).await?;
        Ok(PlanReview { review, violations: violations.unwrap_or_default() })
    }
}
