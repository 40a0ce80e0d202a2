//! `job cancel --force` when the agent is suspended and cannot receive it.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::support::*;

/// Applies on `machine`, whose runners are in `machines` of its home, and suspends the agent.
fn cancel_under_a_suspended_agent(user: &Sandbox, machine: &Sandbox, machines: &str) {
    let held = provisioned(
        "held",
        "echo hold''ing; exec sleep 86400",
        "depends_on = [terraform_data.first]",
    );
    user.write("root/main.tf", provisioned("first", "true", "") + &held);
    let job = user.detach("apply root --workspace w --auto-approve");
    user.wait_for_provisioner(&job, "holding");
    let runner = text(&user.json(&format!("job show {job}"))["runner"]).to_owned();
    let dir = format!("../home/{machines}/{runner}");
    wait_until("the agent has seen a state", || {
        let has_state =
            |at| machine.read(&format!("{dir}/{at}/checkpoint.tfstate")).contains("first");
        ["salvage", "disk/agent/salvage"].into_iter().any(has_state)
    });
    let agent = Pid::from_raw(machine.read(&format!("{dir}/pid")).parse().unwrap());
    kill(agent, Signal::SIGSTOP).unwrap();

    user.json(&format!("job cancel {job} --force"));
    user.run(&format!("job wait {job}")).fails("workspace recover w");
    assert_eq!(user.json(&format!("job show {job}"))["status"], "canceled");
    let mut system = System::new();
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let mark = format!("TFLEET_MACHINE={runner}").into();
    assert!(!system.processes().values().any(|process| process.environ().contains(&mark)));
    assert_eq!(user.resources_in_state()[0], "first");
    assert!(user.json("workspace show w")["held_by"].is_null());
    assert_has(&user.run("workspace recover w").all(), "terraform_data.held");
}

/// The grace period is too long for a test to pass by waiting for it.
const JOBS: &str = "[jobs]\ncancel_grace = '1h'\nlease = '6s'";

#[test]
fn cancel_by_force_kills_the_engine_of_a_suspended_agent() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let _server = sandbox.serve(JOBS);
    cancel_under_a_suspended_agent(&sandbox, &sandbox, "machines/server");
}

#[test]
fn cancel_by_force_kills_the_suspended_sandbox_of_an_external_runner_on_the_servers_machine() {
    let (mut user, machine) = (Sandbox::without_engine(), Sandbox::new(TERRAFORM));
    let server =
        user.serve(&format!("[[pools]]\nprovider = 'external'\nteams = ['default']\n{JOBS}"));
    let key = user.json("runner key create --pool default");
    machine.install_sandbox_tools();
    let (url, key) = (&server.url, text(&key["key"]));
    let mut runner =
        machine.start(&format!("runner start --provider sandbox --url {url} --key {key}"));
    runner.wait_to_see("ready for a job");
    cancel_under_a_suspended_agent(&user, &machine, "runner/machines");
    runner.signal(Signal::SIGTERM);
    runner.finish().exits(0);
}
