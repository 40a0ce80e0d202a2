//! Finds paths and names by pattern, using sorted sets to skip those that cannot match.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet};

use crate::tree::{join, locate, starting_with, upwards};

pub(crate) const GLOB_MARKS: [char; 4] = ['*', '?', '{', '['];
const PATTERN_BYTES: usize = 1000;

/// A path or a glob from the repository's config.
#[derive(Clone)]
pub(crate) struct Pattern {
    /// The leading directories that have no glob characters. For a plain path, the whole path.
    pub(crate) base: String,
    glob: Option<Arc<Glob>>,
}

struct Glob {
    text: String,
    set: GlobSet,
}

#[derive(Debug, PartialEq)]
pub(crate) enum BadPattern {
    Outside,
    Invalid(String),
}

impl std::fmt::Display for BadPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Outside => f.write_str("it leads out of the repository"),
            Self::Invalid(cause) => f.write_str(cause),
        }
    }
}

/// A cache that compiles each glob once, however many roots use it.
#[derive(Default)]
pub(crate) struct Globs(HashMap<String, Arc<Glob>>);

impl Globs {
    pub(crate) fn pattern(&mut self, from: &str, text: &str) -> Result<Pattern, BadPattern> {
        if text.len() > PATTERN_BYTES {
            return Err(BadPattern::Invalid(format!("it is over {PATTERN_BYTES} bytes long")));
        }
        let (way, glob) = match text.find(GLOB_MARKS) {
            Some(mark) => text.split_at(text[..mark].rfind('/').map_or(0, |slash| slash + 1)),
            None => (text, ""),
        };
        let base = locate(from, way).ok_or(BadPattern::Outside)?;
        let glob = Some(glob.trim_end_matches('/')).filter(|glob| !glob.is_empty());
        Ok(Pattern { base, glob: glob.map(|glob| self.compile(glob)).transpose()? })
    }

    fn compile(&mut self, text: &str) -> Result<Arc<Glob>, BadPattern> {
        if let Some(glob) = self.0.get(text) {
            return Ok(Arc::clone(glob));
        }
        if text.split('/').any(|part| part == "..") {
            return Err(BadPattern::Invalid("it has `..` after a glob".into()));
        }
        let glob = GlobBuilder::new(text).literal_separator(true).empty_alternates(true).build();
        let set = glob.and_then(|glob| GlobSet::new([glob]));
        let set = set.map_err(|error| BadPattern::Invalid(error.kind().to_string()))?;
        let glob = Arc::new(Glob { text: text.into(), set });
        self.0.insert(text.into(), Arc::clone(&glob));
        Ok(glob)
    }
}

impl Pattern {
    pub(crate) fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    pub(crate) fn key(&self) -> (&str, Option<&str>) {
        (&self.base, self.glob.as_ref().map(|glob| glob.text.as_str()))
    }

    pub(crate) fn moved_to(&self, base: String) -> Self {
        Self { base, glob: self.glob.clone() }
    }

    /// `a/**` matches `a` too.
    pub(crate) fn matches(&self, path: &str) -> bool {
        let Some(glob) = &self.glob else { return path == self.base };
        if path == self.base {
            return glob.text == "**";
        }
        let Some(rest) = path.strip_prefix(&join(&self.base, "")) else { return false };
        glob.set.is_match(rest) || glob.text.ends_with("/**") && glob.set.is_match(join(rest, ""))
    }

    /// Whether the pattern matches `path` or a directory above it.
    pub(crate) fn covers(&self, path: &str) -> bool {
        upwards(path).any(|path| self.matches(path))
    }

    /// The `paths` at or below `base`, which are the only ones that the pattern can match or cover.
    pub(crate) fn near<'a>(&self, paths: &'a BTreeSet<String>) -> Vec<&'a String> {
        let (itself, below) = (paths.get(&self.base), join(&self.base, ""));
        itself.into_iter().chain(starting_with(paths, &below).filter(|it| !it.is_empty())).collect()
    }

    pub(crate) fn matching<'a>(&self, paths: &'a BTreeSet<String>) -> Vec<&'a String> {
        match self.glob {
            Some(_) => self.near(paths).into_iter().filter(|path| self.matches(path)).collect(),
            None => paths.get(&self.base).into_iter().collect(),
        }
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

/// A set of strings to search with patterns in which `*` stands for each computed part.
pub(crate) struct Texts {
    forwards: BTreeSet<String>,
    backwards: BTreeSet<String>,
}

fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

impl Texts {
    pub(crate) fn new(forwards: BTreeSet<String>) -> Self {
        Self { backwards: forwards.iter().map(|text| reversed(text)).collect(), forwards }
    }

    pub(crate) fn fitting(&self, outline: &str) -> BTreeSet<&String> {
        let (Some((start, _)), Some((_, end))) =
            (outline.split_once('*'), outline.rsplit_once('*'))
        else {
            return self.forwards.get(outline).into_iter().collect();
        };
        let fits = |text: &&String| fits(outline, text);
        if start.len() >= end.len() {
            return starting_with(&self.forwards, start).filter(fits).collect();
        }
        let end = reversed(end);
        let ending = starting_with(&self.backwards, &end);
        ending.filter_map(|text| self.forwards.get(&reversed(text))).filter(fits).collect()
    }
}

fn fits(outline: &str, text: &str) -> bool {
    let mut pieces = outline.split('*');
    let (start, end) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    middle
        .and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}
