//! Pull requests that reach other layers: previews, triggers, promotion and removed roots.

use serde_json::{Value, json};
use tfleet_test_forges::Kind;
use tfleet_test_forges::User::Author;

use super::project::*;
use super::scenario::Fleet;
use super::world::*;
use crate::support::*;

impl World {
    /// Binds a workspace to the root of that name, and applies it from `main`.
    fn apply_main(&self, repository: &str, dir: &str) {
        self.sandbox.json(&format!("workspace bind {dir} --repository {repository} --dir {dir}"));
        let secret = self.sandbox.read(&format!("../home/secrets/webhook-{repository}"));
        let apply =
            json!({"repository": repository, "operation": "apply", "ref": "main", "dir": dir});
        let job = self.sandbox.ended(&self.server.deliver(&secret, dir, &apply).1);
        assert_eq!(job["status"], "succeeded", "{job}");
    }

    fn jobs_from(&self, origin: &str) -> Vec<Value> {
        items(&self.sandbox.json("job list"))
            .iter()
            .rev()
            .filter(|job| job["origin"] == origin)
            .cloned()
            .collect()
    }

    fn wait_for_no_triggers(&self) {
        wait_until("no trigger is open", || {
            items(&self.server.get("dependencies")["triggers"]).is_empty()
        });
    }
}

fn zone(name: &str) -> String {
    format!("output \"zone\" {{ value = \"{name}\" }}")
}

#[test]
fn three_layers_in_two_repositories_are_previewed_and_then_planned_once_and_in_order() {
    let infra = Project::start(
        Kind::Gitea,
        &[("net/main.tf", &zone("old")), ("cluster/main.tf", &reading(&["net"]))],
    );
    let app = |more: &str| cloud_state("default", "cluster") + &passing_on(&["cluster"]) + more;
    let apps = Project::start(Kind::Gitea, &[("app/main.tf", &app(""))]);
    // A port does not tell two repositories apart, so the second has another host name.
    let config = infra.config(&format!("apply = 'after_merge'\n{LAX}\n"))
        + &apps.config(LAX).replace("'infra'", "'apps'").replace("127.0.0.1", "localhost");
    let world = World::serve(infra, &config);
    let sandbox = &world.sandbox;
    sandbox.write("../home/secrets/forge-apps", apps.site.credential());
    world.apply_main("infra", "net");
    world.apply_main("infra", "cluster");
    sandbox.json("workspace bind app --repository apps --dir app");
    sandbox.json("workspace set cluster --share-outputs-with app --on-trigger apply");
    world.apply_main("apps", "app");

    let (pull, head) = world.planned("zone", &[("net/main.tf", &zone("new"))]);
    let comment =
        world.comment(pull, "1 root: outputs change; downstream: 1 to replace, 1 not previewed");
    assert_has(&comment, "This **replaces** `terraform_data.db` in `cluster`.");
    assert_has(&comment, "has not consented to previews");

    // The preview runs the reader's own branch as it is now.
    sandbox.json("workspace set app --allow-previews true");
    apps.push("main", &[("app/main.tf", &app("resource \"terraform_data\" \"private\" {}"))]);
    let comment = world.say(Author, pull, "tfleet plan", "downstream: 2 to replace, 1 to add");
    let preview = world.jobs_from("preview").pop().unwrap();
    let link = format!("{}/ui/jobs/{}", world.server.url, text(&preview["id"]));
    assert_has(
        &comment,
        &format!("- `app`, in another repository: [1 to replace, 1 to add]({link})\n"),
    );
    assert!(!comment.contains("private") && !world.open(&link).1.contains("private"), "{comment}");
    assert_has(&world.status(&head, "tfleet/plan", "success").description, "downstream");

    world.site.merge(pull);
    world.comment(pull, "Applied 1 of 1");
    let trigger = wait_for("the last layer is planned", || {
        Some(world.server.get("workspaces/app/trigger"))
            .filter(|it| it["status"] == "awaiting_approval")
    });
    assert_has(text(&trigger["cause"]), "`cluster` changed its output `zone`");
    assert_eq!(
        sandbox.json(&format!("apply --plan {}", text(&trigger["job"])))["outputs"]["zone"]["value"],
        "new"
    );
    world.wait_for_no_triggers();
    let triggered = world.jobs_from("trigger").into();
    assert_eq!(column(&triggered, "workspace"), ["cluster", "cluster", "app"]);
    assert_eq!(column(&triggered, "operation"), ["plan", "apply", "plan"]);
}

#[test]
fn reader_in_the_same_pull_request_is_previewed_with_its_new_code_and_not_triggered() {
    let world = World::start(
        Kind::GitHub,
        LAX,
        &[("net/main.tf", &zone("old")), ("app/main.tf", &reading(&["net"]))],
    );
    world.apply_main("infra", "net");
    world.apply_main("infra", "app");
    let more = "resource \"terraform_data\" \"more\" {}";
    let (pull, _) = world.planned("both", &[("net/main.tf", &zone("new")), ("app/more.tf", more)]);
    let comment = world.comment(pull, "downstream: 1 to replace, 1 to add");
    let link = comment.split("- `app`: [").nth(1).unwrap().split(['(', ')']).nth(1).unwrap();
    assert_has(&world.open(link).1, "\"old\" -> \"new\"");

    world.say(Author, pull, "tfleet apply", "differs from the reviewed plan");
    wait_until("the trigger waits", || {
        world.server.get("workspaces/app/trigger")["reason"]
            == format!("infra#{pull} has yet to apply the workspace")
    });
    world.say(Author, pull, "tfleet apply", "Applied 2 of 2");
    world.wait_for_no_triggers();
    assert_eq!(world.jobs_from("trigger").len(), 0);
}

const GROUPS: &str =
    "wait_before_groups: [2]\nroots: [{dir: staging, group: 1}, {dir: prod, group: 2}]";

fn environments(rules: &str) -> (World, u64) {
    let world = World::start(Kind::GitHub, rules, &[(".tfleet.yaml", GROUPS)]);
    let root = holding("1");
    let (pull, _) = world.planned(
        "all",
        &["dev/main.tf", "staging/main.tf", "prod/main.tf"].map(|file| (file, &*root)),
    );
    (world, pull)
}

#[test]
fn group_waits_for_its_own_apply_before_and_after_the_merge() {
    let (world, pull) = environments(LAX);
    world.site.comment(Author, pull, "tfleet apply");
    wait_until("two roots are applied", || world.jobs(pull, "apply").len() == 2);
    assert_has(
        row(&world.comment(pull, "Comment `tfleet apply`"), "prod"),
        "waits for its own `tfleet apply`",
    );
    assert_eq!(world.jobs(pull, "apply").len(), 2);
    world.say(Author, pull, "tfleet apply", "Applied 3 of 3");

    let (world, pull) = environments("apply = 'after_merge'\nrequire = []\non_push = 'ignore'");
    world.site.merge(pull);
    wait_until("two roots are applied", || world.jobs(pull, "apply").len() == 2);
    assert_has(
        row(&world.comment(pull, "Comment `tfleet apply`"), "prod"),
        "waits for its own `tfleet apply`",
    );
    world.say(Author, pull, "tfleet apply", "Applied 3 of 3");
}

#[test]
fn removed_roots_show_destroy_plans_that_apply_only_by_name_and_readers_first() {
    let net = zone("old") + "\nresource \"terraform_data\" \"vpc\" {}";
    let files = [
        ("net/main.tf", &*net),
        ("app/main.tf", &reading(&["net"])),
        ("idle/main.tf", &holding("1")),
    ];
    let world = World::start(Kind::GitLab, LAX, &files);
    world.apply_main("infra", "net");
    world.apply_main("infra", "app");
    let (pull, head) = world.planned("remove", &files.map(|(file, _)| (file, "")));
    let comment = world.comment(pull, "2 roots: 2 to destroy");
    assert_has(row(&comment, "net"), "Only `tfleet apply net` destroys it");
    world.status(&head, "tfleet/apply", "success");
    for line in ["tfleet apply", "tfleet apply *"] {
        world.say(Author, pull, "tfleet help", "| Comment | Does |");
        world.say(Author, pull, line, "There is nothing to apply");
    }
    world.say(Author, pull, "tfleet apply net", "it follows `app`");
    assert_eq!(world.jobs(pull, "destroy").len(), 0);

    assert_has(
        &world.say(Author, pull, "tfleet apply app net", "Applied 2 of 2"),
        "holds 2 workspaces",
    );
    assert_eq!(column(&world.jobs(pull, "destroy").into(), "workspace"), ["app", "net"]);
    assert_eq!(instances(&world.sandbox.state_of("net")), []);
}
