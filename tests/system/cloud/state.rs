//! The engine's state commands, and workspaces that keep only their state on the server.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::team::*;
use crate::support::*;

on_all_engines_in_ci!(
    local_state_moves_in_and_the_state_commands_work,
    local_apply_holds_the_workspace_until_its_lock_is_broken,
);
on_both_engines!(killed_local_apply_has_saved_a_snapshot);

fn local_state_moves_in_and_the_state_commands_work(engine: Engine) {
    let team = Team::start(engine);
    for (block, name) in BLOCKS.into_iter().zip(["a", "b"]) {
        let tf = |line: &str| team.tf(name, line).exits(0);
        let more = "resource \"terraform_data\" \"more\" {}\n\
                    output \"secret\" {\n value = \"hush\"\n sensitive = true\n}";
        team.write(&format!("{name}/main.tf"), format!("{ECHO}{more}"));
        tf("apply -auto-approve");
        team.write(&format!("{name}/cloud.tf"), block.text(HOST, &format!("name = \"{name}\"")));
        team.tf_typing(name, "init", "yes").exits(0);
        assert_eq!(instances(&team.state_of(name)).len(), 2);
        tf("plan -detailed-exitcode");

        tf("show").says("input = \"first\"");
        assert_eq!(tf("output -json").json()["secret"]["value"], "hush");
        team.tf_typing(name, "console", "upper(terraform_data.echo.output)")
            .exits(0)
            .says("\"FIRST\"");

        let before = tf("state pull").stdout;
        tf("state mv terraform_data.echo terraform_data.moved");
        tf("state rm terraform_data.more");
        assert_eq!(tf("state list").stdout, "terraform_data.moved\n");
        team.write(&format!("{name}/needed.tf"), "variable \"needed\" {}");
        team.json(&format!("var set needed stored --workspace {name}"));
        tf("import terraform_data.more its-id");
        tf("state show terraform_data.more").says("its-id");

        team.write(&format!("{name}/before.json"), before);
        team.tf(name, "state push before.json").exits(1).says("serial");
        match block {
            // Under a `cloud` block, the engine does not tell the server about -force.
            Block::Cloud => {
                team.tf(name, "state push -force before.json").exits(1).says("rollback 5");
                team.json(&format!("workspace unlock {name}"));
                team.json(&format!("state rollback 5 --workspace {name}"));
            }
            Block::Remote => drop(tf("state push -force before.json")),
        }
        let mut edited = tf("state pull").json();
        edited["serial"] = 100.into();
        team.write(&format!("{name}/edited.json"), edited.to_string().replace("hush", "edited"));
        tf("state push edited.json");
        assert_eq!(team.state_of(name)["outputs"]["secret"]["value"], "edited");
        assert_eq!(tf("state list").stdout, "terraform_data.echo\nterraform_data.more\n");
        assert!(team.json(&format!("workspace show {name}"))["lock"].is_null());
    }
}

fn local_apply_holds_the_workspace_until_its_lock_is_broken(engine: Engine) {
    let team = Team::start(engine);
    for (block, name) in BLOCKS.into_iter().zip(["a", "b"]) {
        team.init(block, name, ECHO);
        team.json(&format!("workspace set {name} --execution local"));
        team.tf(name, "apply -auto-approve").exits(0);
        assert_eq!((instances(&team.state_of(name)).len(), team.jobs(name)), (1, vec![]));

        team.write(&format!("{name}/gate.tf"), provisioned("gated", &team.gate(), ""));
        let apply = team.start_tf(name, "apply -auto-approve");
        team.wait_at_gate();
        apply.signal(Signal::SIGKILL);
        for file in [&format!("{name}/gate.tf"), "../at-gate"] {
            std::fs::remove_file(team.path(file)).unwrap();
        }

        team.tf(name, "apply -auto-approve").exits(1).says("Error acquiring the state lock");
        let queued = team.detach(&format!("apply {name} --auto-approve --var value=queued"));
        team.run(&format!("job show {queued}")).exits(0).says("locked by admin");
        team.tf(name, &format!("force-unlock -force default/{name}")).exits(0);
        team.json(&format!("job wait {queued}"));
        assert_eq!(team.tf(name, "output -raw value").exits(0).stdout, "queued");
    }
}

fn killed_local_apply_has_saved_a_snapshot(engine: Engine) {
    let team = Team::start(engine);
    // The engine takes a snapshot only when a resource ends, 20 seconds after the first one did.
    let slow = provisioned("slow", "sleep 21", "depends_on = [terraform_data.echo]");
    let gated = provisioned("gated", &team.gate(), "depends_on = [terraform_data.slow]");
    team.init(Block::Cloud, "w", &(slow + &gated + ECHO));
    team.json("workspace set w --execution local");
    let apply = team.start_tf("w", "apply -auto-approve");
    team.wait_at_gate();
    apply.signal(Signal::SIGKILL);
    team.json("workspace unlock w");
    assert!(instances(&team.state_of("w")).contains(&("terraform_data.slow".to_owned(), false)));
}

#[test]
fn lock_waits_for_a_job_and_a_job_for_the_lock() {
    let team = Team::start(TERRAFORM);
    team.init(Block::Cloud, "w", &(provisioned("gated", &team.gate(), "") + ECHO));
    let job = team.detach("apply w --auto-approve");
    team.wait_at_gate();
    team.tf("w", "state rm terraform_data.gated").exits(1).says("Error acquiring the state lock");
    team.tf("w", "force-unlock -force default/w").exits(1).says(&job);
    let remove = team.start_tf("w", "state rm -lock-timeout=5m terraform_data.gated");
    team.open_gate();
    remove.finish().exits(0);

    let id = team.workspace_id("w");
    team.call(&format!("POST workspaces/{id}/actions/lock"), &Value::Null);
    team.run("apply w --auto-approve --lock-timeout 1s").fails("locked by admin");
    let mut apply = team.start_tf("w", "apply -auto-approve");
    apply.wait_to_see("Waiting for");
    team.call(&format!("POST workspaces/{id}/actions/unlock"), &Value::Null);
    apply.finish().exits(0).says("1 added");
}

#[test]
fn opentofu_keeps_an_encrypted_state_here() {
    let team = Team::start(TOFU);
    let encryption = "terraform {\n encryption {\n key_provider \"pbkdf2\" \"it\" { passphrase = \"a-long-enough-passphrase\" }\n\
                      method \"aes_gcm\" \"it\" { keys = key_provider.pbkdf2.it }\n state { method = method.aes_gcm.it }\n}\n}";
    team.init(Block::Cloud, "w", &format!("{ECHO}{encryption}"));
    team.json("workspace set w --execution local");
    for value in ["first", "second"] {
        team.tf("w", &format!("apply -auto-approve -var=value={value}")).exits(0);
        assert_eq!(team.tf("w", "output -raw value").exits(0).stdout, value);
    }
    assert!(team.state_of("w")["encrypted_data"].is_string());
}
