//! Bundles: tar in zstd. Modes and symlinks are kept but not times or owners, so that equal trees
//! have equal hashes.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::fs::{File, Permissions};
use std::io::{BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::panic::resume_unwind;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use tar::{Builder, EntryType, Header};
use tfleet_files::Context;
use tfleet_types::{Problem, Result, limits};
use walkdir::WalkDir;

/// At a higher level, compressing takes longer than reading the files.
const COMPRESSION_LEVEL: i32 = 1;
const PIPE_BYTES: usize = 32 * 1024;
/// A larger file is always rewritten, without comparing it to the existing copy.
const COMPARED_BYTES: u64 = 1 << 20;
/// Room for one entry's header, and a long name and link.
const HEADER_BYTES: u64 = 32 * 1024;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Kind {
    Dir,
    File,
    Link(PathBuf),
    /// `MadeDir` and `MadeFile` are generated, not read from the disk.
    MadeDir,
    MadeFile(String),
}

impl Kind {
    /// Returns `None` for a socket, a device or a pipe, which bundles never hold.
    pub(crate) fn of(path: &Path, kind: fs::FileType) -> Option<Self> {
        if kind.is_symlink() {
            fs::read_link(path).ok().map(Self::Link)
        } else if kind.is_dir() {
            Some(Self::Dir)
        } else {
            kind.is_file().then_some(Self::File)
        }
    }
}

/// The entries to pack, by absolute path.
pub(crate) type Entries = BTreeMap<PathBuf, Kind>;

pub(crate) fn check_file_count(count: usize) -> Result<()> {
    if count as u64 <= limits::BUNDLE_FILES {
        return Ok(());
    }
    let message = format!("the bundle is over the limit of {} files", limits::BUNDLE_FILES);
    Err(Problem::new(tfleet_types::ProblemCode::TooLarge, message).hint(NARROW_HINT))
}

const NARROW_HINT: &str = "leave out what the root does not need with a .terraformignore";

fn check_size(size: u64) -> Result<()> {
    limits::check("the unpacked bundle", size, limits::BUNDLE_UNPACKED_BYTES)
        .map_err(|problem| problem.hint(NARROW_HINT))
}

/// Packs all of `dir` that `keep` accepts.
pub fn pack_directory(dir: &Path, keep: impl Fn(&Path) -> bool, to: &Path) -> Result<()> {
    let mut entries = Entries::new();
    for entry in WalkDir::new(dir).into_iter().filter_entry(|entry| keep(entry.path())) {
        let entry = entry.doing("read", dir)?;
        entries.extend(
            Kind::of(entry.path(), entry.file_type()).map(|kind| (entry.into_path(), kind)),
        );
        check_file_count(entries.len())?;
    }
    pack(dir, &entries, to)
}

/// Packs the entries that lie below `top`.
pub(crate) fn pack(top: &Path, entries: &Entries, to: &Path) -> Result<()> {
    let (reader, writer) = io::pipe().doing("write", to)?;
    let file = File::create(to).doing("write", to)?;
    std::thread::scope(|scope| {
        // Compress on another thread, since that takes about as long as reading the files.
        let compress = scope.spawn(|| zstd::stream::copy_encode(reader, file, COMPRESSION_LEVEL));
        let packed = write_tar(top, entries, BufWriter::with_capacity(PIPE_BYTES, writer));
        // A compression error breaks the pipe and causes the packing error, so report it first.
        compress.join().unwrap_or_else(|panic| resume_unwind(panic)).doing("write", to).and(packed)
    })
}

fn write_tar(top: &Path, entries: &Entries, to: impl Write) -> Result<()> {
    let (mut archive, mut total) = (Builder::new(to), 0);
    for (path, kind) in entries {
        if let Some(name) = path.strip_prefix(top).ok().filter(|name| *name != Path::new("")) {
            append(&mut archive, path, name, kind, &mut total).doing("pack", path)?;
            check_size(total)?;
        }
    }
    archive.into_inner().and_then(|mut to| to.flush()).doing("pack", top)
}

/// Appends one entry, and adds a file's size to `total`. Skips the file if that exceeds the limit.
fn append(
    archive: &mut Builder<impl Write>,
    path: &Path,
    name: &Path,
    kind: &Kind,
    total: &mut u64,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_size(0);
    header.set_mtime(0);
    header.set_uid(0);
    header.set_gid(0);
    if let Kind::Link(target) = kind {
        header.set_entry_type(EntryType::Symlink);
        header.set_mode(0o777);
        // `append_link` would normalize a target that is short enough for the header.
        return match header.set_link_name_literal(target.as_os_str().as_encoded_bytes()) {
            Ok(()) => archive.append_data(&mut header, name, io::empty()),
            Err(_) => archive.append_link(&mut header, name, target),
        };
    }
    if let Kind::MadeFile(text) = kind {
        header.set_mode(0o644);
        header.set_size(text.len() as u64);
        return archive.append_data(&mut header, name, text.as_bytes());
    }
    if *kind == Kind::MadeDir {
        header.set_entry_type(EntryType::Directory);
        header.set_mode(0o755);
        return archive.append_data(&mut header, name, io::empty());
    }
    let file = match File::open(path) {
        // Skip the file: the engine could not have read it either.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            return Ok(());
        }
        other => other?,
    };
    let meta = file.metadata()?;
    header.set_mode(meta.permissions().mode() & 0o777);
    if meta.is_dir() {
        header.set_entry_type(EntryType::Directory);
        return archive.append_data(&mut header, name, io::empty());
    }
    *total = total.saturating_add(meta.len());
    if check_size(*total).is_err() {
        return Ok(());
    }
    header.set_size(meta.len());
    let mut content = file.take(meta.len());
    archive.append_data(&mut header, name, &mut content)?;
    if content.limit() > 0 { Err(io::Error::other("it changed while it was read")) } else { Ok(()) }
}

/// Fails after a given number of bytes, because `tar` reads a name of any length into memory.
struct LimitedReader<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(source, allowance) = self;
        if allowance.get() == 0 {
            return Err(io::Error::other(limits::exceeded("a header", HEADER_BYTES).message));
        }
        let read = source.take(allowance.get()).read(buffer)?;
        allowance.update(|left| left - read as u64);
        Ok(read)
    }
}

/// Unpacks into the empty directory `to`. Links may point anywhere, but nothing is ever written
/// through one.
pub fn unpack(bundle: &Path, to: &Path) -> Result<()> {
    unpack_over(bundle, to, &mut OldTree::default())
}

/// The directories and regular files that lie where a bundle is unpacked.
#[derive(Default)]
pub(crate) struct OldTree {
    pub(crate) paths: HashSet<PathBuf>,
    /// Each file is known to equal the bundle's, so none is read.
    pub(crate) is_of_this_bundle: bool,
}

/// Like [`unpack`], but `to` already holds `old`. Paths that are also in the bundle are removed from
/// `old`, and rewritten only if they differ.
pub(crate) fn unpack_over(bundle: &Path, to: &Path, old: &mut OldTree) -> Result<()> {
    let broken = |error: io::Error| Problem::invalid(format!("the bundle cannot be read: {error}"));
    let decoder = zstd::Decoder::new(File::open(bundle).doing("read", bundle)?).map_err(broken)?;
    let allowance = Cell::new(HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader(decoder, &allowance));
    let (mut dirs, mut total) = (HashSet::from([to.to_owned()]), 0u64);
    fs::create_dir_all(to).doing("make", to)?;

    for (index, entry) in archive.entries().map_err(broken)?.enumerate() {
        let mut entry = entry.map_err(broken)?;
        total = total.saturating_add(entry.size());
        check_size(total)?;
        check_file_count(index + 1)?;
        allowance.set(entry.size() + HEADER_BYTES);

        let name = entry.path().map_err(broken)?.into_owned();
        let refuse = |why| Problem::invalid(format!("the bundle's entry {name:?} {why}"));
        let escapes = || refuse("would write outside its directory");
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(escapes());
        }
        let path: PathBuf = to.join(&name).components().collect();
        let (kind, mode) =
            (entry.header().entry_type(), entry.header().mode().map_err(broken)? & 0o777);
        let dir = if kind.is_dir() { &path } else { path.parent().unwrap_or(to) };
        if !dir.starts_with(to) || !make_dirs(dir, &mut dirs).doing("unpack", &name)? {
            return Err(escapes());
        }
        let written = match kind {
            EntryType::Directory => {
                fs::set_permissions(&path, Permissions::from_mode(mode | 0o700))
            }
            EntryType::Regular if old.paths.remove(&path) => match old.is_of_this_bundle {
                true => Ok(()),
                false => refresh_file(&path, mode, entry.size(), &mut entry),
            },
            EntryType::Regular => write_file(&path, mode, entry.size(), &mut entry),
            EntryType::Symlink => {
                symlink(entry.link_name().map_err(broken)?.unwrap_or_default(), &path)
            }
            EntryType::XGlobalHeader => Ok(()),
            _ => return Err(refuse("is not a file, a directory or a symbolic link")),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(refuse("repeats a name, and could write outside its directory"));
            }
            other => other.doing("unpack", &name)?,
        }
    }
    old.paths.retain(|path| !dirs.contains(path));
    Ok(())
}

/// Creates `dir` and its parents. Returns false if one of them is a symlink or a file. `known`
/// caches the paths that are real directories.
fn make_dirs(dir: &Path, known: &mut HashSet<PathBuf>) -> io::Result<bool> {
    let missing: Vec<_> = dir.ancestors().take_while(|dir| !known.contains(*dir)).collect();
    for dir in missing.into_iter().rev() {
        match fs::create_dir(dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                if !fs::symlink_metadata(dir)?.is_dir() {
                    return Ok(false);
                }
            }
            other => other?,
        }
        known.insert(dir.to_owned());
    }
    Ok(true)
}

fn refresh_file(path: &Path, mode: u32, size: u64, content: &mut impl Read) -> io::Result<()> {
    let mut new = Vec::with_capacity(size.min(COMPARED_BYTES) as usize);
    content.take(COMPARED_BYTES).read_to_end(&mut new)?;
    let is_same = || -> io::Result<bool> {
        let (mut file, mut old) = (File::open(path)?, vec![0; new.len()]);
        let meta = file.metadata()?;
        file.read_exact(&mut old)?;
        Ok(meta.len() == size && meta.permissions().mode() & 0o7777 == mode && old == new)
    };
    if new.len() as u64 == size && is_same().unwrap_or(false) {
        return Ok(());
    }
    fs::remove_file(path)?;
    write_file(path, mode, size, &mut new.chain(content))
}

fn write_file(path: &Path, mode: u32, size: u64, content: &mut impl Read) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    if io::copy(content, &mut file)? != size {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    file.set_permissions(Permissions::from_mode(mode))
}
