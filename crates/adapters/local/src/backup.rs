//! Backs up and restores the data in `TFLEET_HOME`, as one zstd-compressed tar archive.

use crate::encryption::{Recipients, decrypting};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

use crate::Home;
use crate::blobs::{is_intact, pause_deletes};
use crate::durable::{create_private_dir, if_found, replace};
use crate::sqlite::{Database, FORMAT};

/// The archive's first file, which holds the storage format's number.
const MARK: &str = "tfleet-backup";
const DATABASE: &str = "tfleet.db";
/// The lock files of unfinished one-shot commands are included, empty, so that the next command
/// after a restore settles their jobs.
const COMMANDS: &str = "commands";
const CHECKPOINTS: &str = "blobs/checkpoints";
const FILES: [&str; 4] = ["secrets", "admin.token", "tfleet.toml", "blobs"];

fn refuse(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

fn append(
    archive: &mut tar::Builder<impl io::Write>,
    name: &Path,
    size: u64,
    content: impl Read,
) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o600);
    header.set_size(size);
    archive.append_data(&mut header, name, content.take(size))
}

impl Home {
    /// Writes a backup to a new file, atomically. Jobs may be running: the records are a consistent
    /// snapshot, and the backup has every state that they refer to.
    pub fn back_up(&self, to: &Path, recipients: &Recipients) -> io::Result<()> {
        let dir = to.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let (file, snapshot) = (NamedTempFile::new_in(dir)?, NamedTempFile::new_in(dir)?);
        // A running apply deletes each checkpoint once it has a newer one.
        let paused = if_found(pause_deletes(&self.blobs()))?;
        let format = self.snapshot_database(snapshot.path())?.min(FORMAT).to_string();

        recipients
            .encrypting(&file, |sink| self.write_archive(sink, snapshot.path(), &format, paused))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(to)?;
        File::open(dir)?.sync_all()
    }

    fn write_archive(
        &self,
        sink: &mut dyn io::Write,
        snapshot: &Path,
        format: &str,
        paused: impl Sized,
    ) -> io::Result<()> {
        let mut packer = zstd::Encoder::new(sink, 0)?;
        packer.include_checksum(true)?;
        let mut archive = tar::Builder::new(packer);
        append(&mut archive, MARK.as_ref(), format.len() as u64, format.as_bytes())?;
        append(
            &mut archive,
            DATABASE.as_ref(),
            fs::metadata(snapshot)?.len(),
            File::open(snapshot)?,
        )?;
        self.append_files(&mut archive, CHECKPOINTS)?;
        drop(paused);
        for top in FILES.into_iter().chain([COMMANDS]) {
            self.append_files(&mut archive, top)?;
        }
        archive.into_inner()?.finish().map(drop)
    }

    /// Copies the database to `to`, and returns its storage format.
    fn snapshot_database(&self, to: &Path) -> io::Result<u32> {
        let database = Database::open(&self.database()).map_err(io::Error::other)?;
        let database = database.ok_or_else(|| refuse("there is no database"))?;
        database.snapshot(to).map_err(io::Error::other)?;
        Ok(database.format)
    }

    fn append_files(
        &self,
        archive: &mut tar::Builder<impl io::Write>,
        top: &str,
    ) -> io::Result<()> {
        let apart = ["blobs/cache", CHECKPOINTS].map(|dir| self.path().join(dir));
        let is_left_out = |entry: &walkdir::DirEntry| {
            entry.file_name().as_encoded_bytes().starts_with(b".")
                || entry.depth() > 0 && apart.iter().any(|dir| dir == entry.path())
        };
        let walk = WalkDir::new(self.path().join(top)).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(|entry| !is_left_out(entry)) {
            // Housekeeping may delete what has expired meanwhile.
            let Some(entry) = if_found(entry.map_err(io::Error::from))? else { continue };
            let name = entry.path().strip_prefix(self.path()).map_err(io::Error::other)?;
            let mut add = || {
                let Some(content) = if_found(File::open(entry.path()))? else { return Ok(()) };
                let size = if top == COMMANDS { 0 } else { content.metadata()?.len() };
                append(archive, name, size, content)
            };
            if entry.file_type().is_file() {
                add().map_err(|error| io::Error::other(format!("{}: {error}", name.display())))?;
            }
        }
        Ok(())
    }

    /// A stand-in for an unpacked backup when there is no backup file. It is empty, or holds a copy
    /// of the home's database.
    pub fn stage_without_backup(&self, copy_database: bool) -> io::Result<Unpacked> {
        let dir = TempDir::with_prefix_in(".restoring", self.path())?;
        if copy_database {
            let snapshot = NamedTempFile::new_in(&dir)?;
            self.snapshot_database(snapshot.path())?;
            replace(snapshot, &dir.path().join(DATABASE))?;
        }
        Ok(Unpacked { dir, home: self.clone() })
    }

    /// Unpacks a backup into a temporary directory in this home.
    pub fn unpack(&self, backup: &Path, age_identities: Option<&str>) -> io::Result<Unpacked> {
        let dir = TempDir::with_prefix_in(".restoring", self.path())?;
        let mut archive = tar::Archive::new(zstd::Decoder::new(decrypting(
            File::open(backup)?,
            age_identities,
        )?)?);
        let mut entries = archive.entries()?;
        let first = entries
            .next()
            .and_then(Result::ok)
            .filter(|first| *first.path_bytes() == *MARK.as_bytes());
        match first.and_then(|first| io::read_to_string(first.take(10)).ok()?.parse::<u32>().ok()) {
            Some(..=FORMAT) => {}
            Some(_) => return Err(refuse("a newer tfleet made it; upgrade")),
            None => return Err(refuse("it is cut short, or is not a backup of tfleet's")),
        }
        for entry in entries {
            let mut entry = entry?;
            let name = entry.path()?.into_owned();
            let is_ours =
                FILES.iter().chain(&[DATABASE, COMMANDS]).any(|top| name.starts_with(top))
                    && name.components().all(|part| matches!(part, Component::Normal(_)));
            if !is_ours || !entry.header().entry_type().is_file() {
                return Err(refuse(&format!(
                    "it contains {name:?}, which does not belong in a tfleet backup"
                )));
            }
            let path = dir.path().join(name);
            create_private_dir(path.parent().unwrap_or(dir.path()))?;
            let mut file = NamedTempFile::new_in(&dir)?;
            io::copy(&mut entry, &mut file)?;
            file.persist(path)?.sync_all()?;
        }
        // Read to the end, where zstd verifies its checksum.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        if !dir.path().join(DATABASE).exists() {
            return Err(refuse("it holds no database"));
        }
        Ok(Unpacked { dir, home: self.clone() })
    }
}

/// A backup in a temporary directory, until it is installed or dropped.
pub struct Unpacked {
    dir: TempDir,
    home: Home,
}

impl Unpacked {
    pub fn database(&self) -> PathBuf {
        self.dir.path().join(DATABASE)
    }

    pub fn would_drop_its_config(&self) -> bool {
        self.home.config().exists() && self.dir.path().join("tfleet.toml").exists()
    }

    /// Moves the backup into the home. Nothing may have the backup's database open. The database
    /// moves last, so a home that has it has all the other files too.
    ///
    /// The home's config and undamaged blobs stay. Any other file that would be overwritten is
    /// moved into a new directory, whose path is returned.
    pub fn install(self) -> io::Result<Option<PathBuf>> {
        let (new, home) = (self.dir.path(), self.home.path());
        let aside = TempDir::with_prefix_in("replaced-", home)?.keep();
        let mut changed = BTreeSet::new();
        for entry in FILES.iter().chain(&[COMMANDS]).flat_map(|top| WalkDir::new(new.join(top))) {
            let Some(entry) = if_found(entry.map_err(io::Error::from))? else { continue };
            let name = entry.path().strip_prefix(new).map_err(io::Error::other)?;
            let to = home.join(name);
            if entry.file_type().is_dir() {
                changed.insert(to);
                continue;
            }
            if to.exists() {
                let stays = match name.starts_with("blobs") {
                    true => is_intact(&to),
                    false => to == self.home.config() || fs::read(&to)? == fs::read(entry.path())?,
                };
                if stays {
                    continue;
                }
                move_file(&to, &aside.join(name))?;
            }
            move_file(entry.path(), &to)?;
        }
        changed.iter().try_for_each(|dir| File::open(dir)?.sync_all())?;
        for name in ["", "-wal", "-shm"].map(|end| format!("{DATABASE}{end}")) {
            if_found(fs::rename(home.join(&name), aside.join(&name)))?;
        }
        fs::rename(self.database(), self.home.database())?;
        File::open(home)?.sync_all()?;
        // The next command rebuilds the record copies from the restored database.
        let copies = self.home.record_copies_dir();
        if_found(fs::remove_dir_all(copies))?;
        Ok(fs::remove_dir(&aside).is_err().then_some(aside))
    }
}

/// Falls back to copying, since the blobs may be on another file system.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    let dir = to.parent().unwrap_or(to);
    create_private_dir(dir)?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let mut copy = NamedTempFile::new_in(dir)?;
            io::copy(&mut File::open(from)?, &mut copy)?;
            replace(copy, to)
        }
        moved => moved,
    }
}
