//! Finding a workspace by name. Its records are stored under its id, which a rename does not
//! change.

use serde::{Deserialize, Serialize};
use tfleet_ports::{Item, Key};
use tfleet_types::{Problem, Workspace, WorkspaceId, WorkspaceKey, WorkspaceRef};

use crate::storage::db::{Core, Record, Stored, Tx, records_in};
use crate::{Result, Workspaces};

/// A name that a rename has assigned or freed. A name with no such record is its workspace's id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Name {
    at: WorkspaceRef,
    /// The id of the workspace that has the name, or of the next one created with it.
    id: WorkspaceId,
    /// The workspace that had the name before.
    renamed: Option<WorkspaceId>,
}

impl Record for Name {
    type Owner = Core;
    type Id = WorkspaceRef;

    fn id(&self) -> WorkspaceRef {
        self.at.clone()
    }

    fn key(at: &WorkspaceRef) -> Key {
        Key::new(format!("name#{}#{}", at.team, at.name), "name")
    }
}

/// The result of looking up a workspace by name, whether or not the workspace exists.
pub struct WorkspaceLookup {
    pub stored: Option<Stored<Workspace>>,
    /// The stored workspace, or else the new one that using the name would create.
    pub workspace: Workspace,
    name: Option<Stored<Name>>,
}

impl From<Stored<Workspace>> for WorkspaceLookup {
    fn from(stored: Stored<Workspace>) -> Self {
        Self { workspace: stored.record.clone(), stored: Some(stored), name: None }
    }
}

impl Workspaces {
    pub async fn named(&self, at: &WorkspaceRef) -> Result<WorkspaceLookup> {
        let name = self.db.get::<Name>(at).await?;
        let id = name.as_ref().map_or_else(|| (&at.name).into(), |name| name.id.clone());
        let key = WorkspaceKey { team: at.team.clone(), id };
        let stored = self.db.get::<Workspace>(&key).await?;
        let workspace = match &stored {
            Some(stored) if stored.name == at.name => stored.record.clone(),
            // The workspace was renamed between the two reads.
            Some(_) => return Err(crate::Error::Raced),
            None => Workspace::new(key, at.name.clone(), self.now()),
        };
        Ok(WorkspaceLookup { stored, workspace, name })
    }

    pub async fn workspace(&self, at: &WorkspaceRef) -> Result<Stored<Workspace>> {
        let named = self.named(at).await?;
        if let Some(stored) = named.stored {
            return Ok(stored);
        }
        let hint = match self.former_holder(&named).await? {
            Some(renamed) => format!("it was renamed to `{}`", renamed.name),
            None => "see `tfleet workspace list`".to_owned(),
        };
        Err(Problem::not_found(format!("there is no workspace `{}`", at.name)).hint(hint).into())
    }

    pub async fn workspace_by_key(&self, key: &WorkspaceKey) -> Result<Stored<Workspace>> {
        let missing = || Problem::not_found(format!("no workspace has the id `{}`", key.id));
        Ok(self.db.get(key).await?.ok_or_else(missing)?)
    }

    /// The workspace that had the name until it was renamed.
    pub(crate) async fn former_holder(&self, named: &WorkspaceLookup) -> Result<Option<Workspace>> {
        let Some(id) = named.name.as_ref().and_then(|name| name.renamed.clone()) else {
            return Ok(None);
        };
        let key = WorkspaceKey { team: named.workspace.team.clone(), id };
        Ok(self.db.get::<Workspace>(&key).await?.map(|stored| stored.record))
    }

    /// Adds writes to `tx` that give the workspace of `from` the name `to`, and free its old name.
    pub(crate) fn move_name(
        &self,
        from: &WorkspaceLookup,
        to: &WorkspaceLookup,
        tx: &mut Tx,
    ) -> Result<()> {
        let id = from.workspace.id();
        let given = Name { at: to.workspace.reference(), id: id.clone(), renamed: None };
        let freed = Name {
            at: from.workspace.reference(),
            id: WorkspaceId::generate(self.now(), self.random()),
            renamed: Some(id),
        };
        tx.change(to.name.as_ref(), Some(&given))?;
        tx.change(from.name.as_ref(), Some(&freed))
    }

    /// Restores the name records among `copies`, which come from a lost store.
    pub(crate) async fn restore_names(&self, copies: &[Item]) -> Result<()> {
        for name in records_in::<Name>(copies, "name#") {
            self.storage().overwrite(&name).await?;
        }
        Ok(())
    }

    /// Forgets which workspace had a freed name, so it can be reused. Returns `false` if none had
    /// it.
    pub(crate) async fn forget_former_holder(&self, at: &WorkspaceRef) -> Result<bool> {
        let forget = |name: &mut Option<Name>| {
            Ok(name.as_mut().and_then(|name| name.renamed.take()).is_some())
        };
        self.db.edit(at, forget).await
    }
}
