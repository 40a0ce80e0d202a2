//! Reads the metadata of a large tree, which a job does several times over.

use std::fs::Metadata;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::path::Path;
use std::{io, thread};

/// Fewer paths are not worth a thread.
const LEAST_SHARE: usize = 1000;

/// The metadata of each path, in order, without following links.
pub(crate) fn metadata_of<P: AsRef<Path> + Sync>(paths: &[P]) -> Vec<io::Result<Metadata>> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let read = |share: &[P]| Vec::from_iter(share.iter().map(|it| it.as_ref().symlink_metadata()));
    thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(cores).max(LEAST_SHARE));
        let readers: Vec<_> = shares.map(|share| scope.spawn(move || read(share))).collect();
        readers
            .into_iter()
            .flat_map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}
