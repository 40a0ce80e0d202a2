//! Blob storage in local files.

mod file;
mod urls;

use futures_util::{StreamExt, TryStreamExt, stream};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::NamedTempFile;
use tfleet_api_types::{BlobUrl, Content};
use tfleet_ports::{BlobError, BlobKey, Blobs, Clock, Unavailable};
use tfleet_types::{Digest, Secret};
use walkdir::WalkDir;

use self::file::{BlobFile, is_damage};
use crate::blocking;
use crate::durable::{create_private_dir, if_found, publish, replace};

pub use urls::{Allowed, Pieces, Refusal, ServedBlobs, Urls, blob_routes, gather};

const PIECE_BYTES: u64 = 256 * 1024;
/// No key starts with a dot, so no blob lands here.
const STAGING: &str = ".staging";
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Blobs as compressed files, with signed URLs that [`blob_routes`] serves, as S3 would.
#[derive(Clone)]
pub struct FileBlobs {
    root: PathBuf,
    urls: Urls,
}

fn failed(path: &Path, error: io::Error) -> BlobError {
    Unavailable::because(format!("use {}", path.display()), error).into()
}

/// Whether the file at `path` is a blob that can be read, and is as it was written.
pub(crate) fn is_intact(path: &Path) -> bool {
    BlobFile::open(path).is_ok()
}

/// Blocks the deletion of blobs below `root` until the returned file is dropped.
pub(crate) fn pause_deletes(root: &Path) -> io::Result<File> {
    let dir = File::open(root)?;
    dir.lock()?;
    Ok(dir)
}

/// The keys of the files in `dir`, which lies below `root`, in no order.
pub(crate) fn keys_in(root: &Path, dir: &Path) -> impl Iterator<Item = io::Result<BlobKey>> {
    let key = move |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(root).ok()?.to_str()?;
        BlobKey::new(name).ok().filter(|_| entry.file_type().is_file())
    };
    WalkDir::new(dir).min_depth(1).into_iter().filter_map(move |entry| {
        if_found(entry.map_err(io::Error::from)).map(|entry| entry.and_then(key)).transpose()
    })
}

impl FileBlobs {
    pub fn open(root: PathBuf, url_key: Secret, clock: Arc<dyn Clock>) -> Result<Self, BlobError> {
        let staging = root.join(STAGING);
        create_private_dir(&staging).map_err(|error| failed(&staging, error))?;
        // Remove uploads that a crash cut off. A failure to remove them is harmless.
        for entry in fs::read_dir(&staging).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|meta| meta.modified()).map(|at| at.elapsed());
            if matches!(age, Ok(Ok(age)) if age > ABANDONED_AFTER) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(Self { root, urls: Urls { key: url_key, clock } })
    }

    async fn at<T: Send + 'static>(
        &self,
        key: &BlobKey,
        work: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BlobError> {
        let (root, path) = (self.root.clone(), self.root.join(key.as_str()));
        let key = key.clone();
        blocking(move || match work(&root, &path) {
            Err(error) if is_damage(&error) => Err(BlobError::Damaged(key)),
            done => done.map_err(|error| failed(&path, error)),
        })
        .await
    }

    /// Stores the staged `file` under `key`, replacing a damaged blob. Fails if an intact blob with
    /// another digest is there.
    async fn keep(
        &self,
        key: &BlobKey,
        file: NamedTempFile,
        digest: Digest,
    ) -> Result<(), BlobError> {
        let kept = self.at(key, move |root, path| match if_found(BlobFile::open(path)) {
            Ok(Some(found)) => Ok(found.content.digest == digest),
            Ok(None) => {
                Ok(publish(file, root, path)? || BlobFile::open(path)?.content.digest == digest)
            }
            Err(error) if is_damage(&error) => {
                replace(file, path)?;
                tracing::info!("replaced the damaged blob {}", path.display());
                Ok(true)
            }
            Err(error) => Err(error),
        });
        if kept.await? { Ok(()) } else { Err(BlobError::Taken(key.clone())) }
    }
}

#[async_trait]
impl Blobs for FileBlobs {
    async fn put(&self, key: &BlobKey, bytes: Bytes) -> Result<(), BlobError> {
        let staged = move |root: &Path, _: &Path| {
            let (staged, content) =
                (NamedTempFile::new_in(root.join(STAGING))?, Content::of(&bytes));
            let mut encoder = file::encoder(staged, &content)?;
            encoder.write_all(&bytes)?;
            Ok((encoder.finish()?, content.digest))
        };
        let (file, digest) = self.at(key, staged).await?;
        self.keep(key, file, digest).await
    }

    async fn get(&self, key: &BlobKey) -> Result<Option<Bytes>, BlobError> {
        self.at(key, |_, path| {
            let Some(file) = if_found(BlobFile::open(path))? else { return Ok(None) };
            let mut bytes = Vec::with_capacity(file.content.size as usize);
            file.into_reader()?.read_to_end(&mut bytes)?;
            Ok(Some(bytes.into()))
        })
        .await
    }

    async fn size(&self, key: &BlobKey) -> Result<Option<u64>, BlobError> {
        let file = self.at(key, |_, path| if_found(BlobFile::open(path))).await?;
        Ok(file.map(|file| file.content.size))
    }

    async fn list(&self, prefix: &BlobKey) -> Result<Vec<BlobKey>, BlobError> {
        let mut keys: Vec<_> = self.at(prefix, |root, dir| keys_in(root, dir).collect()).await?;
        keys.sort();
        Ok(keys)
    }

    async fn delete(&self, key: &BlobKey) -> Result<(), BlobError> {
        self.at(key, |root, path| {
            // Blocks while `pause_deletes` holds its lock.
            let lock = File::open(root)?;
            lock.lock_shared()?;
            if_found(fs::remove_file(path))?;
            // Remove parent directories, up to the first that is not empty.
            let _ = path
                .ancestors()
                .skip(1)
                .take_while(|dir| *dir != root)
                .try_for_each(fs::remove_dir);
            Ok(())
        })
        .await
    }

    async fn upload_url(&self, key: &BlobKey, content: &Content) -> Result<BlobUrl, BlobError> {
        Ok(self.urls.url(key, &Allowed::Upload(content.clone())))
    }

    async fn open_upload_url(&self, key: &BlobKey, limit: u64) -> Result<BlobUrl, BlobError> {
        Ok(self.urls.url(key, &Allowed::OpenUpload { limit }))
    }

    async fn download_url(&self, key: &BlobKey) -> Result<BlobUrl, BlobError> {
        Ok(self.urls.url(key, &Allowed::Download))
    }
}

#[async_trait]
impl ServedBlobs for FileBlobs {
    fn urls(&self) -> &Urls {
        &self.urls
    }

    async fn read(&self, key: &BlobKey) -> Result<Option<(u64, Pieces<io::Error>)>, BlobError> {
        let next = async |mut reader: Box<dyn Read + Send>| {
            tokio::task::spawn_blocking(move || {
                let mut piece = Vec::with_capacity(PIECE_BYTES as usize);
                let size = reader.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)?;
                Ok((size > 0).then_some((piece.into(), reader)))
            })
            .await?
        };
        let open = move |file: BlobFile| {
            Ok((file.content.size, stream::try_unfold(file.into_reader()?, next).boxed()))
        };
        self.at(key, move |_, path| if_found(BlobFile::open(path))?.map(open).transpose()).await
    }

    async fn write(
        &self,
        key: &BlobKey,
        content: &Content,
        mut pieces: Pieces<Refusal>,
    ) -> Result<(), Refusal> {
        let broken = |error: io::Error| Refusal::unavailable(error);
        let staged = NamedTempFile::new_in(self.root.join(STAGING)).map_err(broken)?;
        let mut file = tokio::fs::File::from_std(staged.reopen().map_err(broken)?);
        let mut encoder = file::encoder(Vec::new(), content).map_err(broken)?;
        while let Some(piece) = pieces.try_next().await? {
            encoder.write_all(&piece).map_err(broken)?;
            file.write_all(&std::mem::take(encoder.get_mut())).await.map_err(broken)?;
        }
        file.write_all(&encoder.finish().map_err(broken)?).await.map_err(broken)?;
        file.flush().await.map_err(broken)?;
        Ok(self.keep(key, staged, content.digest.clone()).await?)
    }
}
