//! Lists the blobs and secret keys that records depend on. Needs a store that can be read in full.

use std::collections::BTreeMap;

use tfleet_ports::{BlobKey, Item};
use tfleet_types::{Artifacts, Job, Source, StoredState, Workspace, WorkspaceKey};

use crate::Result;
use crate::storage::blob_keys;
use crate::storage::db::records_in;
use crate::vault::server_keys;
use crate::vault::server_keys::KeyFingerprint;

/// A description of a blob, for messages to the user.
#[derive(Debug, Clone, Default)]
pub struct StoredFile {
    pub what: String,
    pub how_to_send_again: Option<String>,
    pub is_current_state: bool,
    pub is_cache: bool,
    /// Whether a record requires this blob to exist.
    is_expected: bool,
}

/// The secret keys and blobs that a store's records refer to.
#[derive(Default)]
pub struct Inventory {
    pub keys: Vec<KeyFingerprint>,
    files: BTreeMap<BlobKey, StoredFile>,
}

impl Inventory {
    /// The prefixes of the partitions that an inventory is built from.
    pub const RECORDS: &[&str] = &["workspace#", "states#", "job#", server_keys::PARTITION];

    pub fn of(items: &[Item]) -> Self {
        let keys = records_in(items, server_keys::PARTITION).collect();
        let mut inventory = Self { keys, files: BTreeMap::new() };
        for job in records_in::<Job>(items, "job#") {
            // This cannot fail: each part of the job's blob keys was validated when it was read.
            let _ = inventory.add_job(&job);
        }
        let by_id = |it: Workspace| ((it.team.clone(), it.id()), it);
        let workspaces: BTreeMap<_, _> = records_in(items, "workspace#").map(by_id).collect();
        let versions = records_in::<StoredState>(items, "states#");
        // Add current states last, so that their description wins when versions share a blob.
        for state in versions.chain(workspaces.values().filter_map(|it| it.state.clone())) {
            let WorkspaceKey { team, id } = state.workspace.clone();
            let Some(workspace) = workspaces.get(&(team, id)) else { continue };
            let (team, name, version) = (&workspace.team, &workspace.name, state.about.version);
            let file = StoredFile {
                what: format!(
                    "version {version} of the state of workspace `{name}` in team `{team}`"
                ),
                how_to_send_again: Some(format!(
                    "push a good copy: `tfleet state push FILE --workspace {name}`"
                )),
                is_current_state: workspace.backend.is_none()
                    && workspace.state.as_ref() == Some(&state),
                is_expected: true,
                ..StoredFile::default()
            };
            inventory.files.extend(BlobKey::new(state.blob).ok().map(|key| (key, file)));
        }
        inventory
    }

    fn add_job(&mut self, job: &Job) -> Result<()> {
        let (at, id) = (job.reference(), &job.id);
        let expected = |what: &str| StoredFile {
            what: format!("{what} of {id}"),
            is_expected: true,
            ..StoredFile::default()
        };
        for (epoch, chunk) in job.log_from(0) {
            self.files
                .insert(blob_keys::log_chunk(&at, epoch, chunk)?, expected("part of the log"));
        }
        let Artifacts { results, saved_plan, plan_json, plan_diff, .. } = &job.artifacts;
        let artifacts = [
            (results, "the summary"),
            (saved_plan, "the saved plan"),
            (plan_json, "the plan's JSON"),
            (plan_diff, "the diff"),
        ];
        for (digest, what) in artifacts {
            if let Some(digest) = digest {
                self.files.insert(blob_keys::artifact(&at, job.epoch, digest)?, expected(what));
            }
        }
        // A bundle may expire before its job.
        if let Source::Upload { bundle, .. } = &job.spec.source {
            let what = format!("the bundle of {id}");
            let file =
                StoredFile { what, how_to_send_again: Some(UPLOAD.into()), ..Default::default() };
            self.files.insert(blob_keys::bundle(&job.team, bundle)?, file);
        }
        Ok(())
    }

    /// The blobs that must be there.
    pub fn files(&self) -> impl Iterator<Item = &BlobKey> {
        self.files.keys().filter(|key| self.names(key))
    }

    pub fn names(&self, key: &BlobKey) -> bool {
        self.files.get(key).is_some_and(|file| file.is_expected)
    }

    pub fn describe(&self, key: &BlobKey) -> StoredFile {
        let kind = key.as_str().split('/').next();
        let (what, how) = match kind {
            Some("cache") => ("a cached download", Some("the next job that needs it replaces it")),
            Some("bundles") => ("a bundle", Some(UPLOAD)),
            Some("inputs") => ("the file of a job's variables", None),
            _ => ("a stored file", None),
        };
        self.files.get(key).cloned().unwrap_or_else(|| StoredFile {
            what: what.into(),
            how_to_send_again: how.map(Into::into),
            is_cache: kind == Some("cache"),
            ..StoredFile::default()
        })
    }
}

const UPLOAD: &str = "plan or push the same files again";
