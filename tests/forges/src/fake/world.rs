//! A fake forge's state, in terms that are common to GitHub and GitLab.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::git::Repositories;
use super::github::App;
use super::gitlab::Pipeline;
use super::hooks::Hooks;
use super::server::{Faults, Reply};
use crate::site::Verdict;
use crate::{BOT, Kind, PROJECT, SeenStatus, User};

pub(super) const REPOSITORY_ID: u64 = 42;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Actor {
    Person(User),
    Bot,
}

impl Actor {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        User::ALL.into_iter().map(Self::Person).chain([Self::Bot])
    }

    pub(super) fn id(self) -> u64 {
        match self {
            Self::Person(user) => 101 + user as u64,
            Self::Bot => 100,
        }
    }

    pub(super) fn login(self) -> &'static str {
        match self {
            Self::Person(user) => user.login(),
            Self::Bot => BOT,
        }
    }

    pub(super) fn token(self) -> String {
        format!("token-of-{}", self.login())
    }
}

pub(super) struct Pull {
    pub(super) number: u64,
    pub(super) author: User,
    pub(super) is_fork: bool,
    pub(super) branch: String,
    pub(super) base: String,
    pub(super) is_open: bool,
    pub(super) is_draft: bool,
    pub(super) merged_at: Option<Timestamp>,
    /// Oldest first, and never empty.
    pub(super) versions: Vec<Version>,
    pub(super) reviews: Vec<Review>,
    /// The head and the base's tip when mergeability was last requested.
    pub(super) tested: Option<(String, Option<String>)>,
    /// The commit that a merge queue tests.
    pub(super) queued: Option<String>,
    pub(super) updated_at: Timestamp,
}

pub(super) struct Version {
    pub(super) head: String,
    pub(super) base_tip: String,
    pub(super) was_forced: bool,
    pub(super) at: Timestamp,
}

pub(super) struct Review {
    pub(super) user: User,
    pub(super) verdict: Verdict,
    pub(super) commit: String,
    pub(super) at: Timestamp,
}

impl Pull {
    pub(super) fn latest(&self) -> &Version {
        self.versions.last().unwrap()
    }

    pub(super) fn source(&self) -> String {
        if self.is_fork { self.author.fork() } else { PROJECT.into() }
    }

    pub(super) fn source_id(&self) -> u64 {
        if self.is_fork { 900 + self.author as u64 } else { REPOSITORY_ID }
    }

    pub(super) fn verdicts(&self) -> BTreeMap<User, Verdict> {
        self.reviews.iter().map(|review| (review.user, review.verdict)).collect()
    }
}

#[derive(Clone)]
pub(super) struct Comment {
    pub(super) id: u64,
    pub(super) number: u64,
    pub(super) author: Actor,
    pub(super) body: String,
    pub(super) is_system: bool,
    pub(super) at: Timestamp,
    pub(super) edited_at: Timestamp,
}

pub(super) struct Status {
    pub(super) commit: String,
    pub(super) name: String,
    /// Its state may also be GitLab's `running` or `canceled`.
    pub(super) seen: SeenStatus,
    /// On GitLab, the index of the status's pipeline.
    pub(super) pipeline: Option<usize>,
}

pub(super) struct Push {
    pub(super) name: String,
    pub(super) before: String,
    pub(super) after: String,
    pub(super) at: Timestamp,
}

pub(super) enum Mergeability {
    /// The first answer after a change, because real forges test the merge in the background.
    Unknown,
    Conflict,
    Clean,
}

pub(crate) struct World {
    pub(crate) faults: Faults,
    pub(crate) hooks: Hooks,
    pub(super) kind: Kind,
    pub(super) app: Option<App>,
    pub(super) repositories: Repositories,
    pub(super) forks: BTreeSet<User>,
    pub(super) pulls: BTreeMap<u64, Pull>,
    pub(super) comments: Vec<Comment>,
    /// Oldest first.
    pub(super) statuses: Vec<Status>,
    pub(super) pipelines: Vec<Pipeline>,
    pub(super) pushes: Vec<Push>,
    /// The permissions, scopes and events that tfleet was not given, by the forge's names.
    pub(crate) withheld: BTreeSet<String>,
    /// The time of each write, for GitHub's rate limit.
    pub(super) writes: Vec<Timestamp>,
    /// The required statuses, or `None` until `main` is protected.
    pub(super) required: Option<Vec<String>>,
    last_id: u64,
    last_time: Timestamp,
}

impl World {
    pub(super) fn new(kind: Kind, hooks: Hooks) -> Self {
        Self {
            faults: Faults::default(),
            hooks,
            kind,
            app: (kind == Kind::GitHubApp).then(App::generate),
            repositories: Repositories::new(),
            forks: BTreeSet::new(),
            pulls: BTreeMap::new(),
            comments: Vec::new(),
            statuses: Vec::new(),
            pipelines: Vec::new(),
            pushes: Vec::new(),
            withheld: BTreeSet::new(),
            writes: Vec::new(),
            required: None,
            // GitHub's ids have outgrown 32 bits.
            last_id: 5_000_000_000,
            last_time: Timestamp::UNIX_EPOCH,
        }
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Never returns the same millisecond twice, because tests act faster than people.
    pub(super) fn now(&mut self) -> Timestamp {
        self.last_time = Timestamp::now().max(self.last_time + SignedDuration::from_millis(1));
        self.last_time
    }

    pub(super) fn git_actor(&self, token: &str) -> Option<Actor> {
        let actor = Actor::all().find(|actor| actor.token() == token);
        match &self.app {
            Some(app) if app.allows(token, "contents") == Some(true) => Some(Actor::Bot),
            Some(_) => actor.filter(|&actor| actor != Actor::Bot),
            None => actor,
        }
    }

    /// Finds a pull request by its number as it appears in a URL.
    pub(super) fn pull(&self, number: &str) -> Result<&Pull, Reply> {
        number.parse().ok().and_then(|number| self.pulls.get(&number)).ok_or_else(Reply::not_found)
    }

    pub(super) fn pull_mut(&mut self, number: u64) -> &mut Pull {
        self.pulls.get_mut(&number).unwrap()
    }

    pub(super) fn comments_on(&self, number: u64) -> impl DoubleEndedIterator<Item = &Comment> {
        self.comments.iter().filter(move |comment| comment.number == number)
    }

    pub(super) fn latest_statuses(&self, commit: &str) -> BTreeMap<String, SeenStatus> {
        let on_it = self.statuses.iter().filter(|status| status.commit == commit);
        on_it.map(|status| (status.name.clone(), status.seen.clone())).collect()
    }

    pub(super) fn required_on(&self, branch: &str) -> Option<&Vec<String>> {
        self.required.as_ref().filter(|_| branch == "main")
    }

    pub(super) fn has_required_statuses(&self, pull: &Pull) -> bool {
        let Some(required) = self.required_on(&pull.base) else { return true };
        if self.kind == Kind::GitLab {
            let jobs = self.head_pipeline(pull).map(|pipeline| self.jobs_of(pipeline));
            return jobs.is_some_and(|jobs| jobs.values().all(|job| job.state == "success"));
        }
        let seen = self.latest_statuses(pull.queued.as_ref().unwrap_or(&pull.latest().head));
        required.iter().all(|name| seen.get(name).is_some_and(|one| one.state == "success"))
    }

    pub(super) fn test_merge(&mut self, number: u64) -> Mergeability {
        let pull = self.pulls.get_mut(&number).unwrap();
        let now = (pull.latest().head.clone(), self.repositories.tip(&pull.base));
        if pull.tested.replace(now.clone()) != Some(now) {
            return Mergeability::Unknown;
        }
        let tree = self.repositories.merged_tree(&pull.base, &pull.latest().head);
        tree.map_or(Mergeability::Conflict, |_| Mergeability::Clean)
    }
}
