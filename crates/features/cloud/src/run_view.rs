//! A run as the client sees it. It is one job that plans and applies, or a plan job and then an
//! apply job.

use serde_json::{Value, json};
use tfleet_control::feature::Stored;
use tfleet_control::{Control, Result};
use tfleet_types::{Job, JobRef, JobStatus, Phase, PlanMode, Principal, Role};

use crate::ids;
use crate::jsonapi::link;
use crate::records::Run;

pub(crate) struct RunView {
    pub(crate) record: Option<Stored<Run>>,
    pub(crate) planner: Job,
    /// The job that applies a confirmed plan.
    pub(crate) applier: Option<Job>,
    /// Under a rule or a policy, the job that makes the plan of an auto-apply. The client never sees it.
    pub(crate) own_plan: Option<Job>,
}

fn has_changes(job: &Job) -> bool {
    job.plan_summary().is_some_and(|plan| plan.has_changes)
}

impl RunView {
    pub(crate) async fn read(control: &Control, at: &JobRef) -> Result<Self> {
        let db = control.db();
        let (record, planner) = tokio::try_join!(db.get::<Run>(at), db.job(at))?;
        let planner = planner.ok_or_else(|| ids::unknown(&ids::of_job("run", &at.id)))?;
        // Someone may have approved the plan elsewhere, such as in the console.
        let apply = planner.applied_by.clone().or(record.as_ref().and_then(|it| it.apply.clone()));
        let applier = match apply {
            Some(id) => db.job(&JobRef { team: at.team.clone(), id }).await?,
            None => None,
        };
        let own_plan = match planner.own_plan() {
            Some(plan) => db.job(&plan).await?,
            None => None,
        };
        Ok(Self { record, planner, applier, own_plan })
    }

    /// With auto-apply, the plan and its log last as long as the job. A client that finds the run
    /// errored once the plan has ended never reads the apply's log, and would hide the error.
    pub(crate) fn has_planned(&self) -> bool {
        self.planner.status().is_final()
    }

    /// The job that applies or has applied.
    fn applying_job(&self) -> Option<&Job> {
        self.applier
            .as_ref()
            .or(Some(&self.planner).filter(|job| job.permit.is_some() && has_changes(job)))
    }

    /// A stale plan is confirmable too, so that confirming it gives an error. Otherwise the client
    /// would exit with 0, having applied nothing.
    pub(crate) fn is_confirmable(&self) -> bool {
        self.planner.holds_unspent_plan()
            && !self.planner.is_refused_by_policy()
            && self.planner.review.planned_for.is_none()
            && has_changes(&self.planner)
            && self.applier.is_none()
            && !self.record.as_ref().is_some_and(|it| it.is_speculative)
    }

    pub(crate) fn active_job(&self) -> &Job {
        self.applier.as_ref().unwrap_or(&self.planner)
    }

    fn status(&self) -> &'static str {
        let (job, is_applying) = (self.active_job(), self.applying_job().is_some());
        let either = |applying, planning| if is_applying { applying } else { planning };
        match (&job.phase, job.status()) {
            (_, JobStatus::Queued) if self.own_plan.is_some() => "planning",
            _ if job.is_refused_by_policy() => "errored",
            (Phase::Queued | Phase::Parked | Phase::Unapproved, _) => {
                either("confirmed", "pending")
            }
            (_, JobStatus::Queued) => either("apply_queued", "plan_queued"),
            (_, JobStatus::Running) => either("applying", "planning"),
            (_, JobStatus::Failed | JobStatus::Lost) => "errored",
            (_, JobStatus::Canceled) => "canceled",
            _ if is_applying => "applied",
            _ if job.cancel.is_some() => "discarded",
            _ if !self.is_confirmable() => "planned_and_finished",
            _ if self.record.as_ref().is_some_and(|it| it.saves_plan) => "planned_and_saved",
            _ => "planned",
        }
    }

    pub(crate) fn run(&self, user: &Principal) -> Value {
        let (job, options) = (&self.planner, &self.planner.spec.options);
        let id = |kind| ids::of_job(kind, &job.id);
        let may_cancel = user.role
            >= if self.active_job().spec.kind.is_change() { Role::Applier } else { Role::Planner };
        json!({
            "type": "runs",
            "id": id("run"),
            "attributes": {
                "status": self.status(),
                "created-at": job.created_at,
                "has-changes": has_changes(job),
                "auto-apply": job.spec.kind.is_change(),
                "plan-only": self.record.as_ref().is_some_and(|it| it.is_speculative),
                "is-destroy": options.mode == PlanMode::Destroy,
                "refresh": !options.skip_refresh,
                "refresh-only": options.mode == PlanMode::RefreshOnly,
                "allow-config-generation": options.generate_config,
                "target-addrs": options.targets,
                "replace-addrs": options.replace,
                "actions": {
                    "is-confirmable": self.is_confirmable(),
                    "is-discardable": self.is_confirmable(),
                    "is-cancelable": !self.active_job().status().is_final(),
                },
                "permissions": {
                    "can-apply": user.role >= Role::Applier,
                    "can-cancel": may_cancel,
                    "can-discard": user.role >= Role::Planner,
                },
            },
            "relationships": {
                "plan": link("plans", id("plan")),
                "apply": link("applies", id("apply")),
                "workspace": link("workspaces", ids::workspace(&job.workspace_key())),
            },
        })
    }

    pub(crate) fn plan(&self) -> Value {
        let mut plan = self.phase("plans", "plan", phase_status(&self.planner));
        plan["attributes"]["has-changes"] = has_changes(&self.planner).into();
        plan["attributes"]["generated-configuration"] =
            self.planner.artifacts.generated_config.is_some().into();
        plan
    }

    pub(crate) fn apply(&self) -> Value {
        let status = match self.applying_job() {
            Some(job) => phase_status(job),
            None if self.has_planned() && !self.is_confirmable() => "unreachable",
            None => "pending",
        };
        self.phase("applies", "apply", status)
    }

    fn phase(&self, kind: &str, prefix: &str, status: &str) -> Value {
        let changes = self.planner.plan_summary().map(|it| it.changes).unwrap_or_default();
        json!({
            "type": kind,
            "id": ids::of_job(prefix, &self.planner.id),
            "attributes": {
                "status": status,
                "resource-additions": changes.add,
                "resource-changes": changes.change,
                "resource-destructions": changes.destroy,
            },
        })
    }
}

fn phase_status(job: &Job) -> &'static str {
    match job.status() {
        JobStatus::Queued => "queued",
        JobStatus::Running => "running",
        JobStatus::Succeeded => "finished",
        JobStatus::Canceled => "canceled",
        JobStatus::Failed | JobStatus::Lost => "errored",
    }
}
