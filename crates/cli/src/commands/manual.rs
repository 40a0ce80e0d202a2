//! `completions` and `man`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;
use tfleet_files::Context;

use super::Outcome;
use crate::args::Arguments;
use crate::ui;

pub(super) fn completions(shell: Shell) -> Outcome {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "tfleet", &mut script);
    ui::written(std::io::stdout().write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn man_pages(dir: &Path) -> Outcome {
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(Arguments::command(), dir))
        .doing("write in", dir)?;
    Ok(ExitCode::SUCCESS)
}
