//! Reads the few settings that a command needs from `.tfleet.yaml`, without searching for roots.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use tfleet_files::read_text;
use tfleet_files::yaml::{FILE_BYTES, List, Source, list_keys};
use tfleet_types::{Problem, RelativePath, Result, shell_word, shorten};

const FILES: [&str; 2] = [".tfleet.yaml", ".tfleet.yml"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RepositoryConfig {
    server: Option<String>,
    roots: List<Entry>,
    #[serde(skip)]
    path: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    dir: String,
    name: Option<String>,
}

impl RepositoryConfig {
    /// Reads the nearest config file from `dir` up to `top`. Returns an empty config if none
    /// exists.
    pub fn around(dir: &Path, top: &Path) -> Result<Self> {
        let dirs = dir.ancestors().take_while(|dir| dir.starts_with(top));
        let mut files = dirs.flat_map(|dir| FILES.map(|file| (file, dir.join(file))));
        let Some((file, path)) = files.find(|(_, path)| path.is_file()) else {
            return Ok(Self::default());
        };
        let source = Source { file, text: read_text(&path, FILE_BYTES)?, advise: list_keys };
        Ok(Self { path, ..source.parse()? })
    }

    /// Fails if the config names a `server`, because a local run would not see that server's
    /// states. The URL is only displayed, never used: anyone who can commit may have written it.
    pub fn check_no_server(&self) -> Result<()> {
        let Some(server) = &self.server else { return Ok(()) };
        let (server, file) = (shorten(server, 200), self.path.display());
        Err(Problem::conflict(format!(
            "{file} says that this repository's jobs run on {server}, and you are not logged in"
        ))
        .hint(format!(
            "if that is your team's server, run `tfleet login {}`, or set TFLEET_URL",
            shell_word(&server)
        )))
    }

    /// The `name` of the root in `dir`.
    pub fn name_of(&self, dir: &RelativePath) -> Option<String> {
        let is_its = |entry: &&Entry| entry.dir.trim_start_matches('/').parse().as_ref() == Ok(dir);
        self.roots.iter().find(is_its)?.name.clone()
    }
}
