//! Opens the data in `TFLEET_HOME`, and refuses to if part of it is lost.

use std::path::Path;
use std::sync::Arc;
use tfleet_local::ChannelQueue;
use tfleet_types::Secret;

use tfleet_app::{App, Error, RecoveredWorkspace, STATE_RECORDS};
use tfleet_files::Context;
use tfleet_local::{DatabaseLoss, FileBlobs, FileSecrets, Home, SqliteStore, home_path};
use tfleet_ports::memory::MemoryStore;
use tfleet_ports::{Store, StoreError, SystemClock};
use tfleet_types::{Problem, Scope, SecretName};

use crate::Adapters;

/// The most workspaces that an error message lists.
const NAMED: usize = 20;
const HOW_TO_RESTORE: &str = "stop any server here, and run `tfleet restore FILE` with the newest \
    backup, or else `tfleet restore --without-backup`. Both bring back every state that is on disk.";

pub fn open_home() -> Result<Home, Problem> {
    let path = home_path()?;
    Home::open(&path).doing("open", &path)
}

pub fn open_database(path: &Path) -> Result<SqliteStore, Problem> {
    Ok(SqliteStore::open(path).map_err(Error::from)?)
}

pub(crate) fn database_problem(home: &Home, error: StoreError) -> Problem {
    let database = home.database();
    match error {
        StoreError::Damaged(cause) => {
            Problem::failed(format!("{} is damaged: {cause}", database.display()))
                .hint(HOW_TO_RESTORE)
        }
        other => Problem::failed(format!("{}: {other}", database.display())),
    }
}

/// Refuses a database that lacks records for the states on disk, since those workspaces would start
/// from an empty state.
pub async fn check_database_is_not_lost(home: &Home) -> Result<(), Problem> {
    let loss = home.database_loss().map_err(|error| database_problem(home, error))?;
    let Some(loss) = loss.filter(|_| home.holds_states()) else { return Ok(()) };
    let fault = match loss {
        DatabaseLoss::Missing => "is missing, but there are states",
        DatabaseLoss::Empty => "is empty, but there are states",
        DatabaseLoss::Outdated => "is older than the states",
    };
    let (database, blobs) = (home.database(), home.blobs());
    let mut message = format!("{} {fault} in {}", database.display(), blobs.display());
    let rehearsal = Adapters::with_store(home, Arc::new(MemoryStore::default()))?;
    let found = rehearsal.recover_workspaces().await?;
    message.extend(found.iter().take(NAMED).map(|workspace| format!("\n  {workspace}")));
    message.extend((found.len() > NAMED).then(|| format!("\n  and {} more", found.len() - NAMED)));
    Err(Problem::failed(message).hint(HOW_TO_RESTORE))
}

impl Adapters {
    pub async fn open() -> Result<Self, Problem> {
        let adapters = Self::open_without_keys().await?;
        let blobs = FileBlobs::open(
            adapters.home.blobs(),
            adapters.ensure_keys().await?,
            Arc::new(SystemClock),
        );
        Ok(Self { blobs: Arc::new(blobs.map_err(Error::from)?), ..adapters })
    }

    /// Returns the key of blob URLs.
    pub(crate) async fn ensure_keys(&self) -> Result<Secret, Problem> {
        let app = self.idle_app();
        let url_key = app.control().vault().ensure_key(&SecretName::blob_url_key()).await?;
        app.control().vault().ensure_server_keys().await?;
        Ok(url_key)
    }

    pub async fn open_without_keys() -> Result<Self, Problem> {
        let home = open_home()?;
        check_database_is_not_lost(&home).await?;
        if home.is_in_use_by_an_older_version() {
            let message = format!("an older tfleet is running in {}", home.path().display());
            return Err(Problem::conflict(message)
                .hint("stop it first: it cannot read what this version stores"));
        }
        let store = open_database(&home.database())?.keeping(home.record_copies(STATE_RECORDS));
        Self::with_store(&home, Arc::new(store))
    }

    /// These adapters sign blob URLs with a random key, so no other process accepts them.
    pub fn with_store(home: &Home, store: Arc<dyn Store>) -> Result<Self, Problem> {
        let blobs = FileBlobs::open(home.blobs(), tfleet_client::nonce(), Arc::new(SystemClock));
        let woken = Arc::<ChannelQueue>::default();
        Ok(Self {
            home: home.clone(),
            store,
            blobs: Arc::new(blobs.map_err(Error::from)?),
            secrets: Arc::new(FileSecrets::new(home.secrets())),
            queue: woken.clone(),
            woken,
            storage: None,
            host: None,
            program: std::env::current_exe().doing("find", "tfleet".as_ref())?,
        })
    }

    /// A control plane that runs no job.
    pub fn idle_app(&self) -> App {
        self.app(Default::default(), Scope::Server, String::new())
    }

    /// Adds records to the store for every state on disk that it lacks.
    pub async fn recover_workspaces(&self) -> Result<Vec<RecoveredWorkspace>, Problem> {
        let copies = self.home.record_copies(STATE_RECORDS).read();
        let copies = copies.doing("read", &self.home.blobs())?;
        Ok(self.idle_app().control().storage().recover_workspaces(&copies).await?)
    }
}
