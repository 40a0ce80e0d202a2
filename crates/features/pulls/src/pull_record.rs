//! The stored record of a pull request or tracked branch, apart from its roots.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tfleet_ports::StatusTarget;
use tfleet_types::{CommitHash, Digest, GitRef, JobId, Secret, Timestamp};

use crate::command::Command;
use crate::limits::{ANSWERS, REMEMBERED_COMMENTS};
use crate::markdown::code;
use crate::subject::VcsSubject;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PullRecord {
    #[serde(rename = "topic")]
    pub(crate) subject: VcsSubject,
    /// The secret from which the keys in links to jobs are derived.
    link_key: Secret,
    pub(crate) round: Option<Round>,

    pub(crate) closure: Option<Closure>,
    /// Someone has asked to plan all roots, so `pulls.ask_above` no longer applies.
    pub(crate) may_be_large: bool,
    /// Plan and apply commands that wait for the root search.
    pub(crate) requests: Vec<Request>,
    heard: BTreeSet<u64>,
    /// The latest comment that was an apply, a cancel or an unlock.
    #[serde(rename = "last_steered_by")]
    pub(crate) last_command_by: u64,
    /// When the pull request was last seen to have changed its base branch.
    pub(crate) retargeted_at: Option<Timestamp>,
    /// Roots that the pull request applied and then removed.
    pub(crate) abandoned: Vec<String>,
    /// Replies to commands, in Markdown, oldest first.
    pub(crate) answers: Vec<String>,
    pub(crate) shows_help: bool,
    pub(crate) overrides: Vec<Override>,
    pub(crate) comment: Option<PostedComment>,
    pub(crate) statuses: PostedStatuses,
    /// The commit or pipeline where some statuses may still be pending.
    #[serde(default)]
    pub(crate) posted_to: Option<StatusTarget>,
    /// The statuses posted on a merge queue's commit.
    #[serde(default)]
    pub(crate) queue_statuses: PostedStatuses,
    /// When a reconcile pass last changed something.
    pub(crate) active_at: Timestamp,
}

/// The hash of what each status was last set to, by its name.
pub(crate) type PostedStatuses = BTreeMap<String, Digest>;

/// The work on one commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Round {
    pub(crate) head: CommitHash,
    /// The target branch, as a full ref.
    pub(crate) base: GitRef,
    pub(crate) kind: RoundKind,
    #[serde(rename = "survey")]
    pub(crate) root_search: RootSearch,
    /// The base's commit at the last successful root search. All plans are valid for this commit.
    pub(crate) base_commit: Option<CommitHash>,
    pub(crate) removed: ShortList,
    pub(crate) warnings: ShortList,
    /// The pull request is to be merged once it is applied. Cleared when that has been tried.
    #[serde(default)]
    pub(crate) automerge: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum RoundKind {
    /// Plans the result of merging the head into the base.
    Proposed {
        head_ref: GitRef,
    },
    /// Plans the base, for the roots that the pull request changed.
    Merged {
        head_ref: GitRef,
        base_before: CommitHash,
    },
    Pushed {
        since: Option<CommitHash>,
    },
}

/// How far the search for affected roots has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "survey", rename_all = "snake_case")]
pub(crate) enum RootSearch {
    /// The pull request is from a fork, and waits for a maintainer's command.
    Fork,
    Draft,
    Wanted,
    Running {
        job: JobId,
        base_commit: CommitHash,
    },
    Failed {
        job: Option<JobId>,
        error: String,
    },
    Done {
        job: JobId,
    },
}

/// The first few of a list that may be long.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShortList {
    pub(crate) first: Vec<String>,
    pub(crate) more: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Closure {
    Closed,
    Merged,
}

/// A plan or apply command whose author's permission has been checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) command: Command,
    /// None when the merge itself asks for the apply.
    pub(crate) by: Option<String>,
    pub(crate) at: Timestamp,
    /// Whether the base branch has been read since the request arrived.
    pub(crate) base_checked: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Override {
    pub(crate) by: String,
    pub(crate) reason: String,
    pub(crate) commit: CommitHash,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PostedComment {
    pub(crate) id: u64,
    pub(crate) content: Digest,
    pub(crate) at: Timestamp,
}

impl PullRecord {
    pub(crate) fn new(subject: VcsSubject, link_key: Secret, now: Timestamp) -> Self {
        Self {
            subject,
            link_key,
            round: None,
            closure: None,
            may_be_large: false,
            requests: Vec::new(),
            heard: BTreeSet::new(),
            last_command_by: 0,
            retargeted_at: None,
            abandoned: Vec::new(),
            answers: Vec::new(),
            shows_help: false,
            overrides: Vec::new(),
            comment: None,
            statuses: PostedStatuses::new(),
            posted_to: None,
            queue_statuses: PostedStatuses::new(),
            active_at: now,
        }
    }

    /// The round, if jobs may still be started for it.
    pub(crate) fn live_round(&self) -> Option<&Round> {
        let round = self.round.as_ref();
        round.filter(|it| self.closure.is_none() || matches!(it.kind, RoundKind::Merged { .. }))
    }

    pub(crate) fn root_search(&self) -> Option<&RootSearch> {
        self.live_round().map(|round| &round.root_search)
    }

    pub(crate) fn set_root_search(&mut self, root_search: RootSearch) {
        if let Some(round) = &mut self.round {
            round.root_search = root_search;
        }
    }

    pub(crate) fn has_processed(&self, comment: u64) -> bool {
        self.heard.contains(&comment)
            || self.heard.len() == REMEMBERED_COMMENTS && Some(&comment) < self.heard.first()
    }

    pub(crate) fn mark_processed(&mut self, comment: u64) {
        self.heard.insert(comment);
        if self.heard.len() > REMEMBERED_COMMENTS {
            self.heard.pop_first();
        }
    }

    /// `text` is Markdown.
    pub(crate) fn answer(&mut self, to: Option<&str>, text: &str) {
        let to = to.map(|login| format!("To {}: ", code(login))).unwrap_or_default();
        keep_latest(&mut self.answers, to + text, ANSWERS);
    }

    /// The key that a link must carry to open `job`. It opens no other job.
    pub(crate) fn link_key(&self, job: &JobId) -> Secret {
        Digest::of(format!("{}\0{job}", self.link_key.expose())).as_str()[..32].into()
    }
}

pub(crate) fn keep_latest<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(most));
}
