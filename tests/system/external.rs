//! External runners, as `runner start` makes them.

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::support::*;

const POOL: &str = "[[pools]]
    name = 'dc'
    provider = 'external'
    teams = ['default']
    tags = { net = 'dc' }
    [jobs]
    lease = '3s'
    cancel_grace = '1s'";
const APPLY: &str = "apply root --workspace w --auto-approve --tag net=dc";

/// Another machine, with no token, that runs `runner start FLAGS`.
fn start(machine: &Sandbox, url: &str, key: &Value, flags: &str) -> Running {
    machine.write("../key", format!("\u{feff}{}\r\n", text(&key["key"])));
    machine
        .start(format!("runner start --url {url} --key-file ../key --name rack-1 {flags}").trim())
}

fn first_then_gate(machine: &Sandbox) -> String {
    provisioned("first", "true", "")
        + &provisioned("gated", &machine.gate(), "depends_on = [terraform_data.first]")
}

#[test]
fn runner_in_sandboxes_behind_a_proxy_and_a_private_ca_takes_jobs_until_its_key_is_revoked() {
    let (mut user, mut machine) = (Sandbox::without_engine(), Sandbox::new(TOFU));
    let server = user.serve(POOL);
    let key = user.json("runner key create --pool dc");
    let snoop =
        format!("! cat {} && ! env | grep -q tfleet-k[e]y", machine.path("../key").display());
    user.write("root/main.tf", provisioned("snoop", &snoop, "") + ECHO);
    let plan = user.detach("plan root --workspace w --tag net=dc");
    assert_eq!(
        user.json(&format!("job show {plan}"))["waiting_for"],
        "an external runner in pool `dc`"
    );

    let front = Front::start(&machine, &[("fleet", &server.url)]);
    machine.set("HTTPS_PROXY", &front.proxy_url);
    machine.install_sandbox_tools();
    machine.set("TFLEET_PROVIDER", "");
    let url = "https://fleet.example.test";
    start(&machine, "http://fleet.example.test", &key, "").finish().fails("must be https");
    start(&machine, url, &key, "").finish().fails("a proxy on loopback");
    start(&machine, url, &key, "--host-network").wait_to_see("UnknownIssuer");
    let runner = start(
        &machine,
        url,
        &key,
        &format!("--host-network --jobs 2 --ca-file {}", front.ca_file.display()),
    );

    user.json(&format!("job wait {plan}"));
    assert_has(&user.log(&plan), "Runner: a sandbox");
    assert_eq!(user.json(&format!("apply --plan {plan}"))["outputs"]["value"]["value"], "first");
    user.wait_for_idle_runners(2);
    let listed = &user.json("runner list")[0];
    assert_eq!((&listed["name"], &listed["tags"]), (&json!("rack-1"), &json!({"net": "dc"})));
    assert!(listed["last_contact"].is_string() && listed["version"].is_string(), "{listed}");
    assert_has(&user.run("runner list").stdout, "external (rack-1)");

    assert!(!user.run("runner key list --json").stdout.contains(text(&key["key"])));
    user.json(&format!("runner key revoke {}", text(&key["id"])));
    runner.finish().fails("was revoked");
    server.wait_for_zero_runners();
    assert_eq!(machine.processes(), []);
}

#[test]
fn drain_lets_the_running_job_finish_and_takes_no_other() {
    let (mut user, machine) = (Sandbox::without_engine(), Sandbox::new(TERRAFORM));
    let server = user.serve(POOL);
    let mut runner =
        start(&machine, &server.url, &user.json("runner key create --pool dc"), "--jobs 2");
    user.write("root/main.tf", first_then_gate(&machine));
    let job = user.detach(APPLY);
    machine.wait_at_gate();

    runner.signal(Signal::SIGTERM);
    runner.wait_to_see("draining");
    wait_until("the idle runner is gone", || {
        column(&user.json("runner list"), "status") == ["busy"]
    });
    let later = user.detach("plan root --workspace other --tag net=dc");
    machine.open_gate();
    runner.finish().exits(0);
    assert_eq!(user.json(&format!("job wait {job}"))["status"], "succeeded");
    assert_eq!(user.json(&format!("job show {later}"))["attempts"], 0);
    assert_eq!((machine.processes(), user.json("runner list")), (vec![], json!([])));
}

#[test]
fn second_signal_interrupts_the_job_which_saves_its_state() {
    let (mut user, machine) = (Sandbox::without_engine(), Sandbox::new(TERRAFORM));
    let server = user.serve(&POOL.replace("cancel_grace = '1s'", ""));
    let mut runner = start(&machine, &server.url, &user.json("runner key create --pool dc"), "");
    user.write("root/main.tf", first_then_gate(&machine));
    let job = user.detach(APPLY);
    machine.wait_at_gate();
    runner.press_ctrl_c();
    runner.wait_to_see("draining");
    runner.press_ctrl_c();
    runner.finish().exits(0);
    user.run(&format!("job wait {job}")).fails("shut down mid-apply");
    assert_eq!(user.resources_in_state(), ["first", "gated"]);
}

#[test]
fn machine_that_dies_mid_apply_holds_its_workspace_until_it_confirms_that_and_hands_over_its_state()
{
    let (mut user, machine) = (Sandbox::without_engine(), Sandbox::new(TERRAFORM));
    let server = user.serve(POOL);
    let key = user.json("runner key create --pool dc");
    let runner = start(&machine, &server.url, &key, "");
    user.write("root/main.tf", first_then_gate(&machine));
    let job = user.detach(APPLY);
    machine.wait_at_gate();
    let machines = machine.path("../home/runner/machines");
    let dir = std::fs::read_dir(machines).unwrap().next().unwrap().unwrap().path();
    wait_until("the agent has seen a state", || dir.join("salvage/checkpoint.tfstate").exists());

    drop(runner);
    let agent = std::fs::read_to_string(dir.join("pid")).unwrap().parse().unwrap();
    kill(nix::unistd::Pid::from_raw(agent), Signal::SIGKILL).unwrap();
    wait_until("the machine is off", || {
        let left = machine.processes();
        for (pid, _) in &left {
            let _ = kill(*pid, Signal::SIGKILL);
        }
        left.is_empty()
    });

    // A silent runner is not presumed dead: the job stays running until a cancel shortens its
    // deadline.
    assert_eq!(user.json(&format!("job show {job}"))["status"], "running");
    user.json(&format!("job cancel {job}"));
    user.run(&format!("job wait {job}")).fails("did not report before the deadline");
    assert_eq!(user.json("workspace show w")["held_by"], job.as_str());
    user.run(APPLY).fails("workspace recover w");

    let _runner = start(&machine, &server.url, &key, "");
    wait_until("the death is confirmed", || user.json("workspace show w")["held_by"].is_null());
    assert_eq!(user.resources_in_state()[0], "first");
    assert_has(&user.run("workspace recover w").all(), "terraform_data.gated");
}
