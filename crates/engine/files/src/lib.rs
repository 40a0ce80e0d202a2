//! Small file helpers whose errors name the file.

pub mod paths;
pub mod yaml;

mod work_dir;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use tfleet_types::{Digest, Hasher, Problem, Result, decode_lossy, decode_text, limits};
use walkdir::WalkDir;
pub use work_dir::WorkDir;

/// Turns a failure into a [`Problem`] that says what was being done to which file.
pub trait Context<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: std::fmt::Display> Context<T> for std::result::Result<T, E> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            Problem::failed(format!("could not {verb} {}: {error}", path.display()))
        })
    }
}

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    bytes_from(File::open(path).doing("read", path)?, path, limit)
}

fn bytes_from(source: impl Read, path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes).doing("read", path)?;
    limits::check(&path.display().to_string(), bytes.len() as u64, limit)?;
    Ok(bytes)
}

/// Reads a UTF-8 or UTF-16 text file, dropping any byte order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    text_from(File::open(path).doing("read", path)?, path, limit)
}

/// Like [`read_text`], but from `source`. `path` is used only in errors.
pub fn text_from(source: impl Read, path: &Path, limit: u64) -> Result<String> {
    decode_text(&bytes_from(source, path, limit)?).ok_or_else(|| {
        Problem::invalid(format!("{} is not UTF-8 text", path.display())).hint("save it as UTF-8")
    })
}

/// Reads a file whose comments may be in any encoding, as the engines allow. Stray bytes become
/// U+FFFD.
pub fn read_lossy(path: &Path, limit: u64) -> Result<String> {
    Ok(decode_lossy(&read_bytes(path, limit)?))
}

/// Removes a file, a symlink or a directory tree, even if a job made it read-only.
pub fn remove_tree(path: &Path) -> Result<()> {
    let remove = || -> io::Result<()> {
        if !fs::symlink_metadata(path)?.is_dir() {
            return fs::remove_file(path);
        }
        fs::remove_dir_all(path).or_else(|_| {
            for entry in WalkDir::new(path).into_iter().flatten().filter(|e| e.file_type().is_dir())
            {
                fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700))?;
            }
            fs::remove_dir_all(path)
        })
    };
    match remove() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.doing("remove", path),
    }
}

/// The relative path from the directory `from` to `to`. Both must be absolute, with no symlinks.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(to.components().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    // Serde's own message could quote a secret.
    let unreadable = |error: serde_json::Error| {
        let (line, column) = (error.line(), error.column());
        Problem::failed(format!(
            "{} cannot be read at line {line}, column {column}",
            path.display()
        ))
    };
    serde_json::from_reader(io::BufReader::new(File::open(path).doing("read", path)?))
        .map_err(unreadable)
}

pub fn hash_file(path: &Path) -> io::Result<Digest> {
    let mut hasher = Hasher::default();
    io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(path)?), &mut hasher)?;
    Ok(hasher.finish())
}

/// Locks a file until the returned handle is dropped. Calls `on_wait` once if it has to wait.
pub async fn lock(path: &Path, on_wait: impl FnOnce()) -> Result<File> {
    let file =
        File::options().create(true).truncate(false).write(true).open(path).doing("open", path)?;
    let mut on_wait = Some(on_wait);
    // Polled, because a thread blocked on a lock could not be canceled.
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(fs::TryLockError::WouldBlock) => on_wait.take().into_iter().for_each(|tell| tell()),
            Err(error) => return Err(error).doing("lock", path),
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}
