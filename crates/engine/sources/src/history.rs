//! Operations that need git history: merging a commit into its base, and finding commit ranges.

use tfleet_types::{CommitHash, GitSource, Problem, Result, Revision, shorten};

use crate::git::{FETCHED, Git};

/// Two commits to compare. If `to` is `None`, `from` is compared with the working tree.
#[derive(Debug, Clone)]
pub struct CommitRange {
    pub from: CommitHash,
    pub to: Option<CommitHash>,
}

impl Git<'_> {
    /// Checks out the source's commit or, if it has a base, their uncommitted merge.
    pub async fn check_out_with_history(&self, flags: &[&str]) -> Result<CommitHash> {
        let GitSource { reference: Some(reference), commit: Some(commit), base, .. } =
            self.source.clone()
        else {
            return Err(Problem::invalid("a merge needs both a ref and a commit"));
        };
        let head = self.fetch_revision(&Revision { reference, commit }, flags).await?;
        match base {
            None => self.check_out(&head).await?,
            Some(base) => {
                self.check_out(&self.fetch_revision(&base, flags).await?).await?;
                self.merge(&head, &base).await?;
            }
        }
        Ok(head)
    }

    async fn merge(&self, head: &CommitHash, base: &Revision) -> Result<()> {
        let name = base.reference.short();
        if self.run(&["merge-base", "HEAD", head.as_str()]).await.is_err() {
            return Err(Problem::conflict(format!("{head} shares no history with `{name}`")));
        }
        // Git wants a name even though nothing is committed.
        let identity = ["-c", "user.name=tfleet", "-c", "user.email=tfleet@localhost"];
        let merge = ["merge", "--quiet", "--no-commit", "--no-ff", head.as_str()];
        let Err(failure) = self.run(&[&identity[..], &merge].concat()).await else { return Ok(()) };
        let files = self.run(&["diff", "-z", "--name-only", "--diff-filter=U"]).await?;
        let files: Vec<_> = files.split_terminator('\0').collect();
        if files.is_empty() {
            return Err(failure);
        }
        let (head, files) = (head.short(), shorten(&files.join(", "), 1000));
        Err(Problem::conflict(format!("{head} conflicts with `{name}` in {files}"))
            .hint(format!("merge `{name}` into the branch or rebase it, and push")))
    }

    async fn fetch_revision(&self, revision: &Revision, flags: &[&str]) -> Result<CommitHash> {
        let Revision { reference, commit } = revision;
        let fetched = self.fetch(&[flags, &[&format!("+{reference}:{FETCHED}")]].concat()).await;
        let missing = || Problem::invalid(format!("{reference} has no commit {commit}"));
        self.find(commit, flags).await.ok_or_else(|| fetched.err().unwrap_or_else(missing))
    }

    /// Finds `commit`, fetching it by hash if needed. A ref may lack it: a forge updates refs just
    /// after it sends the webhook, and a force push may rewrite them.
    pub async fn find(&self, commit: &CommitHash, flags: &[&str]) -> Option<CommitHash> {
        if let Ok(found) = self.commit(commit.as_str()).await {
            return Some(found);
        }
        self.fetch(&[flags, &[commit.as_str()]].concat()).await.ok()?;
        self.commit(commit.as_str()).await.ok()
    }

    /// The range from the merge base with `base` to `head`. Returns `None` if it is unknown or
    /// empty.
    pub async fn range_since_merge_base(
        &self,
        head: &Revision,
        base: &CommitHash,
    ) -> Option<CommitRange> {
        let (head, base) =
            (self.fetch_revision(head, &[]).await.ok()?, self.find(base, &[]).await?);
        let fork = self.run(&["merge-base", base.as_str(), head.as_str()]).await.ok()?;
        let from: CommitHash = fork.trim().parse().ok()?;
        (from != head).then_some(CommitRange { from, to: Some(head) })
    }
}
