//! Config files that are invalid, too large, empty or in other encodings.

use std::fs;

use tfleet_types::ProblemCode;

use crate::support::{Repository, assert_has, names, root};

fn repository() -> Repository {
    Repository::new(&[("a/main.tf", ""), ("b/main.tf", "")])
}

#[tokio::test]
async fn mistake_is_an_error_that_points_at_its_line() {
    let repository = repository();
    let many = |count: usize| (0..count).map(|n| format!("x{n}")).collect::<Vec<_>>().join(", ");
    for (entry, line, cause) in [
        ("dir: a\n  var_file: [x]", 4, "unknown key `var_file`"),
        ("dir: a\n  states:\n  - workspace: é\n", 5, "not a valid CLI workspace"),
        ("dir: a\n  engine: pulumi", 4, "pulumi"),
        ("dir: a\n  group: first", 4, "invalid"),
        ("dir: a\n  dir: b", 4, "dir"),
        ("tags: [x]", 3, "no `dir`"),
        ("dir: ../a", 3, "out of the repository"),
        ("dir: 'a/[x'", 3, "unclosed"),
        ("dir: a\n  var_files: [../../x]", 4, "out of the repository"),
        ("dir: a\n  reads: ['*/../../..']", 4, "`..` after a glob"),
        ("dir: a\n  workspace: dev", 3, "use `workspaces"),
        ("dir: a\n- dir: ./a/", 4, "has an entry already"),
        ("dir: '*'\n  name: x", 3, "has no `name`"),
        ("dir: a\n  states:\n  - dir: b", 5, "a state has no `dir`"),
        ("dir: a\n  states:\n  - var_files: [x]\n  - var_files: [y]", 6, "would share a state"),
        ("dir: a\n  name: x\n- dir: b\n  name: x", 5, "two roots are named `x`"),
        (&format!("dir: a\n  name: {}", "n".repeat(201)), 4, "1 to 200 bytes"),
        (&format!("dir: a\n  tags: [{}]", many(51)), 3, "limit of 50 tags"),
        (&format!("dir: a\n  var_files: [{}]", many(51)), 3, "limit of 50 var files"),
        (&format!("dir: a\n  after: [{}]", many(501)), 3, "limit of 500 roots"),
    ] {
        repository.write(".tfleet.yaml", &format!("# é\r\nroots:\n- {entry}\n"));
        let problem = repository.problem().await;
        assert_has(&problem.message, &format!(".tfleet.yaml:{line}: "));
        assert_has(&problem.message, cause);
        assert_eq!(problem.diagnostics[0].place.as_ref().unwrap().line, line);
    }
}

#[tokio::test]
async fn key_that_asks_for_a_grant_is_told_that_only_the_server_gives_one() {
    let repository = repository();
    for config in
        ["pool: big", "roots: [{dir: a, role: admin}]", "roots: [{states: [{secrets: []}]}]"]
    {
        repository.write(".tfleet.yaml", config);
        assert_has(&repository.problem().await.hint.unwrap(), "only the server's config");
    }
    repository.write(".tfleet.yaml", "projects: []");
    assert_eq!(
        repository.problem().await.hint.unwrap(),
        "the keys here are `server`, `ignore`, `wait_before_groups`, `roots`"
    );
}

#[tokio::test]
async fn file_over_a_limit_is_refused_by_that_limit() {
    let repository = repository();
    let level = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{}, ", n - 1).repeat(10));
    let bomb = "k0: &k0 [x]\n".to_owned() + &(1..10).map(level).collect::<String>();
    let patterns = format!("[{}]", "x, ".repeat(1000));
    (0..1000).for_each(|n| repository.write(&format!("many/r{n}/main.tf"), ""));
    for (config, cause) in [
        (bomb, "with its aliases written out"),
        (format!("k: {}{}", "[".repeat(100), "]".repeat(100)), "more than 20 levels"),
        ("#".repeat((8 << 20) + 1), "atlantis.yaml is over the limit of 8 MiB"),
        (
            format!("projects: [{{dir: 'many/*', autoplan: {{when_modified: {patterns}}}}}]"),
            "expands",
        ),
    ] {
        repository.write("atlantis.yaml", &config);
        let problem = repository.problem().await;
        assert_has(&problem.message, cause);
        assert!(problem.message.starts_with("atlantis.yaml"), "{problem}");
        assert_eq!(problem.code, ProblemCode::TooLarge);
    }
}

#[tokio::test]
async fn second_config_or_one_that_links_outside_is_refused() {
    let (repository, outside) = (repository(), tempfile::NamedTempFile::new().unwrap());
    repository.write(".tfleet.yaml", &format!("-> {}", outside.path().display()));
    assert_has(
        &repository.problem().await.message,
        "a link whose target is not a file in the repository",
    );
    repository.write(".tfleet.yml", "");
    assert_has(&repository.problem().await.message, "has both");
}

#[tokio::test]
async fn file_reads_the_same_however_it_is_saved() {
    let repository = repository();
    let plain = "roots:\n- dir: a\n  tags: [é, 2024]\n- dir: b\n  tags: [é, 2024]\n";
    repository.write(".tfleet.yaml", plain);
    let expected = repository.discovery().await;
    assert_eq!(root(&expected, "b").tags, ["2024", "é"]);

    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    for bytes in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("---\n{plain}...\n").into_bytes(),
        "ignore:\nroots:\n- &a {dir: ./a/, tags: [é, 2024]}\n- <<: *a\n  dir: b\n  after:".into(),
    ] {
        fs::write(repository.0.path().join(".tfleet.yaml"), bytes).unwrap();
        assert_eq!(repository.discovery().await, expected);
    }
}

#[tokio::test]
async fn empty_file_changes_nothing() {
    let repository = repository();
    for (file, key) in [("atlantis.yaml", "projects:"), (".tfleet.yaml", "roots:")] {
        for text in ["", "\u{feff}", "# nothing yet\n", "---\n", "{}", key] {
            repository.write(file, text);
            let found = repository.discovery().await;
            assert_eq!((names(&found, |_| true), found.warnings), ("a b".into(), vec![]));
        }
    }
}
