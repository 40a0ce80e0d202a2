//! GitLab's pipelines, and the statuses that are their jobs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::SeenStatus;
use crate::fake::changes::Event;
use crate::fake::server::{Call, Handled, Reply, require};
use crate::fake::world::{Pull, REPOSITORY_ID, Status, World};

pub(in crate::fake) struct Pipeline {
    /// The commit under test: the merge commit, in a merged-results pipeline.
    pub(super) commit: String,
    /// The commit of the source branch.
    head: String,
    pub(super) source: &'static str,
    pub(super) merge_request: Option<u64>,
    pub(super) at: Timestamp,
}

impl Pipeline {
    pub(super) fn json(&self, id: usize) -> Value {
        let name = self
            .merge_request
            .map_or("work".into(), |it| format!("refs/merge-requests/{it}/merge"));
        json!({
            "id": id, "project_id": REPOSITORY_ID, "sha": self.commit, "ref": name,
            "source": self.source,
        })
    }
}

pub(super) fn is_unfinished(job: &SeenStatus) -> bool {
    matches!(job.state.as_str(), "pending" | "running")
}

impl World {
    pub(in crate::fake) fn jobs_of(&self, pipeline: usize) -> BTreeMap<String, SeenStatus> {
        let jobs = self.statuses.iter().filter(|status| status.pipeline == Some(pipeline));
        jobs.map(|job| (job.name.clone(), job.seen.clone())).collect()
    }

    /// A merge request's own pipeline takes precedence over a later pipeline of its branch.
    pub(in crate::fake) fn head_pipeline(&self, pull: &Pull) -> Option<usize> {
        let all = self.pipelines.iter().enumerate();
        let of_head = all.filter(|(_, it)| it.head == pull.latest().head && !pull.is_fork);
        of_head.max_by_key(|(id, it)| (it.merge_request.is_some(), *id)).map(|(id, _)| id)
    }

    pub(crate) fn running_pipelines(&self) -> usize {
        (0..self.pipelines.len()).filter(|&id| self.jobs_of(id).values().any(is_unfinished)).count()
    }

    /// The pipeline for a status that names none: the commit's newest pipeline, or else a new one.
    pub(in crate::fake) fn pipeline_for(&mut self, commit: &str) -> usize {
        let newest = self.pipelines.iter().rposition(|pipeline| pipeline.commit == commit);
        newest.unwrap_or_else(|| self.add_pipeline(commit, commit, "external", None))
    }

    fn add_pipeline(
        &mut self,
        commit: &str,
        head: &str,
        source: &'static str,
        merge_request: Option<u64>,
    ) -> usize {
        let (commit, head, at) = (commit.into(), head.into(), self.now());
        self.pipelines.push(Pipeline { commit, head, source, merge_request, at });
        self.pipelines.len() - 1
    }

    /// Runs a pipeline whose only job succeeds at once.
    pub(crate) fn run_pipeline(&mut self, number: u64, tests_the_merge: bool) -> usize {
        let head = self.pulls[&number].latest().head.clone();
        let id = if tests_the_merge {
            let merge = self.trial_merge(number, &format!("refs/merge-requests/{number}/merge"));
            self.add_pipeline(&merge, &head, "merge_request_event", Some(number))
        } else {
            self.add_pipeline(&head, &head, "web", None)
        };
        let seen = SeenStatus { state: "success".into(), description: String::new(), url: None };
        let commit = self.pipelines[id].commit.clone();
        self.statuses.push(Status { commit, name: "ci".into(), seen, pipeline: Some(id) });
        self.announce(&Event::Pipeline(id));
        id
    }

    pub(crate) fn head_pipeline_jobs(&self, number: u64) -> BTreeMap<String, SeenStatus> {
        self.head_pipeline(&self.pulls[&number]).map(|id| self.jobs_of(id)).unwrap_or_default()
    }
}

pub(super) fn list_statuses(world: &World, call: &Call, commit: &str) -> Reply {
    let wanted = call.parameters().remove("pipeline_id");
    let pipelines = world.pipelines.iter().enumerate().filter(|(id, pipeline)| {
        pipeline.commit == commit && wanted.as_ref().is_none_or(|it| *it == id.to_string())
    });
    let jobs = pipelines.flat_map(|(id, _)| {
        world.jobs_of(id).into_iter().map(move |(name, seen)| {
            let status = seen.state.replace("failure", "failed");
            json!({ "name": name, "status": status, "allow_failure": false, "pipeline_id": id })
        })
    });
    call.page("page", jobs)
}

pub(super) fn set_status(world: &mut World, call: &Call, commit: &str) -> Handled {
    require(world.repositories.has_commit(commit), 404, "404 Commit Not Found")?;
    let has_ref = call.field("ref").is_some()
        || world.pipelines.iter().any(|pipeline| pipeline.commit == commit)
        || !world.repositories.git(&["branch", "--contains", commit]).unwrap().is_empty();
    require(has_ref, 404, "404 References for commit Not Found")?;
    let named = call.json()["pipeline_id"].as_u64().map(|id| id as usize);
    let pipeline = named.unwrap_or_else(|| world.pipeline_for(commit));
    let is_there = world.pipelines.get(pipeline).is_some_and(|it| it.commit == commit);
    require(is_there, 404, "404 Pipeline for pipeline_id, sha and ref Not Found")?;

    let name = call.field("name").or_else(|| call.field("context")).unwrap_or("default".into());
    let (description, url) = (call.field("description"), call.field("target_url"));
    let fits = [Some(&name), description.as_ref(), url.as_ref()].into_iter().flatten();
    require(fits.map(|text| text.chars().count()).all(|n| n <= 255), 400, "is too long")?;
    // A finished status is not changed; a new status is added instead.
    let jobs = world.jobs_of(pipeline);
    let from = jobs.get(&name).map(|seen| seen.state.as_str());
    let state = match (from, call.field("state").unwrap_or_default().as_str()) {
        (Some(from @ ("pending" | "running")), "pending") | (Some(from @ "running"), "running") => {
            return Err(Reply::error(400, &format!("Cannot transition status from :{from}")));
        }
        (_, "failed") => "failure".into(),
        (_, to @ ("pending" | "running" | "success" | "canceled")) => to.into(),
        _ => return Err(Reply::error(400, "state does not have a valid value")),
    };
    let seen = SeenStatus { state, description: description.unwrap_or_default(), url };
    world.statuses.push(Status { commit: commit.into(), name, seen, pipeline: Some(pipeline) });
    // tfleet's statuses change the pipeline's status, so they cause a webhook too.
    if jobs.values().any(is_unfinished) != world.jobs_of(pipeline).values().any(is_unfinished) {
        world.announce(&Event::Pipeline(pipeline));
    }
    Ok(Reply::json(201, &json!({ "id": world.statuses.len() })))
}
