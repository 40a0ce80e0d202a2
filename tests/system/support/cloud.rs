//! Running `terraform` and `tofu` by hand, against a fleet.

use std::fs::File;
use std::process::Command;

use super::{Engine, Ran, Running, Sandbox};

/// The two ways in which a root names a workspace of HCP Terraform.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Block {
    Cloud,
    Remote,
}

impl Block {
    /// `workspaces` is the body of the block of that name.
    pub(crate) fn text(self, host: &str, workspaces: &str) -> String {
        let kind = if self == Self::Cloud { "cloud" } else { "backend \"remote\"" };
        let settings = format!("hostname = \"{host}\"\norganization = \"default\"");
        format!("terraform {{\n{kind} {{\n{settings}\nworkspaces {{ {workspaces} }}\n}}\n}}\n")
    }
}

impl Sandbox {
    /// Standard input with `text`.
    pub(crate) fn typing(&self, text: &str) -> File {
        self.write("../typed", format!("{text}\n"));
        File::open(self.path("../typed")).unwrap()
    }

    /// Has `tfleet login` write the CLI configuration that [`Self::engine`] runs with.
    pub(crate) fn configure_engines(&self, url: &str, token: &str) {
        self.write("../user/.terraformrc", self.read("../cli.tfrc"));
        let mut login = self.command(&["login", url, "--configure-engines"]);
        Running::start(login.stdin(self.typing(token))).finish().exits(0);
    }

    pub(crate) fn engine(&self, engine: Engine, dir: &str, line: &str) -> Command {
        let mut command = self.program(engine.path(), &line.split(' ').collect::<Vec<_>>());
        command.current_dir(self.path(dir)).env_remove("TF_CLI_CONFIG_FILE");
        command
    }
}

impl Ran {
    /// Asserts that the command printed `part`, in whatever colours, frames and line breaks.
    #[track_caller]
    pub(crate) fn says(self, part: &str) -> Self {
        let all = self.all();
        let mut pieces = all.split("\u{1b}[");
        let start = pieces.next().unwrap_or_default().to_owned();
        let plain = pieces.fold(start, |text, it| text + it.split_once('m').map_or(it, |it| it.1));
        let words: Vec<_> = plain.split_whitespace().filter(|word| *word != "│").collect();
        assert!(words.join(" ").contains(part), "{part:?} is not in:\n{plain}");
        self
    }
}
