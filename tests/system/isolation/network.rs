//! What the jobs in sandboxes and microVMs can connect to. Each server here is in a network
//! namespace of its own, with listeners of the test's and no way out.

use crate::support::*;

const OWN_NETWORK: &str = include_str!("../../fixtures/own-network.sh");

/// Returns the `places` that a job in such a pool can reach. Each place is a host, optionally
/// preceded by options for curl.
fn reached<'a>(isolation: Isolation, compute: &str, places: &[&'a str]) -> Vec<&'a str> {
    let (mut sandbox, tfleet) = (Sandbox::new(TERRAFORM), env!("CARGO_BIN_EXE_tfleet"));
    sandbox.write("../own-network.sh", OWN_NETWORK);
    let script = ["--map-root-user", "--net", "--mount", "/bin/bash", "../own-network.sh", tfleet];
    let launcher = sandbox.program(on_path("unshare"), &script);
    let _server = sandbox.serve_by(launcher, &sandbox.pool(isolation, compute));

    let call = |(number, place): (usize, &&str)| {
        // A call that is bound to an interface is dropped, not refused.
        let patience = if place.starts_with("--interface") { 1 } else { 60 };
        format!("curl -sg -m {patience} {place}:8000 && echo reached {number}. &\n")
    };
    let calls: String = places.iter().enumerate().map(call).collect();
    sandbox.write("root/main.tf", provisioned("calls", &format!("{calls}wait"), ""));
    let namespace = sandbox.read("namespace.pid");
    let enter = ["--target", namespace.trim(), "--user", "--net", "--preserve-credentials", tfleet];
    let mut apply = sandbox.program(on_path("nsenter"), &enter);
    let log = Running::start(apply.args(["apply", "root", "--auto-approve"])).finish().exits(0);

    let said = provisioners_said(&log.all());
    let reached = places.iter().enumerate().filter(|(n, _)| said.contains(&format!("reached{n}.")));
    reached.map(|(_, place)| *place).collect()
}

#[test]
fn sandbox_reaches_other_hosts_but_no_loopback_or_link_local_address() {
    let outside = ["192.0.2.7", "[2001:db8::7]", "by-name.test"];
    let inside = [
        "127.0.0.1",
        "[::1]",
        "169.254.7.7",
        "[fe80::7%25tap0]",
        // slirp4netns's addresses for the host and for its resolver.
        "169.254.2.2",
        "169.254.2.3",
        "[fd00::2]",
        "--interface tap0 127.0.0.1",
        "--interface tap0 169.254.7.7",
    ];
    assert_eq!(reached(Isolation::Sandbox, "", &[&outside[..], &inside].concat()), outside);
}

#[test]
fn sandbox_has_the_hosts_network_if_its_pool_asks() {
    let places = ["127.0.0.1", "[::1]", "169.254.7.7", "by-name.test"];
    assert_eq!(reached(Isolation::Sandbox, "network = 'host'", &places), places);
}

#[test]
fn microvm_reaches_other_hosts_but_no_loopback_or_link_local_address() {
    // The third is QEMU's address for the host.
    let places = ["192.0.2.7", "by-name.test", "10.0.2.2", "169.254.7.7", "169.254.2.2"];
    assert_eq!(reached(Isolation::MicroVm, "", &places), places[..2]);
}

#[test]
fn pool_whose_jobs_would_have_no_way_out_is_refused() {
    let mut sandbox = Sandbox::without_engine();
    sandbox.write("tfleet.toml", sandbox.pool(Isolation::Sandbox, ""));
    let refusal = |sandbox: &Sandbox, cause| {
        let mut server = sandbox.start("serve --listen 127.0.0.1:0");
        assert_has(
            &server.wait_for(cause, |it| it.contains("hint") || it.contains("listening")),
            cause,
        );
        server.finish().fails("`compute.network = \"host\"`");
    };
    sandbox.set("https_proxy", "http://localhost:1");
    refusal(&sandbox, "https_proxy names a proxy on loopback");

    std::fs::remove_file(sandbox.path("../bin/slirp4netns")).unwrap();
    sandbox.write_script("../bin/slirp4netns", "echo it is broken >&2");
    refusal(&sandbox, "access to /dev/net/tun (it is broken)");
}
