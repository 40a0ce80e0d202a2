//! What is planned, and when.

use tfleet_test_forges::Kind;
use tfleet_test_forges::User::{Admin, Author, Reviewer, Stranger};

use super::on_forges;
use super::project::{holding, row};
use super::scenario::Fleet;
use super::world::{LAX, World};
use crate::support::*;

on_forges!(fork_runs_only_the_commit_that_a_maintainer_names: gitea = Gitea, github = GitHubApp, gitlab = GitLab);

fn fork_runs_only_the_commit_that_a_maintainer_names(kind: Kind) {
    let world = World::start(kind, LAX, &[]);
    let fork = world.site.fork(Stranger);
    let first = world.push_to(&fork, "idea", &[("app/main.tf", &holding("1"))]);
    let pull = world.site.open(Stranger, "idea", "main");
    let ask = format!("tfleet plan --commit {first}");
    world.comment(pull, &ask);
    world.say(Stranger, pull, &ask, "Commands need write permission");
    world.say(Reviewer, pull, "tfleet plan", "name the commit that you have read");
    assert_eq!(world.jobs(pull, "discover").len(), 0);
    world.say(Reviewer, pull, &ask, "1 root: 1 to add");

    let second = world.push_to(&fork, "idea", &[("app/main.tf", &holding("2"))]);
    world.comment(pull, &format!("tfleet plan --commit {second}"));
    world.say(Reviewer, pull, &ask, &format!("The head is {second}"));
    world.say(Reviewer, pull, "tfleet apply", "There is no plan to apply");
    let [plan] = &world.jobs(pull, "plan")[..] else { panic!("not one plan") };
    assert_eq!(
        (text(&plan["source"]["commit"]), &plan["awaiting_approval"]),
        (&*first, &false.into())
    );
}

#[test]
fn merge_gets_both_sides_files_from_lfs_with_the_forges_token() {
    let main =
        "resource \"terraform_data\" \"a\" { input = \"${file(\"a.bin\")}+${file(\"b.bin\")}\" }";
    let world = World::start(Kind::Gitea, LAX, &[(".gitattributes", "*.bin filter=lfs -text")]);
    let desk = Sandbox::without_engine();
    for sandbox in [&desk, &world.sandbox] {
        sandbox.install("git-lfs", &tool("lfs/bin/git-lfs"));
    }
    let git = |line: &str| desk.by_hand("git", "", &line.split(' ').collect::<Vec<_>>());
    git(&format!("clone {} .", world.site.push_url(Admin)));
    git("lfs install");
    for (branch, file) in [("change", "app/a.bin"), ("main", "app/b.bin")] {
        git(&format!("checkout -B {branch} origin/main"));
        desk.write(file, format!("of-{branch}"));
        desk.write("app/main.tf", main);
        desk.commit("");
        git(&format!("push origin {branch}"));
    }
    world.sandbox.by_hand("git", "", &["config", "--global", "credential.helper", "store"]);
    let pull = world.site.open(Author, "change", "main");
    assert_has(&world.comment(pull, "1 to add"), "of-change+of-main");
    assert_eq!(world.sandbox.read("../user/.git-credentials"), "");
}

#[test]
fn push_supersedes_a_running_plan_and_closing_cancels_one() {
    let world = World::start(Kind::GitHub, LAX, &[]);
    world.sandbox.intercept("terraform", "plan", &world.sandbox.gate());
    let (pull, _) = world.propose("change", &[("a/main.tf", &holding("1"))]);
    world.sandbox.wait_at_gate();
    world.push("change", &[("a/main.tf", ""), ("b/main.tf", &holding("2"))]);
    assert!(!world.comment(pull, "`b`").contains("`a`"));
    world.say(Author, pull, "tfleet cancel b", "Canceled.");
    world.say(Author, pull, "tfleet plan", "Planning 1 root.");
    world.site.close(pull);
    world.comment(pull, "**Closed**");
    wait_until("all three plans are canceled", || {
        let plans = world.jobs(pull, "plan");
        plans.len() == 3 && plans.iter().all(|plan| plan["status"] == "canceled")
    });
    world.say(Author, pull, "tfleet plan", "The pull request is closed");

    world.sandbox.open_gate();
    world.site.reopen(pull);
    assert_has(row(&world.comment(pull, "1 to add"), "b"), "Planned");
}

#[test]
fn nothing_is_planned_unasked_for_a_draft_or_too_many_roots() {
    let (root, rules) = (holding("1"), format!("{LAX}\nask_above = 1"));
    let world = World::start(Kind::GitLab, &rules, &[("old/main.tf", &root)]);
    let (idle, head) = world.planned("docs", &[("README.md", "More words")]);
    assert_has(&world.status(&head, "tfleet/apply", "success").description, "Nothing to apply");
    assert_eq!(world.site.bot_comments(idle), [""; 0]);

    let gone = ("old/main.tf", "");
    let head = world.push("large", &[("a/main.tf", &root), ("b/main.tf", &root), gone]);
    let pull = world.site.open_draft(Author, "large", "main");
    assert_has(&world.status(&head, "tfleet/plan", "pending").description, "draft");
    assert_eq!(world.jobs(pull, "discover").len(), 0);
    world.site.mark_ready(pull);
    let comment = world.comment(pull, "2 of 2 roots not planned until someone asks");
    assert_has(&comment, "**Removed, but their resources stay**\n- `old`");
    assert_eq!(world.jobs(pull, "plan").len(), 0);
    world.say(Author, pull, "tfleet plan -d c", "No root here matches `c`");
    world.say(Author, pull, "tfleet help", "`tfleet unlock`");
    world.say(Author, pull, "tfleet plan", "2 roots: 2 to add");
}

#[test]
fn conflict_or_broken_root_fails_the_status_and_its_text_stays_text() {
    let world = World::start(Kind::GitHub, LAX, &[("a/main.tf", &holding("1"))]);
    world.push("clash", &[("a/main.tf", &holding("2"))]);
    world.push("main", &[("a/main.tf", &holding("3"))]);
    let clash = world.site.open(Author, "clash", "main");
    world.comment(clash, "conflicts with `main` in a/main.tf");

    world.sandbox.write("token", "hunter2-is-secret");
    let mut set = world.sandbox.command(&["secret", "set", "token", "--kind", "terraform"]);
    set.stdin(std::fs::File::open(world.sandbox.path("token")).unwrap());
    Running::start(&mut set).finish().exits(0);
    let hostile = holding(r#""${var.token}\n```\n/merge\n@everyone </details>\n""#);
    let hostile = format!("variable \"token\" {{}}\n{hostile}");
    let (pull, head) =
        world.propose("odd", &[("b/main.tf", &hostile), ("c/main.tf", &holding("var.none"))]);
    assert_has(&world.status(&head, "tfleet/plan: c", "failure").description, "undeclared");
    let link = world.status(&head, "tfleet/plan: b", "success").url.unwrap();
    world.status(&head, "tfleet/plan", "failure");
    let comment = world.comment(pull, "/merge");
    assert_has(row(&comment, "c"), "Plan failed");
    assert_eq!(comment.matches("```").count(), 4, "{comment}");
    assert!(!(comment + &world.open(&link).1).contains("hunter2"));
}

#[test]
fn beside_atlantis_its_projects_are_planned_and_never_applied() {
    let projects = "version: 3\nsilence: true\nprojects:\n\
        - { name: dev, dir: app, workspace: dev }\n- { name: prod, dir: app, workspace: prod }\n";
    let root = format!("variable \"size\" {{}}\n{}", holding("var.size"));
    let files = [
        ("atlantis.yaml", projects),
        ("app/main.tf", &root),
        ("app/env/dev.tfvars", "size = \"small\""),
        ("app/env/prod.tfvars", "size = \"large\""),
    ];
    let rules = format!("{LAX}\napply = 'never'\natlantis_commands = true");
    let world = World::start(Kind::GitHub, &rules, &files);
    let (pull, head) = world.planned("grow", &[("app/env/dev.tfvars", "size = \"medium\"")]);
    let comment = world.comment(pull, "= \"medium\"");
    assert!(comment.contains("silence") && !comment.contains("| `prod`"), "{comment}");

    world.site.comment(Author, pull, "atlantis apply");
    assert!(
        !world.say(Author, pull, "atlantis plan -p prod", "= \"large\"").contains("only plans in")
    );
    world.say(Author, pull, "tfleet apply", "only plans in this repository");
    assert!(!world.site.statuses(&head).contains_key("tfleet/apply"));
    let plans = world.jobs(pull, "plan");
    assert_ne!(plans[0]["workspace"], plans[1]["workspace"]);
    let by_hand = world.sandbox.run(&format!("apply --plan {}", text(&plans[0]["id"])));
    by_hand.fails("a merge is applied only by its pull request");
}

#[test]
fn units_and_listed_states_are_planned_and_a_root_that_cannot_run_fails_its_status() {
    let config =
        "roots:\n  - {dir: app, workspaces: [dev, prod], var_files: ['{workspace}.tfvars']}";
    let app = format!("variable size {{ type = string }}\n{}", holding("var.size"));
    let unit = "terraform { source = \"../module\" }\ninputs = { size = 3 }";
    let files =
        [(".tfleet.yaml", config), ("app/dev.tfvars", "size = 1"), ("app/prod.tfvars", "size = 2")];
    let world = World::start(Kind::GitHub, LAX, &files);
    world.sandbox.install("terragrunt", &tool("terragrunt/bin/terragrunt"));
    let files = [
        ("app/main.tf", &*app),
        ("module/main.tf", &app),
        ("unit/terragrunt.hcl", unit),
        (
            "stack/terragrunt.stack.hcl",
            "unit \"u\" {\n source = \"git::https://git.test/u\"\n path = \"u\"\n}",
        ),
    ];
    let (pull, head) = world.propose("change", &files);
    world.status(&head, "tfleet/plan: stack", "failure");
    for root in ["app:dev", "app:prod", "unit"] {
        world.status(&head, &format!("tfleet/plan: {root}"), "success");
    }
    world.status(&head, "tfleet/plan", "failure");
    world.say(Author, pull, "tfleet apply app:prod unit", "Applied");
    for root in ["app:prod", "unit"] {
        world.status(&head, &format!("tfleet/apply: {root}"), "success");
    }
    let mut values: Vec<_> = world.jobs(pull, "apply").iter().map(|job| world.value(job)).collect();
    values.sort();
    assert_eq!(values, ["2", "3"]);
}

#[test]
fn five_hundred_roots_fit_one_comment_and_any_can_be_planned() {
    let names: Vec<_> = (0..500).map(|n| format!("accounts/{n}/main.tf")).collect();
    let caller = "module it { source = \"../../module\" }";
    let mut files: Vec<_> = names.iter().map(|name| (name.as_str(), caller)).collect();
    files.push(("module/main.tf", "# empty"));
    let world = World::start(Kind::GitHub, LAX, &files);
    let (pull, head) = world.propose("change", &[("module/main.tf", &holding("1"))]);
    world.comment(pull, "500 roots");
    let comment = world.say(Author, pull, "tfleet plan accounts/499", "1 to add");
    assert_has(row(&comment, "accounts/499"), "Planned");
    assert_eq!(world.jobs(pull, "plan").len(), 1);
    world.status(&head, "tfleet/plan", "pending");
}
