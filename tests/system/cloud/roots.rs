//! Roots with a `cloud` block, under tfleet's own command and under webhooks.

use serde_json::json;

use super::team::*;
use crate::support::*;

on_both_engines!(command_and_engine_share_the_workspace_that_the_block_names);
on_both_engines!(init_gives_a_new_workspace_the_callers_engine);

fn command_and_engine_share_the_workspace_that_the_block_names(engine: Engine) {
    let team = Team::start(engine);
    for (block, name) in BLOCKS.into_iter().zip(["a", "b"]) {
        let dir = &format!("root-{name}");
        team.write(
            &format!("{dir}/main.tf"),
            block.text(HOST, &format!("name = \"{name}\"")) + ECHO,
        );
        assert_eq!(team.json(&format!("apply {dir} --auto-approve"))["workspace"], name);
        team.tf(dir, "init").exits(0);
        team.tf(dir, "plan -detailed-exitcode").exits(0);
        assert_eq!(changes(&team.json(&format!("plan {dir}"))), [0; 3]);
    }
}

fn init_gives_a_new_workspace_the_callers_engine(engine: Engine) {
    let team = Team::start(engine);
    for (block, name) in BLOCKS.into_iter().zip(["a", "b"]) {
        team.init(block, name, ECHO);
        assert_eq!(
            team.json(&format!("workspace show {name}"))["settings"]["engine"],
            engine.binary
        );
    }
}

#[test]
fn block_for_another_host_team_or_workspace_stops_before_planning() {
    let team = Team::start(TERRAFORM);
    let write = |block: String| team.write("root/main.tf", block + ECHO);
    write(Block::Cloud.text("elsewhere.example.test", "name = \"w\""));
    team.run("plan root").fails("cloud.replaces = [\"elsewhere.example.test\"]");
    write(Block::Cloud.text(HOST, "name = \"w\"").replace("default", "acme"));
    team.run("plan root").fails("an organization is a team");
    write(Block::Cloud.text(HOST, "tags = [\"app\"]"));
    team.run("plan root").fails("selects several workspaces");

    write(Block::Cloud.text(HOST, "name = \"w\""));
    team.json("apply root --auto-approve");
    write(Block::Cloud.text(HOST, "name = \"typo\""));
    team.run("plan root").fails("`w` has the root's resources");
}

#[test]
fn webhook_runs_in_the_workspace_that_the_block_names() {
    let repository = Sandbox::without_engine();
    repository.write("app/main.tf", Block::Cloud.text(HOST, "name = \"w\"") + ECHO);
    repository.commit("");
    let url = repository.path("");
    let config = format!("[[repositories]]\nname = 'infra'\nurl = {url:?}\napply_refs = ['main']");
    let team = Team::with_config(TERRAFORM, &config);
    team.init(Block::Cloud, "w", ECHO);
    team.tf("w", "apply -auto-approve -var=value=by-hand").exits(0);

    let apply = json!({"repository": "infra", "operation": "apply", "ref": "main", "dir": "app"});
    for (delivery, changed) in [("1", 1), ("2", 0)] {
        let (_, job) =
            team.server.deliver(&team.read("../home/secrets/webhook-infra"), delivery, &apply);
        let job = team.ended(&job);
        assert_eq!((text(&job["workspace"]), changes(&job)), ("w", [0, changed, 0]), "{job}");
    }
    assert_eq!(column(&team.json("workspace list"), "name"), ["w"]);
}
