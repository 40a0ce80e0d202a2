//! Fetches a repository and finds the roots that a pull request or a push affects.

use tfleet_sources::{CommitRange, Git};
use tfleet_types::{Change, Comparison, Discovery, Result};

/// Checks out the source, and finds the roots that `comparison` affects.
pub async fn fetch_and_discover(git: Git<'_>, comparison: &Comparison) -> Result<Discovery> {
    git.init().await?;
    let commit = git.check_out_with_history(&[]).await?;
    let change = match &comparison.change {
        Change::Since { commit: None } => None,
        Change::Since { commit: Some(since) } => {
            git.find(since, &[]).await.map(|from| CommitRange { from, to: None })
        }
        Change::Merged { head, base } => git.range_since_merge_base(head, base).await,
    };

    let base = git.source.base.as_ref().map_or(commit, |base| base.commit.clone());
    let mut moved = None;
    if let Some(earlier) = &comparison.earlier_base {
        moved = git.find(earlier, &[]).await.map(|from| CommitRange { from, to: Some(base) });
    }
    let mut discovery = crate::discover(git.dir, change.as_ref(), moved.as_ref()).await?;
    // The earlier base commit is gone, as after a force push, so any plan may be out of date.
    if comparison.earlier_base.is_some() && moved.is_none() {
        discovery.roots.iter_mut().for_each(|root| root.moved = true);
    }
    Ok(discovery)
}
