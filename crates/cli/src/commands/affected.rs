//! `affected`.

use std::path::Path;
use std::process::ExitCode;

use tfleet_affected::{Affected, AffectedRoot, affected};

use super::Outcome;
use crate::ui;
use crate::ui::{Output, or_dash};

/// How many of a root's files the table names.
const FILES_SHOWN: usize = 3;

pub(super) async fn run(base: &str, output: Output) -> Outcome {
    let affected = affected(Path::new("."), base).await?;
    output.result(&affected, describe)?;
    for root in &affected.removed {
        ui::warn(&format!("root {root} was removed; its resources stay until they are destroyed"));
    }
    for AffectedRoot { name, refusal, .. } in &affected.roots {
        refusal.iter().for_each(|cause| ui::warn(&format!("root {name} cannot be run: {cause}")));
    }
    affected.warnings.iter().for_each(|warning| ui::warn(warning));
    Ok(ExitCode::SUCCESS)
}

fn describe(affected: &Affected) -> String {
    let row = |AffectedRoot { name, because, after_names, manual, .. }: &AffectedRoot| {
        let mut files: Vec<_> = because.iter().take(FILES_SHOWN).cloned().collect();
        let more = because.len() - files.len();
        files.extend((more > 0).then(|| format!("and {more} more")));
        let after = after_names.iter().cloned().reduce(|all, next| format!("{all}, {next}"));
        let name = if *manual { format!("{name} (manual)") } else { name.clone() };
        [name, or_dash(after), files.join(", ")]
    };
    ui::table(["ROOT", "AFTER", "BECAUSE"], affected.roots.iter().map(row), "No root is affected.")
}
