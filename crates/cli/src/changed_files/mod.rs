//! Bringing the files that an apply changed to this machine.

pub(crate) mod memory;

use serde::Serialize;
use tempfile::NamedTempFile;
use tfleet_client::Client;
use tfleet_files::Context;
use tfleet_sources::{Change, ChangedFiles, Delivery, Destination, Entry};
use tfleet_types::{JobId, Problem};

use crate::ui;

/// How many changed files, and how many skipped files, to print. `job files` lists them all.
const LINES_SHOWN: usize = 20;

/// One changed file, as `job files --json` prints it.
#[derive(Serialize)]
pub(crate) struct FileView<'a> {
    pub(crate) path: &'a str,
    /// Null if the job removed the file.
    pub(crate) now: Option<&'a Entry>,
    /// Why the file was not written or removed on this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skipped: Option<String>,
}

impl<'a> FileView<'a> {
    pub(crate) fn of(change: &'a Change) -> Option<Self> {
        let view = Self { path: &change.path, now: change.after.as_ref(), skipped: None };
        (!change.is_of_a_directory()).then_some(view)
    }
}

pub(crate) async fn download(client: &Client, job: &JobId) -> Result<ChangedFiles, Problem> {
    let archive = NamedTempFile::new().doing("write in", &std::env::temp_dir())?;
    client.download_changed_files(job, archive.path()).await?;
    ChangedFiles::open(archive.path())
}

/// Writes and removes the files that are safe to change, and prints which were changed or skipped.
pub(crate) fn deliver<'a>(
    job: &JobId,
    files: &'a ChangedFiles,
    destination: &Destination,
) -> Vec<FileView<'a>> {
    let mut delivered = memory::delivered(&destination.root);
    let deliveries = destination.deliver(files, &mut delivered);
    memory::remember_delivered(&destination.root, &delivered);
    let view = |Delivery { change, skipped }| {
        Some(FileView { skipped: skipped.map(|why| why.to_string()), ..FileView::of(change)? })
    };
    let views: Vec<_> = deliveries.into_iter().filter_map(view).collect();
    tell(job, &views);
    views
}

fn tell(job: &JobId, views: &[FileView]) {
    let (skipped, done): (Vec<_>, Vec<_>) = views.iter().partition(|it| it.skipped.is_some());
    for FileView { path, now, .. } in done.iter().take(LINES_SHOWN) {
        let verb = if now.is_some() { "Wrote" } else { "Removed" };
        ui::note(&ui::plain(format!("{verb} {path}")));
    }
    if done.len() > LINES_SHOWN {
        ui::note(&format!("Wrote or removed {} more", done.len() - LINES_SHOWN));
    }
    for FileView { path, now, skipped } in skipped.iter().take(LINES_SHOWN) {
        let verb = if now.is_some() { "written" } else { "removed" };
        let why = skipped.as_deref().unwrap_or_default();
        ui::warn(&format!("{path} was not {verb}: {why}"));
    }
    if skipped.len() > LINES_SHOWN {
        ui::warn(&format!("{} more were not written or removed", skipped.len() - LINES_SHOWN));
    }
    if skipped.iter().any(|view| view.now.is_some()) {
        ui::note(&format!("Print the job's version of a file with: tfleet job files {job} PATH"));
    }
}

/// Copies an apply's changed files into the local directory that it ran from. The apply has already
/// happened, so a failure here is only a warning.
pub(crate) async fn bring_back(client: &Client, job: &JobId, destination: &Destination) {
    let files = match destination.root.is_dir() {
        true => download(client, job).await,
        false => Err(Problem::not_found(format!("{} is gone", destination.root.display()))),
    };
    match files {
        Ok(files) => drop(deliver(job, &files, destination)),
        Err(problem) => {
            ui::warn(&format!("the files that the apply changed were not written: {problem}"));
            say_how_to_fetch(job);
        }
    }
}

pub(crate) fn say_how_to_fetch(job: &JobId) {
    ui::note(&format!("Get the files that it changed with: tfleet job files {job} --into DIR"));
}
