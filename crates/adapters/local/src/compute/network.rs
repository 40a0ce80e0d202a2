//! What a sandbox or a microVM may connect to.

use std::path::Path;

use tfleet_config::Network;
use tfleet_types::Problem;
use tokio::process::Command;

use super::{HostCompute, passed, probe};

const SCRIPT: &str = include_str!("network.sh");
/// slirp4netns forwards DNS queries for these addresses to the host's resolver.
pub(super) const RESOLVER: &str = "169.254.2.3";
const IPV6_RESOLVER: &str = "fd00::3";

/// A command that runs `program` with `network`, and keeps its own files in `dir`. Turning the
/// network off is left to `program`.
pub(super) fn command(network: Network, dir: &Path, program: &str) -> Command {
    if network != Network::Outbound {
        return Command::new(program);
    }
    let mut command = Command::new("/bin/bash");
    command.args(["-p", "-c", SCRIPT]).arg(dir).arg(program);
    command
}

impl HostCompute {
    /// Tests that `network` can be set up, using a temporary directory below `dir`.
    pub async fn probe_network(network: Network, dir: &Path) -> Result<(), Problem> {
        if network != Network::Outbound {
            return Ok(());
        }
        let dir = tempfile::tempdir_in(dir).map_err(|error| Problem::invalid(error.to_string()))?;
        let mut command = command(network, dir.path(), "true");
        command.env_clear().envs(passed(&Default::default()));
        probe(command).await.map_err(|error| {
            Problem::invalid({
                format!(
                    "keeping jobs from this machine's loopback needs the packages slirp4netns, \
                 iproute2, bubblewrap and bash, and access to /dev/net/tun ({error})"
                )
            })
        })
    }
}

/// The host's `resolv.conf` with slirp4netns's resolver first, since the host's own may be
/// unreachable from the namespace.
pub(super) fn resolv_conf(of_host: &str) -> String {
    let first = of_host.lines().find_map(|line| line.strip_prefix("nameserver"));
    let is_ipv6 = first.is_some_and(|address| address.contains(':'));
    format!("nameserver {}\n{of_host}", if is_ipv6 { IPV6_RESOLVER } else { RESOLVER })
}
