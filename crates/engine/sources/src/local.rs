//! A root on the user's own disk.

use crate::archive::{Entries, Kind};
use crate::listing::metadata_of;
use crate::spare::LEAST_FILES;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::time::SystemTime;
use tfleet_types::{Digest, Hasher};

use tfleet_files::Context;
use tfleet_hcl::{Document, PathMention};
use tfleet_types::{
    CliWorkspace, Inputs, Layout, Problem, RelativePath, Result, RootId, VariableInput,
    format_duration, repository_basename, repository_identity, shorten,
};
use tokio::process::Command;

use crate::archive::pack;
use crate::changed::{Delivered, Destination};
use crate::select::Selection;

/// Some file systems keep times to two seconds.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);
const GIT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct LocalRoot {
    /// Absolute, with no symlinks.
    path: PathBuf,
    repository: Option<Repository>,
    delivered: Delivered,
}

/// The files of a local root's bundle.
pub struct Selected {
    entries: Entries,
    /// Where to unpack the bundle on the runner, and where the root is within it.
    pub layout: Layout,
    /// Files that the engine would have read, and that `.terraformignore` kept out.
    pub left_out: Vec<PathBuf>,
    /// Where to write back the files that an apply changes.
    pub destination: Destination,
}

impl Selected {
    pub fn pack(&self, to: &Path) -> Result<()> {
        pack(&self.destination.top, &self.entries, to)
    }

    /// A value that changes whenever the bundle would, found without reading any file. Returns `None`
    /// if packing is quick anyway, or a file is so new that it could change again within its time.
    pub fn stamp(&self) -> Option<Digest> {
        let paths = Vec::from_iter(self.entries.keys());
        (paths.len() >= LEAST_FILES).then_some(())?;
        let settled = SystemTime::UNIX_EPOCH.elapsed().ok()?.checked_sub(TIME_TO_SETTLE)?.as_secs();
        let mut hasher = Hasher::default();
        hasher.update(self.destination.top.as_os_str().as_bytes());
        for ((path, kind), meta) in self.entries.iter().zip(metadata_of(&paths)) {
            hasher.update(b"\0");
            hasher.update(path.as_os_str().as_bytes());
            let stamp = match kind {
                Kind::File => {
                    let meta = meta.ok().filter(|it| it.ctime() < settled.cast_signed())?;
                    format!(
                        "{:?}",
                        (
                            meta.dev(),
                            meta.ino(),
                            meta.len(),
                            meta.ctime(),
                            meta.ctime_nsec(),
                            meta.mtime()
                        )
                    )
                }
                Kind::Dir => format!("{:o}", meta.ok()?.mode()),
                Kind::Link(_) | Kind::MadeDir | Kind::MadeFile(_) => format!("{kind:?}"),
            };
            hasher.update(b"\0");
            hasher.update(stamp.as_bytes());
        }
        Some(hasher.finish())
    }
}

struct Repository {
    top: PathBuf,
    /// Derived from the `origin` URL, or else from the repository's path.
    identity: String,
}

impl LocalRoot {
    pub async fn open(dir: &Path) -> Result<Self> {
        let path = dir.canonicalize().doing("read", dir)?;
        let mut repository = None;
        if let Some(top) = enclosing_repository(&path).await {
            let origin =
                git(top, &["config", "--get", "remote.origin.url"]).await.unwrap_or_default();
            let origin = String::from_utf8_lossy(&origin).trim().to_owned();
            // A relative origin means something else in each clone.
            let identity = match origin.contains(':') || origin.starts_with('/') {
                true => repository_identity(&origin),
                false => path_identity(top),
            };
            repository = Some(Repository { top: top.to_owned(), identity });
        }
        Ok(Self { path, repository, delivered: Delivered::default() })
    }

    /// Makes the bundle also include the files that earlier applies wrote.
    #[must_use]
    pub fn with_delivered(self, delivered: Delivered) -> Self {
        Self { delivered, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The top of the root's repository, or `/` outside a repository.
    pub fn top(&self) -> &Path {
        self.repository.as_ref().map_or(Path::new("/"), |repository| &repository.top)
    }

    /// The root's id, which is the same in every clone and for jobs that webhooks start.
    pub fn id(&self, cli_workspace: &CliWorkspace) -> Result<RootId> {
        Ok(RootId {
            repository: self.repository.as_ref().map(|it| it.identity.clone()).unwrap_or_default(),
            dir: self.below(self.top())?,
            cli_workspace: cli_workspace.clone(),
            ..RootId::default()
        })
    }

    /// Whether git shows that every file in `from` moved to `to` with the same name and content.
    pub async fn was_moved_unchanged(&self, from: &RelativePath, to: &RelativePath) -> bool {
        let Some(Repository { top, .. }) = &self.repository else { return false };
        let from_dir = format!(":(literal){from}");
        let last_change = git(top, &["log", "-1", "--format=%H", "--", &from_dir]).await;
        let commit = String::from_utf8_lossy(&last_change.unwrap_or_default()).trim().to_owned();
        let to_dir = format!(":(literal){to}");
        let diff = ["diff", "--name-status", "-z", "--find-renames=100%"];
        // The move is either staged, or is the last commit that touched the old directory.
        for range in [["--cached", "HEAD"], [&format!("{commit}^"), &commit]] {
            let args = [&diff[..], &range, &["--", &from_dir, &to_dir]].concat();
            let listed = git(top, &args).await.unwrap_or_default();
            if is_plain_move(&String::from_utf8_lossy(&listed), from.as_ref(), to.as_ref()) {
                return true;
            }
        }
        false
    }

    fn below(&self, top: &Path) -> Result<RelativePath> {
        let dir = self.path.strip_prefix(top).ok().and_then(Path::to_str);
        let not_text = || Problem::invalid(format!("the path {:?} is not UTF-8", self.path));
        dir.ok_or_else(not_text)?.parse().map_err(|error| Problem::invalid(format!("{error}")))
    }

    /// Selects every file that the engine could read from this root, except `excluded`.
    pub async fn select(&self, inputs: &Inputs, excluded: Vec<PathBuf>) -> Result<Selected> {
        let top = self.repository.as_ref().map(|repository| repository.top.as_path());
        let mut selection = Selection::new(&self.path, top, excluded.clone())?;
        if let Some(top) = top {
            match git(top, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).await
            {
                Some(listed) => {
                    let names = listed.split(|&byte| byte == 0).filter(|name| !name.is_empty());
                    selection
                        .add_listed(top, names.map(|name| top.join(OsStr::from_bytes(name))))?;
                }
                None => selection.add_unignored(top)?,
            }
        }
        selection.add_root(&mentions(inputs))?;
        selection.add_version_files()?;
        for dir in selection.repositories() {
            let head = git(&dir, &["rev-parse", "--verify", "--quiet", "HEAD"]).await;
            let commit = head.and_then(|head| String::from_utf8_lossy(&head).trim().parse().ok());
            selection.add_stub(&dir, commit.as_ref());
        }
        let left_out = selection.left_out()?;
        let writable = selection.writable();
        let (top, mut entries) = selection.finish();
        self.delivered.add_to(&mut entries, &top);

        let location = match &self.repository {
            Some(repository) if repository.top == top => {
                repository_basename(&repository.identity).to_owned()
            }
            _ => top.to_string_lossy().trim_start_matches('/').to_owned(),
        };
        let layout = Layout { tree: location.parse().unwrap_or_default(), dir: self.below(&top)? };
        let destination = Destination { top, root: self.path.clone(), writable, excluded };
        Ok(Selected { entries, layout, left_out, destination })
    }
}

/// `changes` is the output of `git diff --name-status -z`.
fn is_plain_move(changes: &str, from: &Path, to: &Path) -> bool {
    let fields: Vec<_> = changes.split_terminator('\0').collect();
    let is_moved = |change: &[&str]| match change {
        ["R100", old, new] => {
            Path::new(old).strip_prefix(from).is_ok_and(|it| to.join(it) == Path::new(new))
        }
        _ => false,
    };
    !fields.is_empty() && fields.chunks(3).all(is_moved)
}

/// The top of the repository that contains `path`. For a submodule this is the superproject, which
/// may include the same repository twice.
async fn enclosing_repository(path: &Path) -> Option<&Path> {
    let mut tops = path.ancestors().filter(|dir| dir.join(".git").exists());
    let mut top = tops.next()?;
    for outer in tops {
        match git(top, &["rev-parse", "--show-superproject-working-tree"]).await {
            Some(superproject) if !superproject.is_empty() => top = outer,
            _ => break,
        }
    }
    Some(top)
}

/// Paths that are not UTF-8 stay distinct, since their stray bytes are escaped.
fn path_identity(path: &Path) -> String {
    let escaped = || path.as_os_str().as_bytes().escape_ascii().to_string();
    path.to_str().map_or_else(escaped, str::to_owned)
}

fn mentions(inputs: &Inputs) -> Vec<PathMention> {
    let given = inputs.variables.iter().flat_map(|input| match input {
        VariableInput::Text { value, .. } | VariableInput::Json { value, .. } => {
            PathMention::in_text(value.expose())
        }
        VariableInput::File { name, content } => {
            Document::values(name, content.expose()).unwrap_or_default().mentions
        }
    });
    let inherited = inputs.environment_variables.values();
    given.chain(inherited.flat_map(|value| PathMention::in_text(value.expose()))).collect()
}

/// Returns git's output, or `None` if git is missing or fails: a root can be packed without git.
async fn git(repository: &Path, args: &[&str]) -> Option<Vec<u8>> {
    run_git(repository, args).await.ok()
}

pub async fn run_git(repository: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.arg("-C").arg(repository).args(args).stdin(Stdio::null()).kill_on_drop(true);
    // Git sets these inside a hook, where they point to the hook's repository.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let cause = match tokio::time::timeout(GIT_TIMEOUT, command.output()).await {
        Ok(Ok(output)) if output.status.success() => return Ok(output.stdout),
        Ok(Ok(output)) => shorten(String::from_utf8_lossy(&output.stderr).trim(), 500),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it took more than {}", format_duration(GIT_TIMEOUT)),
    };
    Err(Problem::failed(format!("`git {}` failed: {cause}", args.first().unwrap_or(&""))))
}
