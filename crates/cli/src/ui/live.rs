//! Shows a running job: its log, a line for each finished stage and, at a terminal, a spinner for
//! the current stage.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tfleet_api_types::JobView;
use tfleet_types::{LogKind, LogLine, Stage, StageName, StageStatus};

use super::diff::DiffPainter;
use super::{DIM, GREEN, Output, RED, YELLOW, note, paint, plain, seconds};

pub(crate) struct LiveView {
    output: Output,
    /// Draws nothing unless standard error is a terminal.
    ticker: ProgressBar,
    diff: DiffPainter,
    attempt: u32,
    stages_shown: usize,
    waiting_for: Option<String>,
    wait_explained: bool,
}

impl LiveView {
    pub(crate) fn new(output: Output) -> Self {
        let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
        let ticker = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        ticker.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        if !ticker.is_hidden() {
            ticker.enable_steady_tick(Duration::from_millis(100));
        }
        let diff = DiffPainter::default();
        Self {
            output,
            ticker,
            diff,
            attempt: 0,
            stages_shown: 0,
            waiting_for: None,
            wait_explained: false,
        }
    }

    pub(crate) fn begin_next_job(&mut self) {
        (self.attempt, self.stages_shown) = (0, 0);
    }

    pub(crate) fn show_lines(&mut self, job: &JobView, lines: &[LogLine]) {
        for lines in lines.chunk_by(|a, b| a.stage == b.stage) {
            self.show_ended_stages(job, Some(lines[0].stage));
            let text: String = lines.iter().map(|line| self.paint(line) + "\n").collect();
            self.ticker.suspend(|| self.output.aside(&text));
        }
    }

    fn paint(&mut self, line: &LogLine) -> String {
        let text = plain(&line.text);
        match line.kind {
            LogKind::Diff => self.diff.paint(&text),
            LogKind::Error if text.starts_with("Error: ") => paint(RED, text),
            LogKind::Warning if !text.starts_with(' ') => paint(YELLOW, text),
            _ => text,
        }
    }

    pub(crate) fn show_status(&mut self, job: &JobView) {
        self.show_ended_stages(job, None);
        if self.waiting_for != job.waiting_for {
            (self.waiting_for, self.wait_explained) = (job.waiting_for.clone(), false);
        }
        let running = job.stages.iter().find(|stage| stage.status == StageStatus::Running);
        let doing = match (&job.waiting_for, running) {
            (Some(reason), _) => format!("waiting for {}", plain(reason)),
            (None, Some(stage)) => stage.name.as_str().to_owned(),
            (None, None) => String::new(),
        };
        if self.ticker.message() != doing {
            self.ticker.reset_elapsed();
            self.ticker.set_message(doing);
        }
    }

    /// Prints once why the job is waiting, if there is no spinner to show it.
    pub(crate) fn explain_wait(&mut self) {
        if let Some(reason) =
            self.waiting_for.as_ref().filter(|_| self.ticker.is_hidden() && !self.wait_explained)
        {
            note(&format!("Waiting for {}", plain(reason)));
            self.wait_explained = true;
        }
    }

    /// Shows the stages that have ended, up to the one called `before`.
    fn show_ended_stages(&mut self, job: &JobView, before: Option<StageName>) {
        if job.attempts != self.attempt {
            if self.stages_shown > 0 {
                self.ticker.suspend(|| {
                    note(&paint(YELLOW, "The job's runner was lost; retrying on another runner"))
                });
            }
            (self.attempt, self.stages_shown) = (job.attempts, 0);
        }
        // Track stages by position, because a template import runs some stages twice.
        let unshown = job.stages.get(self.stages_shown..).unwrap_or_default();
        let end =
            before.map(|name| unshown.iter().position(|stage| stage.name == name).unwrap_or(0));
        let unshown = &unshown[..end.unwrap_or(unshown.len())];
        for line in unshown.iter().map_while(ended_stage) {
            self.ticker.suspend(|| note(&line));
            self.stages_shown += 1;
        }
    }
}

/// The line for a finished stage. Returns `None` if the stage is pending, running or skipped.
pub(super) fn ended_stage(stage: &Stage) -> Option<String> {
    let (mark, word) = match stage.status {
        StageStatus::Succeeded => (paint(GREEN, "✓"), ""),
        StageStatus::Failed => (paint(RED, "✗"), " failed"),
        StageStatus::Canceled => (paint(YELLOW, "✗"), " stopped"),
        StageStatus::Pending | StageStatus::Running | StageStatus::Skipped => return None,
    };
    let took = paint(DIM, seconds(Duration::from_millis(stage.duration_ms)));
    Some(format!("{mark} {}{word} {took}", stage.name.as_str()))
}
