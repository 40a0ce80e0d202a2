//! Asking an engine for its version.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use semver::Version;
use serde::Deserialize;
use tempfile::NamedTempFile;
use tfleet_cache::{ToolSources, stamp};
use tfleet_files::read_json;
use tfleet_process::{Exit, Shell};
use tfleet_types::EngineKind;

use crate::is_unwrapped;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Each message is worded to follow the program's path.
#[derive(Debug, thiserror::Error)]
pub(crate) enum VersionProbeError {
    #[error("could not be run: {0}")]
    NotRun(#[from] io::Error),
    #[error("did not tell its version within {0:?}")]
    TimedOut(Duration),
    #[error("does not tell its version ({0})")]
    NoAnswer(Exit),
}

#[derive(Deserialize)]
struct Answer {
    terraform_version: Version,
}

pub(crate) async fn get_cached(
    path: &Path,
    kind: EngineKind,
    tools: &ToolSources,
    shell: &Shell,
) -> Result<Version, VersionProbeError> {
    let (Some(memo), Ok(stamp), true) = (tools.memo(), stamp(path), is_unwrapped(path, kind))
    else {
        return ask(path, shell, TIMEOUT).await;
    };
    let key = format!("version {stamp}");
    match memo.parsed(&key) {
        Some(version) => Ok(version),
        None => ask(path, shell, TIMEOUT).await.inspect(|it| memo.put(&key, it.to_string())),
    }
}

async fn ask(path: &Path, shell: &Shell, limit: Duration) -> Result<Version, VersionProbeError> {
    let answer = NamedTempFile::new_in(&shell.scratch)?;
    let mut command = shell.command(path);
    // Otherwise `version` waits for an online update check.
    command.args(["version", "-json"]).env("CHECKPOINT_DISABLE", "1").env_remove("TF_CLI_ARGS");
    command.current_dir(&shell.scratch);
    let running = shell.run(command, Some(File::create(answer.path())?), |_| {});
    let exit = tokio::time::timeout(limit, running)
        .await
        .map_err(|_| VersionProbeError::TimedOut(limit))??;
    let answer: Answer = read_json(answer.path()).map_err(|_| VersionProbeError::NoAnswer(exit))?;
    Ok(answer.terraform_version)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `sh version -json` runs the script that is named `version`.
    async fn complaint(program: &str, script: &str, limit: Duration) -> String {
        let scratch = tempfile::tempdir().unwrap();
        std::fs::write(scratch.path().join("version"), script).unwrap();
        let shell = Shell {
            env: [("PATH".into(), "/usr/bin:/bin".into())].into(),
            stop: tokio::sync::watch::channel(None).1,
            grace: Duration::ZERO,
            scratch: scratch.path().into(),
            transcript: None,
        };
        ask(Path::new(program), &shell, limit).await.unwrap_err().to_string()
    }

    #[tokio::test]
    async fn program_without_a_version_is_told_of_with_the_cause() {
        let hung = complaint("/bin/sh", "exec sleep 600", Duration::from_millis(10)).await;
        assert_eq!(hung, "did not tell its version within 10ms");
        let failed = complaint("/bin/sh", "exit 3", TIMEOUT).await;
        assert_eq!(failed, "does not tell its version (exit status: 3)");
        let refused = complaint("/dev/null", "", TIMEOUT).await;
        assert_eq!(refused, "could not be run: Permission denied (os error 13)");
    }
}
