//! Commit ranges, and edits of the repository's config.

use tfleet_affected::discover;
use tfleet_sources::CommitRange;

use crate::support::{Repository, assert_has, calls, names, root};

#[tokio::test]
async fn merged_tree_tells_what_the_branch_changed_from_what_the_base_gained() {
    let config = |a, b| format!("roots:\n- {{dir: a, tags: [{a}]}}\n\n\n\n- {{dir: b, {b}}}\n");
    let repository = Repository::new(&[
        (".tfleet.yaml", &config("x", "workspaces: [dev, old]")),
        ("a/main.tf", ""),
        ("b/main.tf", ""),
        ("c/main.tf", ""),
        ("d/main.tf", &calls("../lib")),
        ("idle/main.tf", ""),
        ("lib/main.tf", ""),
    ]);
    repository.git("tag fork");
    repository.write(".tfleet.yaml", &config("y", "workspaces: [dev, old]"));
    (1..=5).for_each(|n| repository.write(&format!("c/{n}.tf"), ""));
    repository.commit();
    repository.git("switch main");
    repository.write(".tfleet.yaml", &config("x", "workspaces: [dev, new]"));
    repository.write("lib/new.tf", "");
    repository.commit();
    repository.git("merge --no-commit --no-ff change");

    let change = repository.span("fork", Some("change"));
    let moved = repository.span("fork", Some("main"));
    let found = discover(repository.0.path(), Some(&change), Some(&moved)).await.unwrap();
    assert_eq!(names(&found, |_| true), "a b:dev b:new c d idle");
    assert_eq!(names(&found, |root| !root.because.is_empty()), "a c");
    assert_eq!(names(&found, |root| root.moved), "b:new d");
    assert_eq!(root(&found, "a").because, [".tfleet.yaml"]);
    assert_eq!(root(&found, "c").because, ["c/1.tf", "c/2.tf", "c/3.tf"]);
    assert!(found.removed.is_empty(), "{found:?}");

    let on_disk = repository.span("main", None);
    let found = discover(repository.0.path(), Some(&on_disk), None).await.unwrap();
    assert_eq!(names(&found, |root| !root.because.is_empty()), "a c");
    assert_eq!(names(&found, |root| root.moved), "");
}

#[tokio::test]
async fn span_from_a_commit_that_is_gone_reaches_every_root() {
    let repository = Repository::new(&[("main.tf", "")]);
    let gone = CommitRange { from: "1".repeat(40).parse().unwrap(), to: None };
    let found = discover(repository.0.path(), Some(&gone), Some(&gone)).await.unwrap();
    assert_eq!(root(&found, ".").because, ["."]);
    assert!(root(&found, ".").moved);
}

#[tokio::test]
async fn edit_reaches_the_roots_whose_entry_it_changes_and_reports_the_states_it_drops() {
    let config = |workspaces, backend| {
        format!(
            "roots:\n- {{dir: app, workspaces: [{workspaces}], var_files: ['{{workspace}}.tfvars']}}\n\
             - {{dir: db, backend_files: [{backend}]}}\n"
        )
    };
    let repository = Repository::new(&[
        (".tfleet.yaml", "-> ci/tfleet.yaml"),
        ("ci/tfleet.yaml", &config("dev, prod", "old.hcl")),
        ("app/main.tf", ""),
        ("app/dev.tfvars", ""),
        ("app/prod.tfvars", ""),
        ("db/main.tf", ""),
    ]);
    repository.check(&[("ci/tfleet.yaml", "")]).await;
    repository.write("ci/tfleet.yaml", &config("dev", "new.hcl"));
    repository.git("rm app/prod.tfvars");
    assert_eq!(repository.roots().await, "db");
    assert_eq!(repository.affected().await.removed, ["app:prod", "db:old.hcl"]);
}

#[tokio::test]
async fn change_that_hides_roots_or_its_own_files_is_warned_of_and_later_ones_are_not() {
    let repository = Repository::new(&[("a/main.tf", ""), ("b/main.tf", ""), ("c/main.tf", "")]);
    let config = "{ignore: {roots: [a], files: ['b/*.tf']}, roots: [{dir: c, manual: true}]}";
    repository.write(".tfleet.yaml", config);
    repository.write("a/new.tf", "");
    repository.write("b/new.tf", "");
    let found = repository.affected().await;
    assert_eq!(
        found.warnings,
        [
            "this change makes .tfleet.yaml ignore these roots: a",
            "this change makes .tfleet.yaml ignore files that it also changes: b/new.tf",
            "this change makes .tfleet.yaml plan these roots only when asked: c",
        ]
    );
    assert!(found.removed.is_empty(), "{found:?}");

    repository.commit();
    repository.git("branch --force main");
    repository.write(".tfleet.yaml", &format!("{config} # again"));
    repository.write("b/newer.tf", "");
    assert_eq!(repository.affected().await.warnings, [""; 0]);
}

#[tokio::test]
async fn change_that_fixes_a_broken_config_reaches_every_root() {
    let repository =
        Repository::new(&[(".tfleet.yaml", "roots: ["), ("a/main.tf", ""), ("b/main.tf", "")]);
    repository.write(".tfleet.yaml", "roots: [{dir: a, workspaces: [dev]}]");
    assert_eq!(repository.roots().await, "a b");
    assert_eq!(repository.affected().await.removed, [""; 0]);
}

#[tokio::test]
async fn project_that_is_dropped_or_deleted_is_removed_and_a_like_config_changes_nothing() {
    let repository = Repository::new(&[
        ("atlantis.yaml", "projects: [{dir: a, workspace: dev}, {dir: b, name: bee}, {dir: c}]"),
        ("a/main.tf", ""),
        ("b/main.tf", ""),
        ("c/main.tf", ""),
    ]);
    repository.write("atlantis.yaml", "projects: [{dir: a, workspace: dev}, {dir: c}]");
    repository.git("rm -r c");
    let found = repository.affected().await;
    assert_eq!(found.removed, ["bee", "c"]);
    assert_has(&found.warnings[0], "ignore these roots: b");

    repository.git("reset --hard");
    repository.write(".tfleet.yaml", "roots: [{dir: a, workspaces: [dev]}, {dir: b, name: bee}]");
    let found = repository.affected().await;
    assert!(found.roots.is_empty() && found.removed.is_empty(), "{found:?}");
}
