//! Which changes affect a root, in a repository with no config file.

use std::fs;

use tfleet_affected::affected;

use crate::support::{Repository, calls, local, root};

#[tokio::test]
async fn change_reaches_roots_through_modules_at_any_depth_and_no_module_is_a_root() {
    let repository = Repository::new(&[
        ("envs/a/main.tf", &calls("../../lib/outer").repeat(2)),
        ("envs/a/nested/main.tf", ""),
        ("envs/a-b/main.tf.json", r#"{"module": {"m": {"source": "../../lib/inner"}}}"#),
        ("envs/c/main.tofu", &calls("acme/network/aws")),
        ("lib/outer/main.tf", &calls("../inner")),
        ("lib/outer/examples/simple/main.tf", &calls("../..")),
        ("lib/inner/main.tf", &calls("../outer")),
        ("modules/unused/main.tf", ""),
        ("modules/live/main.tf", "terraform {\n backend \"s3\" {}\n}"),
    ]);
    assert_eq!(repository.roots().await, "");
    repository
        .check(&[
            ("lib/inner/templates/new.tpl", "envs/a envs/a-b lib/outer/examples/simple"),
            ("lib/outer/examples/simple/main.tf", "lib/outer/examples/simple"),
            ("lib/inner/README.md", ""),
            ("modules/unused/main.tf", ""),
            ("modules/live/main.tf", "modules/live"),
            ("envs/a/.terraform.lock.hcl", "envs/a"),
            ("envs/a/vars/prod.tfvars", "envs/a"),
            ("envs/a/nested/main.tf", "envs/a/nested"),
            ("envs/a/.terraform-version", "envs/a envs/a/nested"),
            ("envs/c/main.tofu", "envs/c"),
            ("envs/né w/main.tf", "envs/né w"),
            ("app/main.go", ""),
        ])
        .await;
}

#[tokio::test]
async fn list_of_tools_reaches_the_roots_below_it_only_when_an_engines_version_changes() {
    let repository = Repository::new(&[
        (".tool-versions", "terraform 1.9.8\nnodejs 20"),
        ("envs/.config/mise.toml", "[tools]\nopentofu = '1.9'"),
        ("envs/a/main.tf", ""),
        ("other/main.tf", ""),
    ]);
    repository.write(".tool-versions", "terraform 1.9.8\nnodejs 22");
    assert_eq!(repository.roots().await, "");
    repository.write("envs/.config/mise.lock", "[[tools.opentofu]]\nversion = '1.9.1'");
    assert_eq!(repository.roots().await, "envs/a");
    repository.write(".tool-versions", "nodejs 22");
    assert_eq!(repository.roots().await, "envs/a other");
}

#[tokio::test]
async fn change_reaches_the_roots_that_read_it_by_a_literal_or_computed_path() {
    let repository = Repository::new(&[
        ("literal/main.tf", &local(r#"[file("../data/a.json"), file("NOTES.md")]"#)),
        ("computed/main.tf", &local(r#"file("${path.module}/../data/env-${var.env}.json")"#)),
        ("set/main.tf", &local(r#"fileset(path.module, "../policies/*.json")"#)),
        ("script/main.tf", &local(r#""cd .. && bash ../scripts/run.sh""#)),
        ("based/main.tf", &local(r#"["${path.module}/..", "${local.top}/scripts/other.sh"]"#)),
        ("given/main.tf", &(local(r#"file("${var.dir}/given.yaml")"#) + "variable \"zone\" {}")),
        ("given/terraform.tfvars", r#"key = "../keys/id.pub""#),
        ("user/main.tf", &calls("../lib")),
        ("lib/main.tf", &local(r#"templatefile("${path.module}/../data/t.tpl", {})"#)),
        ("scripts/run.sh", ""),
        ("vars/prod.tfvars", "zone = 1"),
    ]);
    repository
        .check(&[
            ("data/a.json", "literal"),
            ("literal/NOTES.md", "literal"),
            ("data/env-prod.json", "computed"),
            ("data/other.json", ""),
            ("data/t.tpl", "user"),
            ("policies/new.json", "set"),
            ("scripts/run.sh", "script"),
            ("scripts/other.sh", "based"),
            ("far/away/given.yaml", "given"),
            ("keys/id.pub", "given"),
            ("vars/prod.tfvars", "given"),
        ])
        .await;
}

#[tokio::test]
async fn links_are_followed_and_a_link_that_is_moved_counts() {
    let repository = Repository::new(&[
        ("a/common.tf", "-> ../shared/common.tf"),
        ("b/main.tf", &calls("../current")),
        ("b/loop", "-> loop"),
        ("shared/common.tf", &local(r#"file("../data/x")"#)),
        ("data/x", "-> ../real/x"),
        ("current", "-> modules/v1"),
        ("modules/v1/main.tf", ""),
        ("modules/v2/main.tf", ""),
    ]);
    let cases = [
        ("shared/common.tf", "a"),
        ("real/x", "a"),
        ("modules/v1/main.tf", "b"),
        ("modules/v2/main.tf", ""),
    ];
    repository.check(&cases).await;
    repository.write("current", "-> modules/v2");
    assert_eq!(repository.affected().await.roots[0].because, ["current".to_owned()].into());
}

#[tokio::test]
async fn root_that_cannot_be_read_is_reached_by_any_change() {
    let repository = Repository::new(&[
        ("broken/main.tf", "resource {"),
        ("chosen/main.tf", "module \"m\" { source = local.source }"),
        ("context/main.tf", &local(r#""${path.module}/..""#)),
        ("plain/main.tf", "\u{feff}locals {\r\n}\r\n"),
    ]);
    assert_eq!(repository.roots().await, "");
    repository.check(&[("anything", "broken chosen context")]).await;
}

#[tokio::test]
async fn renames_and_deletions_count_and_only_since_the_merge_base() {
    let repository = Repository::new(&[
        ("a/main.tf", ""),
        ("a/moved.tf", "# the same in both places"),
        ("b/main.tf", ""),
        ("caller/main.tf", &calls("../lib")),
        ("gone/main.tf", &calls("../its-module")),
        ("its-module/main.tf", ""),
        ("later/main.tf", ""),
        ("lib/main.tf", ""),
    ]);
    repository.git("switch main");
    repository.write("later/new.tf", "");
    repository.commit();
    repository.git("switch change");
    repository.git("mv a/moved.tf b");
    repository.git("rm -r gone its-module");
    repository.commit();
    fs::remove_dir_all(repository.0.path().join("lib")).unwrap();

    let json = serde_json::to_value(repository.affected().await).unwrap();
    let root = |dir, file| {
        serde_json::json!({
            "name": dir, "dir": dir, "because": [file], "after": [], "after_names": [],
            "workspace": "default", "var_files": [], "backend_files": [], "engine": null,
            "tags": [], "manual": false, "group": 0, "refusal": null,
        })
    };
    let roots = [root("a", "a/moved.tf"), root("b", "b/moved.tf"), root("caller", "lib/main.tf")];
    assert_eq!(json, serde_json::json!({"roots": roots, "removed": ["gone"], "warnings": []}));
}

#[tokio::test]
async fn roots_come_after_those_whose_state_they_read_and_a_cycle_drops_none() {
    let s3 = |bucket, key| {
        format!("terraform {{\nbackend \"s3\" {{\nbucket = \"{bucket}\"\nkey = \"{key}\"\n}}\n}}\n")
    };
    let reads = |backend, config| {
        format!(
            "data \"terraform_remote_state\" \"r\" {{\nbackend = \"{backend}\"\nconfig = {{ {config} }}\n}}\n"
        )
    };
    let repository = Repository::new(&[
        ("app/main.tf", &calls("../lib")),
        ("lib/main.tf", &reads("s3", r#"bucket = var.bucket, key = "${var.env}/db""#)),
        ("db/main.tf", &(s3("ours", "prod/db") + &reads("s3", r#"bucket = "ours", key = "net""#))),
        ("net/main.tf", &s3("ours", "net")),
        ("other/main.tf", &s3("theirs", "net")),
        ("x/main.tf", &reads("local", r#"path = "${path.module}/../y/terraform.tfstate""#)),
        ("y/main.tf", &reads("local", r#"path = "../x/terraform.tfstate""#)),
    ]);
    repository.write(".terraform-version", "1.9.8");
    let roots = repository.affected().await.roots;
    let order: Vec<_> = roots.iter().map(|it| format!("{} {:?}", it.dir, it.after)).collect();
    assert_eq!(
        order,
        ["net {}", r#"db {"net"}"#, r#"app {"db"}"#, "other {}", "y {}", r#"x {"y"}"#]
    );
}

#[tokio::test]
async fn terragrunt_units_are_reached_through_includes_and_sources_and_ordered_by_dependency() {
    let unit = |rest| format!("include \"root\" {{ path = find_in_parent_folders() }}\n{rest}\n");
    let repository = Repository::new(&[
        (
            "live/terragrunt.hcl",
            r#"locals { env = read_terragrunt_config(find_in_parent_folders("env.hcl")) }"#,
        ),
        (
            "live/common/app.hcl",
            "locals { base = get_repo_root() }\nterraform { source = \"${local.base}/lib//app\" }",
        ),
        ("live/prod/env.hcl", ""),
        (
            "live/prod/app/terragrunt.hcl",
            &unit(
                "include \"app\" { path = \"${dirname(find_in_parent_folders())}/common/app.hcl\" }
             dependency \"net\" { config_path = \"../net\" }",
            ),
        ),
        ("live/prod/net/terragrunt.hcl", &unit("terraform { source = \"../../../lib//net\" }")),
        ("live/test/env.hcl", ""),
        (
            "live/test/net/terragrunt.hcl",
            &unit("terraform { source = \"git::https://example.com/net.git\" }"),
        ),
        ("lib/app/main.tf", &calls("../name")),
        ("lib/name/main.tf", ""),
        ("lib/net/main.tf", "terraform {\n backend \"s3\" {}\n}"),
    ]);
    repository
        .check(&[
            ("live/terragrunt.hcl", "live/prod/net live/prod/app live/test/net"),
            ("live/prod/env.hcl", "live/prod/net live/prod/app"),
            ("live/common/app.hcl", "live/prod/app"),
            ("live/prod/net/terragrunt.hcl", "live/prod/net"),
            ("lib/name/main.tf", "live/prod/app"),
            ("lib/net/main.tf", "live/prod/net"),
        ])
        .await;
}

#[tokio::test]
async fn terragrunt_units_are_reached_through_computed_sources_flags_and_other_units() {
    let include = |label: &str, path: &str| format!("include \"{label}\" {{ path = {path} }}\n");
    let root = include("root", r#"find_in_parent_folders("root.hcl")"#);
    let common = include("common", r#""${get_repo_root()}/common.hcl""#);
    let sourced = |source: &str| format!("terraform {{ source = \"{source}\" }}\n");
    let repository = Repository::new(&[
        (
            "root.hcl",
            &sourced("${path_relative_from_include()}/lib//${path_relative_to_include()}"),
        ),
        (
            "common.hcl",
            r#"locals {
           top = get_repo_root()
           url = "git::https://example.com/lib.git"
         }"#,
        ),
        ("net/terragrunt.hcl", &root),
        ("db/terragrunt.hcl", &(common.clone() + &sourced("${include.common.locals.top}/lib//db"))),
        ("copy/terragrunt.hcl", &include("db", r#""../base/terragrunt.hcl""#)),
        ("base/terragrunt.hcl", &sourced("../lib/db")),
        ("far/terragrunt.hcl", &(common + &sourced("${include.common.locals.url}?ref=v1"))),
        (
            "app/terragrunt.hcl",
            r#"locals {
           common = read_terragrunt_config("../common.hcl")
           far    = read_terragrunt_config("../far/terragrunt.hcl")
           rules  = fileset(get_repo_root(), "rules/*.json")
         }
         terraform {
           source = "${local.common.locals.top}/lib//${basename(get_terragrunt_dir())}"
           extra_arguments "a" { arguments = ["-var-file=${get_repo_root()}/vars/a.tfvars"] }
         }"#,
        ),
        ("stack/terragrunt.stack.hcl", ""),
        ("lib/net/main.tf", r#"locals { a = file("${path.root}/../../policies/a.json") }"#),
        ("lib/db/main.tf", ""),
        ("lib/app/main.tf", ""),
    ]);
    repository
        .check(&[
            ("lib/net/main.tf", "net"),
            ("policies/a.json", "net"),
            ("lib/db/main.tf", "base copy db"),
            ("lib/app/main.tf", "app"),
            ("vars/a.tfvars", "app"),
            ("rules/a.json", "app"),
            ("far/terragrunt.hcl", "app far"),
            ("stack/terragrunt.stack.hcl", "stack"),
            ("json/terragrunt.hcl.json", "json"),
        ])
        .await;
}

#[tokio::test]
async fn terragrunt_units_are_read_in_json_and_with_repeated_keys() {
    let labelled = r#"{
        "//": "a comment",
        "include": {"root": {"path": "${find_in_parent_folders(\"root.hcl\")}"}},
        "dependency": {"bare": {"config_path": "../bare"}},
        "dependency": {"twice": {"config_path": "../twice"}},
        "terraform": {"source": "${include.root.locals.top}/lib/app"},
        "inputs": {"size": 1, "policies": ["${file(\"../a.json\")}"]}
    }"#;
    let bare = r#"{"include": {"path": "../root.hcl"}, "terraform": [{"source": "../lib/db"}]}"#;
    let twice = "terraform { source = \"../lib/db\" }\ninputs = { a = 1, a = 2 }";
    let repository = Repository::new(&[
        ("root.hcl", r#"locals { top = get_repo_root() }"#),
        ("app/terragrunt.hcl.json", labelled),
        ("bare/terragrunt.hcl.json", bare),
        ("twice/terragrunt.hcl", twice),
        ("lib/app/main.tf", ""),
        ("lib/db/main.tf", ""),
    ]);
    assert_eq!(root(&repository.discovery().await, "app").after, ["bare", "twice"]);
    repository
        .check(&[
            ("README.md", ""),
            ("root.hcl", "bare app"),
            ("a.json", "app"),
            ("lib/app/main.tf", "app"),
            ("lib/db/main.tf", "bare twice"),
        ])
        .await;
}

#[tokio::test]
async fn unknown_or_unrelated_base_is_named() {
    let repository = Repository::new(&[("main.tf", "")]);
    repository.check(&[("main.tf", "."), (".github/ci.yml", "")]).await;
    repository.git("switch --orphan unrelated");
    repository.commit();
    for (base, cause) in [
        ("nothing", "no commit \"nothing\""),
        ("--all", "no commit"),
        ("main", "shares no history"),
    ] {
        let refusal = affected(repository.0.path(), base).await.unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal}");
    }
}
