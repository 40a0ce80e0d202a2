//! Downloads and caches an engine, from its official site or a mirror with the same layout.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use backon::{ExponentialBuilder, Retryable};
use reqwest::Response;
use semver::Version;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tfleet_cache::{CacheLock, DiskCache, SharedCache, ToolSources};
use tfleet_files::{Context, lock};
use tfleet_log::Log;
use tfleet_types::{
    Digest, EngineKind, EngineVersion, Hasher, Problem, ProblemCode, Result, limits, platform,
    root_cause,
};

use crate::{Engine, Requirement, signature};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const RETRIES: usize = 4;
const INDEX_BYTES: u64 = 32 << 20;
const SUMS_BYTES: u64 = 1 << 20;
const SIGNATURE_BYTES: u64 = 16 << 10;

/// The site that serves one engine's releases.
struct ReleaseSite {
    kind: EngineKind,
    index: String,
    releases: String,
    /// The public keys, one of which must have signed each release's checksums.
    keys: String,
    http: reqwest::Client,
}

pub(crate) async fn obtain(
    requirement: &Requirement,
    tools: &ToolSources,
    log: &Log,
) -> Result<Engine> {
    let kind = requirement.kind();
    let disk_cache = tools.engines(kind);
    if let Some(engine) = cached(requirement, &disk_cache) {
        return Ok(engine);
    }
    let dir = disk_cache.dir();
    fs::create_dir_all(dir).doing("make", dir)?;
    let _turn =
        lock(&dir.join("download.lock"), || log.info("Waiting for another job's download")).await?;
    if let Some(engine) = cached(requirement, &disk_cache) {
        return Ok(engine);
    }

    let site = ReleaseSite::new(kind, tools)?;
    let offered = match requirement.exactly() {
        Some(version) => vec![version.clone()],
        None => site.versions().await?,
    };
    let version = requirement.choose(offered);
    let version =
        version.ok_or_else(|| Problem::failed("no supported release (1.5.0 or later) matches"))?;
    log.info(&format!("Downloading {kind} {version}"));
    // If this version is in the cache, its program file is missing, so discard the entry.
    disk_cache.take(&version.to_string()).into_iter().for_each(|empty| disk_cache.discard(empty));
    let staged = disk_cache.stage().doing("write in", dir)?;
    site.install(&version, &staged.path().join(kind.binary()), tools.shared()).await?;
    let held = disk_cache.place(staged, &version.to_string()).doing("write in", dir)?;
    Ok(engine_in(held, kind, version))
}

/// Resolves a requirement that counts back from the latest release to concrete version numbers.
pub(crate) async fn resolve_latest(
    requirement: &Requirement,
    tools: &ToolSources,
) -> Result<Requirement> {
    if !requirement.counts_from_latest() {
        return Ok(requirement.clone());
    }
    let releases = ReleaseSite::new(requirement.kind(), tools)?.versions().await?;
    let latest = releases.into_iter().filter(|version| version.pre.is_empty()).max();
    Ok(requirement.counted_from(
        &latest
            .ok_or_else(|| Problem::failed("the list of engine releases has no stable version"))?,
    ))
}

fn engine_in(held: CacheLock, kind: EngineKind, version: Version) -> Engine {
    let path = held.path().join(kind.binary());
    Engine { path, version: EngineVersion { kind, version }, _held: Some(held.into()) }
}

fn cached(requirement: &Requirement, disk_cache: &DiskCache) -> Option<Engine> {
    let kind = requirement.kind();
    let entries = fs::read_dir(disk_cache.dir()).ok()?.flatten();
    let whole = entries.filter(|entry| entry.path().join(kind.binary()).is_file());
    let version =
        requirement.choose(whole.filter_map(|it| it.file_name().to_str()?.parse().ok()))?;
    Some(engine_in(disk_cache.take(&version.to_string())?, kind, version))
}

impl ReleaseSite {
    fn new(kind: EngineKind, tools: &ToolSources) -> Result<Self> {
        let base = |mirror: &str| mirror.trim_end_matches('/').to_owned();
        let (index, releases) =
            match (kind, &tools.mirrors.terraform_mirror, &tools.mirrors.tofu_mirror) {
                (EngineKind::Terraform, mirror, _) => {
                    let base = base(
                        mirror.as_deref().unwrap_or("https://releases.hashicorp.com/terraform"),
                    );
                    (format!("{base}/index.json"), format!("{base}/"))
                }
                (EngineKind::Tofu, _, Some(mirror)) => {
                    (format!("{}/api.json", base(mirror)), format!("{}/v", base(mirror)))
                }
                (EngineKind::Tofu, _, None) => (
                    "https://get.opentofu.org/tofu/api.json".to_owned(),
                    "https://github.com/opentofu/opentofu/releases/download/v".to_owned(),
                ),
            };
        let http =
            reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
        let http = http.build().map_err(|error| Problem::failed(error.to_string()))?;
        let own_keys = match kind {
            EngineKind::Terraform => &tools.mirrors.terraform_signing_key,
            EngineKind::Tofu => &tools.mirrors.tofu_signing_key,
        };
        let keys = own_keys.as_deref().unwrap_or(signature::official_key(kind)).to_owned();
        Ok(Self { kind, index, releases, keys, http })
    }

    async fn versions(&self) -> Result<Vec<Version>> {
        #[derive(Deserialize)]
        struct Index<T> {
            versions: T,
        }

        #[derive(Deserialize)]
        struct Release {
            id: String,
        }

        let index = self.read(&self.index, INDEX_BYTES).await?;
        let names: serde_json::Result<Vec<String>> = match self.kind {
            EngineKind::Terraform => {
                serde_json::from_slice::<Index<BTreeMap<String, IgnoredAny>>>(&index)
                    .map(|index| index.versions.into_keys().collect())
            }
            EngineKind::Tofu => serde_json::from_slice::<Index<Vec<Release>>>(&index)
                .map(|index| index.versions.into_iter().map(|release| release.id).collect()),
        };
        let names = names
            .map_err(|error| Problem::failed(format!("the list of releases is broken: {error}")))?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    async fn install(
        &self,
        version: &Version,
        to: &Path,
        shared: Option<&dyn SharedCache>,
    ) -> Result<()> {
        let (name, folder) = (self.kind.binary(), format!("{}{version}", self.releases));
        let archive_name = format!("{name}_{version}_{}.zip", platform());
        let sums = self.signed_sums(&folder, &format!("{name}_{version}_SHA256SUMS")).await?;
        let expected = sums.lines().find_map(|line| {
            let (sum, file) = line.split_once(' ')?;
            let is_ours = file.trim().trim_start_matches('*') == archive_name;
            sum.to_lowercase().parse::<Digest>().ok().filter(|_| is_ours)
        });
        let expected = expected.ok_or_else(|| {
            Problem::failed(format!("the release's checksums do not list {archive_name}"))
        })?;

        let archive = to.with_extension("zip");
        let cached = match shared {
            Some(shared) => {
                shared.fetch_package(&archive_name, std::slice::from_ref(&expected), &archive).await
            }
            None => None,
        };
        if cached.is_none() {
            let create = || File::create(&archive).doing("write", &archive);
            let url = format!("{folder}/{archive_name}");
            let (_, found) = self.download(&url, limits::ENGINE_ARCHIVE_BYTES, create).await?;
            if found != expected {
                let message = format!("the checksum of {archive_name} is {found}, not {expected}");
                return Err(Problem::failed(message));
            }
            if let Some(shared) = shared {
                shared.keep_package(&archive_name, &archive).await;
            }
        }
        extract(&archive, name, to).doing("unpack", Path::new(&archive_name))
    }

    /// Downloads a release's checksums and verifies their signature. The archive must match them,
    /// so neither the site nor the team's cache needs to be trusted.
    async fn signed_sums(&self, folder: &str, name: &str) -> Result<String> {
        // OpenTofu's `.sig` is for cosign.
        let suffix = if self.kind == EngineKind::Tofu { "gpgsig" } else { "sig" };
        let sums = self.read(&format!("{folder}/{name}"), SUMS_BYTES).await?;
        let signature = self
            .read(&format!("{folder}/{name}.{suffix}"), SIGNATURE_BYTES)
            .await
            .map_err(|cause| Problem::failed(format!("the release has no signature: {cause}")))?;
        signature::verify(&self.keys, &sums, &signature)
            .map_err(|error| Problem::failed(format!("{name}.{suffix} {error}")))?;
        Ok(String::from_utf8_lossy(&sums).into_owned())
    }

    /// Downloads `url`, and retries transient failures. `start` creates each attempt's writer.
    async fn download<W: Write>(
        &self,
        url: &str,
        limit: u64,
        start: impl Fn() -> Result<W>,
    ) -> Result<(W, Digest)> {
        // A mirror's URL may hold a credential, so only the file is named.
        let file = url.rsplit('/').next().unwrap_or_default();
        let failed = |error: reqwest::Error| {
            let is_final = error
                .status()
                .is_some_and(|it| it.is_client_error() && ![408, 429].contains(&it.as_u16()));
            let code = if is_final { ProblemCode::Failed } else { ProblemCode::Unavailable };
            Problem::new(
                code,
                format!("could not download {file}: {}", root_cause(&error.without_url())),
            )
        };
        let attempt = || async {
            let response = self.http.get(url).send().await;
            let mut response = response.and_then(Response::error_for_status).map_err(failed)?;
            let (mut to, mut hasher, mut size) = (start()?, Hasher::default(), 0);
            while let Some(piece) = response.chunk().await.map_err(failed)? {
                size += piece.len() as u64;
                limits::check(file, size, limit)?;
                hasher.update(&piece);
                to.write_all(&piece).doing("save", file.as_ref())?;
            }
            Ok((to, hasher.finish()))
        };
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(RETRIES);
        let may_pass = |problem: &Problem| problem.code == ProblemCode::Unavailable;
        let downloaded = attempt.retry(pauses).when(may_pass).await;
        // Not `Unavailable`, which would move the job to another runner that would fail too.
        downloaded.map_err(|problem| Problem { code: ProblemCode::Failed, ..problem })
    }

    async fn read(&self, url: &str, limit: u64) -> Result<Vec<u8>> {
        Ok(self.download(url, limit, || Ok(Vec::new())).await?.0)
    }
}

/// Extracts the binary, and deletes the archive.
fn extract(archive: &Path, name: &str, to: &Path) -> io::Result<()> {
    let (mut zip, mut binary) = (zip::ZipArchive::new(File::open(archive)?)?, File::create(to)?);
    io::copy(&mut zip.by_name(name)?.take(4 * limits::ENGINE_ARCHIVE_BYTES), &mut binary)?;
    binary.set_permissions(Permissions::from_mode(0o555))?;
    binary.sync_all()?;
    fs::remove_file(archive)
}
