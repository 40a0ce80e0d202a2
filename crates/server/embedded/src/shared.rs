//! Opens the database and the bucket that several servers share.

use std::sync::Arc;
use tfleet_ports::BlobKey;
use tfleet_types::ProblemCode;

use tfleet_app::Error;
use tfleet_config::SharedStorage;
use tfleet_files::{Context, read_text};
use tfleet_local::{FileSecrets, Home, Urls};
use tfleet_ports::memory::MemoryStore;
use tfleet_ports::{Secrets, SystemClock};
use tfleet_postgres::{Database, PostgresStore, SealedSecrets};
use tfleet_s3::BucketBlobs;
use tfleet_types::{Problem, Secret, SecretName};

use crate::Adapters;

const PEM_BYTES: u64 = 1 << 20;
const LEAST_KEY_BYTES: usize = 32;

async fn read(secrets: &dyn Secrets, name: &str) -> Result<Option<Secret>, Problem> {
    let name: SecretName = name.parse().map_err(|error| Problem::invalid(format!("{error}")))?;
    Ok(secrets.get(&name).await.map_err(Error::from)?)
}

impl Adapters {
    pub async fn open_shared(home: &Home, storage: &SharedStorage) -> Result<Self, Problem> {
        Self::connect(home, storage).await.map_err(|problem| match problem.code {
            ProblemCode::Unavailable => problem.hint(
                "check `[storage]` and its secrets, and that the database and the bucket are up",
            ),
            _ => problem,
        })
    }

    async fn connect(home: &Home, storage: &SharedStorage) -> Result<Self, Problem> {
        let dir = storage.secrets.clone().unwrap_or_else(|| home.secrets());
        let files = Arc::new(FileSecrets::new(dir.clone()));
        let missing = |name: &str, what: &str| {
            Problem::not_found(format!("{} is missing", dir.join(name).display()))
                .hint(format!("put {what} in it"))
        };
        let url = read(&*files, "postgres-url")
            .await?
            .ok_or_else(|| missing("postgres-url", "postgres://USER:PASSWORD@HOST/DATABASE"))?;
        let key = read(&*files, "storage-key")
            .await?
            .ok_or_else(|| missing("storage-key", "the output of `openssl rand -hex 32`"))?;
        if key.expose().len() < LEAST_KEY_BYTES {
            return Err(Problem::invalid(format!(
                "`storage-key` must have at least {LEAST_KEY_BYTES} characters"
            )));
        }
        let s3_keys = match read(&*files, "s3-access-key-id").await? {
            Some(id) => Some((
                id,
                read(&*files, "s3-secret-access-key")
                    .await?
                    .ok_or_else(|| missing("s3-secret-access-key", "the key's secret"))?,
            )),
            None => None,
        };
        let ca = storage.postgres_ca.as_ref().map(|path| read_text(path, PEM_BYTES)).transpose()?;
        let database = Database::open(&url, ca.as_deref()).await.map_err(Error::from)?;

        let local = Self::with_store(home, Arc::new(MemoryStore::default()))?;
        let host = Some(home.host_id().doing("write in", home.path())?);
        let (store, queue) = PostgresStore::new(database.clone(), local.woken.clone());
        let secrets = Arc::new(SealedSecrets::new(database, files, &key).map_err(Error::from)?);
        let shared = Self {
            store: Arc::new(store),
            queue: Arc::new(queue),
            secrets,
            host,
            storage: Some(storage.clone()),
            ..local
        };
        let urls = Urls { key: shared.ensure_keys().await?, clock: Arc::new(SystemClock) };
        let shared = Self {
            blobs: Arc::new(BucketBlobs::new(&storage.s3, s3_keys, urls).map_err(Error::from)?),
            ..shared
        };
        shared.check_bucket().await?;
        shared.idle_app().control().storage().freeze_if_records_are_lost().await?;
        Ok(shared)
    }

    /// Refuses another bucket or prefix than the database's first server had, or the fleet's states would
    /// be split between the two. That server leaves a marker, whose name the database keeps.
    async fn check_bucket(&self) -> Result<(), Error> {
        let name: SecretName =
            "bucket-marker".parse().map_err(|error| Problem::invalid(format!("{error}")))?;
        let key = |marker: &Secret| BlobKey::new(format!("markers/{}", marker.digest()));
        let marker = match self.secrets.get(&name).await? {
            Some(marker) => marker,
            None => {
                let fresh = tfleet_client::nonce();
                self.blobs.put(&key(&fresh)?, "tfleet".into()).await?;
                self.secrets.get_or_create(&name, fresh).await?
            }
        };
        // Unlike a HEAD, a list that fails says why.
        if self.blobs.list(&BlobKey::new("markers")?).await?.contains(&key(&marker)?) {
            return Ok(());
        }
        let problem = Problem::conflict(
            "`storage.s3` is not the bucket and prefix that belong to this database",
        );
        Err(problem
            .hint("give every server the same ones; to move them, copy all objects first")
            .into())
    }

    /// A random name that is kept with the secrets.
    pub(crate) async fn own_id(&self, name: &str) -> Result<String, Problem> {
        let name: SecretName =
            name.parse().map_err(|error| Problem::invalid(format!("{error}")))?;
        let secret =
            self.secrets.get_or_create(&name, tfleet_client::nonce()).await.map_err(Error::from)?;
        Ok(secret.digest().as_str()[..12].to_owned())
    }
}
