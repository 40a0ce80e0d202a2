//! The local implementations of the ports, with which the whole fleet runs on one machine.

mod backup;
mod blobs;
mod checkup;
mod compute;
mod durable;
mod encryption;
mod home;
mod queue;
mod secrets;
mod sqlite;

pub use backup::Unpacked;
pub use blobs::{Allowed, FileBlobs, Pieces, Refusal, ServedBlobs, Urls, blob_routes, gather};
pub use compute::{
    Accelerator, AgentProgram, HostCompute, HostSettings, Launcher, Processes, Qemu, QemuSettings,
    SandboxSettings, Sandboxes,
};
pub use encryption::Recipients;
pub use home::{Home, Lock, listen_at};
pub use queue::ChannelQueue;
pub use secrets::FileSecrets;
pub use sqlite::{DatabaseLoss, RecordCopies, SqliteStore};
use tfleet_ports::Unavailable;

/// Runs blocking work off the async threads.
async fn blocking<T, E>(work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<Unavailable> + Send + 'static,
{
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Unavailable::because("finish a task", error))?
}
pub use home::home_path;
