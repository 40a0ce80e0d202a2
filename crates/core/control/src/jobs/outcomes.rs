//! What an apply that stopped early has done, from its plan, its log and the state that it left.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_api_types::{ChangeOutcome, ResourceOutcome};
use tfleet_types::{
    ChangeAction, Job, JobId, JobRef, LogLine, Principal, StateSummary, Step, StepStatus,
    StoredState,
};

use crate::{Jobs, Result};

const LOG_BYTES: usize = 64 << 20;
const STATE_BYTES: u64 = 64 << 20;

impl Jobs {
    /// The worst come first.
    pub async fn outcomes(
        &self,
        principal: &Principal,
        id: &JobId,
    ) -> Result<Vec<ResourceOutcome>> {
        let job = self.job(&JobRef { team: principal.team.clone(), id: id.clone() }).await?.record;
        let planner = match job.reviewed_plan() {
            Some(plan) => self.db.get::<Job>(&plan).await?,
            None => None,
        };
        let planned = self.results(planner.as_deref().unwrap_or(&job)).await?.planned;
        let mut actions =
            BTreeMap::from_iter(planned.into_iter().map(|it| (it.address, it.action)));
        let (steps, is_whole) = self.steps_of(&job).await?;
        // An apply that was lost has left no list of its planned changes.
        for (address, action) in steps.keys() {
            actions.entry(address.clone()).or_insert(*action);
        }
        let state = self.state_left_by(&job).await?;
        let stored =
            state.as_ref().map(|it| BTreeSet::from_iter(it.resources.iter().map(|it| &it.address)));
        let may_lack_steps = job.permit.is_some() && !(is_whole && job.progress.applied.is_some());

        let outcome = |(address, action): (String, ChangeAction)| {
            let parts: &[_] = match action {
                ChangeAction::Replace => &[ChangeAction::Create, ChangeAction::Destroy],
                _ => &[action],
            };
            let begun =
                Vec::from_iter(parts.iter().filter_map(|&it| steps.get(&(address.clone(), it))));
            let created = steps.get(&(address.clone(), ChangeAction::Create));
            // A masked key is not in the state as it is written.
            let is_stored = stored
                .as_ref()
                .filter(|_| !address.contains("***"))
                .map(|it| it.contains(&address));
            let outcome = match created {
                Some(_) if state.as_ref().is_some_and(|it| it.tainted.contains(&address)) => {
                    ChangeOutcome::Tainted
                }
                Some(step) if step.status == StepStatus::Finished && is_stored == Some(false) => {
                    ChangeOutcome::NotInState
                }
                _ if action == ChangeAction::Forget && is_stored == Some(false) => {
                    ChangeOutcome::Done
                }
                _ if begun.iter().any(|it| it.status != StepStatus::Finished) => {
                    ChangeOutcome::Unfinished
                }
                _ if begun.len() == parts.len() => ChangeOutcome::Done,
                _ if !begun.is_empty() => ChangeOutcome::HalfReplaced,
                _ if may_lack_steps => ChangeOutcome::Unknown,
                _ => ChangeOutcome::NotBegun,
            };
            ResourceOutcome { id: created.and_then(|it| it.id.clone()), address, action, outcome }
        };
        let mut outcomes = Vec::from_iter(actions.into_iter().map(outcome));
        outcomes.sort_by_key(|it| it.outcome);
        Ok(outcomes)
    }

    /// The last step of each action on each resource, and whether all of the log was read.
    async fn steps_of(&self, job: &Job) -> Result<(BTreeMap<(String, ChangeAction), Step>, bool)> {
        let (mut steps, mut bytes) = (BTreeMap::new(), 0);
        for (epoch, chunk) in Vec::from_iter(job.log_from(0)) {
            let json = self.storage().read_log_chunk(&job.reference(), epoch, chunk).await?;
            bytes += json.len();
            if bytes > LOG_BYTES {
                break;
            }
            let lines =
                json.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<LogLine>);
            for step in lines.filter_map(|line| line.step) {
                let action = match step.action.as_str() {
                    "create" => ChangeAction::Create,
                    "update" => ChangeAction::Update,
                    "delete" => ChangeAction::Destroy,
                    _ => continue,
                };
                steps.insert((step.address.clone(), action), step);
            }
        }
        Ok((steps, bytes <= LOG_BYTES))
    }

    async fn state_left_by(&self, job: &Job) -> Result<Option<StateSummary>> {
        let workspace = self.workspaces().workspace_by_key(&job.workspace_key()).await?;
        let is_its = |it: &StoredState| it.about.job.as_ref() == Some(&job.id) && !it.about.aside;
        let last = self.states().versions_of(&workspace).await?.into_iter().rfind(is_its);
        let Some(state) = last.filter(|it| it.about.size <= STATE_BYTES) else { return Ok(None) };
        Ok(StateSummary::of(&*self.storage().read_stored_state(&state).await?, |_| false))
    }
}
