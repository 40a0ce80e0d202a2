//! Plans a workspace once the outputs that it reads have changed, and all above it have settled.

use std::collections::BTreeSet;
use std::time::Duration;
use tfleet_types::Workspace;

use tfleet_api_types::{JobRequest, TriggerStatus, TriggerView};
use tfleet_control::feature::{Stored, Tx};
use tfleet_control::{Control, Error, NewJob, Result};
use tfleet_types::{
    Job, JobId, JobKind, JobRef, JobStatus, OnTrigger, Operation, Origin, Principal, Problem,
    ProblemCode, Role, Source, TeamName, WorkspaceKey, shorten,
};

use crate::PullRequests;
use crate::graph::{Node, Upstream, cycle_of};
use crate::records::{Reader, Trigger, Wait, wake_waiters};

const ACTOR: &str = "trigger";
/// A wait normally ends with a wake-up. This covers one that was lost, and a plan that has expired.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

async fn job(control: &Control, team: &TeamName, id: Option<&JobId>) -> Result<Option<Job>> {
    match id {
        Some(id) => control.db().job(&JobRef { team: team.clone(), id: id.clone() }).await,
        None => Ok(None),
    }
}

fn has_failed(job: &Job) -> bool {
    matches!(job.status(), JobStatus::Failed | JobStatus::Lost)
        || job.status() == JobStatus::Canceled && job.permit.is_some()
}

fn describe(problem: &Problem) -> String {
    shorten(
        &[Some(&problem.message), problem.hint.as_ref()]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join("; "),
        600,
    )
}

pub(crate) async fn withdraw(
    control: &Control,
    at: &WorkspaceKey,
    trigger: &Trigger,
) -> Result<()> {
    // Someone has approved a plan that is applied or being applied.
    match job(control, &at.team, Some(&trigger.plan)).await?.filter(|it| it.applied_by.is_none()) {
        Some(plan) => control.jobs().withdraw_job(&plan.reference(), ACTOR).await,
        None => Ok(()),
    }
}

impl Node {
    fn news(&self) -> Vec<&Upstream> {
        let listens = self.workspace.settings.on_trigger != OnTrigger::Ignore;
        self.upstream.iter().filter(|it| listens && it.has_news()).collect()
    }

    fn cause(&self, news: &[&Upstream]) -> String {
        let one = |Upstream { edge, source, workspace }: &&Upstream| {
            let by = source
                .changed_by
                .as_ref()
                .filter(|_| workspace.team == self.workspace.team)
                .map(|job| format!(" in {job}"));
            let outputs = source.changed.intersection(&edge.outputs);
            format!(
                "`{}` changed its {outputs}{}",
                workspace.name_for(&self.workspace.team),
                by.unwrap_or_default()
            )
        };
        shorten(&Vec::from_iter(BTreeSet::from_iter(news.iter().map(one))).join(", and "), 1000)
    }

    /// Why the workspace needs a plan, if it does.
    async fn due_cause(&self, control: &Control, news: &[&Upstream]) -> Result<Option<String>> {
        if !news.is_empty() {
            return Ok(Some(self.cause(news)));
        }
        // A change of any output makes a saved plan stale, even of one that the workspace does not use.
        let (team, trigger) = (&self.workspace.team, self.reader.trigger.as_ref());
        let is_overtaken = |plan: &Job| {
            plan.generation == Some(self.workspace.generation)
                && self.upstream.iter().any(|it| it.source.changed_at > plan.created_at)
        };
        let Some(plan) = job(control, team, trigger.map(|it| &it.plan)).await?.filter(is_overtaken)
        else {
            return Ok(None);
        };
        let is_stale = match job(control, team, plan.applied_by.as_ref()).await? {
            Some(apply) => apply
                .ending()
                .and_then(|it| it.error.as_ref())
                .is_some_and(|it| it.code == ProblemCode::Stale),
            None => {
                plan.holds_unspent_plan()
                    && plan.progress.plan.as_ref().is_some_and(|it| it.has_changes)
                    && !control.jobs().awaits_approval(&plan, &self.workspace).await?
            }
        };
        Ok(trigger.filter(|_| is_stale).map(|it| it.cause.clone()))
    }

    /// The workspace's trigger, unless it has none that is open or has failed.
    pub(crate) async fn trigger(&self, control: &Control) -> Result<Option<TriggerView>> {
        let (team, news) = (&self.workspace.team, self.news());
        let view = |status, cause, job, reason| {
            Some(TriggerView {
                workspace: self.workspace.name.to_string(),
                status,
                cause,
                job,
                reason,
            })
        };
        if let Some(cause) = self.due_cause(control, &news).await? {
            let reason = self.reader.waits_for.as_ref().map(|it| it.reason.clone());
            return Ok(view(TriggerStatus::Waiting, cause, None, reason));
        }
        let Some(Trigger { cause, plan, apply, refusal }) = self.reader.trigger.clone() else {
            return Ok(None);
        };
        let Some(plan) = job(control, team, Some(&plan)).await? else {
            return Ok(
                refusal.and_then(|reason| view(TriggerStatus::Failed, cause, None, Some(reason)))
            );
        };
        let apply = match control.jobs().queued_apply(&plan).await? {
            None => job(control, team, plan.applied_by.as_ref().or(apply.as_ref())).await?,
            queued => queued,
        };
        let last = apply.as_ref().unwrap_or(&plan);
        let error = last.ending().and_then(|it| it.error.as_ref());
        let (status, job, reason) = match last.status() {
            _ if last.phase == tfleet_types::Phase::Unapproved => {
                (TriggerStatus::AwaitingApproval, &plan, None)
            }
            _ if plan.is_refused_by_policy()
                && plan.holds_unspent_plan()
                && plan.generation == Some(self.workspace.generation) =>
            {
                (TriggerStatus::Failed, &plan, Some("a policy refuses its plan".into()))
            }
            JobStatus::Queued | JobStatus::Running => (TriggerStatus::Running, last, None),
            _ if control.jobs().awaits_approval(&plan, &self.workspace).await? => {
                (TriggerStatus::AwaitingApproval, &plan, refusal.or(error.map(describe)))
            }
            _ if has_failed(last) && error.is_none_or(|it| it.code != ProblemCode::Stale) => {
                (TriggerStatus::Failed, last, error.map(describe))
            }
            _ => return Ok(None),
        };
        Ok(view(status, cause, Some(job.id.clone()), reason))
    }

    fn is_changing(&self) -> bool {
        self.workspace.is_held() || self.workspace.is_unreported
    }

    /// Why the readers below this workspace must not be planned yet, if there is a reason.
    async fn holds_back(&self, control: &Control, has_news: bool) -> Result<Option<&'static str>> {
        if self.is_changing() {
            return Ok(Some("is being changed"));
        }
        let applied = self
            .workspace
            .applied
            .as_ref()
            .filter(|it| has_news && !it.edited_since)
            .map(|it| &it.job);
        if job(control, &self.workspace.team, applied).await?.is_some_and(|it| has_failed(&it)) {
            return Ok(Some("has failed to apply"));
        }
        Ok(self.trigger(control).await?.map(|trigger| match trigger.status {
            TriggerStatus::Waiting | TriggerStatus::Running => {
                "has a trigger of its own to run first"
            }
            TriggerStatus::AwaitingApproval => "has a plan that awaits approval",
            TriggerStatus::Failed => "has a trigger that has failed",
        }))
    }
}

/// What to do about outputs that have changed.
enum Verdict {
    Wait(Wait),
    /// The pull request that changed them has dealt with the reader too.
    Skip,
    Refuse(Problem),
    Plan,
}

async fn judge(
    control: &Control,
    pulls: &dyn PullRequests,
    node: &Node,
    news: &[&Upstream],
) -> Result<Verdict> {
    let (at, ancestors) = (&node.reader.at, node.ancestors(control.db()).await?);
    let wait = |workspace: &WorkspaceKey, reason| {
        Ok(Verdict::Wait(Wait { workspace: workspace.clone(), reason }))
    };
    // An ancestor in another team may have ancestors that this team must not learn of.
    let name = |it: &Node| match it.workspace.team == at.team || it.workspace.grants(at) {
        true => format!("`{}`", it.workspace.name_for(&at.team)),
        false => "a workspace of another team".to_owned(),
    };

    let edges = ancestors
        .iter()
        .flat_map(|it| it.upstream.iter().map(|up| (it.reader.at.clone(), up.workspace.key())));
    let cycle = cycle_of(at, &edges.collect::<Vec<_>>());
    if !cycle.is_empty() {
        let names: BTreeSet<_> =
            ancestors.iter().filter(|it| cycle.contains(&it.reader.at)).map(name).collect();
        let message = format!("{} read each other in a cycle", Vec::from_iter(names).join(", "));
        return Ok(Verdict::Refuse(
            Problem::conflict(message).hint("plan them by hand, in the order that they need"),
        ));
    }
    if node.is_changing() {
        return wait(at, "the workspace is being changed".into());
    }
    for ancestor in &ancestors {
        let has_news = news.iter().any(|it| it.source.at == ancestor.reader.at);
        if let Some(reason) = ancestor.holds_back(control, has_news).await? {
            return wait(&ancestor.reader.at, format!("{} {reason}", name(ancestor)));
        }
    }
    let mut is_covered = !news.is_empty();
    for Upstream { source, .. } in news {
        let by = job(control, &source.at.team, source.changed_by.as_ref()).await?;
        let Some(subject) = by.as_ref().and_then(Job::subject) else {
            is_covered = false;
            continue;
        };
        match pulls.has_settled(subject, &node.workspace).await? {
            Some(false) => return wait(at, format!("{subject} has yet to apply the workspace")),
            settled => is_covered &= settled.is_some(),
        }
    }
    Ok(if is_covered { Verdict::Skip } else { Verdict::Plan })
}

fn principal(at: &WorkspaceKey) -> Principal {
    Principal::new(at.team.clone(), ACTOR, Role::Applier)
}

/// Takes the next step for a reader that is due.
pub(crate) async fn advance(
    control: &Control,
    pulls: &dyn PullRequests,
    at: &WorkspaceKey,
) -> Result<()> {
    let db = control.db();
    let (Some(before), Some(workspace)) = (db.get::<Reader>(at).await?, db.workspace(at).await?)
    else {
        return Ok(());
    };
    let node = Node {
        upstream: crate::graph::upstream_of(db, &before).await?,
        reader: before.record.clone(),
        workspace,
    };
    let (news, mut after) =
        (node.news(), Reader { due: None, waits_for: None, ..before.record.clone() });
    let Some(cause) = node.due_cause(control, &news).await? else {
        apply_if_wanted(control, &node, (&before, after)).await?;
        return wake_waiters(db, at).await;
    };
    let verdict = judge(control, pulls, &node, &news).await?;
    if let Verdict::Wait(wait) = verdict {
        (after.waits_for, after.due) = (Some(wait), Some(control.now() + RECHECK_AFTER));
        return db.change(Some(&before), Some(&after)).await;
    }

    for Upstream { edge, source, .. } in &news {
        for own in after.edges.iter_mut().filter(|it| *it == edge) {
            (own.hash, own.triggered_by) = (source.outputs.hash_of(&edge.outputs), source.changes);
        }
    }
    if let Some(old) = after.trigger.take() {
        withdraw(control, at, &old).await?;
    }
    let trigger = Trigger { cause, plan: control.new_job_id(), apply: None, refusal: None };

    let refusal = match verdict {
        Verdict::Plan => match plan(control, &node.workspace, &trigger, (&before, &after)).await {
            Err(Error::Refused(problem)) => Some(problem),
            planned => return planned,
        },
        Verdict::Refuse(problem) => Some(problem),
        Verdict::Skip | Verdict::Wait(_) => None,
    };
    if let Some(problem) = refusal {
        tracing::warn!(workspace = %node.workspace.name, %problem, "a trigger made no plan");
        after.trigger = Some(Trigger {
            refusal: Some(format!("not planned: {}", describe(&problem))),
            ..trigger
        });
    }
    db.change(Some(&before), Some(&after)).await?;
    wake_waiters(db, at).await
}

async fn plan(
    control: &Control,
    workspace: &Workspace,
    trigger: &Trigger,
    (before, after): (&Stored<Reader>, &Reader),
) -> Result<()> {
    let (by, rerun) = (principal(&workspace.key()), control.jobs().rerun(workspace).await?);
    let job = NewJob {
        cause: Some(trigger.cause.clone()),
        ..rerun.job(trigger.plan.clone(), &by, Origin::Trigger, JobKind::Plan)
    };
    submit(control, job, before, &Reader { trigger: Some(trigger.clone()), ..after.clone() }).await
}

async fn submit(
    control: &Control,
    job: NewJob<'_>,
    before: &Stored<Reader>,
    after: &Reader,
) -> Result<()> {
    let mut tx = Tx::default();
    tx.change(Some(before), Some(after))?;
    control.jobs().submit(NewJob { extra_writes: Some(tx), ..job }).await.map(drop)
}

async fn apply_if_wanted(
    control: &Control,
    node: &Node,
    (before, mut after): (&Stored<Reader>, Reader),
) -> Result<()> {
    let is_open = |it: &Trigger| {
        it.apply.is_none()
            && it.refusal.is_none()
            && node.workspace.settings.on_trigger == OnTrigger::Apply
    };
    if let Some(trigger) = after.trigger.clone().filter(is_open)
        && let Some(plan) = job(control, &after.at.team, Some(&trigger.plan)).await?
        && control.jobs().awaits_approval(&plan, &node.workspace).await?
        && !control.needs_approval(&node.workspace).await?
    {
        let (id, by) = (control.new_job_id(), principal(&after.at));
        let job = NewJob::of_user(
            id.clone(),
            &by,
            JobRequest {
                wait_for_approval: true,
                ..JobRequest::new(Operation::Apply, Source::Plan { job: plan.id })
            },
        )?;
        let applying = Reader {
            trigger: Some(Trigger { apply: Some(id), ..trigger.clone() }),
            ..after.clone()
        };
        match submit(
            control,
            NewJob { origin: Origin::Trigger, meets_requirements: true, ..job },
            before,
            &applying,
        )
        .await
        {
            Err(Error::Refused(problem)) => {
                after.trigger = Some(Trigger {
                    refusal: Some(format!("not applied: {}", describe(&problem))),
                    ..trigger
                });
            }
            submitted => return submitted,
        }
    }
    control.db().change(Some(before), Some(&after)).await
}
