//! A job's log and progress. Lines go to a file and are shipped from there, so neither a slow
//! control plane nor a flood of output ever holds up the engine or fills memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tfleet_client::{Client, Payload};
use tfleet_model::wire::{JobUploadKind, ProgressUpdate};
use tfleet_model::{LogKind, LogLine, Progress, Stage, StageName, StageStatus, limits, millis};
use tfleet_terraform::Context;
use tokio::sync::Notify;

use crate::Result;

/// Lines that come within this time share a chunk.
const GATHER: Duration = Duration::from_millis(40);

pub(crate) struct Journal {
    spool: File,
    written: Mutex<Written>,
    shipped: tokio::sync::Mutex<Shipped>,
    news: Notify,
}

struct Written {
    bytes: u64,
    stage: StageName,
    progress: Progress,
}

#[derive(Default)]
struct Shipped {
    bytes: u64,
    chunks: u32,
    /// Where the next chunk ends, once it has been tried. A chunk is written once, so a second try
    /// must send the same bytes.
    tried_until: Option<u64>,
    progress: Progress,
}

impl Journal {
    pub(crate) fn new(dir: &Path, stages: Vec<Stage>) -> Result<Self> {
        let progress = Progress { stages, ..Progress::default() };
        Ok(Self {
            spool: tempfile::tempfile_in(dir).doing("write in", dir)?,
            written: Mutex::new(Written { bytes: 0, stage: StageName::Parse, progress }),
            shipped: Default::default(),
            news: Notify::new(),
        })
    }

    pub(crate) fn write(&self, kind: LogKind, text: &str) {
        let mut written = self.written.lock();
        let line = LogLine { stage: written.stage, kind, text: text.to_owned() };
        let Ok(mut json) = serde_json::to_vec(&line) else { return };
        json.push(b'\n');
        // On a full disk the line is dropped: a log must never fail an apply.
        if self.spool.write_all_at(&json, written.bytes).is_ok() {
            written.bytes += json.len() as u64;
            self.news.notify_one();
        }
    }

    pub(crate) fn note(&self, change: impl FnOnce(&mut Progress)) {
        let progress = &mut self.written.lock().progress;
        change(progress);
        progress.revision += 1;
        self.news.notify_one();
    }

    /// Starts the first pending stage called `name`.
    pub(crate) fn begin_stage(&self, name: StageName) {
        self.written.lock().stage = name;
        self.note(|progress| {
            let is_next = |s: &&mut Stage| s.name == name && s.status == StageStatus::Pending;
            if let Some(stage) = progress.stages.iter_mut().find(is_next) {
                stage.status = StageStatus::Running;
            }
        });
    }

    pub(crate) fn end_stage(&self, status: StageStatus, took: Duration) {
        self.note(|progress| {
            if let Some(stage) =
                progress.stages.iter_mut().find(|s| s.status == StageStatus::Running)
            {
                *stage = Stage { name: stage.name, status, duration_ms: millis(took) };
            }
        });
    }

    pub(crate) fn progress(&self) -> Progress {
        self.written.lock().progress.clone()
    }

    /// Ships news as it comes, for as long as it is polled.
    pub(crate) async fn keep_shipping(&self, client: &Client) {
        loop {
            self.news.notified().await;
            tokio::time::sleep(GATHER).await;
            let started = Instant::now();
            if self.ship(client, true).await.is_err() {
                self.news.notify_one();
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            // A distant control plane gets fewer and larger chunks.
            tokio::time::sleep(started.elapsed().min(Duration::from_secs(1))).await;
        }
    }

    /// Uploads the rest of the log, and leaves committing it to the caller.
    pub(crate) async fn flush(&self, client: &Client) -> Result<ProgressUpdate> {
        self.ship(client, false).await
    }

    /// What can be committed without waiting for the log.
    pub(crate) async fn uploaded(&self) -> ProgressUpdate {
        ProgressUpdate { log_chunks: self.shipped.lock().await.chunks, progress: self.progress() }
    }

    async fn ship(&self, client: &Client, commit: bool) -> Result<ProgressUpdate> {
        let mut shipped = self.shipped.lock().await;
        let (end, progress) = {
            let written = self.written.lock();
            (written.bytes, written.progress.clone())
        };
        loop {
            if shipped.bytes < end {
                self.upload_chunk(client, &mut shipped, end).await?;
            }
            // A stage is shown as over only with all of its lines.
            let caught_up = shipped.bytes >= end;
            if caught_up {
                shipped.progress = progress.clone();
            }
            let update =
                ProgressUpdate { progress: shipped.progress.clone(), log_chunks: shipped.chunks };
            if commit || !caught_up {
                client.progress(&update).await?;
            }
            if caught_up {
                return Ok(update);
            }
        }
    }

    async fn upload_chunk(&self, client: &Client, shipped: &mut Shipped, end: u64) -> Result<()> {
        let size =
            (shipped.tried_until.unwrap_or(end) - shipped.bytes).min(limits::LOG_CHUNK_BYTES);
        let mut chunk = vec![0; size as usize];
        self.spool.read_exact_at(&mut chunk, shipped.bytes).doing("read", Path::new("the log"))?;
        // A line is shorter than a chunk, so there is always a break to cut at.
        chunk.truncate(
            chunk.iter().rposition(|&byte| byte == b'\n').map_or(chunk.len(), |last| last + 1),
        );
        let until = *shipped.tried_until.insert(shipped.bytes + chunk.len() as u64);

        let kind = JobUploadKind::Log { chunk: shipped.chunks };
        client.job_upload(kind, &Payload::Bytes(chunk.into())).await?;
        (shipped.bytes, shipped.tried_until) = (until, None);
        shipped.chunks += 1;
        Ok(())
    }
}
