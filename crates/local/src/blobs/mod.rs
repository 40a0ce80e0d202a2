mod urls;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::NamedTempFile;
use tfleet_model::wire::{BlobUrl, Content};
use tfleet_model::{Digest, Hasher, Secret};
use tfleet_ports::{BlobError, BlobKey, Blobs, Clock, Unavailable};
use walkdir::WalkDir;

use crate::blocking;
use crate::durable::{create_private_dir, if_found, publish, stage};

/// No key starts with a dot, so no blob lands here.
const STAGING: &str = ".staging";
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Blobs as files, with signed URLs that [`FileBlobs::routes`] serves, as S3 would.
#[derive(Clone)]
pub struct FileBlobs {
    root: PathBuf,
    url_key: Secret,
    clock: Arc<dyn Clock>,
}

fn failed(path: &Path, error: io::Error) -> BlobError {
    Unavailable::because(format!("use {}", path.display()), error).into()
}

impl FileBlobs {
    pub fn open(root: PathBuf, url_key: Secret, clock: Arc<dyn Clock>) -> Result<Self, BlobError> {
        let staging = root.join(STAGING);
        create_private_dir(&staging).map_err(|error| failed(&staging, error))?;
        // Uploads that a crash cut off. Failing to tidy them harms nothing.
        for entry in fs::read_dir(&staging).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|meta| meta.modified()).map(|at| at.elapsed());
            if matches!(age, Ok(Ok(age)) if age > ABANDONED_AFTER) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(Self { root, url_key, clock })
    }

    async fn at<T: Send + 'static>(
        &self,
        key: &BlobKey,
        work: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BlobError> {
        let (root, path) = (self.root.clone(), self.root.join(key.as_str()));
        blocking(move || work(&root, &path).map_err(|error| failed(&path, error))).await
    }

    /// Makes the staged `file` the blob, unless the blob holds something other than `digest`.
    async fn keep(
        &self,
        key: &BlobKey,
        file: NamedTempFile,
        digest: Digest,
    ) -> Result<(), BlobError> {
        let kept = self.at(key, move |root, path| {
            if publish(file, root, path)? {
                return Ok(true);
            }
            let mut hasher = Hasher::default();
            io::copy(&mut File::open(path)?, &mut hasher)?;
            Ok(hasher.finish() == digest)
        });
        if kept.await? { Ok(()) } else { Err(BlobError::Taken(key.clone())) }
    }
}

#[async_trait]
impl Blobs for FileBlobs {
    async fn put(&self, key: &BlobKey, bytes: Bytes) -> Result<(), BlobError> {
        let staged = move |root: &Path, _: &Path| {
            Ok((stage(&root.join(STAGING), &bytes)?, Digest::of(&bytes)))
        };
        let (file, digest) = self.at(key, staged).await?;
        self.keep(key, file, digest).await
    }

    async fn get(&self, key: &BlobKey) -> Result<Option<Bytes>, BlobError> {
        Ok(self.at(key, |_, path| if_found(fs::read(path))).await?.map(Bytes::from))
    }

    async fn size(&self, key: &BlobKey) -> Result<Option<u64>, BlobError> {
        Ok(self.at(key, |_, path| if_found(fs::metadata(path))).await?.map(|meta| meta.len()))
    }

    async fn list(&self, prefix: &BlobKey) -> Result<Vec<BlobKey>, BlobError> {
        self.at(prefix, |root, path| {
            let mut keys = Vec::new();
            for entry in WalkDir::new(path).min_depth(1) {
                let Some(entry) = if_found(entry.map_err(io::Error::from))? else { continue };
                let name = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
                let key = name.and_then(|name| BlobKey::new(name).ok());
                keys.extend(key.filter(|_| entry.file_type().is_file()));
            }
            keys.sort();
            Ok(keys)
        })
        .await
    }

    async fn delete(&self, key: &BlobKey) -> Result<(), BlobError> {
        self.at(key, |root, path| {
            if_found(fs::remove_file(path))?;
            // Stops at the first directory that is not empty.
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
        Ok(self.url(key, Some(content)))
    }

    async fn download_url(&self, key: &BlobKey) -> Result<BlobUrl, BlobError> {
        Ok(self.url(key, None))
    }
}
