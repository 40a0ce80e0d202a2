//! Sends an engine's calls for some hosts to another address, and keeps the rest of its CLI
//! configuration.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tfleet_files::{Context, read_text};
use tfleet_hcl::files_in;
use tfleet_process::Shell;
use tfleet_types::{EngineKind, Result, cli_config_for, limits};

use crate::Parsed;

const VARIABLE: &str = "TF_CLI_CONFIG_FILE";

impl Parsed {
    /// An engine takes one extra file only in place of its usual ones, so that file repeats them.
    pub fn redirect_hosts(&mut self, hosts: &[String], base: &str) -> Result<()> {
        let mut config = String::new();
        for file in files_in_use(&self.shell, self.requirement.kind()) {
            let text = read_text(&file, limits::CONFIG_FILE_BYTES)?;
            config += &serde_json::from_str(&text).map_or(text, |json| as_hcl(&json));
            config += "\n";
        }
        // The address adds the real token, so any text will do here.
        config.extend(hosts.iter().map(|host| cli_config_for(host, base, "tfleet")));
        let path = self.work.scratch().join("cli.tfrc");
        fs::write(&path, config).doing("write", &path)?;
        self.shell.env.insert(VARIABLE.into(), path.into());
        Ok(())
    }
}

fn files_in_use(shell: &Shell, engine: EngineKind) -> Vec<PathBuf> {
    let path = |name| shell.var(name).map(PathBuf::from);
    if let Some(named) = path(VARIABLE).or_else(|| path("TERRAFORM_CONFIG")) {
        return Vec::from_iter(named.is_file().then_some(named));
    }
    let Some(home) = path("HOME") else { return Vec::new() };
    let is_tofu = engine == EngineKind::Tofu;
    let xdg = path("XDG_CONFIG_HOME").filter(|_| is_tofu).map(|dir| dir.join("opentofu"));
    let mains = [
        is_tofu.then(|| home.join(".tofurc")),
        Some(home.join(".terraformrc")),
        xdg.as_ref().map(|dir| dir.join("tofurc")),
    ];
    let main = mains.into_iter().flatten().find(|file| file.is_file());
    let dir = [home.join(".terraform.d")].into_iter().chain(xdg).find(|dir| dir.is_dir());
    let others = dir.and_then(|dir| files_in(&dir, &[".tfrc", ".tfrc.json"]).ok());
    main.into_iter().chain(others.into_iter().flatten()).collect()
}

/// A JSON configuration, such as the one that `login` writes, as HCL.
fn as_hcl(body: &Value) -> String {
    let item = |key: &str, value: &Value| match value {
        Value::Object(_) => format!("{} {{\n{}}}\n", Value::from(key), as_hcl(value)),
        _ => format!("{} = {value}\n", Value::from(key)),
    };
    let member = |(key, value): (&String, &Value)| match value {
        Value::Array(blocks) if blocks.iter().any(Value::is_object) => {
            blocks.iter().map(|it| item(key, it)).collect()
        }
        _ => item(key, value),
    };
    body.as_object().into_iter().flatten().map(member).collect()
}
