//! What a root's dependency lock file pins.

use std::fs;
use std::path::Path;

use hcl_edit::structure::Body;
use tfleet_files::read_text;
use tfleet_types::{Digest, RelativePath, limits, platform};

use crate::Document;

pub const NAME: &str = ".terraform.lock.hcl";

/// One provider's entry in the lock file.
pub struct Pin {
    /// `HOST/NAMESPACE/TYPE`
    pub address: String,
    pub version: String,
    /// `HOST/NAMESPACE/TYPE/VERSION/PLATFORM`
    pub package: RelativePath,
    /// Each with its scheme: `zh:` for a zip, `h1:` for its unpacked files.
    pub hashes: Vec<String>,
}

impl Pin {
    pub fn zips(&self) -> Vec<Digest> {
        self.hashes.iter().filter_map(|hash| hash.strip_prefix("zh:")?.parse().ok()).collect()
    }
}

/// The pinned providers. Empty if the lock file is missing or invalid; the engine reports that.
pub fn pins(root: &Path) -> Vec<Pin> {
    let lock = Document::read_values(&root.join(NAME)).unwrap_or_default();
    let pins = lock.body.blocks("provider").filter_map(|provider| {
        let (address, version) = (provider.labels.first()?, provider.body.text("version")?);
        let package = format!("{address}/{version}/{}", platform()).parse().ok()?;
        let hashes = provider.body.value("hashes").cloned().unwrap_or_default();
        let hashes = serde_json::from_value(hashes).unwrap_or_default();
        Some(Pin { address: address.clone(), version, package, hashes })
    });
    pins.collect()
}

/// Adds `hash` to a provider's entry, as the engine does after it unpacks a pinned zip.
pub fn add_hash(root: &Path, address: &str, hash: &str) -> Option<()> {
    let path = root.join(NAME);
    let mut lock: Body = read_text(&path, limits::CONFIG_FILE_BYTES).ok()?.parse().ok()?;
    let provider = lock.get_blocks_mut("provider").find(|it| it.has_exact_labels(&[address]))?;
    provider.body.get_attribute_mut("hashes")?.value_mut().as_array_mut()?.insert(0, hash);
    // Replace the file instead of writing to it: it may be a symlink that other roots share.
    let staged = tempfile::NamedTempFile::new_in(root).ok()?;
    fs::write(&staged, lock.to_string()).ok()?;
    staged.persist(path).ok().map(drop)
}
