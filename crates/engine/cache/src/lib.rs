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
mod shared_schemas;
mod tools;
mod type_names;

pub use collector::tune_go_gc;
pub use disk_cache::{CacheLock, DiskCache};
pub use installed::InstalledProviders;
pub use memo::{KeyValueCache, stamp};
pub use modules::Modules;
pub use packages::{LinkedPackage, Packages, unpack_for_sandboxes};
pub use proxy::{Proxy, copy_command};
pub use shared_schemas::share_schemas;
pub use tools::{SharedCache, ToolSources};
pub use type_names::TypeNames;
