//! Choosing the `terraform` or `tofu` binary that a job runs.

mod constraint;
mod diagnosis;
mod download;
mod needs;
mod signature;
mod version;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use constraint::Requirement;
pub use diagnosis::diagnose;
pub use needs::{files_needed, shims_in};
use tfleet_cache::{CacheLock, ToolSources};
use tfleet_files::paths::name;
use tfleet_hcl::lock_file::NAME as LOCK_FILE;
use tfleet_hcl::version_files::pinned_kind;
use tfleet_hcl::{Document, TERRAFORM_SUFFIXES, files_in, likely_engine};
use tfleet_log::Log;
use tfleet_process::{Shell, find_all_on_path};
use tfleet_types::{EngineKind, EngineVersion, LogKind, Problem, Result};

/// Real engines are about twice this size, and wrappers are far smaller.
const LEAST_ENGINE_BYTES: u64 = 40 << 20;

#[derive(Debug, Clone)]
pub struct Engine {
    pub path: PathBuf,
    pub version: EngineVersion,
    /// Keeps a downloaded engine in the disk cache until the job ends.
    _held: Option<Arc<CacheLock>>,
}

/// Command-line flags that only some engines and versions support.
#[derive(Debug, Clone, Copy)]
pub enum Capability {
    InitJson,
    GraphType,
    /// `-var-file` on init, show and graph, for expressions that are evaluated early.
    EarlyVariables,
    /// `-var-file` on `workspace` and `state`.
    BackendVariables,
    /// `-var-file` with a saved plan.
    ApplyVariables,
    Test,
    /// `-exclude` on plan.
    Exclude,
}

impl Engine {
    pub fn has(&self, feature: Capability) -> bool {
        let (terraform, tofu) = match feature {
            Capability::InitJson => (9, 7),
            Capability::GraphType => (7, 7),
            Capability::EarlyVariables => (15, 8),
            Capability::BackendVariables => (u64::MAX, 8),
            Capability::ApplyVariables => (10, 11),
            Capability::Test => (6, 6),
            Capability::Exclude => (u64::MAX, 9),
        };
        let EngineVersion { kind, version } = &self.version;
        let since = if *kind == EngineKind::Tofu { tofu } else { terraform };
        (version.major, version.minor) >= (1, since)
    }

    /// Finds an engine for `requirement`, or else for the first fallback that can be met.
    pub async fn find(
        mut requirement: &Requirement,
        tools: &ToolSources,
        shell: &Shell,
        log: &Log,
    ) -> Result<Self> {
        loop {
            let settled = download::resolve_latest(requirement, tools).await?;
            match (Self::find_fitting(&settled, tools, shell, log).await, requirement.fallback()) {
                (Err(problem), Some(fallback)) => {
                    log.write(
                        LogKind::Warning,
                        &format!("Trying {fallback}, as there is {problem}"),
                    );
                    requirement = fallback;
                }
                (found, _) => return found,
            }
        }
    }

    /// Takes the first match on `PATH`, else the best match in the cache, else downloads one.
    async fn find_fitting(
        requirement: &Requirement,
        tools: &ToolSources,
        shell: &Shell,
        log: &Log,
    ) -> Result<Self> {
        let kind = requirement.kind();
        let mut unfit = Vec::new();
        for path in on_path(kind, shell) {
            match version::get_cached(&path, kind, tools, shell).await {
                Ok(version) if requirement.allows(&version) => {
                    return Ok(Self {
                        path,
                        version: EngineVersion { kind, version },
                        _held: None,
                    });
                }
                Ok(version) => unfit.push(format!("{} is {version}", path.display())),
                Err(probe_error) => unfit.push(format!("{} {probe_error}", path.display())),
            }
        }
        let found = tokio::select! {
            found = download::obtain(requirement, tools, log) => found,
            () = shell.stopped() => Err(Problem::failed("the download was stopped")),
        };
        found.map_err(|cause| {
            let on_path = match unfit.is_empty() {
                true => format!("`{}` is not on PATH", kind.binary()),
                false => unfit.join(", "),
            };
            let setting = format!("engines.{}_mirror", kind.binary());
            Problem::failed(format!("no usable engine for {requirement}: {on_path}, and {cause}"))
                .hint(format!(
                    "put a matching version of `{}` on PATH, or set `{setting}` in tfleet.toml",
                    kind.binary()
                ))
        })
    }
}

fn on_path(kind: EngineKind, shell: &Shell) -> Vec<PathBuf> {
    find_all_on_path(shell.var("PATH").unwrap_or_default(), kind.binary())
}

/// Whether `path` is the real engine, not a wrapper that may choose a version or add credentials.
pub fn is_unwrapped(path: &Path, kind: EngineKind) -> bool {
    let is_named = path.canonicalize().is_ok_and(|real| real.ends_with(kind.binary()));
    is_named && path.metadata().is_ok_and(|meta| meta.len() >= LEAST_ENGINE_BYTES)
}

/// Finds an engine on this process's `PATH`: the `preferred` kind, or else the other kind.
pub fn installed(preferred: EngineKind) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH")?;
    let kinds = [preferred, EngineKind::Terraform, EngineKind::Tofu];
    kinds.into_iter().flat_map(|kind| find_all_on_path(&search_path, kind.binary())).next()
}

/// The engine for a root when the user names none. `last` is the engine of the last apply. It is
/// kept because engines should switch only when the user asks.
pub fn default_kind(
    root: &Path,
    top: &Path,
    last: Option<EngineKind>,
    shell: &Shell,
) -> EngineKind {
    use EngineKind::{Terraform, Tofu};
    let by_files = likely_engine(root);
    let has_tf = files_in(root, &TERRAFORM_SUFFIXES).is_ok_and(|files| !files.is_empty());
    match pinned_kind(root, top).or(last) {
        _ if !has_tf => by_files,
        Some(kind) => kind,
        _ if is_locked_by_tofu(root) => Tofu,
        _ if on_path(Terraform, shell).is_empty() && !on_path(Tofu, shell).is_empty() => Tofu,
        _ => by_files,
    }
}

/// As [`default_kind`], for a Terragrunt unit. `named` is the binary that the unit names, if any.
/// Like Terragrunt, this prefers OpenTofu.
pub fn default_kind_of_unit(
    unit: &Path,
    top: &Path,
    named: Option<&str>,
    last: Option<EngineKind>,
    shell: &Shell,
) -> EngineKind {
    use EngineKind::{Terraform, Tofu};
    let is_named = |kind: &EngineKind| named.is_some_and(|it| name(it).contains(kind.binary()));
    let named = [Tofu, Terraform].into_iter().find(is_named);
    match named.or_else(|| pinned_kind(unit, top)).or(last) {
        Some(kind) => kind,
        _ if is_locked_by_tofu(unit) || likely_engine(unit) == Tofu => Tofu,
        _ if unit.join(LOCK_FILE).exists() || on_path(Tofu, shell).is_empty() => Terraform,
        _ => Tofu,
    }
}

/// Whether the lock file pins providers from OpenTofu's registry, which Terraform would ignore.
fn is_locked_by_tofu(root: &Path) -> bool {
    let lock = Document::read_values(&root.join(LOCK_FILE)).unwrap_or_default();
    let mut addresses = lock.body.blocks("provider").flat_map(|provider| &provider.labels);
    addresses.any(|address| address.starts_with("registry.opentofu.org/"))
}
