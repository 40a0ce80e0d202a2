//! Where a job keeps its files.

use std::path::{Path, PathBuf};

use tfleet_types::{Layout, Problem, RelativePath, Result};

/// The directory that one job has to itself. A saved plan must come back to the same path.
#[derive(Debug, Clone)]
pub struct WorkDir {
    base: PathBuf,
    layout: Layout,
}

impl WorkDir {
    /// `base` is absolute and free of links.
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

    /// It holds the tree, under the names of the directories that were above that.
    pub fn above_tree(&self) -> PathBuf {
        self.base.join("tree")
    }

    pub fn root_in_tree(&self) -> &RelativePath {
        &self.layout.dir
    }

    /// The bundle or the saved plan. It stays, to tell what a changed file was before.
    pub fn source_archive(&self) -> PathBuf {
        self.scratch().join("source.tar.zst")
    }

    /// Where that was unpacked. Only a saved plan brings a review.
    pub fn top_of_archive(&self) -> PathBuf {
        if self.review_file().exists() { self.base.clone() } else { self.tree() }
    }

    /// What a job writes for itself, apart from the user's files and never saved.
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
