//! A temporary git repository, and helpers to check which of its roots are affected.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tfleet_affected::{Affected, affected, discover};
use tfleet_sources::CommitRange;
use tfleet_types::{Discovery, FoundRoot, Problem, RelativePath};

pub(crate) struct Repository(pub(crate) TempDir);

impl Repository {
    /// Commits `files` on `main`, then starts a branch. Content starting with `-> ` makes a
    /// symlink.
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        repository.git("init --initial-branch=main");
        files.iter().for_each(|(name, text)| repository.write(name, text));
        repository.commit();
        repository.git("switch --create change");
        repository
    }

    pub(crate) fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]).args(line.split(' '));
        let ran = git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&self.0).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
        String::from_utf8(ran.stdout).unwrap()
    }

    pub(crate) fn commit(&self) {
        self.git("add --all");
        self.git("commit --allow-empty --message=change");
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&path);
        match text.strip_prefix("-> ") {
            Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
            None => fs::write(path, text).unwrap(),
        }
    }

    pub(crate) async fn affected(&self) -> Affected {
        affected(self.0.path(), "main").await.unwrap()
    }

    pub(crate) async fn roots(&self) -> String {
        self.affected().await.roots.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// Discovers every root, whatever has changed.
    pub(crate) async fn discovery(&self) -> Discovery {
        discover(self.0.path(), None, None).await.unwrap()
    }

    pub(crate) async fn problem(&self) -> Problem {
        discover(self.0.path(), None, None).await.unwrap_err()
    }

    pub(crate) fn span(&self, from: &str, to: Option<&str>) -> CommitRange {
        let hash = |name| self.git(&format!("rev-parse {name}")).trim().parse().unwrap();
        CommitRange { from: hash(from), to: to.map(hash) }
    }

    /// Each case is a file to edit or create, and the roots that this one change must affect.
    pub(crate) async fn check(&self, cases: &[(&str, &str)]) {
        for (file, roots) in cases {
            let before = fs::read_to_string(self.0.path().join(file)).unwrap_or_default();
            self.write(file, &format!("{before}\n# changed\n"));
            assert_eq!(self.roots().await, *roots, "after a change of {file}");
            self.git("reset --hard");
            self.git("clean -fd");
        }
    }
}

pub(crate) fn calls(source: &str) -> String {
    format!("module \"m\" {{ source = \"{source}\" }}\n")
}

pub(crate) fn local(expression: &str) -> String {
    format!("locals {{ x = {expression} }}\n")
}

pub(crate) fn names(discovery: &Discovery, wanted: impl Fn(&FoundRoot) -> bool) -> String {
    let roots = discovery.roots.iter().filter(|root| wanted(root));
    roots.map(|root| root.name.as_str()).collect::<Vec<_>>().join(" ")
}

pub(crate) fn root<'a>(discovery: &'a Discovery, name: &str) -> &'a FoundRoot {
    let found = discovery.roots.iter().find(|root| root.name == name);
    found.unwrap_or_else(|| panic!("no root {name} in {discovery:#?}"))
}

pub(crate) fn paths(paths: &[RelativePath]) -> Vec<String> {
    paths.iter().map(ToString::to_string).collect()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
