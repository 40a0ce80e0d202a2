//! `module publish` and `module list`.

use std::process::ExitCode;

use tempfile::TempDir;
use tfleet_api_types::{ModuleVersion, PublishRequest, UploadKind};
use tfleet_client::{Client, Payload};
use tfleet_files::Context;
use tfleet_sources::{LocalRoot, pack_module, run_git};
use tfleet_types::{GitRef, GitUrl, Problem, host_of};

use super::Outcome;
use crate::args::{ModuleCommand, PublishArgs};
use crate::ui::{self, Output};

pub(super) async fn run(command: ModuleCommand, client: &Client, output: Output) -> Outcome {
    match command {
        ModuleCommand::Publish(args) => {
            let published = publish(args, client).await?;
            let (host, team) = (host_of(client.url()), client.caller().await?.team);
            output.result(&published, |ModuleVersion { name, version, .. }| {
                format!("Published {name} {version}. Call it with:\n\n  source  = \"{host}/{team}/{name}\"\n  version = \"{version}\"\n")
            })?;
        }
        ModuleCommand::List => {
            let mut all = client.modules().await?;
            all.sort_by(|a, b| (&a.name, &b.version).cmp(&(&b.name, &a.version)));
            let row = |it: &ModuleVersion| {
                [
                    it.name.to_string(),
                    it.version.to_string(),
                    it.published_at.to_string(),
                    it.published_by.clone(),
                ]
            };
            output.result(&all, |all| {
                ui::table(
                    ["MODULE", "VERSION", "PUBLISHED", "BY"],
                    all.iter().map(row),
                    "No modules.",
                )
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn publish(
    PublishArgs { name, dir, version, git, tag }: PublishArgs,
    client: &Client,
) -> Result<ModuleVersion, Problem> {
    let unknown = || {
        Problem::invalid("the tag does not end in a version, such as v1.2.0")
            .hint("give the --version")
    };
    let version = version.or_else(|| version_in(tag.as_ref()?.as_str())).ok_or_else(unknown)?;
    let archive = match git.zip(tag) {
        Some((url, tag)) => {
            let clone = check_out(
                &url.parse().map_err(|error| Problem::invalid(format!("{error}")))?,
                &tag,
            )
            .await?;
            pack_module(&clone.path().join(dir), clone.path())?
        }
        None => pack_module(&dir, LocalRoot::open(&dir).await?.top())?,
    };
    let archive = client.put(UploadKind::Bundle, &Payload::Bytes(archive.into())).await?;
    client.publish_module(&PublishRequest { name, version, archive }).await
}

/// The version in `v1.2.0`, or in a monorepo's `vpc/v1.2.0`.
fn version_in(tag: &str) -> Option<semver::Version> {
    let starts = tag
        .char_indices()
        .filter(|&(at, _)| !tag[..at].ends_with(|c: char| c.is_ascii_digit() || c == '.'));
    starts.into_iter().find_map(|(at, _)| tag[at..].parse().ok())
}

async fn check_out(url: &GitUrl, tag: &GitRef) -> Result<TempDir, Problem> {
    let dir = TempDir::new().doing("write in", &std::env::temp_dir())?;
    let reference = format!("refs/tags/{tag}");
    for args in [
        &["init", "--quiet"][..],
        &["remote", "add", "origin", url.as_str()],
        &["fetch", "--quiet", "--depth=1", "origin", &reference],
        &["checkout", "--quiet", "FETCH_HEAD"],
        &["submodule", "update", "--quiet", "--init", "--recursive"],
    ] {
        run_git(dir.path(), args).await?;
    }
    Ok(dir)
}
