//! The repository's config file, and how it adjusts the roots that were found.
//!
//! Anyone who opens a pull request can edit this file, so it grants nothing: it only says what to
//! plan, with which files, and in what order.

mod advice;
mod atlantis;
mod names;
mod root;
mod tfleet;
mod workflow;

use std::collections::BTreeSet;

use tfleet_files::yaml::Source;
use tfleet_types::{Problem, ProblemCode, Result};

pub(super) use self::root::{MAX_AFTER, Read, Root};
use super::pattern::Pattern;
use super::root_scan::RootScan;
use super::tree::Tree;

/// The config file's possible names. The first that exists is used.
pub(super) const FILES: [&str; 4] =
    [".tfleet.yaml", ".tfleet.yml", "atlantis.yaml", "atlantis.yml"];
/// The limit on roots plus settings. With globs, a short file can expand to a huge number.
const MOST_EXPANDED: usize = 1_000_000;

pub(super) enum Manifest {
    None,
    Tfleet(Source, tfleet::File),
    Atlantis(Source, atlantis::File),
}

/// A repository's roots, after its config has been applied.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) file: Option<&'static str>,
    pub(super) is_of_atlantis: bool,
    pub(super) automerge: bool,
    /// The groups that wait for an apply command of their own.
    pub(super) waiting_groups: BTreeSet<i32>,
    /// Sorted by directory, and then in the order of the config.
    pub(super) roots: Vec<Root>,
    /// Directories that look like roots, but that the config leaves out.
    pub(super) skipped: BTreeSet<String>,
    ignored_files: Vec<Pattern>,
    pub(super) warnings: Vec<String>,
}

/// The paths whose change can alter the config: the config files, and any symlinks to them.
pub(super) fn sources(tree: &Tree) -> BTreeSet<String> {
    let mut links = Vec::new();
    let targets = FILES.map(|file| tree.resolve("", file, &mut links));
    links.into_iter().chain(targets.into_iter().flatten()).collect()
}

impl Manifest {
    pub(super) fn read(tree: &Tree) -> Result<Self> {
        let [ours @ .., _, _] = FILES;
        if ours.iter().all(|file| tree.files.contains(*file)) {
            let message = format!("the repository has both {}", ours.join(" and "));
            return Err(Problem::invalid(message).hint("keep one of them"));
        }
        let Some(file) = FILES.into_iter().find(|file| tree.files.contains(*file)) else {
            return Ok(Self::None);
        };
        let text = tree.read_strictly(file, tfleet_files::yaml::FILE_BYTES)?;
        let source = Source { file, text, advise: advice::for_unknown_key };
        Ok(if ours.contains(&file) {
            let parsed = source.parse()?;
            Self::Tfleet(source, parsed)
        } else {
            let parsed = source.parse()?;
            Self::Atlantis(source, parsed)
        })
    }

    pub(super) fn layout(&self, tree: &Tree, root_scan: &RootScan) -> Result<Layout> {
        let (source, mut layout) = match self {
            Self::None => return Ok(Layout::found(tree, root_scan)),
            Self::Tfleet(source, file) => (source, file.layout(source, tree, root_scan)?),
            Self::Atlantis(source, file) => (source, file.layout(source, tree, root_scan)?),
        };
        layout.file = Some(source.file);
        layout.roots.iter_mut().for_each(|root| root.check(tree, root_scan));
        let kept: BTreeSet<_> = layout.roots.iter().map(|root| &root.dir).collect();
        layout.skipped =
            root_scan.roots.iter().filter(|dir| !kept.contains(dir)).cloned().collect();
        Ok(layout)
    }
}

impl Layout {
    /// The layout of a repository that has no config file.
    pub(super) fn found(tree: &Tree, root_scan: &RootScan) -> Self {
        let mut roots: Vec<_> = root_scan.roots.iter().map(|dir| Root::new(dir)).collect();
        roots.iter_mut().for_each(|root| root.check(tree, root_scan));
        Self { roots, ..Self::default() }
    }

    pub(super) fn ignores(&self, file: &str) -> bool {
        self.ignored_files.iter().any(|pattern| pattern.covers(file))
    }
}

/// Counts the roots and settings that a config expands to.
#[derive(Default)]
struct Expansion(usize);

impl Expansion {
    fn add(&mut self, count: usize, source: &Source) -> Result<()> {
        self.0 = self.0.saturating_add(count);
        if self.0 <= MOST_EXPANDED {
            return Ok(());
        }
        let message =
            format!("{} expands to more than {MOST_EXPANDED} roots and settings", source.file);
        Err(Problem::new(ProblemCode::TooLarge, message).hint("use fewer or narrower globs"))
    }
}
