//! How `atlantis.yaml` is interpreted.

use tfleet_types::EngineKind;

use crate::support::{Repository, assert_has, calls, names, paths, root};

#[tokio::test]
async fn projects_become_roots_with_their_files_order_and_reach() {
    let config = r#"
version: 3
projects:
- &app
  name: app-dev
  dir: ./app
  workspace: dev
  workflow: files
  autoplan: {when_modified: ["*.tf", "../charts/**", "!../charts/*.md", "../../outside"]}
- <<: *app
  name: app-prod
  workspace: prod
  depends_on: [app-dev]
  terraform_distribution: opentofu
- {dir: "envs/**", name: unused, execution_order_group: -1, autoplan: {enabled: false}}
workflows:
  files:
    plan:
      steps:
      - init: {extra_args: ["-backend-config=${WORKSPACE}.tfbackend", -input=false]}
      - plan: {extra_args: ["-var-file", "../all.tfvars"]}
"#;
    let repository = Repository::new(&[
        ("atlantis.yaml", config),
        ("all.tfvars", ""),
        ("app/main.tf", &calls("../lib")),
        ("app/dev.tfbackend", ""),
        ("app/prod.tfbackend", ""),
        ("app/env/prod.tfvars", ""),
        ("envs/a/main.tf", &calls("./inner")),
        ("envs/a/inner/main.tf", ""),
        ("lib/main.tf", ""),
    ]);
    let found = repository.discovery().await;
    assert_eq!(names(&found, |root| root.refusal.is_none()), "envs/a app-dev app-prod");
    assert_eq!(names(&found, |root| root.manual), "envs/a");
    assert_eq!(found.warnings, [""; 0]);
    let prod = root(&found, "app-prod");
    assert_eq!((prod.cli_workspace.as_str(), prod.engine), ("prod", Some(EngineKind::Tofu)));
    assert_eq!(paths(&prod.var_files), ["all.tfvars", "app/env/prod.tfvars"]);
    assert_eq!(paths(&prod.backend_files), ["app/prod.tfbackend"]);
    assert_eq!(prod.after, ["app-dev"]);
    repository
        .check(&[
            ("lib/main.tf", "app-dev app-prod"),
            ("charts/web/values.yaml", "app-dev app-prod"),
            ("charts/notes.md", ""),
            ("app/env/prod.tfvars", "app-prod"),
            ("app/dev.tfbackend", "app-dev"),
        ])
        .await;
    repository.git("rm app/env/prod.tfvars");
    assert_eq!(repository.roots().await, "app-prod");
}

#[tokio::test]
async fn autodiscover_follows_its_mode_and_a_reached_root_that_is_passed_over_is_warned_of() {
    let all = ["a/main.tf", "b/main.tf", "old/main.tf", "old/c/main.tf"].map(|file| (file, ""));
    for (config, roots, passed_over) in [
        ("version: 3", "a b old old/c", None),
        ("projects: [{dir: a}]", "a", Some("b")),
        ("autodiscover: {mode: disabled}", "", Some("b")),
        ("autodiscover: {ignore_paths: [old, b]}", "a old/c", Some("b")),
        (
            "{projects: [{dir: a, name: b}], autodiscover: {mode: enabled, ignore_paths: [old/**]}}",
            "b b:default",
            None,
        ),
    ] {
        let repository = Repository::new(&[&all[..], &[("atlantis.yml", config)]].concat());
        assert_eq!(names(&repository.discovery().await, |_| true), roots, "with {config}");
        repository.write("b/new.tf", "");
        let warnings = repository.affected().await.warnings;
        assert_eq!(warnings.len(), usize::from(passed_over.is_some()), "with {config}");
        passed_over.iter().for_each(|dir| assert_has(&warnings[0], &format!("affects: {dir};")));
    }
}

#[tokio::test]
async fn each_key_that_is_not_honoured_gets_one_warning_with_advice() {
    let project = |n| format!("- {{<<: *all, dir: r{n}, autoplan: {{color: red}}}}\n");
    let config = format!(
        "common: &all {{terraform_version: v1.9.8, apply_requirements: [approved], pool: big}}\n\
         automerge: true\nworkflows: {{unused: {{import: {{steps: []}}}}}}\nprojects:\n{}",
        (0..200).map(project).collect::<String>()
    );
    let repository = Repository::new(&[("atlantis.yaml", &config)]);
    (0..200).for_each(|n| repository.write(&format!("r{n}/main.tf"), ""));
    let warnings = repository.discovery().await.warnings;
    let expected = [
        ("apply_requirements", "the server's config"),
        ("autoplan.color", "does not know this key"),
        ("common", "anchor"),
        ("pool", "only the server's config"),
        ("workflows.*.import", "`import` block"),
    ];
    assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
    for (warning, (key, advice)) in warnings.iter().zip(expected) {
        assert_has(warning, &format!("atlantis.yaml: `{key}` is not honoured"));
        assert_has(warning, advice);
    }
}

#[tokio::test]
async fn workflow_that_cannot_be_reproduced_is_a_refusal_that_names_the_cause() {
    let repository = Repository::new(&[("a/main.tf", ""), ("b/main.tf", "")]);
    let plan = |steps| format!("w: {{plan: {{steps: [{steps}]}}}}");
    for (workflows, cause) in [
        (String::new(), "is not defined in atlantis.yaml"),
        (plan("{run: 'TOKEN=hunter2 make plan'}"), "no step that runs `plan`"),
        (
            plan("{run: 'terraform plan && TOKEN=hunter2 make'}"),
            "`run` step that starts with `TOKEN`",
        ),
        (plan("{multienv: vault}, plan"), "a `multienv` step"),
        (plan("{plan: {extra_args: [-var=key=hunter2]}}"), "the argument `-var`"),
        (plan("{plan: {extra_args: [-var-file=$HOME/x]}}"), "not a plain relative path"),
        (plan("{plan: {extra_args: [-var-file=../../x]}}"), "outside the repository"),
        (
            plan("{init: {extra_args: [-backend-config=key=$(hunter2)]}}, plan"),
            "`-backend-config` with",
        ),
        (plan("{plan: [odd]}"), "not well formed"),
        (plan("{run: terragrunt plan}"), "with no terragrunt.hcl"),
        (plan("{run: terragrunt run-all plan}"), "`run` step that starts with `terragrunt`"),
        ("w: {apply: {steps: []}}".into(), "no step that runs `apply`"),
    ] {
        let projects = "projects: [{dir: a, workflow: w}, {dir: b}]";
        repository.write("atlantis.yaml", &format!("{projects}\nworkflows: {{{workflows}}}"));
        let found = repository.discovery().await;
        assert_eq!(names(&found, |root| root.refusal.is_some()), "a");
        let refusal = root(&found, "a").refusal.as_deref().unwrap();
        assert_has(refusal, cause);
        assert_has(refusal, ".tfleet.yaml");
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
}

#[tokio::test]
async fn plain_terragrunt_workflow_runs_a_unit_in_the_default_workspace() {
    let config = r#"
projects:
- {dir: a, workspace: a_clone, workflow: grunt}
- {dir: b, workspace: unclear}
workflows:
  grunt:
    plan:
      steps:
      - env: {name: TG_TF_PATH, value: tofu}
      - env: {name: TF_IN_AUTOMATION, value: true}
      - run:
          command: terragrunt plan -input=false $(printf '%s' $COMMENT_ARGS | sed 's/,/ /g' | tr -d '\\') -out $PLANFILE
          output: hide
      - run: |
          terragrunt show -json $PLANFILE > $SHOWFILE
    apply: {steps: [run: terragrunt apply $PLANFILE]}
"#;
    let repository = Repository::new(&[
        ("atlantis.yaml", config),
        ("a/terragrunt.hcl", ""),
        ("b/terragrunt.hcl", ""),
    ]);
    let found = repository.discovery().await;
    let a = root(&found, "a");
    assert_eq!((&a.refusal, a.engine), (&None, Some(EngineKind::Tofu)));
    assert!(a.cli_workspace.is_default());
    assert_has(root(&found, "b").refusal.as_deref().unwrap(), "whether Terragrunt uses");
}

#[tokio::test]
async fn projects_that_clash_are_both_refused_under_names_of_their_own() {
    let config = format!(
        "projects: [{{dir: a}}, {{dir: a}}, {{dir: a, workspace: dev}}, {{dir: b, name: x}}, \
         {{dir: c, name: x}}, {{dir: d, name: {}}}, {{dir: e, workspace: 'a b'}}]",
        "n".repeat(201)
    );
    let repository = Repository::new(&[("atlantis.yaml", &config)]);
    "abcde".chars().for_each(|dir| repository.write(&format!("{dir}/main.tf"), ""));
    let found = repository.discovery().await;
    assert_eq!(names(&found, |root| root.refusal.is_none()), "a:dev");
    for (name, cause) in [
        ("a:default", "would share a state"),
        ("a:default#2", "would share a state"),
        ("x", "two roots are named"),
        ("x#2", "two roots are named"),
        ("d", "1 to 200 bytes"),
        ("e", "not a valid CLI workspace"),
    ] {
        assert_has(root(&found, name).refusal.as_deref().unwrap(), cause);
    }
}
