//! Commands in comments.

use globset::GlobBuilder;
use serde::{Deserialize, Serialize};
use tfleet_config::{ApplyTime, PullRules};
use tfleet_types::{FoundRoot, split_at_most};

use crate::limits::COMMAND_BYTES;
use crate::markdown::code;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verb {
    Plan,
    Apply,
    Cancel,
    Unlock,
    Help,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Command {
    pub(crate) verb: Verb,
    pub(crate) selection: Selection,
    /// The command is obeyed only while this commit is the pull request's head.
    pub(crate) commit: Option<String>,
    pub(crate) override_reason: Option<String>,
}

/// Which roots a command applies to. An empty selection means all of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// Globs over names and directories; any may match.
    pub(crate) roots: Vec<String>,
    cli_workspace: Option<String>,
    /// A root must have all of these tags.
    tags: Vec<String>,
}

/// Returns the first line of `comment`, if it is a command for tfleet.
pub(crate) fn addressed_line(comment: &str, rules: &PullRules) -> Option<String> {
    let line = comment.trim_start().lines().next()?;
    // A little more than the limit is kept, so that `parse` refuses it.
    let line = split_at_most(line.trim().trim_matches('`'), COMMAND_BYTES + 4).0;
    let line = line.replace(|c: char| c.is_control() || c.is_whitespace(), " ");
    let mut words = line.split_whitespace().map(str::to_lowercase);
    let is_ours = match words.next()?.as_str() {
        "tfleet" => true,
        // A real Atlantis may be running beside tfleet, so leave it every command but `plan`.
        "atlantis" if rules.apply == ApplyTime::Never => {
            rules.atlantis_commands && words.next()? == "plan"
        }
        "atlantis" => rules.atlantis_commands,
        _ => false,
    };
    is_ours.then_some(line)
}

/// Undoes what phones and word processors make of quotes and hyphens.
fn as_typed(line: &str) -> String {
    let line = line.replace(['“', '”'], "\"").replace(['‘', '’'], "'");
    line.replace(" —", " --").replace(" –", " --")
}

/// Why a command is not obeyed, in Markdown for the comment.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Refusal(pub(crate) String);

impl Refusal {
    pub(crate) fn new(markdown: impl Into<String>) -> Self {
        Self(markdown.into())
    }
}

impl Command {
    pub(crate) fn parse(line: &str) -> Result<Self, Refusal> {
        if line.len() > COMMAND_BYTES {
            return Err(Refusal::new(format!("A command is at most {COMMAND_BYTES} bytes long.")));
        }
        let words = shlex::split(&as_typed(line))
            .ok_or_else(|| Refusal::new("The command has an unclosed quote."))?;
        let mut words = words.into_iter().skip(1);
        let verb = match words.next().unwrap_or_default().to_lowercase().as_str() {
            "plan" => Verb::Plan,
            "apply" => Verb::Apply,
            "cancel" => Verb::Cancel,
            "unlock" => Verb::Unlock,
            "" | "help" | "--help" | "-h" => Verb::Help,
            other => {
                return Err(Refusal::new(format!(
                    "There is no command {}; see `tfleet help`.",
                    code(other)
                )));
            }
        };
        let mut command = Self::new(verb);
        while let Some(word) = words.next() {
            command.take(&word, &mut words)?;
        }
        Ok(command)
    }

    pub(crate) fn new(verb: Verb) -> Self {
        Self { verb, selection: Selection::default(), commit: None, override_reason: None }
    }

    fn take(&mut self, word: &str, rest: &mut impl Iterator<Item = String>) -> Result<(), Refusal> {
        let (flag, joined) = word.split_once('=').map_or((word, None), |(f, v)| (f, Some(v)));
        let mut value = || {
            let value = joined.map(str::to_owned).or_else(|| rest.next());
            let value = value.filter(|value| !value.trim().is_empty() && !value.starts_with('-'));
            value.ok_or_else(|| Refusal::new(format!("{} needs a value.", code(flag))))
        };
        match flag {
            "-d" | "--dir" | "-p" | "--project" => self.selection.add_root(&value()?),
            "-w" | "--workspace" => self.selection.cli_workspace = Some(value()?),
            "--tag" => self.selection.tags.push(value()?),
            "--commit" => self.commit = Some(value()?.to_lowercase()),
            "--override" if self.verb == Verb::Apply => self.override_reason = Some(value()?),
            "-h" | "--help" => self.verb = Verb::Help,
            "--" => return Err(Refusal::new("A comment cannot pass arguments to the engine.")),
            _ if flag.starts_with('-') => {
                return Err(Refusal::new(format!(
                    "There is no flag {} here; see `tfleet help`.",
                    code(flag)
                )));
            }
            _ => self.selection.add_root(word),
        }
        Ok(())
    }
}

impl Selection {
    fn add_root(&mut self, pattern: &str) {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        self.roots.push(if pattern.is_empty() { "." } else { pattern }.to_owned());
    }

    pub(crate) fn is_everything(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the selection has the root's own name or directory, and not just a glob that fits it.
    pub(crate) fn names(&self, root: &FoundRoot) -> bool {
        self.roots.iter().any(|it| *it == root.name || *it == root.dir.to_string())
    }

    pub(crate) fn matcher(&self) -> impl Fn(&FoundRoot) -> bool {
        let patterns: Vec<_> = self.roots.iter().map(|pattern| matcher(pattern)).collect();
        move |root| {
            (patterns.is_empty() || patterns.iter().any(|matches| matches(root)))
                && self.cli_workspace.as_ref().is_none_or(|it| it == root.cli_workspace.as_str())
                && self.tags.iter().all(|tag| root.tags.contains(tag))
        }
    }

    /// Refuses a selection with a part that picks none of `roots`, which is most likely mistyped.
    pub(crate) fn check<'a>(
        &self,
        mut roots: impl Iterator<Item = &'a FoundRoot> + Clone,
    ) -> Result<(), Refusal> {
        match self.roots.iter().find(|pattern| !roots.clone().any(matcher(pattern))) {
            Some(pattern) => Err(Refusal::new(format!("No root here matches {}.", code(pattern)))),
            None if self.is_everything() || roots.any(self.matcher()) => Ok(()),
            None => Err(Refusal::new("No root here matches that.")),
        }
    }
}

fn matcher(pattern: &str) -> impl Fn(&FoundRoot) -> bool {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    let glob = glob.ok().map(|glob| tfleet_types::matcher_of(&glob));
    move |root| {
        let fits =
            |text: &str| text == pattern || glob.as_ref().is_some_and(|it| it.is_match(text));
        fits(&root.name) || fits(&root.dir.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(comment: &str, rules: &PullRules) -> Option<Result<Command, String>> {
        addressed_line(comment, rules).map(|line| Command::parse(&line).map_err(|Refusal(why)| why))
    }

    #[test]
    fn command_as_people_type_it_is_the_same_command() {
        let rules = PullRules::default();
        let clean = read("tfleet apply -d envs/app --override \"it's down\"", &rules);
        assert_eq!(clean.clone().unwrap().unwrap().override_reason.unwrap(), "it's down");
        for typed in [
            "\r\n  Tfleet\u{a0}Apply ./envs/app/ —override “it’s down”\r\nThanks!",
            "`tfleet apply --dir=envs/app --override=\"it's down\"`",
        ] {
            assert_eq!(read(typed, &rules), clean, "{typed}");
        }
    }

    #[test]
    fn only_a_comment_that_starts_with_our_name_is_a_command() {
        let usual = PullRules::default();
        for comment in ["", "> tfleet apply", "Run\ntfleet apply", "tfleets", "atlantis plan"] {
            assert_eq!(read(comment, &usual), None, "{comment}");
        }
        let renamed = PullRules { atlantis_commands: true, ..usual };
        assert_eq!(read("atlantis apply", &renamed), Some(Ok(Command::new(Verb::Apply))));
        let beside = PullRules { apply: ApplyTime::Never, ..renamed };
        assert_eq!(read("atlantis apply", &beside), None);
        assert_eq!(read("atlantis plan", &beside), Some(Ok(Command::new(Verb::Plan))));
    }

    #[test]
    fn each_mistake_is_named() {
        for (comment, cause) in [
            ("tfleet destroy", "no command `destroy`"),
            ("tfleet plan -- -destroy", "arguments to the engine"),
            ("tfleet plan --override why", "no flag `--override`"),
            ("tfleet apply --override", "needs a value"),
            ("tfleet apply --override -d app", "needs a value"),
            ("tfleet apply 'app", "unclosed quote"),
            (&format!("tfleet apply {}", "é".repeat(COMMAND_BYTES)), "at most 1000 bytes"),
        ] {
            let error = read(comment, &PullRules::default()).unwrap().unwrap_err();
            assert!(error.contains(cause), "{comment}: {error}");
        }
    }
}
