//! The resource types that a root can need a schema for.

use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tfleet_files::{read_json, read_lossy};
use tfleet_hcl::{TERRAFORM_SUFFIXES, TOFU_SUFFIXES, files_in, module_list};
use tfleet_types::limits;

const BLOCKS: [&str; 3] = ["resource", "data", "ephemeral"];

/// Every word of the configuration, and every type in the state. A word too many costs nothing, and
/// this way it does not matter which kind of block names a type.
#[derive(Debug, Default)]
pub struct TypeNames {
    words: HashSet<String>,
    /// The types that are the first label of one of [`BLOCKS`].
    declared: HashSet<String>,
    /// The types whose schemas the engine was not given.
    hidden: Mutex<HashSet<String>>,
    /// How many objects the state has.
    pub instances: usize,
}

#[derive(Deserialize)]
struct State {
    resources: Option<Vec<Resource>>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(rename = "type")]
    kind: String,
    instances: Vec<IgnoredAny>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').filter(|it| !it.is_empty())
}

impl TypeNames {
    /// Reads an initialised root, and its state in clear. Returns `None` if a file cannot be read.
    pub fn read(root: &Path, state: &Path) -> Option<Self> {
        let mut names = Self::default();
        let modules = module_list::all(root).ok()?.into_iter().map(|it| root.join(it.dir));
        for dir in modules.chain([root.to_owned()]).collect::<HashSet<_>>() {
            for file in files_in(&dir, &[TERRAFORM_SUFFIXES, TOFU_SUFFIXES].concat()).ok()? {
                names.add(&read_lossy(&file, limits::CONFIG_FILE_BYTES).ok()?);
            }
        }
        // A backend with no state returns only a line break.
        if state.metadata().is_ok_and(|it| it.len() > 1) {
            for Resource { kind, instances } in
                read_json::<State>(state).ok()?.resources.unwrap_or_default()
            {
                names.words.insert(kind);
                names.instances += instances.len();
            }
        }
        Some(names)
    }

    pub(crate) fn add(&mut self, configuration: &str) {
        self.words.extend(words(configuration).map(str::to_owned));
        for mut line in configuration.lines().map(words) {
            if line.next().is_some_and(|it| BLOCKS.contains(&it)) {
                self.declared.extend(line.next().map(str::to_owned));
            }
        }
        let json: serde_json::Value = serde_json::from_str(configuration).unwrap_or_default();
        let blocks = BLOCKS.iter().filter_map(|it| json[it].as_object());
        self.declared.extend(blocks.flat_map(|it| it.keys().cloned()));
    }

    pub(crate) fn note_hidden(&self, types: &[&str]) {
        self.hidden
            .lock()
            .extend(types.iter().filter(|it| !self.contains(it)).map(|&it| it.to_owned()));
    }

    /// Whether `error` names a type whose schema the engine was not given.
    pub fn has_hidden_one_in(&self, error: &str) -> bool {
        words(error).any(|it| self.hidden.lock().contains(it))
    }

    pub fn contains(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    /// Whether a block's type has the prefix of these types, and is none of them.
    pub(crate) fn misspells_one_of(&self, types: &[&str]) -> bool {
        self.declared.iter().any(|kind| {
            let prefix = kind.split_inclusive('_').next().unwrap_or_default();
            !types.contains(&kind.as_str()) && types.iter().any(|it| it.starts_with(prefix))
        })
    }
}
