//! A root never starts from an empty state by mistake, and admins manage its workspace.

use serde_json::{Value, json};

use crate::support::*;

const APPLY: &str = "--auto-approve";

fn with_db() -> (Sandbox, String) {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("db/main.tf", ECHO);
    sandbox.commit("");
    let name = workspace_of(&sandbox.json(&format!("apply db {APPLY}")));
    (sandbox, name)
}

fn workspace_of(job: &Value) -> String {
    text(&job["workspace"]).to_owned()
}

/// Plans `line`, which must find `workspace` and nothing to do.
#[track_caller]
fn assert_is_in(sandbox: &Sandbox, line: &str, workspace: &str) {
    let plan = sandbox.json(&format!("plan {line}"));
    assert_eq!((text(&plan["workspace"]), changes(&plan)), (workspace, [0; 3]));
}

#[test]
fn root_that_git_has_moved_unchanged_keeps_its_workspace() {
    let (sandbox, name) = with_db();
    sandbox.by_hand("git", "", &["mv", "db", "database"]);
    assert_is_in(&sandbox, "database", &name);
    sandbox.commit("");
    sandbox.write("database/more.tf", "output more { value = 1 }");
    let applied = sandbox.json(&format!("apply database {APPLY}"));
    assert_eq!((workspace_of(&applied), changes(&applied)), (name.clone(), [0; 3]));

    // A new root in the old place must not take the moved one's resources.
    sandbox.write("db/main.tf", "resource terraform_data new {}");
    sandbox.run("plan db").fails("has moved from");
    sandbox.json(&format!("workspace rename {name} database"));
    assert_eq!(changes(&sandbox.json("plan db")), [1, 0, 0]);
    assert_is_in(&sandbox, "database", "database");
}

#[test]
fn root_that_may_have_moved_stops_until_someone_says_so() {
    let (sandbox, name) = with_db();
    sandbox.write("copy/main.tf", ECHO);
    assert_eq!(changes(&sandbox.json("plan copy")), [1, 0, 0]);

    sandbox.by_hand("git", "", &["mv", "db", "database"]);
    sandbox.write("database/main.tf", format!("# Moved.\n{ECHO}"));
    sandbox.write("other/main.tf", "resource terraform_data unrelated {}");
    sandbox.commit("");
    let settle = format!("go on with --workspace {name}");
    let by_git = format!("database --git {}", sandbox.path("").display());
    for source in ["database", &by_git] {
        assert!(
            !sandbox.run(&format!("apply {source} {APPLY}")).fails(&settle).all().contains("Plan:")
        );
    }
    assert_eq!(changes(&sandbox.json("plan other")), [1, 0, 0]);

    sandbox.json(&format!("apply database --workspace {name} {APPLY}"));
    assert_is_in(&sandbox, "database", &name);
    assert_is_in(&sandbox, &by_git, &name);
}

#[test]
fn directory_that_is_moved_outside_a_repository_stops_too() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let name = workspace_of(&sandbox.json(&format!("apply root {APPLY}")));
    std::fs::rename(sandbox.path("root"), sandbox.path("moved")).unwrap();
    sandbox.run("plan moved").fails(&format!("go on with --workspace {name}"));
}

#[test]
fn forgotten_name_stops_the_job_and_an_explicit_one_makes_a_second_workspace() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let early = sandbox.json("plan root");
    sandbox.json(&format!("apply root --workspace billing {APPLY}"));
    for line in [format!("apply root {APPLY}"), format!("apply --plan {}", text(&early["id"]))] {
        sandbox.run(&line).fails("go on with --workspace billing");
    }
    assert_eq!(changes(&sandbox.json("plan root --workspace second")), [1, 0, 0]);

    // A pushed state has no root yet, but its workspace's name may show which root it is for.
    sandbox.write("state.json", sandbox.run("state pull --workspace billing").stdout);
    sandbox.write(".tfleet.yaml", "roots: [{dir: envs/net, name: staging-network}]");
    sandbox.write("envs/net/main.tf", ECHO);
    sandbox.write("envs/dns/main.tf", ECHO);
    sandbox.commit("");
    for (dir, name) in [("envs/net", "staging-network"), ("envs/dns", "dns")] {
        sandbox.json(&format!("state push state.json --workspace {name}"));
        sandbox.run(&format!("plan {dir}")).fails(&format!("go on with --workspace {name}"));
    }
}

#[test]
fn rename_takes_the_state_jobs_plans_secrets_and_drift_checks_along() {
    let sandbox = Sandbox::new(TERRAFORM);
    let main = "variable key { default = \"\" }\n\
                resource terraform_data it { input = [length(var.key), abspath(path.root)] }";
    sandbox.write("db/main.tf", main);
    sandbox.write("key", "a-secret");
    let old = workspace_of(&sandbox.json("plan db"));
    sandbox.json(&format!("secret set key --file key --workspace {old}"));
    sandbox.json(&format!("workspace drift {old} --every 6h"));
    let applied = sandbox.json(&format!("apply db {APPLY}"));
    let (plan, id) =
        (sandbox.json("plan db"), sandbox.json(&format!("workspace show {old}"))["id"].clone());

    // A workspace that a mistaken plan created must not block the name.
    sandbox.json("plan db --workspace billing");
    assert_eq!(sandbox.json(&format!("workspace rename {old} billing"))["id"], id);
    assert_eq!(column(&sandbox.json("workspace list"), "name"), ["billing"]);
    assert_eq!(sandbox.json(&format!("job show {}", text(&applied["id"])))["workspace"], "billing");
    assert_eq!(items(&sandbox.json("job list --workspace billing")).len(), 3);
    assert_eq!(sandbox.json("var list")[0]["owner"], json!({"workspace": "billing"}));
    assert_eq!(
        workspace_of(&sandbox.json(&format!("apply --plan {}", text(&plan["id"])))),
        "billing"
    );
    assert_is_in(&sandbox, "db", "billing");
    assert_eq!(sandbox.json("workspace drift billing")["settings"]["every_ms"], 6 * 3_600_000);
    assert_eq!(sandbox.json("workspace drift billing --check")["status"], "in_sync");

    // A script may still have the old name.
    sandbox.run(&format!("plan db --workspace {old}")).fails("was renamed to `billing`");
    sandbox.json(&format!("workspace delete {old}"));
    assert_eq!(changes(&sandbox.json(&format!("plan db --workspace {old}"))), [1, 0, 0]);
    assert_ne!(sandbox.json(&format!("workspace show {old}"))["id"], id);
    assert_eq!(sandbox.json(&format!("var list --workspace {old}")), json!([]));
    sandbox.run(&format!("workspace rename {old} billing")).fails("is taken");
}

#[test]
fn only_an_admin_deletes_and_not_under_a_freeze_or_with_resources() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve("");
    sandbox.apply("");
    let changes_of_w = ["rename w x", "delete w --orphan"].map(|it| format!("workspace {it}"));
    sandbox.set("TFLEET_TOKEN", text(&sandbox.json("token create ann --role applier")["token"]));
    changes_of_w.iter().for_each(|line| drop(sandbox.run(line).fails("the applier role may not")));
    sandbox.set("TFLEET_TOKEN", &server.token);
    sandbox.json("freeze w --reason audit");
    changes_of_w.iter().for_each(|line| drop(sandbox.run(line).fails("is frozen")));
    sandbox.json("unfreeze w");

    sandbox.run("workspace delete w").fails("still has resources");
    sandbox.run("workspace delete w --orphan --dry-run").exits(64);
    sandbox.json("workspace delete w --orphan");
    assert_eq!(sandbox.json("workspace list"), json!([]));
    sandbox.run("state pull --workspace w").fails("--version");
    assert_eq!(
        sandbox.json("state pull --workspace w --version 1")["resources"][0]["name"],
        "echo"
    );
    assert_has(&sandbox.run("audit").exits(0).stdout, "deleted it, and left its resources");

    assert_eq!(changes(&sandbox.apply("")), [1, 0, 0]);
    sandbox.json(&format!("destroy root --workspace w {APPLY}"));
    assert_eq!(sandbox.json("workspace delete w")["deleted"], true);
}

#[test]
fn command_without_a_login_does_not_answer_for_the_server() {
    let mut host = Sandbox::new(TERRAFORM);
    let server = host.serve("");
    let mut laptop = Sandbox::with_root(TERRAFORM, ECHO);
    laptop.apply("");
    laptop.set("TFLEET_URL", &server.url);
    laptop.set("TFLEET_TOKEN", &server.token);
    laptop.apply("");
    laptop.set("TFLEET_URL", "");
    laptop.run("plan root --workspace w").fails(&format!("tfleet login {}", server.url));
    laptop.json("plan root --workspace private");
    laptop.run("plan root").fails(&format!("tfleet login {}", server.url));

    // A colleague's laptop has never seen the server, so the repository's config must name it.
    let pinned = "https://tfleet.invalid";
    let mut other = Sandbox::new(TERRAFORM);
    other.write("infra/root/main.tf", ECHO);
    other.write("infra/.tfleet.yaml", format!("\u{feff}# Ours\r\nserver: {pinned}\r\n"));
    other.commit("infra");
    let by_git = format!("plan root --git {}", other.path("infra").display());
    for line in ["plan infra/root", "-chdir=infra/root state list --workspace w", &by_git] {
        other.run(line).fails(&format!("tfleet login {pinned}"));
    }
    other.set("TFLEET_URL", &server.url);
    other.set("TFLEET_TOKEN", &server.token);
    other.json("plan infra/root");
    other.json("-chdir=infra affected --base HEAD");
}

#[test]
fn rules_select_by_repository_and_directory_and_a_glob_that_matches_nothing_is_reported() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("envs/prod/main.tf", ECHO);
    sandbox.write("envs/dev/main.tf", ECHO);
    sandbox.commit("");
    let config = format!(
        "repositories = [{{ name = 'infra', url = {:?} }}]\n\
         [[hooks]]\nname = 'guard'\nwhen = 'before_plan'\nrun = 'false'\n\
         repositories = ['infra']\npaths = ['envs/prod/**']\n\
         [[hooks]]\nname = 'idle'\nwhen = 'before_plan'\nrun = 'false'\nworkspaces = ['prod-*']\n\
         [[drift]]\nevery = '6h'\npaths = ['envs/dev']",
        sandbox.path("")
    );
    let server = sandbox.serve(&config);
    sandbox.run("plan envs/prod --workspace any").fails("guard");
    let dev = workspace_of(&sandbox.json("plan envs/dev"));
    let every = |name: &str| {
        sandbox.json(&format!("workspace drift {name}"))["settings"]["every_ms"].clone()
    };
    assert_eq!([every(&dev), every("any")], [json!(6 * 3_600_000), json!(null)]);

    sandbox.json("workspace bind chosen --repository infra --dir envs/dev");
    let saved = sandbox.run("varset save dev --paths envs/dev --paths envs/qa").exits(0).stderr;
    assert!(saved.contains("path `envs/qa`") && !saved.contains("`envs/dev`"), "{saved}");
    sandbox.json("var set value from-the-set --set dev");
    let value = |line: &str| sandbox.json(line)["outputs"]["given"]["value"].clone();
    sandbox.write("envs/dev/given.tf", "output given { value = var.value }");
    assert_eq!(value("plan envs/dev"), "from-the-set");
    assert_eq!(value("plan envs/dev --workspace unbound"), "first");

    let (idle, found) =
        ("hook `idle` selects no workspace by the name `prod-*`", sandbox.run("doctor"));
    assert_has(&found.stdout, idle);
    assert_has(&found.stdout, "set dev of team default selects no workspace by the path `envs/qa`");
    assert!(!found.stdout.contains("`guard`"), "{}", found.stdout);
    assert_has(&server.end(nix::sys::signal::Signal::SIGTERM), idle);
}

#[test]
fn new_origin_and_a_typo_in_a_bind_start_from_no_empty_state() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.commit("");
    sandbox.by_hand("git", "", &["remote", "add", "origin", "https://git.invalid/acme/old.git"]);
    let _server = sandbox
        .serve("repositories = [{ name = 'infra', url = 'https://git.invalid/acme/old.git' }]");
    sandbox.json("apply root --workspace extra --auto-approve");
    sandbox.run("workspace bind extar --repository infra --dir root").fails("are in `extra`");

    sandbox.by_hand(
        "git",
        "",
        &["remote", "set-url", "origin", "https://git.invalid/acme/new.git"],
    );
    sandbox.json("plan root --workspace extra");
    sandbox.run("plan root").fails("--workspace extra");
}
