//! Chooses a root's workspace and fleet, so that a job never starts from an empty state by mistake.
//! History that the server cannot know is recorded in `TFLEET_HOME`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tfleet_agent::moves::{Move, NewRoot};
use tfleet_api_types::{JobRequest, JobView, RootQuery};
use tfleet_client::{Client, unless_missing};
use tfleet_hcl::Module;
use tfleet_local::home_path;
use tfleet_sources::LocalRoot;
use tfleet_types::{Digest, Problem, RootId, Timestamp, WorkspaceName, shell_word};

use crate::connection::server_url;
use crate::ui;

/// The workspace of a local root.
pub(crate) struct Choice {
    pub(crate) name: WorkspaceName,
    /// The server would choose the same workspace. The request then omits the name, so that the
    /// server runs its own checks.
    pub(crate) is_default: bool,
}

pub(crate) async fn choose_workspace(
    named: Option<WorkspaceName>,
    (root, id, module): (&LocalRoot, &RootId, Option<&Module>),
    client: &Client,
) -> Result<Choice, Problem> {
    let mut used = UsedWorkspaces::of(root.path(), id);
    if let Some(name) = named {
        if name == used.default {
            used.forget_earlier();
        }
        used.remember(&name);
        return Ok(Choice { name, is_default: false });
    }
    let view = client.look_up_root(RootQuery { root: id.clone(), with_neighbours: false }).await?;
    for last in used.earlier().filter(|last| **last != view.workspace) {
        check_has_no_resources(last, &view.workspace, client).await?;
    }
    used.forget_earlier();
    used.remember(&view.workspace);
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
            used.remember(&name);
            return Ok(Choice { name, is_default: false });
        }
        new.check_not_moved(&moves, &view)?;
    }
    Ok(Choice { name: view.workspace, is_default: true })
}

/// The workspaces that a directory was used with. The directory's default workspace name changes
/// with `git init` or a new origin, and the server then sees a different root.
struct UsedWorkspaces {
    memory: Memory,
    default: WorkspaceName,
    /// Maps each workspace to the directory's default name at the time it was used.
    all: BTreeMap<WorkspaceName, WorkspaceName>,
}

impl UsedWorkspaces {
    fn of(dir: &Path, id: &RootId) -> Self {
        let key = format!("{:?} {dir:?} {}", server_url(), id.cli_workspace);
        let memory = Memory::new("directories", &key);
        let all = memory.read().and_then(|json| serde_json::from_str(&json).ok());
        Self { memory, default: id.default_name(), all: all.unwrap_or_default() }
    }

    /// The workspaces that were used while the directory had a different default name.
    fn earlier(&self) -> impl Iterator<Item = &WorkspaceName> {
        self.all.iter().filter(|(_, default)| **default != self.default).map(|(name, _)| name)
    }

    fn forget_earlier(&mut self) {
        self.all.retain(|_, default| *default == self.default);
    }

    fn remember(&mut self, name: &WorkspaceName) {
        self.all.entry(name.clone()).or_insert_with(|| self.default.clone());
        self.memory.write(&serde_json::json!(self.all).to_string());
    }
}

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
    /// When the workspace was created. If a server uses this same `TFLEET_HOME`, a command without
    /// a login finds the same workspace, and recognises it by this time.
    created_at: Timestamp,
}

/// The records of the last server for the request's workspace, and for any workspace of its root.
fn last_servers(request: &JobRequest) -> Option<[Memory; 2]> {
    let default = request.root()?.default_name();
    let name = request.workspace.as_ref().unwrap_or(&default);
    Some([format!("{default} {name}"), default.to_string()].map(|key| Memory::new("servers", &key)))
}

/// Refuses to run a job on the command's own fleet if its workspace was last used on a server.
pub(crate) async fn check_fleet(request: &JobRequest, client: &Client) -> Result<(), Problem> {
    let Some([mut memory, of_root]) = last_servers(request).filter(|_| server_url().is_none())
    else {
        return Ok(());
    };
    // The user may have forgotten both the login and the workspace's name.
    if let Some(root) =
        request.root().filter(|_| request.workspace.is_none() && memory.read().is_none())
        && !client.look_up_root(RootQuery { root, with_neighbours: false }).await?.has_state
    {
        memory = of_root;
    }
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
    let Some((url, memories)) = server_url().zip(last_servers(request)) else { return };
    let Ok(workspace) = client.workspace(&job.workspace).await else { return };
    if job.operation.is_change() || workspace.state.is_some() {
        let last = LastServer { url, workspace: workspace.name, created_at: workspace.created_at };
        memories.iter().for_each(|memory| memory.write(&serde_json::json!(last).to_string()));
    }
}

/// A small file in `TFLEET_HOME`. A client of a server may have no writable home, and then nothing
/// is stored.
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
