//! The queue's depth, and how long jobs waited, over time.

use std::time::Duration;

use maud::{Markup, html};
use tfleet_types::{Timestamp, millis};

use crate::widgets;
use crate::widgets::{count, format_duration};

const BARS: usize = 60;

/// One job's time in the queue.
pub(crate) struct Wait {
    pub(crate) from: Timestamp,
    /// When it stopped waiting for its workspace or for approval.
    pub(crate) ready: Option<Timestamp>,
    pub(crate) until: Timestamp,
}

pub(crate) struct History {
    pub(crate) from: Timestamp,
    pub(crate) until: Timestamp,
    pub(crate) waits: Vec<Wait>,
    /// Whether the history starts later than requested, because there were too many jobs.
    pub(crate) is_cut: bool,
}

impl History {
    fn bar_of(&self, at: Timestamp) -> usize {
        let share =
            millis(at.since(self.from)) * BARS as u64 / millis(self.until.since(self.from)).max(1);
        (share as usize).min(BARS - 1)
    }

    fn shown(&self) -> impl Iterator<Item = &Wait> {
        self.waits.iter().filter(|wait| wait.until >= self.from)
    }

    /// For each bar, the most jobs that were waiting at once.
    fn depths(&self) -> [u64; BARS] {
        // Even a job that started at once has waited for an instant.
        let edges = |wait: &Wait| {
            [(wait.from, 1), (wait.until.max(wait.from + Duration::from_millis(1)), -1)]
        };
        let mut edges: Vec<_> = self.shown().flat_map(edges).collect();
        edges.sort();
        let (mut bars, mut depth) = ([0; BARS], 0_u64);
        for (&(at, step), &(next, _)) in edges.iter().zip(edges.iter().skip(1)) {
            depth = depth.saturating_add_signed(step);
            bars[self.bar_of(at)..=self.bar_of(next)]
                .iter_mut()
                .for_each(|bar| *bar = depth.max(*bar));
        }
        bars
    }

    /// The longest wait for a runner that ended in each bar, in milliseconds.
    fn longest(&self) -> [u64; BARS] {
        let mut bars = [0; BARS];
        for wait in self.shown() {
            let bar = &mut bars[self.bar_of(wait.until)];
            *bar = millis(wait.until.since(wait.ready.unwrap_or(wait.until))).max(*bar);
        }
        bars
    }

    pub(crate) fn charts(&self) -> Markup {
        html! {
            .columns {
                (self.chart("Jobs waiting", self.depths(), |jobs| count(jobs as usize, "job")))
                (self.chart("Wait for a runner", self.longest(), |ms| format_duration(Duration::from_millis(ms))))
            }
            @if self.is_cut { p.quiet { "These show the newest " (count(self.waits.len(), "job")) "." } }
        }
    }

    fn chart(&self, title: &str, bars: [u64; BARS], in_words: fn(u64) -> String) -> Markup {
        let most = bars.into_iter().max().unwrap_or_default();
        let peak = format!("at most {}", in_words(most));
        html! {
            figure.card.chart {
                figcaption { b { (title) } span.quiet { (peak) } }
                svg viewBox={ "0 0 " (BARS * 10) " 100" } preserveAspectRatio="none" role="img" aria-label={ (title) ": " (peak) } {
                    @for (number, value) in bars.into_iter().enumerate().filter(|(_, value)| *value > 0) {
                        @let height = (value * 100 / most).max(2);
                        rect x=(number * 10 + 1) y=(100 - height) width="8" height=(height) { title { (in_words(value)) } }
                    }
                }
                p.quiet { (widgets::time(self.from, self.until)) span { "now" } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_counts_only_jobs_that_waited_at_the_same_time() {
        let at = |seconds: u64| Timestamp::from_millis(seconds * 1000);
        let waits = [(5, 8), (50, 111), (112, 113), (114, 125), (121, 122), (141, 141)];
        let wait = |(from, until): (u64, u64)| Wait {
            from: at(from),
            ready: Some(at(from.max(70))),
            until: at(until),
        };
        let waits = waits.map(wait).into();
        let history = History { from: at(100), until: at(700), waits, is_cut: false };
        assert_eq!(history.depths()[..6], [1, 1, 2, 0, 1, 0]);
        assert_eq!(history.longest()[..4], [0, 41_000, 11_000, 0]);
    }
}
