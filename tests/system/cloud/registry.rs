//! The private module registry.

use super::team::*;
use crate::support::*;

on_all_engines_in_ci!(jobs_and_engines_read_their_teams_modules);

fn module(value: &str) -> String {
    format!("output \"value\" {{ value = \"{value}\" }}")
}

fn caller(source: &str) -> String {
    format!(
        "module \"it\" {{\n source = \"{source}\"\n version = \"~> 1.0\"\n}}\n\
         output \"value\" {{ value = module.it.value }}\n"
    )
}

fn jobs_and_engines_read_their_teams_modules(engine: Engine) {
    let team = Team::start(engine);
    team.write("repository/vpc/main.tf", module("tagged"));
    team.commit("repository");
    team.by_hand("git", "repository", &["tag", "vpc/v1.2.0"]);
    team.write("repository/vpc/main.tf", module("too-new"));
    team.commit("repository");
    let url = team.path("repository");
    team.json(&format!("module publish vpc/aws vpc --git {} --tag vpc/v1.2.0", url.display()));
    team.json("module publish vpc/aws repository/vpc --version 2.0.0");
    assert_eq!(column(&team.json("module list"), "version"), ["2.0.0", "1.2.0"]);

    team.init(Block::Cloud, "w", &caller(&format!("{HOST}/default/vpc/aws")));
    team.tf("w", "apply -auto-approve").exits(0).says("\"tagged\"");
    team.write("root/main.tf", caller("localterraform.com/default/vpc/aws"));
    assert_eq!(team.json("apply root --auto-approve")["outputs"]["value"]["value"], "tagged");
}

#[test]
fn version_never_changes_and_stays_in_its_team() {
    let team = Team::start(TERRAFORM);
    team.write("vpc/main.tf", module("first"));
    team.write("vpc/terraform.tfvars", "password = \"hunter2\"");
    let publish = "module publish vpc/aws vpc --version 1.0.0";
    assert_eq!(team.json(publish), team.json(publish));
    team.write("vpc/main.tf", module("second"));
    team.run(publish).fails("a version never changes");
    team.run("module publish vpc/aws nowhere --version 1.0.1").fails("nowhere");
    team.run("module publish vpc vpc --version 1.0.1").exits(64).says("vpc/aws");

    team.write("root/main.tf", caller(&format!("{HOST}/default/vpc/aws")));
    team.json("team create theirs");
    team.tf_as(&team.token("eve --role admin --team theirs"), "root", "init")
        .exits(1)
        .says("not found");
    team.tf_as(&team.token("ann --role viewer"), "root", "init").exits(0);
    assert_eq!(team.read("root/.terraform/modules/it/main.tf"), module("first"));
    assert!(!team.path("root/.terraform/modules/it/terraform.tfvars").exists());
}

#[test]
fn archive_holds_no_plan_or_state_of_any_name_and_calls_nothing_outside() {
    let team = Team::start(TERRAFORM);
    team.write("vpc/main.tf", module("first"));
    team.by_hand("terraform", "vpc", &["plan", "-out=reviewed"]);
    team.by_hand("terraform", "vpc", &["apply", "-auto-approve", "-state=moved.json"]);
    team.write("vpc/.env.local", "TOKEN=hunter2");
    team.write("vpc/notes.txt", "hunter2");
    let ignored = "\u{feff}notes.txt\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    team.write("vpc/.terraformignore", ignored.collect::<Vec<_>>());
    team.json("module publish vpc/aws vpc --version v1.0.0");
    team.write("root/main.tf", caller(&format!("{HOST}/default/vpc/aws")));
    team.tf("root", "init").exits(0);
    for file in ["reviewed", "moved.json", ".env.local", "notes.txt"] {
        assert!(team.path("vpc").join(file).exists(), "{file}");
        assert!(!team.path("root/.terraform/modules/it").join(file).exists(), "{file}");
    }

    team.write("app/main.tf", "module \"it\" { source = \"../vpc\" }");
    team.run("module publish app/aws app --version 1.0.0").fails("which is outside it");
}
