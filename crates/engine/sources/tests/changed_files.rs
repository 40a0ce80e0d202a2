//! What an archive from a runner can and cannot do to the user's disk.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use tfleet_sources::{ChangedFiles, Delivered, Destination, pack_directory};
use tfleet_types::{Digest, Problem};
use walkdir::WalkDir;

const CONTENT: &str = "from the job";

fn file(content: &str, mode: u32) -> Value {
    json!({"type": "file", "sha256": Digest::of(content), "size": content.len(), "mode": mode})
}

fn link(target: &str) -> Value {
    json!({"type": "link", "target": target})
}

/// An archive with `changes` and [`CONTENT`], and whatever `add` puts in it.
fn archive(changes: Value, add: impl FnOnce(&Path)) -> Result<ChangedFiles, Problem> {
    let (staged, out) = (tempdir().unwrap(), tempdir().unwrap());
    let manifest = json!({"root": "", "changes": changes});
    fs::write(staged.path().join("manifest.json"), manifest.to_string()).unwrap();
    fs::write(staged.path().join(Digest::of(CONTENT).as_str()), CONTENT).unwrap();
    add(staged.path());
    pack_directory(staged.path(), |_| true, &out.path().join("archive")).unwrap();
    ChangedFiles::open(&out.path().join("archive"))
}

/// A disk on which only `top/root` is writable, as when `top` is a home directory.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        let disk = Self(tempdir().unwrap());
        fs::create_dir_all(disk.at("top/root")).unwrap();
        disk
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Returns why each change was skipped, by path.
    fn deliver(&self, files: &ChangedFiles) -> Vec<Option<String>> {
        let destination = Destination {
            top: self.at("top"),
            root: self.at("top/root"),
            writable: vec![self.at("top/root")],
            excluded: vec![self.at("top/root/home")],
        };
        let deliveries = destination.deliver(files, &mut Delivered::default());
        deliveries.iter().map(|it| it.skipped.as_ref().map(ToString::to_string)).collect()
    }

    fn paths(&self) -> Vec<String> {
        let entries = WalkDir::new(self.at("")).min_depth(1).sort_by_file_name().into_iter();
        let below = |path: &Path| path.strip_prefix(self.at("")).unwrap().display().to_string();
        entries.map(|entry| below(entry.unwrap().path())).collect()
    }
}

#[test]
fn path_or_link_that_leads_out_or_into_a_reserved_place_is_skipped() {
    let disk = Disk::new();
    let (absolute, plain) = (disk.at("absolute").display().to_string(), file(CONTENT, 0o644));
    for (path, after, why) in [
        (&*absolute, &plain, "outside"),
        ("../above", &plain, "outside"),
        ("root/../beside", &plain, "outside"),
        ("beside", &plain, "outside"),
        ("", &plain, "outside"),
        ("root/.git/hooks/pre-commit", &plain, ".git"),
        ("root/deep/.GIT", &plain, ".GIT"),
        ("root/.terraform/providers/x", &plain, ".terraform"),
        ("root/home/tfleet.toml", &plain, "home"),
        ("root/nul\0", &plain, "NUL"),
        ("root/link", &link(&absolute), "leads out"),
        ("root/link", &link("../beside"), "leads out"),
        ("root/link", &link("other-link/.."), "leads out"),
        ("root/link", &link(".git/config"), "leads out"),
    ] {
        let files = archive(json!([{"path": path, "after": after}]), |_| {}).unwrap();
        let skipped = disk.deliver(&files).remove(0).unwrap_or_default();
        assert!(skipped.contains(why), "{path} {after}: {skipped}");
        assert_eq!(disk.paths(), ["top", "top/root"], "{path}");
    }
}

#[test]
fn link_from_the_archive_is_made_but_nothing_is_written_through_it() {
    let (disk, plain) = (Disk::new(), file(CONTENT, 0o6755));
    let changes = json!([
        {"path": "root/a/real", "after": plain},
        {"path": "root/b/link", "after": link("../a")},
        {"path": "root/b/link/more", "after": plain},
    ]);
    let skipped = disk.deliver(&archive(changes, |_| {}).unwrap());
    assert_eq!(skipped, [None, None, Some("its path passes through a symbolic link".into())]);
    assert_eq!(fs::read_to_string(disk.at("top/root/b/link/real")).unwrap(), CONTENT);
    assert!(!disk.at("top/root/a/more").exists());
    let mode = fs::metadata(disk.at("top/root/a/real")).unwrap().permissions().mode();
    assert_eq!(mode & 0o7777, 0o755);
}

#[test]
fn content_that_is_missing_wrong_or_a_link_to_the_users_file_replaces_nothing() {
    let disk = Disk::new();
    let (target, private) = (disk.at("top/root/file"), disk.at("private"));
    fs::write(&private, "private").unwrap();
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o644)).unwrap();
    let add = |staged: &Path| {
        symlink(&private, staged.join(Digest::of("private").as_str())).unwrap();
        fs::write(staged.join(Digest::of("right").as_str()), "wrong").unwrap();
    };
    for content in ["missing", "right", "private"] {
        let (before, after) = (file("old", 0o644), file(content, 0o644));
        let changes = json!([{"path": "root/file", "before": before, "after": after}]);
        assert!(disk.deliver(&archive(changes, add).unwrap())[0].is_some(), "{content}");
        assert_eq!(fs::read_to_string(&target).unwrap(), "old");
        assert_eq!(disk.paths(), ["private", "top", "top/root", "top/root/file"]);
    }
}

#[test]
fn directory_can_become_a_file_but_one_with_the_users_files_stays() {
    let disk = Disk::new();
    for name in ["top/root/emptied/old", "top/root/used/old", "top/root/used/users"] {
        fs::create_dir_all(disk.at(name).parent().unwrap()).unwrap();
        fs::write(disk.at(name), "old").unwrap();
        fs::set_permissions(disk.at(name), fs::Permissions::from_mode(0o644)).unwrap();
    }
    let dir = json!({"type": "directory", "mode": 0});
    let changes = json!([
        {"path": "root/emptied", "before": dir, "after": file(CONTENT, 0o644)},
        {"path": "root/emptied/old", "before": file("old", 0o644)},
        {"path": "root/used", "before": dir},
        {"path": "root/used/old", "before": file("old", 0o644)},
    ]);
    disk.deliver(&archive(changes, |_| {}).unwrap());
    assert_eq!(disk.paths()[2..], ["top/root/emptied", "top/root/used", "top/root/used/users"]);
    assert_eq!(fs::read_to_string(disk.at("top/root/emptied")).unwrap(), CONTENT);
}

#[test]
fn archive_that_is_broken_or_claims_too_much_is_refused() {
    let huge = json!({"type": "file", "sha256": Digest::of(""), "size": u64::MAX, "mode": 0});
    for (changes, cause) in [
        (json!([{"path": "a", "after": huge}, {"path": "b", "after": huge}]), "limit of 1 GiB"),
        (json!(vec![json!({"path": "a"}); 50_001]), "limit of 50000"),
        (json!([{"path": "a", "after": {"type": "file", "sha256": "../x"}}]), "is broken"),
    ] {
        let problem = archive(changes, |_| {}).err().unwrap();
        assert!(problem.message.contains(cause), "{problem}");
    }
}
