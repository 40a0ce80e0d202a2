//! Policy sets, and their verdict on each plan.
//!
//! A set comes from the server's config or from an admin, never from the change under review. The core
//! records the verdict in the plan's job, and checks it when it permits the apply.

mod input;
mod routes;
mod sets;

use std::cmp::Reverse;

use async_trait::async_trait;
use tfleet_config::Config;
use tfleet_control::{Control, Error, Policies, Result};
use tfleet_decisions::PolicyVersion;
use tfleet_ports::PolicyLimits;
use tfleet_types::{
    Digest, Enforcement, Job, Problem, Verdict, Violation, Workspace, limits, shorten,
};

pub use crate::routes::routes;
pub use crate::sets::check_configured;
use crate::sets::{Covering, covering};

fn limits_of(config: &Config) -> PolicyLimits {
    PolicyLimits { time: config.jobs.policy_timeout, memory_mib: config.jobs.policy_memory_mib }
}

fn digest_of(sets: &[Covering<'_>]) -> Digest {
    Digest::of(sets.iter().map(Covering::identity).collect::<String>())
}

pub struct PolicySets;

#[async_trait]
impl Policies for PolicySets {
    async fn version(
        &self,
        control: &Control,
        workspace: &Workspace,
        job: Option<&Job>,
    ) -> Result<Option<PolicyVersion>> {
        let sets = covering(control, workspace, job).await?;
        let enforced = sets
            .iter()
            .filter(|it| it.enforcement != Enforcement::Advisory)
            .map(|it| it.name.to_string());
        Ok((!sets.is_empty())
            .then(|| PolicyVersion { digest: digest_of(&sets), enforced: enforced.collect() }))
    }

    async fn evaluate(
        &self,
        control: &Control,
        workspace: &Workspace,
        job: &Job,
    ) -> Result<Option<(Verdict, Vec<Violation>)>> {
        let sets = covering(control, workspace, Some(job)).await?;
        let Some(first) = sets.first() else { return Ok(None) };
        let plan = job
            .artifacts
            .plan_json
            .clone()
            .ok_or_else(|| Problem::invalid("the job has uploaded no plan"))?;

        let mut violations = match violations_of(control, &sets, workspace, job, &plan).await {
            Err(Error::Refused(problem)) => {
                let (set, message) =
                    (first.name.clone(), format!("it could not be evaluated: {problem}"));
                vec![Violation {
                    set,
                    policy: String::new(),
                    level: Enforcement::HardMandatory,
                    message,
                }]
            }
            found => found?,
        };
        violations.sort_by_key(|it| Reverse(it.level));
        let needs_override = |set: &&Covering<'_>| {
            violations.iter().any(|it| it.set == set.name && it.level == Enforcement::SoftMandatory)
        };
        let verdict = Verdict {
            policies: digest_of(&sets),
            plan,
            level: violations.first().map(|it| it.level),
            violations: violations.len(),
            override_groups: sets
                .iter()
                .filter(needs_override)
                .map(|it| it.override_group.clone())
                .collect(),
        };
        violations.truncate(limits::VIOLATIONS);
        // Half of a secret could not be masked, so a long message is dropped and not cut.
        for Violation { message, policy, .. } in &mut violations {
            *policy = shorten(policy, 200);
            if message.len() > limits::VIOLATION_BYTES {
                *message =
                    format!("(its message is over the limit of {} bytes)", limits::VIOLATION_BYTES);
            }
        }
        Ok(Some((verdict, violations)))
    }
}

async fn violations_of(
    control: &Control,
    sets: &[Covering<'_>],
    workspace: &Workspace,
    job: &Job,
    plan: &Digest,
) -> Result<Vec<Violation>> {
    let json = control.jobs().read_artifact(job, plan, limits::POLICY_INPUT_BYTES).await?;
    let json = json.ok_or_else(|| Problem::invalid("the plan's JSON was not uploaded"))?;
    let mut loaded = Vec::new();
    for set in sets {
        loaded.push(set.load(control, &job.team).await?);
    }
    let run = input::run_of(job, workspace, control.config());
    Ok(control.policy_engine()?.evaluate(&loaded, &json, &run, limits_of(control.config())).await?)
}
