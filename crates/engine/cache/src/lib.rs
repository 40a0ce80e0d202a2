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

pub use collector::tune_go_gc;
pub use disk_cache::{CacheLock, DiskCache};
pub use installed::InstalledProviders;
pub use memo::{KeyValueCache, stamp};
pub use modules::Modules;
pub use packages::{LinkedPackage, Packages};
pub use proxy::Proxy;
pub use tools::{SharedCache, ToolSources};
