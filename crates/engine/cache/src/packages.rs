//! Links cached providers into a root before init. Init still verifies each against the lock file.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use tempfile::TempDir;
use tfleet_files::hash_file;
use tfleet_hcl::lock_file;
use tfleet_hcl::lock_file::Pin;
use tfleet_log::Log;
use tfleet_process::Shell;
use tfleet_types::{Digest, limits, platform};

use walkdir::WalkDir;

use crate::disk_cache::Staged;
use crate::origin::{has_own_source, in_mirror};
use crate::tools::PROVIDER_CACHE_BYTES;
use crate::{CacheLock, DiskCache, SharedCache};

/// Each entry of the disk cache holds the unpacked files, and a file with their `h1:` hash.
const FILES: &str = "files";
const FILES_HASH: &str = "hash";

/// Installs one root's providers through the disk cache and the shared cache.
pub struct Packages<'a> {
    pub root: &'a Path,
    pub engine: &'a Path,
    /// Has the registry tokens in its environment.
    pub shell: &'a Shell,
    pub disk_cache: DiskCache,
    /// As [`crate::ToolSources::unpacked_providers`].
    pub unpacked: Option<&'a Path>,
    pub shared: &'a dyn SharedCache,
    pub may_change_lock_file: bool,
    pub log: &'a Log,
}

/// A provider package that is linked into a root. It stays in the disk cache while this lives.
pub struct LinkedPackage {
    link: PathBuf,
    held: CacheLock,
}

impl Packages<'_> {
    /// Links each pinned provider. The engine downloads any that could not be linked.
    pub async fn link_all(&self) -> Vec<LinkedPackage> {
        let mut linked = Vec::new();
        for pin in lock_file::pins(self.root) {
            if has_own_source(self.root, &pin, self.shell) {
                // Init hashes a provider that is in place once, and one that it installs up to three times.
                in_mirror(self.root, &pin, self.shell).and_then(|files| self.link_to(&files, &pin));
            } else if !pin.zips().is_empty() {
                linked.extend(self.link(&pin).await);
            }
        }
        linked
    }

    /// Evicts the packages that failed init's verification. Init replaces the link to
    /// such a package.
    pub fn drop_rejected(&self, linked: &mut Vec<LinkedPackage>) {
        let is_rejected =
            |it: &mut LinkedPackage| it.link.read_link().ok() != Some(it.held.path().join(FILES));
        linked.extract_if(.., is_rejected).for_each(|it| self.disk_cache.discard(it.held));
    }

    async fn link(&self, pin: &Pin) -> Option<LinkedPackage> {
        let held =
            match pin.zips().iter().find_map(|zip| self.disk_cache.take(&cache_name(pin, zip))) {
                Some(held) => held,
                None => self.fill_cache(pin).await?,
            };
        // A lock file made on another platform has this platform's zip hash, but no `h1:` hash.
        let hash = fs::read_to_string(held.path().join(FILES_HASH)).unwrap_or_default();
        if hash
            .strip_prefix("h1:")
            .and_then(|sum| STANDARD.decode(sum).ok())
            .is_none_or(|sum| sum.len() != 32)
        {
            self.disk_cache.discard(held);
            return None;
        }
        if !pin.hashes.contains(&hash) {
            self.may_change_lock_file
                .then(|| lock_file::add_hash(self.root, &pin.address, &hash))??;
        }
        Some(LinkedPackage { link: self.link_to(&held.path().join(FILES), pin)?, held })
    }

    fn link_to(&self, files: &Path, pin: &Pin) -> Option<PathBuf> {
        let link = self.root.join(".terraform/providers").join(&pin.package);
        fs::create_dir_all(link.parent()?).ok()?;
        symlink(files, &link).ok().map(|()| link)
    }

    /// The server unpacks a zip when it is asked about it.
    async fn take_unpacked(&self, name: &str, pin: &Pin) -> Option<CacheLock> {
        let unpacked = DiskCache::new(self.unpacked?.to_owned(), 0);
        unpacked.take(self.shared.find_package(name, &pin.zips()).await?.as_str())
    }

    async fn fill_cache(&self, pin: &Pin) -> Option<CacheLock> {
        let name = format!("{} {}", pin.address, pin.version);
        if let Some(held) = self.take_unpacked(&name, pin).await {
            return Some(held);
        }
        let dir = TempDir::new_in(&self.shell.scratch).ok()?;
        let zip = dir.path().join("package.zip");
        let digest = match self.shared.fetch_package(&name, &pin.zips(), &zip).await {
            Some(digest) => digest,
            None => {
                let digest = self.download(pin, dir.path(), &zip).await?;
                self.shared.keep_package(&name, &zip).await;
                digest
            }
        };
        if let Some(held) = self.take_unpacked(&name, pin).await {
            return Some(held);
        }
        self.disk_cache.place(stage(&self.disk_cache, &zip).ok()?, &cache_name(pin, &digest)).ok()
    }

    /// Downloads the zip with `providers mirror`, so the engine finds the registry and checks the
    /// publisher's signature. Init would discard the zip.
    async fn download(&self, pin: &Pin, dir: &Path, to: &Path) -> Option<Digest> {
        self.log.info(&format!("Downloading {} {}", pin.address, pin.version));
        let wanted =
            json!({"it": {"source": pin.address, "version": format!("= {}", pin.version)}});
        let root = json!({"terraform": {"required_providers": wanted}});
        fs::write(dir.join("main.tf.json"), root.to_string()).ok()?;
        let mut command = self.shell.command(self.engine);
        command.args(["providers", "mirror", &format!("-platform={}", platform()), "mirror"]);
        command.env_remove("TF_CLI_ARGS").current_dir(dir);
        self.shell.run(command, None, |_| {}).await.ok().filter(|exit| exit.success())?;
        let mut files = fs::read_dir(dir.join("mirror").join(&pin.address)).ok()?.flatten();
        let zip = files.find(|file| file.path().extension().is_some_and(|it| it == "zip"))?;
        fs::rename(zip.path(), to).ok()?;
        hash_file(to).ok().filter(|digest| pin.zips().contains(digest))
    }
}

fn stage(disk_cache: &DiskCache, zip: &Path) -> io::Result<Staged> {
    let staged = disk_cache.stage()?;
    fs::write(staged.path().join(FILES_HASH), unzip(zip, &staged.path().join(FILES))?)?;
    Ok(staged)
}

/// Unpacks a provider into the directory that sandboxes read, unless it is there. `fetch` writes
/// the zip whose hash is `digest`.
pub fn unpack_for_sandboxes(
    dir: PathBuf,
    digest: &Digest,
    fetch: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let disk_cache = DiskCache::new(dir, PROVIDER_CACHE_BYTES);
    if disk_cache.take(digest.as_str()).is_some() {
        return Ok(());
    }
    let download = disk_cache.stage()?;
    let zip = download.path().join("package.zip");
    fetch(&mut File::create(&zip)?)?;
    let staged = stage(&disk_cache, &zip)?;
    // A sandbox could not evict an entry that a power loss has damaged.
    for entry in WalkDir::new(staged.path()) {
        File::open(entry?.path())?.sync_all()?;
    }
    drop(download);
    disk_cache.place(staged, digest.as_str()).map(drop)
}

/// A lock file can list any zip's hash. With the address and version in the name, an entry matches
/// only if it came from this provider's registry.
fn cache_name(pin: &Pin, zip: &Digest) -> String {
    Digest::of(format!("{} {} {zip}", pin.address, pin.version)).to_string()
}

/// Unpacks the files as read-only, and returns their `h1:` hash.
fn unzip(zip: &Path, to: &Path) -> io::Result<String> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(zip)?))?;
    let (mut room, mut sums) = (limits::BUNDLE_UNPACKED_BYTES, Vec::new());
    if archive.len() as u64 > limits::BUNDLE_FILES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        if entry.is_dir() {
            continue;
        }
        let name =
            entry.enclosed_name().filter(|_| entry.is_file()).ok_or(io::ErrorKind::InvalidData)?;
        let (path, mode) = (to.join(&name), entry.unix_mode().unwrap_or(0o555) & 0o555 | 0o400);
        fs::create_dir_all(path.parent().unwrap_or(to))?;
        let file = File::options().write(true).create_new(true).mode(mode).open(&path)?;
        let mut file = BufWriter::with_capacity(1 << 20, file);
        let size = io::copy(&mut entry.take(room + 1), &mut file)?;
        room = room.checked_sub(size).ok_or(io::ErrorKind::FileTooLarge)?;
        file.into_inner()?;
        sums.push((name.to_string_lossy().into_owned(), hash_file(&path)?));
    }
    sums.sort();
    let list: String = sums.iter().map(|(name, sum)| format!("{sum}  {name}\n")).collect();
    let hash = hex::decode(Digest::of(list).as_str()).map_err(io::Error::other)?;
    Ok(format!("h1:{}", STANDARD.encode(hash)))
}
