//! Getting a root's files from the user's disk or a repository to a runner.

mod archive;
mod changed;
mod git;
mod history;
mod ignore;
mod lfs;
mod listing;
mod local;
mod module_archive;
mod repository;
mod select;
mod spare;

pub use archive::{pack_directory, unpack};
pub use changed::{
    Change, ChangedFiles, Delivered, Delivery, Destination, Entry, Skipped, Tracker, pack_changes,
};
pub use git::{Fetched, Git, fetch};
pub use history::CommitRange;
pub use local::{LocalRoot, Selected, run_git};
pub use module_archive::pack_module;
pub use repository::{is_real_git_dir, is_stub, move_stub_out_of_tree, write_stub};
pub use spare::ReusableTree;
