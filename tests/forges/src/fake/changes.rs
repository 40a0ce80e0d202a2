//! The actions that change a fake forge and send webhooks.

use super::server::{Call, Handled, Reply, require};
use std::collections::{BTreeMap, BTreeSet};

use super::world::{Actor, Comment, Pull, Push, Review, Version, World};
use super::{github, gitlab};
use crate::site::{Edit, MergeStyle, Verdict};
use crate::{Kind, PROJECT, User};

pub(super) const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

pub(super) enum Event<'a> {
    Push { name: &'a str, before: &'a str, after: &'a str },
    Pull(u64, Change),
    Comment { comment: &'a Comment, is_edit: bool },
    Review(u64, Verdict),
    Pipeline(usize),
    MergeGroup { name: &'a str, commit: &'a str },
}

pub(super) enum Change {
    Opened,
    Reopened,
    Closed,
    Merged,
    Ready,
    Head { from: String },
    Base { from: String },
}

impl World {
    pub(super) fn announce(&mut self, event: &Event<'_>) {
        let at = self.now();
        match *event {
            Event::Push { name, before, after } => {
                let [name, before, after] = [name, before, after].map(Into::into);
                self.pushes.push(Push { name, before, after, at });
            }
            Event::Pull(number, _) | Event::Comment { comment: &Comment { number, .. }, .. } => {
                self.pull_mut(number).updated_at = at;
            }
            _ => {}
        }
        match self.kind {
            Kind::GitLab => gitlab::announce(self, event),
            _ => github::announce(self, event),
        }
    }

    pub(super) fn take_in_push(&mut self, project: &str, before: &BTreeMap<String, String>) {
        let after = self.repositories.refs(project);
        for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [before, &after].map(|all| all.get(name).map_or(NO_COMMIT, |c| c));
            if old == new {
                continue;
            }
            if project == PROJECT {
                self.announce(&Event::Push { name, before: old, after: new });
            }
            let is_from_it = |pull: &&Pull| {
                pull.source() == project && name.strip_prefix("refs/heads/") == Some(&pull.branch)
            };
            let open = self.pulls.values().filter(|pull| pull.is_open).filter(is_from_it);
            for number in open.map(|pull| pull.number).collect::<Vec<_>>() {
                if new == NO_COMMIT {
                    self.edit(number, &Edit::Close);
                } else {
                    self.follow_branch(number);
                    self.announce(&Event::Pull(number, Change::Head { from: old.into() }));
                }
            }
        }
    }

    fn follow_branch(&mut self, number: u64) {
        let at = self.now();
        let (repositories, pull) = (&self.repositories, self.pulls.get_mut(&number).unwrap());
        let place = if self.kind == Kind::GitLab { "merge-requests" } else { "pull" };
        let kept = format!("refs/{place}/{number}/head");
        let (source, copy) =
            (repositories.path(&pull.source()), format!("+refs/heads/{}:{kept}", pull.branch));
        repositories.git(&["fetch", "--no-tags", &source, &copy]).unwrap();
        let head = repositories.git(&["rev-parse", &kept]).unwrap();
        let was_forced = pull.versions.last().is_some_and(|last| {
            repositories.git(&["merge-base", "--is-ancestor", &last.head, &head]).is_err()
        });
        // Move approvals to the new head. GitHub does this for some force pushes, the fake for all.
        let approvals = pull.reviews.iter_mut().filter(|review| review.verdict == Verdict::Approve);
        approvals.filter(|_| was_forced).for_each(|review| review.commit.clone_from(&head));
        let base_tip = repositories.tip(&pull.base).unwrap();
        pull.versions.push(Version { head, base_tip, was_forced, at });
    }

    pub(super) fn open(&mut self, author: User, branch: &str, base: &str, is_draft: bool) -> u64 {
        let number = self.pulls.len() as u64 + 1;
        let pull = Pull {
            number,
            author,
            is_fork: self.forks.contains(&author),
            branch: branch.into(),
            base: base.into(),
            is_open: true,
            is_draft,
            merged_at: None,
            versions: Vec::new(),
            reviews: Vec::new(),
            tested: None,
            queued: None,
            updated_at: self.now(),
        };
        self.pulls.insert(number, pull);
        self.follow_branch(number);
        self.announce(&Event::Pull(number, Change::Opened));
        number
    }

    pub(super) fn edit(&mut self, number: u64, edit: &Edit<'_>) {
        let pull = self.pull_mut(number);
        assert!(pull.merged_at.is_none(), "pull request {number} is merged");
        let change = match *edit {
            Edit::Close => {
                pull.is_open = false;
                Change::Closed
            }
            Edit::Reopen => {
                pull.is_open = true;
                Change::Reopened
            }
            Edit::Ready => {
                pull.is_draft = false;
                Change::Ready
            }
            Edit::Base(base) => {
                Change::Base { from: std::mem::replace(&mut pull.base, base.into()) }
            }
        };
        if matches!(change, Change::Reopened | Change::Base { .. }) {
            self.follow_branch(number);
        }
        self.announce(&Event::Pull(number, change));
    }

    pub(super) fn add_comment(&mut self, author: Actor, number: u64, body: &str) -> Comment {
        let comment = self.write(author, number, body, false);
        self.announce(&Event::Comment { comment: &comment, is_edit: false });
        comment
    }

    fn write(&mut self, author: Actor, number: u64, body: &str, is_system: bool) -> Comment {
        let (id, at) = (self.next_id(), self.now());
        let comment =
            Comment { id, number, author, body: body.into(), is_system, at, edited_at: at };
        self.comments.push(comment.clone());
        comment
    }

    /// `id` is the comment's id as it appears in a URL.
    pub(super) fn edit_comment(&mut self, id: &str, body: &str) -> Option<Comment> {
        let now = self.now();
        let comment = self.comments.iter_mut().find(|comment| comment.id.to_string() == id)?;
        (comment.body, comment.edited_at) = (body.into(), now);
        let comment = comment.clone();
        self.announce(&Event::Comment { comment: &comment, is_edit: true });
        Some(comment)
    }

    pub(super) fn review(&mut self, user: User, number: u64, verdict: Verdict) {
        let (at, pull) = (self.now(), self.pull_mut(number));
        pull.reviews.push(Review { user, verdict, commit: pull.latest().head.clone(), at });
        if self.kind == Kind::GitLab {
            let words = match verdict {
                Verdict::Approve => "approved this merge request",
                Verdict::RequestChanges => "requested changes",
            };
            self.write(Actor::Person(user), number, words, true);
        }
        self.announce(&Event::Review(number, verdict));
    }

    /// Creates a commit that merges the pull request into its base, and points the ref `name` at
    /// it.
    pub(super) fn trial_merge(&mut self, number: u64, name: &str) -> String {
        let (repositories, pull) = (&self.repositories, &self.pulls[&number]);
        let (head, tip) = (&pull.latest().head, repositories.tip(&pull.base).unwrap());
        let tree = repositories.merged_tree(&pull.base, head).unwrap();
        let commit = repositories.git(&["commit-tree", &tree, "-m", name, "-p", &tip, "-p", head]);
        let commit = commit.unwrap();
        repositories.git(&["update-ref", name, &commit]).unwrap();
        commit
    }

    pub(crate) fn enqueue(&mut self, number: u64) -> String {
        let base = &self.pulls[&number].base;
        let tip = self.repositories.tip(base).unwrap();
        let name = format!("refs/heads/gh-readonly-queue/{base}/pr-{number}-{tip}");
        let commit = self.trial_merge(number, &name);
        self.pull_mut(number).queued = Some(commit.clone());
        self.announce(&match self.kind {
            Kind::GitHubApp => Event::MergeGroup { name: &name, commit: &commit },
            _ => Event::Push { name: &name, before: NO_COMMIT, after: &commit },
        });
        commit
    }

    /// Answers the API's call to merge, which names the head that its caller has seen.
    pub(super) fn merge_by_api(&mut self, number: u64, call: &Call) -> Handled {
        let is_current = call.field("sha").as_ref() == Some(&self.pulls[&number].latest().head);
        require(is_current, 409, "Head branch was modified")?;
        self.merge(number, MergeStyle::Commit).map_err(|why| Reply::error(405, &why))?;
        Ok(Reply::ok(&serde_json::json!({"merged": true})))
    }

    pub(super) fn merge(&mut self, number: u64, style: MergeStyle) -> Result<(), String> {
        let (repositories, pull) = (&self.repositories, &self.pulls[&number]);
        let head = &pull.latest().head;
        if !pull.is_open || pull.is_draft {
            return Err("it is closed or a draft".into());
        }
        if !self.has_required_statuses(pull) {
            return Err(format!("its statuses are {:?}", self.latest_statuses(head)));
        }
        let tree = repositories.merged_tree(&pull.base, head)?;
        let (tip, title) = (repositories.tip(&pull.base).unwrap(), format!("Merge #{number}"));
        let mut words = vec!["commit-tree", &tree, "-m", &title, "-p", &tip];
        match style {
            MergeStyle::Commit => words.extend(["-p", head]),
            MergeStyle::Squash => {}
            other => panic!("only Gitea can merge as {other:?}"),
        }
        let (merged, before) = (repositories.git(&words)?, repositories.refs(PROJECT));
        repositories.git(&["update-ref", &format!("refs/heads/{}", pull.base), &merged])?;
        let (at, pull) = (self.now(), self.pull_mut(number));
        (pull.is_open, pull.merged_at) = (false, Some(at));
        self.take_in_push(PROJECT, &before);
        self.announce(&Event::Pull(number, Change::Merged));
        Ok(())
    }
}
