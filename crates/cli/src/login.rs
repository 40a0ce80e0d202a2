//! The server that `tfleet login` remembers.

use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tfleet_files::{Context, read_text};
use tfleet_local::{Home, home_path};
use tfleet_types::{Problem, Secret};

const FILE_BYTES: u64 = 16 * 1024;

#[derive(Serialize, Deserialize)]
pub(crate) struct Login {
    /// The server's URL, without a trailing slash.
    pub(crate) url: String,
    pub(crate) token: Secret,
}

impl Login {
    fn path() -> Result<PathBuf, Problem> {
        Ok(home_path()?.join("login.json"))
    }

    /// A damaged file is an error. Otherwise an apply meant for the server would run locally.
    pub(crate) fn read() -> Result<Option<Self>, Problem> {
        let Some(path) = Self::path().ok().filter(|path| path.exists()) else { return Ok(None) };
        serde_json::from_str(&read_text(&path, FILE_BYTES)?).map(Some).map_err(|_| {
            Problem::invalid(format!("{} is damaged", path.display()))
                .hint("run `tfleet login` again, or `tfleet logout`")
        })
    }

    /// Writes the login to a file that only its owner can read.
    pub(crate) fn save(&self) -> Result<(), Problem> {
        let (home, path) = (home_path()?, Self::path()?);
        let write = || {
            let mut file = NamedTempFile::new_in(Home::open(&home)?.path())?;
            writeln!(file, "{}", serde_json::to_string(self)?)?;
            file.as_file().sync_all()?;
            std::io::Result::Ok(file.persist(&path)?)
        };
        write().map(drop).doing("write", &path)
    }

    /// Returns `false` if no login was saved.
    pub(crate) fn forget() -> Result<bool, Problem> {
        let path = Self::path()?;
        path.exists()
            .then(|| std::fs::remove_file(&path))
            .transpose()
            .doing("remove", &path)
            .map(|it| it.is_some())
    }
}
