//! Secret storage in local files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use tfleet_ports::{MAX_SECRET_BYTES, SecretError, Secrets, Unavailable, check_secret_size};
use tfleet_types::{Secret, SecretName, decode_text};

use crate::blocking;
use crate::durable::{create_private_dir, if_found, publish, stage};

/// One file of mode 0600 for each secret.
pub struct FileSecrets {
    dir: PathBuf,
}

impl FileSecrets {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn names(&self) -> io::Result<Vec<SecretName>> {
        crate::durable::names_in(&self.dir, "")
    }

    async fn with_file<T: Send + 'static>(
        &self,
        name: &SecretName,
        work: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, SecretError> {
        let (dir, path) = (self.dir.clone(), self.dir.join(name.as_str()));
        let failed =
            |path: &Path, error| Unavailable::because(format!("use {}", path.display()), error);
        blocking(move || work(&dir, &path).map_err(|error| failed(&path, error).into())).await
    }
}

/// Reads a secret from a file that a person may have saved.
pub(crate) fn read_secret(path: &Path) -> io::Result<Option<Secret>> {
    let Some(file) = if_found(File::open(path))? else { return Ok(None) };
    let mut bytes = Vec::new();
    file.take(2 * MAX_SECRET_BYTES as u64).read_to_end(&mut bytes)?;
    let text = decode_text(&bytes).ok_or_else(|| io::Error::other("it is not text"))?;
    Ok(Some(text.trim_end_matches(['\r', '\n']).into()))
}

#[async_trait]
impl Secrets for FileSecrets {
    async fn get(&self, name: &SecretName) -> Result<Option<Secret>, SecretError> {
        let found = self.with_file(name, |_, path| read_secret(path)).await?;
        found.iter().try_for_each(|secret| check_secret_size(name, secret))?;
        Ok(found)
    }

    async fn get_or_create(&self, name: &SecretName, value: Secret) -> Result<Secret, SecretError> {
        check_secret_size(name, &value)?;
        loop {
            if let Some(found) = self.get(name).await? {
                return Ok(found);
            }
            let value = value.clone();
            self.with_file(name, move |dir, path| {
                create_private_dir(dir)?;
                publish(stage(dir, value.expose().as_bytes())?, dir, path)?;
                // Fail on a dangling symlink with this name, which would keep us looping.
                fs::metadata(path)
            })
            .await?;
        }
    }

    async fn delete(&self, name: &SecretName) -> Result<(), SecretError> {
        self.with_file(name, |_, path| if_found(fs::remove_file(path)).map(drop)).await
    }
}
