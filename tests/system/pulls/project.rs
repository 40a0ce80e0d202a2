//! A repository on a forge, as the people who work on it see it.

use std::time::{Duration, Instant};

use tfleet_test_forges::{Kind, SeenStatus, Site, User};

use crate::support::*;

/// Files and their contents. Empty contents delete the file.
pub(crate) type Files<'a> = [(&'a str, &'a str)];

pub(crate) struct Project {
    pub(crate) site: Site,
    /// Holds the clone.
    desk: Sandbox,
}

/// Like [`wait_for`], but polls slowly enough for a forge. A failure shows the last value seen.
#[track_caller]
fn watch<T: std::fmt::Debug>(what: &str, look: impl Fn() -> T, is_it: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + Duration::from_secs(240);
    loop {
        let seen = look();
        if is_it(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}:\n{seen:#?}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

impl Project {
    /// Starts a forge whose repository has `files` on `main`.
    pub(crate) fn start(kind: Kind, files: &Files<'_>) -> Self {
        let project = Self { site: Site::start(kind), desk: Sandbox::without_engine() };
        project.desk.write("README.md", "Our infrastructure");
        project.commit(files);
        project.git(&["push", &project.site.push_url(User::Admin), "main"]);
        project
    }

    /// A server's config for this repository. `rules` are the lines of its `pulls` table.
    pub(crate) fn config(&self, rules: &str) -> String {
        let (url, forge) = (self.site.clone_url(), self.site.forge_config());
        format!(
            "[[repositories]]\nname = 'infra'\nurl = '{url}'\napply_refs = ['main']\n\
             forge = {forge}\n[repositories.pulls]\n{rules}"
        )
    }

    fn git(&self, args: &[&str]) -> String {
        self.desk.by_hand("git", "", args)
    }

    fn commit(&self, files: &Files<'_>) -> String {
        for (name, content) in files {
            match content.is_empty() {
                true => std::fs::remove_file(self.desk.path(name)).unwrap(),
                false => self.desk.write(name, content),
            }
        }
        self.desk.commit("")
    }

    pub(crate) fn main_commit(&self) -> String {
        self.git(&["fetch", &self.site.push_url(User::Admin), "main"]);
        self.git(&["rev-parse", "FETCH_HEAD"])
    }

    /// Pushes a commit to `branch` at `url`. A new branch starts from `main` as the forge has it.
    pub(crate) fn push_to(&self, url: &str, branch: &str, files: &Files<'_>) -> String {
        match branch == "main" || self.git(&["branch", "--list", branch]).is_empty() {
            true => self.git(&["checkout", "-B", branch, &self.main_commit()]),
            false => self.git(&["checkout", branch]),
        };
        let commit = self.commit(files);
        self.git(&["push", url, branch]);
        commit
    }

    pub(crate) fn push(&self, branch: &str, files: &Files<'_>) -> String {
        let user = if branch == "main" { User::Admin } else { User::Author };
        self.push_to(&self.site.push_url(user), branch, files)
    }

    /// Opens a pull request, and returns its number and its head.
    pub(crate) fn propose(&self, branch: &str, files: &Files<'_>) -> (u64, String) {
        let head = self.push(branch, files);
        (self.site.open(User::Author, branch, "main"), head)
    }

    /// Like `propose`, but waits until the pull request is planned.
    #[track_caller]
    pub(crate) fn planned(&self, branch: &str, files: &Files<'_>) -> (u64, String) {
        let (pull, head) = self.propose(branch, files);
        self.status(&head, "tfleet/plan", "success");
        (pull, head)
    }

    #[track_caller]
    pub(crate) fn status(&self, commit: &str, name: &str, state: &str) -> SeenStatus {
        let has_it = |all: &std::collections::BTreeMap<String, SeenStatus>| {
            all.get(name).is_some_and(|status| status.state == state)
        };
        let what = format!("{name} to be {state}");
        watch(&what, || self.site.statuses(commit), has_it).remove(name).unwrap()
    }

    /// Waits until tfleet's only comment contains `part`, and returns the comment.
    #[track_caller]
    pub(crate) fn comment(&self, pull: u64, part: &str) -> String {
        let has_it = |all: &Vec<String>| all.iter().any(|comment| comment.contains(part));
        let mut comments = watch(part, || self.site.bot_comments(pull), has_it);
        assert_eq!(comments.len(), 1, "{comments:#?}");
        comments.remove(0)
    }

    /// Comments `line`, and waits for `part` in tfleet's comment.
    #[track_caller]
    pub(crate) fn say(&self, user: User, pull: u64, line: &str, part: &str) -> String {
        self.site.comment(user, pull, line);
        self.comment(pull, part)
    }
}

/// The row of `root` in a comment's table.
#[track_caller]
pub(crate) fn row<'a>(comment: &'a str, root: &str) -> &'a str {
    let row = comment.lines().find(|line| line.starts_with(&format!("| `{root}` |")));
    row.unwrap_or_else(|| panic!("{root} has no row in:\n{comment}"))
}

/// A root or a module with one resource, whose input is `value`.
pub(crate) fn holding(value: &str) -> String {
    format!(
        "resource \"terraform_data\" \"it\" {{ input = {value} }}\n\
         output \"value\" {{ value = terraform_data.it.output }}\n"
    )
}
