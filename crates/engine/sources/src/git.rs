//! Checking out one commit of a repository.

use std::fs;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tfleet_hcl::{TERRAFORM_SUFFIXES, TOFU_SUFFIXES, cloud_block_in};
use tfleet_types::CloudBlock;

use tempfile::NamedTempFile;
use tfleet_files::{Context, read_text, remove_tree};
use tfleet_process::Shell;
use tfleet_types::{CommitHash, GitLogin, GitSource, Problem, Result, shorten};
use walkdir::WalkDir;

use crate::repository::write_stub;

const GIT_TIMEOUT: Duration = Duration::from_secs(900);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
pub(crate) const FETCHED: &str = "refs/tfleet/fetched";
const LOGIN_HELPER: &str = r#"!f() { [ "$1" != get ] ||
    printf 'username=%s\npassword=%s\n' "$TFLEET_GIT_USER" "$TFLEET_GIT_TOKEN"; }; f"#;

/// A repository to fetch, the directory to fetch it into, and the means to run git.
#[derive(Clone, Copy)]
pub struct Git<'a> {
    pub source: &'a GitSource,
    /// The checkout directory, which must start empty.
    pub dir: &'a Path,
    pub shell: &'a Shell,
    /// Used only for the source's own URL. Submodules do not get it: the commit chooses their URLs.
    pub login: Option<&'a GitLogin>,
}

pub struct Fetched {
    pub commit: CommitHash,
    /// For a merge, the root's `cloud` block as the base has it.
    pub base_cloud_block: Option<CloudBlock>,
}

/// Checks out the files of the source, with its submodules and what is in Git LFS. Each `.git`
/// becomes a stub.
pub async fn fetch(git: Git<'_>) -> Result<Fetched> {
    git.init().await?;
    let commit = match &git.source.base {
        // A merge needs the whole history, but few of its blobs.
        Some(_) => git.check_out_with_history(&["--filter=blob:none"]).await?,
        None => {
            let commit = git.fetch_commit().await?;
            git.check_out(&commit).await?;
            commit
        }
    };
    let base_cloud_block = git.base_cloud_block().await;
    if git.dir.join(".gitmodules").exists() {
        let update = ["submodule", "update", "--quiet", "--init", "--recursive"];
        Git { login: None, ..git }.run(&update).await?;
    }
    git.fetch_lfs_files().await?;
    let mut commits = vec![(git.dir.to_owned(), commit.clone())];
    let (submodules, data_dirs) = find_submodules_and_data_dirs(git.dir)?;
    for dir in submodules {
        let submodule = Git { dir: &dir, login: None, ..git };
        submodule.fetch_lfs_files().await?;
        commits.push((dir.clone(), submodule.commit("HEAD").await?));
    }
    commits.iter().try_for_each(|(dir, commit)| write_stub(dir, Some(commit)))?;
    // Remove `.terraform` directories, as a bundle does, so that both kinds of source behave alike.
    data_dirs.iter().try_for_each(|dir| remove_tree(dir))?;
    Ok(Fetched { commit, base_cloud_block })
}

fn find_submodules_and_data_dirs(top: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut submodules, mut data_dirs) = (Vec::new(), Vec::new());
    let mut walk = WalkDir::new(top).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.doing("read", top)?;
        match entry.file_name().to_str() {
            Some(".terraform") => data_dirs.push(entry.path().to_owned()),
            Some(".git") if entry.depth() == 1 => {}
            Some(".git") => submodules.extend(entry.path().parent().map(Path::to_owned)),
            _ => continue,
        }
        if entry.file_type().is_dir() {
            walk.skip_current_dir();
        }
    }
    Ok((submodules, data_dirs))
}

impl Git<'_> {
    pub async fn init(&self) -> Result<()> {
        fs::create_dir_all(self.dir).doing("make", self.dir)?;
        self.run(&["init", "--quiet", "--template="]).await?;
        self.run(&["remote", "add", "origin", self.source.url.as_str()]).await.map(drop)
    }

    async fn base_cloud_block(&self) -> Option<CloudBlock> {
        let (base, dir) = (&self.source.base.as_ref()?.commit, &self.source.dir);
        let search =
            ["grep", "--max-depth=0", "-lzE", r#"cloud"? *[{:]|"remote""#, base.as_str(), "--"];
        let files = self.run(&[&search[..], &[&format!(":(literal){dir}")]].concat()).await.ok()?;
        let is_config = |file: &&str| {
            [TERRAFORM_SUFFIXES, TOFU_SUFFIXES].concat().iter().any(|it| file.ends_with(it))
        };
        for file in files.split('\0').filter(is_config) {
            if let Some(block) = cloud_block_in(file, &self.run(&["show", file]).await.ok()?) {
                return Some(block);
            }
        }
        None
    }

    pub(crate) async fn check_out(&self, commit: &CommitHash) -> Result<()> {
        self.run(&["checkout", "--quiet", "--detach", commit.as_str()]).await.map(drop)
    }

    async fn fetch_commit(&self) -> Result<CommitHash> {
        let (url, wanted) = (&self.source.url, self.source.commit.as_ref());
        if let (None, Some(commit)) = (&self.source.reference, wanted) {
            // Some servers refuse to fetch a commit by its hash, and all refuse a short hash.
            if self.fetch(&["--depth=1", commit.as_str()]).await.is_err() {
                self.fetch(&["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"])
                    .await?;
            }
            let missing = |_| Problem::invalid(format!("{url} has no commit {commit}"));
            return self.commit(commit.as_str()).await.map_err(missing);
        }

        let name = self.find_ref().await?;
        let refspec = format!("+{name}:{FETCHED}");
        // Servers with git's "dumb" HTTP protocol do not support shallow fetches.
        let shallow = self.fetch(&["--depth=1", &refspec]).await.is_ok();
        if !shallow {
            self.fetch(&[&refspec]).await?;
        }
        let tip = self.commit(FETCHED).await?;
        let is_tip =
            |wanted: &&CommitHash| tip.as_str().starts_with(&wanted.as_str().to_lowercase());
        let Some(wanted) = wanted.filter(|wanted| !is_tip(wanted)) else { return Ok(tip) };

        if self.dir.join(".git/shallow").exists() {
            self.fetch(&["--unshallow", &refspec]).await?;
        }
        let in_history = async {
            let commit = self.commit(wanted.as_str()).await?;
            self.run(&["merge-base", "--is-ancestor", commit.as_str(), tip.as_str()]).await?;
            Ok(commit)
        };
        let found: Result<_> = in_history.await;
        found.map_err(|_| {
            Problem::invalid(format!("commit {wanted} is not in the history of {name}"))
        })
    }

    /// The full name of the source's ref. A branch wins over a tag of the same name.
    async fn find_ref(&self) -> Result<String> {
        let name = self.source.reference.as_ref().map_or("HEAD", |name| name.as_str());
        let candidates = match name == "HEAD" || name.starts_with("refs/") {
            true => vec![name.to_owned()],
            false => vec![format!("refs/heads/{name}"), format!("refs/tags/{name}")],
        };
        let mut args = vec!["ls-remote", "origin"];
        args.extend(candidates.iter().map(String::as_str));
        let listed = self.run(&args).await?;
        let is_listed =
            |name: &String| listed.lines().any(|line| line.split('\t').nth(1) == Some(name));
        candidates.into_iter().find(is_listed).ok_or_else(|| {
            let url = &self.source.url;
            let message = match name {
                "HEAD" => format!("{url} has no default branch"),
                _ => format!("{url} has no ref `{name}`"),
            };
            Problem::invalid(message)
                .hint("name a branch or a tag as the ref, and a hash as the commit")
        })
    }

    pub async fn fetch(&self, args: &[&str]) -> Result<String> {
        self.run(&[&["fetch", "--quiet", "--no-tags", "origin"], args].concat()).await
    }

    pub(crate) async fn commit(&self, revision: &str) -> Result<CommitHash> {
        let hash = self
            .run(&["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")])
            .await?;
        hash.trim().parse().map_err(|error| Problem::failed(format!("{error}")))
    }

    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let url = &self.source.url;
        // Only a local repository may refer to other local repositories, as in a submodule.
        let file_protocol = if url.is_local() { "always" } else { "never" };
        let mut command = self.shell.command("git");
        command.args(["-c", &format!("protocol.file.allow={file_protocol}")]);
        command.args([
            "-c",
            "protocol.ext.allow=never",
            "-c",
            "gc.auto=0",
            "-c",
            "maintenance.auto=false",
        ]);
        if let Some(GitLogin { user, token }) = self.login {
            // The empty helper disables the runner's own helpers, which would store the token.
            for helper in ["", LOGIN_HELPER] {
                command.args(["-c", &format!("credential.{url}.helper={helper}")]);
            }
            // Otherwise git-lfs looks up credentials by host alone, which would miss the helper.
            command.args(["-c", &format!("credential.{url}.useHttpPath=true")]);
            command.env("TFLEET_GIT_USER", user).env("TFLEET_GIT_TOKEN", token.expose());
        }
        // A runner's own LFS filter would download files for intermediate checkouts too.
        command.env("GIT_LFS_SKIP_SMUDGE", "1");
        command.args(args).current_dir(self.dir);

        let scratch = &self.shell.scratch;
        let answer = NamedTempFile::new_in(scratch).doing("write in", scratch)?;
        let stdout = File::create(answer.path()).doing("write in", scratch)?;
        let mut errors = String::new();
        let running = self.shell.run(command, Some(stdout), |line| {
            if errors.len() < 2000 && !line.is_empty() {
                errors += &format!("\n{}", shorten(&without_credentials(line), 500));
            }
        });
        let failed = |why: &str| Problem::failed(format!("could not fetch {url}: {why}"));
        match tokio::time::timeout(GIT_TIMEOUT, running).await {
            Ok(Ok(exit)) if exit.success() => read_text(answer.path(), MAX_ANSWER_BYTES),
            Ok(Ok(_)) if args.contains(&"merge") => Err(Problem::failed(format!(
                "could not merge the branch of {url}: {}",
                errors.trim()
            ))),
            Ok(Ok(_)) => Err(failed(errors.trim())
                .hint("check the URL; `tfleet secret set` gives jobs a key or a token")),
            Ok(Err(error)) => {
                Err(failed(&format!("git: {error}")).hint("runners need git on PATH"))
            }
            Err(_) => Err(failed("git took more than 15 minutes")),
        }
    }
}

/// Strips credentials from URLs. Git may print one that came from `insteadOf` or a submodule.
fn without_credentials(line: &str) -> String {
    let mut pieces = line.split("://");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |clean, rest| {
        let authority = rest.split(['/', ' ']).next().unwrap_or_default();
        format!("{clean}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_are_cut_from_every_url_in_a_line() {
        let line = "clone of 'https://me:p@ss@a.test/x@y' or http://tok@b.test failed";
        let clean = "clone of 'https://a.test/x@y' or http://b.test failed";
        assert_eq!(super::without_credentials(line), clean);
    }
}
