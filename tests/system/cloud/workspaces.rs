//! Blocks that select several workspaces.

use serde_json::json;

use super::team::*;
use crate::support::*;

on_all_engines_in_ci!(prefix_and_tags_select_workspaces);

fn prefix_and_tags_select_workspaces(engine: Engine) {
    let team = Team::start(engine);
    team.init(Block::Cloud, "other", ECHO);
    for (block, selector, prefix) in [
        (Block::Cloud, "tags = [\"app\", \"eu\"]", ""),
        (Block::Remote, "prefix = \"net-\"", "net-"),
    ] {
        let dir = &format!("{prefix}root");
        team.write(&format!("{dir}/main.tf"), block.text(HOST, selector) + ECHO);
        // `cloud` asks for the first workspace's name, and `remote` ends with advice to create one.
        let _ = team.tf_typing(dir, "init", "dev");
        for name in ["dev", "prod", "spare"].into_iter().skip(usize::from(block == Block::Cloud)) {
            team.tf(dir, &format!("workspace new {name}")).exits(0);
        }
        team.tf(dir, "workspace select prod").exits(0);
        team.tf(dir, "init").exits(0);
        team.tf(dir, "workspace delete spare").exits(0);
        let listed = team.tf(dir, "workspace list").exits(0).stdout;
        assert_eq!(listed.split_whitespace().collect::<Vec<_>>(), ["dev", "*", "prod"]);

        team.tf(dir, "apply -auto-approve").exits(0);
        assert_eq!(instances(&team.state_of(&format!("{prefix}prod"))).len(), 1);
        let plan = team.json(&format!("plan {dir}"));
        assert_eq!((text(&plan["workspace"]), changes(&plan)), (&*format!("{prefix}prod"), [0; 3]));
        team.tf(dir, "workspace select dev").exits(0);
        team.tf(dir, "workspace delete prod").exits(1);
    }
    assert_eq!(team.json("workspace show prod")["settings"]["tags"], json!({"app": "", "eu": ""}));
}

#[test]
fn tags_with_values_and_a_project_select_workspaces() {
    let team = Team::start(TERRAFORM);
    for (dir, layer, project) in [("a", "net", "Core"), ("b", "app", "Core"), ("c", "net", "Edge")]
    {
        let selector = format!("\ntags = {{ layer = \"{layer}\" }}\nproject = \"{project}\"\n");
        team.write(&format!("{dir}/main.tf"), Block::Cloud.text(HOST, &selector));
        team.tf_typing(dir, "init", dir).exits(0);
    }
    assert_eq!(team.tf("a", "workspace list").exits(0).stdout.trim(), "* a");
    let settings = &team.json("workspace show c")["settings"];
    assert_eq!((&settings["tags"], text(&settings["project"])), (&json!({"layer": "net"}), "Edge"));
}
