//! The lock that an engine on a user's machine takes, and the states that it uploads meanwhile.

use tfleet_api_types::WorkspaceView;
use tfleet_decisions::Bypass;
use tfleet_decisions::{release_lock, save_client_state, take_lock};
use tfleet_types::{
    AuditAction, ClientLock, Digest, Principal, Problem, ProblemCode, Role, StateKind,
    StateVersion, Workspace, WorkspaceKey, limits,
};

use crate::storage::blob_keys;
use crate::storage::db::Tx;
use crate::workspaces::queries::view;
use crate::{AuditEvent, Error, Result, States, feature};

/// What became of a state that a client uploaded.
pub type SavedState = Result<StateVersion, Problem>;

impl States {
    /// A lock lets its holder apply, so every rule that could refuse an apply can refuse the lock.
    pub async fn lock(&self, principal: &Principal, at: &WorkspaceKey) -> Result<Workspace> {
        principal.require(Role::Applier, "lock a workspace")?;
        let lock = || async {
            let before = self.workspaces().workspace_by_key(at).await?;
            let mut after = before.record.clone();
            take_lock(&mut after, ClientLock { by: principal.name.clone(), since: self.now() })?;
            before.check_state_is_here()?;
            self.workspaces().check_changeable(&before).await?;
            let bypass =
                if before.settings.local_execution { Bypass::Resources } else { Bypass::State };
            // `init` locks a new workspace to bring its first state.
            if bypass == Bypass::Resources || before.state_versions > 0 {
                self.check_bypass(principal, &before, bypass, "change it from their own machine")
                    .await?;
            }
            let mut tx = self.audited(principal, &after, "locked it".into())?;
            tx.change(Some(&before), Some(&after))?;
            self.db.commit(tx).await?;
            Ok(after)
        };
        self.db.retrying(lock).await
    }

    /// Releases the caller's own lock, or with `force` anyone's. Without a lock it does nothing.
    pub async fn unlock(
        &self,
        principal: &Principal,
        at: &WorkspaceKey,
        force: bool,
    ) -> Result<WorkspaceView> {
        principal.require(Role::Applier, "unlock a workspace")?;
        let unlock = || async {
            let before = self.workspaces().workspace_by_key(at).await?;
            let Some(lock) = &before.lock else {
                // A job is no lock, and its state would be lost if it were pushed aside.
                if force {
                    before.check_not_held()?;
                }
                return Ok(view(before.record));
            };
            if lock.by != principal.name && !force {
                let message = format!("workspace `{}` is {lock}", before.name);
                return Err(Problem::new(ProblemCode::Forbidden, message).into());
            }
            let queued = self.jobs().first_in_queue(&before, None).await?;
            let (mut after, mut next) = (before.record.clone(), queued.as_deref().cloned());
            release_lock(&mut after, next.as_mut(), self.now());
            let detail =
                if force { format!("broke the lock of {}", lock.by) } else { "unlocked it".into() };
            let mut tx = self.audited(principal, &after, detail)?;
            tx.change(Some(&before), Some(&after))?;
            tx.change(queued.as_ref(), next.as_ref())?;
            self.db.commit(tx).await?;
            Ok(view(after))
        };
        self.db.retrying(unlock).await
    }

    /// Stores an intact state: as the current one if `principal` holds the lock and it follows the
    /// current one, and otherwise aside. `record` adds writes to the same commit, so the caller must
    /// retry after [`Error::Raced`].
    pub async fn save_client_state(
        &self,
        principal: &Principal,
        at: &WorkspaceKey,
        (json, force): (Vec<u8>, bool),
        record: impl FnOnce(&SavedState, &mut feature::Tx) -> Result<()>,
    ) -> Result<SavedState> {
        principal.require(Role::Applier, "push a state")?;
        limits::check("the state", json.len() as u64, limits::STATE_BYTES)?;
        let key = blob_keys::pushed_state(&at.team, &Digest::of(&json))?;
        let candidate = self.parse_state(&key, &json, StateKind::Push, &principal.name)?;
        self.ports.blobs.put(&key, json.into()).await?;

        let before = self.workspaces().workspace_by_key(at).await?;
        let mut after = before.record.clone();
        let (added, verdict) = save_client_state(&mut after, candidate, force);
        let mut tx = Tx::default();
        if let Some(state) = &added {
            let verb = if state.about.aside { "uploaded, and set aside," } else { "uploaded" };
            tx =
                self.audited(principal, &after, format!("{verb} version {}", state.about.version))?;
            tx.create(state)?;
        }
        tx.change(Some(&before), Some(&after))?;
        let saved = match (verdict, after.state) {
            (Err(refusal), _) => Err(refusal),
            (Ok(()), Some(state)) => Ok(state.about),
            (Ok(()), None) => {
                return Err(Error::Internal(format!("`{}` has no state", after.name)));
            }
        };
        let mut extra = feature::Tx::default();
        record(&saved, &mut extra)?;
        tx.append(extra);
        self.db.commit(tx).await?;
        Ok(saved)
    }

    /// A transaction that begins with an audit entry.
    fn audited(&self, by: &Principal, workspace: &Workspace, detail: String) -> Result<Tx> {
        let event =
            AuditEvent::new(AuditAction::ChangedState, detail).in_workspace(&workspace.name);
        let mut tx = Tx::default();
        tx.create(&self.audit_log().audit_entry(by, event))?;
        Ok(tx)
    }
}
