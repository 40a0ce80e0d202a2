//! A temporary environment in which tests run `tfleet`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tempfile::TempDir;

use super::{Engine, Ran, Running, items, on_path, text, tool, wait_for, wait_until};

/// The only programs on `PATH` besides the engine, so that no other engine is found.
const TOOLS: &str = "sh git cat env sleep touch mkdir rmdir seq perl sed basename dirname uname";
/// Nothing listens here, so a test that forgets its own mirror fails without leaving the machine.
pub(super) const NO_DOWNLOADS: &str =
    "[engines]\nterraform_mirror = \"http://127.0.0.1:1\"\ntofu_mirror = \"http://127.0.0.1:1\"\n";

/// A user's machine: a home, a `PATH`, and a directory to work in.
pub(crate) struct Sandbox {
    _temporary: TempDir,
    base: PathBuf,
    env: BTreeMap<String, OsString>,
}

impl Sandbox {
    pub(crate) fn without_engine() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let base = temporary.path().canonicalize().unwrap();
        let env = [
            ("PATH", base.join("bin").into()),
            ("HOME", base.join("user").into()),
            ("TFLEET_HOME", base.join("home").into()),
            // Most tests share files with their jobs.
            ("TFLEET_PROVIDER", "process".into()),
            ("TF_CLI_CONFIG_FILE", base.join("cli.tfrc").into()),
            ("CHECKPOINT_DISABLE", "1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ];
        let sandbox =
            Self { _temporary: temporary, base, env: env.map(|(k, v)| (k.to_owned(), v)).into() };
        sandbox.take_providers_from(&tool("engines/plugins"));
        sandbox.write("../home/tfleet.toml", NO_DOWNLOADS);
        sandbox.write("../user/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        TOOLS.split(' ').for_each(|name| sandbox.install(name, &on_path(name)));
        sandbox
    }

    pub(crate) fn new(engine: Engine) -> Self {
        let sandbox = Self::without_engine();
        sandbox.install(engine.binary, &engine.path());
        sandbox
    }

    /// A sandbox with `main.tf` in the directory `root`.
    pub(crate) fn with_root(engine: Engine, main: &str) -> Self {
        let sandbox = Self::new(engine);
        sandbox.write("root/main.tf", main);
        sandbox
    }

    pub(crate) fn take_providers_from(&self, mirror: &Path) {
        let providers =
            format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}\n");
        self.write("../cli.tfrc", &providers);
    }

    /// A root that writes the variable `value` to the file `name`, where a test can change it.
    pub(crate) fn root_with_file(&self, name: &str) -> String {
        let path = self.path(name);
        format!(
            "variable value {{ default = \"first\" }}\noutput value {{ value = local_file.it.content }}\n\
             resource local_file it {{\n filename = {path:?}\n content = var.value\n}}\n"
        )
    }

    /// Adds to the config of one-shot commands.
    pub(crate) fn configure(&self, more: &str) {
        self.write("../home/tfleet.toml", format!("{}{more}\n", self.read("../home/tfleet.toml")));
    }

    pub(crate) fn install(&self, name: &str, program: &Path) {
        let link = self.base.join("bin").join(name);
        fs::create_dir_all(self.base.join("bin")).unwrap();
        let _ = fs::remove_file(&link);
        symlink(program, link).unwrap();
    }

    /// Runs `script` before each call of `program` that has `verb` among its arguments.
    pub(crate) fn intercept(&self, program: &str, verb: &str, script: &str) {
        let name = format!("../bin/{program}");
        let real = self.path(&name).canonicalize().unwrap();
        fs::remove_file(self.path(&name)).unwrap();
        let wrapper =
            format!("case \" $* \" in *' {verb} '*) {script} ;; esac\nexec {real:?} \"$@\"");
        self.write_script(&name, &wrapper);
    }

    /// Sets a variable for later commands; an empty value unsets it.
    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.to_owned(), value.into());
        self.env.retain(|_, value| !value.is_empty());
    }

    /// A path from the user's directory. `../home` is `TFLEET_HOME`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.base.join("project")).unwrap();
        name.strip_prefix("../")
            .map_or_else(|| self.base.join("project").join(name), |name| self.base.join(name))
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn write_script(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn program(&self, program: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(args)
            .env_clear()
            .envs(&self.env)
            .current_dir(self.path(""))
            .stdin(Stdio::null());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_tfleet"), args)
    }

    /// Starts `tfleet` with the words of `line`.
    pub(crate) fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(&line.split(' ').collect::<Vec<_>>()))
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        self.start(line).finish()
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).exits(0).json()
    }

    /// Applies `root` in the workspace `w`.
    #[track_caller]
    pub(crate) fn apply(&self, flags: &str) -> Value {
        self.json(format!("apply root --workspace w --auto-approve {flags}").trim_end())
    }

    /// Plans `root` in the workspace `w`, and returns the job's id.
    #[track_caller]
    pub(crate) fn plan(&self, flags: &str) -> String {
        text(&self.json(format!("plan root --workspace w {flags}").trim_end())["id"]).to_owned()
    }

    /// The names of the resources in the state of the workspace `w`.
    pub(crate) fn resources_in_state(&self) -> Vec<String> {
        let state = self.run("state pull --workspace w").exits(0).json();
        items(&state["resources"])
            .iter()
            .map(|resource| text(&resource["name"]).to_owned())
            .collect()
    }

    /// Runs another program on the sandbox's `PATH`, which must succeed.
    #[track_caller]
    pub(crate) fn by_hand(&self, program: &str, dir: &str, args: &[&str]) -> String {
        let mut command = self.program(self.base.join("bin").join(program), args);
        Running::start(command.current_dir(self.path(dir)))
            .finish()
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Commits all of `dir`, making it a repository if need be. Returns the commit.
    pub(crate) fn commit(&self, dir: &str) -> String {
        self.by_hand("git", dir, &["init", "--initial-branch=main"]);
        self.by_hand("git", dir, &["add", "--all"]);
        self.by_hand("git", dir, &["commit", "--allow-empty", "--message=change"]);
        self.by_hand("git", dir, &["rev-parse", "HEAD"])
    }

    /// A shell command that signals that it has started, and waits for [`Sandbox::open_gate`].
    pub(crate) fn gate(&self) -> String {
        let base = self.base.display();
        format!(
            "touch {base}/at-gate; while [ -d {base} ] && [ ! -e {base}/gate-open ]; do sleep 0.05; done"
        )
    }

    pub(crate) fn wait_at_gate(&self) {
        wait_until("a job is at the gate", || self.path("../at-gate").exists());
    }

    pub(crate) fn open_gate(&self) {
        self.write("../gate-open", "");
    }

    /// The live processes that descend from this sandbox's commands, with their arguments.
    pub(crate) fn processes(&self) -> Vec<(Pid, String)> {
        let mut system = System::new();
        let wanted = ProcessRefreshKind::nothing().without_tasks();
        let wanted = wanted.with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let mark = OsString::from(format!("HOME={}", self.base.join("user").display()));
        let ours = system.processes().values().filter(|process| process.environ().contains(&mark));
        let describe = |process: &sysinfo::Process| {
            let line = process.cmd().join(" ".as_ref()).to_string_lossy().into_owned();
            (Pid::from_raw(process.pid().as_u32().cast_signed()), line)
        };
        ours.map(describe).collect()
    }

    /// Signals the process whose arguments hold `part`.
    pub(crate) fn signal(&self, part: &str, signal: Signal) {
        let (pid, _) =
            wait_for(part, || self.processes().into_iter().find(|(_, line)| line.contains(part)));
        kill(pid, signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn assert_nothing_left(&self) {
        assert_eq!(self.processes(), []);
        assert_eq!(items(&self.json("runner list")).len(), 0);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for (pid, _) in self.processes() {
            let _ = kill(pid, Signal::SIGKILL);
        }
    }
}
