//! A site, our adapter for it, a work tree, and a receiver of its webhooks.

use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use tfleet_config::{Config, ForgeAddress};
use tfleet_ports::{Comment, Forge, ForgeEvent, Pull, SystemClock};
use tfleet_test_forges::{Kind, Site, User, eventually};
use tfleet_types::{CommitHash, GitRef};

use super::{Stub, WEBHOOK_SECRET, connect, reply, wait};

pub(crate) struct Scene {
    pub(crate) site: Site,
    pub(crate) forge: Arc<dyn Forge>,
    pub(crate) address: ForgeAddress,
    pub(crate) inbox: Stub,
    tree: TempDir,
}

impl Scene {
    /// The repository is still empty.
    pub(crate) fn start(kind: Kind) -> Self {
        let (site, inbox) = (Site::start(kind), Stub::start(|_| reply(202, &[], "")));
        site.add_webhook(&inbox.url, WEBHOOK_SECRET);
        let config = format!(
            "[[repositories]]\nname = 'infra'\nurl = '{}'\napply_refs = ['main']\nforge = {}",
            site.clone_url(),
            site.forge_config()
        );
        let address = Config::parse(&config).unwrap().repositories[0].forge().unwrap();
        // As an editor on Windows saves it.
        let saved = format!("{}\n", site.credential()).replace('\n', "\r\n");
        let forge = connect(address.clone(), &saved, Arc::new(SystemClock));
        let scene = Self { site, forge, address, inbox, tree: tempfile::tempdir().unwrap() };
        scene.git(&["init", "--initial-branch=main"]);
        scene
    }

    pub(crate) fn with_main(kind: Kind) -> Self {
        let scene = Self::start(kind);
        scene.commit("README", "first");
        scene.push("main");
        scene
    }

    pub(crate) fn try_git(&self, words: &[&str]) -> Result<String, String> {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&self.tree);
        git.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.test"]);
        let output = git.args(words).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    pub(crate) fn git(&self, words: &[&str]) -> String {
        self.try_git(words).unwrap()
    }

    /// Leaves the work tree at the tip that the forge has.
    pub(crate) fn go_to(&self, branch: &str) -> CommitHash {
        self.git(&["fetch", &self.site.push_url(User::Admin), branch]);
        self.git(&["checkout", "--detach", "FETCH_HEAD"]);
        self.git(&["rev-parse", "HEAD"]).parse().unwrap()
    }

    pub(crate) fn commit(&self, file: &str, text: &str) -> CommitHash {
        let path = self.tree.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self.git(&["add", "."]);
        self.git(&["commit", "-m", text]);
        self.git(&["rev-parse", "HEAD"]).parse().unwrap()
    }

    pub(crate) fn push(&self, branch: &str) {
        self.git(&[
            "push",
            &self.site.push_url(User::Admin),
            &format!("+HEAD:refs/heads/{branch}"),
        ]);
    }

    /// Pushes a branch from `main` that adds a file of the same name.
    pub(crate) fn branch(&self, name: &str) -> CommitHash {
        self.go_to("main");
        let commit = self.commit(name, name);
        self.push(name);
        commit
    }

    pub(crate) fn propose(&self, branch: &str) -> Pull {
        let head = self.branch(branch);
        self.pull_at(self.site.open(User::Author, branch, "main"), &head)
    }

    pub(crate) fn pull(&self, number: u64) -> Pull {
        eventually("the pull request", || wait(self.forge.pull(number)))
    }

    pub(crate) fn pull_at(&self, number: u64, head: &CommitHash) -> Pull {
        eventually("the new head", || {
            let pull = self.pull(number);
            if pull.head == *head { Ok(pull) } else { Err(Box::new(pull)) }
        })
    }

    pub(crate) fn head_of(&self, branch: &str) -> Option<CommitHash> {
        wait(self.forge.branch_head(&Self::full_ref(branch))).unwrap()
    }

    pub(crate) fn full_ref(branch: &str) -> GitRef {
        format!("refs/heads/{branch}").parse().unwrap()
    }

    pub(crate) fn obstacle(&self, pull: &Pull) -> Option<String> {
        eventually("the test of the merge", || wait(self.forge.merge_obstacle(pull)))
    }

    /// Consumes deliveries until `pick` returns a value for one. All must be signed.
    pub(crate) fn hear<T>(&self, what: &str, mut pick: impl FnMut(&ForgeEvent) -> Option<T>) -> T {
        let mut passed = Vec::new();
        eventually(what, || {
            let mut inbox = self.inbox.received.lock();
            while !inbox.is_empty() {
                let received = inbox.remove(0);
                let delivery = received.delivery();
                assert_eq!(received.path, format!("/webhooks/{}", self.site.kind().name()));
                assert!(self.forge.is_signed(&delivery, &WEBHOOK_SECRET.into()));
                assert!(!self.forge.is_signed(&delivery, &"whsec_YW5vdGhlcg==".into()));
                let notice = self.forge.read(&delivery).unwrap();
                assert_eq!(notice.project.as_deref(), Some("acme/infra"));
                if let Some(found) = pick(&notice.event) {
                    return Ok(found);
                }
                passed.push(notice.event);
            }
            Err(passed.clone())
        })
    }

    pub(crate) fn expect(&self, wanted: &ForgeEvent) {
        self.hear(&format!("{wanted:?}"), |event| (event == wanted).then_some(()));
    }

    /// The next comment on the pull request.
    pub(crate) fn hear_comment(&self, on: u64) -> Comment {
        self.hear("a comment", |event| match event {
            ForgeEvent::Comment { number, comment } if *number == on => Some(comment.clone()),
            _ => None,
        })
    }
}
