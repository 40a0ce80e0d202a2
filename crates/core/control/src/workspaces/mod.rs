//! Finding, listing, renaming, binding and deleting workspaces.

mod break_glass;
pub(crate) mod changes;
mod management;
pub(crate) mod names;
pub(crate) mod queries;
pub(crate) mod roots;
mod selectors;
mod settings;
