//! Loads a subject's records, and writes the ones that a reconcile pass has changed.

use std::collections::BTreeMap;

use tfleet_control::Result;
use tfleet_control::feature::{Stored, Tx};
use tfleet_types::{RepositoryName, WorkspaceName};

use super::{Reconciler, each};
use crate::holds::Hold;
use crate::pull_record::PullRecord;
use crate::root::Root;
use crate::subject::VcsSubject;
use crate::{Pulls, records};

/// The record, and the old and the new entry of its index.
const WRITES_PER_RECORD: usize = 3;

/// A subject's records as the store has them.
pub(super) struct Saved {
    pull_record: Option<Stored<PullRecord>>,
    /// By name.
    roots: BTreeMap<String, Stored<Root>>,
}

impl Saved {
    pub(super) fn pull_record(&self) -> Option<PullRecord> {
        self.pull_record.as_deref().cloned()
    }

    pub(super) fn roots(&self) -> Vec<Root> {
        let mut roots: Vec<_> = self.roots.values().map(|root| root.record.clone()).collect();
        roots.sort_by_key(|root| root.position);
        roots
    }
}

impl Pulls {
    pub(super) async fn load(&self, subject: &VcsSubject) -> Result<Saved> {
        let query = records::roots_of(subject);
        let (pull_record, roots) =
            tokio::try_join!(self.db.get(subject), self.db.list::<Root>(&query))?;
        let roots = roots.into_iter().map(|root| (root.found.name.clone(), root)).collect();
        Ok(Saved { pull_record, roots })
    }

    pub(super) async fn holds_in(
        &self,
        repository: &RepositoryName,
    ) -> Result<BTreeMap<WorkspaceName, u64>> {
        let holds = self.db.list::<Hold>(&records::holds_in(repository)).await?;
        Ok(holds.into_iter().map(|hold| (hold.workspace.clone(), hold.pull)).collect())
    }

    pub(super) fn new_pull_record(&self, subject: &VcsSubject) -> PullRecord {
        let entropy = &self.ports.entropy;
        let key = format!("{:032x}{:032x}", entropy.draw(), entropy.draw());
        PullRecord::new(subject.clone(), key.into(), self.ports.clock.now())
    }

    pub(crate) async fn delete_records(&self, subject: &VcsSubject) -> Result<()> {
        let holds = self.holds_in(&subject.repository).await?;
        each(holds.keys().map(|workspace| self.release(subject, workspace))).await?;
        let Saved { pull_record, roots } = self.load(subject).await?;
        each(roots.values().map(|root| self.db.change(Some(root), None))).await?;
        self.db.change(self.db.get::<super::Previews>(subject).await?.as_ref(), None).await?;
        self.db.change(pull_record.as_ref(), None).await
    }
}

impl Reconciler<'_> {
    /// A transaction holds a limited number of records, so this may take several. The pull record
    /// goes last: until it is written, the next pass reruns the same commands with the same result.
    pub(super) async fn save(&mut self) -> Result<()> {
        let (db, saved, state) = (&self.pulls.db, &self.saved, &mut self.state);
        let mut roots: BTreeMap<_, _> = saved.roots.keys().map(|name| (name, None)).collect();
        roots.extend(state.roots.iter().map(|root| (&root.found.name, Some(root))));
        roots.retain(|name, root| saved.roots.get(*name).map(|it| &it.record) != *root);
        if roots.is_empty() && saved.pull_record.as_deref() == Some(&state.pull_record) {
            return Ok(());
        }

        let mut tx = Tx::default();
        for (name, root) in roots {
            tx.change(saved.roots.get(name), root)?;
            if !tx.has_room_for(WRITES_PER_RECORD) {
                db.commit(std::mem::take(&mut tx)).await?;
            }
        }
        state.pull_record.active_at = state.now;
        tx.change(saved.pull_record.as_ref(), Some(&state.pull_record))?;
        db.commit(tx).await?;
        self.saved = self.pulls.load(&state.pull_record.subject).await?;
        // If the stored record differs, another pass has overtaken this one.
        match self.saved.pull_record.as_deref() == Some(&state.pull_record) {
            true => Ok(()),
            false => Err(tfleet_control::Error::Raced),
        }
    }
}
