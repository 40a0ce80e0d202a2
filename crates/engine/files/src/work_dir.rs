//! Where a job keeps its files.

use std::path::{Path, PathBuf};

use tfleet_types::{Layout, Problem, RelativePath, Result};

/// One job's working directory. A saved plan must be restored to the path where it was made.
#[derive(Debug, Clone)]
pub struct WorkDir {
    base: PathBuf,
    layout: Layout,
}

impl WorkDir {
    /// `base` must be absolute, with no symlinks.
    pub fn new(base: PathBuf, layout: Layout) -> Self {
        Self { base, layout }
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    /// Where the bundle or the checkout goes.
    pub fn tree(&self) -> PathBuf {
        self.above_tree().join(&self.layout.tree).components().collect()
    }

    /// The directory that holds the source tree, nested under the names of its original parents.
    pub fn above_tree(&self) -> PathBuf {
        self.base.join("tree")
    }

    pub fn root_in_tree(&self) -> &RelativePath {
        &self.layout.dir
    }

    /// The bundle or saved plan archive. It is kept to look up the originals of changed files.
    pub fn source_archive(&self) -> PathBuf {
        self.scratch().join("source.tar.zst")
    }

    /// Where the source archive was unpacked. Only a saved plan's archive has a `review.json`.
    pub fn top_of_archive(&self) -> PathBuf {
        if self.review_file().exists() { self.base.clone() } else { self.tree() }
    }

    /// The job's temporary files, which are kept apart from the user's files and never saved.
    pub fn scratch(&self) -> PathBuf {
        self.base.join("scratch")
    }

    pub fn plan_file(&self) -> PathBuf {
        self.base.join("plan.tfplan")
    }

    pub fn review_file(&self) -> PathBuf {
        self.base.join("review.json")
    }

    pub fn find_root(&self) -> Result<PathBuf> {
        let (tree, dir) = (self.tree(), &self.layout.dir);
        let root = tree
            .join(dir)
            .canonicalize()
            .ok()
            .filter(|root| root.is_dir() && root.starts_with(&tree));
        root.ok_or_else(|| Problem::invalid(format!("the source has no directory `{dir}`")))
    }
}
