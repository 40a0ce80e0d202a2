//! `backup --server` and `restore --server`. Both pass through a temporary home, so that a backup is the
//! same whatever store it is from.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};
use tfleet_api_types::{BackupIndex, FleetSecrets, RawRecord};
use tfleet_app::Error;
use tfleet_client::{Client, Payload, nonce};
use tfleet_embedded::{Adapters, storage};
use tfleet_files::Context;
use tfleet_local::{FileBlobs, FileSecrets, Home, Recipients};
use tfleet_ports::{
    BlobKey, Blobs, Commit, Expect, Item, Key, MAX_WRITES, Secrets, Store, SystemClock, Version,
    Write,
};
use tfleet_types::{Problem, ProblemCode, SecretName};

use super::Outcome;
use super::data::{freeze_restored, unpack, write_backup};
use crate::connection::server;
use crate::ui::{self, Output};

/// Few enough that their URLs do not expire meanwhile.
const BLOBS_PER_CALL: usize = 100;
const SIDE_BY_SIDE: usize = 4;

struct Staging {
    home: Home,
    blobs: FileBlobs,
    secrets: FileSecrets,
    _dir: TempDir,
}

impl Staging {
    fn new() -> Result<Self, Problem> {
        let dir = TempDir::with_prefix("tfleet-").doing("write in", &std::env::temp_dir())?;
        let home = Home::open(dir.path()).doing("write in", dir.path())?;
        let blobs =
            FileBlobs::open(home.blobs(), nonce(), Arc::new(SystemClock)).map_err(Error::from)?;
        Ok(Self { secrets: FileSecrets::new(home.secrets()), home, blobs, _dir: dir })
    }

    async fn take_records(&self, records: &[RawRecord]) -> Result<(), Error> {
        let store = storage::open_database(&self.home.database())?;
        for (number, records) in records.chunks(MAX_WRITES).enumerate() {
            let write = |it: &RawRecord| Write {
                key: Key::new(&it.partition, &it.sort),
                expect: Expect::Absent,
                body: Some(it.body.clone()),
            };
            store
                .commit(&Commit {
                    id: Version(number as u128),
                    writes: records.iter().map(write).collect(),
                })
                .await?;
        }
        Ok(())
    }

    async fn take_blobs(&self, keys: &[String], client: &Client) -> Result<(), Error> {
        let take = async |(key, url): (&String, _)| {
            let file =
                NamedTempFile::new_in(self.home.path()).doing("write in", self.home.path())?;
            match client.download_blob(&url, file.path()).await {
                // It was deleted meanwhile. The check of the backup tells whether that matters.
                Err(Problem { code: ProblemCode::NotFound, .. }) => return Ok(()),
                downloaded => downloaded?,
            }
            Ok(self
                .blobs
                .put(&BlobKey::new(key)?, std::fs::read(&file).doing("read", file.path())?.into())
                .await?)
        };
        stream::iter(keys.iter().zip(client.backup_urls(keys).await?))
            .map(take)
            .buffer_unordered(SIDE_BY_SIDE)
            .try_collect()
            .await
    }

    async fn all_secrets(&self) -> Result<FleetSecrets, Error> {
        let mut all = FleetSecrets::default();
        for name in self.secrets.names().doing("read", &self.home.secrets())? {
            all.0.extend(self.secrets.get(&name).await?.map(|secret| (name, secret)));
        }
        Ok(all)
    }
}

fn logged_in() -> Result<Client, Problem> {
    server()?.ok_or_else(|| {
        Problem::invalid("--server needs a server")
            .hint("run `tfleet login URL`, or set TFLEET_URL and TFLEET_TOKEN")
    })
}

pub(super) async fn backup(file: &Path, keys: &[String], output: Output) -> Outcome {
    let (recipients, client, staging) = (Recipients::parse(keys)?, logged_in()?, Staging::new()?);
    if file.exists() {
        return Err(Problem::conflict(format!("{} is there already", file.display())).into());
    }
    let (offer, index) = (client.begin_backup().await?, staging.home.path().join("index.json"));
    client.download(&offer.index, &index).await?;
    let BackupIndex { records, blobs } =
        serde_json::from_slice(&std::fs::read(&index).doing("read", &index)?)
            .map_err(Error::from)?;
    for keys in blobs.chunks(BLOBS_PER_CALL) {
        staging.take_blobs(keys, &client).await?;
    }
    staging.take_records(&records).await?;
    for (name, secret) in offer.secrets.0.into_iter().chain([(SecretName::blob_url_key(), nonce())])
    {
        staging.secrets.get_or_create(&name, secret).await.map_err(Error::from)?;
    }
    write_backup(&staging.home, file, &recipients).await?;
    offer.left_out.iter().for_each(|name| {
        ui::warn(&format!("the API may not read the secret `{name}`, so keep a copy of your own"))
    });
    let result = json!({"server": client.url(), "file": file, "left_out": offer.left_out});
    output.result(&result, |_| {
        format!(
            "Backed up {} to {}. It is encrypted, and does not hold the config.\n",
            client.url(),
            file.display()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn restore(file: &Path, identity: Option<&Path>, output: Output) -> Outcome {
    let (client, staging) = (logged_in()?, Staging::new()?);
    let home = &staging.home;
    unpack(home, file, identity)?.install().doing("write in", home.path())?;
    let store = Arc::new(storage::open_database(&home.database())?);
    freeze_restored(&Adapters::with_store(home, store.clone())?, "a backup").await?;

    let left_out = client.begin_restore(&staging.all_secrets().await?).await?;
    let send = async |key: BlobKey| {
        let bytes = staging.blobs.get(&key).await.map_err(Error::from)?.unwrap_or_default();
        client.restore_blob(key.to_string(), &Payload::Bytes(bytes)).await
    };
    let keys = home.check_blobs().doing("read", &home.blobs())?.into_keys();
    stream::iter(keys).map(send).buffer_unordered(SIDE_BY_SIDE).try_collect::<()>().await?;
    let raw = |Item { key: Key { partition, sort }, body, .. }| RawRecord { partition, sort, body };
    let records = Vec::from_iter(store.snapshot().await.map_err(Error::from)?.into_iter().map(raw));
    stream::iter(records.chunks(MAX_WRITES))
        .map(|it| client.restore_records(it))
        .buffer_unordered(SIDE_BY_SIDE)
        .try_collect::<()>()
        .await?;
    client.finish_restore().await?;

    left_out.iter().for_each(|name| {
        ui::warn(&format!(
            "the server did not take the secret `{name}`; it is in the backup's `secrets/`"
        ))
    });
    output.result(&json!({"server": client.url(), "file": file, "frozen": true, "left_out": left_out}), |_| {
        format!(
            "Restored into {}.\nApplies are frozen. Check each state with a plan, cancel old jobs, and run `tfleet unfreeze --all-teams`.\n",
            client.url()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}
