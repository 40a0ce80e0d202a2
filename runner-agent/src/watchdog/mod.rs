//! Enforces a job's limits on disk, memory and processes.
//!
//! An unprivileged user has neither cgroups nor quotas. So a thread measures the job, and kernel
//! resource limits catch what is too fast for polling: one huge file, or a fork bomb.

mod files;
mod reserve;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tfleet_api_types::{Assignment, Outcome};
use tfleet_files::{Context, WorkDir};
use tfleet_log::Log;
use tfleet_process::{
    LOW_DISK_BYTES, Stop, descendants, free_disk, job_disk_limit, kill_descendants_except,
    total_memory,
};
use tfleet_types::Problem;
use tokio::signal::unix::{SignalKind, signal};

use self::files::JobFiles;
use self::reserve::Reserve;
use crate::control::StopSignal;
use crate::{Options, Result, failed};

const MIB: u64 = 1 << 20;
/// Only the disk's free space is read this often.
const TICK: Duration = Duration::from_millis(20);
const PROCESSES_EVERY: Duration = Duration::from_millis(250);
const FILES_EVERY: Duration = Duration::from_secs(1);
/// These programs have state to save, so they are interrupted while other processes are killed.
const SPARED: [&str; 4] = ["terraform", "tofu", "terragrunt", "tfleet"];
/// A job that exceeds a limit this many times has ignored the interrupt, so its engine is killed.
const MOST_VIOLATIONS: u32 = 3;
const DISK_IS_LOW: &str = "make room on the runner's disk, or on QEMU raise `compute.disk_gib`";
const MEMORY_IS_LOW: &str = "give the runner more memory; on QEMU that is `compute.memory_mib`";

/// The thread that watches a job, until this is dropped.
pub(crate) struct Watchdog {
    last_look: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Watchdog {
    pub(crate) fn start(
        job: &Assignment,
        work: &WorkDir,
        options: &Options,
        (stop_signal, log): (Arc<StopSignal>, Log),
    ) -> Result<Self> {
        let dir = work.scratch();
        let look = || free_disk(&dir).doing("measure", &dir);
        let state_bytes = job.state.managed.as_ref().map_or(0, |state| state.size);
        let reserve = match job.kind.operation().is_change() {
            true => Reserve::take(&dir, state_bytes, look()?)?,
            false => Reserve::default(),
        };
        let (free, limits) = (look()?, job.limits);
        let disk = Limit::setting("disk_mib", limits.disk_mib, MIB)
            .within(job_disk_limit(free).max(MIB), DISK_IS_LOW);
        let memory = Limit::setting("memory_mib", limits.memory_mib, MIB)
            .within(total_memory() / 10 * 9, MEMORY_IS_LOW);
        let processes = Limit::setting("processes", limits.processes, 1);
        set_rlimits(&disk, &processes)?;

        let other_dirs = options.own_dir.iter().chain([&options.directories.dir]).cloned();
        let watch = Watch {
            who: format!("{} in workspace `{}`", job.job, job.workspace),
            files: JobFiles::new(work.base(), other_dirs),
            last: DiskReading { used: 0, free },
            used_before_low: None,
            most_used: 0,
            violations: 0,
            dir,
            disk,
            memory,
            processes,
            reserve,
            stop_signal,
            log,
        };
        let (last_look, asked) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || watch.run(&asked));
        Ok(Self { last_look, thread: thread.map_err(failed)? })
    }

    /// A job that has failed is measured once more, since the kernel's limit may be the cause.
    pub(crate) fn finish(self, has_failed: bool) {
        if has_failed {
            let _ = self.last_look.send(());
        }
        drop(self.last_look);
        let _ = self.thread.join();
    }
}

/// Sets kernel resource limits on the agent, which the job's commands inherit.
fn set_rlimits(disk: &Limit, processes: &Limit) -> Result<()> {
    // With a `SIGXFSZ` handler, a write past the limit fails instead of killing the agent.
    drop(signal(SignalKind::from_raw(nix::libc::SIGXFSZ)).map_err(failed)?);
    let (_, hard) = getrlimit(Resource::RLIMIT_FSIZE).map_err(failed)?;
    let file_bytes = disk.most.saturating_add(1).min(hard);
    setrlimit(Resource::RLIMIT_FSIZE, file_bytes, hard).map_err(failed)?;
    // The kernel's process count covers just one job only in a sandbox, where the agent is PID 1.
    // It includes threads, of which an engine and its providers have hundreds.
    if std::process::id() == 1 {
        let threads = processes.most.saturating_mul(4).saturating_add(1024);
        // This fails if the limit is already lower.
        let _ = setrlimit(Resource::RLIMIT_NPROC, threads, threads);
    }
    Ok(())
}

struct Limit {
    most: u64,
    /// Tells the user how to raise the limit.
    hint: String,
}

impl Limit {
    fn setting(key: &str, value: Option<NonZeroU32>, unit: u64) -> Self {
        Self {
            most: value.map_or(u64::MAX, |value| u64::from(value.get()) * unit),
            hint: format!("raise `jobs.limits.{key}` in tfleet.toml, or its pool's `limits.{key}`"),
        }
    }

    /// Lowers the limit to `most`, which is what the machine can give.
    fn within(self, most: u64, hint: &str) -> Self {
        if most < self.most { Self { most, hint: hint.into() } } else { self }
    }

    /// Returns the limit if `used` exceeds it, and then raises it to give the job room to stop.
    fn exceeded_by(&mut self, used: u64) -> Option<u64> {
        (used > self.most).then(|| std::mem::replace(&mut self.most, used + used / 4))
    }
}

/// A sum, and the file or process that has the largest part of it.
#[derive(Default)]
struct Usage {
    total: u64,
    largest: (u64, String),
}

impl Usage {
    fn add(&mut self, amount: u64, name: impl FnOnce() -> String) {
        self.total = self.total.saturating_add(amount);
        if amount > self.largest.0 {
            self.largest = (amount, name());
        }
    }

    fn name_largest(&self) -> String {
        format!("`{}` took {}", self.largest.1, mib(self.largest.0))
    }
}

fn mib(bytes: u64) -> String {
    format!("{} MiB", bytes / MIB)
}

/// The job's disk usage and the free space, at the last measurement.
#[derive(Clone, Copy)]
struct DiskReading {
    used: u64,
    free: u64,
}

struct Watch {
    /// The job's name in error messages.
    who: String,
    /// A directory on the job's disk.
    dir: PathBuf,
    disk: Limit,
    memory: Limit,
    processes: Limit,
    files: JobFiles,
    last: DiskReading,
    /// The size of the job's files when the disk ran low.
    used_before_low: Option<u64>,
    most_used: u64,
    reserve: Reserve,
    violations: u32,
    stop_signal: Arc<StopSignal>,
    log: Log,
}

impl Watch {
    fn run(mut self, last_look: &mpsc::Receiver<()>) {
        // Measuring gets a twentieth of a core at most.
        let next = |began: Instant, every: Duration| began + every.max(began.elapsed() * 20);
        let start = Instant::now();
        let (mut processes_due, mut files_due) = (start + PROCESSES_EVERY, start + FILES_EVERY);
        loop {
            match last_look.recv_timeout(TICK) {
                Ok(()) => return self.check_files(),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let (now, free) = (Instant::now(), self.free());
            if now >= files_due || self.could_be_near_a_limit(free) {
                self.check_files();
                files_due = next(now, FILES_EVERY);
            }
            if self.reserve.draw_on(self.free()) {
                self.stop(Stop::Interrupt, "the runner's disk is full", DISK_IS_LOW);
            }
            if now >= processes_due {
                let began = Instant::now();
                self.check_processes();
                // Cap the delay: many processes make the check slower, but also more urgent.
                processes_due = next(began, PROCESSES_EVERY).min(began + FILES_EVERY);
            }
        }
    }

    fn free(&self) -> u64 {
        free_disk(&self.dir).unwrap_or(self.last.free)
    }

    /// Whether enough was written since the last measurement, by any job, to measure again early.
    fn could_be_near_a_limit(&self, free: u64) -> bool {
        let headroom = self.disk.most.saturating_sub(self.last.used).min(self.last.free);
        self.last.free.saturating_sub(free) > MIB.max(headroom / 4)
    }

    fn check_files(&mut self) {
        let usage = self.files.measure(&descendants());
        let (used, free) = (usage.total, self.free());
        let before = std::mem::replace(&mut self.last, DiskReading { used, free }).used;
        self.used_before_low =
            (free < LOW_DISK_BYTES).then(|| self.used_before_low.unwrap_or(before));
        // Several jobs may fill a disk together, each within its limit. A job that has stopped
        // growing is not to blame for what the others take.
        let is_growing = used >= self.most_used + MIB;
        if is_growing {
            self.most_used = used;
        }
        let takes_the_rest = is_growing && self.used_before_low.is_some_and(|it| used > it + free);

        let passed = self.disk.exceeded_by(used);
        let largest = usage.name_largest();
        if let Some(most) = passed.filter(|_| self.disk.hint != DISK_IS_LOW) {
            let cause = format!("it used more than {} of disk ({largest})", mib(most));
            self.record_violation(&cause, &self.disk.hint.clone());
        } else if passed.is_some() || takes_the_rest {
            self.used_before_low = Some(used);
            let cause = format!("the runner's disk is full, apart from reserved space ({largest})");
            self.record_violation(&cause, DISK_IS_LOW);
        }
    }

    fn check_processes(&mut self) {
        let (processes, mut memory) = (descendants(), Usage::default());
        processes.iter().for_each(|process| memory.add(process.memory, || process.name.clone()));
        if let Some(most) = self.processes.exceeded_by(processes.len() as u64) {
            self.record_violation(
                &format!("it ran more than {most} processes"),
                &self.processes.hint.clone(),
            );
        } else if let Some(most) = self.memory.exceeded_by(memory.total) {
            let cause =
                format!("it used more than {} of memory ({})", mib(most), memory.name_largest());
            self.record_violation(&cause, &self.memory.hint.clone());
        }
    }

    fn record_violation(&mut self, cause: &str, hint: &str) {
        self.violations += 1;
        self.stop(
            if self.violations < MOST_VIOLATIONS { Stop::Interrupt } else { Stop::Kill },
            cause,
            hint,
        );
        // An interrupted engine waits for its scripts, or leaves them running.
        kill_descendants_except(|name| SPARED.iter().any(|start| name.starts_with(start)));
    }

    fn stop(&self, stop: Stop, cause: &str, hint: &str) {
        let problem = Problem::failed(format!("{} was stopped: {cause}", self.who)).hint(hint);
        self.stop_signal
            .request_stop(stop, Outcome::Failed { error: self.log.redact(problem).bounded() });
    }
}
