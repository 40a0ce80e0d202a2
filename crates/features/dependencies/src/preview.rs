//! Plans the readers of some plans with the outputs that those would give.
//!
//! Nothing is stored but the jobs, each under an idempotency key made of its inputs. So a caller asks
//! again whenever a job has ended, and each call takes the walk as far as it can go.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_api_types::{Downstream, Preview, PreviewStatus};
use tfleet_control::{Control, Error, Idempotency, NewJob, Rerun, Result};
use tfleet_types::{
    ChangeAction, Digest, DryRun, Job, JobKind, JobStatus, Origin, OutputNames, Principal, Problem,
    Role, Workspace, WorkspaceKey, shorten,
};

use crate::graph::{Node, linked_to};

const MOST_LAYERS: usize = 5;
const MOST_PREVIEWS: usize = 20;
const LISTED_RESOURCES: usize = 5;

/// A reader, with the plans that change outputs of which it uses some.
struct Candidate {
    node: Node,
    plans: Vec<(Workspace, Job, OutputNames)>,
}

struct Walk<'a> {
    control: &'a Control,
    /// The plans to start from, whether or not they succeeded. They are of one team and repository.
    origins: &'a [Job],
    by: &'a Principal,
    subject: Option<String>,
    /// The newest successful plan of each workspace: its preview, or else its own.
    planned: BTreeMap<WorkspaceKey, Job>,
    seen: BTreeSet<WorkspaceKey>,
}

fn changed_outputs(job: &Job) -> OutputNames {
    job.progress.plan.as_ref().map(|it| it.changed_outputs.clone()).unwrap_or_default()
}

/// `subject` is the pull request to wake when a preview ends.
pub async fn preview(
    control: &Control,
    by: &Principal,
    origins: &[Job],
    subject: Option<String>,
) -> Result<Downstream> {
    let succeeded = origins.iter().filter(|it| it.status() == JobStatus::Succeeded);
    let planned = succeeded.map(|it| (it.workspace_key(), it.clone())).collect();
    let mut walk = Walk { control, origins, by, subject, planned, seen: BTreeSet::new() };
    let mut previews = Vec::new();
    for layer in 0.. {
        let candidates = walk.candidates().await?;
        if candidates.is_empty() || layer == MOST_LAYERS || previews.len() == MOST_PREVIEWS {
            return Ok(Downstream { is_done: true, previews, omitted: candidates.len() });
        }
        for candidate in walk.topmost(candidates).await?.iter().take(MOST_PREVIEWS - previews.len())
        {
            previews.push(walk.visit(candidate).await?);
        }
        if previews.iter().any(|it: &Preview| it.status == PreviewStatus::Running) {
            break;
        }
    }
    Ok(Downstream { is_done: false, previews, omitted: 0 })
}

impl Walk<'_> {
    async fn candidates(&self) -> Result<Vec<Candidate>> {
        let (db, mut readers, mut candidates) = (self.control.db(), BTreeSet::new(), Vec::new());
        for (at, _) in self.planned.iter().filter(|(_, job)| !changed_outputs(job).is_empty()) {
            readers.extend(
                linked_to(db, &*self.control.workspaces().workspace_by_key(at).await?).await?,
            );
        }
        for at in readers.difference(&self.seen) {
            let node = Node::read(db, self.control.workspaces().workspace_by_key(at).await?.record)
                .await?;
            let mut plans = Vec::new();
            // An edge that was added by hand has no data source to give the outputs to.
            for upstream in node.upstream.iter().filter(|it| !it.edge.is_manual) {
                let Some(job) = self.planned.get(&upstream.source.at) else { continue };
                // A change to the reader itself may begin to use any output.
                let used = if self.origin_in(at).is_some() {
                    OutputNames::all()
                } else {
                    upstream.edge.outputs.clone()
                };
                if !changed_outputs(job).intersection(&used).is_empty() {
                    plans.push((upstream.workspace.clone(), job.clone(), used));
                }
            }
            candidates.extend((!plans.is_empty()).then_some(Candidate { node, plans }));
        }
        Ok(candidates)
    }

    fn origin_in(&self, workspace: &WorkspaceKey) -> Option<&Job> {
        self.origins.iter().find(|it| it.workspace_key() == *workspace)
    }

    /// The candidates that read no other, so that a diamond is previewed once, with both its sides.
    async fn topmost(&self, candidates: Vec<Candidate>) -> Result<Vec<Candidate>> {
        let keys: BTreeSet<_> = candidates.iter().map(|it| it.node.reader.at.clone()).collect();
        let (mut first, mut later) = (Vec::new(), Vec::new());
        for candidate in candidates {
            let ancestors = candidate.node.ancestors(self.control.db()).await?;
            if ancestors.iter().any(|it| keys.contains(&it.reader.at)) {
                later.push(candidate)
            } else {
                first.push(candidate)
            }
        }
        // In a cycle, none is first.
        Ok(if first.is_empty() { later } else { first })
    }

    fn is_in_another_repository(&self, reader: &Workspace) -> bool {
        let own = reader.root.as_ref().map(|it| &it.repository);
        reader.team != self.by.team
            || self.origins.iter().any(|it| it.spec.root.as_ref().map(|it| &it.repository) != own)
    }

    async fn visit(&mut self, candidate: &Candidate) -> Result<Preview> {
        let Candidate { node: Node { workspace, .. }, plans } = candidate;
        self.seen.insert(workspace.key());
        let unknown = plans.iter().filter_map(|(_, job, used)| {
            Some(job.progress.plan.as_ref()?.unknown_outputs.intersection(used))
        });
        let mut preview = Preview {
            workspace: workspace.name_for(&self.by.team),
            reads: plans
                .iter()
                .take(LISTED_RESOURCES)
                .map(|(source, ..)| source.name_for(&self.by.team))
                .collect(),
            is_in_another_repository: self.is_in_another_repository(workspace),
            status: PreviewStatus::Skipped,
            job: None,
            changes: Default::default(),
            replacements: 0,
            resources: Vec::new(),
            unknown_outputs: unknown
                .flat_map(|names| Vec::from_iter(names.iter().cloned()))
                .collect(),
            reason: None,
        };
        // Another team's errors and addresses are its own.
        let is_own = workspace.team == self.by.team;
        let reason = |problem: &Problem| is_own.then(|| shorten(&problem.message, 300));
        if preview.is_in_another_repository && !workspace.settings.allows_previews {
            let consent = format!(
                "it has not consented to previews; its admin can run `tfleet workspace set {} --allow-previews true`",
                workspace.name
            );
            return Ok(Preview { reason: Some(consent), ..preview });
        }
        let job = match self.job_for(candidate).await {
            Err(Error::Refused(problem)) => {
                return Ok(Preview { reason: reason(&problem), ..preview });
            }
            job => job?,
        };
        preview.job = Some(job.id.clone());
        match job.ending() {
            None => preview.status = PreviewStatus::Running,
            Some(ending) if ending.status != JobStatus::Succeeded => {
                (preview.status, preview.reason) =
                    (PreviewStatus::Failed, ending.error.as_ref().and_then(reason));
            }
            Some(_) => {
                let mut resources = self.control.jobs().results(&job).await?.planned;
                preview.status = PreviewStatus::Planned;
                preview.changes =
                    job.progress.plan.as_ref().map(|it| it.changes).unwrap_or_default();
                preview.replacements =
                    resources.iter().filter(|it| it.action == ChangeAction::Replace).count() as u32;
                resources.sort_by_key(|it| it.action as u8);
                resources.truncate(if is_own { LISTED_RESOURCES } else { 0 });
                resources.iter_mut().for_each(|it| {
                    (it.address, it.kind) = (shorten(&it.address, 150), shorten(&it.kind, 60))
                });
                preview.resources = resources;
                self.planned.insert(workspace.key(), job);
            }
        }
        Ok(preview)
    }

    /// Only a root that is itself among the origins runs their code.
    async fn job_for(
        &self,
        Candidate { node: Node { workspace, .. }, plans }: &Candidate,
    ) -> Result<Job> {
        let (jobs, origin) = (self.control.jobs(), self.origin_in(&workspace.key()));
        let upstream: Vec<_> = plans.iter().map(|(_, job, _)| job.reference()).collect();
        let inputs =
            serde_json::json!([workspace.key(), origin.map(|it| &it.id), upstream, self.subject]);
        let key = Idempotency::Key(Digest::of(format!("preview {inputs}")));
        if let Some(job) = jobs.job_with_key(&workspace.team, &key).await? {
            return Ok(job);
        }
        let rerun = match origin {
            Some(job) => Rerun::of(job, workspace),
            None => jobs.rerun(workspace).await?,
        };
        let sources: Vec<_> = plans
            .iter()
            .map(|(source, ..)| format!("`{}`", source.name_for(&workspace.team)))
            .collect();
        let cause = Some(format!("a preview with the planned outputs of {}", sources.join(", ")));
        let name = if workspace.team == self.by.team {
            self.by.name.clone()
        } else {
            format!("{}/{}", self.by.team, self.by.name)
        };
        let by = Principal::new(workspace.team.clone(), name, Role::Planner);
        let kind =
            JobKind::DryRun(DryRun::Preview { upstream, subject: self.subject.clone() }.into());
        jobs.submit(NewJob {
            cause,
            idempotency: Some(key),
            ..rerun.job(self.control.new_job_id(), &by, Origin::Preview, kind)
        })
        .await
    }
}
