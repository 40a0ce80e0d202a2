//! Unpacks each public provider once for all sandboxes. It runs nothing, and files each zip by its
//! hash, so no job can change what another finds.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use tfleet_cache::unpack_for_sandboxes;
use tfleet_local::ServedBlobs;
use tfleet_ports::{BlobKey, Unpacker};
use tfleet_types::Digest;
use tokio::runtime::Handle;

/// How long an agent is kept waiting. After that it unpacks a copy of its own.
const PATIENCE: Duration = Duration::from_secs(20);

/// Jobs that start together want the same zip, which only the first should unpack.
static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

pub(crate) struct HostUnpacker {
    pub(crate) dir: PathBuf,
    pub(crate) blobs: Arc<dyn ServedBlobs>,
}

async fn copy(blobs: &dyn ServedBlobs, key: &BlobKey, to: &mut impl Write) -> io::Result<()> {
    let found = blobs.read(key).await.map_err(io::Error::other)?;
    let (_, mut pieces) = found.ok_or(io::ErrorKind::NotFound)?;
    while let Some(piece) = pieces.try_next().await? {
        to.write_all(&piece)?;
    }
    Ok(())
}

#[async_trait]
impl Unpacker for HostUnpacker {
    async fn unpack(&self, zip: &BlobKey, digest: &Digest) {
        let (dir, blobs) = (self.dir.clone(), self.blobs.clone());
        let (zip, digest) = (zip.clone(), digest.clone());
        let unpacking = tokio::task::spawn_blocking(move || {
            let _turn = (!dir.join(digest.as_str()).exists()).then(|| TURN.lock());
            let fetch = |to: &mut _| Handle::current().block_on(copy(&*blobs, &zip, to));
            if let Err(error) = unpack_for_sandboxes(dir, &digest, fetch) {
                tracing::warn!(%digest, %error, "could not unpack a provider");
            }
        });
        let _ = tokio::time::timeout(PATIENCE, unpacking).await;
    }
}
