//! The contract suite for [`Blobs`].

use async_trait::async_trait;
use bytes::Bytes;
use tfleet_api_types::{BlobUrl, Content};

use crate::{BlobError, BlobKey, Blobs};

/// Follows an adapter's URLs, as a client would.
#[async_trait]
pub trait Transfer: Sync {
    /// Returns whether the upload was accepted.
    async fn upload(&self, to: &BlobUrl, bytes: Bytes) -> bool;

    async fn download(&self, from: &BlobUrl) -> Option<Bytes>;
}

pub async fn blobs(blobs: &dyn Blobs, transfer: &dyn Transfer) {
    blob_is_written_once(blobs).await;
    list_gives_whole_names_below_a_prefix(blobs).await;
    url_is_good_for_one_method_and_one_content(blobs, transfer).await;
    open_url_takes_any_content_with_no_header(blobs, transfer).await;
}

fn key(text: &str) -> BlobKey {
    BlobKey::new(text).unwrap()
}

async fn blob_is_written_once(blobs: &dyn Blobs) {
    let (key, bytes) = (key("once/a"), Bytes::from_static(b"\0one"));
    assert_eq!((blobs.get(&key).await, blobs.size(&key).await), (Ok(None), Ok(None)));

    for _ in 0..2 {
        blobs.put(&key, bytes.clone()).await.unwrap();
    }
    assert_eq!(blobs.put(&key, "\0two".into()).await, Err(BlobError::Taken(key.clone())));
    assert_eq!((blobs.get(&key).await, blobs.size(&key).await), (Ok(Some(bytes)), Ok(Some(4))));

    for _ in 0..2 {
        blobs.delete(&key).await.unwrap();
    }
    assert_eq!(blobs.get(&key).await, Ok(None));
}

async fn list_gives_whole_names_below_a_prefix(blobs: &dyn Blobs) {
    for name in ["list/job/2", "list/job/1/deep", "list/job2/other"] {
        blobs.put(&key(name), Bytes::new()).await.unwrap();
    }
    let listed = blobs.list(&key("list/job")).await.unwrap();
    assert_eq!(listed, [key("list/job/1/deep"), key("list/job/2")]);
    assert_eq!(blobs.list(&key("list/none")).await.unwrap(), []);

    for keys in [&listed[..], &listed, &[]] {
        blobs.delete_all(keys).await.unwrap();
    }
    assert_eq!(blobs.list(&key("list")).await.unwrap(), [key("list/job2/other")]);
}

async fn url_is_good_for_one_method_and_one_content(blobs: &dyn Blobs, transfer: &dyn Transfer) {
    let key = key("urls/a");
    let bytes = Bytes::from(vec![7; 5 * 1024 * 1024]);
    let up = blobs.upload_url(&key, &Content::of(&bytes)).await.unwrap();
    let down = blobs.download_url(&key).await.unwrap();

    assert!(!transfer.upload(&up, vec![8; bytes.len()].into()).await, "another hash");
    assert!(!transfer.upload(&up, bytes.slice(1..)).await, "another size");
    assert!(!transfer.upload(&down, bytes.clone()).await, "a download URL");
    assert_eq!(transfer.download(&down).await, None);

    for _ in 0..2 {
        assert!(transfer.upload(&up, bytes.clone()).await);
    }
    assert_eq!(transfer.download(&up).await, None, "an upload URL");

    let overwrite = blobs.upload_url(&key, &Content::of(b"new")).await.unwrap();
    transfer.upload(&overwrite, "new".into()).await;
    assert!(transfer.download(&down).await == Some(bytes), "the first write stands");
}

async fn open_url_takes_any_content_with_no_header(blobs: &dyn Blobs, transfer: &dyn Transfer) {
    let key = key("urls/open");
    let up = blobs.open_upload_url(&key, 100).await.unwrap();
    assert!(up.headers.is_empty(), "{up:?}");
    for _ in 0..2 {
        assert!(transfer.upload(&up, "unannounced".into()).await);
    }
    assert_eq!(blobs.get(&key).await, Ok(Some("unannounced".into())));
    assert_eq!(transfer.download(&up).await, None, "an upload URL");
}
