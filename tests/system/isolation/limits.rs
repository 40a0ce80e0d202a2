//! Jobs that exceed their resource limits, and disks that fill.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

/// Starts a server whose jobs and blobs share 128 MiB. Returns a path that leads to that disk.
fn serve_on_a_small_disk(sandbox: &mut Sandbox) -> (Server, PathBuf) {
    let (disk, tfleet) = (sandbox.path("../disk"), env!("CARGO_BIN_EXE_tfleet"));
    let script = format!(
        "mkdir {disk:?} && {mount:?} -t tmpfs -o size=128m disk {disk:?} || exit
        for dir in work machines blobs; do
          mkdir {disk:?}/$dir ../home/$dir && {mount:?} --bind {disk:?}/$dir ../home/$dir || exit
        done
        echo $$ >../server.pid; exec {tfleet:?} \"$@\"",
        mount = on_path("mount"),
    );
    let args = ["--map-root-user", "--mount", "sh", "-c", &script, "sh"];
    let server = sandbox.serve_by(sandbox.program(on_path("unshare"), &args), "");
    let root = format!("/proc/{}/root{}", sandbox.read("../server.pid").trim(), disk.display());
    (server, root.into())
}

/// Starts an apply that makes 4 resources, the last at the gate, and 40 more after it.
fn apply_up_to_the_gate(sandbox: &Sandbox) -> String {
    let root = "resource terraform_data early { count = 3 }\n".to_owned()
        + &provisioned("gated", &sandbox.gate(), "depends_on = [terraform_data.early]")
        + "resource terraform_data late {\n count = 40\n depends_on = [terraform_data.gated]\n}";
    sandbox.write("root/main.tf", root);
    let job = sandbox.detach("apply root --workspace w --auto-approve");
    sandbox.wait_at_gate();
    job
}

#[track_caller]
fn assert_all_44_are_kept(sandbox: &Sandbox, job: &str) {
    sandbox.open_gate();
    sandbox.json(&format!("job wait {job}"));
    assert_eq!(instances(&sandbox.run("state pull --workspace w").exits(0).json()).len(), 44);
}

fn error_of(sandbox: &Sandbox, job: &str) -> Value {
    sandbox.run(&format!("job wait {job}")).exits(1);
    sandbox.json(&format!("job show {job}"))["error"].take()
}

#[test]
fn job_that_fills_the_disk_is_stopped_and_another_apply_loses_nothing() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let _server = serve_on_a_small_disk(&mut sandbox);
    let victim = apply_up_to_the_gate(&sandbox);

    let filled = sandbox.path("../filled");
    let fill = format!("cat /dev/zero >filler; touch {filled:?}; exec sleep 600");
    let after = "depends_on = [terraform_data.first]";
    sandbox
        .write("hog/main.tf", provisioned("first", "true", "") + &provisioned("hog", &fill, after));
    let hog = sandbox.detach("apply hog --workspace greedy --auto-approve");
    wait_until("it has what it can get", || {
        filled.exists() || sandbox.json(&format!("job show {hog}"))["status"] == "failed"
    });

    assert_all_44_are_kept(&sandbox, &victim);
    let error = error_of(&sandbox, &hog);
    assert_has(text(&error["message"]), &format!("{hog} in workspace `greedy` was stopped"));
    assert_has(text(&error["message"]), "disk is full, apart from reserved space (`filler` took");
    assert_has(&sandbox.run("state pull --workspace greedy").exits(0).stdout, "\"first\"");
}

#[test]
fn apply_has_a_reserve_for_its_state_when_something_else_fills_the_disk() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let (_server, disk) = serve_on_a_small_disk(&mut sandbox);
    let job = apply_up_to_the_gate(&sandbox);

    let free = || {
        nix::sys::statvfs::statvfs(&disk)
            .map(|it| it.blocks_available() * it.fragment_size())
            .unwrap()
    };
    // The job's log may take the last block first.
    let _ = std::fs::write(disk.join("filler"), vec![0; free().try_into().unwrap()]);
    wait_until("the reserve is freed", || free() > 1 << 20);
    assert_all_44_are_kept(&sandbox, &job);
}

fn job_past_a_limit_is_stopped_with_its_state_saved(isolation: Isolation) {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let limits = "limits = { disk_mib = 16, processes = 30 }\n[jobs]\nlimits.memory_mib = 300";
    let _server = sandbox.serve(&(sandbox.pool(isolation, "") + limits));
    // Outside the job's work directory.
    let elsewhere = match isolation {
        Isolation::Process => sandbox.path("../large"),
        _ => "/dev/shm/large".into(),
    };
    let write = "perl -e 'print map { pack N, rand 2**32 } 1..2**18 for 1..shift'";
    for (workspace, hog, cause, setting) in [
        (
            "files",
            format!("for n in $(seq 30); do {write} 1 >$n; done"),
            "16 MiB of disk",
            "disk_mib",
        ),
        (
            "file",
            format!("{write} 30 >{elsewhere:?}"),
            "16 MiB of disk (`large` took 16 MiB)",
            "disk_mib",
        ),
        (
            "memory",
            "perl -e '$a = 1 x shift; sleep 600' 400000000".into(),
            "300 MiB of memory (`perl`",
            "memory_mib",
        ),
        ("forks", "for n in $(seq 50); do sleep 600 & done".into(), "30 processes", "processes"),
    ] {
        let (hog, after) = (format!("{hog}; sleep 600"), "depends_on = [terraform_data.first]");
        sandbox.write(
            "root/main.tf",
            provisioned("first", "true", "") + &provisioned("hog", &hog, after),
        );
        let job = sandbox.detach(&format!("apply root --workspace {workspace} --auto-approve"));

        let error = error_of(&sandbox, &job);
        assert_has(text(&error["message"]), &format!("more than {cause}"));
        assert_has(text(&error["hint"]), &format!("`jobs.limits.{setting}`"));
        let state = sandbox.run(&format!("state pull --workspace {workspace}")).exits(0).json();
        assert_eq!(column(&state["resources"], "name"), ["first", "hog"]);
    }
}

#[test]
fn process_past_a_limit_is_stopped_with_its_state_saved() {
    job_past_a_limit_is_stopped_with_its_state_saved(Isolation::Process);
}

#[test]
fn sandbox_past_a_limit_is_stopped_with_its_state_saved() {
    job_past_a_limit_is_stopped_with_its_state_saved(Isolation::Sandbox);
}
