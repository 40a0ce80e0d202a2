//! A job's log and progress. Lines go to a file and are shipped from there, so neither a slow
//! control plane nor a flood of output ever holds up the engine or fills memory.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tfleet_api_types::{JobUploadKind, ProgressUpdate};
use tfleet_client::{Client, Payload};
use tfleet_files::Context;
use tfleet_types::{
    LogKind, LogLine, Progress, Stage, StageName, StageStatus, Step, limits, millis,
};
use tokio::sync::Notify;

use crate::Result;

/// Lines that come within this time share a chunk.
const GATHER: Duration = Duration::from_millis(40);

pub(crate) struct Journal {
    spool: File,
    head_bytes: u64,
    written: Mutex<Written>,
    shipped: tokio::sync::Mutex<Shipped>,
    news: Notify,
}

struct Written {
    bytes: u64,
    stage: StageName,
    progress: Progress,
    /// Set once the log has reached its size limit.
    tail: Option<Tail>,
}

/// Small, since each uploading thread retains the memory of a few chunks. The longest line still
/// fits, however it is escaped.
const CHUNK_BYTES: u64 = limits::LOG_CHUNK_BYTES / 2;
/// The tail's size limit, plus room for one more line, however it is escaped.
const TAIL_ROOM: usize = limits::LOG_TAIL_BYTES as usize + 8 * limits::LOG_LINE_BYTES;

/// The latest lines of a log that is over its limit.
#[derive(Default)]
struct Tail {
    lines: VecDeque<u8>,
    left_out: u64,
}

impl Tail {
    fn push(&mut self, line: &[u8]) {
        // Reserve exactly, or the buffer would double in size as it grows.
        self.lines.reserve_exact(TAIL_ROOM.saturating_sub(self.lines.len()));
        if self.lines.len() + line.len() > TAIL_ROOM {
            let excess = self.lines.len().saturating_sub(limits::LOG_TAIL_BYTES as usize);
            let dropped =
                self.lines.range(..excess).rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            self.left_out +=
                self.lines.drain(..dropped).filter(|&byte| byte == b'\n').count() as u64;
        }
        self.lines.extend(line);
    }
}

#[derive(Default)]
struct Shipped {
    bytes: u64,
    chunks: u32,
    /// The end of the next chunk, once its upload has been tried. A chunk is written only once, so
    /// a retry must send the same bytes.
    tried_until: Option<u64>,
    progress: Progress,
}

fn encode(stage: StageName, kind: LogKind, text: &str, step: Option<Step>) -> Vec<u8> {
    let mut json = serde_json::to_vec(&LogLine { stage, kind, text: text.to_owned(), step })
        .unwrap_or_default();
    json.push(b'\n');
    json
}

impl Journal {
    pub(crate) fn new(dir: &Path, stages: Vec<Stage>) -> Result<Self> {
        let progress = Progress { stages, ..Progress::default() };
        Ok(Self {
            spool: tempfile::tempfile_in(dir).doing("write in", dir)?,
            head_bytes: limits::LOG_HEAD_BYTES,
            written: Mutex::new(Written {
                bytes: 0,
                stage: StageName::Parse,
                progress,
                tail: None,
            }),
            shipped: Default::default(),
            news: Notify::new(),
        })
    }

    pub(crate) fn write(&self, kind: LogKind, text: &str, step: Option<Step>) {
        let written = &mut *self.written.lock();
        if written.bytes >= self.head_bytes && written.tail.is_none() {
            let notice = "The log is at its limit. Its last lines will follow when the job ends.";
            self.append(written, &encode(written.stage, LogKind::Warning, notice, None));
            written.tail = Some(Tail::default());
        }
        // Recovery needs the resource steps, so they get extra room past the limit.
        let is_kept = step.is_some() && written.bytes < 2 * self.head_bytes;
        let line = encode(written.stage, kind, text, step);
        match &mut written.tail {
            Some(tail) if !is_kept => tail.push(&line),
            _ => self.append(written, &line),
        }
    }

    /// Adds the end of a log that was over its limit.
    pub(crate) fn close(&self) {
        let written = &mut *self.written.lock();
        let Some(Tail { mut lines, left_out }) = written.tail.take() else { return };
        let notice = format!("[{left_out} lines are left out here]");
        self.append(written, &encode(written.stage, LogKind::Warning, &notice, None));
        self.append(written, lines.make_contiguous());
    }

    fn append(&self, written: &mut Written, lines: &[u8]) {
        // On a full disk the lines are dropped: a log must never fail an apply.
        if self.spool.write_all_at(lines, written.bytes).is_ok() {
            written.bytes += lines.len() as u64;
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
                // Zero is for a stage that has not run.
                *stage = Stage { name: stage.name, status, duration_ms: millis(took).max(1) };
            }
        });
    }

    pub(crate) fn progress(&self) -> Progress {
        self.written.lock().progress.clone()
    }

    /// Uploads new log lines and progress as they come, for as long as the future is polled.
    pub(crate) async fn keep_shipping(&self, client: &Client) {
        loop {
            self.news.notified().await;
            tokio::time::sleep(GATHER).await;
            let started = Instant::now();
            if self.ship(client, true).await.is_err() {
                self.news.notify_one();
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            // Wait as long as the upload took, so a distant control plane gets fewer,
            // larger chunks.
            tokio::time::sleep(started.elapsed().min(Duration::from_secs(1))).await;
        }
    }

    /// Returns once the control plane has all lines and progress recorded so far.
    pub(crate) async fn commit(&self, client: &Client) -> Result<()> {
        self.ship(client, true).await.map(drop)
    }

    /// Uploads the rest of the log, and leaves committing it to the caller.
    pub(crate) async fn flush(&self, client: &Client) -> Result<ProgressUpdate> {
        self.ship(client, false).await
    }

    /// An update that covers only the chunks already uploaded, so it need not wait for the log.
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
            // Report new progress only after its lines, so a finished stage has its whole log.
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
        let size = (shipped.tried_until.unwrap_or(end) - shipped.bytes).min(CHUNK_BYTES);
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use tfleet_types::StepStatus;

    use super::*;

    #[test]
    fn log_over_its_limit_keeps_its_start_its_end_and_every_step() {
        let journal = Journal {
            head_bytes: 5000,
            ..Journal::new(&std::env::temp_dir(), Vec::new()).unwrap()
        };
        let step = Step {
            address: "a.b".into(),
            action: "create".into(),
            status: StepStatus::Finished,
            id: None,
        };
        for number in 0..10_000 {
            journal.write(
                LogKind::Info,
                &format!("{number:01000}"),
                (number == 5000).then(|| step.clone()),
            );
        }
        journal.close();

        let mut log = String::new();
        (&journal.spool).read_to_string(&mut log).unwrap();
        let lines: Vec<LogLine> =
            log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let texts: Vec<_> = lines.iter().map(|line| line.text.trim_start_matches('0')).collect();
        let tail = texts.len() - 8;
        assert_eq!((texts[4], texts[6], texts.last()), ("4", "5000", Some(&"9999")));
        assert!(texts[5].starts_with("The log is at its limit") && lines[6].step.is_some());
        assert_eq!(texts[7], format!("[{} lines are left out here]", 10_000 - 6 - tail));
        assert!((2000..3100).contains(&tail), "{tail}");
    }
}
