//! External runners with a control plane on AWS.

use nix::sys::signal::Signal;

use crate::fleet::*;
use crate::support::*;

#[test]
fn external_runner_gets_a_secret_and_hands_over_what_its_dead_agent_left() {
    let (fleet, machine) = (Fleet::shared(), Sandbox::new(TERRAFORM));
    fleet.write(".secret", "open-sesame");
    fleet.json("secret set WORD --kind env --workspace outside --file .secret");
    let key = fleet.json("runner key create --pool external");
    let (url, key) = (setting("TFLEET_URL"), text(&key["key"]));
    let runner = machine.start(&format!("runner start --url {url} --key {key}"));

    let gated = provisioned("gated", &machine.gate(), "depends_on = [terraform_data.first]");
    fleet.write(
        "main.tf",
        provisioned("first", "test ${WORD#*-} = sesame", "").replace("${", "$${") + &gated,
    );
    let job =
        fleet.json("apply --workspace outside --tag provider=external --auto-approve --detach");
    machine.wait_at_gate();
    let machines = std::fs::read_dir(machine.path("../home/runner/machines")).unwrap();
    let agent = std::fs::read_to_string(machines.flatten().next().unwrap().path().join("pid"));
    nix::sys::signal::kill(
        nix::unistd::Pid::from_raw(agent.unwrap().parse().unwrap()),
        Signal::SIGKILL,
    )
    .unwrap();

    assert_eq!(fleet.ended(&job)["status"], "lost");
    let state = fleet.tfleet("state pull --workspace outside").exits(0).json();
    assert_eq!(column(&state["resources"], "name"), ["first", "gated"]);
    runner.signal(Signal::SIGTERM);
    runner.finish().exits(0);
}
