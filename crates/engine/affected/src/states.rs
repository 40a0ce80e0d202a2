//! Finds the roots whose state another root reads.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use tfleet_hcl::text;

use crate::dir::{Backend, RemoteState, Settings, values_in};
use crate::manifest::Root;
use crate::pattern::Texts;
use crate::snapshot::Snapshot;
use crate::tree::{locate, upwards};

/// The settings that name a state in each backend; the first that is set counts.
const NAMES: [&str; 7] =
    ["key", "prefix", "path", "address", "secret_suffix", "schema_name", "name"];
/// The settings that name the bucket or container that holds the state.
const PLACES: [&str; 3] = ["bucket", "container_name", "storage_account_name"];

/// A setting's text, with `*` for what is computed.
fn pattern(settings: &Settings, name: &str) -> Option<String> {
    let written = text(settings.get(name)?)?;
    if !written.contains("${") {
        let is_reference = ["var.", "local.", "each."].iter().any(|it| written.starts_with(it));
        return Some(if is_reference || written.contains('(') { "*".into() } else { written });
    }
    let mut pieces = written.trim_matches('"').split("${");
    let start = pieces.next()?.to_owned();
    Some(pieces.fold(start, |text, piece| text + "*" + piece.split_once('}').map_or("", |it| it.1)))
}

/// A state's location, as far as the configuration gives it literally.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Address {
    kind: String,
    name: String,
    places: [Option<String>; 3],
}

impl Address {
    fn of((kind, settings): &Backend) -> Option<Self> {
        let name = NAMES.iter().find_map(|name| pattern(settings, name))?;
        Some(Self { kind: kind.clone(), name, places: PLACES.map(|name| pattern(settings, name)) })
    }

    /// The address of a root's state, from its `backend` block and its backend files.
    fn of_root(root: &Root, now: &Snapshot) -> Option<Self> {
        let mut backend = now.root_scan.dirs.get(&root.dir)?.backend.clone()?;
        for values in root.backend_files.iter().filter_map(|file| values_in(&now.tree, file)) {
            backend.1.extend(values.body.attributes.into_iter().map(|(name, it)| (name, it.value)));
        }
        backend.1.extend(
            root.backend_settings.iter().map(|(key, it)| (key.clone(), it.as_str().into())),
        );
        Self::of(&backend)
    }

    fn may_share_a_place(&self, other: &Self) -> bool {
        let may_agree = |pair: (&Option<String>, &Option<String>)| match pair {
            (Some(ours), Some(theirs)) => {
                ours == theirs || ours.contains('*') || theirs.contains('*')
            }
            _ => true,
        };
        self.kind == other.kind && self.places.iter().zip(&other.places).all(may_agree)
    }
}

/// An index of the states of some roots. Each root is identified by its index in the layout.
pub(crate) struct States<'a> {
    now: &'a Snapshot,
    by_dir: BTreeMap<&'a str, Vec<usize>>,
    by_name: BTreeMap<String, Vec<(usize, Address)>>,
    names: Texts,
    /// Caches lookups, since many roots may call the same module that reads a state.
    looked_up: HashMap<Address, Rc<[usize]>>,
}

impl<'a> States<'a> {
    pub(crate) fn new(now: &'a Snapshot, roots: impl Iterator<Item = usize>) -> Self {
        let (mut by_dir, mut by_name) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for place in roots {
            let root = &now.layout.roots[place];
            by_dir.entry(root.dir.as_str()).or_default().push(place);
            if let Some(address) = Address::of_root(root, now) {
                by_name.entry(address.name.clone()).or_default().push((place, address));
            }
        }
        let names = Texts::new(by_name.keys().cloned().collect());
        Self { now, by_dir, by_name, names, looked_up: HashMap::new() }
    }

    /// Returns the roots whose state `root` reads, or that its Terragrunt unit depends on. Each
    /// remote state adds only slightly more than `most` roots.
    pub(crate) fn read_by(&mut self, root: &Root, most: usize) -> Vec<usize> {
        let Snapshot { root_scan, layout, .. } = self.now;
        let unit = root_scan.dirs.get(&root.dir).and_then(|dir| dir.unit.as_ref());
        let dependencies = unit.into_iter().flat_map(|unit| &unit.dependencies);
        let mut read: Vec<_> = dependencies.flat_map(|dir| self.in_dir(dir)).copied().collect();

        let dirs =
            root_scan.modules_of(&root.dir).into_iter().filter_map(|path| root_scan.dirs.get(path));
        for remote in dirs.flat_map(|dir| &dir.remote_states) {
            let owners = self.owners(&root.dir, &remote.backend);
            let workspace = workspace_read(remote, root);
            let is_meant = |place: &&usize| {
                workspace.is_none_or(|name| layout.roots[**place].workspace.as_str() == name)
            };
            read.extend(owners.iter().filter(is_meant).take(most.saturating_add(2)));
        }
        read
    }

    fn in_dir(&self, dir: &str) -> &[usize] {
        self.by_dir.get(dir).map_or(&[], Vec::as_slice)
    }

    fn owners(&mut self, reader: &str, backend: &Backend) -> Rc<[usize]> {
        if backend.0 == "local" {
            let path = pattern(&backend.1, "path");
            let file = path.and_then(|path| locate(reader, path.trim_start_matches("*/")));
            let dir =
                file.iter().flat_map(|file| upwards(file)).find(|dir| self.now.root_scan.has(dir));
            return dir.map_or(&[][..], |dir| self.in_dir(dir)).into();
        }
        // A fully computed name would match every state, and put its reader after all roots.
        let address = Address::of(backend).filter(|it| it.name.contains(|c| c != '*'));
        let Some(address) = address else { return Rc::default() };
        let find = |address: &Address| {
            let named = self.names.fitting(&address.name).into_iter();
            let states = named.filter_map(|name| self.by_name.get(name)).flatten();
            states
                .filter(|(_, it)| address.may_share_a_place(it))
                .map(|(place, _)| *place)
                .collect()
        };
        Rc::clone(self.looked_up.entry(address).or_insert_with_key(find))
    }
}

/// The CLI workspace that `remote` reads, or `None` if unknown. A missing `workspace` argument
/// counts as unknown, because the state's key may include a workspace.
fn workspace_read<'a>(remote: &'a RemoteState, reader: &'a Root) -> Option<&'a str> {
    match remote.workspace.as_deref()? {
        "terraform.workspace" | "\"${terraform.workspace}\"" | "${terraform.workspace}" => {
            Some(reader.workspace.as_str())
        }
        written => (!written.contains(['.', '(', '$', '?'])).then_some(written),
    }
}
