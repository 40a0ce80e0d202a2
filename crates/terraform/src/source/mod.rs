//! Getting a root's files from the user's disk or a repository to a runner.

mod archive;
mod git;
mod local;
mod select;

pub use archive::{pack_directory, unpack};
pub use git::fetch;
pub use local::{LocalRoot, Packed};
