//! The stub that replaces `.git` in a job. It records the commit, so that `git rev-parse` works. A
//! real `.git` is large, and its config may hold credentials.

use std::fs;
use std::path::{Path, PathBuf};

use tfleet_files::{Context, WorkDir, read_text, relative, remove_tree};
use tfleet_terragrunt::has_unit_file;
use tfleet_types::{CommitHash, Result};

use crate::archive::Kind;

const CONFIG: &str = "# Made by tfleet. This repository knows its commit, and has no history.\n";

/// The entries of a stub `.git` in `top`. `commit` is `None` if the repository has no commits.
pub(crate) fn stub(top: &Path, commit: Option<&CommitHash>) -> [(PathBuf, Kind); 5] {
    let head = commit.map_or("ref: refs/heads/main", CommitHash::as_str);
    let git = top.join(".git");
    [
        (git.clone(), Kind::MadeDir),
        (git.join("objects"), Kind::MadeDir),
        (git.join("refs"), Kind::MadeDir),
        (git.join("HEAD"), Kind::MadeFile(format!("{head}\n"))),
        (git.join("config"), Kind::MadeFile(CONFIG.to_owned())),
    ]
}

/// Replaces the `.git` in `top` with a stub.
pub fn write_stub(top: &Path, commit: Option<&CommitHash>) -> Result<()> {
    remove_tree(&top.join(".git"))?;
    stub(top, commit).into_iter().try_for_each(|(path, kind)| match kind {
        Kind::MadeFile(text) => fs::write(&path, text).doing("write", &path),
        _ => fs::create_dir(&path).doing("make", &path),
    })
}

pub fn is_stub(git: &Path) -> bool {
    !git.is_symlink()
        && read_text(&git.join("config"), 1 << 16).is_ok_and(|it| it.starts_with(CONFIG))
}

/// Whether `path` is a real `.git`, made by the engine or a script. These are never packed.
pub fn is_real_git_dir(path: &Path) -> bool {
    path.ends_with(".git") && !is_stub(path)
}

/// Moves the stub from the top of the tree to above it, where git still finds it. Otherwise a
/// `fileset` or an archive of that directory would change with every commit.
pub fn move_stub_out_of_tree(work: &WorkDir) -> Result<()> {
    let (tree, to) = (work.tree(), work.base().join(".git"));
    // Terragrunt may look for the repository's top without asking git.
    if !is_stub(&tree.join(".git")) || has_unit_file(&work.find_root()?) {
        return Ok(());
    }
    fs::rename(tree.join(".git"), &to).doing("write", &to)?;
    let way = relative(&to, &tree).to_string_lossy().replace('\\', "\\\\");
    let way = way.replace('"', "\\\"").replace('\n', "\\n");
    // Git ignores `worktree` unless `repositoryformatversion` is set.
    let config = format!("{CONFIG}[core]\nrepositoryformatversion = 0\nworktree = \"{way}\"\n");
    remove_tree(&to.join("config"))?;
    fs::write(to.join("config"), config).doing("write in", &to)
}
