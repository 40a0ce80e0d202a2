//! Checking a `.tar.gz` that a client has uploaded, before anything unpacks it.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Component, PathBuf};

use flate2::read::GzDecoder;
use tar::EntryType;
use tfleet_types::{Problem, limits};

/// `tar` reads a long name or an extended header into memory, however large.
const HEADER_BYTES: u64 = 32 * 1024;

fn broken(error: io::Error) -> Problem {
    Problem::invalid(format!("the archive is not a .tar.gz that can be read: {error}"))
}

fn unpacked(gzipped: &[u8]) -> tar::Archive<impl Read> {
    tar::Archive::new(GzDecoder::new(gzipped))
}

/// Refuses an archive that passes a limit, or that would write outside its directory.
pub fn check_archive(gzipped: &[u8]) -> Result<(), Problem> {
    check_sizes(gzipped)?;
    let mut links = HashSet::new();
    for entry in unpacked(gzipped).entries().map_err(broken)? {
        let entry = entry.map_err(broken)?;
        let name = entry.path().map_err(broken)?;
        let refuse = |why| Err(Problem::invalid(format!("the archive's entry {name:?} {why}")));
        let path: PathBuf = name.components().filter(|part| *part != Component::CurDir).collect();
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_inside || path.ancestors().any(|dir| links.contains(dir)) {
            return refuse("would write outside its directory");
        }
        match entry.header().entry_type() {
            EntryType::Symlink => drop(links.insert(path)),
            EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => {}
            _ => return refuse("is not a file, a directory or a symbolic link"),
        }
    }
    Ok(())
}

fn check_sizes(gzipped: &[u8]) -> Result<(), Problem> {
    let (mut archive, mut total) = (unpacked(gzipped), 0_u64);
    for (count, entry) in (1..).zip(archive.entries().map_err(broken)?.raw(true)) {
        let entry = entry.map_err(broken)?;
        total = total.saturating_add(entry.size());
        limits::check("the unpacked archive", total, limits::BUNDLE_UNPACKED_BYTES)?;
        limits::check_count("files in an archive", count, limits::BUNDLE_FILES as usize)?;
        if !entry.header().entry_type().is_file() {
            limits::check("a header in the archive", entry.size(), HEADER_BYTES)?;
        }
    }
    // Reading to the end checks the gzip checksum, and bounds what follows the last entry.
    let rest = io::copy(&mut archive.into_inner().take(HEADER_BYTES + 1), &mut io::sink());
    limits::check("the padding of the archive", rest.map_err(broken)?, HEADER_BYTES)
}

/// The same files as a bundle, which is what runners unpack.
pub(crate) fn to_bundle(gzipped: &[u8]) -> Result<Vec<u8>, Problem> {
    check_archive(gzipped)?;
    zstd::encode_all(GzDecoder::new(gzipped), 1).map_err(broken)
}
