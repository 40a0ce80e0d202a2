//! Downloads Git LFS files, which a fresh checkout holds only as pointers.

use std::path::Path;

use tfleet_files::{read_bytes, remove_tree};
use tfleet_process::program_on_path;
use tfleet_types::{Problem, Result, shorten};

use crate::git::Git;

const POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/";
const POINTER_BYTES: u64 = 1024;
/// These overrule the runner's git config and the commit's `.lfsconfig`.
const SETTINGS: [&str; 5] = [
    "filter.lfs.process=GIT_LFS_SKIP_SMUDGE=0 git-lfs filter-process",
    "filter.lfs.required=true",
    "lfs.fetchinclude=",
    "lfs.fetchexclude=",
    "lfs.skipdownloaderrors=false",
];

fn is_pointer(path: &Path) -> bool {
    !path.is_symlink()
        && read_bytes(path, POINTER_BYTES).is_ok_and(|bytes| bytes.starts_with(POINTER_START))
}

impl Git<'_> {
    /// Replaces each pointer in this checkout, but not in its submodules, with its content.
    pub(crate) async fn fetch_lfs_files(&self) -> Result<()> {
        let listed = self.run(&["ls-files", "-z", "--", ":(attr:filter=lfs)"]).await?;
        let names = listed.split_terminator('\0');
        let pointers: Vec<_> = names.filter(|name| is_pointer(&self.dir.join(name))).collect();
        if pointers.is_empty() {
            return Ok(());
        }
        let kept = format!("the source keeps {} in Git LFS", shorten(&pointers.join(", "), 200));
        if program_on_path("git-lfs", self.shell).is_none() {
            return Err(Problem::failed(format!("{kept}, and `git-lfs` is not on PATH"))
                .hint("install git-lfs on the runner"));
        }
        // Delete the pointers so that git restores them from the index, which includes any merge.
        pointers.iter().try_for_each(|name| remove_tree(&self.dir.join(name)))?;
        let settings = SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
        // git-lfs looks up credentials by the remote's URL, but a team's token is set for the URL
        // after `insteadOf` rewriting.
        let (url, mut shell) =
            (self.run(&["remote", "get-url", "origin"]).await?, self.shell.clone());
        shell.env.insert("TFLEET_GIT_URL".into(), url.trim_end().into());
        let checkout =
            ["--config-env=remote.origin.url=TFLEET_GIT_URL", "checkout", "--quiet", "--", "."];
        let args: Vec<_> = settings.chain(checkout).collect();
        Git { shell: &shell, ..*self }.run(&args).await.map_err(|failure| Problem {
            message: format!("{kept}, and git {}", failure.message),
            ..failure
        })?;
        match pointers.iter().find(|name| is_pointer(&self.dir.join(name))) {
            Some(name) => Err(Problem::failed(format!("Git LFS gave no content for {name}"))),
            None => Ok(()),
        }
    }
}
