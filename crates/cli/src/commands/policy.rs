//! `policy` and its subcommands.

use std::process::ExitCode;

use tfleet_client::Client;

use super::Outcome;
use crate::args::{PolicyCheckArgs, PolicyCommand};
use crate::connection::with_client;
use crate::failure::FAILURE;
use crate::ui::{self, Output};
use serde::Serialize;
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;
use tfleet_api_types::{JobFilter, JobView, PlanFormat, PolicyPush, PolicyScope, PolicySetView};
use tfleet_files::{Context, read_text};
use tfleet_ports::{PolicyEngine, PolicyLimits};
use tfleet_rego::{RegoEngine, TestOutcome, TestResult};
use tfleet_types::{
    Enforcement, JobId, PolicySet, Problem, Source, Violation, WorkspaceName, describe_tags, limits,
};

/// Generous, since this is the user's own machine.
const LOCAL_LIMITS: PolicyLimits =
    PolicyLimits { time: Duration::from_secs(3600), memory_mib: 8192 };

pub(super) async fn run(command: PolicyCommand, output: Output) -> Outcome {
    match command {
        PolicyCommand::Test { dir } => return test(&dir, output),
        PolicyCommand::Check(args) => return check(args, output).await,
        PolicyCommand::Push { name, dir, enforcement, scope } => {
            let request = PolicyPush {
                files: tfleet_rego::read_set(&dir)?,
                enforcement,
                scope: scope.given(),
            };
            let set =
                with_client(async |client| Ok(client.push_policy_set(&name, &request).await?))
                    .await?;
            set.warnings.iter().for_each(|warning| ui::warn(warning));
            output.result(&set, |set| table(std::slice::from_ref(set)))?;
        }
        PolicyCommand::List => output.result(
            &with_client(async |client| Ok(client.policy_sets().await?)).await?,
            |sets| table(sets),
        )?,
        PolicyCommand::Remove { name } => {
            let answer =
                with_client(async |client| Ok(client.remove_policy_set(&name).await?)).await?;
            if !answer.removed {
                return Err(Problem::not_found(format!("there is no policy set `{name}`"))
                    .hint("see `tfleet policy list`")
                    .into());
            }
            output.result(&answer, |_| format!("Removed policy set {name}.\n"))?;
        }
        PolicyCommand::Override { job, reason } => {
            let plan =
                with_client(async |client| Ok(client.override_policies(&job, reason).await?))
                    .await?;
            output.result(&plan, |plan| {
                super::approvals::describe("Overrode the policies of", plan)
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn table(sets: &[PolicySetView]) -> String {
    let row =
        |PolicySetView { name, enforcement, scope, pushed_by, pushed_at, .. }: &PolicySetView| {
            let PolicyScope { workspaces, repositories, paths, tags } = scope;
            let mut parts: Vec<_> = workspaces.iter().map(ToString::to_string).collect();
            parts.extend(
                repositories
                    .iter()
                    .map(|it| format!("repository {it}"))
                    .chain(paths.iter().map(|it| format!("path {it}"))),
            );
            parts.extend((!tags.is_empty()).then(|| format!("tags {}", describe_tags(tags))));
            let from = pushed_by
                .as_ref()
                .zip(*pushed_at)
                .map_or("the server's config".into(), |(by, at)| format!("{by}, at {at}"));
            [
                name.to_string(),
                enforcement.as_str().into(),
                if parts.is_empty() { "all".into() } else { parts.join(", ") },
                from,
            ]
        };
    ui::table(["SET", "ENFORCEMENT", "WORKSPACES", "FROM"], sets.iter().map(row), "No policies.")
}

fn test(dir: &Path, output: Output) -> Outcome {
    let results = tfleet_rego::run_tests(&tfleet_rego::read_with_tests(dir)?)?;
    if results.is_empty() {
        return Err(Problem::invalid(format!(
            "{} has no rule whose name starts with `test_`",
            dir.display()
        ))
        .into());
    }
    let count = |outcome| results.iter().filter(|it| it.outcome == outcome).count();
    let (passed, skipped) = (count(TestOutcome::Passed), count(TestOutcome::Skipped));
    let failed = results.len() - passed - skipped;
    let describe = |TestResult { file, name, outcome, printed }: &TestResult| {
        let printed: String = printed.iter().map(|line| format!("  {line}\n")).collect();
        match outcome {
            TestOutcome::Passed | TestOutcome::Skipped => String::new(),
            TestOutcome::Failed => format!("FAIL {name} ({file})\n{printed}"),
            TestOutcome::Error { message } => {
                format!("ERROR {name} ({file})\n  {message}\n{printed}")
            }
        }
    };
    output.result(&results, |all| {
        ui::plain(all.iter().map(describe).collect::<String>())
            + &format!("{passed} passed, {failed} failed, {skipped} skipped\n")
    })?;
    Ok(ExitCode::from(if failed > 0 { FAILURE } else { 0 }))
}

#[derive(Serialize)]
struct Checked {
    job: Option<JobId>,
    workspace: Option<WorkspaceName>,
    violations: Vec<Violation>,
}

impl Checked {
    fn is_stopped(&self) -> bool {
        self.violations.iter().any(|it| it.level != Enforcement::Advisory)
    }

    fn describe(&self) -> String {
        let place = self
            .job
            .as_ref()
            .zip(self.workspace.as_ref())
            .map(|(job, workspace)| format!("{job} in {workspace}: "));
        ui::plain(
            self.violations
                .iter()
                .map(|it| format!("{}{it}\n", place.as_deref().unwrap_or_default()))
                .collect::<String>(),
        )
    }
}

struct Checker {
    engine: RegoEngine,
    set: PolicySet,
}

impl Checker {
    async fn file(&self, path: &Path, run: &Value) -> Result<Vec<Violation>, Problem> {
        let json = read_text(path, limits::POLICY_INPUT_BYTES)?;
        let mut violations = self
            .engine
            .evaluate(std::slice::from_ref(&self.set), json.as_bytes(), run, LOCAL_LIMITS)
            .await?;
        let log = tfleet_log::Log::new(|_, _, _| {});
        if !violations.is_empty() {
            tfleet_stages::mask_secrets_of_plan(&json, &log)?;
        }
        violations.iter_mut().for_each(|it| it.message = log.clean(&it.message));
        Ok(violations)
    }

    async fn jobs(&self, jobs: Vec<JobView>, client: &Client) -> Result<Vec<Checked>, Problem> {
        let (file, mut all) =
            (tempfile::NamedTempFile::new().doing("write in", &std::env::temp_dir())?, Vec::new());
        for JobView { id, workspace, .. } in jobs {
            client.download_plan(&id, PlanFormat::Json, file.path()).await?;
            let violations = self.file(file.path(), &client.policy_input(&id).await?).await?;
            all.push(Checked { job: Some(id), workspace: Some(workspace), violations });
        }
        Ok(all)
    }
}

async fn check(
    PolicyCheckArgs { dir, plan, file, recent }: PolicyCheckArgs,
    output: Output,
) -> Outcome {
    let name = dir.file_name().and_then(|it| it.to_str()?.parse().ok()).or("policies".parse().ok());
    let name = name.ok_or_else(|| Problem::invalid("the directory has no name"))?;
    let set = PolicySet {
        name,
        enforcement: Enforcement::default(),
        files: tfleet_rego::read_set(&dir)?,
    };
    let checker = Checker {
        engine: RegoEngine::new(std::env::current_exe().doing("find", "tfleet".as_ref())?),
        set,
    };
    checker.engine.check(&checker.set, LOCAL_LIMITS).await?;

    let of_jobs = async |client: &Client| {
        let jobs = match &plan {
            Some(id) => vec![client.job(id).await?],
            None => {
                let mut latest =
                    client.jobs(&JobFilter::default(), recent.unwrap_or_default()).await?.items;
                latest.retain(|job| {
                    job.plan.is_some()
                        && job.status.is_final()
                        && !matches!(job.source, Source::Plan { .. })
                });
                latest
            }
        };
        Ok(checker.jobs(jobs, client).await?)
    };
    let all = match file {
        Some(path) => vec![Checked {
            job: None,
            workspace: None,
            violations: checker.file(&path, &json!({})).await?,
        }],
        None => with_client(of_jobs).await?,
    };
    let stopped = all.iter().filter(|it| it.is_stopped()).count();
    output.result(&all, |all| {
        all.iter().map(Checked::describe).collect::<String>()
            + &format!("{stopped} of {} plans would be stopped\n", all.len())
    })?;
    Ok(ExitCode::from(if stopped > 0 { FAILURE } else { 0 }))
}
