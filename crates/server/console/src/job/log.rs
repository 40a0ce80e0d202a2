//! The log tab of a job's page.

use maud::{Markup, html};
use tfleet_api_types::{JobView, LogQuery};
use tfleet_types::{DiffReader, LogKind, LogLine, Step, StepStatus};

use super::{follow, plan};
use crate::failure::Failure;
use crate::visitor::Visitor;
use crate::widgets;

/// The most bytes of log in one response. As HTML they must still fit in Lambda's 6 MB limit.
pub(super) const ROOM: usize = 512 * 1024;

/// Shows the end of the log, unless the query says where to start.
pub(super) async fn tab(visitor: &Visitor, job: &JobView) -> Result<Markup, Failure> {
    let query = visitor.query.optional("from")?.map(|from| LogQuery { from, revision: None });
    let read =
        visitor.control.jobs().read_log_lines(visitor.who(), &job.id, query.as_ref(), ROOM).await?;
    Ok(html! {
        @if read.chunks.start > 0 {
            p.quiet { "Earlier lines are left out. " a href="?tab=log&from=0" { "Read from the start" } }
        }
        @if read.lines.is_empty() && job.status.is_final() { (widgets::empty("The log is empty.")) } @else {
            pre #lines .log.card role="log" aria-label="Log" { (lines(&read.lines)) }
        }
        @if read.more {
            p.actions { a.button rel="next" href={ "?tab=log&from=" (read.chunks.end) } { "More" } }
        } @else if !job.status.is_final() {
            (follow(job, Some(read.chunks.end), "", 0.0))
        }
    })
}

pub(super) fn lines(lines: &[LogLine]) -> Markup {
    let mut reader = DiffReader::default();
    html! {
        @for stage in lines.chunk_by(|a, b| a.stage == b.stage) {
            div data-stage=[stage.first().map(|line| line.stage.as_str())] {
                @for line in stage {
                    @if line.kind == LogKind::Diff { (plan::line(&mut reader, &line.text)) }
                    @else if let Some(class) = colour_of(line) { span class=(class) { (line.text) } }
                    @else { (line.text) }
                    "\n"
                }
            }
        }
    }
}

/// Colours a line by its kind. Logs have no ANSI codes, since one could split a secret and defeat
/// masking.
fn colour_of(line: &LogLine) -> Option<&'static str> {
    Some(match (line.kind, &line.step) {
        (LogKind::Error, _) | (_, Some(Step { status: StepStatus::Failed, .. })) => "red",
        (LogKind::Warning, _) => "yellow",
        (_, Some(Step { status: StepStatus::Started, .. })) => "blue",
        (_, Some(Step { status: StepStatus::Finished, .. })) => "green",
        (_, None) => return None,
    })
}
