//! Cancels, timeouts and killed processes.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

on_both_engines!(
    ctrl_c_saves_the_state_and_leaves_no_process,
    terminated_agent_passes_one_interrupt_on_and_saves_the_state,
    killed_agent_loses_the_job_but_not_the_state,
);

const APPLY: &str = "apply root --workspace w --auto-approve --json";

/// A root that creates `first`, starts daemons, and then waits at the gate in `second`.
fn gated(engine: Engine) -> Sandbox {
    let sandbox = Sandbox::new(engine);
    let daemons =
        "sleep 600 >/dev/null 2>&1 & perl -MPOSIX -e 'setsid; sleep 600' >/dev/null 2>&1 &";
    let second = provisioned("second", &sandbox.gate(), "depends_on = [terraform_data.first]");
    sandbox.write("root/main.tf", provisioned("first", daemons, "") + &second);
    sandbox
}

fn start_until_gate(sandbox: &Sandbox, line: &str) -> Running {
    let command = sandbox.start(line);
    sandbox.wait_at_gate();
    command
}

fn ctrl_c_saves_the_state_and_leaves_no_process(engine: Engine) {
    let sandbox = gated(engine);
    let command = start_until_gate(&sandbox, APPLY);
    command.press_ctrl_c();
    let job = command.finish().fails("was canceled in its apply stage").json();
    assert_eq!(
        (&job["status"], &job["stages"][3]["status"]),
        (&json!("canceled"), &json!("canceled"))
    );
    sandbox.assert_nothing_left();

    sandbox.open_gate();
    assert_eq!(changes(&sandbox.apply("")), [1, 0, 1], "the first resource is not made again");
    sandbox.assert_nothing_left();
}

fn terminated_agent_passes_one_interrupt_on_and_saves_the_state(engine: Engine) {
    let sandbox = gated(engine);
    let command = start_until_gate(&sandbox, APPLY);
    sandbox.signal("tfleet agent", Signal::SIGTERM);
    command.finish().fails("its runner was shut down");
    assert_eq!(sandbox.resources_in_state(), ["first", "second"]);
    sandbox.assert_nothing_left();
}

fn killed_agent_loses_the_job_but_not_the_state(engine: Engine) {
    let sandbox = gated(engine);
    let command = start_until_gate(&sandbox, APPLY);
    sandbox.signal("tfleet agent", Signal::SIGKILL);
    assert_eq!(command.finish().exits(1).json()["status"], "lost");
    assert_eq!(sandbox.resources_in_state(), ["first", "second"]);
    sandbox.assert_nothing_left();

    sandbox.open_gate();
    assert_eq!(sandbox.json("workspace recover w")["states"][0]["kind"], "salvaged");
    sandbox.run(APPLY).fails("workspace recover w");
    sandbox.json("workspace recover w --resume");
    assert_eq!(changes(&sandbox.apply("")), [1, 0, 1]);
}

#[test]
fn killed_engine_leaves_its_last_whole_state_and_stops_applies() {
    let sandbox = gated(TERRAFORM);
    let command = start_until_gate(&sandbox, APPLY);
    wait_until("a checkpoint is stored", || {
        !items(&sandbox.json("state list --workspace w")).is_empty()
    });
    assert_eq!(sandbox.json("state list --workspace w")[0]["kind"], "checkpoint");

    // Imitate a kill after the engine truncates its state file and before it writes.
    sandbox.signal("terraform apply", Signal::SIGSTOP);
    let work = walkdir::WalkDir::new(sandbox.path("../home/work")).into_iter().flatten();
    let file = work.into_iter().find(|entry| entry.file_name() == "terraform.tfstate").unwrap();
    std::fs::write(file.path(), "").unwrap();
    sandbox.signal("terraform apply", Signal::SIGKILL);

    command.finish().fails("SIGKILL");
    assert_eq!(sandbox.resources_in_state(), ["first"]);
    sandbox.run(APPLY).fails("workspace recover w");
    sandbox.assert_nothing_left();
}

#[test]
fn next_command_settles_the_job_of_one_that_was_killed() {
    for (finishes_alone, status) in [(false, "canceled"), (true, "succeeded")] {
        let sandbox = gated(TERRAFORM);
        // The agent retries calls for this long, so the test fails if its clean-up waits for one.
        sandbox.configure("[jobs]\ncancel_grace = '1h'");
        let command = start_until_gate(&sandbox, APPLY);
        assert_eq!(
            sandbox.json("job list")[0]["status"],
            "running",
            "a living command is left alone"
        );
        command.signal(Signal::SIGKILL);
        command.finish();
        if finishes_alone {
            sandbox.open_gate();
            wait_until("only the agent is left", || sandbox.processes().len() == 1);
        }

        wait_until("the job is settled", || items(&sandbox.json("runner list")).is_empty());
        assert_eq!(sandbox.json("job list")[0]["status"], status);
        assert_eq!(sandbox.resources_in_state(), ["first", "second"]);
        sandbox.assert_nothing_left();
    }
}

#[test]
fn engine_that_abandons_a_resource_and_exits_with_1_stops_applies() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("root/main.tf", ECHO);
    let began = json!({"@message": "", "type": "apply_start", "hook": {"resource": {"addr": "a.b"}, "action": "create"}});
    let abandon =
        format!("[ $1 = apply ] || exec {:?} \"$@\"\necho '{began}'\nexit 1", TERRAFORM.path());
    sandbox.write_script("../bin/terraform", &abandon);
    sandbox.run(APPLY).fails("a.b may exist");
    sandbox.run(APPLY).fails("takes no applies");
}

#[test]
fn another_command_can_cancel_and_a_timeout_stops_too() {
    let sandbox = gated(TERRAFORM);
    let command = start_until_gate(&sandbox, APPLY);
    let id = text(&sandbox.json("job list")[0]["id"]).to_owned();
    assert_eq!(sandbox.json(&format!("job cancel {id}"))["cancel_requested"], true);
    assert_eq!(sandbox.run(&format!("job wait {id} --json")).exits(1).json()["status"], "canceled");
    command.finish().exits(1);

    let job = sandbox.run(&format!("{APPLY} --timeout 2s")).fails("timed out after 2s").json();
    assert_eq!((&job["status"], &job["error"]["code"]), (&json!("failed"), &json!("timed_out")));
    sandbox.assert_nothing_left();
}

#[test]
fn engine_that_ignores_the_interrupt_is_killed_after_the_grace_or_a_second_ctrl_c() {
    for (grace, twice) in [("1s", false), ("1h", true)] {
        let sandbox = Sandbox::without_engine();
        sandbox.write("root/main.tf", ECHO);
        sandbox.configure(&format!("[jobs]\ncancel_grace = {grace:?}"));
        let deaf = format!(
            "[ $1 = plan ] || exec {:?} \"$@\"\ntrap 'echo interrupted' INT\n{}",
            TERRAFORM.path(),
            sandbox.gate()
        );
        sandbox.write_script("../bin/terraform", &deaf);

        let mut command = start_until_gate(&sandbox, APPLY);
        command.press_ctrl_c();
        if twice {
            command.wait_to_see("interrupted\n");
            command.press_ctrl_c();
        }
        let ran = command.finish().fails("was canceled in its plan stage");
        assert_eq!(ran.stderr.matches("interrupted\n").count(), 1);
        sandbox.assert_nothing_left();
    }
}

#[test]
fn agent_that_dies_before_apply_is_replaced() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("root/main.tf", ECHO);
    sandbox.write_script(
        "../bin/terraform",
        &format!("[ $1 = plan ] && {{ {}; }}\nexec {:?} \"$@\"", sandbox.gate(), TERRAFORM.path()),
    );
    let command = start_until_gate(&sandbox, APPLY);
    sandbox.signal("tfleet agent", Signal::SIGKILL);
    sandbox.open_gate();
    let job = command.finish().exits(0).json();
    assert_eq!((&job["attempts"], changes(&job)), (&json!(2), [1, 0, 0]));
}

#[test]
fn directory_is_left_alone_while_a_dead_agents_engine_lives() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("../home/work/default/w/lock", "runner-dead");
    sandbox.write("../home/work/default/w/job/in-use", "");
    let engine =
        Running::start(sandbox.program("sleep", &["600"]).env("TFLEET_MACHINE", "runner-dead"));
    wait_until("the stand-in runs", || !sandbox.processes().is_empty());

    let mut command = sandbox.start(APPLY);
    command.wait_to_see("Waiting for the processes of runner-dead");
    assert!(sandbox.path("../home/work/default/w/job/in-use").exists());
    drop(engine);
    command.finish().exits(0);
}
