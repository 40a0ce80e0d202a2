//! `doctor`.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use serde::Serialize;
use tfleet_api_types::{ForgeCheck, ForgeGap, PoolView, StatusView};
use tfleet_config::Config;
use tfleet_embedded::checkup::{Fault, check_data, check_disks};
use tfleet_embedded::{Adapters, ConfigFile, storage};
use tfleet_local::Home;
use tfleet_ports::{Clock, SystemClock};
use tfleet_types::{
    EngineKind, PoolMode, Principal, Problem, ProblemCode, ProviderName, Role, Scope,
    format_duration, shell_word,
};
use tokio::process::Command;

use super::Outcome;
use crate::args::ConfigArgs;
use crate::connection::{server, server_url, setting};
use crate::ui;
use crate::ui::{Output, Verdict};

const VERSION_TIMEOUT: Duration = Duration::from_secs(20);
const OLDEST_ENGINE: [u64; 2] = [1, 5];
/// Warn early: webhooks are refused once the clocks differ by five minutes.
const CLOCK_SLACK: Duration = Duration::from_secs(60);

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    message: String,
    fix: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, verdict: Verdict::Ok, message: message.into(), fix: None }
    }

    fn warning(check: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { check, verdict: Verdict::Warning, message: message.into(), fix: Some(fix.into()) }
    }

    fn problem(check: &'static str, Problem { message, hint, .. }: Problem) -> Self {
        Self { check, verdict: Verdict::Problem, message, fix: hint }
    }

    fn describe(&self) -> String {
        let fix = self.fix.as_ref().map(|fix| format!("{:16}fix: {}\n", "", ui::plain(fix)));
        format!(
            "{}{:8}{}\n{}",
            self.verdict.label(),
            self.check,
            ui::plain(&self.message),
            fix.unwrap_or_default()
        )
    }
}

pub(super) async fn run(args: ConfigArgs, output: Output) -> Outcome {
    let mut findings = tools().await;
    match storage::open_home() {
        Ok(home) => {
            let storage = ConfigFile::for_a_server(args.config.clone(), &home)
                .read()
                .ok()
                .and_then(|it| it.0.storage);
            let adapters = match &storage {
                Some(storage) => Adapters::open_shared(&home, storage).await,
                None => Adapters::open().await,
            };
            findings.extend(match (storage, &adapters) {
                (None, _) => data(&home, adapters.as_ref().err()).await,
                (_, Ok(_)) => vec![Finding::ok("data", "the database and the bucket answer")],
                (_, Err(problem)) => vec![Finding::problem("data", problem.clone())],
            });
            if let Ok(adapters) = adapters {
                findings.extend(this_machine(&adapters, args).await);
            }
        }
        Err(problem) => {
            let fix = "make it writable, or set TFLEET_HOME to a directory on a local disk";
            findings.push(Finding::problem("data", problem.hint(fix)));
        }
    }
    findings.extend(the_server().await);
    output.result(&findings, |findings| findings.iter().map(Finding::describe).collect())?;
    let is_sound = findings.iter().all(|finding| finding.verdict != Verdict::Problem);
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The first line of `PROGRAM version`. Returns `None` if the program is not on `PATH`.
async fn version_of(program: &str) -> Option<Result<String, Problem>> {
    let mut command = Command::new(program);
    command.arg("version").env("CHECKPOINT_DISABLE", "1").env_remove("TF_CLI_ARGS");
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let first_line = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes).trim().lines().next().unwrap_or_default().to_owned()
    };
    let cause = match tokio::time::timeout(VERSION_TIMEOUT, running).await {
        Ok(Ok(said)) if said.status.success() => return Some(Ok(first_line(&said.stdout))),
        Ok(Ok(said)) => first_line(&said.stderr),
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => return None,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it gave no answer".into(),
    };
    Some(Err(Problem::failed(format!("`{program} version` fails: {cause}"))))
}

async fn tools() -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in [EngineKind::Terraform, EngineKind::Tofu].map(EngineKind::binary) {
        let is_old = |line: &str| {
            let numbers = line.rsplit(" v").next().unwrap_or_default().split('.');
            numbers.map_while(|it| it.parse::<u64>().ok()).lt(OLDEST_ENGINE)
        };
        findings.extend(version_of(name).await.map(|said| match said {
            Ok(line) if is_old(&line) => {
                Finding::warning("engine", format!("{line} is too old"), "install 1.5 or later")
            }
            Ok(line) => Finding::ok("engine", line),
            Err(problem) => {
                Finding::problem("engine", problem.hint("install it again, or take it off PATH"))
            }
        }));
    }
    if findings.is_empty() {
        let fix = "install one, or let jobs download it; `[engines]` in the config names a mirror";
        findings.push(Finding::warning("engine", "neither `terraform` nor `tofu` is on PATH", fix));
    }
    if let Some(file) = setting("TF_CLI_CONFIG_FILE").filter(|it| !Path::new(it).exists()) {
        let message = format!("TF_CLI_CONFIG_FILE names {file}, which does not exist");
        findings.push(Finding::warning("engine", message, "correct the variable, or unset it"));
    }
    findings.push(match version_of("git").await {
        Some(Ok(line)) => Finding::ok("git", line),
        _ => Finding::warning(
            "git",
            "no working `git` is on PATH",
            "install it, for git sources and modules",
        ),
    });
    findings
}

/// `refusal` is the error from opening the home, if that failed.
async fn data(home: &Home, refusal: Option<&Problem>) -> Vec<Finding> {
    let finding = |check, Fault { problem, is_serious }| Finding {
        verdict: if is_serious { Verdict::Problem } else { Verdict::Warning },
        ..Finding::problem(check, problem)
    };
    let mut faults = check_data(home).await;
    if let Some(refusal) = refusal.filter(|it| faults.iter().all(|fault| fault.problem != **it)) {
        faults.insert(0, Fault { problem: refusal.clone(), is_serious: true });
    }
    let sound = faults.is_empty().then(|| Finding::ok("data", home.path().display().to_string()));
    let disks = check_disks(home).into_iter().map(|fault| finding("disk", fault));
    faults.into_iter().map(|fault| finding("data", fault)).chain(sound).chain(disks).collect()
}

async fn this_machine(adapters: &Adapters, args: ConfigArgs) -> Vec<Finding> {
    let mut findings = vec![match adapters.probe_sandbox().await {
        Ok(()) => Finding::ok("sandbox", "bubblewrap works"),
        Err(cause) => Finding::warning(
            "sandbox",
            "a server here needs `--provider process`, which isolates nothing",
            cause.message,
        ),
    }];
    let file = ConfigFile::for_a_server(args.config, &adapters.home);
    let checked = async {
        let (mut config, text) = file.read()?;
        adapters.check(&mut config).await.map_err(|error| file.explain(error.into(), &text))?;
        Ok(config)
    };
    match checked.await {
        Ok(config) => {
            findings.push(Finding::ok("config", file.to_string()));
            findings.extend(missing_secrets(adapters, &config));
            if server_url().is_none() {
                let app = adapters.app(config, Scope::Server, String::new());
                let unmatched =
                    app.control().workspaces().unmatched_globs(&Principal::admin()).await;
                findings.extend(rules(unmatched.map_err(Problem::from)));
                let checks = app.pulls().check_forges(app.control(), &Principal::admin()).await;
                findings.extend(forges(checks.map_err(Problem::from)));
            }
        }
        Err(problem) => findings.push(Finding::problem("config", problem)),
    }
    findings
}

fn missing_secrets(adapters: &Adapters, config: &Config) -> Vec<Finding> {
    let finding = |(what, file): (String, std::path::PathBuf)| {
        Finding::problem(
            "config",
            Problem::not_found(format!("{what} is missing"))
                .hint(format!("put it in {}", file.display())),
        )
    };
    adapters.missing_secrets(config).into_iter().map(finding).collect()
}

async fn the_server() -> Vec<Finding> {
    let client = match server() {
        Ok(Some(client)) => client.retrying_for(Duration::ZERO),
        Ok(None) => {
            return vec![Finding::ok("server", "none; each command runs a fleet of its own")];
        }
        Err(problem) => return vec![Finding::problem("server", problem)],
    };
    let status = match client.status().await {
        Ok(status) => status,
        Err(problem) if problem.code == ProblemCode::NotFound => {
            return vec![Finding::problem(
                "server",
                problem.hint("check the URL, or upgrade the server"),
            )];
        }
        Err(problem) => return vec![Finding::problem("server", problem)],
    };
    let StatusView { version, caller, now, .. } = &status;
    let who = format!("{} (role {}, team {})", caller.name, caller.role.as_str(), caller.team);
    let mut findings =
        vec![Finding::ok("server", format!("{} ({version}) knows you as {who}", client.url()))];
    let mut warn =
        |message: String, fix: &str| findings.push(Finding::warning("server", message, fix));
    if client.is_unencrypted() {
        warn("its calls are not encrypted".into(), "put a TLS proxy in front of it");
    }
    if version != env!("CARGO_PKG_VERSION") {
        warn(format!("this command is {}", env!("CARGO_PKG_VERSION")), "upgrade the older one");
    }
    let skew = now.since(SystemClock.now()).max(SystemClock.now().since(*now));
    if skew > CLOCK_SLACK {
        warn(format!("its clock differs by {}", format_duration(skew)), "set both by NTP");
    }
    for it in &status.freezes {
        let fix = format!("`tfleet unfreeze {}` lifts that", shell_word(&it.glob.to_string()));
        warn(format!("{} is frozen by {}: {}", it.glob, it.by, it.reason), &fix);
    }
    if status.pools.is_empty() {
        warn("no pool is open to your team".into(), "add it to a pool's `teams`");
    }
    findings.extend(status.pools.iter().map(pool));
    if caller.role == Role::Admin {
        findings.extend(rules(client.unmatched_globs().await));
        findings.extend(forges(client.check_forges().await));
    }
    findings
}

/// The globs in hooks, variable sets, drift rules and notifications that select no workspace.
fn rules(unmatched: Result<Vec<String>, Problem>) -> Vec<Finding> {
    let fix = "compare it with `tfleet workspace list`, or select by repository and path";
    match unmatched {
        Ok(globs) => globs.into_iter().map(|it| Finding::warning("rules", it, fix)).collect(),
        Err(problem) => vec![Finding::problem("rules", problem)],
    }
}

fn forges(checks: Result<Vec<ForgeCheck>, Problem>) -> Vec<Finding> {
    let fix = "see what the credential and the webhook need in docs/guides/forges.md";
    let of_one = |ForgeCheck { repository, error, gaps }| {
        let lacking = gaps.into_iter().map(|ForgeGap { lacks, needed_to, is_required }| Finding {
            verdict: if is_required { Verdict::Problem } else { Verdict::Warning },
            ..Finding::warning(
                "forge",
                format!("`{repository}` lacks {lacks}, to {needed_to}"),
                fix,
            )
        });
        let failed =
            error.map(|cause| Problem::failed(format!("`{repository}`: {cause}")).hint(fix));
        let mut findings: Vec<_> =
            lacking.chain(failed.map(|it| Finding::problem("forge", it))).collect();
        if findings.is_empty() {
            findings
                .push(Finding::ok("forge", format!("`{repository}` has the access that it needs")));
        }
        findings
    };
    match checks {
        Ok(checks) => checks.into_iter().flat_map(of_one).collect(),
        Err(problem) => vec![Finding::problem("forge", problem)],
    }
}

fn pool(view: &PoolView) -> Finding {
    let PoolView { name, provider, mode, max, runners, launch_error, warning, .. } = view;
    if let Some(cause) = launch_error {
        let problem = Problem::failed(format!("`{name}` cannot start runners: {cause}"));
        Finding::problem("pool", problem.hint("fix the cause; the pool retries automatically"))
    } else if let Some(warning) = warning {
        Finding::warning(
            "pool",
            format!("`{name}`: {warning}"),
            "see MicroVM images in docs/guides/aws.md",
        )
    } else if *mode != PoolMode::Open {
        Finding::warning(
            "pool",
            format!("`{name}` is {}", mode.as_str()),
            format!("tfleet pool resume {name}"),
        )
    } else if *provider == ProviderName::external() && *runners == 0 {
        Finding::warning(
            "pool",
            format!("`{name}` has no runner"),
            "run `tfleet runner start` on one of its machines",
        )
    } else if *provider == ProviderName::process() {
        Finding::warning(
            "pool",
            format!("`{name}` does not isolate its jobs"),
            "give it the provider `sandbox` or `qemu`",
        )
    } else {
        Finding::ok("pool", format!("`{name}` ({provider}) has {runners} of {max} runners"))
    }
}
