//! PostgreSQL and the bucket against the contract suites.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Method;
use tfleet_api_types::{BlobUrl, Content};
use tfleet_local::{ChannelQueue, Urls, blob_routes};
use tfleet_ports::contract::{self, Transfer};
use tfleet_ports::memory::MemorySecrets;
use tfleet_ports::*;
use tfleet_postgres::{Database, PostgresStore, SealedSecrets};
use tfleet_s3::BucketBlobs;

use crate::support::*;

#[test]
fn postgres_keeps_the_contracts_and_tells_other_servers_of_a_commit() {
    let postgres = Postgres::start();
    let (url, ca) = (Postgres::url_at(&postgres.address()).into(), postgres.ca());
    block_on(async {
        assert!(Database::open(&url, None).await.err().unwrap().0.contains("UnknownIssuer"));
        let (first, second) =
            tokio::try_join!(Database::open(&url, Some(&ca)), Database::open(&url, Some(&ca)))
                .unwrap();
        let woken = [(); 2].map(|()| Arc::<ChannelQueue>::default());
        let ((ours, queue), (theirs, _)) = (
            PostgresStore::new(first.clone(), woken[0].clone()),
            PostgresStore::new(second, woken[1].clone()),
        );
        contract::store(&ours).await;

        let key = Key::new("watched", "it");
        let mut changes = theirs.changes().subscribe(&key);
        ours.commit(&Commit {
            id: Version(1000),
            writes: vec![Write { key, expect: Expect::Absent, body: Some("{}".into()) }],
        })
        .await
        .unwrap();
        changes.changed().await.unwrap();
        queue.wake(Function::ScaleDown).await.unwrap();
        woken[1].woken(Function::ScaleDown).await;

        let sealed = |key: &str| {
            SealedSecrets::new(first.clone(), Arc::new(MemorySecrets::default()), &key.into())
                .unwrap()
        };
        contract::secrets(&sealed("key")).await;
        assert_has(
            &sealed("other").get(&"contract".parse().unwrap()).await.unwrap_err().to_string(),
            "is not the key",
        );
    });
    assert_eq!(postgres.sql("SELECT position('line' IN sealed) FROM tfleet_secrets"), "0\n");
}

struct Http(String);

impl Http {
    async fn send(&self, method: Method, blob: &BlobUrl, body: Bytes) -> Option<Bytes> {
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .request(method, format!("{}/{}", self.0, blob.url));
        request.body(body).send().await.ok()?.error_for_status().ok()?.bytes().await.ok()
    }
}

#[async_trait]
impl Transfer for Http {
    async fn upload(&self, to: &BlobUrl, bytes: Bytes) -> bool {
        self.send(Method::PUT, to, bytes).await.is_some()
    }

    async fn download(&self, from: &BlobUrl) -> Option<Bytes> {
        self.send(Method::GET, from, Bytes::new()).await
    }
}

#[test]
fn bucket_keeps_the_contract_and_checks_an_upload_in_parts() {
    let (service, [id, secret]) = (ObjectStore::start(), ObjectStore::KEY);
    let bucket = tfleet_config::Bucket {
        bucket: "tfleet".into(),
        endpoint: Some(service.url.clone()),
        region: None,
        prefix: "a/b".into(),
    };
    let urls = Urls { key: "key".into(), clock: Arc::new(SystemClock) };
    let blobs =
        Arc::new(BucketBlobs::new(&bucket, Some((id.into(), secret.into())), urls).unwrap());
    let http = Http(serve_locally(blob_routes(blobs.clone())));
    block_on(async {
        contract::blobs(&*blobs, &http).await;
        let large = Bytes::from(vec![7; 33 << 20]);
        let content = Content::of(&large);
        let key = BlobKey::new(format!("large/{}", content.digest)).unwrap();
        let url = blobs.upload_url(&key, &content).await.unwrap();
        assert!(!http.upload(&url, vec![8; large.len()].into()).await);
        assert_eq!(blobs.size(&key).await, Ok(None));
        assert!(http.upload(&url, large.clone()).await && blobs.get(&key).await == Ok(Some(large)));
    });
}
