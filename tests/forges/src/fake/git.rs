//! Bare repositories, and git's own server for them.

use std::collections::BTreeMap;
use std::process::Command;

use tempfile::TempDir;

use super::server::{Call, Reply};
use crate::{PROJECT, run};

pub(super) struct Repositories(TempDir);

impl Repositories {
    pub(super) fn new() -> Self {
        let all = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir_all(all.path(PROJECT)).unwrap();
        all.git(&["init", "--bare", "--initial-branch=main"]).unwrap();
        all
    }

    pub(super) fn path(&self, project: &str) -> String {
        format!("{}/{project}.git", self.0.path().display())
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(self.path(PROJECT));
        git.args(["-c", "user.name=Forge", "-c", "user.email=forge@example.test"]);
        git.args(["-c", "maintenance.auto=false", "-c", "receive.autogc=false"]);
        git
    }

    /// Runs git in the main repository.
    pub(super) fn git(&self, words: &[&str]) -> Result<String, String> {
        run(self.command().args(words), b"").map(|out| String::from_utf8_lossy(&out).trim().into())
    }

    pub(super) fn refs(&self, project: &str) -> BTreeMap<String, String> {
        let words =
            ["-C", &self.path(project), "for-each-ref", "--format=%(refname) %(objectname)"];
        let lines = self.git(&words).unwrap();
        let pairs = lines.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(name, commit)| (name.into(), commit.into())).collect()
    }

    pub(super) fn tip(&self, branch: &str) -> Option<String> {
        self.refs(PROJECT).remove(&format!("refs/heads/{branch}"))
    }

    pub(super) fn has_commit(&self, commit: &str) -> bool {
        commit.bytes().all(|digit| digit.is_ascii_hexdigit())
            && self.git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).is_ok()
    }

    /// Returns the tree that merging `head` into `base` gives. Fails on a conflict.
    pub(super) fn merged_tree(&self, base: &str, head: &str) -> Result<String, String> {
        self.git(&["merge-tree", "--write-tree", &format!("refs/heads/{base}"), head])
    }

    /// `locked` are the refs that this caller may not push to.
    pub(super) fn serve(&self, call: &Call, locked: &[&str]) -> Reply {
        let mut git = self.command();
        git.args(["-c", "uploadpack.allowAnySHA1InWant=true"]);
        for name in locked {
            git.args(["-c", &format!("receive.hideRefs={name}")]);
        }
        git.arg("http-backend").env("GIT_PROJECT_ROOT", self.0.path()).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "someone"),
            ("REQUEST_METHOD", &call.method),
            ("PATH_INFO", &call.path),
            ("QUERY_STRING", &call.query),
            ("CONTENT_TYPE", call.header("content-type")),
            ("HTTP_CONTENT_ENCODING", call.header("content-encoding")),
            ("GIT_PROTOCOL", call.header("git-protocol")),
        ]);
        let output = match run(&mut git, &call.body) {
            Ok(output) => output,
            Err(complaint) => return Reply::error(500, &complaint),
        };
        let end = output.windows(4).position(|four| four == b"\r\n\r\n").unwrap();
        let mut reply = Reply { status: 200, headers: Vec::new(), body: output[end + 4..].into() };
        for line in String::from_utf8_lossy(&output[..end]).lines() {
            match line.split_once(": ").unwrap() {
                ("Status", status) => reply.status = status[..3].parse().unwrap(),
                (name, value) => reply = reply.with(name, value),
            }
        }
        reply
    }
}
