//! Renders a pull state as a comment and commit statuses.

mod comment;
mod diff;
mod downstream;
mod statuses;
#[cfg(test)]
mod tests;

use tfleet_config::ApplyTime;
use tfleet_types::{Changes, JobId};

pub(crate) use self::comment::{Excerpts, marker};
pub(crate) use self::diff::excerpt;
use crate::decide::PullState;
use crate::root::Plan;

pub(crate) struct View<'a> {
    pub(crate) state: &'a PullState<'a>,
    /// Where people reach the server, if that is known.
    pub(crate) server: Option<&'a str>,
}

impl View<'_> {
    fn link(&self, job: &JobId) -> Option<String> {
        let pull_record = &self.state.pull_record;
        let (repository, key) = (&pull_record.subject.repository, pull_record.link_key(job));
        Some(format!("{}/links/{repository}/{job}?key={}", self.server?, key.expose()))
    }

    /// When the plans of this pull request or branch are applied, if ever.
    fn apply_time(&self) -> ApplyTime {
        let PullState { pull_record, repository, .. } = self.state;
        match (&pull_record.round, pull_record.subject.pull()) {
            (Some(round), Some(_)) if repository.may_apply(&round.base) => repository.pulls.apply,
            _ if self.state.applies_pushes() => ApplyTime::AfterMerge,
            _ => ApplyTime::Never,
        }
    }
}

/// A plan's counts, where a replacement is neither an add nor a destroy.
#[derive(Default, Clone, Copy)]
struct Counts {
    destroy: u32,
    replace: u32,
    change: u32,
    add: u32,
    import: u32,
    forget: u32,
    changes_outputs: bool,
}

impl Counts {
    fn sum(all: impl Iterator<Item = (Changes, u32)>) -> Self {
        all.fold(Self::default(), |sum, (Changes { add, change, destroy }, replacements)| Self {
            destroy: sum.destroy.saturating_add(destroy.saturating_sub(replacements)),
            replace: sum.replace.saturating_add(replacements),
            change: sum.change.saturating_add(change),
            add: sum.add.saturating_add(add.saturating_sub(replacements)),
            ..sum
        })
    }

    fn of<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> Self {
        let plans = Vec::from_iter(plans);
        let counts = Self::sum(plans.iter().map(|it| (it.summary.changes, it.replacements)));
        plans.iter().fold(counts, |sum, Plan { summary, .. }| Self {
            import: sum.import.saturating_add(summary.imports),
            forget: sum.forget.saturating_add(summary.forgets),
            changes_outputs: sum.changes_outputs || !summary.changed_outputs.is_empty(),
            ..sum
        })
    }

    fn parts(self) -> Vec<String> {
        let Self { destroy, replace, change, add, import, forget, .. } = self;
        let verbs = ["destroy", "replace", "change", "add", "import", "forget"];
        let counts = [destroy, replace, change, add, import, forget].into_iter().zip(verbs);
        counts.filter(|(count, _)| *count > 0).map(|(n, verb)| format!("{n} to {verb}")).collect()
    }

    /// Describes the counts. At least one of the plans must have changes.
    fn words(self) -> String {
        match self.parts() {
            parts if !parts.is_empty() => parts.join(", "),
            _ if self.changes_outputs => "outputs change".into(),
            _ => "changes to the state alone".into(),
        }
    }
}
