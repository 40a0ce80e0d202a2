//! Checks that tfleet can reproduce an Atlantis workflow, and extracts the files that it uses.

use serde_json::Value;
use tfleet_types::{EngineKind, quoted};

const WORKSPACE_MARKS: [&str; 2] = ["${WORKSPACE}", "$WORKSPACE"];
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

/// A supported workflow. Paths are relative to the project's directory and may use `$WORKSPACE`.
#[derive(Default)]
pub(super) struct Workflow {
    pub(super) var_files: Vec<String>,
    pub(super) backend_files: Vec<String>,
    pub(super) runs_terragrunt: bool,
    pub(super) engine: Option<EngineKind>,
    runs_the_engine: bool,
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
            let mut does_its_job = false;
            for step in steps {
                does_its_job |= workflow.step(stage, step)?;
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

    /// Expands `$WORKSPACE`, as the shell that runs Atlantis's steps would.
    pub(super) fn fill(file: &str, workspace: &str) -> String {
        WORKSPACE_MARKS.iter().fold(file.to_owned(), |file, mark| file.replace(mark, workspace))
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
                self.runs_the_engine = true;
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
            let file = value.or_else(|| words.next()).filter(|file| is_a_plain_path(file));
            let file = file
                .ok_or_else(|| refusal(" with a value that is not a plain relative path"))?
                .to_owned();
            match (command, name) {
                ("plan", "var-file") => self.var_files.push(file),
                ("init", "backend-config") => self.backend_files.push(file),
                // The saved plan already holds this file's values.
                ("apply", "var-file") if self.var_files.contains(&file) => {}
                _ => return Err(refusal("")),
            }
        }
        Ok(())
    }

    fn run(&mut self, stage: &str, script: &str) -> Reading<bool> {
        let script = script.replace(COMMENT_ARGS, "").replace("\\\n", " ");
        let mut does_its_job = false;
        for line in script.lines().flat_map(|line| line.split("&&")) {
            let words = shlex::split(&line.replace("${PLANFILE}", "$PLANFILE"));
            if words.as_ref().is_some_and(Vec::is_empty) {
                continue;
            }
            let command = words.as_deref().and_then(plain_terragrunt_command);
            let command =
                command.filter(|it| ["init", "show", stage].contains(it)).ok_or_else(|| {
                    Unsupported({
                        let program = line.split_whitespace().next().unwrap_or_default();
                        let program = program.split('=').next().unwrap_or_default();
                        format!("has a custom `run` step that starts with {}", quoted(program))
                    })
                })?;
            self.runs_terragrunt = true;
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
        match IDLE_VARIABLES.contains(&name) {
            true => Ok(()),
            false => Err(Unsupported(format!("has an `env` step that sets {}", quoted(name)))),
        }
    }
}

/// Whether `text` is a relative path, and not a `key=value` or something that a shell expands.
fn is_a_plain_path(text: &str) -> bool {
    let path = Workflow::fill(text, "default");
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
