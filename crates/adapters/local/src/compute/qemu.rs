//! The QEMU provider: each runner is a microVM with a kernel of its own. `scripts/image.sh` makes
//! its image, and `infra/qemu/init.sh` is what it runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::num::NonZeroU32;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use serde::Deserialize;
use tfleet_api_types::LaunchData;
use tfleet_config::Network;
use tfleet_process::{RunnerProcesses, free_disk, job_disk_limit};
use tfleet_types::{PoolName, Problem, ShapeName};
use tokio::process::Command;

use super::network::{self, RESOLVER};
use super::{Launcher, MachineSpec, passed};

const PROGRAM: &str = "qemu-system-x86_64";
const IMAGE_FILES: [&str; 3] = ["kernel", "initrd", "root.img"];
/// Where the guest finds the API, whatever else it may reach.
const API_ADDRESS: &str = "10.0.2.100:8080";
const CONSOLE: &str = "console";
const SECTOR_BYTES: usize = 512;
/// With less, the kernel and an engine do not fit.
const LEAST_MEMORY_MIB: u32 = 256;
/// A boot under KVM takes about a second. Where `/dev/kvm` only seems to work, it never ends.
const KVM_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Accelerator {
    Kvm,
    /// Software emulation, which QEMU does not treat as a security boundary.
    Tcg,
}

impl Accelerator {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Kvm => "KVM",
            Self::Tcg => "emulated",
        }
    }
}

/// A pool's `compute` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QemuSettings {
    /// A directory built by `make image`. If it is not set, the server fills in its default.
    pub image: Option<PathBuf>,
    /// More images, which a job may ask for by name.
    pub images: BTreeMap<ShapeName, PathBuf>,
    pub cpu: NonZeroU32,
    pub memory_mib: NonZeroU32,
    pub disk_gib: NonZeroU32,
    pub network: Network,
    pub accelerator: Accelerator,
}

impl Default for QemuSettings {
    fn default() -> Self {
        Self {
            image: None,
            images: BTreeMap::new(),
            cpu: const { NonZeroU32::new(2).unwrap() },
            memory_mib: const { NonZeroU32::new(2048).unwrap() },
            disk_gib: const { NonZeroU32::new(20).unwrap() },
            network: Network::Outbound,
            accelerator: Accelerator::Kvm,
        }
    }
}

pub struct Qemu {
    /// A command line that joins its standard input and output to the API. QEMU runs it for each
    /// of the guest's connections.
    pub relay: Vec<String>,
    pub pools: BTreeMap<PoolName, QemuSettings>,
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause)
}

fn check_memory(mib: NonZeroU32) -> Result<(), Problem> {
    let too_little =
        || Problem::invalid(format!("`memory_mib` must be at least {LEAST_MEMORY_MIB}"));
    (mib.get() >= LEAST_MEMORY_MIB).then_some(()).ok_or_else(too_little)
}

/// Escapes commas for a QEMU option's value by doubling them.
fn escaped(text: &str) -> String {
    text.replace(',', ",,")
}

/// Kernel arguments that give the clock rate, which an emulated guest may fail to calibrate.
fn clock_arguments() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let mhz = cpus.lines().find_map(|line| line.strip_prefix("cpu MHz")?.split(':').nth(1));
    let khz = mhz.and_then(|mhz| mhz.trim().parse::<f64>().ok()).map(|mhz| mhz * 1000.0);
    let rate = khz.map(|khz| format!("tsc_early_khz={khz:.0}")).unwrap_or_default();
    format!("{rate} tsc=reliable no_timer_check")
}

/// Adds the QEMU arguments that boot a machine with only a console. `variables` go to the guest's
/// init process.
fn boot(mut command: Command, image: &Path, accelerator: Accelerator, variables: &str) -> Command {
    let (accel, cpu, clock) = match accelerator {
        Accelerator::Kvm => ("kvm", "host", String::new()),
        // Only the `max` CPU model seeds the kernel's random number generator at once.
        Accelerator::Tcg => ("tcg", "max", clock_arguments()),
    };
    command.env_clear().envs(passed(&Default::default())).process_group(0);
    // Without ACPI the kernel finds no disk, and cannot power off.
    command.args(["-M", "microvm,acpi=on,rtc=on", "-accel", accel, "-cpu", cpu]);
    command.args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"]);
    command.args(["-sandbox", "on", "-serial", "stdio"]);
    command.arg("-kernel").arg(image.join("kernel")).arg("-initrd").arg(image.join("initrd"));
    command.arg("-append").arg(format!("console=ttyS0 quiet panic=-1 {clock} {variables}"));
    command
}

fn disk(id: &str, file: &str, options: &str) -> [OsString; 4] {
    let drive = format!("id={id},file={},format=raw,if=none,{options}", escaped(file));
    [
        "-drive".into(),
        drive.into(),
        "-device".into(),
        format!("virtio-blk-device,drive={id}").into(),
    ]
}

impl Qemu {
    /// Refuses a pool that could launch nothing.
    pub async fn check(settings: &QemuSettings) -> Result<(), Problem> {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(Problem::invalid("QEMU runners need x86-64 Linux"));
        }
        check_memory(settings.memory_mib)?;
        for image in settings.image.iter().chain(settings.images.values()) {
            if let Some(file) = IMAGE_FILES.iter().find(|file| !image.join(file).is_file()) {
                return Err(Problem::invalid(format!(
                    "{} has no `{file}`; `make image` builds it",
                    image.display()
                )));
            }
        }
        let mut command = Command::new(PROGRAM);
        let version = command.arg("--version").kill_on_drop(true).output();
        match tokio::time::timeout(Duration::from_secs(20), version).await {
            Ok(Ok(output)) if output.status.success() => Ok(()),
            _ => Err(Problem::invalid(format!("`{PROGRAM}` is not on PATH, or does not run"))),
        }
    }

    /// Whether `image` boots under KVM in time.
    pub async fn kvm_works(image: &Path) -> bool {
        let mut command = boot(Command::new(PROGRAM), image, Accelerator::Kvm, "");
        command.args(["-m", &LEAST_MEMORY_MIB.to_string()]).stdin(Stdio::null()).kill_on_drop(true);
        let booted = tokio::time::timeout(KVM_DEADLINE, command.output()).await;
        matches!(booted, Ok(Ok(it)) if String::from_utf8_lossy(&it.stdout).contains("tfleet: booted"))
    }

    /// The launch data is a disk that only the guest's root can read.
    fn write_launch_data(spec: &MachineSpec<'_>) -> io::Result<()> {
        let data = LaunchData { api_url: format!("http://{API_ADDRESS}"), ..spec.data.clone() };
        let mut json = serde_json::to_vec(&data)?;
        json.resize(json.len().next_multiple_of(SECTOR_BYTES), b' ');
        fs::write(spec.dir.join("launch"), json)
    }

    fn network(&self, settings: &QemuSettings) -> io::Result<String> {
        let relay = shlex::try_join(self.relay.iter().map(String::as_str));
        let relay = escaped(&relay.map_err(io::Error::other)?);
        let restrict = if settings.network == Network::Off { "on" } else { "off" };
        Ok(format!(
            "user,id=net,ipv6=off,restrict={restrict},guestfwd=tcp:{API_ADDRESS}-cmd:{relay}"
        ))
    }
}

impl Launcher for Qemu {
    fn command(&self, spec: &MachineSpec<'_>, log: File) -> io::Result<Command> {
        let MachineSpec { machine, dir, shape, .. } = spec;
        let gone = || invalid("the pool no longer runs on QEMU".into());
        let (pool, asked) = (self.pools.get(&shape.pool).ok_or_else(gone)?, &shape.asked);
        let image = match &asked.image {
            Some(name) => (pool.images.get(name))
                .ok_or_else(|| invalid(format!("its `compute.images` has no `{name}`")))?,
            None => pool.image.as_ref().ok_or_else(gone)?,
        };
        let memory = asked.memory_mib.unwrap_or(pool.memory_mib);
        check_memory(memory).map_err(|problem| invalid(problem.message))?;

        Self::write_launch_data(spec)?;
        let disk_bytes = u64::from(asked.disk_gib.unwrap_or(pool.disk_gib).get()) << 30;
        // The guest cannot see the host's disk fill up, so cap its disk by the host's free space.
        let room = job_disk_limit(free_disk(dir)?);
        File::create(dir.join("disk"))?
            .set_len(disk_bytes.min(room - room % SECTOR_BYTES as u64))?;
        nix::unistd::mkfifo(&dir.join(CONSOLE), Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Open for writing too, so that reads never return end-of-file.
        let console = File::options().read(true).write(true).open(dir.join(CONSOLE))?;

        let accelerator = pool.accelerator;
        let mut variables = format!("machine={machine} accelerator={}", accelerator.describe());
        if pool.network == Network::Outbound {
            // QEMU's DNS proxy may not reach the host's resolver from inside the namespace.
            variables += &format!(" resolver={RESOLVER}");
        }
        let mut command =
            boot(network::command(pool.network, dir, PROGRAM), image, accelerator, &variables);
        command.args(["-name", machine.as_str(), "-m", &memory.to_string()]);
        command.args(["-smp", &asked.cpu.unwrap_or(pool.cpu).to_string()]);
        command.args(disk("image", &image.join("root.img").to_string_lossy(), "readonly=on"));
        // The disk is thrown away with the machine, so flushes are skipped.
        command.args(disk("disk", "disk", "cache=unsafe"));
        command.args(disk("launch", "launch", "readonly=on"));
        command.args(["-netdev", &self.network(pool)?, "-device", "virtio-net-device,netdev=net"]);
        command.current_dir(dir).stdin(console).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    /// Sends a line to the guest's console. A signal to QEMU would cut the power.
    fn ask_to_stop(&self, dir: &Path, _family: &RunnerProcesses) {
        let mut options = File::options();
        options.write(true).custom_flags(OFlag::O_NONBLOCK.bits());
        // It fails only if QEMU has exited.
        let _ = options.open(dir.join(CONSOLE)).and_then(|mut console| console.write_all(b"\n"));
    }
}
