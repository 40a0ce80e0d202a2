//! The providers of this host against the contract suite. Their agents are shell scripts here;
//! `tests/system` runs the real one.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tempfile::{TempDir, tempdir};
use tfleet_api_types::LaunchData;
use tfleet_config::Network;
use tfleet_local::*;
use tfleet_ports::memory::MemoryBlobs;
use tfleet_ports::*;
use tfleet_process::RunnerProcesses;
use tfleet_types::{MachineId, PoolName, RunnerId, Timestamp};

/// The parts of a host that survive a server restart.
struct Host {
    _dir: TempDir,
    home: Home,
    blobs: Arc<MemoryBlobs>,
}

/// An agent that runs `script`, which gets the machine's directory in `$2`.
fn agent(script: &str) -> AgentProgram {
    AgentProgram { path: "/bin/sh".into(), args: ["-c", script, "agent"].map(Into::into).into() }
}

impl Host {
    fn new() -> Self {
        let dir = tempdir().unwrap();
        Self { home: Home::open(dir.path()).unwrap(), _dir: dir, blobs: Arc::default() }
    }

    fn provider(&self, launcher: impl Launcher + 'static) -> HostCompute {
        let settings = HostSettings {
            dir: self.home.path().join("machines"),
            stop_grace: Duration::from_millis(300),
            shares_log: false,
            blobs: self.blobs.clone(),
            queue: Arc::new(ChannelQueue::default()),
        };
        HostCompute::new(launcher, settings)
    }

    fn processes(&self, script: &str) -> HostCompute {
        self.provider(Processes {
            agent: agent(script),
            home: self.home.clone(),
            pools: BTreeMap::new(),
        })
    }

    fn sandboxes(&self, script: &str) -> HostCompute {
        let settings = SandboxSettings { network: Network::Off, ..Default::default() };
        let pools = BTreeMap::from([(PoolName::default(), (settings, Default::default()))]);
        self.provider(Sandboxes {
            agent: agent(script),
            home: self.home.clone(),
            socket: None,
            pools,
        })
    }

    /// Launches a machine, and waits until its script has made the file `up`.
    async fn launch(&self, compute: &HostCompute, up: &str) -> MachineId {
        let runner = RunnerId::generate(Timestamp::from_millis(0), SystemEntropy.draw() as u64);
        let data = LaunchData {
            api_url: String::new(),
            runner: runner.clone(),
            launch_token: "token".into(),
        };
        let launched =
            compute.launch(&LaunchKey { runner, attempt: 1 }, &Shape::default(), &data).await;
        let machine = launched.unwrap();
        let up = self.home.path().join("machines").join(machine.as_str()).join(up);
        contract::eventually(&SystemClock, "the agent is up", async || up.exists()).await;
        machine
    }

    /// Ends a machine that ignores the request to stop, and returns what was salvaged.
    async fn end_after_a_restart(
        &self,
        restarted: &HostCompute,
        machine: &MachineId,
    ) -> Vec<String> {
        let listed = restarted.list().await.unwrap();
        assert!(matches!(&listed[..], [only] if only.id == *machine && !only.stopped));
        let machines = std::slice::from_ref(machine);
        let confirmed = async || restarted.terminate(machines).await.unwrap().dead == machines;
        assert!(!confirmed().await);
        contract::eventually(&SystemClock, "termination is confirmed", confirmed).await;

        assert!(RunnerProcesses::of(machine.as_str(), None).is_empty());
        assert_eq!(restarted.list().await.unwrap(), []);
        let mut salvaged = Vec::new();
        for key in self.blobs.list(&BlobKey::salvage(machine)).await.unwrap() {
            let content = self.blobs.get(&key).await.unwrap().unwrap();
            salvaged.push(String::from_utf8(content.into()).unwrap());
        }
        salvaged.sort();
        salvaged
    }
}

#[tokio::test]
async fn processes_keep_the_contract() {
    let host = Host::new();
    contract::compute(&host.processes("exec sleep 120"), &Shape::default(), &SystemClock).await;
}

#[tokio::test]
async fn sandboxes_keep_the_contract() {
    let host = Host::new();
    contract::compute(&host.sandboxes("sleep 120; :"), &Shape::default(), &SystemClock).await;
}

#[tokio::test]
async fn microvms_keep_the_contract() {
    let image = std::env::var_os("TFLEET_TEST_IMAGE").expect("`make test` builds the image");
    let settings = QemuSettings {
        image: Some(image.into()),
        network: Network::Off,
        accelerator: Accelerator::Tcg,
        ..Default::default()
    };
    Qemu::check(&settings).await.unwrap();
    let pools = BTreeMap::from([(PoolName::default(), settings)]);
    let host = Host::new();
    let microvms = host.provider(Qemu { relay: vec!["/bin/false".into()], pools });
    contract::compute(&microvms, &Shape::default(), &SystemClock).await;
}

#[tokio::test]
async fn machine_is_dead_only_without_descendants_and_is_salvaged_first_also_after_a_restart() {
    let host = Host::new();
    let stubborn = r#"trap '' TERM; (sleep 120 &); mkdir "$2/salvage"; printf state >"$2/salvage/a"; touch "$2/up"; sleep 120"#;
    let machine = host.launch(&host.processes(stubborn), "up").await;
    assert_eq!(host.end_after_a_restart(&host.processes(""), &machine).await, ["state"]);
}

#[tokio::test]
async fn sandbox_cannot_have_the_host_salvage_another_file_or_keep_itself_from_ending() {
    let host = Host::new();
    let other = host.home.path().join("other.tfstate");
    fs::write(&other, "another workspace's").unwrap();
    let hostile = format!(
        r#"mkdir -p "$2/salvage/dir" "$2/locked/in" && cd "$2/salvage" && chmod 0 ../locked/in ../locked
        printf state >a; printf linked >../b; ln -s ../b b; mkfifo pipe; truncate -s 1T huge
        ln -s {other:?} absolute; ln -s ../../../../../other.tfstate relative
        env -i setsid sleep 120 & touch ../up; sleep 120; :"#
    );
    let machine = host.launch(&host.sandboxes(&hostile), "disk/agent/up").await;
    let relative = Path::new("machines").join(machine.as_str()).join("disk/agent/salvage/relative");
    assert_eq!(host.home.path().join(relative).canonicalize().unwrap(), other);
    // Another provider cleans up the sandbox after the restart.
    assert_eq!(host.end_after_a_restart(&host.processes(""), &machine).await, ["linked", "state"]);
}
