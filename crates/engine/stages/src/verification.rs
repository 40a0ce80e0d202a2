//! Checks that a saved plan is the one that people and policies were shown.
//!
//! The root's own code, such as an `external` data source, runs beside the files of its plan, and can
//! swap them. The apply runs none of that code before this check.

use std::path::Path;

use serde_json::Value;
use tfleet_files::{read_json, read_lossy};
use tfleet_types::{Digest, PlanSummary, Problem, ProblemCode, Result, limits, without_indexes};

use crate::{Root, fingerprint, show};

/// The engines list some things in an order that differs from run to run.
fn hash_in_any_order(value: &Value) -> Digest {
    let mut parts: Vec<_> = match value {
        Value::Array(items) => items.iter().map(|it| hash_in_any_order(it).to_string()).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| format!("{key:?}{}", hash_in_any_order(it))).collect()
        }
        scalar => return Digest::of(scalar.to_string()),
    };
    parts.sort_unstable();
    Digest::of(format!("[{}", parts.concat()))
}

/// The lines that say what happens to which resource. The rest of a diff may be masked differently now.
fn headings(diff: &Path) -> Result<Vec<String>> {
    let text = read_lossy(diff, limits::ARTIFACT_BYTES)?;
    Ok(text
        .lines()
        .filter(|line| line.starts_with("  # ") && crate::plan::is_heading(line))
        .map(without_indexes)
        .collect())
}

impl Root {
    pub async fn check_is_reviewed(
        &self,
        summary: &PlanSummary,
        json: &Path,
        diff: &Path,
    ) -> Result<()> {
        let (own_json, own_diff) =
            tokio::try_join!(self.show_plan_json(), self.show_plan("-no-color", "plan.txt"))?;
        let counts = |it: &PlanSummary| (it.changes, it.imports, it.forgets);
        let whole = |path| read_json(path).map(|value| hash_in_any_order(&value));
        let differing = if fingerprint(&own_json)? != fingerprint(json)?
            || whole(&own_json)? != whole(json)?
        {
            "JSON"
        } else if counts(&read_json::<show::Plan>(&own_json)?.summary(true)) != counts(summary) {
            "counts"
        } else if headings(&own_diff)? != headings(diff)? {
            "diff"
        } else {
            return Ok(());
        };
        Err(Problem::new(ProblemCode::Forbidden, format!("the saved plan does not match the {differing} that was reviewed, so nothing was applied"))
            .hint("code in the root may have altered the plan's files; read the root before you plan it again"))
    }
}
