//! Checks that tfleet can reproduce an Atlantis workflow, and extracts the files that it uses.

use super::root::is_a_setting_key;
use serde_json::Value;
use tfleet_hcl::text;
use tfleet_types::CustomStep;
use tfleet_types::StepAction;
use tfleet_types::StepPoint;
use tfleet_types::expand_variables;
use tfleet_types::{EngineKind, quoted};

/// The variables whose values depend on the project.
pub(super) const PROJECT_VARIABLES: [&str; 3] = ["WORKSPACE", "PROJECT_NAME", "REPO_REL_DIR"];
/// With these, the engine would use another state than the one that tfleet has chosen.
const RESERVED_VARIABLES: [&str; 2] = ["TF_WORKSPACE", "TF_DATA_DIR"];
/// The engine's commands that choose, make or apply a plan, or that change the state.
const OWN_COMMANDS: [&str; 11] = [
    "init",
    "workspace",
    "plan",
    "apply",
    "destroy",
    "import",
    "state",
    "taint",
    "refresh",
    "run",
    "run-all",
];
/// Arguments of the engine's own commands that only pass the plan between them.
const PLAN_FILE_ARGS: [&str; 8] = [
    "-out",
    "-out=$PLANFILE",
    "$PLANFILE",
    "-refresh",
    "-auto-approve",
    ">",
    "/dev/null",
    ">/dev/null",
];
/// Arguments that do not affect the plan.
const IDLE_ARGS: [&str; 4] = ["-input=false", "-no-color", "-compact-warnings", "-reconfigure"];
/// Arguments that only pass the plan between Terragrunt commands, or turn off prompts and colour.
const TERRAGRUNT_ARGS: [&str; 11] = [
    "-out",
    "-out=$PLANFILE",
    "$PLANFILE",
    "-json",
    ">",
    "$SHOWFILE",
    "-auto-approve",
    "--non-interactive",
    "--terragrunt-non-interactive",
    "--no-color",
    "--terragrunt-no-color",
];
/// The snippet from Atlantis's manual that passes on a comment's flags. It is empty without flags.
const COMMENT_ARGS: &str = r"$(printf '%s' $COMMENT_ARGS | sed 's/,/ /g' | tr -d '\\')";
const ENGINE_VARIABLES: [&str; 2] = ["TG_TF_PATH", "TERRAGRUNT_TFPATH"];
const IDLE_VARIABLES: [&str; 4] =
    ["TF_IN_AUTOMATION", "TF_INPUT", "TG_NON_INTERACTIVE", "TERRAGRUNT_NON_INTERACTIVE"];

/// Why tfleet cannot run a workflow. The text completes "its workflow NAME ...".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unsupported(String);

type Reading<T = ()> = Result<T, Unsupported>;

/// A supported workflow. Paths are relative to the project's directory and may use variables.
#[derive(Default)]
pub(super) struct Workflow {
    pub(super) var_files: Vec<String>,
    /// Files and `KEY=VALUE` pairs, in order.
    pub(super) backend_config: Vec<String>,
    pub(super) steps: Vec<CustomStep>,
    pub(super) runs_terragrunt: bool,
    pub(super) engine: Option<EngineKind>,
    runs_the_engine: bool,
    /// Where the next custom step goes.
    point: StepPoint,
}

impl Workflow {
    pub(super) fn read(written: &Value) -> Reading<Self> {
        if !written.is_object() && !written.is_null() {
            return Err(Unsupported("is not a map of stages".into()));
        }
        let mut workflow = Self::default();
        for stage in ["plan", "apply"] {
            let steps = match (&written[stage], &written[stage]["steps"]) {
                (_, Value::Array(steps)) => steps,
                (Value::Null | Value::Object(_), Value::Null) => continue,
                _ => return Err(Unsupported(format!("has no list of `steps` under `{stage}`"))),
            };
            let (before, after) = match stage {
                "plan" => (StepPoint::BeforeInit, StepPoint::AfterPlan),
                _ => (StepPoint::BeforeApply, StepPoint::AfterApply),
            };
            workflow.point = before;
            let mut does_its_job = false;
            for step in steps {
                if workflow.step(stage, step)? {
                    (does_its_job, workflow.point) = (true, after);
                }
            }
            if !does_its_job {
                return Err(Unsupported(format!("has no step that runs `{stage}`")));
            }
        }
        if workflow.runs_terragrunt && workflow.runs_the_engine {
            return Err(Unsupported("runs both Terragrunt and the engine itself".into()));
        }
        Ok(workflow)
    }

    /// The workflow's keys other than `plan` and `apply`, which tfleet ignores.
    pub(super) fn other_keys(written: &Value) -> impl Iterator<Item = String> {
        let keys = written.as_object().into_iter().flat_map(|stages| stages.keys());
        keys.filter(|key| !matches!(key.as_str(), "plan" | "apply"))
            .map(|key| format!("workflows.*.{key}"))
    }

    /// Expands the values of [`PROJECT_VARIABLES`], as the shell that runs Atlantis's steps would.
    pub(super) fn fill(text: &str, values: [&str; 3]) -> String {
        let value = |name: &str| {
            Some(values[PROJECT_VARIABLES.iter().position(|it| *it == name)?].to_owned())
        };
        expand_variables(text, value).0
    }

    fn add(&mut self, action: StepAction) {
        self.steps.push(CustomStep { when: self.point, action });
    }

    /// The value that the latest `env` step gives `name`, if that is a fixed one.
    fn fixed_value(&self, name: &str) -> Option<String> {
        self.steps.iter().rev().find_map(|step| match &step.action {
            StepAction::SetEnv { name: own, value } if own == name => Some(Some(value.clone())),
            StepAction::SetEnvFrom { name: own, .. } if own == name => Some(None),
            _ => None,
        })?
    }

    /// Reads one step. Returns whether it runs its stage's command, `plan` or `apply`.
    fn step(&mut self, stage: &str, step: &Value) -> Reading<bool> {
        let only = step.as_object().filter(|keys| keys.len() == 1).and_then(|it| it.iter().next());
        let (kind, body) = match (step, only) {
            (Value::String(kind), _) => (kind.as_str(), &Value::Null),
            (_, Some((kind, body))) => (kind.as_str(), body),
            _ => return Err(Unsupported("has a step that is not well formed".into())),
        };
        match kind {
            "run" => {
                self.run(stage, body.as_str().or(body["command"].as_str()).unwrap_or_default())
            }
            "env" => self.env(body).map(|()| false),
            "show" => Ok(false),
            _ if kind == "init" || kind == stage => {
                self.extra_args(kind, body).map(|()| kind == stage)
            }
            _ => Err(Unsupported(format!("has a {} step", quoted(kind)))),
        }
    }

    fn extra_args(&mut self, command: &str, body: &Value) -> Reading {
        let line = match (body, &body["extra_args"]) {
            (_, Value::Array(args)) => args.iter().map(Value::as_str).collect::<Option<Vec<_>>>(),
            (Value::Null | Value::Object(_), Value::Null) => Some(Vec::new()),
            _ => None,
        };
        let words = line.and_then(|args| shlex::split(&args.join(" ")));
        let words = words.ok_or_else(|| {
            Unsupported(format!("has `extra_args` for `{command}` that are not well formed"))
        })?;
        self.engine_command(command, &words)
    }

    /// Takes the files and settings from the arguments of `init`, `plan` or `apply`.
    fn engine_command(&mut self, command: &str, words: &[String]) -> Reading {
        self.runs_the_engine = true;
        if command == "init" && self.point == StepPoint::BeforeInit {
            self.point = StepPoint::BeforePlan;
        }
        let mut words = words.iter().map(String::as_str).filter(|word| !IDLE_ARGS.contains(word));
        while let Some(word) = words.next() {
            let (flag, value) =
                word.split_once('=').map_or((word, None), |(flag, it)| (flag, Some(it)));
            // A value may be a secret, so only its flag is quoted.
            let refusal = |with| {
                Unsupported(format!("gives `{command}` the argument {}{with}", quoted(flag)))
            };
            let name = flag.strip_prefix("--").or(flag.strip_prefix('-')).unwrap_or_default();
            if !matches!(name, "var-file" | "backend-config") {
                return Err(refusal(""));
            }
            let file = value
                .or_else(|| words.next())
                .map(|it| expand_variables(it, |name| self.fixed_value(name)).0);
            let file = file
                .filter(|it| is_a_plain_path(it) || name == "backend-config" && is_a_setting(it));
            let file =
                file.ok_or_else(|| refusal(" with a value that is not a plain relative path"))?;
            match (command, name) {
                ("plan", "var-file") => self.var_files.push(file),
                ("init", "backend-config") => self.backend_config.push(file),
                // The saved plan already holds this file's values.
                ("apply", "var-file") if self.var_files.contains(&file) => {}
                _ => return Err(refusal("")),
            }
        }
        Ok(())
    }

    /// A script that runs the engine's or Terragrunt's own commands stands for tfleet's stages, and
    /// may do nothing else. Any other script is a custom step.
    fn run(&mut self, stage: &str, written: &str) -> Reading<bool> {
        let script = written
            .replace(COMMENT_ARGS, "")
            .replace("\\\n", " ")
            .replace("${PLANFILE}", "$PLANFILE");
        let lines =
            || script.lines().flat_map(|line| line.split("&&")).flat_map(|it| it.split("||"));
        if !lines().any(runs_an_own_command) {
            self.add(StepAction::Run { command: written.replace("\r\n", "\n") });
            return Ok(false);
        }
        let mut does_its_job = false;
        for line in lines() {
            let words = shlex::split(line).unwrap_or_else(|| vec![line.into()]);
            let Some((program, args)) = words.split_first() else { continue };
            let args: Vec<_> =
                args.iter().filter(|it| !PLAN_FILE_ARGS.contains(&it.as_str())).cloned().collect();
            let command = match (
                plain_terragrunt_command(&words),
                engine_in(program),
                args.split_first(),
            ) {
                (Some(command), ..) if ["init", "show", stage].contains(&command) => {
                    self.runs_terragrunt = true;
                    command
                }
                (_, Some(engine), Some((command, args)))
                    if command == "init" || command == stage =>
                {
                    self.engine = self.engine.or((engine == EngineKind::Tofu).then_some(engine));
                    self.engine_command(command, args)?;
                    command
                }
                (_, Some(_), Some((command, args)))
                    if command == "workspace" && selects_own_workspace(args) =>
                {
                    command
                }
                _ => {
                    let program = line.split_whitespace().next().unwrap_or_default();
                    let program = quoted(program.split('=').next().unwrap_or_default());
                    return Err(Unsupported(format!(
                        "has a `run` step that starts with {program} and takes the place of a stage"
                    )));
                }
            };
            does_its_job |= command == stage;
        }
        Ok(does_its_job)
    }

    fn env(&mut self, body: &Value) -> Reading {
        let name = body["name"].as_str().unwrap_or_default();
        if ENGINE_VARIABLES.contains(&name) {
            let value = body["value"].as_str().or(body["command"].as_str()).unwrap_or_default();
            let mut engines = [EngineKind::Tofu, EngineKind::Terraform].into_iter();
            self.engine = engines.find(|engine| value.contains(engine.binary()));
            if self.engine.is_some() || value.contains("ATLANTIS_TERRAFORM_DISTRIBUTION") {
                return Ok(());
            }
        }
        let is_a_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let refusal = || Unsupported(format!("has an `env` step that sets {}", quoted(name)));
        let action = match (text(&body["value"]), body["command"].as_str()) {
            _ if IDLE_VARIABLES.contains(&name) => return Ok(()),
            _ if !is_a_name
                || RESERVED_VARIABLES.contains(&name)
                || ENGINE_VARIABLES.contains(&name) =>
            {
                return Err(refusal());
            }
            (Some(value), _) => StepAction::SetEnv { name: name.into(), value },
            (None, Some(command)) => {
                StepAction::SetEnvFrom { name: name.into(), command: command.into() }
            }
            (None, None) => return Err(refusal()),
        };
        self.add(action);
        Ok(())
    }
}

/// Whether `text` is a relative path, and not a `key=value` or something that a shell expands.
fn is_a_plain_path(text: &str) -> bool {
    let path = Workflow::fill(text, ["name"; 3]);
    !path.is_empty()
        && !path.starts_with(['/', '~'])
        && !path.contains(['=', '$', '`', '*', ';', '|'])
}

/// Returns the command, such as `plan`, if `words` run Terragrunt on one unit with no arguments
/// that change the result.
fn plain_terragrunt_command(words: &[String]) -> Option<&str> {
    let adds_nothing = |word: &&str| IDLE_ARGS.contains(word) || TERRAGRUNT_ARGS.contains(word);
    let words: Vec<_> =
        words.iter().map(String::as_str).filter(|word| !adds_nothing(word)).collect();
    match words[..] {
        ["terragrunt", command]
        | ["terragrunt", "run", command]
        | ["terragrunt", "run", "--", command] => Some(command),
        _ => None,
    }
}

/// Whether `text` is `KEY=VALUE`, and the value runs no command.
fn is_a_setting(text: &str) -> bool {
    text.split_once('=').is_some_and(|(key, value)| {
        is_a_setting_key(key) && !value.contains('`') && !value.contains("$(")
    })
}

/// The engine that `program` is, also as `terraform$ATLANTIS_TERRAFORM_VERSION` or with a path.
fn engine_in(program: &str) -> Option<EngineKind> {
    let name = program.rsplit('/').next().unwrap_or(program);
    let is_version =
        |rest: &str| rest.is_empty() || rest.starts_with(|c: char| c == '$' || c.is_ascii_digit());
    [EngineKind::Terraform, EngineKind::Tofu]
        .into_iter()
        .find(|it| name.strip_prefix(it.binary()).is_some_and(is_version))
}

fn runs_an_own_command(line: &str) -> bool {
    let words: Vec<_> = line
        .split(|c: char| c.is_whitespace() || ";|(`\"'".contains(c))
        .filter(|it| !it.is_empty())
        .collect();
    let is_a_tool = |word: &str| word.ends_with("terragrunt") || engine_in(word).is_some();
    let command_after = |at: usize| words[at + 1..].iter().find(|word| !word.starts_with('-'));
    let is_own = |at: usize| {
        is_a_tool(words[at]) && command_after(at).is_some_and(|it| OWN_COMMANDS.contains(it))
    };
    let is_terragrunts_show =
        shlex::split(line).is_some_and(|words| plain_terragrunt_command(&words) == Some("show"));
    is_terragrunts_show || (0..words.len()).any(is_own)
}

/// Whether these arguments of `workspace` choose the project's own, which tfleet does anyway.
fn selects_own_workspace(args: &[String]) -> bool {
    let words: Vec<_> =
        args.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect();
    matches!(words[..], ["select" | "new", "$WORKSPACE" | "${WORKSPACE}"])
}
