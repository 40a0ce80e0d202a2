//! `job files`: the files that an apply wrote or removed.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use tfleet_client::Client;
use tfleet_files::Context;
use tfleet_local::home_path;
use tfleet_sources::{ChangedFiles, Destination, Entry};
use tfleet_types::{JobId, Problem, quoted};

use super::Outcome;
use super::job::finished;
use crate::args::FilesArgs;
use crate::changed_files::{FileView, deliver, download};
use crate::failure::{FAILURE, Failure};
use crate::ui;
use crate::ui::Output;

pub(super) async fn run(args: FilesArgs, client: &Client, output: Output) -> Outcome {
    let FilesArgs { job, path, into } = args;
    if path.is_some() && output.json {
        return Err(Failure::usage("a file is not a JSON document", "leave out --json"));
    }
    if !finished(client, &job).await?.has_changed_files && path.is_none() {
        output.result(&Vec::new(), |views| table(views))?;
        return Ok(ExitCode::SUCCESS);
    }
    let files = download(client, &job).await?;
    match (path, into) {
        (Some(path), _) => print(&job, &files, &path)?,
        (None, Some(dir)) => {
            let views = deliver(&job, &files, &destination(&dir, &files)?);
            output.result(&views, |_| String::new())?;
            if views.iter().any(|view| view.skipped.is_some()) {
                return Ok(ExitCode::from(FAILURE));
            }
        }
        (None, None) => {
            let views: Vec<_> = files.changes().iter().filter_map(FileView::of).collect();
            output.result(&views, |views| table(views))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn destination(dir: &Path, files: &ChangedFiles) -> Result<Destination, Problem> {
    let top = fs::create_dir_all(dir).and_then(|()| dir.canonicalize()).doing("make", dir)?;
    Ok(Destination {
        root: top.join(files.root()).components().collect(),
        writable: vec![top.clone()],
        excluded: home_path().iter().flat_map(|home| home.canonicalize()).collect(),
        top,
    })
}

fn print(job: &JobId, files: &ChangedFiles, path: &str) -> Result<(), Problem> {
    let change = files.changes().iter().find(|change| change.path == path);
    let Some(Entry::File { sha256, size, .. }) = change.and_then(|it| it.after.as_ref()) else {
        let problem = Problem::not_found(format!("{job} wrote no file {}", quoted(path)));
        return Err(problem.hint(format!("`tfleet job files {job}` lists those that it did")));
    };
    let mut content = files.content(sha256, *size).doing("read", path.as_ref())?;
    let mut stdout = io::stdout().lock();
    ui::written(io::copy(&mut content, &mut stdout).and_then(|_| stdout.flush()))
}

fn table(views: &[FileView]) -> String {
    let row = |view: &FileView| {
        let change = match view.now {
            Some(Entry::File { size, mode, .. }) => format!("{size} bytes, mode {mode:04o}"),
            Some(Entry::Link { target }) => format!("a link to {}", target.display()),
            Some(Entry::Directory { .. }) => "a directory".to_owned(),
            None => "removed".to_owned(),
        };
        [view.path.to_owned(), change]
    };
    ui::table(["PATH", "CHANGE"], views.iter().map(row), "No changed files.")
}
