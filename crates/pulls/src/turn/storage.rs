//! Reading a topic's records, and writing those that a turn has changed.

use std::collections::BTreeMap;

use tfleet_control::Result;
use tfleet_control::feature::{Stored, Tx};
use tfleet_model::{RepositoryName, WorkspaceName};

use super::{Turn, each};
use crate::holds::Hold;
use crate::review::Review;
use crate::root::Root;
use crate::topic::Topic;
use crate::{Pulls, records};

/// The record, and the old and the new entry of its index.
const WRITES_PER_RECORD: usize = 3;

/// A topic's records as the store has them.
pub(super) struct Saved {
    review: Option<Stored<Review>>,
    /// By name.
    roots: BTreeMap<String, Stored<Root>>,
}

impl Saved {
    pub(super) fn review(&self) -> Option<Review> {
        self.review.as_deref().cloned()
    }

    pub(super) fn roots(&self) -> Vec<Root> {
        let mut roots: Vec<_> = self.roots.values().map(|root| root.record.clone()).collect();
        roots.sort_by_key(|root| root.position);
        roots
    }
}

impl Pulls {
    pub(super) async fn load(&self, topic: &Topic) -> Result<Saved> {
        let query = records::roots_of(topic);
        let (review, roots) = tokio::try_join!(self.db.get(topic), self.db.list::<Root>(&query))?;
        let roots = roots.into_iter().map(|root| (root.found.name.clone(), root)).collect();
        Ok(Saved { review, roots })
    }

    pub(super) async fn holds_in(
        &self,
        repository: &RepositoryName,
    ) -> Result<BTreeMap<WorkspaceName, u64>> {
        let holds = self.db.list::<Hold>(&records::holds_in(repository)).await?;
        Ok(holds.into_iter().map(|hold| (hold.workspace.clone(), hold.pull)).collect())
    }

    pub(super) fn new_review(&self, topic: &Topic) -> Review {
        let entropy = &self.ports.entropy;
        let key = format!("{:032x}{:032x}", entropy.draw(), entropy.draw());
        Review::new(topic.clone(), key.into(), self.ports.clock.now())
    }

    pub(crate) async fn delete_records(&self, topic: &Topic) -> Result<()> {
        let holds = self.holds_in(&topic.repository).await?;
        each(holds.keys().map(|workspace| self.release(topic, workspace))).await?;
        let Saved { review, roots } = self.load(topic).await?;
        each(roots.values().map(|root| self.db.change(Some(root), None))).await?;
        self.db.change(review.as_ref(), None).await
    }
}

impl Turn<'_> {
    /// A commit takes only so many records. The review goes last: until it is written, the next
    /// turn hears the same commands and comes to the same end.
    pub(super) async fn save(&mut self) -> Result<()> {
        let (db, saved, board) = (&self.pulls.db, &self.saved, &mut self.board);
        let mut roots: BTreeMap<_, _> = saved.roots.keys().map(|name| (name, None)).collect();
        roots.extend(board.roots.iter().map(|root| (&root.found.name, Some(root))));
        roots.retain(|name, root| saved.roots.get(*name).map(|it| &it.record) != *root);
        if roots.is_empty() && saved.review.as_deref() == Some(&board.review) {
            return Ok(());
        }

        let mut tx = Tx::default();
        for (name, root) in roots {
            tx.change(saved.roots.get(name), root)?;
            if !tx.has_room_for(WRITES_PER_RECORD) {
                db.commit(std::mem::take(&mut tx)).await?;
            }
        }
        board.review.active_at = board.now;
        tx.change(saved.review.as_ref(), Some(&board.review))?;
        db.commit(tx).await?;
        self.saved = self.pulls.load(&board.review.topic).await?;
        // Another turn has overtaken this one.
        match self.saved.review.as_deref() == Some(&board.review) {
            true => Ok(()),
            false => Err(tfleet_control::Error::Raced),
        }
    }
}
