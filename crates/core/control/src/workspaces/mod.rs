//! Finding, listing, renaming, binding and deleting workspaces.

mod management;
pub(crate) mod names;
pub(crate) mod queries;
pub(crate) mod roots;
mod selectors;
mod settings;
