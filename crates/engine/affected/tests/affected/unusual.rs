//! Layouts in which a root is easily missed.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::{Repository, assert_has, calls, local, names};

#[tokio::test]
async fn hidden_directories_and_packed_markdown_reach_their_root_and_documentation_does_not() {
    let repository = Repository::new(&[("app/main.tf", &local(r#"["site", "sh .scripts/run"]"#))]);
    repository
        .check(&[
            ("app/.scripts/run", "app"),
            ("app/site/index.md", "app"),
            ("app/site/README.md", ""),
            ("app/docs/design/why.md", ""),
            ("app/.vscode/settings.json", ""),
        ])
        .await;
}

#[tokio::test]
async fn stray_var_file_reaches_a_root_when_it_loses_a_value_is_deleted_or_is_broken() {
    let repository = Repository::new(&[
        ("a/main.tf", "variable \"zone\" {}"),
        ("b/main.tf", "variable \"size\" {}"),
        ("gone/main.tf", ""),
        ("gone/prod.tfvars", "zone = 1"),
        ("vars/prod.tfvars", "zone = 1"),
    ]);
    repository.git("rm -r gone");
    assert_eq!(repository.roots().await, "");
    repository.write("vars/prod.tfvars", "");
    assert_eq!(repository.roots().await, "a");
    repository.write("vars/prod.tfvars", "size = [");
    assert_eq!(repository.roots().await, "a b");
    repository.git("rm --force vars/prod.tfvars");
    assert_eq!(repository.roots().await, "a");
}

#[tokio::test]
async fn root_stays_one_though_others_link_to_its_files_call_it_or_read_its_unit() {
    let unit = "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }\n";
    let reader = unit.to_owned() + &local(r#"read_terragrunt_config("../net/terragrunt.hcl")"#);
    let repository = Repository::new(&[
        ("prod/main.tf", ""),
        ("prod/terraform.tfvars", ""),
        ("dev/main.tf", "-> ../prod/main.tf"),
        ("hosted/main.tf", "terraform {\n cloud {\n workspaces { name = \"w\" }\n }\n}"),
        ("hosted/example/main.tf", &calls("../")),
        ("modules/dns/main.tf", ""),
        ("modules/dns/terraform.tfvars", ""),
        ("live/root.hcl", ""),
        ("live/net/terragrunt.hcl", unit),
        ("live/app/terragrunt.hcl", &reader),
    ]);
    let all = "dev hosted hosted/example live/app live/net modules/dns prod";
    assert_eq!(names(&repository.discovery().await, |_| true), all);
    repository.check(&[("prod/main.tf", "dev prod")]).await;
}

#[tokio::test]
async fn linked_version_file_and_paths_computed_from_a_base_reach_a_root() {
    let computed =
        r#"["${path.module}/..", "${local.top}/known/x", file("${local.top}/${var.f}")]"#;
    let repository = Repository::new(&[
        ("pinned/main.tf", ""),
        ("pinned/.terraform-version", "-> ../versions/terraform"),
        ("versions/terraform", "1.9.8"),
        ("envs/based/main.tf", &local(computed)),
        ("envs/known/x", ""),
        ("back/main.tf", &local(r#"file("${var.dir}/sub/../given.yaml")"#)),
    ]);
    let cases =
        [("versions/terraform", "pinned"), ("envs/any.json", "envs/based"), ("given.yaml", "back")];
    repository.check(&cases).await;
}

#[tokio::test]
async fn root_that_becomes_a_module_is_reported_as_removed_but_a_fixed_callers_module_is_not() {
    let repository = Repository::new(&[
        ("app/main.tf", "module {"),
        ("lib/main.tf", ""),
        ("net/main.tf", "provider \"aws\" {}"),
    ]);
    repository.write("app/main.tf", &(calls("../lib") + &calls("../net")));
    assert_eq!(repository.affected().await.removed, ["net"]);
}

#[tokio::test]
async fn many_deleted_roots_are_all_reported_with_their_modules_left_out() {
    let mut files: Vec<_> =
        (0..250).map(|n| (format!(":old/r{n:03}/main.tf"), calls(&format!("../m{n}")))).collect();
    files.extend((0..250).map(|n| (format!(":old/m{n}/main.tf"), String::new())));
    let files: Vec<_> = files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    let repository = Repository::new(&files);
    fs::remove_dir_all(repository.0.path().join(":old")).unwrap();
    let expected: Vec<_> = (0..250).map(|n| format!(":old/r{n:03}")).collect();
    assert_eq!(repository.affected().await.removed, expected);
}

#[tokio::test]
async fn root_whose_name_is_not_utf8_is_refused_rather_than_passed_over() {
    let repository = Repository::new(&[]);
    let dir = repository.0.path().join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("main.tf"), "").unwrap();
    assert_has(repository.affected().await.roots[0].refusal.as_ref().unwrap(), "not UTF-8");
}

#[tokio::test]
async fn stack_is_a_root_that_its_templates_their_modules_and_includes_above_it_reach() {
    let stack = r#"
        unit "app" { source = "${get_repo_root()}/catalog/app" }
        unit "db" { source = "${find_in_parent_folders("catalog")}/db" }
        unit "far" { source = "git::https://example.com/units.git//far" }
    "#;
    let repository = Repository::new(&[
        ("live/prod/terragrunt.stack.hcl", stack),
        ("live/prod/.terragrunt-stack/app/terragrunt.hcl", ""),
        ("catalog/app/terragrunt.hcl", "terraform { source = \"../../lib//app\" }"),
        ("catalog/db/terragrunt.hcl", ""),
        ("lib/app/main.tf", ""),
    ]);
    repository
        .check(&[
            ("live/prod/terragrunt.stack.hcl", "live/prod"),
            ("catalog/db/terragrunt.hcl", "live/prod"),
            ("lib/app/main.tf", "live/prod"),
            ("live/root.hcl", "live/prod"),
            (".terragrunt-version", "live/prod"),
            ("live/test/env.hcl", ""),
        ])
        .await;
}
