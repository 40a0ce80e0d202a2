//! What the server keeps about a root and its state, for searches and triggers.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use tfleet_files::Context;
use tfleet_hcl::{lock_file, module_list};
use tfleet_types::{Result, StateSummary, Usage, UsageKind, shorten};

use crate::Root;
use crate::plan::remote_state::normal;

const MOST_USES: usize = 150;
const SOURCE_BYTES: usize = 200;

/// A module's source and version. A URL's user and query may be credentials, except for a git ref.
fn split_source(source: &str) -> (String, Option<String>) {
    let (address, query) = source.split_once('?').unwrap_or((source, ""));
    let address = match address.split_once("://") {
        Some((scheme, rest)) => {
            format!("{scheme}://{}", rest.rsplit_once('@').map_or(rest, |it| it.1))
        }
        None => address.to_owned(),
    };
    (address, query.split('&').find_map(|it| it.strip_prefix("ref=")).map(str::to_owned))
}

impl Root {
    /// `dir` is the root's directory in its repository.
    pub fn uses(&self, dir: &Path) -> Result<BTreeSet<Usage>> {
        let usage = |kind, (name, version): (String, Option<String>)| Usage {
            kind,
            name: shorten(&self.log.clean(&name), SOURCE_BYTES),
            version: version.map(|it| shorten(&self.log.clean(&it), 64)),
        };
        let engine = &self.engine.version;
        let mut all = BTreeSet::from([usage(
            UsageKind::Engine,
            (engine.kind.binary().into(), Some(engine.version.to_string())),
        )]);
        all.extend(
            lock_file::pins(&self.dir)
                .into_iter()
                .map(|it| usage(UsageKind::Provider, (it.address, Some(it.version)))),
        );
        for module in module_list::all(&self.dir)?.into_iter().filter(|it| !it.key.is_empty()) {
            let (source, reference) = split_source(&module.source);
            all.extend(
                match (module.dir.starts_with(module_list::DIR), source.starts_with('.')) {
                    (true, true) => None,
                    (true, false) => Some((source, module.version.or(reference))),
                    (false, _) => {
                        Some((normal(&dir.join(&module.dir)).display().to_string(), None))
                    }
                }
                .map(|it| usage(UsageKind::Module, it)),
            );
        }
        Ok(all.into_iter().take(MOST_USES).collect())
    }

    /// For the user's own backend, this is what [`Root::read_backend`] last found. It may not exist.
    pub(crate) async fn state_in_clear(&self) -> Result<PathBuf> {
        match self.state_file() {
            Some(_) if self.may_encrypt() => self.pull_state_file().await,
            Some(file) => Ok(file),
            None => Ok(self.work.scratch().join("pulled.tfstate")),
        }
    }

    pub async fn summarize_state(&self) -> Result<Option<StateSummary>> {
        let file = self.state_in_clear().await?;
        if !file.exists() {
            return Ok(None);
        }
        let open = || File::open(&file).map(BufReader::new).doing("read", &file);
        self.log.mask_state(open()?);
        Ok(StateSummary::of(open()?, |text| self.log.hides_text(text)))
    }
}
