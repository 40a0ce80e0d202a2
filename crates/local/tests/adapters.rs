//! The embedded adapters against the contract suites, and what is particular to each.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use tempfile::tempdir;
use tfleet_local::*;
use tfleet_model::wire::{BlobUrl, LaunchData};
use tfleet_model::{LaunchError, MachineId, PoolName, RunnerId, Timestamp};
use tfleet_ports::contract::{self, Transfer};
use tfleet_ports::memory::{ManualClock, MemoryBlobs};
use tfleet_ports::*;
use tfleet_process::Family;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn sqlite_keeps_the_contract_in_a_private_wal_database() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("db");
    let store = SqliteStore::open(&path).unwrap();
    contract::store(&store).await;
    assert_eq!([mode(&path), mode(&dir.path().join("db-wal"))], [0o600; 2]);

    let query = Query::new("list", 100);
    assert_eq!(SqliteStore::open(&path).unwrap().list(&query).await, store.list(&query).await);
}

#[test]
fn database_from_a_newer_version_is_refused_untouched() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("db");
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    let before = fs::read(&path).unwrap();
    assert!(SqliteStore::open(&path).err().unwrap().0.contains("newer tfleet"));
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[tokio::test]
async fn channel_keeps_the_contract() {
    let queue = ChannelQueue::default();
    let is_woken = |function: &Function| queue.woken(*function).now_or_never().is_some();
    contract::queue(&queue, async || Function::ALL.into_iter().filter(is_woken).collect()).await;
}

#[tokio::test]
async fn secret_files_keep_the_contract_and_read_as_editors_save_them() {
    let dir = tempdir().unwrap();
    let secrets = FileSecrets::new(dir.path().to_owned());
    contract::secrets(&secrets).await;
    assert_eq!(mode(&dir.path().join("contract")), 0o600);

    fs::write(dir.path().join("typed"), "\u{feff}value\r\n").unwrap();
    assert_eq!(secrets.get(&"typed".parse().unwrap()).await, Ok(Some("value".into())));
}

struct Http(String);

impl Http {
    async fn serve(blobs: &FileBlobs) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, blobs.routes()).into_future());
        Self(base)
    }

    async fn send(&self, method: reqwest::Method, blob: &BlobUrl, body: Bytes) -> Option<Bytes> {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let response =
            client.request(method, format!("{}/{}", self.0, blob.url)).body(body).send().await;
        response.ok()?.error_for_status().ok()?.bytes().await.ok()
    }
}

#[async_trait]
impl Transfer for Http {
    async fn upload(&self, to: &BlobUrl, bytes: Bytes) -> bool {
        self.send(reqwest::Method::PUT, to, bytes).await.is_some()
    }

    async fn download(&self, from: &BlobUrl) -> Option<Bytes> {
        self.send(reqwest::Method::GET, from, Bytes::new()).await
    }
}

#[tokio::test]
async fn blob_files_keep_the_contract_and_their_urls_cannot_be_stretched() {
    let (dir, clock) = (tempdir().unwrap(), Arc::new(ManualClock::default()));
    let blobs = FileBlobs::open(dir.path().to_owned(), "key".into(), clock.clone()).unwrap();
    let http = Http::serve(&blobs).await;
    contract::blobs(&blobs, &http).await;

    let url = blobs.download_url(&BlobKey::new("list/job/2").unwrap()).await.unwrap();
    for (part, forged) in [("job/2", "job2/other"), ("expires=", "expires=9")] {
        assert_eq!(
            http.download(&BlobUrl { url: url.url.replace(part, forged), ..url.clone() }).await,
            None
        );
    }
    clock.advance(URL_LIFETIME);
    assert!(http.download(&url).await.is_some());
    clock.advance(Duration::from_millis(1));
    assert_eq!(http.download(&url).await, None);
}

/// A provider whose agent is a shell script, with its directory in `$2`.
fn provider(dir: &Path, script: &str, blobs: Arc<MemoryBlobs>) -> ProcessCompute {
    let settings = ProcessSettings {
        dir: dir.to_owned(),
        program: "/bin/sh".into(),
        args: ["-c", script, "agent"].map(Into::into).into(),
        environments: BTreeMap::new(),
        stop_grace: Duration::from_millis(300),
    };
    ProcessCompute::new(settings, blobs, Arc::new(ChannelQueue::default()))
}

fn shape() -> Shape {
    Shape::default()
}

async fn launch(compute: &ProcessCompute) -> Result<MachineId, LaunchError> {
    let runner = RunnerId::generate(Timestamp::from_millis(0), SystemEntropy.draw() as u64);
    let data =
        LaunchData { api_url: String::new(), runner: runner.clone(), launch_token: "token".into() };
    compute.launch(&LaunchKey { runner, attempt: 1 }, &shape(), &data).await
}

#[tokio::test]
async fn processes_keep_the_contract() {
    let dir = tempdir().unwrap();
    contract::compute(
        &provider(dir.path(), "exec sleep 120", Arc::default()),
        &shape(),
        &SystemClock,
    )
    .await;
}

#[tokio::test]
async fn machine_is_dead_only_without_descendants_and_is_salvaged_first_also_after_a_restart() {
    let (dir, blobs) = (tempdir().unwrap(), Arc::new(MemoryBlobs::default()));
    let stubborn = r#"trap '' TERM; (sleep 120 &); mkdir "$2/salvage"; printf state >"$2/salvage/a"; touch "$2/up"; sleep 120"#;
    let machine = launch(&provider(dir.path(), stubborn, blobs.clone())).await.unwrap();
    let up = dir.path().join(machine.as_str()).join("up");
    contract::eventually(&SystemClock, "the agent is up", async || up.exists()).await;

    let restarted = provider(dir.path(), "", blobs.clone());
    assert!(
        matches!(&restarted.list().await.unwrap()[..], [only] if only.id == machine && !only.stopped)
    );
    let machines = std::slice::from_ref(&machine);
    let confirmed = async || restarted.terminate(machines).await.unwrap().dead == machines;
    assert!(!confirmed().await);
    contract::eventually(&SystemClock, "termination is confirmed", confirmed).await;

    assert!(Family::of(machine.as_str(), None).is_empty());
    let salvaged = blobs.list(&BlobKey::salvage(&machine)).await.unwrap();
    assert_eq!(blobs.get(&salvaged[0]).await.unwrap().unwrap(), "state");
}

#[test]
fn command_counts_as_abandoned_only_once_its_lock_is_free() {
    let dir = tempdir().unwrap();
    let (home, pool) =
        (Home::open(dir.path()).unwrap(), PoolName::private(Timestamp::from_millis(0), 1));
    let alive = home.lock_command(&pool, "127.0.0.1:1".parse().unwrap()).unwrap();
    assert!(home.abandoned_commands().unwrap().is_empty());
    drop(alive);
    // A process that another test is just starting shares the lock for a moment.
    let (found, lock) = std::iter::repeat_with(|| home.abandoned_commands().unwrap().pop())
        .take(1_000_000)
        .flatten()
        .next()
        .unwrap();
    assert_eq!(found, pool);
    home.forget_command(&pool, lock).unwrap();
    assert!(home.abandoned_commands().unwrap().is_empty());
}
