//! Caches a root's remote modules between inits, if every module call pins an immutable version.

use std::path::{Path, PathBuf};

use semver::Version;
use tfleet_files::remove_tree;
use tfleet_hcl::{Module, ModuleCall, local_source, module_list};
use tfleet_log::Log;
use tfleet_process::Shell;
use tfleet_sources::{pack_directory, unpack};
use tfleet_types::{CacheLabel, CacheQuery, Digest, EngineKind};

use crate::SharedCache;

/// Bounds the search, since local modules may call each other in a cycle.
const MOST_CALLS: usize = 2000;
const GIT_STARTS: [&str; 4] = ["git::", "git@", "github.com/", "bitbucket.org/"];

/// Installs one root's remote modules through the shared cache.
pub struct Modules<'a> {
    root: &'a Path,
    engine: EngineKind,
    calls: Calls,
    archive: PathBuf,
}

/// The module calls of a module and of its local modules.
#[derive(Debug, Default)]
struct Calls {
    remote: Vec<Call>,
    /// Part of the cache key: the engine's module list records each local module's directory, and
    /// the engine trusts that list even if a symlink has changed since.
    local: Vec<(String, PathBuf)>,
}

#[derive(Debug, Clone)]
struct Call {
    /// As in [`module_list::InstalledModule`].
    key: String,
    source: String,
    version: Option<String>,
}

impl Call {
    /// Whether the call names a commit or an exact registry version. A tag or a range may move.
    fn is_pinned(&self) -> bool {
        let Self { source, version, .. } = self;
        if let Some(version) = version {
            let is_plain = source.chars().all(|c| c.is_ascii_alphanumeric() || "./-_:".contains(c));
            let is_exact = version.trim_matches(['=', ' ']).parse::<Version>().is_ok();
            return is_plain && source.contains('/') && is_exact;
        }
        let is_commit =
            |name: &str| name.len() == 40 && name.chars().all(|c| c.is_ascii_hexdigit());
        let query = source.split_once('?').unwrap_or_default().1;
        GIT_STARTS.iter().any(|start| source.starts_with(start))
            && !source.contains("${")
            && query.split('&').find_map(|pair| pair.strip_prefix("ref=")).is_some_and(is_commit)
    }
}

/// Collects the module calls. Returns `None` unless all remote calls are pinned.
fn pinned_calls(module: &Module, dir: &Path, key: &str, engine: EngineKind) -> Option<Calls> {
    let calls_of = |module: &Module, dir: &Path, key: &str| {
        let call = |(name, ModuleCall { source, version }): (&String, &ModuleCall)| {
            let key = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
            Some((dir.to_owned(), Call { key, source: source.clone()?, version: version.clone() }))
        };
        module.modules.iter().map(call).collect::<Option<Vec<_>>>()
    };
    let (mut pending, mut found) = (calls_of(module, dir, key)?, Calls::default());
    for _ in 0..MOST_CALLS {
        let Some((dir, call)) = pending.pop() else { return Some(found) };
        match local_source(&call.source) {
            Some(way) => {
                let dir = dir.join(way).canonicalize().ok()?;
                pending.extend(calls_of(&Module::load_root(&dir, engine).ok()?, &dir, &call.key)?);
                found.local.push((call.key, dir));
            }
            None => found.remote.push(Some(call).filter(Call::is_pinned)?),
        }
    }
    None
}

impl<'a> Modules<'a> {
    /// Returns `None` if there are no modules that can be cached, or `.terraform` already exists.
    pub fn of(root: &'a Path, module: &Module, engine: EngineKind, scratch: &Path) -> Option<Self> {
        if root.join(".terraform").symlink_metadata().is_ok() {
            return None;
        }
        let calls =
            pinned_calls(module, root, "", engine).filter(|calls| !calls.remote.is_empty())?;
        Some(Self { root, engine, calls, archive: scratch.join("modules.tar.zst") })
    }

    fn label(&self) -> CacheLabel {
        CacheLabel::Modules {
            calls: Digest::of(format!("{} {:?}", self.engine.binary(), self.calls)),
        }
    }

    /// Installs the modules ahead of init. After a failure, init hits the same error
    /// and reports it.
    pub async fn install(&self, cache: &dyn SharedCache, engine: &Path, shell: &Shell, log: &Log) {
        if self.restore(cache).await {
            return;
        }
        // Use `get`, not `init`, whose backend may run a user's command that alters the modules.
        log.info("Downloading modules");
        let mut get = shell.command(engine);
        get.arg("get").env_remove("TF_CLI_ARGS").current_dir(self.root);
        if shell.run(get, None, |_| {}).await.is_ok_and(|exit| exit.success()) {
            self.keep(cache).await;
        } else {
            let _ = remove_tree(&self.root.join(module_list::DIR));
        }
    }

    async fn restore(&self, cache: &dyn SharedCache) -> bool {
        let dir = self.root.join(module_list::DIR);
        let is_whole = cache
            .fetch(CacheQuery { label: self.label(), digests: None }, &self.archive)
            .await
            .is_some()
            && unpack(&self.archive, &dir).is_ok();
        if !is_whole {
            let _ = remove_tree(&dir);
        }
        is_whole
    }

    async fn keep(&self, cache: &dyn SharedCache) {
        let (dir, is_wanted) =
            (self.root.join(module_list::DIR), |path: &Path| !path.ends_with(".git"));
        if self.check_pins_at_all_depths().is_some()
            && pack_directory(&dir, is_wanted, &self.archive).is_ok()
        {
            cache.keep(self.label(), &self.archive).await;
        }
    }

    fn check_pins_at_all_depths(&self) -> Option<()> {
        let (installed, mut pending) =
            (module_list::remote(self.root).ok()?, self.calls.remote.clone());
        while let Some(Call { key, .. }) = pending.pop() {
            let dir = self.root.join(&installed.iter().find(|module| module.key == key)?.dir);
            let module = Module::load_root(&dir, self.engine).ok()?;
            pending.extend(pinned_calls(&module, &dir, &key, self.engine)?.remote);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_commit_or_an_exact_version_is_a_pin() {
        let is_pinned = |source: &str, version: Option<&str>| {
            let source = source.replace("HASH", &"a1".repeat(20));
            Call { key: "m".into(), source, version: version.map(Into::into) }.is_pinned()
        };
        assert!(is_pinned("git::https://git.test/m.git//a?depth=1&ref=HASH", None));
        assert!(is_pinned("acme/vm/aws//a", Some("= 1.2.3")));
        for source in [
            "git::https://git.test/m.git",
            "git::https://git.test/m.git?ref=v1.2.3",
            "git::https://git.test/${var.name}.git?ref=HASH",
            "https://files.test/m.zip?ref=HASH",
            "acme/vm/aws",
        ] {
            assert!(!is_pinned(source, None), "{source}");
        }
        for (source, version) in
            [("acme/vm/aws", "~> 1.2.3"), ("a/b/c", "1.2"), ("var.it", "1.2.3")]
        {
            assert!(!is_pinned(source, Some(version)), "{source} {version}");
        }
    }
}
