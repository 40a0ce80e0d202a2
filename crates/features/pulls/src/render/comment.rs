//! A pull request's one comment.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use tfleet_types::Enforcement;
use tfleet_types::shell_word;

use tfleet_config::ApplyTime;
use tfleet_ports::StatusState;
use tfleet_types::{JobId, RepositoryName};

use super::diff::diff_block;
use super::{Counts, View};
use crate::limits::ERROR_BYTES;
use crate::markdown::{code, codes, counted, plain_block};
use crate::pull_record::{Closure, RootSearch, Round, RoundKind, ShortList};
use crate::root::{Root, Step};

/// The starts of plans' diffs, by job.
pub(crate) type Excerpts = BTreeMap<JobId, Vec<(char, String)>>;

/// A collapsed section smaller than this would show too little to be worth opening.
const LEAST_DETAIL_BYTES: usize = 2500;
/// For the lines that say what was left out.
const RESERVED_BYTES: usize = 400;

const HELP: &str = "\
| Comment | Does |
| --- | --- |
| `tfleet plan` | Plans again, or plans what waits to be asked for |
| `tfleet apply` | Applies the plans above, in order |
| `tfleet apply --override \"REASON\"` | The same without the requirements; for admins, and recorded |
| `tfleet cancel` | Stops plans and applies |
| `tfleet unlock` | Discards the plans, and frees the workspaces that this pull request holds |

Each takes roots by name, directory or glob, as in `tfleet apply envs/dev/*`, and `-w WORKSPACE` and `--tag TAG`.
";

/// The hidden first line of the comment, by which tfleet finds it again.
pub(crate) fn marker(repository: &RepositoryName) -> String {
    format!("<!-- tfleet: {repository} -->")
}

fn error_of(root: &Root) -> Option<&str> {
    match &root.step {
        Step::PlanFailed { error, .. } | Step::ApplyFailed { error, .. } => Some(error),
        _ => None,
    }
}

fn remarks(title: &str, ShortList { first, more }: &ShortList) -> Option<String> {
    let items: String = first.iter().map(|text| format!("- {}\n", code(text))).collect();
    let more = if *more > 0 { format!("- and {more} more\n") } else { String::new() };
    (!first.is_empty()).then(|| format!("**{title}**\n{items}{more}"))
}

impl View<'_> {
    /// Whether there is enough to report to add a comment, if there is none yet.
    pub(crate) fn has_something_to_say(&self) -> bool {
        let pull_record = &self.state.pull_record;
        let of_round = |round: &Round| {
            matches!(round.root_search, RootSearch::Fork | RootSearch::Failed { job: Some(_), .. })
                || !round.removed.first.is_empty()
                || !round.warnings.first.is_empty()
        };
        pull_record.shows_help
            || !pull_record.answers.is_empty()
            || self.state.shown().next().is_some()
            || pull_record.live_round().is_some_and(of_round)
    }

    /// Roots that destroy come first, then those that failed, those with changes, and those that
    /// nobody asked to plan.
    fn by_urgency(&self) -> Vec<&Root> {
        let mut roots: Vec<_> = self.state.shown().collect();
        roots.sort_by_key(|root| {
            let Counts { destroy, replace, .. } = Counts::of(root.plan());
            let changes = root.plan().is_none_or(|plan| plan.summary.has_changes);
            let is_asked = changes && root.step != Step::Unasked;
            Reverse((destroy.saturating_add(replace), error_of(root).is_some(), is_asked, changes))
        });
        roots
    }

    fn with_details(&self) -> Vec<&Root> {
        let mut roots = self.by_urgency();
        roots.retain(|it| {
            error_of(it).is_some()
                || it.plan().is_some_and(|it| it.summary.has_changes || it.policy_level.is_some())
        });
        roots
    }

    /// The plans whose diffs a comment of `max_bytes` can show.
    pub(crate) fn shown_plans(&self, max_bytes: usize) -> Vec<&JobId> {
        let roots = self.with_details().into_iter().take(max_bytes / LEAST_DETAIL_BYTES);
        roots.filter(|it| error_of(it).is_none()).filter_map(|it| Some(&it.plan()?.job)).collect()
    }

    /// Renders the comment. It fits in `max_bytes`, provided that is at least 60,000.
    pub(crate) fn comment(&self, excerpts: &Excerpts, max_bytes: usize) -> String {
        let (mut text, end) = (self.opening().join("\n\n") + "\n\n", self.closing().join("\n\n"));
        let room = |text: &str| max_bytes.saturating_sub(text.len() + end.len() + RESERVED_BYTES);
        let downstream = self.downstream();
        let fits = downstream.len() < room(&text) / 2;
        text += &self.table(room(&text) / 2 - if fits { downstream.len() } else { 0 });
        text +=
            if fits { &downstream } else { "There is no room for the downstream previews.\n\n" };

        let detailed = self.with_details();
        for (done, root) in detailed.iter().enumerate() {
            let left = detailed.len() - done;
            if room(&text) < LEAST_DETAIL_BYTES || done == max_bytes / LEAST_DETAIL_BYTES {
                text += &format!("There is no room for the details of {left} more.\n\n");
                break;
            }
            text += &self.details(root, excerpts, (room(&text) / left).max(LEAST_DETAIL_BYTES));
        }
        text + &end
    }

    fn opening(&self) -> Vec<String> {
        let pull_record = &self.state.pull_record;
        let mut parts =
            vec![marker(&pull_record.subject.repository), format!("### {}", self.title())];
        if let Some(round) = &pull_record.round {
            parts.push(self.commits_line(round));
            parts.extend(remarks("Removed, but their resources stay", &round.removed));
            parts.extend(remarks("Warnings", &round.warnings));
        }
        parts.extend(pull_record.answers.iter().map(|answer| format!("> {answer}")));
        parts
    }

    fn title(&self) -> String {
        let (plans, about_plans) = self.plans_verdict();
        let has_applied =
            |root: &Root| root.plan().is_some() && !matches!(root.step, Step::Planned { .. });
        let text = match self.state.pull_record.round.as_ref().map(|round| &round.root_search) {
            None => return "tfleet".into(),
            Some(RootSearch::Fork | RootSearch::Draft) => "Not planned".into(),
            Some(RootSearch::Wanted | RootSearch::Running { .. }) => {
                "Finding the affected roots".into()
            }
            Some(RootSearch::Failed { .. }) => "Could not find the affected roots".into(),
            Some(RootSearch::Done { .. }) => match self.applies_verdict(plans) {
                (StatusState::Pending, _) if !self.state.shown().any(Root::is_applying) => {
                    about_plans
                }
                (_, about_applies) if self.state.shown().any(has_applied) => about_applies,
                _ => about_plans,
            },
        };
        format!("tfleet · {text}")
    }

    /// Says which commits were planned, and what blocks planning.
    fn commits_line(&self, round: &Round) -> String {
        let (head, base) = (round.head.short(), code(round.base.short()));
        let at = round.base_commit.as_ref().map(|commit| format!(" at `{}`", commit.short()));
        let at = at.unwrap_or_default();
        let commits = match round.kind {
            RoundKind::Merged { .. } => format!("Merged. These plans are of {base}{at}."),
            _ => format!("For `{head}` on top of {base}{at}."),
        };
        match (&round.root_search, self.state.pull_record.live_round()) {
            (_, None) => format!("{commits} {}", self.after_closing()),
            (RootSearch::Fork, _) => format!(
                "This comes from a fork, and a plan runs its code. A maintainer who has read the \
                 change can comment:\n```text\ntfleet plan --commit {}\n```",
                round.head
            ),
            (RootSearch::Draft, _) => {
                "A draft is planned when someone comments `tfleet plan`.".into()
            }
            (RootSearch::Failed { error, .. }, _) => {
                let error = plain_block(error, ERROR_BYTES + 200);
                format!("{commits}\n{error}Comment `tfleet plan` to try again.")
            }
            _ => commits,
        }
    }

    fn after_closing(&self) -> String {
        let names = |wanted: fn(&Root) -> bool| -> Vec<_> {
            self.state
                .roots
                .iter()
                .filter(|it| wanted(it))
                .map(|it| it.found.name.clone())
                .collect()
        };
        let (touched, unapplied) =
            (names(|it| it.touched), names(|it| !it.is_settled() && !it.is_optional()));
        match self.state.pull_record.closure {
            Some(Closure::Merged)
                if unapplied.is_empty() || self.apply_time() == ApplyTime::Never =>
            {
                "**Merged.**".into()
            }
            Some(Closure::Merged) => format!(
                "**Merged without applying {}.** Comment `tfleet plan` to plan the base branch here.",
                codes(&unapplied)
            ),
            _ if touched.is_empty() => "**Closed**, and its plans are discarded.".into(),
            _ => format!("**Closed, but what was applied to {} is still there.**", codes(&touched)),
        }
    }

    fn table(&self, max_bytes: usize) -> String {
        let roots = self.by_urgency();
        if roots.is_empty() {
            return String::new();
        }
        let mut text = String::from(
            "| Root | Destroy | Replace | Change | Add | Status | Workspace |\n\
             | --- | ---: | ---: | ---: | ---: | --- | --- |\n",
        );
        for (done, root) in roots.iter().enumerate() {
            let row = self.row(root);
            if text.len() + row.len() > max_bytes {
                text += &format!("| and {} more | | | | | | |\n", roots.len() - done);
                break;
            }
            text += &row;
        }
        text + "\n"
    }

    fn row(&self, root: &Root) -> String {
        let Counts { destroy, replace, change, add, .. } = Counts::of(root.plan());
        let cell = |count: u32, mark: &str| match count {
            0 => String::new(),
            _ => format!("{mark}{count}{mark}"),
        };
        let counts = [cell(destroy, "**"), cell(replace, "**"), cell(change, ""), cell(add, "")];
        let status = match &root.step {
            Step::Planning { .. } => "Planning",
            Step::Applying { .. } => "Applying",
            _ if root.outdated => "To be planned again",
            Step::Void | Step::Unasked => "Not planned",
            Step::PlanFailed { .. } => "❌ Plan failed",
            Step::Planned { .. } if root.is_settled() => "No changes",
            Step::Planned { .. } if root.apply_request.is_some() => "Waits for its turn",
            Step::Planned { .. } => "Planned",
            Step::ApplyFailed { unspent: true, .. } => "❌ Not applied",
            Step::ApplyFailed { .. } => "❌ Apply failed",
            Step::Applied { .. } => "✅ Applied",
            Step::Canceled => "Canceled",
        };
        let mut notes = vec![self.linked(status, root.latest_job())];
        if root.is_optional() && root.unspent_plan().is_some() && !root.is_settled() {
            notes.push(format!(
                "Removed. Only {} destroys it.",
                code(&format!("tfleet apply {}", shell_word(&root.found.name)))
            ));
        }
        notes.extend(root.unspent_plan().and_then(|plan| plan.policy_level).map(|level| {
            format!(
                "{} A policy {}.",
                if level == Enforcement::HardMandatory { "❌" } else { "⚠️" },
                level.consequence()
            )
        }));
        notes.extend(root.note.clone().filter(|_| !root.is_settled()));
        if let Some(pull) =
            self.state.holder_of(root).filter(|_| self.state.pull_record.live_round().is_some())
        {
            let sign = self.state.repository.forge().map_or('#', |forge| forge.kind.pull_sign());
            notes.push(format!("🔒 Held by {sign}{pull}, which is applied but not merged."));
        }
        let mut workspace = code(root.workspace.as_str());
        if root.unspent_plan().is_some_and(|plan| plan.has_no_state) {
            workspace += " · **no state yet**";
        }
        let (name, counts, notes) = (code(&root.found.name), counts.join(" | "), notes.join(" · "));
        format!("| {name} | {counts} | {notes} | {workspace} |\n")
    }

    pub(super) fn linked(&self, words: &str, job: Option<&JobId>) -> String {
        let url = job.and_then(|job| self.link(job));
        url.map_or_else(|| words.to_owned(), |url| format!("[{words}]({url})"))
    }

    fn details(&self, root: &Root, excerpts: &Excerpts, max_bytes: usize) -> String {
        let (error, plan) = (error_of(root), root.plan().map(|plan| &plan.job));
        let (gist, whole, job) = match error {
            Some(_) => ("failed".to_owned(), "Full log", root.latest_job()),
            None => (Counts::of(root.plan()).words(), "Full plan", plan),
        };
        let because = root.found.because.first().map(|file| format!("Reached by {}", code(file)));
        let source = job.map(|job| format!("{} (`{job}`)", self.linked(whole, Some(job))));
        let facts: Vec<_> = source.into_iter().chain(because).collect();
        // Inside `<summary>`, forges render Markdown only between blank lines.
        let name = code(&root.found.name);
        let start = format!(
            "<details><summary>\n\n{name}: {gist}\n\n</summary>\n\n{}\n\n",
            facts.join(" · ")
        );
        let review =
            root.unspent_plan().map(|plan| plan.review.join("\n")).filter(|it| !it.is_empty());
        let start = start
            + &review.map(|lines| plain_block(&lines, LEAST_DETAIL_BYTES / 2)).unwrap_or_default();
        let end = "\n</details>\n\n";
        let room = max_bytes.saturating_sub(start.len() + end.len());
        let body = match (error, plan.and_then(|job| excerpts.get(job))) {
            (Some(error), _) => plain_block(error, room),
            (None, Some(excerpt)) => diff_block(excerpt, room),
            (None, None) => String::new(),
        };
        start + &body + end
    }

    fn closing(&self) -> Vec<String> {
        let pull_record = &self.state.pull_record;
        let mut parts = Vec::new();
        for record in &pull_record.overrides {
            let (by, commit, reason) =
                (code(&record.by), record.commit.short(), code(&record.reason));
            parts.push(format!("⚠️ {by} set the requirements aside for `{commit}`: {reason}"));
        }
        if let held @ 1.. = self.state.own_holds().count() {
            let held = counted(held, "workspace");
            parts.push(format!("🔒 This holds {held} until it is merged, closed or unlocked."));
        }
        parts.extend(self.next_step().map(str::to_owned));
        parts.extend(pull_record.shows_help.then(|| HELP.to_owned()));
        parts
    }

    fn next_step(&self) -> Option<&'static str> {
        let (pull_record, roots) = (&self.state.pull_record, self.state.shown());
        if !matches!(pull_record.root_search()?, RootSearch::Done { .. }) || self.state.is_busy() {
            return None;
        }
        let mut roots = roots.filter(|root| !root.is_optional());
        let is_due = |root: &Root| {
            root.unspent_plan()
                .is_some_and(|it| it.policy_level != Some(Enforcement::HardMandatory))
                && !root.is_settled()
        };
        Some(match self.apply_time() {
            _ if roots.clone().any(|root| root.step == Step::Unasked) => {
                "Comment `tfleet plan` to plan all of these, or name some."
            }
            _ if !roots.clone().any(is_due) => roots
                .any(|root| !root.is_settled())
                .then_some("Push a fix, or comment `tfleet plan` to try again.")?,
            ApplyTime::Never => "tfleet only plans here.",
            ApplyTime::AfterMerge if pull_record.closure.is_none() => {
                "Merging applies these plans."
            }
            _ => "Comment `tfleet apply` to apply these plans, or `tfleet help` for more.",
        })
    }
}
