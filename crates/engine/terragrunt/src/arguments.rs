//! What a unit adds to the engine's command line, by `extra_arguments` and `remote_state`.

use std::path::Path;

use tfleet_hcl::read_values_file;
use tfleet_types::{BackendInput, Problem, Result, VariableInput};

/// These flags would change where the state is kept, or what kind of job runs.
const REFUSED: [&str; 6] =
    ["state", "state-out", "backup", "from-module", "destroy", "refresh-only"];
/// The flags that are allowed with a saved plan. The plan has fixed all others.
const WITH_A_SAVED_PLAN: [&str; 3] = ["lock", "parallelism", "compact-warnings"];

/// A unit's engine arguments. Values are kept apart from the flags, so that they can be masked and
/// stay off the command line.
#[derive(Default)]
pub struct Arguments {
    pub variables: Vec<VariableInput>,
    pub backend_config: Vec<BackendInput>,
    /// Each flag is a single word, such as `-target=a.b`.
    pub flags: Vec<String>,
}

fn name_and_value(flag: &str) -> (&str, &str) {
    let flag = flag.trim_start_matches('-');
    flag.split_once('=').unwrap_or((flag, ""))
}

/// Writes `-a b` as `-a=b`.
fn joined<'a>(words: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
    let mut flags: Vec<String> = Vec::new();
    for word in words {
        match flags.last_mut().filter(|last| !last.contains('=')) {
            _ if word.starts_with('-') => flags.push(word.to_owned()),
            Some(flag) => *flag += &format!("={word}"),
            // The error does not quote the word, since it may be a secret.
            None => return Err(refusal("an argument that is not a flag")),
        }
    }
    Ok(flags)
}

fn refusal(what: &str) -> Problem {
    Problem::invalid(format!("the unit gives the engine {what}, which tfleet cannot pass on"))
        .hint("remove it from `extra_arguments`")
}

/// Refuses a flag that we cannot honour.
pub fn check_flag(flag: &str) -> Result<()> {
    match name_and_value(flag) {
        (name, _) if REFUSED.contains(&name) => Err(refusal(&format!("-{name}"))),
        _ => Ok(()),
    }
}

impl Arguments {
    /// Parses the `args` of a call made in `dir`. Skips `ours`, the arguments we gave Terragrunt.
    pub fn read(args: &[String], ours: &[&str], dir: &Path) -> Result<Self> {
        let mut arguments = Self::default();
        let file = |name: &str| read_values_file(&dir.join(name)).map(Into::into);
        let words = args.iter().skip(1).map(String::as_str);
        for flag in joined(words)?.into_iter().filter(|flag| !ours.contains(&flag.as_str())) {
            check_flag(&flag)?;
            let (option, operand) = name_and_value(&flag);
            match (option, operand.split_once('=')) {
                ("var", Some((name, value))) => {
                    let (name, value) = (name.trim().to_owned(), value.into());
                    arguments.variables.push(VariableInput::Text { name, value });
                }
                ("var-file", _) => {
                    let (name, content) = (operand.to_owned(), file(operand)?);
                    arguments.variables.push(VariableInput::File { name, content });
                }
                ("backend-config", Some((name, value))) => {
                    let (name, value) = (name.trim().to_owned(), value.into());
                    arguments.backend_config.push(BackendInput::Text { name, value });
                }
                ("backend-config", None) => {
                    let (name, content) = (operand.to_owned(), file(operand)?);
                    arguments.backend_config.push(BackendInput::File { name, content });
                }
                _ => arguments.flags.push(flag),
            }
        }
        Ok(arguments)
    }

    /// Keeps only the flags that are allowed with a saved plan and cannot change it.
    pub fn keep_saved_plan_flags(&mut self) {
        self.flags.retain(|flag| WITH_A_SAVED_PLAN.contains(&name_and_value(flag).0));
    }

    /// Drops `-upgrade`, so that a saved plan's modules and providers stay as they are.
    pub fn forbid_upgrade(&mut self) {
        self.flags.retain(|flag| name_and_value(flag).0 != "upgrade");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Arguments> {
        let args: Vec<_> = line.split(' ').map(str::to_owned).collect();
        Arguments::read(&args, &["plan", "-refresh-only"], Path::new(""))
    }

    #[test]
    fn values_leave_the_command_line_however_they_are_spelt() {
        let read = read("plan -var a=b=c --var=d= -target x.y -backend-config=k=v -refresh-only");
        let read = read.unwrap();
        let text = |name: &str, value: &str| VariableInput::Text {
            name: name.into(),
            value: value.into(),
        };
        assert_eq!(read.variables, [text("a", "b=c"), text("d", "")]);
        assert_eq!(
            read.backend_config,
            [BackendInput::Text { name: "k".into(), value: "v".into() }]
        );
        assert_eq!(read.flags, ["-target=x.y"]);
    }

    #[test]
    fn argument_that_would_move_the_state_or_change_the_job_is_refused() {
        for (line, named) in [
            ("plan -state=elsewhere", "-state,"),
            ("apply --state-out elsewhere", "-state-out,"),
            ("plan -destroy", "-destroy,"),
            ("apply -lock=false other.tfplan", "not a flag"),
        ] {
            let refusal = read(line).err().unwrap();
            assert!(refusal.message.contains(named), "{refusal}");
        }
    }
}
