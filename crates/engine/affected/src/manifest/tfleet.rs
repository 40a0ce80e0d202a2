//! `.tfleet.yaml`, which adjusts the roots that are found.

use super::root::is_a_setting_key;
use std::collections::{BTreeMap, BTreeSet};
use tfleet_types::quoted;

use serde::Deserialize;
use serde_saphyr::{Location, Spanned};
use tfleet_files::yaml::{List, Source};
use tfleet_types::{CliWorkspace, EngineKind, Result, list_first_few};

use super::root::name_fault;
use super::{Expansion, Layout, Read, Root, names};
use crate::pattern::{BadPattern, Globs, Pattern};
use crate::root_scan::RootScan;
use crate::tree::{Tree, locate, shown};

const WORKSPACE_MARK: &str = "{workspace}";

type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct File {
    /// Not used to find roots; see [`crate::RepositoryConfig`].
    #[serde(rename = "server")]
    _server: Option<String>,
    ignore: Option<Ignore>,
    wait_before_groups: List<i32>,
    roots: List<Spanned<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Ignore {
    roots: List<Text>,
    files: List<Text>,
}

/// An item of `roots` or of `states`. One type serves both, because `serde(flatten)` would lose the
/// line numbers in errors.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    dir: Option<Text>,
    root: Option<bool>,
    workspaces: List<Spanned<CliWorkspace>>,
    states: List<Spanned<Entry>>,
    workspace: Option<CliWorkspace>,
    name: Option<Text>,
    var_files: List<Text>,
    backend_files: List<Text>,
    backend_config: Option<BTreeMap<String, Text>>,
    reads: List<Text>,
    after: List<Text>,
    group: Option<i32>,
    tags: List<Text>,
    engine: Option<EngineKind>,
    engine_version: Option<String>,
    manual: Option<bool>,
}

impl Entry {
    /// Why this entry is invalid as an item of `roots`, if it is.
    fn fault(&self, is_glob: bool) -> Option<&'static str> {
        if self.workspace.is_some() {
            Some("`workspace` belongs in one of `states`; here, use `workspaces: [NAME]`")
        } else if !self.workspaces.is_empty() && !self.states.is_empty() {
            Some("an entry has `workspaces` or `states`, not both")
        } else if is_glob && self.name.is_some() {
            Some("an entry whose `dir` is a glob has no `name`")
        } else {
            None
        }
    }

    fn fault_as_a_state(&self) -> Option<&'static str> {
        let is_plain = self.dir.is_none() && self.root.is_none() && !self.lists_states();
        (!is_plain).then_some("a state has no `dir`, `root`, `workspaces` or `states` of its own")
    }

    fn lists_states(&self) -> bool {
        !self.workspaces.is_empty() || !self.states.is_empty()
    }
}

/// The config entries that match one directory.
#[derive(Default)]
struct Adjusted<'a> {
    is_root: bool,
    /// Whether an entry declares the directory a root.
    is_listed: bool,
    entries: Vec<&'a Spanned<Entry>>,
}

impl File {
    pub(super) fn layout(
        &self,
        source: &Source,
        tree: &Tree,
        root_scan: &RootScan,
    ) -> Result<Layout> {
        let mut reader =
            Reader { source, globs: Globs::default(), expansion: Expansion::default() };
        let nothing = Ignore::default();
        let ignore = self.ignore.as_ref().unwrap_or(&nothing);
        let ignored = reader.patterns(&ignore.roots)?;
        let mut dirs = BTreeMap::<_, Adjusted>::new();
        for dir in root_scan.roots.iter().filter(|dir| !ignored.iter().any(|it| it.covers(dir))) {
            dirs.entry(dir.clone()).or_default().is_root = true;
        }

        let (mut unmatched, mut listed) = (Vec::new(), BTreeSet::new());
        for entry in self.roots.iter() {
            let pattern = reader.dir_of(entry)?;
            if !pattern.is_glob() && !listed.insert(pattern.base.clone()) {
                let summary = format!("{} has an entry already", shown(&pattern.base));
                let hint = "list a directory's states under `workspaces` or `states` in one entry";
                return Err(source.fault(Some(entry.referenced), summary).hint(hint));
            }
            let matched = match pattern.is_glob() {
                true => pattern.matching(&root_scan.paths),
                false => Vec::from_iter(tree.has_dir(&pattern.base).then_some(&pattern.base)),
            };
            reader.expansion.add(matched.len(), source)?;
            if matched.is_empty() {
                unmatched.extend(entry.value.dir.as_ref().map(|dir| &dir.value));
            }
            let verdict = entry.value.root.or((!pattern.is_glob()).then_some(true));
            for dir in matched {
                let adjusted = dirs.entry(dir.clone()).or_default();
                adjusted.entries.push(entry);
                if let Some(is_root) = verdict {
                    (adjusted.is_root, adjusted.is_listed) = (is_root, is_root);
                }
            }
        }

        let mut roots = Vec::new();
        for (dir, adjusted) in dirs.iter().filter(|(_, adjusted)| adjusted.is_root) {
            roots.extend(reader.roots_in(dir, adjusted)?);
        }
        let clashes = names::settle(&mut roots);
        // Report the last clash, which is the duplicate rather than the original.
        if let Some(clash) = clashes.into_iter().next_back() {
            return Err(source.fault(roots[clash.place].origin, clash.cause).hint(clash.way_out));
        }
        let warning = |dirs| format!("{} has entries that match no directory: {dirs}", source.file);
        Ok(Layout {
            roots,
            ignored_files: reader.patterns(&ignore.files)?,
            waiting_groups: self.wait_before_groups.iter().copied().collect(),
            warnings: list_first_few(unmatched).map(warning).into_iter().collect(),
            ..Layout::default()
        })
    }
}

struct Reader<'a> {
    source: &'a Source,
    globs: Globs,
    expansion: Expansion,
}

/// The directory that `path` is relative to: the top with a leading slash, otherwise the root.
fn start<'a>(root: &'a Root, path: &str) -> &'a str {
    if path.starts_with('/') { "" } else { &root.dir }
}

impl Reader<'_> {
    fn pattern(&mut self, text: &Text) -> Result<Pattern> {
        if text.value.trim().is_empty() {
            return Err(self.source.refuse(text, "write `.` for the top of the repository"));
        }
        if text.value.starts_with('!') {
            return Err(self
                .source
                .refuse(text, "a pattern can start with `!` only under `reads`"));
        }
        self.globs.pattern("", &text.value).map_err(|cause| self.source.refuse(text, cause))
    }

    fn patterns(&mut self, texts: &[Text]) -> Result<Vec<Pattern>> {
        texts.iter().map(|text| self.pattern(text)).collect()
    }

    /// Returns the entry's `dir` pattern, after checking that its keys are valid together.
    fn dir_of(&mut self, entry: &Spanned<Entry>) -> Result<Pattern> {
        let source = self.source;
        let fault = |entry: &Spanned<_>, summary: &str| {
            source.fault(Some(entry.referenced), summary.into())
        };
        let dir =
            entry.value.dir.as_ref().ok_or_else(|| fault(entry, "this entry has no `dir`"))?;
        let pattern = self.pattern(dir)?;
        let of_states =
            entry.value.states.iter().map(|state| (state, state.value.fault_as_a_state()));
        let mut faults =
            [(entry, entry.value.fault(pattern.is_glob()))].into_iter().chain(of_states);
        match faults.find_map(|(entry, summary)| Some(fault(entry, summary?))) {
            Some(problem) => Err(problem),
            None => Ok(pattern),
        }
    }

    /// Builds a root for each state of `dir`. The last entry that lists states defines them, and
    /// every entry's settings apply to all of them.
    fn roots_in(&mut self, dir: &str, adjusted: &Adjusted) -> Result<Vec<Root>> {
        let listing = adjusted.entries.iter().rfind(|entry| entry.value.lists_states());
        let mut states: Vec<(CliWorkspace, Option<&Entry>, Option<Location>)> = Vec::new();
        if let Some(Spanned { value: entry, .. }) = listing {
            states.extend(
                entry.workspaces.iter().map(|it| (it.value.clone(), None, Some(it.referenced))),
            );
            states.extend(entry.states.iter().map(|Spanned { value, referenced, .. }| {
                (value.workspace.clone().unwrap_or_default(), Some(value), Some(*referenced))
            }));
        } else {
            let origin = adjusted.entries.last().map(|entry| entry.referenced);
            states.push((CliWorkspace::default(), None, origin));
        }

        let (is_listed, is_alone) = (adjusted.is_listed || listing.is_some(), states.len() == 1);
        let build = |(workspace, state, origin): (_, Option<&Entry>, _)| {
            let mut root = Root { workspace, origin, is_listed, ..Root::new(dir) };
            for entry in &adjusted.entries {
                self.apply(&entry.value, &mut root)?;
            }
            if !is_alone {
                root.settings.stem = root.settings.name.take();
            }
            state.map_or(Ok(()), |state| self.apply(state, &mut root))?;
            self.expansion.add(root.size() + adjusted.entries.len(), self.source)?;
            root.limit_fault().map_or(Ok(root), |summary| Err(self.source.fault(origin, summary)))
        };
        states.into_iter().map(build).collect()
    }

    /// Applies `entry` to `root`. Lists are extended, and other settings are replaced.
    fn apply(&mut self, entry: &Entry, root: &mut Root) -> Result<()> {
        let source = self.source;
        let filled = |text: &Text| text.value.replace(WORKSPACE_MARK, root.workspace.as_str());
        let file = |text: &Text| {
            let path = locate(start(root, &text.value), &filled(text));
            path.ok_or_else(|| source.refuse(text, BadPattern::Outside))
        };
        let read = |text: &Text| {
            let path = filled(text);
            let (path, is_exception) =
                path.strip_prefix('!').map_or((&*path, false), |it| (it, true));
            let pattern = self.globs.pattern(start(root, path), path);
            Ok(Read { pattern: pattern.map_err(|cause| source.refuse(text, cause))?, is_exception })
        };
        let name = |text: &Text| match name_fault(&text.value) {
            Some(rule) => Err(source.refuse(text, rule)),
            None => Ok(text.value.clone()),
        };
        let var_files = entry.var_files.iter().map(file).collect::<Result<Vec<_>>>()?;
        let backend_files = entry.backend_files.iter().map(file).collect::<Result<Vec<_>>>()?;
        let reads = entry.reads.iter().map(read).collect::<Result<Vec<_>>>()?;
        let tags = entry.tags.iter().map(name).collect::<Result<Vec<_>>>()?;
        let after: Vec<_> = entry.after.iter().map(filled).collect();

        for (key, value) in entry.backend_config.iter().flatten() {
            if !is_a_setting_key(key) {
                return Err(source.fault(
                    Some(value.defined),
                    format!("{} is not the name of a backend setting", quoted(key)),
                ));
            }
            root.backend_settings.insert(key.clone(), filled(value));
        }
        root.backend_files.extend(backend_files);
        let settings = &mut root.settings;
        settings.var_files.extend(var_files);
        settings.reads.extend(reads);
        for (list, more) in [(&mut settings.tags, tags), (&mut settings.after, after)] {
            list.extend(more);
            list.sort();
            list.dedup();
        }
        settings.name = entry.name.as_ref().map(name).transpose()?.or(settings.name.take());
        settings.engine = entry.engine.or(settings.engine);
        settings.engine_version = entry.engine_version.clone().or(settings.engine_version.take());
        settings.group = entry.group.unwrap_or(settings.group);
        settings.manual = entry.manual.unwrap_or(settings.manual);
        Ok(())
    }
}
