//! What goes into a bundle, and what may come out of one.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tar::EntryType;
use tempfile::{TempDir, tempdir};
use tfleet_sources::{LocalRoot, ReusableTree, pack_directory, unpack};
use tfleet_types::{Inputs, VariableInput};
use walkdir::WalkDir;

struct Disk(TempDir);

impl Disk {
    fn with(files: &[(&str, &str)]) -> Self {
        let disk = Self(tempdir().unwrap());
        for (name, content) in files {
            fs::create_dir_all(disk.at(name).parent().unwrap()).unwrap();
            fs::write(disk.at(name), content).unwrap();
        }
        disk
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    fn git(&self, args: &[&str]) {
        let mut git = Command::new("git");
        git.args(args).current_dir(self.at("")).env("GIT_CONFIG_GLOBAL", "/dev/null");
        assert!(git.output().unwrap().status.success());
    }

    /// Packs `root`, and returns the unpacked tree and the root's place in it.
    async fn ship(&self, root: &str, inputs: &Inputs) -> (TempDir, PathBuf) {
        let (bundle, runner) = (self.0.path().join("bundle"), tempdir().unwrap());
        let packed =
            LocalRoot::open(&self.at(root)).await.unwrap().select(inputs, vec![]).await.unwrap();
        packed.pack(&bundle).unwrap();
        unpack(&bundle, runner.path()).unwrap();
        let root = runner.path().join(packed.layout.dir);
        (runner, root)
    }

    async fn shipped_files(&self, root: &str) -> Vec<String> {
        files(self.ship(root, &Inputs::default()).await.0.path())
    }
}

fn files(dir: &Path) -> Vec<String> {
    let entries = WalkDir::new(dir).sort_by_file_name().into_iter().map(Result::unwrap);
    let name =
        |entry: walkdir::DirEntry| entry.path().strip_prefix(dir).unwrap().display().to_string();
    entries.filter(|entry| !entry.file_type().is_dir()).map(name).collect()
}

#[tokio::test]
async fn repository_gives_what_git_keeps_and_what_the_root_reaches() {
    let disk = Disk::with(&[
        (".gitignore", "*.tfvars\nbuild/\n*.log\n.env\n"),
        (".env", ""),
        ("README.md", ""),
        ("build/app.zip", ""),
        ("build/other.zip", ""),
        ("forced.log", ""),
        ("other/secret.tfvars", ""),
        ("prod/.terraform/providers/p", ""),
        (
            "prod/main.tf",
            r#"locals { a = ["${path.module}/../build/app.zip", "${path.module}/.."] }"#,
        ),
        ("prod/terraform.tfvars", ""),
    ]);
    disk.git(&["init"]);
    disk.git(&["add", "--force", "forced.log"]);
    let expected = [
        ".gitignore",
        "README.md",
        "build/app.zip",
        "forced.log",
        "prod/main.tf",
        "prod/terraform.tfvars",
    ];
    assert_eq!(disk.shipped_files("prod").await, expected);
}

#[tokio::test]
async fn terraformignore_narrows_and_the_nearest_one_decides() {
    let disk = Disk::with(&[
        (".terraformignore", "\u{feff}docs/\r\n*.big\r\n.terraformignore\r\n"),
        ("docs/a.md", ""),
        ("prod/.terraformignore", "!keep.big\n"),
        ("prod/drop.big", ""),
        ("prod/keep.big", ""),
        ("prod/main.tf", ""),
    ]);
    disk.git(&["init"]);
    assert_eq!(disk.shipped_files("prod").await, ["prod/keep.big", "prod/main.tf"]);
}

/// Each case has a `.terraformignore`, and the files that hashicorp/go-slug 1.0.0 left out for it.
#[tokio::test]
async fn terraformignore_keeps_the_files_that_terraforms_packer_keeps() {
    #[derive(serde::Deserialize)]
    struct Table {
        files: Vec<String>,
        cases: Vec<(String, Vec<String>)>,
    }

    let table: Table = serde_json::from_str(include_str!("data/terraformignore.json")).unwrap();
    let disk = Disk::with(&table.files.iter().map(|name| (&**name, "")).collect::<Vec<_>>());
    for is_a_repository in [false, true] {
        for (rules, left_out) in &table.cases {
            fs::write(disk.at(".terraformignore"), rules).unwrap();
            let shipped = disk.shipped_files("").await;
            let missing: Vec<_> = table.files.iter().filter(|it| !shipped.contains(it)).collect();
            assert_eq!(missing, Vec::from_iter(left_out), "{rules:?}, {is_a_repository}");
        }
        disk.git(&["init"]);
    }
}

#[tokio::test]
async fn version_file_that_is_not_packed_still_gives_its_engines_and_nothing_else() {
    let disk = Disk::with(&[
        (".gitignore", "*.local.toml"),
        ("mise.local.toml", "[env]\nTOKEN = 'hunter2'\n[tools]\nterraform = '1.9'\nnode = '22'"),
        ("prod/main.tf", ""),
    ]);
    for _ in ["outside a repository", "ignored by git"] {
        let (_tree, root) = disk.ship("prod", &Inputs::default()).await;
        let shipped = fs::read_to_string(root.join("../mise.local.toml")).unwrap();
        assert_eq!(shipped, "tools.terraform = \"1.9\"\n");
        disk.git(&["init"]);
    }
}

#[tokio::test]
async fn without_a_repository_only_what_is_reached_is_packed() {
    let main = r#"
        module "a" { source = "../modules/a" }
        locals {
          computed  = file("${path.root}/../config/${var.env}.json")
          formatted = file(format("%s/../formatted.txt", path.module))
          joined    = file(join("/", [path.module, "..", "joined.txt"]))
          set       = fileset(path.module, "../policies/**/*.rego")
          command   = "cd .. && sh '../my scripts/run.sh' --in=../input.txt"
        }"#;
    let reached = [
        "config/dev.json",
        "formatted.txt",
        "from-flag.txt",
        "from-tfvars.txt",
        "input.txt",
        "joined.txt",
        "modules/a/main.tf.json",
        "modules/b/main.tf",
        "modules/shared.tpl",
        "my scripts/run.sh",
        "policies/x/y/deep.rego",
        "root/main.tf",
        "root/terraform.tfvars",
    ];
    let mut on_disk: Vec<_> =
        reached.iter().chain(&["config/notes.md", "private.key"]).map(|f| (*f, "")).collect();
    on_disk.extend([
        ("root/main.tf", main),
        ("root/terraform.tfvars", r#"key = "../from-tfvars.txt""#),
        ("modules/a/main.tf.json", r#"{"module": {"b": {"source": "../b"}}}"#),
        (
            "modules/b/main.tf",
            r#"module "cycle" { source = "../a" }
            locals { t = templatefile("${path.module}/../shared.tpl", {}) }"#,
        ),
    ]);
    let flag = VariableInput::Text { name: "key".into(), value: "../from-flag.txt".into() };
    let inputs = Inputs { variables: vec![flag], ..Inputs::default() };
    assert_eq!(files(Disk::with(&on_disk).ship("root", &inputs).await.0.path()), reached);
}

#[tokio::test]
async fn links_modes_and_empty_directories_arrive_and_need_nothing_left_behind() {
    let disk = Disk::with(&[("root/run.sh", ""), ("shared/a.tf", "# a"), ("elsewhere/b.txt", "b")]);
    fs::set_permissions(disk.at("root/run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
    fs::create_dir(disk.at("root/empty")).unwrap();
    symlink("shared", disk.at("alias")).unwrap();
    symlink("../alias/a.tf", disk.at("root/a.tf")).unwrap();
    symlink(disk.at("elsewhere"), disk.at("root/absolute")).unwrap();
    symlink("nowhere", disk.at("root/dangling")).unwrap();
    symlink("loop", disk.at("root/loop")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(disk.at("root/socket")).unwrap();

    let (_runner, root) = disk.ship("root", &Inputs::default()).await;
    drop(disk);
    assert_eq!(fs::read_to_string(root.join("a.tf")).unwrap(), "# a");
    assert_eq!(fs::read_to_string(root.join("absolute/b.txt")).unwrap(), "b");
    assert_eq!(fs::metadata(root.join("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
    assert!(
        root.join("empty").is_dir()
            && root.join("dangling").is_symlink()
            && root.join("a.tf").is_symlink()
    );
}

#[tokio::test]
async fn equal_trees_make_equal_bundles_whenever_they_were_written() {
    let mut bundles = Vec::new();
    for age in [0, 1_000_000] {
        let disk = Disk::with(&[("main.tf", "# a"), (&format!("{}name", "long/".repeat(40)), "")]);
        let written = std::time::UNIX_EPOCH + std::time::Duration::from_secs(age);
        fs::File::open(disk.at("main.tf")).unwrap().set_modified(written).unwrap();
        disk.ship("", &Inputs::default()).await;
        bundles.push(fs::read(disk.0.path().join("bundle")).unwrap());
    }
    assert_eq!(bundles[0], bundles[1]);
}

/// Writes a bundle that our packer never would. Each entry is a name, a type and a link target.
fn forge(path: &Path, entries: &[(&str, EntryType, &str)]) {
    let mut archive =
        tar::Builder::new(zstd::Encoder::new(fs::File::create(path).unwrap(), 0).unwrap());
    for (name, kind, link) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(link).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(0o777);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, std::io::empty()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap();
}

#[test]
fn bundle_that_would_write_outside_its_directory_is_refused() {
    use EntryType::{Directory, Fifo, Link, Regular, Symlink};
    let scene = tempdir().unwrap();
    let (bundle, outside) = (scene.path().join("bundle"), scene.path().join("outside"));
    fs::create_dir(&outside).unwrap();
    let mode = fs::metadata(&outside).unwrap().permissions();
    let absolute = format!("{}/x", outside.display());
    let cases: [(&[_], _); 7] = [
        (&[("../outside/x", Regular, "")], "outside its directory"),
        (&[(&absolute, Regular, "")], "outside its directory"),
        (&[("l", Symlink, "../outside"), ("l/x", Regular, "")], "outside its directory"),
        (&[("l", Symlink, "../outside/x"), ("l", Regular, "")], "outside its directory"),
        (&[("l", Symlink, "../outside"), ("./l/", Directory, "")], "outside its directory"),
        (&[("l", Link, "../bundle")], "not a file"),
        (&[("pipe", Fifo, "")], "not a file"),
    ];
    for (number, (entries, cause)) in cases.into_iter().enumerate() {
        forge(&bundle, entries);
        let message = unpack(&bundle, &scene.path().join(number.to_string())).unwrap_err().message;
        assert!(message.contains(cause), "{entries:?}: {message}");
    }
    assert_eq!(
        (fs::read_dir(&outside).unwrap().count(), fs::metadata(&outside).unwrap().permissions()),
        (0, mode)
    );

    fs::write(&bundle, "not an archive").unwrap();
    assert!(
        unpack(&bundle, &scene.path().join("x")).unwrap_err().message.contains("cannot be read")
    );
}

#[tokio::test]
async fn nested_repository_and_one_that_git_cannot_read_keep_to_their_ignore_files() {
    let files = [
        (".gitignore", "*.log"),
        ("a.log", ""),
        ("lib/.gitignore", "*.tmp"),
        ("lib/a.tmp", ""),
        ("root/main.tf", ""),
    ];
    let (nested, unreadable) = (Disk::with(&files), Disk::with(&files));
    nested.git(&["init"]);
    nested.git(&["init", "lib"]);
    fs::create_dir(unreadable.at(".git")).unwrap();
    for disk in [nested, unreadable] {
        assert_eq!(
            disk.shipped_files("root").await,
            [".gitignore", "lib/.gitignore", "root/main.tf"]
        );
    }
}

#[tokio::test]
async fn ignored_file_is_reached_through_a_local_that_names_the_top() {
    let main = r#"locals {
      top  = "${path.module}/.."
      one  = file("${local.top}/gen/one.txt")
      many = fileset(local.top, "gen/*.yaml")
      any  = "${local.top}/${var.name}"
    }"#;
    let files = [
        (".gitignore", "gen/"),
        ("app/main.tf", main),
        ("gen/a.yaml", ""),
        ("gen/one.txt", ""),
        ("gen/unused", ""),
    ];
    let disk = Disk::with(&files);
    disk.git(&["init"]);
    assert_eq!(
        disk.shipped_files("app").await,
        [".gitignore", "app/main.tf", "gen/a.yaml", "gen/one.txt"]
    );
}

#[test]
fn name_that_would_fill_the_memory_is_refused() {
    let scene = tempdir().unwrap();
    let bundle = scene.path().join("bundle");
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut tar::Header::new_gnu(), "n".repeat(100_000), &[][..]).unwrap();
    fs::write(&bundle, zstd::encode_all(&archive.into_inner().unwrap()[..], 1).unwrap()).unwrap();
    let message = unpack(&bundle, &scene.path().join("to")).unwrap_err().message;
    assert_eq!(message, "the bundle cannot be read: a header is over the limit of 32 KiB");
}

/// Each entry's name, mode and content.
fn listing(tree: &Path) -> Vec<String> {
    let describe = |entry: walkdir::DirEntry| {
        let (path, mode) = (entry.path(), entry.metadata().unwrap().permissions().mode());
        let content = (fs::read_link(path).ok(), fs::read(path).ok().map(tfleet_types::Digest::of));
        format!("{} {mode:o} {content:?}", path.strip_prefix(tree).unwrap().display())
    };
    WalkDir::new(tree).sort_by_file_name().into_iter().map(|it| describe(it.unwrap())).collect()
}

#[test]
fn spare_tree_keeps_nothing_of_its_job_and_ends_up_as_a_fresh_one() {
    use std::os::unix::fs::MetadataExt;
    let large = "x".repeat(3 << 20);
    let disk =
        Disk::with(&[("a/same", "1"), ("a/edited", "1"), ("gone/file", "1"), ("large", &large)]);
    for (name, text) in [("0/it", "0"), ("1/it", "1"), (".tfleet-fingerprint", "the user's")] {
        fs::create_dir_all(disk.at(name).parent().unwrap()).unwrap();
        fs::write(disk.at(name), text).unwrap();
    }
    (0..2000).for_each(|n| fs::write(disk.at(&format!("a/z{n}")), "").unwrap());
    symlink("a", disk.at("link")).unwrap();
    let [bundle, tree, aside] =
        ["bundle", "job/tree", "trees/it"].map(|name| disk.0.path().join(name));
    let run_job = || {
        pack_directory(&disk.at(""), |_| true, &bundle).unwrap();
        let digest = tfleet_files::hash_file(&bundle).unwrap();
        let spare = ReusableTree::unpack(digest, &bundle, tree.clone(), aside.clone()).unwrap();
        let fresh = tempdir().unwrap();
        unpack(&bundle, &fresh.path().join("tree")).unwrap();
        assert_eq!(listing(&tree), listing(&fresh.path().join("tree")));
        let made_at = tree.join("a/same").metadata().map(|it| (it.ino(), it.ctime_nsec())).unwrap();

        fs::create_dir(tree.join(".terraform")).unwrap();
        for name in [".terraform/backend", "a/z0", "terraform.tfstate"] {
            fs::write(tree.join(name), "secret").unwrap();
        }
        fs::set_permissions(tree.join("a"), fs::Permissions::from_mode(0o700)).unwrap();
        // A file's own metadata does not show that its directory moved.
        for (from, to) in [("0", "swap"), ("1", "0"), ("swap", "1")] {
            fs::rename(tree.join(from), tree.join(to)).unwrap();
        }
        spare.keep_for_reuse().unwrap();
        let mut kept = WalkDir::new(&aside).into_iter().map(Result::unwrap);
        assert!(kept.all(|it| fs::read(it.path()).unwrap_or_default() != b"secret"));
        made_at
    };
    let first = run_job();
    assert_eq!(run_job(), first);
    fs::write(aside.join("a/z3"), "\0").unwrap();
    assert_eq!(run_job(), first);

    fs::write(disk.at("a/edited"), "2").unwrap();
    fs::write(disk.at("large"), large + "y").unwrap();
    fs::set_permissions(disk.at("a/z1"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::remove_dir_all(disk.at("gone")).unwrap();
    // Corrupt a kept file, as a power cut might.
    fs::write(aside.join("a/z2"), "\0").unwrap();
    assert_eq!(run_job(), first);

    fs::remove_file(disk.at("a/edited")).unwrap();
    fs::create_dir(disk.at("a/edited")).unwrap();
    run_job();
}

#[tokio::test]
async fn stamp_changes_with_a_file_whose_size_and_time_are_put_back() {
    let disk = Disk::with(&[("0/0", "old")]);
    (1..200).for_each(|n| fs::write(disk.at(&format!("0/{n}")), "").unwrap());
    let settled = async || loop {
        let root = LocalRoot::open(&disk.at("")).await.unwrap();
        if let Some(stamp) = root.select(&Inputs::default(), vec![]).await.unwrap().stamp() {
            return stamp;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    };
    let first = settled().await;
    assert_eq!(first, settled().await);
    let modified = disk.at("0/0").metadata().unwrap().modified().unwrap();
    fs::write(disk.at("0/0"), "new").unwrap();
    fs::File::open(disk.at("0/0")).unwrap().set_modified(modified).unwrap();
    assert_ne!(first, settled().await);
}
