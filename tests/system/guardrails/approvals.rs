//! Whose approval counts, for which plan, and the ways round a rule.

use serde_json::json;
use tfleet_test_forges::Kind;
use tfleet_test_forges::User::{Admin, Author, Reviewer};

use super::{Company, LAX, RULE};
use crate::notifications::Receiver;
use crate::pulls::project::{Project, holding};
use crate::support::*;

const PROD: &str = "root --workspace prod";

#[test]
fn approval_is_one_persons_and_for_one_plan() {
    let company = Company::start(&format!("{RULE}count = 2\napply_group = 'sre'"));
    let plan = company.planned(PROD);
    let (approve, apply) = (format!("approve {plan}"), format!("apply --plan {plan}"));
    for token in [company.tokens["bob"].clone(), company.token_of("bob", "applier")] {
        company.run_as(&token, &approve).exits(0).says("has 1 of 2 approvals");
    }
    company.run_as("alice", &apply).fails("has 1 of 2 approvals");
    company.run_as("dana", &approve).exits(0);

    let other = company.planned(&format!("{PROD} --var value=unreviewed"));
    company.run_as("alice", &format!("apply --plan {other}")).fails("has 0 of 2 approvals");
    company
        .run_as("alice", &format!("{apply} --var value=unreviewed"))
        .fails("the values that it was made with");
    company.run_as("carol", &apply).fails("lets only group `sre` apply");
    company.run_as("alice", &apply).exits(0);
    assert_has(&company.audit("prod"), "which alice asked for; approved by bob, dana");
    company.run_as("bob", &format!("approve {other}")).fails("stale");

    let unchanged =
        company.run_as("alice", &format!("apply {PROD} --auto-approve --json")).exits(0).json();
    assert_eq!((changes(&unchanged), &unchanged["outputs"]["value"].is_null()), ([0; 3], &false));
    company.run_as("alice", "apply root --workspace dev --auto-approve").exits(0);
}

#[test]
fn token_that_the_requester_made_in_anothers_name_does_not_count() {
    let company = Company::start(RULE);
    let made_by = |user, arguments| {
        let made =
            company.run_as(user, &format!("token create {arguments} --json")).exits(0).json();
        text(&made["token"]).to_owned()
    };
    let plan_of = |user| {
        let plan = company.run_as(user, &format!("plan {PROD} --json")).exits(0).json();
        format!("approve {}", text(&plan["id"]))
    };
    let puppet = made_by("dana", "bob --role applier");
    let second_hand = made_by(&made_by("dana", "erin --role admin"), "bob --role applier");
    let approve = plan_of("dana");
    company.run_as(&puppet, &approve).fails("dana made the token");
    company.run_as(&second_hand, &approve).fails("dana made the token");
    company.run_as("bob", &approve).exits(0);
    company.run_as("dana", &plan_of(&puppet)).fails("dana made the token");
    company.run_as("bob", &plan_of(&company.server.token)).fails("made the token");
}

#[test]
fn rule_for_destructive_changes_lets_others_by() {
    let company = Company::start(&format!("{RULE}changes = 'destructive'"));
    let apply = |flags: &str| {
        company.run_as("alice", format!("apply {PROD} --auto-approve {flags}").trim_end())
    };
    apply("").exits(0);
    apply("--var value=updated").exits(0);
    apply("--replace terraform_data.echo").fails("is not approved");
    company.write(
        "root/main.tf",
        "removed {\nfrom = terraform_data.echo\nlifecycle { destroy = false }\n}",
    );
    apply("").fails("is not approved");
    company.run_as("alice", &format!("destroy {PROD} --auto-approve")).fails("is not approved");
    assert_eq!(company.json("output value --workspace prod"), "updated");
}

#[test]
fn ways_round_a_rule_are_shut_until_an_admin_breaks_the_glass() {
    let receiver = Receiver::start();
    let company = Company::start(&format!(
        "cloud.replaces = ['tfe.example.test']\n{RULE}\
         [[approvals]]\nname = 'tagged'\ntags.tier = 'gold'\n\
         [[approvals]]\nname = 'bound'\nrepositories = ['infra']\npaths = ['live/**']\n\
         [[repositories]]\nname = 'infra'\nurl = '/nowhere'\n\
         [[notifications]]\nname = 'ops'\nurl = '{}/ops'\non = ['break_glass']",
        receiver.url
    ));
    company.apply_approved(PROD);
    company.apply_approved(&format!("{PROD} --var value=second"));
    for name in ["gold", "live"] {
        company.json(&format!("apply root --workspace {name} --auto-approve"));
    }
    company.json("workspace set gold --tag tier=gold");
    company.json("workspace bind live --repository infra --dir live/app");
    let mut state = company.run("state pull --workspace prod").exits(0).json();
    state["serial"] = json!(100);
    company.write("state.json", state.to_string());

    let state_rm = format!("state rm terraform_data.echo --dir {PROD}");
    for line in [
        &state_rm,
        "state push state.json --workspace prod",
        "state rollback 1 --workspace prod",
        "test --dir root --workspace prod",
        "workspace rename prod other",
        "workspace delete prod --yes --orphan",
        "workspace set gold --untag tier",
        "workspace bind live --repository infra --dir elsewhere",
    ] {
        company.run_as("dana", line).fails("tfleet break-glass");
    }
    company.json("workspace unbind live");
    company
        .run_as("alice", "destroy root --workspace live --auto-approve")
        .fails("rule `bound` has 0 of 1");
    company.write("cloud/main.tf", Block::Cloud.text("tfe.example.test", "name = \"prod\"") + ECHO);
    company.configure_engines(&company.server.url, &company.tokens["dana"]);
    let by_hand = |line| Running::start(&mut company.engine(TERRAFORM, "cloud", line)).finish();
    by_hand("init").exits(0);
    by_hand("state rm terraform_data.echo").exits(1).says("rule `prod` covers workspace");
    company.json("workspace set prod --execution local");
    by_hand("destroy -auto-approve").exits(1).says("rule `prod` covers workspace");
    company.json("workspace set prod --execution remote");

    let apply = format!("apply {PROD} --auto-approve --var value=rescued");
    company.run_as("alice", "break-glass prod --reason outage").fails("may not break the glass");
    company.run_as("dana", "break-glass prod --reason outage").exits(0);
    assert_has(&receiver.wait("ops", 1)[0].body, "dana broke the glass");
    company.run_as("alice", &apply).fails("is not approved");
    company.run_as("dana", &apply).exits(0);
    company.run_as("dana", &state_rm).exits(0);
    company.run_as("dana", "break-glass prod --end").exits(0);
    company.run_as("dana", &apply).fails("is not approved");
    let audit = company.audit("prod");
    assert_has(&audit, "dana overrode broke the glass for 1h: outage");
    assert_has(&audit, "glass broken by dana (outage)");
}

#[test]
fn rule_for_a_path_covers_a_pushed_state_and_a_working_directory_before_any_job() {
    let company = Company::start("[[approvals]]\nname = 'live'\npaths = ['live/**']");
    company.write("live/app/main.tf", ECHO);
    company.commit("");
    company.json("apply root --workspace w --auto-approve");
    company.write(
        "live/app/state.json",
        company.run("state pull --workspace w").stdout.replace("\"serial\": ", "\"serial\": 1"),
    );
    let in_root = |line: &str| {
        Running::start(
            company.command(&Vec::from_iter(line.split(' '))).current_dir(company.path("live/app")),
        )
        .finish()
    };
    in_root("state push state.json").exits(0);
    company.write(
        "live/app/state.json",
        company.read("live/app/state.json").replace("\"serial\": ", "\"serial\": 1"),
    );
    in_root("state push state.json --force").fails("rule `live` covers");
    company.json("workspace set w --working-directory live/other");
    company.run("destroy root --workspace w --auto-approve").fails("rule `live` has 0 of 1");
}

#[test]
fn only_the_permitted_apply_gets_the_secrets_that_write() {
    let sandbox = Sandbox::new(TERRAFORM);
    let seen = sandbox.path("seen");
    let note = |step| format!("echo {step} $CLOUD_KEY >> {}", seen.display());
    sandbox.write("root/main.tf", provisioned("it", &note("apply"), ""));
    let hooks = ["after_init", "before_apply"].map(|when| {
        format!(
            "[[hooks]]\nname = '{}'\nwhen = '{when}'\nrun = '{}'\n",
            when.replace('_', "-"),
            note(when)
        )
    });
    let company = Company::start_in(sandbox, &(hooks.concat() + RULE));
    company.keep_secret("CLOUD_KEY --kind env", "key-that-reads");
    company.keep_secret("CLOUD_KEY --kind env --only apply", "key-that-writes");
    let apply =
        company.start_as("alice", &format!("apply {PROD} --auto-approve --wait-for-approval"));
    let plan = company.unapproved_plan("prod");
    company.keep_secret("CLOUD_KEY --kind env --only apply", "newer-key-that-writes");
    company.run_as("bob", &format!("approve {plan}")).exits(0).says("CLOUD_KEY (by admin, at");
    apply.finish().exits(0).says("was set after this plan began");
    assert_eq!(
        company.read("seen"),
        "after_init key-that-reads\nafter_init key-that-reads\nbefore_apply key-that-reads\napply newer-key-that-writes\n"
    );
    company.run("secret list").exits(0).says("SET BY SET AT").says("(secret) admin 20");
}

#[test]
fn waiting_apply_holds_up_nothing_and_ends_with_its_plan() {
    let company = Company::start(RULE);
    let wait = |value| {
        let line = format!("apply {PROD} --auto-approve --wait-for-approval --var value={value}");
        (company.start_as("alice", &line), company.unapproved_plan("prod"))
    };
    let (discarded, plan) = wait("discarded");
    company.run_as("bob", &format!("job cancel {plan}")).exits(0);
    discarded.finish().fails("canceled");
    let (overtaken, _) = wait("overtaken");
    company.apply_approved(PROD);
    overtaken.finish().fails("stale");
    assert_eq!(company.json("output value --workspace prod"), "first");
}

#[test]
fn review_counts_once_as_its_members_approval_and_a_planner_cannot_apply_by_comment() {
    let project = Project::start(Kind::Gitea, &[]);
    let accounts = "author = 'alice', reviewer = 'bob', chief = 'pat'";
    let rule = "[[approvals]]\nname = 'prod'\ngroup = 'sre'\ncount = 2\npaths = ['prod']";
    let company = Company::with_project(Sandbox::new(TERRAFORM), &project, accounts, rule, LAX);
    company.json("member set pat --role planner");
    let (pull, _) = project.planned("change", &[("prod/main.tf", &holding("1"))]);
    let plan = company.json("job list")[0].take();
    let approve = format!("approve {}", text(&plan["id"]));
    project.site.approve(Reviewer, pull);
    company.run_as("bob", &approve).exits(0);
    assert_has(
        &project.say(Author, pull, "tfleet apply", "has 1 of 2 approvals"),
        "❌ Not applied",
    );
    company.run_as("dana", &approve).exits(0);
    project.say(Admin, pull, "tfleet apply", "planner");
    project.say(Author, pull, "tfleet apply", "Applied 1 of 1");
    assert_has(
        &company.audit(text(&plan["workspace"])),
        "which alice asked for; approved by bob, dana\n",
    );
}

#[test]
fn require_of_a_repository_holds_for_the_command_too() {
    let project = Project::start(Kind::GitHub, &[]);
    let company =
        Company::with_project(Sandbox::new(TERRAFORM), &project, "", "", "on_push = 'ignore'");
    let (pull, _) = project.planned("change", &[("prod/main.tf", &holding("1"))]);
    project.site.approve(Reviewer, pull);
    project.say(Author, pull, "tfleet apply", "Applied 1 of 1");
    project.site.merge(pull);
    project.comment(pull, "**Merged.**");
    let workspace = text(&company.json("workspace list")[0]["name"]).to_owned();
    let audit = company.audit(&workspace);
    assert!(
        audit.contains("github:reviewer approved") && !audit.contains("author approved"),
        "{audit}"
    );

    let line = format!("destroy --git {} --ref main prod --auto-approve", project.site.clone_url());
    company
        .run_as("alice", &line)
        .fails("the `require` of repository `infra` has 0 of 1 approvals");
    company.run(&format!("workspace unbind {workspace}")).fails("would no longer do so");
    let plan = company.unapproved_plan(&workspace);
    company.run_as("carol", &format!("approve {plan}")).exits(0);
    company.run_as("alice", &format!("apply --plan {plan}")).exits(0);
}

#[test]
fn block_that_moves_a_job_to_a_guarded_workspace_brings_it_under_the_rule() {
    let everything = "[[policies]]\nname = 'all'\nfiles.'a.rego' = \"package a\\nwarn contains `noted` if true\"\n";
    let company =
        Company::start(&format!("cloud.replaces = ['tfe.example.test']\n{RULE}{everything}"));
    company.write("repo/main.tf", Block::Cloud.text("tfe.example.test", "name = \"prod\"") + ECHO);
    company.commit("repo");
    let line = format!(
        "apply --git {} --ref main --auto-approve --detach --json",
        company.path("repo").display()
    );
    let apply = company.run_as("alice", &line).exits(0).json();
    company.run_as("bob", &format!("approve {}", company.unapproved_plan("prod"))).exits(0);
    let apply = company.ended(&apply);
    assert_eq!([&apply["workspace"], &apply["status"]], ["prod", "succeeded"], "{apply}");
    assert_eq!(column(&company.json("workspace list"), "name"), ["prod"]);
}

#[test]
fn rule_that_nobody_could_meet_is_refused() {
    let sandbox = Sandbox::without_engine();
    for (config, cause) in [
        ("[[approvals]]\nname = 'a'\ngroup = 'typo'", "there is no group `typo`"),
        (
            "groups.two = ['a', 'b']\n[[approvals]]\nname = 'a'\ngroup = 'two'\ncount = 3",
            "the size of its group",
        ),
        ("[[approvals]]\nname = 'a'\ncount = 0", "`count` must be from 1 to 10"),
        ("[[approvals]]\nname = 'a'\nrepositories = ['typo']", "typo"),
        ("forge_accounts.'github.com'.octocat = 'ann'", "hosts of repositories"),
        ("[[policies]]\nname = 'a'\nfiles.'a.rego' = 'package a'", "has no rules"),
    ] {
        sandbox.write("server.toml", config);
        sandbox.run("serve --config server.toml --listen 127.0.0.1:0").fails(cause);
    }
}
