//! The speed-ups that make a job faster than the same commands run by hand. They must never change
//! a result, so each is skipped when in doubt. See `docs/reference/speed-ups.md`.

mod collector;
mod disk_cache;
mod grpc;
mod installed;
mod memo;
mod modules;
mod origin;
mod packages;
mod plugin;
mod provider;
mod proxy;
mod schema;
mod tools;

pub use collector::relax_collector;
pub use disk_cache::{DiskCache, Held};
pub use installed::Installed;
pub use memo::{Memo, stamp};
pub use modules::Modules;
pub use packages::{Linked, Packages};
pub use proxy::Proxy;
pub use tools::{SharedCache, ToolSources};
