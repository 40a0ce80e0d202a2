//! Runs the interpreter in a child process, which can be killed and given a memory limit.

use std::io::BufRead;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use async_trait::async_trait;
use nix::sys::resource::{Resource, setrlimit};
use regorus::Value;
use serde::{Deserialize, Serialize};
use tfleet_ports::{PolicyEngine, PolicyLimits};
use tfleet_types::{Enforcement, PolicySet, Problem, Result, Violation, format_duration};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::policies::LoadedSet;
use crate::with_large_stack;

const MARK: &str = "TFLEET_EVALUATE_POLICIES";

/// The first line of the child's input. The plan follows, if there is a `run`.
#[derive(Serialize, Deserialize)]
struct Request {
    sets: Vec<PolicySet>,
    run: Option<serde_json::Value>,
    limits: PolicyLimits,
}

#[derive(Default, Serialize, Deserialize)]
struct Answer {
    policies: usize,
    violations: Vec<Violation>,
}

pub struct RegoEngine {
    program: PathBuf,
    turns: Semaphore,
}

impl RegoEngine {
    /// `program` must call [`act_as_evaluator`] first of all.
    pub fn new(program: PathBuf) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { program, turns: Semaphore::new(cores) }
    }

    async fn ask(&self, request: &Request, plan: &[u8]) -> Result<Answer> {
        let failed = |error: std::io::Error| {
            Problem::failed(format!("could not run the Rego interpreter: {error}"))
        };
        let _turn = self.turns.acquire().await;
        let mut command = tokio::process::Command::new(&self.program);
        command.env_clear().env(MARK, "1").kill_on_drop(true);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(failed)?;
        let line = serde_json::to_string(request).map_err(|error| failed(error.into()))? + "\n";
        let stdin = child.stdin.take();
        let write = async {
            let mut stdin = stdin?;
            stdin.write_all(line.as_bytes()).await.and(stdin.write_all(plan).await).ok()
        };

        let PolicyLimits { time, memory_mib } = request.limits;
        let run =
            tokio::time::timeout(time, async { tokio::join!(write, child.wait_with_output()).1 });
        let late = |_| {
            Problem::failed(format!(
                "the policies ran for longer than `jobs.policy_timeout`, {}",
                format_duration(time)
            ))
        };
        let output = run.await.map_err(late)?.map_err(failed)?;
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            Err(Problem::failed(match String::from_utf8_lossy(&output.stderr).contains("memory allocation") {
                true => format!("the policies needed more memory than `jobs.policy_memory_mib`, {memory_mib} MiB"),
                false => format!("the Rego interpreter crashed ({})", output.status),
            }))
        })
    }
}

#[async_trait]
impl PolicyEngine for RegoEngine {
    async fn check(&self, set: &PolicySet, limits: PolicyLimits) -> Result<usize> {
        Ok(self.ask(&Request { sets: vec![set.clone()], run: None, limits }, &[]).await?.policies)
    }

    async fn evaluate(
        &self,
        sets: &[PolicySet],
        plan: &[u8],
        run: &serde_json::Value,
        limits: PolicyLimits,
    ) -> Result<Vec<Violation>> {
        Ok(self
            .ask(&Request { sets: sets.to_vec(), run: Some(run.clone()), limits }, plan)
            .await?
            .violations)
    }
}

/// Answers one request and returns the exit status, if a [`RegoEngine`] has started this process.
pub fn act_as_evaluator() -> Option<ExitCode> {
    std::env::var_os(MARK)?;
    let answer = std::thread::scope(|scope| with_large_stack(scope, answer)());
    let written = serde_json::to_writer(std::io::BufWriter::new(std::io::stdout().lock()), &answer);
    Some(written.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn answer() -> Result<Answer> {
    let failed = |error: &dyn std::fmt::Display| {
        Problem::failed(format!("the Rego interpreter could not start: {error}"))
    };
    let (mut stdin, mut line) = (std::io::stdin().lock(), String::new());
    stdin.read_line(&mut line).map_err(|it| failed(&it))?;
    let Request { sets, run, limits } = serde_json::from_str(&line).map_err(|it| failed(&it))?;
    // The limit on CPU time ends this process even if its parent has died.
    let (bytes, seconds) = (u64::from(limits.memory_mib) << 20, 4 * (limits.time.as_secs() + 1));
    for (resource, most) in [
        (Resource::RLIMIT_DATA, bytes),
        (Resource::RLIMIT_CPU, seconds),
        (Resource::RLIMIT_CORE, 0),
    ] {
        // This fails only if the limit is lower already.
        let _ = setrlimit(resource, most, most);
    }

    let Some(run) = run.map(Value::from) else {
        let policies =
            sets.iter().map(|set| Ok(LoadedSet::new(set)?.count())).sum::<Result<_>>()?;
        return Ok(Answer { policies, ..Answer::default() });
    };
    // The parser's own message could quote a secret.
    let plan = std::io::read_to_string(stdin).ok().and_then(|json| parse_json(&json));
    let plan = std::mem::ManuallyDrop::new(
        plan.ok_or_else(|| Problem::invalid("the plan is not valid JSON"))?,
    );
    if ["resource_changes", "planned_values"].iter().all(|it| plan[*it] == Value::Undefined) {
        return Err(Problem::invalid("that is not the JSON of a plan")
            .hint("`terraform show -json PLAN_FILE` prints one"));
    }
    let of_set = |set: &PolicySet| {
        LoadedSet::new(set).and_then(|loaded| loaded.evaluate(&plan, &run)).unwrap_or_else(
            |error| {
                let (level, message) =
                    (Enforcement::HardMandatory, format!("it could not be evaluated: {error}"));
                vec![Violation { set: set.name.clone(), policy: String::new(), level, message }]
            },
        )
    };
    Ok(Answer { violations: sets.iter().flat_map(of_set).collect(), ..Answer::default() })
}

/// The interpreter's own parser needs far less memory, but stops at 32 levels. Nested modules pass that.
fn parse_json(json: &str) -> Option<Value> {
    Value::from_json_str(json).ok().or_else(|| Some(json.parse::<serde_json::Value>().ok()?.into()))
}
