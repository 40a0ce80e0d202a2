//! Renaming, deleting and binding workspaces. Names and bindings grant secrets and roles, so only
//! admins may change them.

use tfleet_api_types::{BindRequest, DeleteRequest, RenameRequest, WorkspaceView};
use tfleet_types::{
    AuditAction, Binding, Principal, Problem, Role, RootId, Workspace, WorkspaceName, WorkspaceRef,
    limits,
};

use crate::storage::db::{Stored, Tx};
use crate::workspaces::queries::view;
use crate::{AuditEvent, Control, Error, Result, Workspaces, feature, workspace_of};

impl Workspaces {
    /// Deletes a workspace in one commit with a feature's writes.
    pub async fn delete_workspace(&self, at: &WorkspaceRef, with: &mut feature::Tx) -> Result<()> {
        let mut tx = Tx::default();
        self.add_deletion(at, &mut tx).await?;
        with.append(tx);
        Ok(())
    }

    /// Adds the deletion to `tx`, and returns the workspace as it was.
    pub(crate) async fn add_deletion(&self, at: &WorkspaceRef, tx: &mut Tx) -> Result<Workspace> {
        let before = self.workspace(at).await?;
        let mut after = before.record.clone();
        after.delete()?;
        tx.change(Some(&before), Some(&after))?;
        Ok(before.record)
    }

    /// Fails if a template, tfleet itself, a job, a freeze or an apply gate protects the workspace.
    pub(crate) async fn check_changeable(&self, workspace: &Workspace) -> Result<()> {
        let name = &workspace.name;
        if let Some(template) = &workspace.template {
            let message = format!("workspace `{name}` belongs to template `{template}`");
            return Err(Problem::conflict(message).into());
        }
        if workspace.internal || name.has_template_prefix() {
            return Err(Problem::invalid(format!("the name `{name}` is reserved by tfleet")).into());
        }
        workspace.check_not_held()?;
        self.jobs().check_not_frozen(&workspace.reference()).await?;
        for check in &self.extensions.apply_gates {
            check.check_changeable(workspace, &self.features_db).await?;
        }
        Ok(())
    }

    /// Commits the change with its audit entry, and with `tx`.
    pub(super) async fn commit_change(
        &self,
        by: &Principal,
        (before, mut after): (Option<&Stored<Workspace>>, Workspace),
        detail: String,
        mut tx: Tx,
    ) -> Result<WorkspaceView> {
        if before.is_none_or(|before| before.record != after) {
            if let Some(before) = before {
                self.check_keeps_guardrails(by, before, &after).await?;
            }
            after.note_change();
            tx.change(before, Some(&after))?;
            let act =
                AuditEvent::new(AuditAction::ChangedSettings, detail).in_workspace(&after.name);
            tx.create(&self.audit_log().audit_entry(by, act))?;
            self.db.commit(tx).await?;
        }
        Ok(view(after))
    }

    /// Renames a workspace. It keeps its state, jobs, own variables and drift checks.
    pub async fn rename_workspace(
        &self,
        principal: &Principal,
        old: &WorkspaceName,
        RenameRequest { name: new }: &RenameRequest,
    ) -> Result<WorkspaceView> {
        principal.require(Role::Admin, "rename a workspace")?;
        let rename = || async {
            let from = self.named(&workspace_of(principal, old)).await?;
            let Some(before) = &from.stored else {
                return match self.former_holder(&from).await? {
                    // This is a retry of a rename that already succeeded.
                    Some(renamed) if renamed.name == *new => Ok(view(renamed)),
                    _ => self.show_workspace(principal, old).await,
                };
            };
            if old == new {
                return Ok(view(from.workspace));
            }
            let to = self.named(&workspace_of(principal, new)).await?;
            self.check_changeable(before).await?;
            self.check_name_is_free(&to.workspace).await?;
            self.check_changeable(&to.workspace).await?;
            let mut tx = Tx::default();
            match &to.stored {
                // A plan with a mistyped name leaves such an unused workspace. Delete it and retry,
                // since its index entry must be gone before ours can be written.
                Some(unused) if !unused.deleted => {
                    self.add_deletion(&unused.reference(), &mut tx).await?;
                    self.db.commit(tx).await?;
                    return Err(Error::Raced);
                }
                Some(deleted) => tx.require(deleted)?,
                None => tx.require_absent::<Workspace>(&to.workspace.key()),
            }
            self.move_name(&from, &to, &mut tx)?;
            let after =
                Workspace { name: new.clone(), id: Some(before.id()), ..before.record.clone() };
            self.vault().rename_variables(&after, &mut tx).await?;
            let detail = format!("renamed it from {old}");
            self.commit_change(principal, (Some(before), after), detail, tx).await
        };
        self.db.retrying(rename).await
    }

    async fn check_name_is_free(&self, holder: &Workspace) -> Result<()> {
        let name = &holder.name;
        let is_used = holder.has_state()
            || holder.open_jobs > 0
            || holder.lock.is_some()
            || holder.bound_by_admin;
        let (fault, hint) = if is_used || holder.template.is_some() {
            ("there is a workspace of that name", "choose another name, or rename that one".into())
        } else if holder.state_versions > 0 {
            (
                "a deleted workspace of that name still has state versions",
                format!("move them out of the way with `tfleet workspace rename {name} OTHER`"),
            )
        } else if self.vault().has_own_variables(holder).await? {
            (
                "variables are kept for that name",
                format!("see `tfleet var list --workspace {name}`, and unset them"),
            )
        } else {
            return Ok(());
        };
        Err(Problem::conflict(format!("the name `{name}` is taken: {fault}")).hint(hint).into())
    }

    /// Frees the name of a workspace that no template made. Its state versions and jobs stay.
    pub async fn delete_ordinary_workspace(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        &DeleteRequest { orphan }: &DeleteRequest,
    ) -> Result<WorkspaceView> {
        principal.require(Role::Admin, "delete a workspace")?;
        let at = workspace_of(principal, name);
        let delete = || async {
            let named = self.named(&at).await?;
            if !named.workspace.has_state() && self.former_holder(&named).await?.is_some() {
                self.check_changeable(&named.workspace).await?;
                self.forget_former_holder(&at).await?;
                let act = AuditEvent::new(
                    AuditAction::ChangedSettings,
                    "freed the name of a renamed workspace",
                );
                self.audit_log().audit(principal, act.in_workspace(name)).await?;
                if named.stored.is_none() {
                    return Ok(view(Workspace { deleted: true, ..named.workspace }));
                }
            }
            let before = self.workspace(&at).await?;
            if before.deleted {
                return Ok(view(before.record));
            }
            self.check_changeable(&before).await?;
            let has_resources = before.may_hold_resources();
            if has_resources && !orphan {
                return Err(Problem::conflict(format!("workspace `{name}` still has resources"))
                    .hint(format!(
                        "run `tfleet destroy --workspace {name}` in its root, or pass --orphan to \
                         leave them as they are"
                    ))
                    .into());
            }
            let mut after = before.record.clone();
            after.delete()?;
            let detail =
                if has_resources { "deleted it, and left its resources" } else { "deleted it" };
            self.commit_change(principal, (Some(&before), after), detail.into(), Tx::default())
                .await
        };
        self.db.retrying(delete).await
    }

    /// Binds the workspace to a repository's root, creating it if needed. The root's pull requests,
    /// and its jobs that name no workspace, then run there.
    pub async fn bind_workspace(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        request: &BindRequest,
    ) -> Result<WorkspaceView> {
        principal.require(Role::Admin, "bind a workspace")?;
        let BindRequest { repository, dir, cli_workspace, backend_files, backend_settings } =
            request;
        let team = &principal.team;
        let listed = self.config().repository(repository).filter(|it| it.team == *team);
        let url = &listed.ok_or_else(|| no_such_repository(self, principal, request))?.url;
        let bind = || async {
            let named = self.named(&workspace_of(principal, name)).await?;
            let mut after = named.workspace.clone();
            self.check_changeable(&after).await?;
            let held =
                after.cli_workspace.clone().filter(|_| after.has_state() && !after.settings.cloud);
            let cli_workspace = cli_workspace.clone().or(held.clone()).unwrap_or_default();
            if let Some(held) = held.filter(|held| *held != cli_workspace) {
                let message = format!("workspace `{name}` holds the CLI workspace `{held}`");
                return Err(Problem::conflict(message).into());
            }
            let root = RootId {
                backend_settings: backend_settings.clone(),
                ..RootId::in_git(url, dir, &cli_workspace, backend_files)
            };
            limits::check_json("the root's address", &root, limits::ROOT_BYTES)?;
            let mut tx = Tx::default();
            self.displace_default(principal, &root, &after, &mut tx).await?;
            self.check_no_other_has_resources(&root, &after).await?;

            let detail = format!("bound it to {dir} in repository {repository}");
            after.binding = Some(Binding { repository: repository.clone(), dir: dir.clone() });
            (after.root, after.cli_workspace) = (Some(root), Some(cli_workspace));
            (after.is_default, after.bound_by_admin, after.deleted) = (true, true, false);
            self.commit_change(principal, (named.stored.as_ref(), after), detail, tx).await
        };
        self.db.retrying(bind).await
    }

    /// Without this check, a typo would bind an empty workspace, which would recreate every
    /// resource.
    async fn check_no_other_has_resources(&self, root: &RootId, new: &Workspace) -> Result<()> {
        let all = self.workspaces_in(&new.team, root).await?;
        let mut others =
            all.iter().filter(|it| it.id() != new.id() && it.root.as_ref() == Some(root));
        let Some(other) = others.find(|it| it.may_hold_resources() && !new.has_state()) else {
            return Ok(());
        };
        let (new, name) = (&new.name, &other.name);
        Err(Problem::conflict(format!(
            "workspace `{new}` has no state, and the resources of `{root}` are in `{name}`"
        ))
        .hint(format!(
            "bind `{name}` instead; to create a second copy of the resources, first apply with --workspace {new}"
        ))
        .into())
    }

    /// Takes `root` from its current default workspace, unless that would strand resources or undo
    /// an admin's binding.
    async fn displace_default(
        &self,
        who: &Principal,
        root: &RootId,
        by: &Workspace,
        tx: &mut Tx,
    ) -> Result<()> {
        let current = self.default_workspace(&by.team, root).await?.stored;
        let is_rival = |it: &Stored<Workspace>| it.id() != by.id() && it.moved_from(root).is_none();
        let Some(current) = current.filter(is_rival) else { return Ok(()) };
        let (name, new) = (&current.name, &by.name);
        if current.bound_by_admin || current.binding.is_some() && current.may_hold_resources() {
            return Err(Problem::conflict(format!("`{root}` is bound to workspace `{name}`"))
                .hint(format!(
                    "a root has one bound workspace: run `tfleet workspace unbind {name}` first, or \
                     keep its state with `tfleet workspace rename {name} {new}`"
                ))
                .into());
        }
        if current.may_hold_resources() && !by.has_state() {
            return Err(Problem::conflict(format!(
                "workspace `{new}` has no state, and the resources of `{root}` are in `{name}`"
            ))
            .hint(format!("run `tfleet workspace rename {name} {new}` first"))
            .into());
        }
        self.check_changeable(&current).await?;
        let unbound = Workspace { binding: None, is_default: false, ..current.record.clone() };
        self.check_keeps_guardrails(who, &current, &unbound).await?;
        tx.change(Some(&current), Some(&unbound))
    }

    pub async fn unbind_workspace(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
    ) -> Result<WorkspaceView> {
        principal.require(Role::Admin, "unbind a workspace")?;
        let unbind = || async {
            let before = self.workspace(&workspace_of(principal, name)).await?;
            let Some(Binding { repository, dir }) = &before.binding else {
                return Ok(view(before.record));
            };
            self.check_changeable(&before).await?;
            let after = Workspace {
                binding: None,
                is_default: false,
                bound_by_admin: false,
                ..before.record.clone()
            };
            let detail = format!("unbound it from {dir} in repository {repository}");
            self.commit_change(principal, (Some(&before), after), detail, Tx::default()).await
        };
        self.db.retrying(unbind).await
    }
}

fn no_such_repository(control: &Control, principal: &Principal, request: &BindRequest) -> Problem {
    let (team, name) = (&principal.team, &request.repository);
    let own = control.config().repositories.iter().filter(|it| it.team == *team);
    let known: Vec<_> = own.take(20).map(|it| format!("`{}`", it.name)).collect();
    Problem::invalid(format!("team `{team}` has no repository `{name}`")).hint(
        match known.is_empty() {
            true => "list it under `[[repositories]]` in the server's config".to_owned(),
            false => format!("it has {}", known.join(", ")),
        },
    )
}
