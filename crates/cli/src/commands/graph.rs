//! `graph`.

use std::path::Path;
use std::process::ExitCode;

use tfleet_files::read_text;
use tfleet_topology as topology;
use tfleet_types::limits;

use super::Outcome;
use crate::ui;
use crate::ui::Output;

pub(super) fn run(show: &Path, dot: &Path, output: Output) -> Outcome {
    let (show, dot) = (read_text(show, limits::STATE_BYTES)?, read_text(dot, limits::STATE_BYTES)?);
    let topology = topology::convert(&show, &dot)?;
    topology.warnings.iter().for_each(|warning| ui::warn(warning));
    output.result(&topology, ui::describe_topology)?;
    Ok(ExitCode::SUCCESS)
}
