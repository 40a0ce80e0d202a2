//! Sandboxes and microVMs: what a hostile root can access, and how their machines end.

mod force_cancel;
mod limits;
mod network;

use std::collections::BTreeSet;

use nix::sys::signal::Signal;

use crate::support::*;

const SNOOP: &str = include_str!("../../fixtures/snoop.sh");
const NULL_PROVIDER: &str = "registry.terraform.io/hashicorp/null";

/// A resource that is created at once, and then one that prints `holding` and never finishes.
fn holding_root() -> String {
    provisioned("first", "true", "")
        + &provisioned(
            "held",
            "echo the-other-job >mine; echo hold''ing; exec sleep 600",
            "depends_on = [terraform_data.first]",
        )
}

/// Gives the server a disposable copy of the provider mirror, and returns its path on a runner.
fn own_mirror(sandbox: &Sandbox, isolation: Isolation) -> String {
    let mirror = sandbox.path("../mirror");
    let copy = mirror.join(NULL_PROVIDER);
    std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
    let mut cp = sandbox.program(on_path("cp"), &["-R"]);
    Running::start(cp.arg(tool("engines/plugins").join(NULL_PROVIDER)).arg(copy)).finish().exits(0);
    let config =
        format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}");
    sandbox.write("../cli.tfrc", config);
    if isolation == Isolation::MicroVm {
        "/opt/mirror".into()
    } else {
        mirror.display().to_string()
    }
}

/// Runs a hostile root beside another job, and returns what the root could access. The other job
/// then survives a crash of the server, and is canceled.
fn loot(isolation: Isolation, compute: &str) -> BTreeSet<String> {
    let mut sandbox = Sandbox::new(TERRAFORM);
    ["bash", "grep", "head", "find", "chmod"]
        .iter()
        .for_each(|it| sandbox.install(it, &on_path(it)));
    sandbox.set("SERVERS_OWN", "credential");
    let mirror = own_mirror(&sandbox, isolation);
    let server = sandbox.serve(&sandbox.pool(isolation, compute));
    sandbox.write("other/main.tf", holding_root());
    let other = sandbox.detach("apply other --workspace w --auto-approve");
    sandbox.wait_for_provisioner(&other, "holding");

    let (home, port) = (sandbox.path("../home"), server.url.rsplit(':').next().unwrap());
    let host = if isolation == Isolation::MicroVm { "10.0.2.2" } else { "127.0.0.1" };
    let command = format!("bash snoop.sh {} {mirror} {host} {port}", home.display());
    sandbox.write("root/snoop.sh", SNOOP);
    sandbox.write(
        "root/main.tf",
        provisioned("snoop", &command, "").replace("terraform_data", "null_resource"),
    );
    let log = sandbox.run("apply root --workspace hostile --auto-approve").exits(0).all();
    let said = provisioners_said(&log);
    assert!(said.contains("foundtheagent") && said.contains("triedall"), "{log}");

    let address = server.address();
    server.end(Signal::SIGKILL);
    let server = sandbox.serve_on(&address);
    sandbox.json(&format!("job cancel {other}"));
    sandbox.run(&format!("job wait {other}")).fails("canceled");
    assert_eq!(sandbox.resources_in_state(), ["first", "held"]);
    server.wait_for_zero_runners();
    server.end(Signal::SIGTERM);
    assert_eq!(sandbox.processes(), []);
    said.split("got").filter_map(|rest| Some(rest.split_once(';')?.0.to_owned())).collect()
}

#[test]
fn hostile_root_gets_what_it_tries_for_from_a_plain_process() {
    let loot = loot(Isolation::Process, "");
    for prize in ["server-data", "other-job", "cache", "network"] {
        assert!(loot.contains(prize), "{prize} is not in {loot:?}");
    }
}

#[test]
fn hostile_root_gets_nothing_from_a_sandbox() {
    assert_eq!(loot(Isolation::Sandbox, ""), BTreeSet::new());
}

#[test]
fn hostile_root_gets_only_the_network_from_a_sandbox_that_has_the_hosts() {
    assert_eq!(
        loot(Isolation::Sandbox, "network = 'host'"),
        BTreeSet::from(["network".to_owned()])
    );
}

#[test]
fn hostile_root_gets_nothing_from_a_microvm() {
    assert_eq!(loot(Isolation::MicroVm, "network = false"), BTreeSet::new());
}

#[test]
fn microvm_has_the_shape_that_its_job_asks_for_and_saves_its_state_when_it_is_ended() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let pool = sandbox.pool(Isolation::MicroVm, "network = 'host'");
    let server = sandbox.serve(&format!("{pool}shapes.cpu.max = 3"));
    let sizes = "echo cpus $(nproc), $(($(stat -fc %b*%S .) / 1000000000)) GB, $(uname -r)";
    let reaches =
        format!("curl -s http://10.0.2.2:{}/healthz", server.url.rsplit(':').next().unwrap());
    sandbox.write(
        "root/main.tf",
        holding_root().replace("\"true\"", &format!("\"{sizes}; {reaches}\"")),
    );

    let apply = "apply root --workspace w --auto-approve --engine tofu --shape";
    sandbox.run(&format!("{apply} cpu=4")).fails("`shapes.cpu.max` is 3");
    sandbox.run(&format!("{apply} spot=true")).fails("its provider has no such setting");
    sandbox.run(&format!("{apply} memory_mib=1")).fails("must be at least 256");
    let job = sandbox.detach(&format!("{apply} cpu=1 --shape disk_gib=3"));
    sandbox.wait_for_provisioner(&job, "holding");
    let log = sandbox.log(&job);
    assert_has(&log, "Runner: a QEMU microVM, emulated");
    for fact in ["cpus1,3GB", "cloud-amd64ok"] {
        assert_has(&provisioners_said(&log), fact);
    }

    // Ask the machine to stop, in the way that the compute provider does.
    let runner = text(&sandbox.json("runner list")[0]["id"]).to_owned();
    sandbox.write(&format!("../home/machines/qemu/{runner}/console"), "\n");
    sandbox.run(&format!("job wait {job}")).fails("shut down mid-apply");
    assert_eq!(sandbox.resources_in_state(), ["first", "held"]);
    server.wait_for_zero_runners();
}

fn default_pool_has_sandboxes_which_fetch_plan_and_apply_where_processes_would(engine: Engine) {
    let root =
        format!("{ECHO}resource \"terraform_data\" \"here\" {{ input = abspath(path.root) }}");
    let mut sandbox = Sandbox::with_root(engine, &root);
    sandbox.commit("root");
    let url = sandbox.path("root").display().to_string();
    let from_git = format!("--git {url} --workspace w");
    sandbox.json(&format!("apply {from_git} --auto-approve"));

    sandbox.install_sandbox_tools();
    sandbox.set("TFLEET_PROVIDER", "");
    let config =
        format!("pools = [{{ warm = 1 }}]\nrepositories = [{{ name = 'r', url = {url:?} }}]");
    let server = sandbox.serve(&config);
    let warm = sandbox.wait_for_idle_runners(1);
    let plan = sandbox.json(&format!("plan {from_git} --var value=second"));
    assert_eq!((changes(&plan), text(&plan["runner"])), ([0, 1, 0], warm[0].as_str()));
    assert_has(&sandbox.log(text(&plan["id"])), "Runner: a sandbox\n");
    let applied = sandbox.json(&format!("apply --plan {}", text(&plan["id"])));
    assert_eq!(applied["outputs"]["value"]["value"], "second");
    assert!(!server.end(Signal::SIGTERM).contains("isolate nothing"));
}

fn killed_sandbox_takes_its_processes_along_and_its_state_is_salvaged(engine: Engine) {
    let mut sandbox = Sandbox::with_root(engine, &holding_root());
    let server = sandbox.serve(&sandbox.pool(Isolation::Sandbox, ""));
    let job = sandbox.detach("apply root --workspace w --auto-approve");
    sandbox.wait_for_provisioner(&job, "holding");
    let runner = text(&sandbox.json("runner list")[0]["id"]).to_owned();
    let agent = sandbox.read(&format!("../home/machines/sandbox/{runner}/pid")).parse().unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(agent), Signal::SIGKILL).unwrap();

    sandbox.run(&format!("job wait {job}")).fails("its runner died");
    server.wait_for_zero_runners();
    assert_has(&sandbox.run("workspace recover w").all(), "terraform_data.held");
    let saved = sandbox.run("state pull --workspace w").all();
    let named = sandbox.run("workspace recover w").all();
    assert!(saved.contains("\"first\"") || named.contains("terraform_data.first"), "{named}");
    assert!(!sandbox.path(&format!("../home/machines/sandbox/{runner}")).exists());
}

#[test]
fn daemon_that_hides_is_reaped_when_it_exits_and_otherwise_ends_with_its_job() {
    for isolation in [Isolation::Process, Isolation::Sandbox] {
        let hide =
            "env -i $(command -v perl) -MPOSIX -e 'fork and exit; setsid; print $$; sleep shift'";
        let script = format!(
            "{hide} 0 >pid; until [ -s pid ] && ! kill -0 $(cat pid); do sleep 0.05; done; {hide} 987"
        );
        let mut sandbox = Sandbox::with_root(
            TERRAFORM,
            &provisioned("r", &format!("exec >/dev/null 2>&1; {script}"), ""),
        );
        sandbox.set("TF_CLI_CONFIG_FILE", "/dev/null");
        let _server = sandbox.serve(&format!("{}reuse = true", sandbox.pool(isolation, "")));
        sandbox.apply("");
        let mut system = sysinfo::System::new();
        let wanted = sysinfo::ProcessRefreshKind::nothing().with_cmd(sysinfo::UpdateKind::Always);
        system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::All, true, wanted);
        assert!(
            !system
                .processes()
                .values()
                .any(|it| it.cmd().last().is_some_and(|last| last == "987"))
        );
    }
}

on_both_engines!(default_pool_has_sandboxes_which_fetch_plan_and_apply_where_processes_would,);
// What this checks is tfleet's own doing, and the same on either engine.
on_engines!(killed_sandbox_takes_its_processes_along_and_its_state_is_salvaged: tofu = TOFU);

#[test]
fn without_bubblewrap_jobs_run_as_processes_only_when_that_is_asked_for() {
    let mut sandbox = Sandbox::without_engine();
    sandbox.set("TFLEET_PROVIDER", "");
    for line in ["serve --listen 127.0.0.1:0", "runner start --url http://127.0.0.1:1 --key k"] {
        let mut command = sandbox.start(line);
        let said =
            command.wait_for("a verdict", |it| it.contains("hint") || it.contains("isolate"));
        assert_has(&said, "sandboxes do not work here: `bwrap` is not on PATH; install");
        command.finish().fails("`--provider process`");
    }
    let mut server = sandbox.start("serve --listen 127.0.0.1:0 --provider process");
    assert_has(&server.wait_to_see("listening on"), "isolate nothing");
}

#[test]
fn microvms_are_not_emulated_unless_that_is_asked_for() {
    let sandbox = Sandbox::without_engine();
    // Imitate QEMU on a host where KVM does not work.
    sandbox.write_script("../bin/qemu-system-x86_64", "[ $1 = --version ]");
    for file in ["kernel", "initrd", "root.img"] {
        sandbox.write(&format!("../home/image/{file}"), "");
    }
    sandbox.write("tfleet.toml", "[[pools]]\nprovider = 'qemu'\ncompute.network = false");
    let mut server = sandbox.start("serve --listen 127.0.0.1:0");
    assert_has(&server.wait_to_see("KVM"), "does not boot under KVM");
    server.finish().fails("`compute.accelerator = \"tcg\"`");
}

#[test]
fn pool_that_could_start_no_runner_is_refused() {
    let sandbox = Sandbox::without_engine();
    for (pool, cause) in [
        ("provider = 'sandbox'", "sandboxes do not work here"),
        ("compute.network = false", "sandboxes do not work here"),
        ("provider = 'process'\ncompute.network = false", "no setting `compute.network`"),
        ("provider = 'process'\nshapes = {}", "takes no `shapes`"),
        ("provider = 'qemu'\ncompute.memory_mib = 100", "at least 256"),
        ("provider = 'qemu'\nshapes.image.allowed = ['big']", "`compute.images` has no `big`"),
        ("provider = 'qemu'", "`make image` builds it"),
        ("provider = 'ec2'", "no provider `ec2`"),
    ] {
        sandbox.write("tfleet.toml", format!("[[pools]]\n{pool}"));
        sandbox.run("serve --listen 127.0.0.1:0").fails(cause);
    }
}
