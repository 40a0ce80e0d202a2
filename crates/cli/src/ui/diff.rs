//! Colours for a plan's diff.

use tfleet_types::{DiffReader, Mark, Marked};

use super::{BOLD, CYAN, GREEN, RED, YELLOW, paint};

/// Colours a plan's diff, line by line.
#[derive(Default)]
pub(super) struct DiffPainter(DiffReader);

impl DiffPainter {
    pub(super) fn paint(&mut self, line: &str) -> String {
        let Some(Marked { mark, indent, symbol, rest }) = self.0.read(line) else {
            let is_title = line.starts_with("  # ") || line.starts_with("Plan: ");
            return if is_title { paint(BOLD, line) } else { line.to_owned() };
        };
        let style = match mark {
            Mark::Destroy | Mark::Replace | Mark::Forget => RED,
            Mark::Update => YELLOW,
            Mark::Create => GREEN,
            Mark::Read => CYAN,
        };
        format!("{indent}{}{rest}", paint(style, symbol))
    }
}
