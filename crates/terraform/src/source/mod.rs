//! Getting a root's files from the user's disk or a repository to a runner.

mod archive;
mod changed;
mod git;
mod history;
mod ignore;
mod lfs;
mod local;
mod repository;
mod select;
mod spare;

pub use archive::{pack_directory, unpack};
pub(crate) use changed::Tracker;
pub use changed::{
    Change, ChangedFiles, Delivered, Delivery, Destination, Entry, Skipped, pack_changes,
};
pub use git::{Git, fetch};
pub use history::discover;
pub(crate) use local::ask_git;
pub use local::{LocalRoot, Packed};
pub use repository::{is_real_git_dir, move_stub_out_of_tree};
pub(crate) use repository::{is_stub, write_stub};
pub use spare::SpareTree;
