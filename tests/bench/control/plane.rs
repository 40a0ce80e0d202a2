//! The embedded control plane, with a store that counts its calls.

use crate::support::Postgres;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tfleet_postgres::{Database, PostgresStore};

use async_trait::async_trait;
use axum::serve::ListenerExt;
use tempfile::TempDir;
use tfleet_app::{App, Settings};
use tfleet_client::{Client, nonce};
use tfleet_config::Config;
use tfleet_local::{ChannelQueue, FileBlobs, FileSecrets, Home, SqliteStore};
use tfleet_ports::*;
use tfleet_types::{Principal, ProviderName, Scope, TokenId};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::agents::Agents;

pub(crate) struct Plane {
    pub(crate) app: App,
    pub(crate) agents: Arc<Agents>,
    store: Arc<Counted>,
    queue: Arc<ChannelQueue>,
    url: String,
    _dir: TempDir,
}

impl Plane {
    pub(crate) async fn start(config: &str) -> Self {
        Self::start_on(None, config).await
    }

    pub(crate) async fn start_on(postgres: Option<&Postgres>, config: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (home, clock) = (Home::open(dir.path()).unwrap(), Arc::new(SystemClock));
        let store: Box<dyn Store> = match postgres {
            Some(postgres) => {
                let database = Database::open(
                    &Postgres::url_at(&postgres.address()).into(),
                    Some(&postgres.ca()),
                )
                .await
                .unwrap();
                Box::new(PostgresStore::new(database, Arc::new(ChannelQueue::default())).0)
            }
            None => Box::new(SqliteStore::open(&home.database()).unwrap()),
        };
        let store = Arc::new(Counted { store, reads: 0.into(), commits: 0.into() });
        let (agents, queue): (Arc<Agents>, Arc<ChannelQueue>) = Default::default();
        let blobs = Arc::new(FileBlobs::open(home.blobs(), nonce(), clock.clone()).unwrap());
        let ports = Ports {
            store: store.clone(),
            queue: queue.clone(),
            blobs: blobs.clone(),
            secrets: Arc::new(FileSecrets::new(home.secrets())),
            compute: [(ProviderName::auto(), agents.clone() as _)].into(),
            attestors: Default::default(),
            policy: None,
            roles: None,
            unpacker: None,
            clock,
            entropy: Arc::new(SystemEntropy),
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (config, hold) = (Config::parse(config).unwrap(), Duration::from_secs(20));
        let settings = Settings { config, scope: Scope::Server, api_url: url.clone(), hold };
        let app = App::new(ports, settings, Vec::new());
        app.control().vault().ensure_server_keys().await.unwrap();
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(
            axum::serve(listener, app.api().merge(tfleet_local::blob_routes(blobs))).into_future(),
        );
        Self { app, agents, store, queue, url, _dir: dir }
    }

    pub(crate) async fn new_user(&self) -> Client {
        let id = TokenId::derived(&tfleet_types::Digest::of(self.app.control().nonce()));
        let token = self.app.control().identity().issue_token(id, Principal::admin(), None).await;
        Client::new(&self.url, token.unwrap()).unwrap()
    }

    pub(crate) fn keep_functions_running(&self) -> JoinSet<()> {
        let keep_running = |function| {
            let (app, queue) = (self.app.clone(), self.queue.clone());
            async move {
                loop {
                    app.control().fleet().run(function).await.unwrap();
                    let _ =
                        tokio::time::timeout(Duration::from_secs(1), queue.woken(function)).await;
                }
            }
        };
        Function::ALL
            .into_iter()
            .filter(|&it| it != Function::Housekeeping)
            .map(keep_running)
            .collect()
    }

    /// The number of reads and the number of commits.
    pub(crate) fn store_calls(&self) -> [usize; 2] {
        [&self.store.reads, &self.store.commits].map(|count| count.load(Ordering::Relaxed))
    }
}

struct Counted {
    store: Box<dyn Store>,
    reads: AtomicUsize,
    commits: AtomicUsize,
}

#[async_trait]
impl Store for Counted {
    async fn snapshot(&self) -> Result<Vec<Item>, StoreError> {
        self.store.snapshot().await
    }

    fn changes(&self) -> Arc<Changes> {
        self.store.changes()
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        self.store.get(key).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Item>, StoreError> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        self.store.list(query).await
    }

    async fn commit(&self, commit: &Commit) -> Result<(), StoreError> {
        self.commits.fetch_add(1, Ordering::Relaxed);
        self.store.commit(commit).await
    }
}
