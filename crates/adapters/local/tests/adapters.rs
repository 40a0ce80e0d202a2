//! The embedded adapters against the contract suites, and what is particular to each.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use tempfile::tempdir;
use tfleet_api_types::BlobUrl;
use tfleet_local::*;
use tfleet_ports::contract::Transfer;
use tfleet_ports::memory::ManualClock;
use tfleet_ports::{contract, *};
use tfleet_types::{Digest, PoolName, Timestamp};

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
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 3").unwrap();
    let before = fs::read(&path).unwrap();
    assert!(SqliteStore::open(&path).err().unwrap().0.contains("newer tfleet"));
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[tokio::test]
async fn database_of_format_1_is_migrated_and_then_notices_a_changed_record() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("db");
    let by_hand = rusqlite::Connection::open(&path).unwrap();
    let format_1 = "
        CREATE TABLE items (part, sort, version, body, PRIMARY KEY (part, sort)) WITHOUT ROWID;
        CREATE TABLE recent_commits (id PRIMARY KEY, at) WITHOUT ROWID;
        INSERT INTO items VALUES ('a', '1', zeroblob(16), 'one'), ('a', '2', zeroblob(16), 'two');
        PRAGMA user_version = 1";
    by_hand.execute_batch(format_1).unwrap();
    let store = SqliteStore::open(&path).unwrap();
    assert_eq!(by_hand.query_row("PRAGMA user_version", [], |row| row.get(0)), Ok(2));
    assert_eq!(store.list(&Query::new("a", 9)).await.unwrap().len(), 2);

    by_hand.execute_batch("UPDATE items SET body = 'twp' WHERE sort = '2'").unwrap();
    assert_eq!(store.get(&Key::new("a", "1")).await.unwrap().unwrap().body, "one");
    assert!(matches!(store.get(&Key::new("a", "2")).await, Err(StoreError::Damaged(_))));
}

#[tokio::test]
async fn blob_with_any_byte_changed_or_cut_off_is_never_misread_and_can_be_written_again() {
    let dir = tempdir().unwrap();
    let clock = Arc::new(ManualClock::default());
    let blobs = FileBlobs::open(dir.path().to_owned(), "key".into(), clock).unwrap();
    let content = Bytes::from("{\"text\":\"a line of a log\"}\n");
    for name in ["0".into(), Digest::of(&content).to_string()] {
        let (key, path) = (BlobKey::new(&name).unwrap(), dir.path().join(name));
        blobs.put(&key, content.clone()).await.unwrap();
        let whole = fs::read(&path).unwrap();
        assert_eq!(zstd::decode_all(&whole[..]).unwrap(), content);
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&changed, &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(blobs.get(&key).await, Err(BlobError::Damaged(key.clone())), "{at}");
            }
        }
        blobs.put(&key, content.clone()).await.unwrap();
        assert_eq!(fs::read(&path).unwrap(), whole);

        // As format 1 stored it.
        fs::write(&path, &content).unwrap();
        assert_eq!(blobs.get(&key).await, Ok(Some(content.clone())));
        fs::write(&path, &content[..20]).unwrap();
        assert_eq!(blobs.size(&key).await, Err(BlobError::Damaged(key)));
    }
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
        tokio::spawn(
            axum::serve(listener, tfleet_local::blob_routes(Arc::new(blobs.clone()))).into_future(),
        );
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

    blobs.put(&BlobKey::new("list/job2/another").unwrap(), "private".into()).await.unwrap();
    let url = blobs.download_url(&BlobKey::new("list/job2/other").unwrap()).await.unwrap();
    for (part, forged) in [("job2/other", "job2/another"), ("expires=", "expires=9")] {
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
