//! Git queries on a local repository.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tfleet_sources::run_git;
use tfleet_types::{Problem, Result, limits, shorten};

use crate::tree::{Version, Versions};

/// This many paths fit on one command line, however long they are.
const FILES_AT_ONCE: usize = 200;

pub(crate) struct Repository {
    top: PathBuf,
}

fn names(listed: &[u8]) -> impl Iterator<Item = String> {
    let names = listed.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    // Git lists a nested repository with a trailing slash.
    names.map(|name| String::from_utf8_lossy(name).trim_end_matches('/').to_owned())
}

impl Repository {
    pub(crate) async fn around(dir: &Path) -> Result<Self> {
        let top = run_git(dir, &["rev-parse", "--show-toplevel"]).await;
        let top = top.map_err(|problem| problem.hint("run it in a git repository"))?;
        Ok(Self { top: OsStr::from_bytes(top.strip_suffix(b"\n").unwrap_or(&top)).into() })
    }

    pub(crate) fn top(&self) -> &Path {
        &self.top
    }

    async fn line(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&run_git(&self.top, args).await?).trim().to_owned())
    }

    pub(crate) async fn merge_base(&self, revision: &str) -> Result<String> {
        let (commit, named) = (format!("{revision}^{{commit}}"), shorten(revision, 200));
        let commit = self.line(&["rev-parse", "--verify", "--end-of-options", &commit]).await;
        let commit = commit.map_err(|_| {
            Problem::invalid(format!("the repository has no commit {named:?}"))
                .hint("name a branch, a tag or a hash that has been fetched, such as origin/main")
        })?;
        self.line(&["merge-base", &commit, "HEAD"]).await.map_err(|_| {
            Problem::invalid(format!("HEAD shares no history with {named:?}"))
                .hint("in a shallow clone, run `git fetch --unshallow` first")
        })
    }

    /// Lists the tracked files, and the untracked files that git does not ignore.
    pub(crate) async fn files(&self) -> Result<BTreeSet<String>> {
        let args = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        Ok(names(&run_git(&self.top, &args).await?).collect())
    }

    pub(crate) async fn has(&self, commit: &str) -> bool {
        self.line(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).await.is_ok()
    }

    /// Without `to`, compares with the working tree. A rename lists both the old and the new path.
    pub(crate) async fn changed(&self, from: &str, to: Option<&str>) -> Result<BTreeSet<String>> {
        let mut diff =
            vec!["diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"];
        diff.extend([from].into_iter().chain(to).chain(["--"]));
        let untracked = async {
            match to {
                Some(_) => Ok(Vec::new()),
                None => {
                    run_git(&self.top, &["ls-files", "-z", "--others", "--exclude-standard"]).await
                }
            }
        };
        let (diff, untracked) = tokio::try_join!(run_git(&self.top, &diff), untracked)?;
        Ok(names(&diff).chain(names(&untracked)).collect())
    }

    /// Reads each of `files` as it was in `commit`.
    pub(crate) async fn versions(&self, commit: &str, files: &[&String]) -> Result<Versions> {
        let mut versions: Versions =
            files.iter().map(|&file| (file.clone(), Version::Absent)).collect();
        for files in files.chunks(FILES_AT_ONCE) {
            // The `./` stops git from reading a leading colon as pathspec magic.
            let paths: Vec<_> = files.iter().map(|file| format!("./{file}")).collect();
            let mut list = vec!["ls-tree", "-z", "--long", commit, "--"];
            list.extend(paths.iter().map(String::as_str));
            let blobs: Vec<_> = names(&run_git(&self.top, &list).await?)
                .filter_map(|line| Blob::listed(&line))
                .collect();
            let contents = self.contents(&blobs).await?;
            for blob in &blobs {
                let version = match contents.get(blob.hash.as_str()) {
                    Some(bytes) if blob.is_link => {
                        Version::Link(String::from_utf8_lossy(bytes).into())
                    }
                    Some(bytes) => Version::File(bytes.clone()),
                    None => Version::TooLarge,
                };
                versions.insert(blob.path.clone(), version);
            }
        }
        Ok(versions)
    }

    /// Returns the blobs' contents by hash. Git prints no separator, so the output is split by
    /// size.
    async fn contents<'a>(&self, blobs: &'a [Blob]) -> Result<BTreeMap<&'a str, Vec<u8>>> {
        let fitting = blobs.iter().filter(|blob| blob.size as u64 <= limits::CONFIG_FILE_BYTES);
        let sizes: BTreeMap<_, _> = fitting.map(|blob| (blob.hash.as_str(), blob.size)).collect();
        if sizes.is_empty() {
            return Ok(BTreeMap::new());
        }
        let show: Vec<_> =
            ["show"].into_iter().chain(sizes.keys().copied()).chain(["--"]).collect();
        let shown = run_git(&self.top, &show).await?;
        let mut rest = shown.as_slice();
        let cut = |(hash, size)| Some((hash, rest.split_off(..size)?.to_vec()));
        let contents = sizes.into_iter().map(cut).collect::<Option<_>>();
        contents.ok_or_else(|| Problem::failed("`git show` printed less than the files hold"))
    }
}

struct Blob {
    path: String,
    hash: String,
    size: usize,
    is_link: bool,
}

impl Blob {
    /// Parses a line of `git ls-tree --long`.
    fn listed(line: &str) -> Option<Self> {
        let (about, path) = line.split_once('\t')?;
        let [mode, "blob", hash, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (size, is_link) = (size.parse().ok()?, mode == "120000");
        Some(Self { path: path.into(), hash: hash.into(), size, is_link })
    }
}
