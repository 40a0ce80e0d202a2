//! Choosing the workspace and the fleet for a root, so that it never starts from an empty state by
//! mistake. What the server cannot know is remembered in `TFLEET_HOME`.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tfleet_client::{Client, unless_missing};
use tfleet_model::wire::{JobRequest, JobView, RootQuery};
use tfleet_model::{Digest, Problem, RootId, Timestamp, WorkspaceName, shell_word};
use tfleet_terraform::config::Module;
use tfleet_terraform::moves::{Move, NewRoot};
use tfleet_terraform::source::LocalRoot;

use crate::connection::{home_path, server_url};
use crate::ui;

/// The workspace of a local root.
pub(crate) struct Choice {
    pub(crate) name: WorkspaceName,
    /// The server would choose it too, and should, since it then makes its own checks.
    pub(crate) is_default: bool,
}

pub(crate) async fn choose_workspace(
    named: Option<WorkspaceName>,
    (root, id, module): (&LocalRoot, &RootId, Option<&Module>),
    client: &Client,
) -> Result<Choice, Problem> {
    let last_default = Memory::new(
        "directories",
        &format!("{:?} {:?} {}", server_url(), root.path(), id.cli_workspace),
    );
    let default = id.default_name();
    if let Some(name) = named {
        if name == default {
            last_default.write(default.as_str());
        }
        return Ok(Choice { name, is_default: false });
    }
    let view = client.look_up_root(RootQuery { root: id.clone(), with_neighbours: false }).await?;
    let last = last_default.read().and_then(|name| name.parse::<WorkspaceName>().ok());
    if let Some(last) = last.filter(|last| *last != default && *last != view.workspace) {
        check_has_no_resources(&last, &view.workspace, client).await?;
    }
    last_default.write(default.as_str());
    if !view.has_state {
        let new = NewRoot { id, dir: root.path(), top: root.top(), module };
        let (moves, view) = new.find_moves(|query| client.look_up_root(query)).await?;
        if let [Move { from, holder }] = &moves[..]
            && holder.is_default
            && !holder.is_bound
            && from.repository == id.repository
            && root.was_moved_unchanged(&from.dir, &id.dir).await
        {
            let name = holder.workspace.clone();
            ui::note(&format!("git shows that {from} was moved here, so its workspace is {name}"));
            return Ok(Choice { name, is_default: false });
        }
        new.check_not_moved(&moves, &view)?;
    }
    Ok(Choice { name: view.workspace, is_default: true })
}

/// A directory's default name changes with `git init` or a new origin.
async fn check_has_no_resources(
    last: &WorkspaceName,
    default: &WorkspaceName,
    client: &Client,
) -> Result<(), Problem> {
    let state = unless_missing(client.workspace(last).await)?.and_then(|found| found.state);
    if !state.is_some_and(|state| state.header.may_hold_resources()) {
        return Ok(());
    }
    Err(Problem::conflict(format!(
        "this directory's resources are in workspace `{last}`, but its repository has changed, and \
         its default workspace is now `{default}`"
    ))
    .hint(format!("go on with --workspace {last}, or start afresh with --workspace {default}")))
}

/// The server on which a root's workspace was last found to have a state.
#[derive(Serialize, Deserialize)]
struct LastServer {
    url: String,
    workspace: WorkspaceName,
    /// The workspace's. A server on this very `TFLEET_HOME` shows a command the same one.
    created_at: Timestamp,
}

fn last_server(request: &JobRequest) -> Option<Memory> {
    let root = request.root()?;
    let default = root.default_name();
    let name = request.workspace.as_ref().unwrap_or(&default);
    Some(Memory::new("servers", &format!("{default} {name}")))
}

/// Refuses to run a job on the command's own fleet if its workspace was last used on a server.
pub(crate) async fn check_fleet(request: &JobRequest, client: &Client) -> Result<(), Problem> {
    let Some(memory) = last_server(request).filter(|_| server_url().is_none()) else {
        return Ok(());
    };
    let last = memory.read().and_then(|json| serde_json::from_str::<LastServer>(&json).ok());
    let Some(LastServer { url, workspace, created_at }) = last else { return Ok(()) };
    let here = unless_missing(client.workspace(&workspace).await)?;
    if here.is_some_and(|here| here.created_at == created_at) {
        return Ok(());
    }
    let file = memory.0.as_deref().unwrap_or(Path::new("")).to_string_lossy();
    Err(Problem::conflict(format!(
        "workspace `{workspace}` has its state on {url}, and you are not logged in there"
    ))
    .hint(format!(
        "run `tfleet login {url}`, or set TFLEET_URL; to use a state on this machine instead, give \
         another --workspace, or run `rm {}`",
        shell_word(&file)
    )))
}

pub(crate) async fn remember_server(request: &JobRequest, job: &JobView, client: &Client) {
    let Some((url, memory)) = server_url().zip(last_server(request)) else { return };
    let Ok(workspace) = client.workspace(&job.workspace).await else { return };
    if job.operation.is_change() || workspace.state.is_some() {
        let last = LastServer { url, workspace: workspace.name, created_at: workspace.created_at };
        memory.write(&serde_json::json!(last).to_string());
    }
}

/// One remembered text. With a server there may be no home to write in, and then no memory.
struct Memory(Option<PathBuf>);

impl Memory {
    fn new(kind: &str, key: &str) -> Self {
        Self(home_path().ok().map(|home| home.join(kind).join(Digest::of(key).as_str())))
    }

    fn read(&self) -> Option<String> {
        fs::read_to_string(self.0.as_ref()?).ok()
    }

    fn write(&self, text: &str) {
        let Some((file, dir)) = self.0.as_ref().and_then(|file| Some((file, file.parent()?)))
        else {
            return;
        };
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(dir);
        let _ = made.and_then(|()| fs::write(file, text));
    }
}
