//! The program that Terragrunt runs as its engine: tfleet's own binary, under another name.
//!
//! It talks to the job through files, since a socket's path would be too long. A shell script would
//! not work, as `sh` drops a variable with a name like `TF_VAR_a-b`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tfleet_files::{Context, read_json};
use tfleet_hcl::files_in;
use tfleet_types::Result;

const NAME: &str = "tfleet-engine";
const REAL_ENGINE: &str = "engine";
/// Terragrunt sets this variable in hooks. A hook's calls go straight to the real engine.
const IN_A_HOOK: &str = "TG_CTX_HOOK_NAME";
pub(crate) const POLL: Duration = Duration::from_millis(10);

/// One call of the engine by Terragrunt, which waits for the answer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub dir: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    /// The path of the call's files, without their extensions.
    stem: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    code: u8,
    stderr: String,
}

impl Call {
    pub(crate) fn verb(&self) -> &str {
        self.args.first().map_or("", String::as_str)
    }

    /// What Terragrunt has added to the environment `given`, or changed in it.
    pub fn additions_to(
        &self,
        given: &BTreeMap<OsString, OsString>,
    ) -> BTreeMap<OsString, OsString> {
        self.env.iter().filter(|(name, value)| given.get(name) != Some(value)).cloned().collect()
    }

    /// The stand-in prints this file as its standard output. Write it before answering.
    pub(crate) fn stdout_file(&self) -> PathBuf {
        self.stem.with_extension("stdout")
    }

    pub(crate) fn answer(self, success: bool, stderr: String) -> Result<()> {
        let (path, code) = (self.stem.with_extension("answer"), u8::from(!success));
        post(&path, &Answer { code, stderr }).doing("write", &path)
    }
}

/// Writes a message atomically, since the other process may be polling for it.
fn post(path: &Path, message: &impl Serialize) -> io::Result<()> {
    let staged = path.with_extension("staged");
    fs::write(&staged, serde_json::to_vec(message)?)?;
    fs::rename(staged, path)
}

/// The job's side: a directory with the stand-in, in which its calls arrive.
pub(crate) struct Mailbox(TempDir);

impl Mailbox {
    pub(crate) fn new(scratch: &Path, engine: &Path) -> Result<Self> {
        let make = || -> io::Result<_> {
            let dir = TempDir::with_prefix_in("terragrunt-", scratch)?;
            symlink(std::env::current_exe()?, dir.path().join(NAME))?;
            symlink(engine, dir.path().join(REAL_ENGINE))?;
            Ok(Self(dir))
        };
        make().doing("write in", scratch)
    }

    pub(crate) fn dir(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn stand_in(&self) -> PathBuf {
        self.dir().join(NAME)
    }

    pub(crate) fn take(&self) -> Result<Option<Call>> {
        let Some(file) = files_in(self.dir(), &[".call"])?.pop() else { return Ok(None) };
        let call = read_json(&file)?;
        fs::remove_file(&file).doing("remove", &file)?;
        Ok(Some(call))
    }
}

/// If this process was started as the stand-in, acts as the stand-in and returns the exit status.
/// Every program that runs jobs must call this first.
pub fn act_as_stand_in() -> Option<ExitCode> {
    let program = PathBuf::from(std::env::args_os().next()?);
    let mailbox = program.parent().filter(|_| program.file_name() == Some(OsStr::new(NAME)))?;
    Some(relay(mailbox).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "{NAME}: {error}");
        ExitCode::FAILURE
    }))
}

fn relay(mailbox: &Path) -> io::Result<ExitCode> {
    let args = std::env::args_os().skip(1);
    if std::env::var_os(IN_A_HOOK).is_some() {
        // Run the engine under its real name, since a version manager's shim depends on that.
        return Err(Command::new(mailbox.join(REAL_ENGINE).read_link()?).args(args).exec());
    }
    let own = TempDir::new_in(mailbox)?;
    let call = Call {
        dir: std::env::current_dir()?,
        args: args.map(|arg| arg.to_string_lossy().into_owned()).collect(),
        env: std::env::vars_os().collect(),
        stem: own.path().join("call"),
    };
    post(&mailbox.join(format!("{}.call", std::process::id())), &call)?;

    let answer: Answer = loop {
        match fs::read(call.stem.with_extension("answer")) {
            Err(error) if error.kind() == ErrorKind::NotFound && mailbox.exists() => {
                std::thread::sleep(POLL);
            }
            read => break serde_json::from_slice(&read?)?,
        }
    };
    if let Ok(mut stdout) = File::open(call.stdout_file()) {
        io::copy(&mut stdout, &mut io::stdout())?;
    }
    io::stdout().flush()?;
    io::stderr().write_all(answer.stderr.as_bytes())?;
    Ok(answer.code.into())
}
