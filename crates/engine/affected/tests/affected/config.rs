//! What `.tfleet.yaml` does.

use tfleet_types::EngineKind;

use crate::support::{Repository, assert_has, calls, local, names, paths, root};

#[tokio::test]
async fn entries_adjust_the_roots_that_are_found_and_later_ones_win() {
    let config = "
ignore:
  roots: [examples, 'envs/*/scratch']
roots:
  - {dir: 'envs/**', tags: [aws], engine: tofu, group: 1}
  - {dir: envs/prod, name: production, tags: [prod], manual: true, group: 2}
  - {dir: modules/dns}
  - {dir: 'modules/live-*', root: true}
  - {dir: envs/old, root: false}
  - {dir: envs/typo}
";
    let repository = Repository::new(&[
        (".tfleet.yml", config),
        ("atlantis.yaml", "projects: [{dir: other, branch: /x/}]"),
        ("envs/dev/main.tf", &calls("./lib")),
        ("envs/dev/lib/main.tf", ""),
        ("envs/dev/scratch/main.tf", ""),
        ("envs/old/main.tf", ""),
        ("envs/prod/main.tf", ""),
        ("examples/simple/main.tf", ""),
        ("modules/dns/main.tf", ""),
        ("modules/live-a/main.tf", ""),
        ("modules/unused/main.tf", ""),
        ("other/main.tf", ""),
    ]);
    let found = repository.discovery().await;
    assert_eq!(names(&found, |_| true), "modules/dns modules/live-a other envs/dev production");
    let production = root(&found, "production");
    assert_eq!(production.because, ["envs/prod"]);
    assert_eq!(production.tags, ["aws", "prod"]);
    assert_eq!((production.engine, production.group), (Some(EngineKind::Tofu), 2));
    assert_eq!(names(&found, |root| root.manual), "production");
    assert_eq!(found.warnings, [".tfleet.yml has entries that match no directory: envs/typo"]);
}

#[tokio::test]
async fn var_files_and_backend_files_reach_only_their_own_state_unless_something_reads_them() {
    let config = "
roots:
  - dir: app
    workspaces: [dev, prod]
    var_files: [/shared/all.tfvars, 'env/{workspace}.tfvars', terraform.tfvars]
  - dir: db
    name: data
    states:
      - {backend_files: [eu.tfbackend], var_files: [eu.tfvars]}
      - {backend_files: [us.tfbackend], name: america}
";
    let repository = Repository::new(&[
        (".tfleet.yaml", config),
        ("app/main.tf", "variable \"zone\" {}"),
        ("app/terraform.tfvars", ""),
        ("app/env", "-> ../values"),
        ("values/dev.tfvars", "zone = 1"),
        ("values/prod.tfvars", "zone = \"../keys/prod.pub\""),
        ("shared/all.tfvars", "zone = 1"),
        ("db/main.tf", "variable \"zone\" {}"),
        ("db/eu.tfbackend", ""),
        ("db/eu.tfvars", ""),
        ("db/us.tfbackend", ""),
        ("reader/main.tf", &local(r#"file("../db/eu.tfvars")"#)),
    ]);
    let found = repository.discovery().await;
    let prod = root(&found, "app:prod");
    assert_eq!(prod.cli_workspace.as_str(), "prod");
    let files = ["shared/all.tfvars", "app/env/prod.tfvars", "app/terraform.tfvars"];
    assert_eq!(paths(&prod.var_files), files);
    assert_eq!(paths(&root(&found, "america").backend_files), ["db/us.tfbackend"]);
    assert_eq!(names(&found, |root| root.refusal.is_some()), "");
    repository
        .check(&[
            ("app/main.tf", "app:dev app:prod"),
            ("app/terraform.tfvars", "app:dev app:prod"),
            ("shared/all.tfvars", "app:dev app:prod"),
            ("values/prod.tfvars", "app:prod"),
            ("keys/prod.pub", "app:prod"),
            ("db/us.tfbackend", "america"),
            ("db/eu.tfvars", "data:eu.tfbackend reader"),
        ])
        .await;
}

#[tokio::test]
async fn reads_add_to_what_reaches_a_root_and_ignored_files_reach_only_those_given_them() {
    let config = "
ignore:
  roots: [lib]
  files: ['**/*.png', app/notes, '**/*.tfvars']
roots:
  - dir: app
    var_files: [prod.tfvars]
    reads: [/charts, '../policies/**/*.json', '!../policies/drafts']
";
    let repository = Repository::new(&[
        (".tfleet.yaml", config),
        ("app/main.tf", &calls("../lib")),
        ("app/prod.tfvars", ""),
        ("lib/main.tf", ""),
        ("charts/shared", "-> ../elsewhere"),
    ]);
    repository
        .check(&[
            ("charts/web/values.yaml", "app"),
            ("elsewhere/values.yaml", "app"),
            ("policies/a/b.json", "app"),
            ("policies/a/b.txt", ""),
            ("policies/drafts/b.json", ""),
            ("lib/main.tf", "app"),
            ("app/prod.tfvars", "app"),
            ("app/logo.png", ""),
            ("app/notes/today", ""),
        ])
        .await;
}

#[tokio::test]
async fn roots_follow_groups_and_after_and_an_order_that_cannot_be_kept_is_warned_of() {
    let config = "
roots:
  - {dir: a, after: ['base/*', last, nothing]}
  - dir: app
    after: [a]
    states: [{workspace: prod, after: ['app:dev']}, {workspace: dev}]
  - {dir: base/net, after: ['base/*']}
  - {dir: last, group: 1}
  - {dir: z, group: -1}
";
    let dirs =
        ["a", "app", "base/dns", "base/net", "last", "z"].map(|dir| format!("{dir}/main.tf"));
    let mut files = vec![(".tfleet.yaml", config)];
    files.extend(dirs.iter().map(|file| (file.as_str(), "")));
    let repository = Repository::new(&files);
    let found = repository.discovery().await;
    assert_eq!(names(&found, |_| true), "z base/dns base/net a app:dev app:prod last");
    assert_eq!(root(&found, "a").after, ["base/dns", "base/net"]);
    assert_eq!(root(&found, "app:prod").after, ["a", "app:dev"]);
    assert_has(&found.warnings[0], "no root matches nothing");
    assert_has(&found.warnings[1], "ignored: a after last");

    repository.write("app/new.tf", "");
    let prod = repository.affected().await.roots.pop().unwrap();
    assert_eq!((prod.after.len(), prod.after_names), (0, vec!["app:dev".to_owned()]));
}

#[tokio::test]
async fn state_is_known_by_its_backend_files_and_its_workspace() {
    let config =
        "roots: [{dir: '*', workspaces: [dev, prod]}, {dir: net, backend_files: [s3.hcl]}]";
    let reader = r#"data "terraform_remote_state" "net" {
        backend = "s3"
        workspace = terraform.workspace
        config = { key = "net" }
    }"#;
    let repository = Repository::new(&[
        (".tfleet.yaml", config),
        ("app/main.tf", reader),
        ("net/main.tf", "terraform {\n backend \"s3\" {}\n}"),
        ("net/s3.hcl", "key = \"net\""),
    ]);
    let found = repository.discovery().await;
    assert_eq!(root(&found, "app:dev").after, ["net:dev"]);
    assert_eq!(root(&found, "app:prod").after, ["net:prod"]);
}

#[tokio::test]
async fn root_without_its_files_or_after_too_many_others_is_refused() {
    let config = "
roots:
  - {dir: app, var_files: [prod.tfvars]}
  - {dir: cdk}
  - {dir: late, after: ['many/*']}
";
    let repository = Repository::new(&[
        (".tfleet.yaml", config),
        ("app/main.tf", ""),
        ("app/prod.tfvars", ""),
        ("cdk/main.ts", ""),
        ("late/main.tf", ""),
    ]);
    repository.check(&[("cdk/main.ts", "cdk")]).await;
    repository.git("rm app/prod.tfvars");
    assert_eq!(repository.roots().await, "app");
    (0..501).for_each(|n| repository.write(&format!("many/r{n}/main.tf"), ""));

    let found = repository.discovery().await;
    let refusal = |name| root(&found, name).refusal.as_deref().unwrap();
    assert_has(refusal("app"), "`app/prod.tfvars` is not in the repository");
    assert_has(refusal("cdk"), "holds no configuration");
    assert_has(refusal("late"), "more than 500");
    assert_eq!(root(&found, "late").after.len(), 500);
}
