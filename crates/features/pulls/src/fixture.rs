//! A [`PullState`] for tests, whose jobs end when the test says so.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tfleet_config::{Config, Permission};
use tfleet_ports::{Account, Pull, PullStatus};
use tfleet_types::{
    CommitHash, Digest, Discovery, FoundRoot, JobId, PlanSummary, Problem, Timestamp,
};

use crate::command::Verb;
use crate::decide::{CommentCommand, Ended, PullState};
use crate::pull_record::PullRecord;
use crate::root::{Plan, Root};
use crate::subject::VcsSubject;

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let repository = |name, rules| {
        format!(
            "[[repositories]]\nname = '{name}'\nurl = 'https://git.test/a/b'\n\
             apply_refs = ['main']\nforge.kind = 'github'\npulls = {{ ask_above = 9999, {rules} }}\n"
        )
    };
    let both =
        repository("before", "on_push = 'apply'") + &repository("after", "apply = 'after_merge'");
    Config::parse(&both).unwrap()
});

fn number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}

pub(crate) fn new_job() -> JobId {
    JobId::generate(Timestamp::from_millis(0), number())
}

pub(crate) fn commit(digit: char) -> CommitHash {
    digit.to_string().repeat(40).parse().unwrap()
}

pub(crate) fn pull(head: char) -> Pull {
    Pull {
        number: 1,
        state: PullStatus::Open,
        author: Account { id: 1, login: "author".into() },
        head: commit(head),
        head_ref: "refs/pull/1/head".parse().unwrap(),
        base: "refs/heads/main".parse().unwrap(),
        is_draft: false,
        is_fork: false,
        status_target: commit(head).into(),
    }
}

pub(crate) fn found(name: &str, after: &[&str]) -> FoundRoot {
    FoundRoot {
        name: name.into(),
        dir: Digest::of(name).as_str().parse().unwrap(),
        because: vec![name.into()],
        after: after.iter().map(ToString::to_string).collect(),
        ..FoundRoot::default()
    }
}

impl PullState<'static> {
    /// The repository `before` applies before the merge and on pushes; `after` applies after it.
    pub(crate) fn of(subject: &str) -> Self {
        let (subject, now) =
            (VcsSubject::parse(subject).unwrap(), Timestamp::from_millis(1_000_000));
        Self {
            repository: CONFIG.repository(&subject.repository).unwrap(),
            pull_record: PullRecord::new(subject, "key".into(), now),
            roots: Vec::new(),
            holds: Default::default(),
            now,
            new_job: &new_job,
            cancellations: Default::default(),
            previews: None,
        }
    }

    /// A state whose first commit has had its root search, with each root planned with changes.
    pub(crate) fn planned(subject: &str, roots: &[FoundRoot]) -> Self {
        let mut state = Self::of(subject);
        state.follow_pull(&pull('1'));
        state.root_search(roots);
        roots.iter().for_each(|root| drop(state.end_plan(&root.name, "changes")));
        state
    }

    pub(crate) fn root_search(&mut self, roots: &[FoundRoot]) {
        self.set_base_commit(Some(commit('b')));
        self.apply_discovery(&Discovery { roots: roots.to_vec(), ..Discovery::default() });
        self.settle();
    }

    /// Does what a reconcile pass does when the base has not moved and the requirements are met.
    pub(crate) fn settle(&mut self) {
        if self.wanted_base().is_some() {
            self.set_base_commit(Some(commit('b')));
        }
        while let Some(request) = self.next_request() {
            let roots = self.roots.iter().map(|root| root.found.clone()).collect();
            match request.command.verb {
                Verb::Apply => self.serve_apply(&request, &[]),
                _ => self.serve_plan(&request, &Discovery { roots, ..Discovery::default() }),
            }
        }
        self.advance();
        self.now = self.now + Duration::from_secs(60);
    }

    pub(crate) fn say_at(&mut self, at: Timestamp, line: &str) {
        self.accept_only(number(), at, line);
        self.settle();
    }

    pub(crate) fn accept_only(&mut self, comment: u64, at: Timestamp, line: &str) {
        let posted =
            CommentCommand { comment, account: 2, login: "admin".into(), line: line.into(), at };
        self.accept_command(&posted, Ok(Permission::Admin), &pull('1'));
    }

    pub(crate) fn say(&mut self, line: &str) {
        self.say_at(self.now, line);
    }

    pub(crate) fn root(&self, name: &str) -> &Root {
        self.roots.iter().find(|root| root.found.name == name).unwrap()
    }

    pub(crate) fn end(&mut self, name: &str, ended: Ended) {
        assert!(self.root(name).running_job().is_some(), "{name} has no job");
        self.root_ended(self.roots.iter().position(|it| it.found.name == name).unwrap(), ended);
        self.settle();
    }

    /// An empty `effect` is no change. Returns the plan's job.
    pub(crate) fn end_plan(&mut self, name: &str, effect: &str) -> JobId {
        let job = self.root(name).running_job().unwrap().clone();
        let summary = PlanSummary { has_changes: !effect.is_empty(), ..PlanSummary::default() };
        let (fingerprint, at) = (Digest::of(effect), self.now);
        let plan = Plan {
            job: job.clone(),
            summary,
            replacements: 0,
            fingerprint,
            at,
            has_no_state: false,
            policy_level: None,
            review: Vec::new(),
        };
        self.end(name, Ended::Planned(plan));
        job
    }

    pub(crate) fn fail(&mut self, name: &str, problem: Problem, began: bool) {
        self.end(name, Ended::Failed { job: None, problem, began });
    }

    /// The names of the roots that are being applied.
    pub(crate) fn applying(&self) -> Vec<&str> {
        self.roots.iter().filter(|it| it.is_applying()).map(|it| it.found.name.as_str()).collect()
    }
}
